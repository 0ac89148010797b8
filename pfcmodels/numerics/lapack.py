"""The LAPACK routines that NumPy lacks, called without the GIL so that folds run side by side.

SciPy's Python wrappers hold the GIL. Its Cython module exports the routines' addresses.
Matrices are C-ordered float32 or float64, and so reach Fortran transposed.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

from .record import Array

_BLOCK = 64
"""LAPACK's largest block size, which sets the workspace."""
_PROBES = 128
"""They give a predictor's freedom to 12%, where noise moves its squared slope by 140%."""


@cache
def _routine(name: str, count: int) -> Any:
    capsule = (vars(cython_blas)["__pyx_capi__"] | vars(cython_lapack)["__pyx_capi__"])[name]
    api, pointer, python = ctypes.pythonapi, ctypes.c_void_p, ctypes.py_object
    label = ctypes.PYFUNCTYPE(ctypes.c_char_p, python)(("PyCapsule_GetName", api))(capsule)
    address = ctypes.PYFUNCTYPE(pointer, python, ctypes.c_char_p)(("PyCapsule_GetPointer", api))
    return ctypes.CFUNCTYPE(None, *[pointer] * count)(address(capsule, label))


def _call(name: str, dtype: np.dtype, *arguments: Array | bytes | int | float) -> None:
    letter, real = {4: ("s", ctypes.c_float), 8: ("d", ctypes.c_double)}[dtype.itemsize]

    def pointer(own: Any) -> Any:
        if isinstance(own, np.ndarray):
            return own.ctypes.data
        if isinstance(own, bytes):
            return own
        return ctypes.byref(real(own) if isinstance(own, float) else ctypes.c_int(own))

    _routine(letter + name, len(arguments))(*map(pointer, arguments))


class Reflections:
    """The orthogonal Q, as Householder reflections, for which Q′·symmetric·Q is a band matrix."""

    def __init__(self, symmetric: Array, width: int = 1) -> None:
        """`width` diagonals are left on each side of the main one."""
        self._packed, m, dtype = symmetric.copy(), len(symmetric), symmetric.dtype
        bands, self._factors = np.zeros((width + 1, m), dtype), np.zeros(m, dtype)
        if width == 1:
            work = np.empty(_BLOCK * m, dtype)
            _call(
                "sytrd", dtype, b"L", m, self._packed, m, *bands, self._factors, work, len(work), 0
            )
        else:
            for start in range(0, m - width, width):
                self._clear(start, width)
            for k, band in enumerate(bands):
                band[: m - k] = self._packed.diagonal(k)
        self.bands = bands.astype(float)
        """Row k is the kth diagonal, with k zeros at its end."""

    def _clear(self, start: int, width: int) -> None:
        """Reflect `width` columns into the band by I − VTV′, and the rest A from both sides.

        That takes A to A − VW′ − WV′, with W = AVT − ½VT′V′AVT.
        """
        packed, m, dtype = self._packed, len(self._packed), self._packed.dtype
        panel, rest = packed[start:, start + width :], packed[start + width :, start + width :]
        k, count = len(rest), min(width, len(rest))
        t, work = np.zeros((width, count), dtype), np.empty(width * width, dtype)
        _call("geqrt", dtype, k, width, count, panel, m, t, count, work, 0)
        self._factors[start : start + count] = t.diagonal()
        v = np.triu(panel[:count], 1) + np.eye(count, k, dtype=dtype)
        vt, w, middle = v.copy(), np.empty_like(v), np.empty((count, count), dtype)
        # NumPy's products would wake a second pool of threads, to contend with this one.
        _call("trmm", dtype, b"R", b"U", b"N", b"N", k, count, 1.0, t, count, vt, k)
        _call("symm", dtype, b"L", b"L", k, count, 1.0, rest, m, vt, k, 0.0, w, k)
        _call("gemm", dtype, b"T", b"N", count, count, k, 1.0, vt, k, w, k, 0.0, middle, count)
        _call("gemm", dtype, b"N", b"N", k, count, count, -0.5, v, k, middle, count, 1.0, w, k)
        _call("syr2k", dtype, b"L", b"N", k, count, -1.0, v, k, w, k, 1.0, rest, m)

    def times(self, columns: Array, transposed: bool = False) -> Array:
        """Q·columns, or Q′·columns."""
        dtype, (m, k), width = self._packed.dtype, columns.shape, len(self.bands) - 1
        result = np.array(columns, dtype, order="F")
        # The least workspace selects the unblocked routine, which is faster for a few columns.
        work = np.empty(_BLOCK * (k + _BLOCK + 1) if k > 8 else max(k, 1), dtype)
        how = (b"L", b"T" if transposed else b"N", m - width, k, m - width)
        own = (self._packed[:, width:], m, self._factors, result[width:], m)
        _call("ormqr", dtype, *how, *own, work, len(work), 0)
        return result.astype(float, copy=False)


