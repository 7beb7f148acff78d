"""Dates a partition's records by our own clock, as far as it can tell (rule 2). No I/O and no clock.

We keep asking the broker where each partition ends. A record that was not there at one answer, and was at the next,
came between the two. Its timestamp, which another machine's clock made, only places it within those bounds.
"""

from bisect import bisect_left
from collections import deque
from itertools import accumulate
from statistics import median_low
from typing import Final, NamedTuple

from reconciler.verdict.observations import ACK_WAIT_US

MAX_UNCERTAINTY_US: Final = ACK_WAIT_US
"""Within wider bounds than this, an acknowledgement could be dated before its change. Such records are a backlog."""

_MAX_ENDS: Final = 1_000


class Skew:
    """How far a producer's clock is ahead of ours."""

    def __init__(self) -> None:
        self._samples: deque[int] = deque(maxlen=5)

    def measure(self, timestamp: int, earliest: int, latest: int) -> None:
        """For a record that came between these times of ours. An old timestamp in a backlog says nothing."""
        if timestamp > latest:
            self._samples.append(timestamp - latest)
        elif timestamp > 0 and latest - earliest <= MAX_UNCERTAINTY_US:
            self._samples.append(min(timestamp - earliest, 0))

    @property
    def micros(self) -> int | None:
        """A median, so that one wild timestamp does not count. None until there are enough records."""
        return median_low(self._samples) if len(self._samples) >= 3 else None


class _End(NamedTuple):
    offset: int
    asked_at: int
    """Records from `offset` on came after this."""
    answered_at: int
    """Records before `offset` came before this."""


class Dating:
    def __init__(self, next_offset: int, read_to: int, skew: Skew) -> None:
        self.read_to = read_to
        """No record that is still to come will be dated before this."""
        self._skew = skew
        self._last = _End(next_offset, read_to, read_to)
        self._unread: deque[_End] = deque()

    def note_end(self, offset: int, asked_at: int, now: int, next_offset: int) -> int | None:
        """The partition ends at `offset`. If its new records are a backlog, returns the earliest date one can get."""
        last, unread = self._last, self._unread
        self._last = _End(offset, asked_at, now)
        if offset > last.offset and len(unread) >= _MAX_ENDS:
            unread.pop()
            last = unread[-1]
        if unread and offset <= unread[-1].offset:
            unread[-1] = unread[-1]._replace(asked_at=asked_at)
        else:
            unread.append(self._last)
        self._pass(next_offset)
        return last.asked_at if offset > last.offset and now - last.asked_at > MAX_UNCERTAINTY_US else None

    def dates(self, offsets: list[int], timestamps: list[int], now: int) -> list[int]:
        """The dates of the next records. They never run backwards."""
        dates: list[int] = []
        while (start := len(dates)) < len(timestamps):
            self._pass(offsets[start])
            end = self._unread[0] if self._unread else _End(offsets[-1] + 1, now, now)
            stamps = timestamps[start : bisect_left(offsets, end.offset, start)]
            self._skew.measure(stamps[-1], self.read_to, end.answered_at)
            dates += _in_order(stamps, self.read_to, end.answered_at)
            self.read_to = dates[-1]
        self._pass(offsets[-1] + 1)
        return dates

    def _pass(self, next_offset: int) -> None:
        while self._unread and self._unread[0].offset <= next_offset:
            self.read_to = max(self.read_to, self._unread.popleft().asked_at)


def _in_order(timestamps: list[int], earliest: int, latest: int) -> list[int]:
    if earliest <= timestamps[0] and timestamps[-1] <= latest and timestamps == sorted(timestamps):
        return timestamps
    # No record is later than the next, so one timestamp that is far ahead does not drag along all that follow.
    capped = [
        min(this, following, latest) for this, following in zip(timestamps, [*timestamps[1:], latest], strict=True)
    ]
    return list(accumulate(capped, max, initial=earliest))[1:]


class OpenTransactions:
    """Tells since when a partition has had records that an open transaction keeps us from reading."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[int, int]] = deque()
        """An end that we cannot read up to, and a time before the records up to there were written."""

    def note_ends(self, written: int, readable: int, last_asked_at: int) -> int:
        """For a partition whose `written` end is past its `readable` one."""
        waiting = self._waiting
        while waiting and waiting[0][0] <= readable:
            waiting.popleft()
        if not waiting or written > waiting[-1][0]:
            waiting.append((written, waiting.pop()[1] if len(waiting) >= _MAX_ENDS else last_asked_at))
        return waiting[0][1]
