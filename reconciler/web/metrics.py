"""Every metric, declared once, and the text that a scrape returns. What is not known is absent, never 0."""

import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from itertools import accumulate
from typing import Any, Generic, TypeVar

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from reconciler.core.gaps import GAP_KINDS
from reconciler.status.types import (
    LATENCY_BUCKETS_S,
    VERDICTS,
    PipelineVitals,
    Service,
    TableCounters,
    TableStatus,
    Vitals,
)
from reconciler.status.verdicts import CAUSES

PREFIX = "cdc_reconciler_"
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_Subject = TypeVar("_Subject")
_BOUNDS = (*map(str, LATENCY_BUCKETS_S), "+Inf")
_BUILD = f'version="{version("cdc-reconciler")}",python="{platform.python_version()}"'


@dataclass(frozen=True)
class Metric(Generic[_Subject]):
    name: str
    """Without PREFIX."""
    kind: str
    help: str
    labels: tuple[str, ...]
    """Besides `pipeline` and `table`."""
    read: Callable[[_Subject], Any]
    """A value that will not change later; None if it is not known."""
    write: Callable[[str, Any], str]
    """The lines of one value, given its subject's labels."""


def _escape(value: str) -> str:
    return value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


def _kind(name: str) -> str:
    return "counter" if name.endswith("_total") else "gauge"


def _single(name: str, help: str, read: Callable[[_Subject], float | None]) -> Metric[_Subject]:
    # `+` makes a bool a number.
    return Metric(name, _kind(name), help, (), read, lambda labels, value: f"{PREFIX}{name}{{{labels}}} {+value}\n")


def _moment(name: str, help: str, read: Callable[[_Subject], str | None]) -> Metric[_Subject]:
    def write(labels: str, moment: str) -> str:
        return f"{PREFIX}{name}{{{labels}}} {datetime.fromisoformat(moment).timestamp():.3f}\n"

    return Metric(name, "gauge", help, (), read, write)


def _by(name: str, label: str, help: str, read: Callable[[_Subject], dict[str, int]]) -> Metric[_Subject]:
    def write(labels: str, values: dict[str, int]) -> str:
        start = f'{PREFIX}{name}{{{labels},{label}="'
        return "".join([f'{start}{word}"}} {+value}\n' for word, value in values.items()])

    return Metric(name, _kind(name), help, (label,), read, write)


def _write_latency(labels: str, latency: tuple[tuple[int, ...], float]) -> str:
    name = f"{PREFIX}settle_latency_seconds"
    counts = list(accumulate(latency[0] or [0] * len(_BOUNDS)))
    buckets = [f'{name}_bucket{{{labels},le="{le}"}} {count}\n' for le, count in zip(_BOUNDS, counts, strict=True)]
    return f"{''.join(buckets)}{name}_sum{{{labels}}} {latency[1]}\n{name}_count{{{labels}}} {counts[-1]}\n"


def _rejected(subject: TableCounters | PipelineVitals) -> dict[str, int]:
    return {"undecodable": 0} | subject.rejected


_REJECTED = "Messages that were skipped. Those of no known table have no table label."
_NO_VERDICT = dict.fromkeys(VERDICTS, 0)
_NO_GAPS: dict[str, int] = dict.fromkeys(GAP_KINDS, 0)
_NO_CAUSES = dict.fromkeys(CAUSES, 0)

