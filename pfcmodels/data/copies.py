"""Rows that are copies of each other, and so must be held out together."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..numerics.blocks import TILE, gather, over_parts, spans
from ..numerics.record import Array, Matrix

_CHANCE = 0.1
"""Equal rows are coincidences if independent columns would give this share of them."""


def copies(x: Matrix, y: Array) -> Array | None:
    """Codes, in order of first appearance, that equal rows share; None if no two are equal."""
    n, p = x.shape
    keys = _hashed(y[:, None], slice(None), 0)
    # Most data are settled by the response, and most of the rest by a few columns.
    for seed, columns in enumerate((slice(None, None, max(p // 4, 1)), slice(None)), 1):
        if np.diff(np.sort(keys)).all():
            return None
        keys += np.concatenate(over_parts(x, partial(_hashed, columns=columns, seed=seed)))
    _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
    return None if len(first) == n else np.argsort(np.argsort(first))[codes]


def are_coincidences(x: Matrix, y: Array, codes: Array, counts: Array) -> bool:
    """Whether rows are equal only because the columns take few values, as in a table of counts."""
    sizes, distinct = np.bincount(codes, counts), np.sort(np.unique(codes, return_index=True)[1])
    rows = distinct[:: -(-len(distinct) // 300)]
    weights, expected = sizes[codes[rows]] / sizes[codes[rows]].sum(), sizes.sum() ** 2
    for column in (y[rows], *gather(x, rows).T):
        shares = np.bincount(np.unique(column, return_inverse=True)[1], weights)
        expected *= shares @ shares
        if expected < _CHANCE * sizes @ (sizes - 1):
            return False
    return True


def connected(a: Array | None, b: Array | None) -> Array | None:
    """Codes for the sets of rows that either labelling connects."""
    if a is None or b is None:
        return b if a is None else a
    size = a.max() + b.max() + 2
    links = sparse.coo_array((np.ones(len(a)), (a, a.max() + 1 + b)), (size, size))
    joined = connected_components(links, directed=False)[1][a]
    # Equal rows that chain most groups together are coincidences.
    return joined if 2 * joined.max() > a.max() else a


def _hashed(x: Matrix, columns: slice, seed: int) -> Array:
    """A number for each row, from the bits of its entries. Sums wrap around, and so are exact."""
    x = x[:, columns]
    multipliers = np.random.default_rng(seed).integers(2**63, size=x.shape[1], dtype=np.uint64) | 1

    def bits(values: Array) -> Array:
        own = (values + np.float64(0)).view(np.uint64)  # Adding zero makes −0 equal 0.
        return own ^ (own >> np.uint64(32))

    if sparse.issparse(x):
        return (
            sparse.csr_array((bits(x.data.astype(float)), x.indices, x.indptr), x.shape)
            @ multipliers
        )
    blocks = spans(len(x), TILE // x.shape[1])
    return np.concatenate([bits(x[rows].astype(float)) @ multipliers for rows in blocks])
