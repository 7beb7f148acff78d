"""A table's trend as two SVG paths, which the style sheet stretches to any size."""

from collections.abc import Sequence
from typing import NamedTuple

from reconciler.core.versions import iso
from reconciler.history.trend import SLOTS, SPANS_US, Sample

HEIGHT = 100


class Chart(NamedTuple):
    bars: str
    known: str
    """A line along the bottom, which is broken where nothing was counted."""
    peak: int
    span: str
    start: str
    view_box: str = f"0 0 {SLOTS + 1} {HEIGHT}"


def chart(samples: Sequence[Sample], span: str, now: int) -> Chart:
    step = SPANS_US[span] // SLOTS
    first, peak = now // step - SLOTS, max((sample.diff_count for sample in samples), default=0)
    places = [(sample.at // step - first, sample.diff_count) for sample in samples]
    # One finding beside a million must still be seen.
    bars = [f"M{x} {HEIGHT}V{HEIGHT - max(HEIGHT * count // peak, 3)}h1V{HEIGHT}" for x, count in places if count]
    return Chart("".join(bars), "".join([f"M{x} {HEIGHT}h1" for x, _ in places]), peak, span, iso(first * step))
