"""What the demo prints: a live table on a terminal, and a plain account anywhere else."""

import threading
import time
from collections import deque
from collections.abc import Iterator

from rich.console import Console, Group
from rich.live import Live

from reconciler.cli.options import DEFAULT_URL
from reconciler.cli.tables import console, draw_tables, text
from reconciler.demo.script import LOST_ORDER
from reconciler.demo.stage import GRACE, SWEEP_EVERY, Stage
from reconciler.durations import show_duration
from reconciler.status.verdicts import show_states
from reconciler.verdict.observations import ACK_WAIT_US

_INTRODUCTION = (
    f"A shop is copied to a warehouse through Kafka. Grace is {GRACE}; sweeps run every {SWEEP_EVERY}.\n"
    f"Verdicts come {show_duration(ACK_WAIT_US)} after the fact, to allow for clocks that disagree."
)
_EVENTS_SHOWN = 5
_TICK_S = 0.5
_RETELL_AFTER_S = 5


def show(stage: Stage, duration_s: float, stop: threading.Event) -> None:
    screen = console()
    (_live if screen.is_interactive else _plain)(screen, stage, _ticks(stage, duration_s, stop))
    screen.print("\nThe demo is over. To watch your own pipeline, begin with `reconciler check -c FILE`.")


def _ticks(stage: Stage, duration_s: float, stop: threading.Event) -> Iterator[tuple[str, list[str]]]:
    """The time since the start, and what the script has done since the last tick."""
    began = time.monotonic()
    while True:
        elapsed = time.monotonic() - began
        clock = f"{int(elapsed) // 60}:{int(elapsed) % 60:02}"
        yield clock, [f"{clock}  {stage.events.get()}" for _ in range(stage.events.qsize())]
        if elapsed >= duration_s or stop.wait(min(_TICK_S, duration_s - elapsed)):
            return


def _things_to_try(stage: Stage) -> Group:
    commands = [
        *([] if stage.url == DEFAULT_URL else [f"export RECONCILER_URL={stage.url}"]),
        "reconciler stuck",
        f"reconciler key shop.orders {LOST_ORDER}",
        "reconciler repair shop.orders",
        f"reconciler mute shop.orders {LOST_ORDER} --for 1h --reason 'trying it out'",
    ]
    heading = text("Open ") + text(stage.url, "bold") + text(" or, in another terminal, try:")
    return Group(heading, *(text(f"  {command}", "cyan") for command in commands))


def _live(screen: Console, stage: Stage, ticks: Iterator[tuple[str, list[str]]]) -> None:
    recent: deque[str] = deque(maxlen=_EVENTS_SHOWN)
    with Live(console=screen, auto_refresh=False) as live:
        for clock, events in ticks:
            recent += events
            view = Group(
                text(f"cdc-reconciler demo  {clock}", "bold") + text("  Ctrl-C ends it", "dim"),
                _INTRODUCTION,
                "",
                draw_tables(stage.service.tables(), notes=False),
                "",
                *recent,
                "",
                _things_to_try(stage),
            )
            live.update(view, refresh=True)


def _plain(screen: Console, stage: Stage, ticks: Iterator[tuple[str, list[str]]]) -> None:
    screen.print(_INTRODUCTION, "", _things_to_try(stage), "", sep="\n")
    told: dict[str, tuple[str, float]] = {}
    for clock, events in ticks:
        for event in events:
            screen.print(event)
        for status in stage.service.tables():
            findings = show_states(status) if status.diff_count else ""
            before, quiet_until = told.get(status.table, ("", 0))
            if findings != before and not (findings and time.monotonic() < quiet_until):
                screen.print(f"{clock}  -> {status.table}: {findings or 'healed'}")
                told[status.table] = findings, time.monotonic() + _RETELL_AFTER_S
    screen.print("", draw_tables(stage.service.tables()))
