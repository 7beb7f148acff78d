"""`run_verify`: all that `reconciler verify` does, but for printing."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from reconciler.config import Config
from reconciler.config.given import GivenConfig, config_from
from reconciler.core import versions
from reconciler.core.errors import DatabaseError, ReconcilerError
from reconciler.diff import outputs
from reconciler.diff.notes import Notes, read_notes
from reconciler.diff.redaction import Redaction
from reconciler.diff.run import File, files_of
from reconciler.discovery.choosing import Chosen, choose_tables
from reconciler.durations import now_us
from reconciler.verify import documents, settings, structure
from reconciler.verify.model import Evidence, NotCompared, TableEvidence
from reconciler.verify.outcome import concluded
from reconciler.verify.stillness import SourceWatch, redefined
from reconciler.verify.tables import TableVerifier


class Progress(NamedTuple):
    table: str
    done: int
    """Tables."""
    total: int
    rows: int | None
    """Read of this table so far, on both sides together. None once all are."""


def run_verify(
    config: GivenConfig,
    tables: str | Iterable[str] | None = None,
    *,
    out: File | Iterable[File] | None = None,
    notes: File | None = None,
    redact: bool = False,
    writes_stopped: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
) -> Evidence:
    """Compares every table, or those named, and writes the evidence to each file of `out`.

    Raises ReconcilerError for a bad config, or if no table can be found. Any other failure is part of the evidence.
    """
    paths = files_of(out)
    for path in paths:
        outputs.check_out(path, documents.WRITERS, inputs=[config, notes])
    patterns = [tables] if isinstance(tables, str) else list(tables or ())
    run = _Run(config_from(config), patterns, read_notes(Path(notes) if notes else None), Redaction(redact))

    def write() -> Evidence:
        evidence = concluded(run.evidence, writes_stopped)
        for path in paths:
            with outputs.replacing(path) as file:
                file.write(documents.WRITERS[path.suffix.lower()](evidence))
        return evidence

    # A run that is killed must not leave an earlier run's `equal` behind.
    write()
    try:
        run.compare(on_progress or (lambda _: None))
    finally:
        evidence = write()
    return evidence


class _Run:
    """`evidence` holds what is known so far."""

    def __init__(self, config: Config, patterns: list[str], notes: Notes, redaction: Redaction) -> None:
        self._config, self._patterns, self._notes, self._redaction = config, patterns, notes, redaction
        self.evidence = Evidence(
            named_tables=patterns,
            started_at=_now(),
            version=version("cdc-reconciler"),
            config=settings.recorded(config, redaction),
            notes=notes.text,
            redacted=redaction.on,
        )

    def compare(self, on_progress: Callable[[Progress], None]) -> None:
        chosen, evidence = choose_tables(self._config, self._patterns, "verified"), self.evidence
        evidence.problems.extend(chosen.problems)

        def on_rows(table: str, done: int, rows: int | None, expected: int = 0) -> None:
            on_progress(Progress(table, done, len(chosen.plans), rows))

        with ExitStack() as stack:
            verifiers, watches = {}, []
            for name, discovery in chosen.discoveries.items():
                plans = [plan for plan in chosen.plans if plan.pipeline == name]
                verifiers[name] = verifier = TableVerifier(
                    self._config, name, discovery, self._notes, self._redaction, stack
                )
                watches.append(SourceWatch(name, plans, verifier.source, self._redaction))
                verifier.read_sequences(plans)
            for done, plan in enumerate(chosen.plans):
                on_rows(plan.name, done, 0)
                evidence.tables.append(verifiers[plan.pipeline].verify(plan, partial(on_rows, plan.name, done)))
            for name, verifier in verifiers.items() if not self._patterns else ():
                self._note_other_tables(name, chosen, verifier)
            for watch in watches:
                evidence.positions.update(watch.finish())
        self._note_redefined_tables(chosen)
        self.evidence = replace(evidence, finished=True, ended_at=_now(), unused_notes=self._notes.unused)

    def _note_other_tables(self, name: str, chosen: Chosen, verifier: TableVerifier) -> None:
        others: list[TableEvidence | NotCompared] = list(structure.source_only(name, chosen.discoveries[name]))
        try:
            others += structure.warehouse_only(name, self._config, chosen.discoveries, verifier.warehouse.first)
        except DatabaseError as error:
            self.evidence.problems.append(f"the warehouse of {name} does not list its tables: {error}")
        self.evidence.tables.extend(other for other in others if isinstance(other, TableEvidence))
        self.evidence.not_compared.extend(other for other in others if isinstance(other, NotCompared))

    def _note_redefined_tables(self, chosen: Chosen) -> None:
        positions = self.evidence.positions
        try:
            again = choose_tables(self._config, self._patterns, "verified")
        except ReconcilerError as error:
            self.evidence.problems.append(f"the tables could not be listed again at the end: {error}")
            return
        self.evidence.problems.extend(problem for problem in again.problems if problem not in chosen.problems)
        for table in redefined(chosen.plans, again.plans) if again.problems == chosen.problems else ():
            for name in (name for name in positions if name.partition("/")[0] == table.partition(".")[0]):
                positions[name] = replace(
                    positions[name], still=False, evidence=f"{table} was made, dropped or altered"
                )


def _now() -> str:
    return versions.iso(now_us() // versions.SECOND * versions.SECOND)
