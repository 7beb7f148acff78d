"""Keeps the history and the trend, and sends the daily mail, beside a running daemon.

Entries go to a spool on the local disk, and from there to the history. Each job has a thread, so
that a server that hangs holds up nothing but its own job.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date

import tenacity

from reconciler.config import Config
from reconciler.core.errors import DatabaseError, ReconcilerError, UnavailableError
from reconciler.core.versions import SECOND
from reconciler.durations import now_us
from reconciler.history.entries import ONE_DAY, Calendar, Entry, digest, entry_of
from reconciler.history.store import Store, open_history, open_spool
from reconciler.history.trend import Row, Slots, TrendStore
from reconciler.mail.letter import Letter, write_letter
from reconciler.mail.sending import SmtpSender
from reconciler.runtime.requests import AskTrend
from reconciler.runtime.service import Owners
from reconciler.status.types import Service, TableStatus
from reconciler.status.verdicts import troubles

PATIENCE_US = 600 * SECOND
"""How long an entry or the mail waits for a table that is catching up, as all are after a restart."""
_TICK_S = 1.0
_MAX_BACK_OFF_S = 60.0
_STOP_WITHIN_S = 3.0
# A suspect that is absent is read four times, `confirm_after` apart.
_CONFIRMATIONS = 4

log = logging.getLogger(__name__)


@contextmanager
def recording(
    service: Service, config: Config, leading: Callable[[], bool] = lambda: True, workers: Owners | None = None
) -> Iterator[None]:
    """Raises ReconcilerError for wrong settings or an unusable spool, and waits for no server.

    While `leading()` is false no entry is made and nothing is mailed, but earlier entries are still forwarded.
    The part of the trend that this process has missed is copied from `workers`.
    """
    recorder = Recorder(service, config, leading, workers=workers)
    stop = threading.Event()
    jobs = {"history": recorder.record, "history-forward": recorder.forward, "mail": recorder.mail}
    jobs["trend"] = recorder.sample
    threads = [threading.Thread(target=_repeat, args=(job, stop), name=name, daemon=True) for name, job in jobs.items()]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        deadline = time.monotonic() + _STOP_WITHIN_S
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))


def _repeat(job: Callable[[], None], stop: threading.Event) -> None:
    def warn(attempt: tenacity.RetryCallState) -> None:
        error = attempt.outcome.exception() if attempt.outcome else None
        traceback = None if isinstance(error, ReconcilerError) else error
        log.warning("%s; trying again in %.0fs", error, attempt.upcoming_sleep, exc_info=traceback)

    def unless_stopped() -> None:
        if not stop.is_set():
            job()

    back_off = tenacity.wait_exponential(2 * _TICK_S, max=_MAX_BACK_OFF_S)
    retrying = tenacity.Retrying(sleep=tenacity.sleep_using_event(stop), wait=back_off, before_sleep=warn)
    while not stop.is_set():
        retrying(unless_stopped)
        stop.wait(_TICK_S)


class Recorder:
    """`sample`, `record`, `forward` and `mail` each do what is due, and can be called again after any failure."""

    def __init__(
        self,
        service: Service,
        config: Config,
        leading: Callable[[], bool],
        clock: Callable[[], int] = now_us,
        workers: Owners | None = None,
    ) -> None:
        self._service, self._config, self._leading, self._clock = service, config, leading, clock
        self._calendar = Calendar(config)
        self._history, self._spool = open_history(config), open_spool(config)
        self._trends = TrendStore(config.state_dir)
        self._workers = workers
        self._missed_slots: list[Slots] | None = None
        self._smtp = SmtpSender(config.mail) if config.mail else None
        # Daemons that watch other pipelines may share the history, and each has its own mail to send.
        self._sender = digest(*sorted(config.pipelines))
        self._mailed = self._spool.last_mailed("local")
        self._mailed_kept = self._mailed
        self._mailed_forwarded: date | None = None
        self._mail_due: tuple[date, int] | None = None
        self._spooled = threading.Event()
        self._spooled.set()
        self._unspooled: list[Entry] = []
        self._recorded: dict[tuple[str, str], object] = {}
        """By table and kind: the `swept_at` or the day of the last entry."""
        self._waiting: dict[tuple[str, str], tuple[TableStatus, int]] = {}
        """By table and kind: the latest status of an entry that is due, and since when it has been."""

    def sample(self) -> None:
        """Every worker of a cluster keeps the whole trend, so that it outlives any one of them."""
        if self._missed_slots is None:
            self._missed_slots = self._trends.slots_since_last_sample(self._clock())
        self._trends.record(self._service.tables(), self._clock())
        # While the workers rebalance they cannot be asked, and the next call goes on.
        with suppress(UnavailableError):
            while self._workers and self._missed_slots:
                for rows in self._workers.ask_all(AskTrend(self._missed_slots[-1]), list[Row]):
                    self._trends.add(rows)
                self._missed_slots.pop()

    def record(self) -> None:
        if self._leading():
            now = self._clock()
            today = self._calendar.day(now)
            daily_is_due = self._calendar.due_day(now) == today
            for status in self._service.tables():
                self._watch_sweeps(status, today, now)
                if daily_is_due:
                    self._watch_day(status, today, now)
        else:
            self._waiting.clear()
        if self._unspooled:
            self._spool.add(self._unspooled)
            self._unspooled = []
            self._spooled.set()

    def _watch_sweeps(self, status: TableStatus, today: date, now: int) -> None:
        slot = (status.table, "sweep")
        if slot in self._waiting and self._waiting[slot][0].swept_at != status.swept_at:
            self._unspooled.append(entry_of(self._waiting.pop(slot)[0], "sweep", today, now))
        if status.swept_at and self._recorded.get(slot) != status.swept_at:
            patience_us = PATIENCE_US + (self._confirming_us(status.table) if status.sweeping else 0)
            if self._is_time(slot, status, now, patience_us if status.sweeping or _catching_up(status) else 0):
                self._unspooled.append(entry_of(status, "sweep", today, now))
                self._recorded[slot] = status.swept_at

    def _watch_day(self, status: TableStatus, today: date, now: int) -> None:
        slot = (status.table, "daily")
        patience_us = PATIENCE_US if status.sweeping or _catching_up(status) else 0
        if self._recorded.get(slot) != today and self._is_time(slot, status, now, patience_us):
            self._unspooled.append(entry_of(status, "daily", today, now))
            self._recorded[slot] = today

    def _is_time(self, slot: tuple[str, str], status: TableStatus, now: int, patience_us: int) -> bool:
        _, since = self._waiting.pop(slot, (status, now))
        if now - since < patience_us:
            self._waiting[slot] = status, since
        return slot not in self._waiting

    def _confirming_us(self, table: str) -> int:
        pipeline, _, name = table.partition(".")
        settings = self._config.pipelines[pipeline].settings_of(name, name.rpartition(".")[2])
        confirm_after = settings.sweep.confirm_after
        return _CONFIRMATIONS * (settings.grace if confirm_after is None else confirm_after)

    def forward(self) -> None:
        if (mailed := self._mailed_kept) and mailed != self._mailed_forwarded:
            self._history.mark_mailed(self._sender, mailed)
            self._mailed_forwarded = mailed
        if not self._spooled.is_set():
            return
        self._spooled.clear()
        try:
            while entries := self._spool.oldest():
                self._history.add(entries)
                self._spool.remove(entries)
        except Exception:
            self._spooled.set()
            raise

    def mail(self) -> None:
        now = self._clock()
        day = self._calendar.due_day(now)
        if self._smtp and (self._mailed is None or self._mailed < day) and self._leading():
            self._mail_when_settled(self._smtp, day, now)
        else:
            self._mail_due = None
        if self._mailed and self._mailed != self._mailed_kept:
            self._spool.mark_mailed("local", self._mailed)
            self._mailed_kept = self._mailed

    def _mail_when_settled(self, smtp: SmtpSender, day: date, now: int) -> None:
        if not self._mail_due or self._mail_due[0] != day:
            self._mail_due = day, now
        statuses, vitals = self._service.tables(), self._service.vitals()
        if (not vitals.ready or any(map(_catching_up, statuses))) and now - self._mail_due[1] < PATIENCE_US:
            return
        try:
            mailed = self._history.last_mailed(self._sender) or self._mailed
        except DatabaseError:
            mailed = self._mailed
        # A day that ended while we were down is made up for, unless it came before our very first mail.
        if (mailed < day) if mailed else (day == self._calendar.day(now)):
            entries = [entry_of(status, "daily", day, now) for status in statuses]
            letter = daily_letter(self._config, self._history, day, entries, troubles(vitals))
            for refused in smtp.send(letter, f"{day}.{self._sender}"):
                log.warning("the mail server refused %s; check mail.to", refused)
            log.info("sent the mail of %s", day)
        self._mailed = day


def _catching_up(status: TableStatus) -> bool:
    first_sweep = status.sweeping and not status.swept_at
    return not status.error and (not status.judging or status.diff_percent is None or first_sweep)


def daily_letter(
    config: Config, history: Store | None, day: date, entries: Sequence[Entry], notes: Sequence[str]
) -> Letter:
    """Goes without the change since yesterday if the history is down, or is None because `entries` are old."""
    watched = {entry.pipeline for entry in entries}
    notes = [
        *notes,
        *(f"{name}: no table of this pipeline is known" for name in config.pipelines if name not in watched),
    ]
    yesterday = None
    try:
        if history:
            stored = history.days(day - ONE_DAY, day - ONE_DAY, prefer_daily=True)
            yesterday = [entry for entry in stored if entry.pipeline in config.pipelines]
    except DatabaseError as error:
        notes.append(f"The change since yesterday is not known, as {error}")
    return write_letter(day, entries, yesterday, Calendar(config), notes)
