"""How the reading of a pipeline's topics is going."""

from collections.abc import Collection, Hashable, Mapping

from msgspec import Struct


class StreamHealth(Struct, kw_only=True):
    up: bool | None = None
    """Whether the brokers answer; None before they were asked."""
    error: str | None = None
    """Why the pipeline as a whole is not being read."""
    warnings: list[str] = []
    """What is wrong, and stops no table."""
    paused: str | None = None
    """Why no table is judged, though the topics are read."""
    held_back: Mapping[str, str] = {}
    """Topics whose tables are not judged, with the reason."""
    clock_skews: Mapping[str, int] = {}
    """How many microseconds the `connector`'s and the `loader`'s timestamps are ahead of our clock."""
    lag_records: int | None = None
    silent_since: int | None = None
    """The last sign of the connector's life, if that is longer ago than `max_silence`."""
    uncommitted: Collection[str] = frozenset()
    """Topics that have records behind an open transaction, however young, on any worker's partitions."""
    refused: Mapping[str, str] = {}
    """Topics that we cannot read, each with a sentence that says why."""
    absent: Collection[str] = frozenset()
    """Topics that do not exist."""
    any_topic_exists: bool = True
    counts: Mapping[str, tuple[int, int]] = {}
    """Changes and acknowledgements since this process started, by the table's name."""
    rejected: Mapping[str | None, Mapping[str, int]] = {}
    """Skipped messages by the table's name, None for no known table, and then by reason."""
    new_rejections: Collection[Hashable] = ()
    """The kinds of message that were skipped since the last call. Each may mean that a table has changed."""
