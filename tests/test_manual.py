"""The manual's examples run, it names all that is public, and each table has its script."""

import ast
import doctest
import importlib
import inspect
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import pfcmodels as pm
from benchmarks.__main__ import NAMES
from pfcmodels import demo, estimators, r
from pfcmodels.r import robjects

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ENTRY_POINTS = sorted({own.__module__ for own in vars(pm).values() if inspect.isfunction(own)})


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_page_examples(page, tmp_path, monkeypatch, capsys):
    code = "\n".join(examples(page))
    if "rpy2" in code:
        try:
            robjects()
        except ImportError as error:
            pytest.skip(str(error))
    monkeypatch.chdir(tmp_path)
    exec(compile(code, page.name, "exec"), {"__name__": "__main__"})
    assert capsys.readouterr().out


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    notebook = NotebookClient(nbformat.read(path, 4), timeout=600).execute(cwd=path.parent)
    assert all(cell.outputs for cell in notebook.cells[2:] if cell.cell_type == "code")


@pytest.mark.parametrize(
    "module",
    [
        *ENTRY_POINTS,
        "pfcmodels.estimators",
        "pfcmodels.simulate.runner",
        "pfcmodels.results.validated",
    ],
)
def test_docstring_examples(module):
    outcome = doctest.testmod(importlib.import_module(module))
    assert outcome.attempted > outcome.failed == 0


def public_functions(df):
    fits = [own("y ~ .", df).fit() for own in (pm.pfc, pm.ols, pm.lasso, pm.pls, pm.lad, pm.gpfc)]
    others = [fits[0].bootstrap(2), fits[1].get_prediction(), pm.compare("y ~ .", df, "ols")]
    others.append(fits[1].cross_validate())
    modules = [pm, pm.basis, pm.datasets, pm.simulate, estimators, r]
    found = [getattr(module, name) for module in modules for name in module.__all__]
    for cls in [*map(type, fits + others), *filter(inspect.isclass, found)]:
        found += [getattr(cls, name) for name in dir(cls) if not name.startswith("_")]
    found = [own.fget if isinstance(own, property) else own for own in found]
    return {own for own in found if getattr(own, "__module__", "").startswith("pfcmodels")}


def test_every_public_name_is_documented(df):
    for own in filter(inspect.isroutine, public_functions(df)):
        text, signature = inspect.getdoc(own) or "", inspect.signature(own)
        if not own.__qualname__.startswith("Basis."):
            assert text, own
            assert not re.search(r"(?m)^ *\{[a-z_ ]+\}$", text), own
        if len(signature.parameters) > 1 and signature.return_annotation is not None:
            assert "Returns\n---" in text or own.__qualname__.startswith("Basis."), own


def test_demo(capsys):
    demo.main()
    assert capsys.readouterr().out.count("Principal Fitted Components") == 2


def test_the_api_page_names_everything_public(df):
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    fits = [
        model("y ~ .", df).fit() for model in (pm.pfc, pm.ols, pm.lasso, pm.pls, pm.lad, pm.gpfc)
    ]
    public = {name for fit in fits for name in dir(fit) if not name.startswith("_")}
    names = {*pm.__all__, *pm.basis.__all__, *public} - {
        "initialize",
        "model",
        "Basis",
        "PFCResults",
    }
    assert {name for name in names if not re.search(rf"[`.]{name}\b", page)} == set()


def test_the_reference_lists_every_public_name_and_class_of_results(df):
    page = (ROOT / "docs" / "reference.rst").read_text(encoding="utf-8")
    times = df.assign(y=df["y"].abs(), event=df.index % 4 > 0)
    cases = [("y ~ .", df), ("Surv(y, event) ~ .", times), ("y ~ .", df.assign(y=df["y"] > 0))]
    cases.append(("y + z ~ .", df.assign(z=df["y"] ** 2)))
    got = [own("y ~ .", df).fit() for own in (pm.ols, pm.lasso, pm.pls, pm.lad, pm.gpfc)]
    for fit in (pm.pfc(*case).fit() for case in cases):
        got += [fit, fit.get_prediction(), fit.get_influence(), fit.cross_validate(cv=2)]
    got += [got[3].bootstrap(2), pm.compare("y ~ .", df, "ols")]
    modules = (pm, pm.basis, pm.spectra, pm.datasets, pm.simulate, estimators, r)
    names = {type(own).__name__ for own in got} | {
        name for own in modules for name in own.__all__ if not inspect.ismodule(getattr(own, name))
    }
    assert names - set(re.findall(r"(?m)^   (?:~?[\w.]+\.)?(\w+)$", page)) == set()


def table_blocks():
    """Each (title, contents) in the docs."""
    block = re.compile(r"<!-- (?!end )(.+?) -->\n(.*?)<!-- end -->", re.DOTALL)
    return [own for page in PAGES for own in block.findall(page.read_text(encoding="utf-8"))]


def table_titles(name):
    """What a benchmark's `tables` yields, read without running it or importing its peers."""
    script = ast.parse((ROOT / "benchmarks" / f"{name}.py").read_text(encoding="utf-8"))
    (tables,) = (own for own in script.body if getattr(own, "name", None) == "tables")
    return [own.value.elts[0].value for own in ast.walk(tables) if isinstance(own, ast.Yield)]


def test_each_table_has_one_script_and_one_block():
    titles = [title for name in NAMES for title in table_titles(name)]
    assert len(set(titles)) == len(titles)
    assert sorted(title for title, _ in table_blocks()) == sorted(titles)


def test_every_block_holds_a_table():
    table = re.compile(r"\|.+\|\n(\| --- )+\|\n\|")
    assert [title for title, contents in table_blocks() if not table.match(contents)] == []


def test_make_runs_every_benchmark_once():
    recipes = (ROOT / "Makefile").read_text(encoding="utf-8").replace("\\\n", "")
    assert sorted(" ".join(re.findall(r"-m benchmarks (.+)", recipes)).split()) == sorted(NAMES)
