"""Compares one pipeline's tables, one at a time, each as `diff -c` would."""

from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from typing import Final

import pyarrow as pa

from reconciler.compare.ranges import read_ranges
from reconciler.compare.union import Connections
from reconciler.config import Config
from reconciler.core.address import Address
from reconciler.core.cutover import HasSequences, KeySequence
from reconciler.core.errors import DatabaseError, ReconcilerError
from reconciler.core.gaps import Gap
from reconciler.core.plan import Plan, Side
from reconciler.diff import outcome, sides
from reconciler.diff.model import Report
from reconciler.diff.notes import Notes
from reconciler.diff.reading import OnProgress, compared
from reconciler.diff.redaction import Redaction
from reconciler.diff.selection import Request, Selection
from reconciler.diff.summary import summarise
from reconciler.discovery import Discovery
from reconciler.spelling import counted
from reconciler.verify import structure
from reconciler.verify.model import Finding, TableEvidence
from reconciler.verify.workspace import KeptWorkspace

_FEW_ROWS: Final = 100_000
"""Up to this many, connecting again would take longer than reading in parallel saves."""


class TableVerifier:
    def __init__(
        self, config: Config, name: str, discovery: Discovery, notes: Notes, redaction: Redaction, stack: ExitStack
    ) -> None:
        pipeline = config.pipelines[name]
        assert pipeline.source and pipeline.warehouse
        self._config, self._discovery, self._notes, self._redaction = config, discovery, notes, redaction
        self._source_address = pipeline.source.address
        self.source = stack.enter_context(closing(Connections(self._source_address)))
        self.warehouse = stack.enter_context(closing(Connections(pipeline.warehouse.address)))
        self._sequences: defaultdict[tuple[str, str], list[KeySequence]] = defaultdict(list)
        self._sequence_gaps: list[Gap] = []
        self._workspace = stack.enter_context(closing(KeptWorkspace()))

    def read_sequences(self, plans: Iterable[Plan]) -> None:
        """The copy's. Call it first."""
        warehouse, tables = self.warehouse.first, [p.warehouse.table for p in plans if p.warehouse and not p.error]
        try:
            with self._redaction.errors("the catalogue"):
                for sequence in warehouse.sequences(tables) if tables and isinstance(warehouse, HasSequences) else ():
                    self._sequences[sequence.table.schema, sequence.table.name].append(sequence)
        except DatabaseError as error:
            self._sequence_gaps = [Gap("unreadable_sequence", f"its sequences were not checked: {error}")]

    def verify(self, plan: Plan, on_progress: OnProgress) -> TableEvidence:
        """A table that cannot be compared has an error, and stops no other."""
        pairing = self._discovery.pairings[plan.table]
        if plan.source and not plan.warehouse and "warehouse" not in self._discovery.errors:
            detail = f"the warehouse shows no table {'.'.join(pairing.target)}"
            return TableEvidence(table=plan.name, findings=[Finding("missing_table", detail)])
        if plan.error:
            hidden = "it cannot be compared; run without --redact to see why"
            return TableEvidence(table=plan.name, error=hidden if self._redaction.on else plan.error)
        notes = self._notes.of_table(plan.name, plan.table)
        try:
            with self._redaction.errors("it"):
                selection, resources = sides.from_plan(self._config, plan, pairing, Request())
                with compared(selection, resources, on_progress, self._read, self._workspace.use) as differences:
                    report = summarise(selection, differences, None, notes, self._redaction)
        except ReconcilerError as error:
            return TableEvidence(table=plan.name, error=str(error))
        return self._judge(plan, selection, report, notes)

    def _read(self, address: Address, side: Side, connections: int) -> Generator[pa.RecordBatch, None, None]:
        if (side.table.estimated_rows or 0) > _FEW_ROWS:
            yield from read_ranges(address, side, connections)
        else:
            kept = self.source if address.url == self._source_address.url else self.warehouse
            yield from kept.of(side).scan(side.table, side.columns)

    def _judge(self, plan: Plan, selection: Selection, report: Report, notes: Notes) -> TableEvidence:
        copy = selection.new.table
        behind, gaps = structure.judge_sequences(self._sequences[copy.schema, copy.name], self._redaction)
        findings, blind_spots = [*_findings_in(report), *behind], outcome.limits(report)
        if selection.old.table.schemaless:
            blind_spots.append("only in the fields that a sample of its documents has")
        for column, narrow in structure.narrow_types(selection):
            if note := notes.accepting(column, narrow.kind):
                blind_spots.append(f"{narrow.detail} (accepted: {note})")
            else:
                findings.append(narrow)
        gaps = [*report.gaps, *gaps, *self._sequence_gaps]
        return TableEvidence(
            table=plan.name,
            findings=findings,
            gaps=[gap for gap in gaps if gap.kind not in plan.accept_gaps],
            blind_spots=blind_spots + [gap.detail for gap in gaps if gap.kind in plan.accept_gaps],
            report=report,
        )


def _findings_in(report: Report) -> Iterator[Finding]:
    if report.diff_count:
        yield Finding("differing_rows", outcome.headline(report).removesuffix("."))
    if report.repeated_rows:
        yield Finding("repeated_rows", f"it holds {counted(report.repeated_rows, 'repeated row')}")
    yield from (Finding("missing_column", f"only the source has the column {name}") for name in report.only_in_old)
    yield from (Finding("extra_column", f"only the warehouse has the column {name}") for name in report.only_in_new)
