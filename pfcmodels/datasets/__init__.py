"""Two small real data sets. SOURCES.md, beside them, gives their sources and terms."""

from importlib.resources import files

import pandas as pd

__all__ = ["tecator", "wine"]


def tecator() -> pd.DataFrame:
    """215 meat samples: percent `water`, `fat` and `protein`, and 100 near-infrared absorbances.

    Recorded by Tecator AB on an Infratec Food and Feed Analyzer, from 850 to 1050 nm. The data
    are in the public domain; name the instrument and the company when you publish results.

    Returns
    -------
    DataFrame
        215 × 103.
    """
    return _read("tecator.csv")


def wine() -> pd.DataFrame:
    """178 Italian wines: the `cultivar`, one of three, and 13 chemical measurements.

    From Forina and others, through Aeberhard and the UCI Machine Learning Repository; CC BY 4.0.

    Returns
    -------
    DataFrame
        178 × 14.
    """
    return _read("wine.csv")


def _read(name: str) -> pd.DataFrame:
    with files(__name__).joinpath(name).open("rb") as file:
        return pd.read_csv(file)
