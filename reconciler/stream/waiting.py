"""The stream of a pipeline whose events cannot be read yet."""

from collections.abc import Callable, Collection

from reconciler.core.plan import Plan
from reconciler.stream.health import StreamHealth
from reconciler.stream.timeline import Timeline
from reconciler.verdict.observations import Observation


class WaitingStream:
    """Reads nothing and lets no time pass, so nothing is judged and nothing is skipped."""

    saturated = False
    acks_from = 0

    def __init__(self, reason: Callable[[], str | None]) -> None:
        self._reason = reason

    def watch(self, plans: Collection[Plan], added: Collection[Plan], now: int) -> list[Observation]:
        return []

    def turn(self, timeline: Timeline, now: int) -> tuple[list[Observation], int]:
        return [], 0

    def health(self) -> StreamHealth:
        return StreamHealth(error=self._reason())
