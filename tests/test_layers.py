import ast
from pathlib import Path

import pfcmodels

ARRAYS_ONLY = ("numerics", "data", "prediction", "selection", "fitting")
LAYERS = [
    "maths",
    "basis",
    "inference",
    "design",
    "storage",
    "plots",
    "results",
    "models",
    "datasets",
    "comparison",
    "simulate",
    "demo",
    "estimators",
    "r",
    "__init__",
]


def layer(name):
    return LAYERS.index("maths" if name in ARRAYS_ONLY else name)


def test_imports_run_one_way():
    root = Path(pfcmodels.__file__).parent
    for path in root.rglob("*.py"):
        parts = path.relative_to(root).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                for name in [node.module] if node.module else [alias.name for alias in node.names]:
                    assert layer(name.split(".")[0]) <= layer(parts[0]), f"{path} imports {name}"
            elif isinstance(node, ast.Import | ast.ImportFrom) and parts[0] in (
                *ARRAYS_ONLY,
                "inference",
            ):
                assert not any(
                    name in ast.unparse(node) for name in ("pandas", "patsy", "statsmodels")
                ), path
