"""The memtable: the newest writes, in memory. Its keys are sorted only when a scan asks."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from itertools import islice

from sortedcontainers import SortedList

from lsmkv.codec.entries import RANGE_DELETE
from lsmkv.codec.keys import just_after
from lsmkv.table.block import unpack_block
from lsmkv.table.ranges import Ranges
from lsmkv.tree.rows import Versions

FIRST_CHUNK_ROWS, LARGEST_CHUNK_ROWS = 16, 1024


class Memtable:
    """One thread writes, and any number read. `number` is that of its log."""

    def __init__(self, number: int = 0) -> None:
        self.number = number
        self.versions = Versions()
        self.deletes = 0
        # The next sequence number, the range tombstones, and how much of the log they stand for.
        # One assignment changes all three, so that neither a reader nor Ctrl-C can come between.
        self.published: tuple[int, Ranges, int] = 0, Ranges(), 0
        self.forget_order()

    def forget_order(self) -> None:
        self._order: KeyOrder | None = None
        self._order_lock = threading.RLock()

    def apply(self, keys: list[bytes], entries: list[bytes], log_bytes: int = 0) -> None:
        """Add rows, and show them all at once. O(1) a row. If this raises, apply nothing more."""
        sequence, ranges, _ = self.published
        deletes = self.versions.add(keys, entries)
        if deletes:
            self.deletes += deletes
            ranges = _with_range_deletes(ranges, keys, entries, sequence)
        self.published = sequence + len(keys), ranges, log_bytes

    def as_run(self) -> MemtableRun:
        """Its rows as they are now, whatever is written later. O(1)."""
        return MemtableRun(self)

    def first_keys(self, start: bytes, stop: bytes, reverse: bool, count: int) -> list[bytes]:
        """Up to `count` keys in order, as a copy: the sorted list must not change under a loop."""
        with self._order_lock:
            # Set aside while it changes: if Ctrl-C leaves it half done, the next call starts anew.
            order, self._order = self._order or KeyOrder(), None
            order.catch_up(self.versions, self.published[0])
            keys = list(islice(order.keys.irange(start, stop, (True, False), reverse), count))
            self._order = order
            return keys


def _with_range_deletes(
    ranges: Ranges, keys: list[bytes], entries: list[bytes], sequence: int
) -> Ranges:
    rows = [row for row, entry in enumerate(entries) if entry.startswith(RANGE_DELETE)]
    if rows:
        ranges = ranges.copy()  # readers keep the old one
        for row in rows:
            ranges.add(keys[row], entries[row][1:], sequence + row)
    return ranges


class KeyOrder:
    """The keys of a memtable, sorted. O(log n) for each key that is new since the last scan."""

    def __init__(self) -> None:
        self.keys: SortedList[bytes] = SortedList()
        self._known: set[bytes] = set()
        self._seen = 0

    def catch_up(self, versions: Versions, sequence: int) -> None:
        if self._seen < sequence:
            fresh = set(versions.journal(self._seen, sequence)) - self._known
            self.keys.update(fresh)
            self._known |= fresh
            self._seen = sequence


class MemtableRun:
    """A memtable as it is at this moment, seen as a sorted run."""

    def __init__(self, memtable: Memtable) -> None:
        self.memtable = memtable
        self.versions = memtable.versions
        self.published = memtable.published
        self.sequence, self.ranges, _ = self.published

    def blocks(self, start: bytes, stop: bytes, reverse: bool) -> Iterator[bytes]:
        """Its rows, a few at first and then more, for most scans are short."""
        count = FIRST_CHUNK_ROWS
        while keys := self.memtable.first_keys(start, stop, reverse, count):
            yield self._block(keys[::-1] if reverse else keys)
            if len(keys) < count:
                return
            start, stop = (start, keys[-1]) if reverse else (just_after(keys[-1]), stop)
            count = min(count * 4, LARGEST_CHUNK_ROWS)

    def sorted_run(self) -> BlockRun:
        """All of it, sorted in one go."""
        block = self.versions.sorted_block(self.sequence)
        return BlockRun(self._block(unpack_block(block)[0]) if self.ranges else block, self.ranges)

    def has_row(self, key: bytes) -> bool:
        return self.versions.get(key, self.sequence) is not None and not self._range_deleted(key)

    def _block(self, keys: list[bytes]) -> bytes:
        if self.ranges:  # in a run, range tombstones hide only older runs: drop what they hide here
            keys = [key for key in keys if not self._range_deleted(key)]
        return self.versions.block(keys, self.sequence)

    def _range_deleted(self, key: bytes) -> bool:
        version = self.versions.get(key, self.sequence)
        return version is not None and version[0] < self.ranges.stamp(key)


class BlockRun:
    """A sorted run that is one block in memory."""

    def __init__(self, block: bytes, ranges: Ranges | None = None) -> None:
        self.block = block
        self.ranges = ranges or Ranges()

    def blocks(self, start: bytes, stop: bytes, reverse: bool) -> Iterator[bytes]:
        return iter([self.block])
