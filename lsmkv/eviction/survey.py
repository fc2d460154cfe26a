"""Finds how much of each table is live, and how much that is used: by a census, or by a sample.

It leaves the memtables out: a power cut can take their rows back, and then what they hid is live
again.
"""

import math
import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from lsmkv.blobs.format import BlobInfo
from lsmkv.codec.entries import TOMBSTONE, is_dead
from lsmkv.codec.keys import AFTER_ALL, BEFORE_ALL, just_after
from lsmkv.compaction.sweep import chunks, is_hidden, packing, row_sizes
from lsmkv.concurrency.coordinator import Progress
from lsmkv.eviction.uses import MOST_USES, UseCounts
from lsmkv.runs.run import SortedRun, TableRun, segments
from lsmkv.table.block import ROW_OVERHEAD_BYTES, key_at, row_count, unpack_block
from lsmkv.table.pointers import survey_pointers
from lsmkv.table.reader import SSTable
from lsmkv.version.shape import entry_count
from lsmkv.version.version import Version

ONLY_DEAD = -1  # as a count of uses, it is below that of any live row

MOST_ROWS_TO_COUNT = 20_000  # a census of so many costs about as much as a sample
SAMPLES = 2048
# The chance that a sample overrates the live bytes of some runs by this share of the store is at
# most exp(-2 * SAMPLES * DOUBT_SHARE ** 2), by Hoeffding's inequality. That is one in nine million.
DOUBT_SHARE = 1 / 16


class Tally:
    """What one table holds. Its rows are measured by `row_sizes`."""

    def __init__(self, table: SSTable, blob_files: dict[int, BlobInfo]) -> None:
        self._table, self.info = table, (info := table.info)
        self.live = [0.0] * (MOST_USES + 1)  # bytes, by count of uses
        self.row_bytes = info.data_bytes * packing(info) + info.blob_bytes  # live or dead
        spans = table.tail.ranges.spans() if info.range_tombstones else []
        self._range_bytes = sum(len(start) + len(stop) for start, stop in spans)
        self._tombstone_bytes, self._tombstones, self._live_rows = 0.0, 0, 0
        # Tables that point into one blob file share its size, and its dead values too.
        self.disk_bytes, self._dead_blob_bytes = float(info.file_bytes), 0.0
        for file, size in table.tail.pointers.by_file.items() if info.blob_bytes else ():
            blob = blob_files[file]
            self.disk_bytes += blob.file_bytes * size / blob.live_bytes
            self._dead_blob_bytes += blob.dead_bytes * size / blob.live_bytes

    def count(self, block: bytes, newer_keys: set[bytes], uses: UseCounts) -> None:
        """Count the rows that `newer_keys` do not hide, and add their keys to those."""
        keys, entries = unpack_block(block)
        sizes = row_sizes(block, keys, entries, self.info)
        for key, entry, size, count in zip(keys, entries, sizes, uses.counts(keys), strict=True):
            if key in newer_keys:
                continue
            if entry == TOMBSTONE:
                self._tombstone_bytes += size
                self._tombstones += 1
            else:
                self.live[count] += size
                self._live_rows += 1
        newer_keys.update(keys)

    def estimate(
        self, samples: int, newer: Sequence[TableRun], uses: UseCounts, now: float
    ) -> None:
        """Judge all rows by so many, each of which stands for an equal share of the bytes."""
        for key, entry, size in _random_rows(self._table, samples):
            if is_hidden(key, newer):
                continue
            if is_dead(entry, now):
                left = (ROW_OVERHEAD_BYTES + len(key) + len(TOMBSTONE)) * packing(self.info)
                self._tombstone_bytes += self.row_bytes / samples * left / size
            else:
                self.live[uses.counts([key])[0]] += self.row_bytes / samples

    def freed_bytes(self, most_uses: int) -> float:
        """About what the disk gains if the dead rows go, and those with at most so many uses.

        Tombstones are taken to stay, as they may still hide something.
        """
        kept = sum(self.live[most_uses + 1 :]) + self._tombstone_bytes + self._range_bytes
        return self.disk_bytes - self.on_disk(kept)

    def largest_row_bytes(self) -> float:
        """It reads the table again."""
        blocks = chunks([TableRun([self._table])], BEFORE_ALL, AFTER_ALL, time.time())
        return max((max(row_sizes(b, *unpack_block(b), self.info)) for b in blocks), default=0)

    def on_disk(self, row_bytes: float) -> float:
        """What so much of its rows takes, with its share of the index, the filter and the like."""
        info = self.info
        if (self._live_rows, self._tombstones) == (info.entries - info.tombstones, info.tombstones):
            total = sum(self.live) + self._tombstone_bytes  # exact, so a rewrite promises no gain
        else:
            total = self.row_bytes
        share = row_bytes / (total + self._range_bytes)
        return share * (self.disk_bytes - self._dead_blob_bytes)


