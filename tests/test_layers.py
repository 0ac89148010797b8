import ast
from pathlib import Path

import pfcmodels

ARRAYS_ONLY = ["numerics", "data", "prediction", "selection", "inference", "fitting"]
ARRAYS_ONLY += ["basis", "spectra"]
LAYERS = [
    *ARRAYS_ONLY,
    "docstrings",
    "design",
    "io",
    "plots",
    "results",
    "models",
    "datasets",
    "comparison",
]
LAYERS += ["simulate", "demo", "estimators", "r", "__init__"]
NAMED_TUPLE = ("_asdict", "_fields", "_make", "_replace")
ROOT = Path(pfcmodels.__file__).parent


def modules():
    for path in ROOT.rglob("*.py"):
        yield path.relative_to(ROOT).with_suffix("").parts, ast.parse(path.read_text("utf-8"))


def imports(node):
    """Those that run: an import for annotations alone does not."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield node
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


def test_imports_run_one_way():
    for parts, tree in modules():
        for node in imports(tree):
            if getattr(node, "level", 0) == len(parts):
                for name in [node.module] if node.module else [alias.name for alias in node.names]:
                    assert LAYERS.index(name.split(".")[0]) < LAYERS.index(parts[0]), (parts, name)
            elif parts[0] in ARRAYS_ONLY:
                text = ast.unparse(node)
                assert not any(own in text for own in ("pandas", "patsy", "statsmodels")), parts


def test_no_module_uses_the_private_names_of_another():
    for parts, tree in modules():
        own = {n.name for n in ast.walk(tree) if isinstance(n, ast.FunctionDef)}
        own |= {
            n.attr
            for n in ast.walk(tree)
            if isinstance(getattr(n, "ctx", 0), ast.Store) and isinstance(n, ast.Attribute)
        }
        for node in ast.walk(tree):
            is_private = isinstance(node, ast.Attribute) and node.attr[0] == "_" != node.attr[1]
            if is_private and parts != ("io", "version1") and node.attr not in own:
                owner = ast.unparse(node.value)
                assert owner in ("self", "cls") or node.attr in NAMED_TUPLE, (parts, owner)
