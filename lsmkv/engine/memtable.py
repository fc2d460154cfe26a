"""The memtable: the newest writes, in memory.

It is a dict, because a put or a get needs no order. Keys are sorted only when a scan asks.

It alone keeps old versions of a key. Each write has a sequence number, and a reader sees the
numbers below the one that it started with, so a batch appears whole and a snapshot copies nothing.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from itertools import islice
from typing import TypeAlias

from sortedcontainers import SortedList

from lsmkv._twins import twin
from lsmkv.codec.entries import RANGE_DELETE, TOMBSTONE
from lsmkv.codec.keys import just_after
from lsmkv.table.block import pack_block, sort_rows
from lsmkv.table.ranges import Ranges

# A sequence number, an entry, and the version that it replaced.
Version: TypeAlias = "tuple[int, bytes, Version | None]"

FIRST_CHUNK_ROWS, LARGEST_CHUNK_ROWS = 16, 1024


@twin
def add_versions(
    versions: dict[bytes, Version], keys: list[bytes], entries: list[bytes], sequence: int
) -> int:
    """Put each row in front of its key's older versions. Returns how many rows are deletes."""
    deletes = 0
    for number, (key, entry) in enumerate(zip(keys, entries, strict=True), start=sequence):
        is_range = entry.startswith(RANGE_DELETE)
        if not is_range:
            versions[key] = number, entry, versions.get(key)
        deletes += is_range or entry == TOMBSTONE
    return deletes


def visible(version: Version | None, sequence: int) -> Version | None:
    """The newest version below `sequence`."""
    while version is not None and version[0] >= sequence:
        version = version[2]
    return version


@twin
def visible_rows(
    versions: dict[bytes, Version], keys: list[bytes] | None, sequence: int
) -> tuple[list[bytes], list[bytes]]:
    """Those of `keys`, or of all keys, that have a version below `sequence`, with its entry."""
    found = [
        (key, version[1])
        for key in (list(versions) if keys is None else keys)
        if (version := visible(versions.get(key), sequence))
    ]
    return [key for key, _ in found], [entry for _, entry in found]


class Memtable:
    """One thread writes, and any number read. `number` is that of its log."""

    def __init__(self, number: int = 0) -> None:
        self.number = number
        self.versions: dict[bytes, Version] = {}
        self.journal: list[bytes] = []  # the key of each sequence number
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
        self.journal += keys
        deletes = add_versions(self.versions, keys, entries, sequence)
        if deletes:
            self.deletes += deletes
            ranges = _with_range_deletes(ranges, keys, entries, sequence)
        self.published = sequence + len(keys), ranges, log_bytes

    def first_keys(self, start: bytes, stop: bytes, reverse: bool, count: int) -> list[bytes]:
        """Up to `count` keys in order, as a copy: the sorted list must not change under a loop."""
        with self._order_lock:
            # Set aside while it changes: if Ctrl-C leaves it half done, the next call starts anew.
            order, self._order = self._order or KeyOrder(), None
            order.catch_up(self.journal)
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
    """The keys of a journal, sorted. O(log n) for each key that is new since the last scan."""

    def __init__(self) -> None:
        self.keys: SortedList[bytes] = SortedList()
        self._known: set[bytes] = set()
        self._seen = 0

    def catch_up(self, journal: list[bytes]) -> None:
        if written := journal[self._seen :]:
            fresh = set(written) - self._known
            self.keys.update(fresh)
            self._known |= fresh
            self._seen += len(written)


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
            yield pack_block(*self._rows(keys[::-1] if reverse else keys))
            if len(keys) < count:
                return
            start, stop = (start, keys[-1]) if reverse else (just_after(keys[-1]), stop)
            count = min(count * 4, LARGEST_CHUNK_ROWS)

    def sorted_run(self) -> BlockRun:
        """All of it, sorted in one go. The memtable must take no more writes."""
        return BlockRun(sort_rows(*self._rows(None)), self.ranges)

    def _rows(self, keys: list[bytes] | None) -> tuple[list[bytes], list[bytes]]:
        if self.ranges:  # in a run, range tombstones hide only older runs: drop what they hide here
            keys = [key for key in keys or self.versions if not self._range_deleted(key)]
        return visible_rows(self.versions, keys, self.sequence)

    def _range_deleted(self, key: bytes) -> bool:
        version = visible(self.versions.get(key), self.sequence)
        return version is not None and version[0] < self.ranges.stamp(key)


class BlockRun:
    """A sorted run that is one block in memory."""

    def __init__(self, block: bytes, ranges: Ranges | None = None) -> None:
        self.block = block
        self.ranges = ranges or Ranges()

    def blocks(self, start: bytes, stop: bytes, reverse: bool) -> Iterator[bytes]:
        return iter([self.block])
