import math
import os
import sys

import numpy as np
import pandas as pd
import patsy
import pytest
import scipy.special
from scipy.special import expit

from pfcmodels.design import Expression, RowOptions, read_formula
from pfcmodels.design.formula.safety import allowed_callable, require_safe
from pfcmodels.design.table import Table
from tests.helpers import frame

DATA = frame(40, 2).assign(
    g=list("abcd") * 10, k=np.arange(40) % 5, day=pd.date_range("2020", periods=40, freq="20D")
)
LOOKUP = {"a": 1, "b": 2, "c": 4, "d": 8}


@pytest.mark.parametrize(
    "right",
    [
        "g + x1:g + np.log(k + 1) + sqrt(k) + I(-x1 * np.pi + k**2 // 3) + abs(x2)",
        "np.where((x1 > 0) & ~(k == 1), x1, 0) + np.clip(x2, -1, 1) + np.minimum(x1, x2)",
        "expit(x1) + scipy.special.erf(x2) + x1.map(math.erf) + x2.apply(np.sin)",
        "pd.cut(x1, [-np.inf, 0, np.inf]) + C(k, Treatment(2)) + C(g, Sum)",
        "center(x1) + standardize(x2) + bs(x1, 4)[:, 0] + te(cr(x1, 3), cc(x2, 3))",
        "x1.fillna(x1.mean()).clip(0).round(1) + C(k.astype(str)) + g.isin(['a']).astype('int')",
        "g.str.upper().str[0] + day.dt.month + I((day - pd.Timestamp('2020')).dt.days)",
        "g.map(LOOKUP) + g.map({'a': 1}).fillna(0) + x1.apply(lambda v: max(v, 0) if v else 1)",
        "poly(x1, 2) + ns(x2, 3) + scale(k) + factor(g) + log(k + 1, 2) + ifelse(!x1 > 0, k^2, 0)",
        "I([a * b for a, b in zip(x1, x2)])",
    ],
)
def test_ordinary_formulas_are_safe(right):
    factors = read_formula(f"y ~ {right}", DATA, RowOptions("drop")).schema.encoder.factors
    assert factors
    for factor in factors.values():
        require_safe(factor.expression)


@pytest.mark.parametrize(
    ("code", "constants", "modules", "named"),
    [
        ("open(PATH, 'w').close()", {}, {}, "close"),
        ("[open(PATH, 'wb', 0)] and 1", {}, {}, "open"),
        ("__import__('os').mkdir(PATH)", {}, {}, "mkdir"),
        ("eval('__import__(\"os\").mkdir')(PATH)", {}, {}, "eval"),
        ("os.mkdir(PATH)", {}, {"os": "os"}, "os"),
        ("np.savetxt(PATH, [1])", {}, {"np": "numpy"}, "np.savetxt"),
        ("pd.io.common.os.mkdir(PATH)", {}, {"pd": "pandas"}, "pd.io.common.os.mkdir"),
        ("(lambda m: m.savetxt(PATH, [1]))(np)", {}, {"np": "numpy"}, "savetxt"),
        ("Q('x1').to_pickle(PATH)", {}, {}, "to_pickle"),
        ("Q('x1').values.tofile(PATH)", {}, {}, "tofile"),
        ("Q('x1').apply('to_pickle', path=PATH)", {}, {}, "apply"),
        ("Q('x1').apply(_k0_, args=(PATH,))", {"_k0_": "to_pickle"}, {}, "apply"),
        ("(lambda f: f('to_pickle', path=PATH))(Q('x1').apply)", {}, {}, "apply"),
        ("Q('g').head(1).replace('a', PATH).map(_k0_)", {"_k0_": os.mkdir}, {}, "mkdir"),
        ("_k0_['f'][0](PATH)", {"_k0_": {"f": np.array([os.mkdir])}}, {}, "mkdir"),
        ("abs(PATH)", {"abs": os.mkdir}, {}, "abs"),
        ("Q.__globals__['__builtins__']['__import__']('os').mkdir(PATH)", {}, {}, "mkdir"),
        ("[lambda open: 1, open(PATH, 'wb', 0)]", {}, {}, "open"),
        ("[1 for open in [open(PATH, 'wb', 0)]]", {}, {}, "open"),
        ("(lambda open=open: open(PATH, 'wb', 0))()", {}, {}, "open"),
    ],
)
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_code_that_would_leave_a_marker_is_refused(tmp_path, code, constants, modules, named):
    marker = tmp_path / "marker"
    expression = Expression("term", code.replace("PATH", repr(str(marker))), (), constants, modules)
    with pytest.raises(ValueError, match=rf"{named}.*trusted=True"):
        require_safe(expression)
    assert not marker.exists()
    expression.evaluate(Table(DATA))
    assert marker.exists()


@pytest.mark.parametrize(
    "code",
    [
        "Q.__globals__",
        "'{0.__class__}'.format(Q)",
        "f'{Q}'",
        "Q('x1').transform('abs')",
        "Q('x1').agg('abs')",
        "Q('x1').apply(_k0_)",
        "(lambda abs: Q('x1').apply(abs))('cumsum')",
        "Q('day').astype('datetime64[ns, dateutil/marker]')",
        "pd.Timestamp('2020', tz='dateutil/marker')",
        "[pd][0]",
        "[1 for Q('x1').name in [1]]",
    ],
)
def test_indirect_routes_are_refused(code):
    with pytest.raises(ValueError, match="trusted=True"):
        require_safe(Expression("term", code, (), {"_k0_": "cumsum"}, {"pd": "pandas"}))


def test_an_alias_cannot_hide_code():
    with pytest.raises(ValueError, match="trusted=True"):
        require_safe(Expression("term", "print(1).log", (), {}, {"print(1)": "numpy"}))


def test_saved_references_are_looked_up_and_never_imported(tmp_path, monkeypatch):
    known = {
        "numpy:log": np.log,
        "numpy._core._multiarray_umath:exp": np.exp,
        "scipy.special._ufuncs:expit": expit,
        "scipy.special:erf": scipy.special.erf,
        "pandas.core.reshape.tile:cut": pd.cut,
        "patsy.contrasts:Sum": patsy.Sum,
        "math:log": math.log,
    }
    assert {reference: allowed_callable(reference) for reference in known} == known
    (tmp_path / "marker_module.py").write_text("def log(x): return x")
    monkeypatch.syspath_prepend(tmp_path)
    for reference in ("marker_module:log", "numpy:load", "builtins:eval", "patsy.builtins:Q"):
        assert allowed_callable(reference) is None
    assert "marker_module" not in sys.modules
