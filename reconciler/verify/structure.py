"""What rows do not show: tables on one side only, types that are too narrow, and sequences that are behind."""

import re
from collections.abc import Iterable, Iterator, Mapping

from reconciler.config import Config
from reconciler.config.settings import matches
from reconciler.core.cutover import KeySequence
from reconciler.core.gaps import Gap
from reconciler.core.protocols import Database
from reconciler.diff.redaction import Redaction
from reconciler.diff.selection import Selection
from reconciler.discovery import Discovery
from reconciler.verify.capacity import shortfall
from reconciler.verify.model import Finding, NotCompared, TableEvidence


def narrow_types(selection: Selection) -> Iterator[tuple[str, Finding]]:
    """Each with the source's name for the column."""
    old, new = selection.old, selection.new
    # A view or a sample of documents does not declare what is never NULL.
    declares_nulls = not (old.table.view or old.table.schemaless)
    for source, copy in zip(old.key + old.compared, new.key + new.compared, strict=True):
        if source.name == old.table.origin:
            continue
        if lost := shortfall(source, copy, selection.precision_us):
            detail = f"{copy.name} is {copy.declared}, which loses {lost} of the source's {source.declared}"
            yield source.name, Finding("narrow_type", detail)
        elif declares_nulls and source.nullable and not copy.nullable and source not in old.key:
            yield source.name, Finding("narrow_type", f"{copy.name} cannot be NULL, as it can in the source")


def judge_sequences(sequences: Iterable[KeySequence], redaction: Redaction) -> tuple[list[Finding], list[Gap]]:
    findings, gaps = [], []
    for sequence in sequences:
        if sequence.next_value is None:
            detail = f"the sequence {sequence.name} cannot be read; grant the user SELECT on it"
            gaps.append(Gap("unreadable_sequence", detail))
        elif sequence.is_behind:
            following, furthest = (redaction.value(str(number)) for number in (sequence.next_value, sequence.furthest))
            detail = (
                f"the sequence {sequence.name} gives {following} next, but {sequence.column} has reached {furthest}"
            )
            findings.append(Finding("sequence_behind", detail))
    return findings, gaps


def source_only(name: str, discovery: Discovery) -> Iterator[TableEvidence | NotCompared]:
    """The source's tables that have no plan. That the pipeline does not carry one is no choice of the config's."""
    for table in discovery.unwatched:
        if table.by_pipeline:
            detail = f"it was not compared, as {table.reason}; name it in tables, or add it to exclude"
            yield TableEvidence(table=f"{name}.{table.name}", gaps=[Gap("not_carried", detail)])
        else:
            yield NotCompared(f"{name}.{table.name}", table.reason)


def warehouse_only(
    name: str, config: Config, discoveries: Mapping[str, Discovery], warehouse: Database
) -> Iterator[TableEvidence | NotCompared]:
    """The tables beside the copies that no source table stands for, in any pipeline. Raises DatabaseError."""
    pipeline = config.pipelines[name]
    assert pipeline.warehouse
    known = set()
    for other, discovery in discoveries.items():
        neighbour = config.pipelines[other]
        if neighbour.warehouse and neighbour.warehouse.address.url == pipeline.warehouse.address.url:
            known |= {pairing.target for pairing in discovery.pairings.values()}
            known |= {(t.target[0] or warehouse.default_schema, t.target[1]) for t in discovery.unwatched}
        if neighbour.source and neighbour.source.address.url == pipeline.warehouse.address.url:
            known |= {(member.schema, member.table) for plan in discovery.plans for member in plan.members}
    folded = {(schema.casefold(), table.casefold()) for schema, table in known}
    # With `warehouse_table: raw_{table}`, only a table named raw_… can be a copy.
    like_a_copy = re.sub(r"\{\w+\}", "*", pipeline.warehouse_table.rpartition(".")[2]).casefold()
    for schema in dict.fromkeys(pairing.target[0] for pairing in discoveries[name].pairings.values()):
        for table in warehouse.describe(schema) if schema else ():
            if table.view or (schema.casefold(), table.name.casefold()) in folded:
                continue
            names = table.name, f"{schema}.{table.name}"
            shown = f"{name}.{names[table.name in discoveries[name].pairings]}"
            included = matches(pipeline.include, *names) and not matches(pipeline.exclude, *names)
            if included and matches((like_a_copy,), table.name.casefold()):
                detail = f"only the warehouse has {names[1]}; drop it, or add it to exclude"
                yield TableEvidence(table=shown, findings=[Finding("extra_table", detail)])
            else:
                yield NotCompared(shown, "only the warehouse has it, and the config leaves it out")
