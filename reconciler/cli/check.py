"""`check`: whether a config will work, and what it will miss and cost."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reconciler import logs
from reconciler.cli.options import AsJson
from reconciler.spelling import counted

if TYPE_CHECKING:
    from reconciler.check.results import Checkup, TableCheck


def check(
    path: Annotated[Path, typer.Option("--config", "-c", metavar="FILE", help="The config file.")],
    as_json: AsJson = False,
) -> None:
    """Test the config and each connection, and list the tables with their blind spots and costs."""
    from reconciler.check.checkup import check_up
    from reconciler.cli.tables import console, print_json, text
    from reconciler.config import load_config

    config = load_config(path)
    logs.hide(config.secrets())
    checkup = check_up(config)
    if as_json:
        print_json(checkup)
    else:
        for connection in checkup.connections:
            mark = text("FAILED ", "bold red") if connection.error else text("ok     ", "green")
            console().print(mark + text(f"{connection.name}  {connection.where}"))
            if connection.error:
                console().print(text(f"       {connection.error}"))
                console().print(text(f"       fix: {connection.fix}"))
        _print_tables(checkup.tables)
        _print_unwatched(checkup)
        for note in checkup.notes:
            console().print(text(note))
        console().print("\nNothing failed." if checkup.ok else "\nMend what failed, and check again.")
        if with_gaps := sum(bool(table.gaps) for table in checkup.tables):
            console().print(f"{counted(with_gaps, 'table')} with a gap will be partial, and never ok.")
    raise typer.Exit(0 if checkup.ok else 2)


def _print_tables(tables: list["TableCheck"]) -> None:
    from reconciler.cli.tables import console, grid, text

    if not tables:
        return
    listing = grid("TABLE", "KEY", "UPDATED AT", "ROWS", "LOOK-UPS", "SWEEPS", numbers=["ROWS"])
    for table in tables:
        rows = "?" if table.estimated_rows is None else f"~{table.estimated_rows:,}"
        version = f"{table.updated_at} ({table.precision})" if table.updated_at else "none"
        costs = ("-", "-") if table.error else (table.lookup_cost, table.sweep_cost)
        cells = (", ".join(table.key) or "none", version, rows, *costs)
        listing.add_row(text(table.table, "bold red" if table.error else ""), *map(text, cells))
    console().print("", listing, "", sep="\n")
    for table in tables:
        if table.error:
            _print_line("FAILED", "bold red", f"{table.table}: {table.error}")
    for table in tables:
        for gap in table.gaps:
            _print_line("gap", "bold yellow", f"{table.table}: {gap.kind}: {gap.detail}")
    for table in tables:
        for warning in table.warnings:
            _print_line("slow", "yellow", f"{table.table}: {warning}")
    for table in tables:
        for spot in table.blind_spots:
            _print_line("blind", "yellow", f"{table.table}: {spot}")
        if columns := ", ".join(table.uncompared_columns):
            _print_line("blind", "yellow", f"{table.table}: the values of {columns} are not compared")
    for table in tables:
        if table.members:
            _print_line("route", "", f"{table.table}: from {', '.join(table.members)}")


def _print_unwatched(checkup: "Checkup") -> None:
    by_reason: dict[str, list[str]] = {}
    for table in checkup.unwatched_tables:
        by_reason.setdefault(table.reason, []).append(table.name)
    for reason, names in by_reason.items():
        _print_line("unseen", "yellow", f"{', '.join(names)}: not watched; {reason}")
    for schema in checkup.unwatched_schemas:
        _print_line("unseen", "yellow", f"the schema {schema.name}: not watched; {schema.reason}")


def _print_line(mark: str, style: str, line: str) -> None:
    from reconciler.cli.tables import console, text

    console().print(text(mark.ljust(7), style) + text(line))