OF_STATUS: tuple[Metric[TableStatus], ...] = (
    _by(
        "divergent_keys",
        "state",
        "Findings that are not muted, by state.",
        lambda s: {
            "missing": s.missing,
            "stale": s.stale,
            "extra": s.extra,
            "differs": s.differs,
            "duplicate": s.duplicate,
        },
    ),
    _by("divergent_keys_by_cause", "cause", "The same findings, by cause.", lambda s: _NO_CAUSES | s.by_cause),
    _by(
        "table_verdict",
        "verdict",
        "1 for the table's verdict, and 0 for the others.",
        lambda s: _NO_VERDICT | {s.verdict: 1},
    ),
    _by(
        "coverage_gap",
        "kind",
        "1 while something that the config asks for cannot be seen.",
        lambda s: _NO_GAPS | {gap.kind: 1 for gap in s.gaps},
    ),
    _single("diff_percent", "Findings as a share of tracked keys, from 0 to 100.", lambda s: s.diff_percent),
    _single("tracked_keys", "Keys that the table is known to have.", lambda s: s.tracked_keys),
    _single("in_flight_keys", "Keys with a change that is not loaded yet and not overdue.", lambda s: s.in_flight),
    _single("unverified_keys", "Overdue keys with no evidence either way.", lambda s: s.unverified),
    _single("muted_keys", "Findings that are muted.", lambda s: s.muted),
    _single("suspect_keys", "Keys that differed in a sweep and await confirmation.", lambda s: s.suspects),
    _moment(
        "oldest_divergence_timestamp_seconds",
        "Since when the oldest finding has diverged.",
        lambda s: s.oldest_divergence_at,
    ),
    _moment("last_change_timestamp_seconds", "When the table last changed.", lambda s: s.last_change_at),
    _single("table_new", "1 while the table is younger than new_for.", lambda s: s.new),
    _single("judging", "1 while verdicts are current; 0 while catching up or cut off.", lambda s: s.judging),
    _single("table_error", "1 while the table cannot be checked.", lambda s: s.error is not None),
    _single("table_silent", "1 after max_silence with no change and no heartbeat.", lambda s: s.silent),
    _single("blind_spots", "Kinds of loss that cannot be seen in this table.", lambda s: len(s.blind_spots)),
    _single("ties_total", "Tied changes that were settled by version alone.", lambda s: s.ties),
    _single("lost_offsets_total", "Records that retention removed before they were read.", lambda s: s.lost_offsets),
    _single("source_rows", "Rows in the source at the last full sweep.", lambda s: s.source_rows),
    _single("warehouse_rows", "Rows in the warehouse at the last full sweep.", lambda s: s.warehouse_rows),
    _single("sweeping", "1 while a sweep is asked for, running or confirming.", lambda s: s.sweeping),
    _single("sweep_progress", "The share of the table that the latest sweep has read.", lambda s: s.sweep_progress),
    _single(
        "sweep_remaining_seconds",
        "An estimate for the latest sweep.",
        lambda s: 0 if s.sweep_progress == 1 else s.sweep_seconds_left,
    ),
    _single("sweep_interval_seconds", "The time between scheduled sweeps.", lambda s: s.sweep_every_seconds),
    _moment("sweep_success_timestamp_seconds", "When the last full sweep ended.", lambda s: s.swept_at),
    _single("sweep_duration_seconds", "How long the last full sweep took.", lambda s: s.sweep_duration_seconds),
)
OF_COUNTERS: tuple[Metric[TableCounters], ...] = (
    _by(
        "events_total", "stream", "Changes and acknowledgements read.", lambda c: {"changes": c.changes, "acks": c.acks}
    ),
    _by("rejected_events_total", "reason", _REJECTED, _rejected),
    _single("lookup_keys_total", "Keys that were looked up.", lambda c: c.looked_up_keys),
    _single("lookup_failures_total", "Look-ups that failed.", lambda c: c.lookup_failures),
    _single("sweep_failures_total", "Sweeps that failed.", lambda c: c.sweep_failures),
    Metric(
        "settle_latency_seconds",
        "histogram",
        "The time from a change to its settlement.",
        (),
        lambda c: (tuple(c.latency_buckets), c.latency_sum_s),
        _write_latency,
    ),
)
OF_PIPELINE: tuple[Metric[PipelineVitals], ...] = (
    _by("rejected_events_total", "reason", _REJECTED, _rejected),
    _by("connection_up", "connection", "1 while kafka, the source or the warehouse answers.", lambda p: dict(p.up)),
    _single("pipeline_errors", "Errors that concern the whole pipeline.", lambda p: len(p.errors)),
    _single("consumer_lag_records", "Records that the daemon has yet to read.", lambda p: p.lag_records),
    _single("consumer_lag_seconds", "How far the verdicts are behind the clock.", lambda p: p.lag_seconds),
    _by(
        "clock_skew_seconds", "clock", "How far its timestamps are ahead of our clock.", lambda p: p.clock_skew_seconds
    ),
    _single("lookup_billed_bytes", "Bytes that the warehouse has billed today.", lambda p: p.billed_bytes_today),
)
OF_PROCESS: tuple[Metric[Vitals], ...] = (
    _single("healthy", "1 while the main loop is turning.", lambda v: v.healthy),
    _single("ready", "1 once the ledger is open and tables have been looked for.", lambda v: v.ready),
    _single("ledger_size_bytes", "The ledger's size on disk.", lambda v: v.ledger_bytes),
    Metric(
        "build_info",
        "gauge",
        "Always 1. The labels give the versions.",
        ("version", "python"),
        lambda vitals: _BUILD,
        lambda labels, build: f"{PREFIX}build_info{{{build}}} 1\n",
    ),
)
_ALL: tuple[Metric[Any], ...] = (*OF_STATUS, *OF_COUNTERS, *OF_PIPELINE, *OF_PROCESS)
METRICS = {metric.name: metric for metric in _ALL}


