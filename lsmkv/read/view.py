"""`View`: the store at one moment, the clock included. Scans and snapshots read through one."""

from __future__ import annotations

import time
from collections.abc import Iterator
from itertools import chain
from typing import Any

from lsmkv._lazy import lazy
from lsmkv._twins import hot_methods
from lsmkv.codec.keys import just_after
from lsmkv.memtable.memtable import Memtable
from lsmkv.memtable.rows import Rows
from lsmkv.read.gaps import GapCache
from lsmkv.read.lookup import find
from lsmkv.read.prefix_pruning import prune_by_prefix
from lsmkv.runs.merge import MergingIterator, Row
from lsmkv.runs.run import SortedRun, segments
from lsmkv.version.version import Version


@hot_methods
class View:
    """It copies nothing, and keeps the files that it sees open. O(1)."""

    GAP_STEPS = 32  # a stretch of dead rows is noted as a gap if it costs this many steps
    SEGMENT_STEPS = 8  # what a segment with no live row counts for
    PATIENCE_ROWS = 64  # after so many dead rows in a row, a merge stops to let a gap be noted

    def __init__(self, version: Version) -> None:
        self.version = version
        self._published = version.memtable.published
        self.now = time.time()

    @lazy
    def memtables(self) -> tuple[Memtable, ...]:
        """Newest first. They never show a later write."""
        frozen = [memtable.as_of(memtable.published) for memtable in self.version.frozen]
        return self.version.memtable.as_of(self._published), *frozen

    @lazy
    def fixed_version(self) -> Version:
        """The version with those memtables, for lookups at the time `now`."""
        return self.version.with_memtables(self.memtables)

    def find(self, key: bytes) -> bytes | None:
        """The live entry of `key`, or None."""
        return find(self.fixed_version, key, self.now)

    def sorted_runs(self) -> list[SortedRun]:
        """All that it holds, newest first."""
        return [*self._memtable_runs, *self.version.runs]

    @lazy
    def _memtable_runs(self) -> list[SortedRun]:
        return [run for memtable in self.memtables for run in memtable.runs()]

    def fronts(self) -> tuple[dict[bytes, Any], Rows, int]:
        """For front.py: its cache, the rows that take writes, and how many of them this sees."""
        return self.version.fronts, self.version.memtable.rows, self._published.sequence

    @lazy
    def gap_cache(self) -> GapCache:
        return GapCache(self.version.gaps, self.memtables[0], self.now)

    def rows(self, start: bytes, stop: bytes, reverse: bool = False) -> Iterator[Row]:
        """The live keys with their entries, still encoded. A large value's is only a pointer."""
        return chain.from_iterable(self.merges(start, stop, reverse))

    def whole_rows(self, start: bytes, stop: bytes, reverse: bool = False) -> Iterator[Row]:
        """`rows`, with each large value inside its entry."""
        inlined = self.version.blobs.inlined
        return ((key, inlined(entry)) for key, entry in self.rows(start, stop, reverse))

    def merges(self, start: bytes, stop: bytes, reverse: bool = False) -> Iterator[MergingIterator]:
        """The live rows from `start` up to `stop`. Read each merge to its end before the next."""
        while merge := self.first_merge(start, stop, reverse):
            yield merge
            start, stop = (start, merge.reached) if reverse else (merge.reached, stop)

    def first_merge(self, start: bytes, stop: bytes, reverse: bool) -> MergingIterator | None:
        """A merge that stands at the first live row, or None if there is none.

        It ends where a range tombstone begins or ends, or at a long stretch of dead rows.
        """
        return self.first_merge_of(self.sorted_runs(), start, stop, reverse)

    def first_merge_of(
        self, runs: list[SortedRun], start: bytes, stop: bytes, reverse: bool
    ) -> MergingIterator | None:
        gaps, found, steps = self.gap_cache.take(), None, 0
        for low, high, counting in segments([gaps, *runs], start, stop, reverse):
            counting = prune_by_prefix(counting[1:], low, high, self.version.prefix_lengths)
            limits = False, self.PATIENCE_ROWS, self.version.counters
            merge = MergingIterator(counting, low, high, reverse, self.now, *limits)
            key = merge.peek()
            steps += merge.skipped
            if key is not None:
                found, (start, stop) = merge, (just_after(key), stop) if reverse else (start, key)
                break
            steps += self.SEGMENT_STEPS
        if steps >= self.GAP_STEPS:
            gaps.add(start, stop, self.now, steps)
        self.gap_cache.give_back(gaps)
        return found