def band_solve(bands: Array, shift: float, columns: Array) -> tuple[Array, Array] | None:
    """(T + shift·I)⁻¹·columns and the pivots; None unless that matrix is positive definite."""
    root, solved = np.array(bands, order="F"), np.array(columns, float, order="F")
    (count, m), failed = bands.shape, np.zeros(1, np.intc)
    root[0] += shift
    _call("pbsv", root.dtype, b"L", m, count - 1, solved.shape[1], root, count, solved, m, failed)
    return None if failed[0] else (solved, root[0] ** 2)


def symmetric_times(symmetric: Array, vector: Array) -> Array:
    """The product from one triangle, which halves the memory that is read."""
    matrix, m, dtype = np.ascontiguousarray(symmetric), len(symmetric), symmetric.dtype
    vector, result = np.ascontiguousarray(vector, dtype), np.zeros(m, dtype)
    _call("symv", dtype, b"L", m, 1.0, matrix, m, vector, 1, 0.0, result, 1)
    return result.astype(float, copy=False)


def _root(gram: Array, penalty: float) -> Array | None:
    """R, with R′R = gram + κI, in the upper triangle of a copy; None if there is none."""
    root, m, failed = gram.copy(), len(gram), np.zeros(1, np.intc)
    root.flat[:: m + 1] += penalty
    _call("potrf", root.dtype, b"L", m, root, m, failed)
    return None if failed[0] else root


def inverse_root(gram: Array, penalty: float) -> Array | None:
    """A triangular W with W′W = (gram + κI)⁻¹; None unless that is positive definite."""
    if (root := _root(gram, penalty)) is None:
        return None
    _call("trtri", root.dtype, b"L", b"N", len(root), root, len(root), 0)
    return np.triu(root).T


def ridge_freedom(gram: Array, penalty: float, rows: Array | None) -> Array:
    """diag z′(zz′ + κI)⁻¹z, from zz′ and the rows z; or the same from z′z alone.

    The first is ‖R⁻ᵀzⱼ‖². In single precision, many rows estimate it as the mean of (e′R⁻ᵀzⱼ)²
    over normal e.
    """
    root, m, dtype = _root(gram, penalty), len(gram), gram.dtype
    if root is None:
        raise np.linalg.LinAlgError("The penalty is below the Gram matrix's rounding error.")
    if rows is None:
        _call("potri", dtype, b"L", m, root, m, 0)
        terms = np.triu(root)
        terms *= gram
        return (terms.sum(axis=0) + terms.sum(axis=1) - terms.diagonal()).astype(float).clip(0)
    if m < 4 * _PROBES or dtype != np.float32:
        solved, p = np.array(rows, dtype, order="C"), rows.shape[1]
        _call("trsm", dtype, b"R", b"L", b"T", b"N", p, m, 1.0, root, m, solved, p)
    else:
        probes = np.random.default_rng(0).standard_normal((_PROBES, m), dtype)
        _call("trsm", dtype, b"L", b"L", b"T", b"N", m, _PROBES, _PROBES**-0.5, root, m, probes, m)
        solved = probes @ rows
    return np.einsum("ij,ij->j", solved, solved).astype(float)
