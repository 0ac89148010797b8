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
    """The orthogonal Q, as Householder reflections, for which Q′·symmetric·Q is tridiagonal."""

    def __init__(self, symmetric: Array) -> None:
        self._packed, m, dtype = symmetric.copy(), len(symmetric), symmetric.dtype
        diagonal, beside, self._factors = np.zeros((3, m), dtype)
        work = np.empty(_BLOCK * m, dtype)
        results = (diagonal, beside, self._factors)
        _call("sytrd", dtype, b"L", m, self._packed, m, *results, work, len(work), 0)
        self.diagonal, self.beside = diagonal.astype(float), beside.astype(float)

    def times(self, columns: Array, transposed: bool = False) -> Array:
        """Q·columns, or Q′·columns."""
        dtype, (m, k) = self._packed.dtype, columns.shape
        result = np.array(columns, dtype, order="F")
        # The least workspace selects the unblocked routine, which is faster for a few columns.
        work = np.empty(_BLOCK * (k + _BLOCK + 1) if k > 8 else max(k, 1), dtype)
        how, own = (b"L", b"L", b"T" if transposed else b"N"), (self._packed, m, self._factors)
        _call("ormtr", dtype, *how, m, k, *own, result, m, work, len(work), 0)
        return result


def symmetric_times(symmetric: Array, vector: Array) -> Array:
    """The product from one triangle, which halves the memory that is read."""
    matrix, m = np.ascontiguousarray(symmetric, float), len(symmetric)
    vector, result = np.ascontiguousarray(vector, float), np.zeros(m)
    _call("symv", result.dtype, b"L", m, 1.0, matrix, m, vector, 1, 0.0, result, 1)
    return result


def ridge_freedom(gram: Array, penalty: float, rows: Array | None) -> Array:
    """diag z′(zz′ + κI)⁻¹z, from zz′ and the rows z; or the same from z′z alone."""
    root, m, dtype, failed = gram.copy(), len(gram), gram.dtype, np.zeros(1, np.intc)
    root.flat[:: m + 1] += penalty
    _call("potrf", dtype, b"L", m, root, m, failed)
    if failed[0]:
        raise np.linalg.LinAlgError("The penalty is below the Gram matrix's rounding error.")
    if rows is None:
        _call("potri", dtype, b"L", m, root, m, 0)
        terms = np.triu(root)
        terms *= gram
        return (terms.sum(axis=0) + terms.sum(axis=1) - terms.diagonal()).astype(float).clip(0)
    solved, p = np.array(rows, dtype, order="C"), rows.shape[1]
    _call("trsm", dtype, b"R", b"L", b"T", b"N", p, m, 1.0, root, m, solved, p)
    return np.einsum("ij,ij->j", solved, solved).astype(float)
