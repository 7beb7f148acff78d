"""The report's charts: as characters for the terminal and Markdown, and as coordinates for SVG."""

import math
from typing import NamedTuple

from reconciler.diff.model import STATES, Period, Report, Timeline

_LABEL_LENGTH = {"minute": 16, "hour": 16, "day": 10, "week": 10, "month": 7, "year": 4, "decade": 4}
_BLOCKS = "▁▂▃▄▅▆▇█"
LEFT, TOP, WIDTH, HEIGHT = 56, 10, 700, 140


class Block(NamedTuple):
    state: str
    x: float
    y: float
    width: float
    height: float
    title: str


class Plot(NamedTuple):
    blocks: list[Block]
    levels: list[tuple[float, str]]
    ticks: list[tuple[float, str]]


def most_changed(report: Report) -> int:
    return max(column.changed for column in report.columns)


def bar(part: int, most: int, width: int = 24) -> str:
    return "█" * math.ceil(width * part / most) if most else ""


def period_label(timeline: Timeline, period: Period) -> str:
    return period.start[: _LABEL_LENGTH[timeline.unit]].replace("T", " ")


def sparkline(timeline: Timeline) -> str:
    most = max(period.total for period in timeline.periods)
    return "".join(_BLOCKS[math.ceil(8 * p.total / most) - 1] if p.total else "·" for p in timeline.periods)


def caption(timeline: Timeline) -> str:
    peak = max(timeline.periods, key=lambda period: period.total)
    first, last = (period_label(timeline, timeline.periods[end]) for end in (0, -1))
    undated = f" {timeline.undated:,} more have no usable time." if timeline.undated else ""
    return (
        f"Differing rows per {timeline.unit} of {timeline.column} (UTC), from {first} to {last}. "
        f"The peak is {peak.total:,} ({period_label(timeline, peak)}).{undated}"
    )


def plot(timeline: Timeline) -> Plot:
    """Stacked bars, on a scale that ends at a round number."""
    most = max(period.total for period in timeline.periods)
    step = next(m * 10**e for e in range(20) for m in (1, 2, 5) if 4 * m * 10**e >= most)
    top = step * math.ceil(most / step)
    slot = WIDTH / len(timeline.periods)
    width = min(slot * 0.8, 48)
    blocks, ticks = [], []
    for index, period in enumerate(timeline.periods):
        middle, y = LEFT + slot * (index + 0.5), float(TOP + HEIGHT)
        label = period_label(timeline, period)
        for state in STATES:
            if rows := getattr(period, state):
                # One lost row among a million changed ones must still show.
                height = max(HEIGHT * rows / top, 1.5)
                y -= height
                blocks.append(Block(state, middle - width / 2, y, width, height, f"{label}: {rows:,} {state}"))
        if index % math.ceil(len(timeline.periods) / 6) == 0:
            ticks.append((middle, label))
    levels = [(TOP + HEIGHT * (1 - rows / top), f"{rows:,}") for rows in range(0, top + 1, step)]
    return Plot(blocks, levels, ticks)
