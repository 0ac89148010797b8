"""The formula code of version 1 files, translated to give the values that it gave then."""

import ast
from typing import Any


def upgraded_code(code: str) -> str:
    """Version 1 read every integer column as floats if the code held a `*` anywhere."""
    if "*" not in code:
        return code
    return ast.unparse(_IntegersAsFloats().visit(ast.parse(code, mode="eval")))


class _IntegersAsFloats(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> Any:
        if ast.unparse(node.func) != "Q":
            return self.generic_visit(node)
        column = ast.unparse(node)
        cast = f"{column}.astype(float) if {column}.dtype.kind == 'i' else {column}"
        return ast.parse(cast, mode="eval").body
