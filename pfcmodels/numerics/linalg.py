"""Small decompositions that tolerate rank deficiency and any units."""

import numpy as np
from scipy.linalg import lapack, svd

from .record import Array
from .threads import one_blas_thread


def column_squares(a: Array) -> Array:
    return np.einsum("ij,ij->j", a, a)


def reciprocal(values: Array) -> Array:
    """1/values, and 0 where a value is 0."""
    return np.divide(1.0, values, out=np.zeros(values.shape), where=values != 0)


def unit_columns(a: Array) -> Array:
    return a * reciprocal(np.sqrt(column_squares(a)))


def descending_eigh(symmetric: Array) -> tuple[Array, Array]:
    if symmetric.shape[-1] == 1:
        return symmetric[..., 0], np.ones(symmetric.shape)
    values, vectors = np.linalg.eigh(symmetric)
    return values[..., ::-1], vectors[..., ::-1]


def thin_svd(a: Array) -> tuple[Array, Array, Array]:
    try:
        return np.linalg.svd(a, full_matrices=False)
    except np.linalg.LinAlgError:
        # LAPACK's fast driver fails on a few ordinary matrices; its older one does not.
        return svd(a, full_matrices=False, lapack_driver="gesvd")


def whitener(covariance: Array) -> Array:
    """T with T′·covariance·T = I. It has one column for each dimension that has variance."""
    scale = reciprocal(np.sqrt(np.abs(covariance.diagonal())))
    if len(scale) == 1:
        return scale[scale > 0][None]
    values, vectors = np.linalg.eigh(covariance * scale * scale[:, None])
    kept = values > 1e-12  # Of a correlation matrix: below this is its rounding error.
    return scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])


def safe_cholesky(gram: Array) -> Array | None:
    """Upper R with R′R = gram, or None if forming the Gram matrix cost too many digits.

    A pivot of 1e-5 of its diagonal entry has lost five digits, which leaves the 1e-10 that we keep.
    """
    try:
        root = np.linalg.cholesky(gram.T).T
    except np.linalg.LinAlgError:
        return None
    return None if (root.diagonal() ** 2 < 1e-5 * gram.diagonal()).any() else root


def solve_upper(root: Array, vectors: Array, transposed: bool = False) -> Array:
    """R⁻¹·vectors, or R⁻ᵀ·vectors.

    SciPy has a BLAS of its own, whose threads would contend with NumPy's for milliseconds.
    """
    if not vectors.size:
        return vectors.copy()
    with one_blas_thread():
        return lapack.dtrtrs(root.T, vectors, lower=True, trans=not transposed)[0]


def triangular_root(rows: Array) -> Array:
    """A square upper triangular R with R′R = rows′rows."""
    n, p = rows.shape
    root = safe_cholesky(rows.T @ rows) if n >= p else None
    if root is None:
        root = np.zeros((p, p))
        root[: min(n, p)] = np.linalg.qr(rows, mode="r")
    return root


def pivoted_root(gram: Array) -> Array:
    """Rows R, as many as its rank, with R′R = gram."""
    scale = np.sqrt(gram.diagonal().clip(0))
    root, order, rank, _ = lapack.dpstrf(gram * reciprocal(scale) * reciprocal(scale)[:, None])
    return np.triu(root[:rank])[:, np.argsort(order)] * scale


def weighted_mean(values: Array, weights: Array | None) -> Array:
    if weights is None:
        is_column = values.size == len(values)
        return (values.sum(axis=0) if is_column else np.ones(len(values)) @ values) / len(values)
    return weights @ values / weights.sum()


def weighted_cross(a: Array, b: Array, weights: Array | None) -> Array:
    """The weighted mean of aᵢbᵢ′."""
    return a.T @ b / len(a) if weights is None else (a.T * weights) @ b / weights.sum()


def softmax(logits: Array) -> Array:
    """Normalise each row of log-weights, in place."""
    logits -= logits.max(axis=-1, keepdims=True)
    # Subnormal results make exp many times slower.
    np.exp(np.maximum(logits, -700.0, out=logits), out=logits)
    logits /= logits.sum(axis=-1, keepdims=True)
    return logits


def embed(values: Array, varies: Array) -> Array:
    """Give the constant columns rows of zeros."""
    if len(values) == len(varies):
        return values
    full = np.zeros((len(varies), *values.shape[1:]), values.dtype)
    full[varies] = values
    return full


def orthonormalise(loadings: Array) -> tuple[Array, Array]:
    """Gram–Schmidt: Γ and upper triangular R, with a diagonal ≥ 0, such that loadings = ΓR."""
    if loadings.shape[1] == 1 and (length := np.linalg.norm(loadings)):
        return loadings / length, np.array([[length]])
    gamma, triangle = np.linalg.qr(loadings)
    signs = np.where(triangle.diagonal() < 0, -1.0, 1.0)
    # Householder reflections leave rounding error in rows that are exactly zero.
    if triangle.diagonal().all():
        gamma[~loadings.any(axis=1)] = 0.0
    return gamma * signs, triangle * signs[:, None]


def leading_signs(rows: Array) -> Array:
    """The sign of each row's entry of largest magnitude."""
    return np.where(rows.max(axis=1) >= -rows.min(axis=1), 1.0, -1.0)


def fitted_axes(slopes: Array) -> tuple[Array, Array]:
    """Eigenvalues and eigenvectors of slopes·slopes′, by SVD if squaring would cost digits."""
    if len(slopes) == 1:
        return slopes[0] @ slopes.T, np.ones((1, 1))
    values, vectors = descending_eigh(slopes @ slopes.T)
    if values[-1] > 1e-4 * values[0]:
        return values, vectors
    _, lengths, axes = thin_svd(slopes.T)
    return lengths**2, axes.T


def regress(a: Array, b: Array, weights: Array | None) -> Array:
    """The least-squares slopes of b on the centred columns a, which may be collinear."""
    white = whitener(weighted_cross(a, a, weights))
    return white @ (white.T @ weighted_cross(a, b, weights))


def centred(values: Array, weights: Array | None) -> Array:
    return values - weighted_mean(values, weights)


def observed_moments(columns: Array, weights: Array | None) -> tuple[Array, Array]:
    """Each column's mean and standard deviation where it is not NaN; 0 if it is all NaN."""
    gaps = np.isnan(columns)
    scale = reciprocal(weighted_mean(1.0 - gaps, weights))
    mean = weighted_mean(np.where(gaps, 0.0, columns), weights) * scale
    return mean, np.sqrt(weighted_mean(np.where(gaps, 0.0, columns - mean) ** 2, weights) * scale)


def whitening(values: Array, weights: Array | None) -> Array:
    """T such that values·T has unit covariance."""
    values = centred(values, weights)
    return whitener(weighted_cross(values, values, weights))
