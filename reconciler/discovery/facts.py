"""What is known of a source table from outside the config and the catalogues, such as from Kafka Connect.

Whatever the config file says wins over these facts.
"""

from typing import Protocol

from msgspec import Struct

from reconciler.core.catalogue import Table


class TableFacts(Struct, frozen=True, kw_only=True):
    left_out: str | None = None
    """Why the pipeline does not carry the table. It is then not watched, unless `tables` names it."""
    topic: str | None = None
    warehouse_table: tuple[str, str] | None = None
    """The schema, which is empty for the warehouse's default, and the name."""
    altered_columns: dict[str, str] = {}
    """Those that do not arrive as they are, each with a reason such as "is masked by the connector"."""
    columns: dict[str, str] = {}
    """The warehouse's name for a column."""
    key: tuple[str, ...] = ()
    origin: tuple[str, str] | None = None
    """The warehouse's column that tells merged tables apart, and this table's value in it.

    It is used only if tables are merged, and the warehouse has the column.
    """
    error: str | None = None
    blind_spots: tuple[str, ...] = ()


class Facts(Protocol):
    @property
    def names_root(self) -> bool:
        """A partition's changes are sent as its root table's. Otherwise each partition is asked about by itself."""

    def about(self, table: Table, server: int) -> TableFacts:
        """No I/O. `server` is its place in the list of sources. A partition comes with its root's columns."""


class NoFacts:
    names_root = False

    def about(self, table: Table, server: int) -> TableFacts:
        return TableFacts()
