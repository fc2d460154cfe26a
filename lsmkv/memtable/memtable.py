"""The memtable: the newest writes, in memory.

Each row gets the next sequence number. A reader sees only the rows below the number that was
published when it began. So a batch appears all at once, and a snapshot needs no copy.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lsmkv._twins import compiled, hot_methods, twin
from lsmkv.codec.entries import RANGE_DELETE
from lsmkv.memtable.logged_blobs import LoggedBlobs
from lsmkv.memtable.range_deletes import RangeDeletes, with_range_deletes
from lsmkv.memtable.rows import Rows
from lsmkv.runs.run import BlockRun, SortedRun

if compiled:
    from lsmkv.memtable.hash_table import HashTable
else:
    from lsmkv.memtable.sorted_map import SortedMap

NEW_ROWS: type[Rows] = HashTable if compiled else SortedMap

# The hash table spends 40 to 56 bytes on a row, beyond its own. The log's length counts 8 to 25 of
# those, as its headers take no memory. The sorted map spends over 200, but counts the same, so that
# both builds write the same tables.
ROW_COST_BYTES = 32


@twin
class Published(NamedTuple):
    """What readers may see of a memtable. One assignment replaces it, so it is never half done."""

    sequence: int  # the rows with lower numbers
    range_deletes: RangeDeletes | None
    log_bytes: int  # the length of its log file, up to the end of those rows; 0 with no file


@hot_methods
class Memtable:
    """One thread writes, and any number read. `number` is that of its log file."""

    def __init__(self, number: int = 0, log_bytes: int = 0, rows: Rows | None = None) -> None:
        self.number = number
        self.rows = NEW_ROWS() if rows is None else rows
        self.published = Published(0, None, log_bytes)
        self.blobs = LoggedBlobs()
        self.flush_reason = "found in the log"  # a writer says why it freezes one

    def apply(self, keys: list[bytes], entries: list[bytes], log_bytes: int = 0) -> None:
        """Add rows, and then show them all at once. O(log n) a row."""
        sequence, range_deletes, _ = self.published
        if self.rows.add(keys, entries):
            range_deletes = with_range_deletes(range_deletes, keys, entries, sequence)
        self.published = Published(sequence + len(keys), range_deletes, log_bytes)

    def get(self, key: bytes) -> bytes | None:
        """The newest entry of `key`, RANGE_DELETE if one hides it, or None if it has neither."""
        sequence, range_deletes, _ = self.published
        number, entry = self.rows.get(key, sequence) or (-1, None)
        # `stamp` is the sequence number of the newest range delete that covers the key, or -1.
        if range_deletes and range_deletes.stamp(key) > number:
            return RANGE_DELETE
        return entry

    def as_of(self, published: Published) -> Memtable:
        """The memtable as it was then, for a snapshot. It shares the rows. O(1)."""
        earlier = Memtable(self.number, rows=self.rows)
        earlier.published, earlier.blobs = published, self.blobs
        return earlier

    def runs(self) -> Sequence[SortedRun]:
        """Its rows as sorted runs, newest first. For scans."""
        sequence, range_deletes, _ = self.published
        return self.rows.runs(sequence, range_deletes) if sequence else ()

    def sorted_run(self, first: int = 0) -> BlockRun:
        """A copy of its rows from the sequence number `first` on, in key order. For a flush."""
        sequence, range_deletes, _ = self.published
        return self.rows.sorted_copy(first, sequence, range_deletes)

    @property
    def sequence(self) -> int:
        return self.published.sequence

    @property
    def log_bytes(self) -> int:
        return self.published.log_bytes

    @property
    def has_log(self) -> bool:
        return self.published.log_bytes > 0

    @property
    def size_bytes(self) -> int:
        return self.published.log_bytes + ROW_COST_BYTES * self.published.sequence

    @property
    def put_bytes(self) -> int:
        """The size of all keys and values that were written to it."""
        return self.rows.data_bytes + self.blobs.put_bytes

    @property
    def is_whole(self) -> bool:
        """False once an error has cut `apply` short. It must then take no more rows."""
        return self.rows.count() == self.published.sequence