def _table_labels(name: str) -> str:
    pipeline, _, table = _escape(name).partition(".")
    return f'pipeline="{pipeline}",table="{table}"'


class _Lines(Generic[_Subject]):
    """Keeps what it wrote. Between two scrapes every table may change, but in few of its metrics."""

    def __init__(self, metrics: Sequence[Metric[_Subject]], labels_of: Callable[[str], str]) -> None:
        self._metrics, self._labels_of = metrics, labels_of
        self._names: list[str] = []
        self._labels: list[str] = []
        self._kept: dict[str, tuple[list[Any], bytes]] = {}

    def by_metric(self, subjects: Mapping[str, _Subject]) -> dict[str, bytes]:
        if (names := list(subjects)) != self._names:
            self._names, self._labels, self._kept = names, list(map(self._labels_of, names)), {}
        for metric in self._metrics:
            values = list(map(metric.read, subjects.values()))
            if metric.name not in self._kept or self._kept[metric.name][0] != values:
                pairs = zip(self._labels, values, strict=True)
                lines = [metric.write(labels, value) for labels, value in pairs if value is not None]
                self._kept[metric.name] = values, "".join(lines).encode(errors="replace")
        return {name: text for name, (_, text) in self._kept.items()}


class Exposition:
    """Writes the text itself, because a scrape holds the GIL and so stalls the stream.

    For 1,000 tables and 39,000 samples, prometheus_client's `generate_latest` alone took 236 ms of CPU. This took 23 ms
    the first time, and 5 ms when no value had changed.
    """

    def __init__(self, service: Service) -> None:
        self._service = service
        self._statuses = _Lines(OF_STATUS, _table_labels)
        self._counters = _Lines(OF_COUNTERS, _table_labels)
        self._pipelines = _Lines(OF_PIPELINE, lambda name: f'pipeline="{name}"')
        self._vitals = _Lines(OF_PROCESS, str)
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self.sample_process()

    def sample_process(self) -> None:
        """Apart from `render`, because each of its many system calls waits for a busy thread to give up the GIL."""
        self._process = generate_latest(self._registry)

    def render(self) -> bytes:
        vitals = self._service.vitals()
        statuses = {status.table: status for status in self._service.tables()}
        groups = (
            self._statuses.by_metric(statuses if vitals.exports_tables else {}),
            self._counters.by_metric(dict.fromkeys(statuses, TableCounters()) | vitals.tables),
            self._pipelines.by_metric(vitals.pipelines),
            {name: text.replace(b"{}", b"") for name, text in self._vitals.by_metric({"": vitals}).items()},
        )
        parts = []
        for name, metric in METRICS.items():
            parts.append(f"# HELP {PREFIX}{name} {metric.help}\n# TYPE {PREFIX}{name} {metric.kind}\n".encode())
            parts += [group[name] for group in groups if name in group]
        return b"".join([*parts, self._process])
