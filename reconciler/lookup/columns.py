"""One column of a live read. It is apart from the reading so that the commands can import it without Arrow."""

from msgspec import Struct


class ColumnValues(Struct):
    name: str
    """In the source."""
    differs: bool | None
    """None if the column is not compared, or a side has no row."""
    source: list[str | None] | None = None
    warehouse: list[str | None] | None = None
    """A value for each row that has the key. None if `show_values` leaves the column out, or the side lacks it."""
