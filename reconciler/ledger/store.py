"""The ordered store under a ledger."""

import logging
from pathlib import Path
from typing import Protocol, cast

import rocksdict
from msgspec import Struct

from reconciler.core.errors import ReconcilerError
from reconciler.ledger.layout import FORMAT_VERSION, VERSION_KEY

log = logging.getLogger(__name__)


class LedgerError(ReconcilerError):
    """The ledger cannot be opened or written. It ends the process."""


class Writes(Struct, array_like=True):
    """One atomic write: the ranges are dropped first, and a value of None deletes its key."""

    drops: list[tuple[bytes, bytes]] = []
    keys: list[bytes] = []
    values: list[bytes | None] = []

    def put(self, key: bytes, value: bytes | None) -> None:
        self.keys.append(key)
        self.values.append(value)


class Store(Protocol):
    """Any thread may read."""

    def get(self, keys: list[bytes]) -> list[bytes | None]: ...

    def scan(self, start: bytes, stop: bytes, limit: int) -> list[tuple[bytes, bytes]]:
        """The first entries from `start` and before `stop`."""

    def write(self, writes: Writes) -> None:
        """Raises LedgerError."""


class RocksStore:
    """Memory is the block cache, which also holds indexes and filters, and two write buffers."""

    def __init__(self, path: Path, cache_bytes: int = 64 * 2**20, buffer_bytes: int = 12 * 2**20) -> None:
        self.path = path
        try:
            path.mkdir(parents=True, exist_ok=True)
            # RocksDB would start afresh beside the files of a ledger that has lost its CURRENT, and then delete them.
            if not (path / "CURRENT").exists() and any(path.glob("*.sst")):
                raise FileNotFoundError("its CURRENT file is gone")
            options = _options(cache_bytes, buffer_bytes)
            # Unless the column family is named, rocksdict reopens it with its stored options and a cache of 8 MB.
            self._db = rocksdict.Rdict(str(path), options, column_families={"default": options})
            stored = self._db.get(VERSION_KEY)
        except Exception as error:  # rocksdict raises no class of its own.
            raise LedgerError(
                f"the ledger in {path} cannot be opened ({error}); check its permissions and free space. If it is "
                "damaged, restore it, or move it away to have it rebuilt from the topics and a sweep"
            ) from None
        if stored is None or int(stored) < FORMAT_VERSION:
            # Older entries are converted as they are read. The number keeps an older release away from newer ones.
            self.write(Writes([], [VERSION_KEY], [b"%d" % FORMAT_VERSION]))
        elif int(stored) > FORMAT_VERSION:
            self.close()
            raise LedgerError(
                f"the ledger in {path} has format {int(stored)}, and this version reads up to {FORMAT_VERSION}; "
                "upgrade cdc-reconciler, or use another state_dir"
            )

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        try:
            return cast(list[bytes | None], self._db.get(cast(list[str | int | float | bytes | bool], keys)))
        except Exception as error:
            raise self._unreadable(error) from None

    def scan(self, start: bytes, stop: bytes, limit: int) -> list[tuple[bytes, bytes]]:
        if start >= stop:
            return []
        options = rocksdict.ReadOptions()
        # Without the bound, a seek in a queue would cross every deleted entry after it.
        options.set_iterate_upper_bound(stop)
        cursor = self._db.iter(options)
        cursor.seek(start)
        entries: list[tuple[bytes, bytes]] = []
        while cursor.valid() and (key := cursor.key()) < stop:
            entries.append((key, cursor.value()))
            if len(entries) >= limit:
                return entries
            cursor.next()
        try:
            cursor.status()
        except Exception as error:
            raise self._unreadable(error) from None
        return entries

    def write(self, writes: Writes) -> None:
        batch = rocksdict.WriteBatch(raw_mode=True)
        for start, stop in writes.drops:
            batch.delete_range(start, stop)
        put, delete = batch.put, batch.delete
        for key, value in zip(writes.keys, writes.values, strict=True):
            if value is None:
                delete(key)
            else:
                put(key, value)
        try:
            self._db.write(batch)
        except Exception as error:
            raise LedgerError(
                f"the ledger in {self.path} cannot be written ({error}); free space there and start again"
            ) from None

    def size_bytes(self) -> int:
        sizes = ("rocksdb.total-sst-files-size", "rocksdb.size-all-mem-tables")
        return sum(self._db.property_int_value(name) or 0 for name in sizes)

    def close(self) -> None:
        """Everything is in the write-ahead log already, so a flush that fails loses nothing."""
        try:
            self._db.close()
        except Exception as error:
            log.warning("the ledger in %s did not close cleanly (%s)", self.path, error)

    def _unreadable(self, error: Exception) -> LedgerError:
        return LedgerError(
            f"the ledger in {self.path} is damaged ({error}); restore it, or move it away to have it rebuilt"
        )


def _options(cache_bytes: int, buffer_bytes: int) -> rocksdict.Options:
    blocks = rocksdict.BlockBasedOptions()
    blocks.set_block_cache(rocksdict.Cache(cache_bytes))
    blocks.set_bloom_filter(10, False)
    blocks.set_cache_index_and_filter_blocks(True)
    blocks.set_pin_l0_filter_and_index_blocks_in_cache(True)
    options = rocksdict.Options(raw_mode=True)
    options.set_block_based_table_factory(blocks)
    # The first level's files are soon rewritten.
    options.set_compression_per_level([rocksdict.DBCompressionType.none(), rocksdict.DBCompressionType.lz4()])
    options.set_write_buffer_size(buffer_bytes)
    options.set_max_write_buffer_number(2)
    # A file's filter and index must fit in one shard of the cache, or each read loads them again.
    options.set_target_file_size_base(8 * 2**20)
    options.set_level_zero_file_num_compaction_trigger(8)
    options.set_memtable_prefix_bloom_ratio(0.02)
    options.set_memtable_whole_key_filtering(True)
    options.set_max_open_files(512)
    options.set_keep_log_file_num(2)
    return options
