"""Basis functions f(y) for the `basis` argument. Every basis is centred before use."""

from .data import bases
from .data.bases import Basis
from .numerics.checks import check_count

__all__ = ["Basis", "cases", "categorical", "fourier", "piecewise", "poly", "slices", "spline"]


def poly(degree: int) -> Basis:
    """Orthogonal polynomials of degree 1 to `degree`, each with variance 1.

    Parameters
    ----------
    degree : int

    Returns
    -------
    Basis
    """
    return bases.Polynomial(check_count("degree", degree))


def spline(df: int) -> Basis:
    """`df` cubic B-splines with knots at quantiles of y (of degree `df` if that is below 3).

    Parameters
    ----------
    df : int
        The number of columns.

    Returns
    -------
    Basis
    """
    return bases.Spline(check_count("df", df))


def fourier(order: int) -> Basis:
    """A cosine and a sine for each of `order` frequencies over the range of y.

    Parameters
    ----------
    order : int
        Half the number of columns.

    Returns
    -------
    Basis
    """
    return bases.Fourier(check_count("order", order))


def slices(count: int) -> Basis:
    """Indicators of `count` slices of nearly equal size, less the first. Ties share a slice.

    Parameters
    ----------
    count : int
        At least 2.

    Returns
    -------
    Basis
    """
    return bases.Slices(check_count("count", count, 2))


def piecewise(degree: int, count: int, continuous: bool = True) -> Basis:
    """A polynomial of `degree` on each of `count` slices, joined unless `continuous` is False.

    Parameters
    ----------
    degree : int
        Of each piece.
    count : int
        The number of slices, of nearly equal size.
    continuous : bool

    Returns
    -------
    Basis
    """
    if check_count("degree", degree, 0) == 0:
        if continuous:
            raise ValueError("Continuous pieces of degree 0 are constant. Pass continuous=False.")
        return slices(count)
    return bases.Piecewise(int(degree), check_count("count", count), bool(continuous))


def categorical() -> Basis:
    """An indicator for each class, or each distinct value of y, less the first.

    Returns
    -------
    Basis
    """
    return bases.Categorical()


def cases() -> Basis:
    """An indicator for each row, which makes isotropic PFC principal components.

    Returns
    -------
    Basis
    """
    return bases.Cases()
