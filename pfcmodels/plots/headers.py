"""What the predictors' names, and their estimates, say of their order."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..numerics.record import Array

_NUMBERED = re.compile(r"(\D*?)(\d+(?:[._,]\d+)?)(\D*|\W*cm\W*1\W*)", re.IGNORECASE)
_UNITS = {
    "nm": "wavelength (nm)",
    "um|µm|μm": "wavelength (µm)",
    "cm": "wavenumber (cm⁻¹)",
    "ppm": "chemical shift (ppm)",
}
_LEAST_WAVELENGTH = 100
"""Below the shortest in nanometres that is measured in air, whole numbers just count columns."""
_NEIGHBOURS = 4
"""Steps on each side that set the usual step, which may differ between an instrument's ranges."""
_GAP = 1.5
"""Times the usual step. One removed channel doubles it, and rounded headers change it less."""
_REGULAR = 0.8
"""The share of a spectrum's steps that are usual. Sorted identifiers have under a half."""
_SMOOTH = 0.9
"""A correlation of neighbours that 30 columns in no order do not reach by chance."""


class Scale(NamedTuple):
    """The numbers in the headers."""

    places: Array
    breaks: Array
    """The positions of the columns that follow a removed band."""
    label: str
    is_physical: bool
    """Whether they measure something, rather than count columns."""


def read_scale(names: Sequence[str]) -> Scale | None:
    """For names that differ only in a number that rises or falls, such as X850 or "850 nm"."""
    found = [own for name in names if (own := _NUMBERED.fullmatch(name))]
    if len(found) < max(len(names), 2) or len({own.group(1, 3) for own in found}) > 1:
        return None
    places = np.array([float(re.sub("[_,]", ".", own[2])) for own in found])
    steps = np.diff(places) * np.sign(places[-1] - places[0])
    if not (steps > 0).all():
        return None
    windows = sliding_window_view(np.pad(steps, _NEIGHBOURS, "reflect"), 2 * _NEIGHBOURS + 1)
    ratios = steps / np.quantile(windows, 0.75, axis=1)
    breaks = np.flatnonzero(ratios > _GAP) + 1
    words = re.findall(r"[^\W\d_]+", " ".join(found[0].group(1, 3)).lower())
    for unit, label in _UNITS.items():
        if any(re.fullmatch(unit, word) for word in words):
            return Scale(places, breaks, label, True)
    # R puts an X before a header that starts with a digit.
    is_bare = words in ([], ["x"]) and places.min() >= _LEAST_WAVELENGTH
    counts = np.median(steps) == 1 and not is_bare
    if np.mean((ratios >= 0.5) & (ratios <= _GAP)) < _REGULAR:
        return None
    return Scale(places, breaks, "predictor number" if counts else "band", not counts)


def any_is_smooth(profiles: Iterable[Array]) -> bool:
    """Whether one of these, with a value for each column, changes little between neighbours."""
    for values in profiles:
        steps = np.diff(values)
        # Columns sorted by their size are smooth in it, and equal ones differ only by rounding.
        is_telling = (steps > 0).any() and (steps < 0).any()
        if is_telling and np.mean(steps**2) < 2 * (1 - _SMOOTH) * values.var():
            return True
    return False
