"""Keeps labels from printing over each other. It imports matplotlib, so it is imported late."""

import textwrap
from itertools import pairwise, product
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator
from matplotlib.transforms import Bbox

_GAPS = {"x": 2.0, "y": 0.0}
"""Points around a tick label. A line of text brings its own space above and below."""
_SMALLEST_FONT = 6.0
"""Points. Journals accept no less."""
_KEY = 4.5
"""Font sizes: the width of a legend's key and margins."""
_SIDES = ((1, 1), (-1, 1), (1, -1), (-1, -1), (0, 1), (0, -1), (1, 0), (-1, 0))
_REACHES = range(3, 80, 11)
"""Points from a marker to its label: touching it, and then about a line further each time."""


class Spacer(Artist):
    """Draws nothing, and makes room among its Axes' labels whenever they are laid out or drawn.

    Only then is the size of the Axes known: the caller may yet add subplots or resize the figure.
    """

    zorder = -np.inf

    def __init__(self) -> None:
        super().__init__()
        self.set_clip_on(False)  # Layout engines pass over clipped artists.
        self.point_labels: list[Any] = []
        """Annotations that may move around their points, the most important first."""
        self._wrapped: dict[Any, tuple[str, str]] = {}

    def get_tightbbox(self, renderer: Any = None) -> Bbox | None:
        """The room for the labels as they now are. The Axes measured them before they wrapped."""
        ax: Any = self.axes
        self.draw(renderer)
        boxes = [own.get_tightbbox(renderer, for_layout_only=True) for own in (ax.xaxis, ax.yaxis)]
        return Bbox.union([ax.bbox, *filter(None, boxes)]) if ax.axison else None

    def draw(self, renderer: Any) -> None:
        ax: Any = self.axes
        point = ax.figure.dpi / 72
        for axis, length in ((ax.xaxis, ax.bbox.width), (ax.yaxis, ax.bbox.height)):
            _space_ticks(axis, _GAPS[axis.axis_name] * point, renderer)
            self._wrap(axis.label, length, renderer)
        if (power := ax.xaxis.get_offset_text()).get_text():
            # A factor such as 1e−10 is printed at the right, on the line of the axis label.
            needed = ax.xaxis.label.get_window_extent(renderer).width
            if needed + 2 * power.get_window_extent(renderer).width > ax.bbox.width:
                ax.xaxis.labelpad = max(ax.xaxis.labelpad, power.get_fontsize() + _REACHES[0])
        legend = ax.get_legend()
        for text in legend.get_texts() if legend and not legend.get_in_layout() else ():
            self._wrap(text, ax.bbox.width - _KEY * text.get_fontsize() * point, renderer)
        self._place(ax, point, renderer)

    def _wrap(self, label: Text, length: float, renderer: Any) -> None:
        whole, shown = self._wrapped.get(label, ("", ""))
        if label.get_text() != shown:
            whole = label.get_text()
        if "$" in whole.replace(r"\$", "") or "\n" in whole:
            return  # The caller's own mathematics, or line breaks.
        label.set_text(whole)
        if (needed := max(label.get_window_extent(renderer).size)) > length:
            # More than three lines would take the room from the plot itself.
            width = max(int(len(whole) * length / needed), len(whole) // 3 + 4)
            fills = [
                textwrap.fill(whole, own, break_long_words=False) for own in range(1, width + 1)
            ]
            # The narrowest of those with the fewest lines is the most even.
            label.set_text(min(fills, key=lambda own: own.count("\n")))
        self._wrapped[label] = whole, label.get_text()

    def _place(self, ax: Any, point: float, renderer: Any) -> None:
        if not self.point_labels:
            return
        anchors = ax.transData.transform([label.xy for label in self.point_labels])
        taken = [Bbox([own, own]).padded(2 * point) for own in anchors]
        if (legend := ax.get_legend()) is not None:
            taken.append(legend.get_window_extent(renderer))
        for label, anchor in zip(self.point_labels, anchors, strict=True):
            label.set_visible(True)
            half = np.divide(Text.get_window_extent(label, renderer).size, 2)
            for reach, side in product(_REACHES, _SIDES):
                centre = anchor + np.multiply(side, half + reach * point)
                centre = centre.clip(ax.bbox.min + half + point, ax.bbox.max - half - point)
                box = Bbox([centre - half, centre + half])
                if not box.count_overlaps(taken):
                    label.xyann = (centre - anchor) / point
                    label.arrow_patch.set_visible(reach > _REACHES[0])
                    taken.append(box.padded(point))
                    break
            else:
                label.set_visible(False)


def spacer(ax: Any) -> Spacer:
    """The one that looks after these Axes."""
    found = (own for own in ax.artists if isinstance(own, Spacer))
    return next(found, None) or ax.add_artist(Spacer())


def _space_ticks(axis: Any, gap: float, renderer: Any) -> None:
    """Names shrink first, since none can be guessed from the others. Then labels are thinned."""
    labels = _in_view(axis, False)

    def collide(shown: list[Text]) -> bool:
        boxes = [own.get_window_extent(renderer).padded(gap) for own in shown if own.get_text()]
        return any(a.fully_overlaps(b) for a, b in pairwise(boxes))

    if isinstance(axis.get_major_locator(), FixedLocator):
        while collide(labels) and (size := float(labels[0].get_fontsize())) > _SMALLEST_FONT:
            for label in labels:
                label.set_fontsize(max(size - 1, _SMALLEST_FONT))
    step = 1
    while collide(labels[::step]):
        step += 1
    for k, label in enumerate(labels):
        label.set_visible(k % step == 0)
    # A short log axis labels its minor ticks too.
    shown = labels[::step]
    for label in _in_view(axis, True):
        if any(collide([label, own]) for own in shown):
            label.set_visible(False)
        else:
            shown.append(label)


def _in_view(axis: Any, minor: bool) -> list[Text]:
    """The tick labels, all visible again, unless the caller has turned them off."""
    axis.get_ticklabels(minor)  # Brings their text and places up to date.
    ticks = axis.get_minor_ticks() if minor else axis.get_major_ticks()
    if not any(tick.label1.get_visible() for tick in ticks):
        return []
    for tick in ticks:
        tick.label1.set_visible(True)
    low, high = sorted(axis.get_view_interval())
    slack = 1e-9 * (high - low)  # A tick at the very end may be beyond it by rounding.
    return [own.label1 for own in ticks if low - slack <= own.get_loc() <= high + slack]
