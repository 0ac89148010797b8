"""The test that the slopes of x on the basis have rank d, whatever the units' variances.

For an orthonormal basis f, the matrix F = f′xx′f is the signal, of rank d, plus the noise
L = f′Λf. Equal variances make L a multiple of I. Unequal ones make it tilt the axes of F, by more
as p grows, until the leading axis is noise and the signal lies among the rest. So the unused axes
a are those where F/L is least, and z are the others. The statistic is the trace of the Schur
complement of the z block in F − L, which is zero for a matrix of rank d.
"""

import numpy as np

from ...data.dataset import Data
from ...numerics.linalg import column_squares, reciprocal, thin_svd
from ...numerics.record import Array
from .scores import Columns, Transform, association
from .units import Units, error_blocks

_LEAST_SHARE = 0.02
"""Estimated signal and noise can be zero or less. As divisors they are at least this share."""


def signal_axes(data: Data, ndir: int, transform: Transform) -> Array:
    """Orthonormal axes for the whitened basis, of which the last r − d have the least F/L."""
    units, m = Units(data), data.moments()
    if not ndir:
        return np.eye(len(m.slopes))
    f, slopes = _regression(units, transform, np.eye(len(m.slopes)))
    sizes, vectors = np.linalg.eigh(units.cross(f, _errors_times(units, transform, f, slopes)))
    white = vectors * reciprocal(np.sqrt(sizes.clip(_LEAST_SHARE * np.abs(sizes).max())))
    unused = white @ np.linalg.eigh(white.T @ slopes @ slopes.T @ white)[1][:, :-ndir]
    return np.linalg.qr(unused, mode="complete")[0][:, ::-1]


def rank_pvalue(
    data: Data,
    ndir: int,
    transform: Transform,
    axes: Array,
    *,
    standardised: bool = False,
    whitened: bool = False,
) -> float:
    """`transform` scales rows of x: by fixed numbers, unless one of the flags says otherwise.

    `standardised`: each column to a variance of 1 about the used axes. `whitened`: to x′x = I.
    """
    units, m = Units(data), data.moments()
    rest, (f, slopes) = units.nuisance(), _regression(units, transform, axes)
    turn, lengths, gamma = thin_svd(slopes[:ndir])
    # In the coordinates of z, F_zz = diag(lengths²) and F_az = coupling·diag(lengths).
    used, coupling = f[:, :ndir] @ turn, slopes[ndir:] @ gamma.T
    nuisance, lacking = np.hstack([used, rest]), None
    if ndir:
        # Γ̂ ∝ x′z holds each unit's own error, so projecting it out also takes MΛz/lengths from b.
        lacking = _errors_times(units, transform, used, lengths[:, None] * gamma)
        lacking = (lacking - nuisance @ units.cross(nuisance, lacking)) * reciprocal(lengths)
    # Whitening treats the constant and the covariates as predictors of canonical correlation 1.
    scale = np.r_[reciprocal(lengths), np.full(rest.shape[1], float(whitened))]
    # Dividing each column by its own residual length adds 2‖L_az‖²/(np) to the statistic.
    pull = standardised * 2 / (m.n * m.varies.sum())

    def leftover(rows: Array) -> Array:
        """b: the fitted mean lies in the span of Γ, so projecting Γ out removes it too."""
        rows = transform(rows)
        if ndir:
            rows -= np.tensordot(rows @ gamma.T, gamma, 1)
        return rows

    def bias(across: Array, within: Array) -> float:
        """From L_az and L_zz. In the Schur complement, F_aa is ‖Σu‖² + ‖coupling‖²."""
        gaps = across * scale
        gaps[:, :ndir] -= coupling
        shares, axes = np.linalg.eigh(within * scale * scale[:, None])
        schur = column_squares(gaps @ axes) @ (1 / np.maximum(1 - shares, _LEAST_SHARE))
        return float(schur - np.square(coupling).sum() + pull * np.square(across).sum())

    b = Columns(data.x, m.mean, leftover)
    return float(association(units, f[:, ndir:], nuisance, b, lacking, bias).pvalue())


def _regression(units: Units, transform: Transform, axes: Array) -> tuple[Array, Array]:
    """The orthonormal basis f along these axes, and f′x."""
    m = units.data.moments()
    f = units.roots * (units.data.f @ (m.whitener @ axes / np.sqrt(m.n)))
    return f, transform(axes.T @ m.slopes * np.sqrt(m.n))


def _errors_times(units: Units, transform: Transform, f: Array, slopes: Array) -> Array:
    """Λf, with Λ from the residuals of x on these columns f."""
    x = Columns(units.data.x, units.data.moments().mean, transform)
    every = np.hstack([f, units.nuisance()])
    frames = units.frames(every)
    z = units.in_frames(frames, every)
    if units.grouped:
        residuals = x.in_frames(units, frames) - z[..., : len(slopes)] @ slopes
        blocks = residuals @ residuals.swapaxes(1, 2)
    else:
        (squares,) = x.by_blocks(lambda b, f: [column_squares((b - f @ slopes).T)], f / units.roots)
        blocks = (squares[:, None] * units.roots**2)[:, None]
    # This enters the statistic only at second order, so a few steps are precise enough.
    product = error_blocks(blocks, z, units.copies, blocks, 8) @ z[..., : len(slopes)]
    return np.einsum("iw,iwk->ik", frames, product[units.codes])
