"""Steps for `preprocess=`. They treat the predictors, in their order, as one spectrum."""

from .data.spectra import MSC, SNV, SavitzkyGolay

__all__ = ["msc", "savgol", "snv"]


def snv() -> SNV:
    """The standard normal variate: each row less its mean, over its standard deviation.

    Returns
    -------
    SNV
    """
    return SNV()


def msc() -> MSC:
    """Multiplicative scatter correction, toward the mean of the training spectra.

    Each row x becomes (x − a)/b, where a and b come from its regression on that mean.

    Returns
    -------
    MSC
    """
    return MSC()


def savgol(window: int = 15, order: int = 2, deriv: int = 0) -> SavitzkyGolay:
    """Savitzky–Golay smoothing or differentiation, by `scipy.signal.savgol_filter`.

    Parameters
    ----------
    window : int
        The odd number of neighbouring columns to which each polynomial is fitted.
    order : int
        The polynomial's degree.
    deriv : int
        Which derivative to take, per column; 0 smooths.

    Returns
    -------
    SavitzkyGolay
    """
    return SavitzkyGolay(window, order, deriv)
