"""Seeded random formulas."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest

from tests.design.cases import encode, mixed_frame, read
from tests.helpers import close

ROWWISE = [
    *("({} + {})", "({} - {})", "({} * {})", "({})^2", "np.square({})", "({}).pow(3)", "-({})"),
    *("np.maximum({}, {})", "np.log1p(abs({}))", "({}).clip(-3, 5)", "({} > {})", "own({})"),
    *("({}).where(b2, {})", "({} * (k & 1))", "({} + k // 3 + k % 2)"),
]
LEARNING = [
    *("({0} - ({0}).mean())", "({0} / (1 + np.std({0})))", "center({})", "scale({})"),
    *("({0}).clip(upper=({0}).median())", "({0} - ({0}).mode()[0])", "({0} + ({0}).iloc[-1])"),
]
ACROSS = ["({}).rank()", "({}).cumsum()", "({}).groupby(g).transform('max')", "spread({})"]
NAMES = {"own": lambda v: v * v + 1, "spread": lambda v: v * 1.0 - np.asarray(v).min()}


def random_term(rng, steps, depth=3):
    if depth == 0:
        return rng.choice(["x", "z", "k", "big", "(b1 + b2)"])
    operands = (f"(0 + {random_term(rng, steps, depth - 1)})" for _ in range(2))
    return rng.choice(steps).format(*operands)


def data_for(seed, n=60):
    return mixed_frame(n, seed).assign(big=lambda d: d.k * 10**9 + np.arange(n))


@pytest.mark.parametrize("seed", range(100))
def test_a_row_does_not_depend_on_the_other_new_rows(seed):
    rng, data, new = np.random.default_rng(seed), data_for(seed), data_for(seed + 1, 12)
    term = random_term(rng, ROWWISE + LEARNING + ACROSS)
    sample = read(f"y ~ I(1 * {term})", data, names=NAMES)
    if not all(factor.rowwise for factor in sample.schema.encoder.factors.values()):
        assert any(word in term for word in ("rank", "cumsum", "groupby", "spread"))
        with pytest.raises(ValueError, match="depends on the other rows"):
            encode(sample, new)
        return
    close(encode(sample, data.head(7)), sample.x[:7], 1e-12)
    new.loc[3, "x"] = np.nan
    alone = np.vstack([encode(sample, new.iloc[[row]]) for row in range(12)])
    np.testing.assert_allclose(encode(sample, new.iloc[::-1])[::-1], alone, 1e-12)


@pytest.mark.parametrize("seed", range(25))
def test_every_version_of_a_frame_gives_one_sample(seed):
    rng, data = np.random.default_rng(seed), data_for(seed)
    data.loc[5, "z"] = np.nan
    formula = (
        f"y ~ z + g + I(1 * {random_term(rng, ROWWISE)}) + g:I(1 * {random_term(rng, ROWWISE, 2)})"
    )
    expected = read(formula, data.astype({"k": float, "big": float}), names=NAMES)
    versions = [
        data,
        data.astype({"k": "uint8", "big": "uint64", "b1": "int8"}),
        data.convert_dtypes(dtype_backend="pyarrow"),
        pl.from_pandas(data),
    ]
    found = [read(formula, own, names=NAMES).x for own in versions]
    lazy = read(formula, dd.from_pandas(data, 3), names=NAMES).x.complete_sample()
    for x in (*found, np.vstack(lazy.x.map(np.asarray))):
        np.testing.assert_allclose(x, expected.x, 1e-6)