class Survey(NamedTuple):
    runs: list[list[Tally]]  # a tally for each table of each run
    doubt_bytes: float = 0  # by how much their live bytes may be too high. 0 after a census.


def survey(version: Version, uses: UseCounts, now: float, progress: Progress) -> Survey:
    """A census of a small store, or else a sample: O(blocks), and `SAMPLES` lookups."""
    if entry_count(version.manifest.tables) <= MOST_ROWS_TO_COUNT:
        return census(version, uses, now, progress)
    tallies = _blank_tallies(version)
    total = sum(tally.row_bytes for tally in tallies.values())
    for depth, run in enumerate(version.runs):
        for tally in (tallies[table] for table in run.tables if table.info.entries):
            samples = math.ceil(SAMPLES * tally.row_bytes / total)
            tally.estimate(samples, version.runs[:depth], uses, now)
            progress(0)
    return Survey([[tallies[t] for t in run.tables] for run in version.runs], DOUBT_SHARE * total)


def census(version: Version, uses: UseCounts, now: float, progress: Progress) -> Survey:
    """Exact figures. O(rows), and it reads no large value."""
    tallies = _blank_tallies(version)
    for start, stop, runs in _stretches(version.runs, now):
        newer_keys: set[bytes] = set()
        for run in runs:
            for table in cast(TableRun, run).overlapping(start, stop):
                for block in chunks([TableRun([table])], start, stop, now):
                    tallies[table].count(block, newer_keys, uses)
                    progress(0)
    return Survey([[tallies[t] for t in run.tables] for run in version.runs])


def _blank_tallies(version: Version) -> dict[SSTable, Tally]:
    blob_files = {info.file: info for info in version.manifest.blobs}
    return {table: Tally(table, blob_files) for run in version.runs for table in run.tables}


def _random_rows(table: SSTable, count: int) -> Iterator[tuple[bytes, bytes, float]]:
    """Keys, entries and sizes. A row's chance goes by its size, and so does that of its block."""
    info, index = table.info, table.tail.index
    rng, numbers = random.Random(info.number), range(len(index))  # so a program's run repeats
    weights = [end - start for start, end in map(index.span, numbers)]
    for number in numbers if info.blob_bytes else ():
        weights[number] += sum(survey_pointers(index.block(number))[0].values())
    for number, times in Counter(rng.choices(numbers, weights, k=count)).items():
        keys, entries = unpack_block(block := index.block(number))
        sizes = list(row_sizes(block, keys, entries, info))
        for row in rng.choices(range(len(keys)), sizes, k=times):
            yield keys[row], entries[row], sizes[row]


def _stretches(
    runs: Sequence[SortedRun], now: float
) -> Iterator[tuple[bytes, bytes, Sequence[SortedRun]]]:
    """Spans whose keys fit in memory, each with the runs that no range tombstone hides there."""
    for low, high, counting in segments(runs, BEFORE_ALL, AFTER_ALL):
        for block in chunks(counting, low, high, now):
            yield key_at(block, 0), just_after(key_at(block, row_count(block) - 1)), counting
