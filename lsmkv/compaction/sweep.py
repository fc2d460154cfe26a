"""Takes rows out of one table without merging it, so that the rest keep their age. For a cap."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress, pairwise

from lsmkv.codec.entries import TOMBSTONE
from lsmkv.codec.hashing import Buffer, hash_key
from lsmkv.codec.keys import just_after
from lsmkv.runs.merge import MergingIterator
from lsmkv.runs.run import SortedRun, TableRun, entries_between, segments
from lsmkv.runs.writer import CHUNK_BYTES
from lsmkv.table.block import ROW_OVERHEAD_BYTES, keys_of, sort_rows, unpack_block
from lsmkv.table.layout import TableInfo
from lsmkv.table.pointers import survey_pointers
from lsmkv.table.ranges import Ranges

# Is given the keys of rows and their sizes, and says of each row whether it stays.
Survivors = Callable[[list[bytes], Iterable[float]], Iterable[bool]]

ROWS_PER_LOOKUP = 4  # to ask a run for one key costs about as much as to scan so many rows


class SweptRun:
    """`run`, which is one table, with only its live `survivors`. To be read forwards.

    A row that `newer` hides just goes. Any other leaves a tombstone if `older` has its key, or else
    that older value would come back.
    """

    def __init__(
        self,
        run: TableRun,
        newer: Sequence[TableRun],
        older: Sequence[TableRun],
        survivors: Survivors | None = None,
    ) -> None:
        self._run, self._newer, self._older, self._survivors = run, newer, older, survivors
        self._now = time.time()
        self.ranges = Ranges(span for span in run.ranges.spans() if self._hides_a_row(*span))

    def blocks(self, start: bytes, stop: bytes, reverse: bool) -> Iterator[bytes]:
        for low, high, counting in segments([*self._newer, self._run], start, stop):
            if self._run in counting:  # or else it is under a range tombstone
                for block in chunks([self._run], low, high, self._now):
                    if rows := self._swept(block):
                        yield sort_rows(list(rows), list(rows.values()))

    def _swept(self, block: bytes) -> dict[bytes, bytes]:
        keys, entries = unpack_block(block)
        pairs: Iterable[tuple[bytes, bytes]] = zip(keys, entries, strict=True)
        if self._survivors:
            sizes = row_sizes(block, keys, entries, self._run.tables[0].info)
            pairs = compress(pairs, self._survivors(keys, sizes))
        rows = {key: entry for key, entry in pairs if entry != TOMBSTONE}
        if self._older:
            hiding = self._found_in(self._older, set(keys).difference(rows))
            rows.update(dict.fromkeys(hiding, TOMBSTONE))
        for key in self._found_in(self._newer, set(rows)):
            del rows[key]
        return rows

    def _found_in(self, runs: Sequence[TableRun], keys: set[bytes]) -> set[bytes]:
        """Those of `keys` for which `runs` have a row, live or dead. O(keys * runs) at most."""
        if not keys:
            return keys
        span = min(keys), just_after(max(keys))
        if entries_between(runs, *span) > ROWS_PER_LOOKUP * len(keys) * len(runs):
            return {key for key in keys if is_hidden(key, runs)}
        blocks = chunks(runs, *span, self._now)
        return {key for block in blocks for key in keys.intersection(keys_of(block))}

    def _hides_a_row(self, start: bytes, stop: bytes) -> bool:
        return MergingIterator(self._older, start, stop, False, self._now, True).peek() is not None


def is_hidden(key: bytes, newer: Sequence[TableRun]) -> bool:
    """Whether `newer` has a row for `key`, or a range tombstone over it. A lookup in each run."""
    key_hash = hash_key(key)
    for run in newer:
        table = run.table_for(key)
        if table.get(key, key_hash)[1] is not None or table.deletes_range_over(key):
            return True
    return False


def chunks(runs: Sequence[SortedRun], start: bytes, stop: bytes, now: float) -> Iterator[bytes]:
    """The newest row of each key, in blocks of bounded size. An expired one is a tombstone."""
    merge = MergingIterator(runs, start, stop, False, now, True)
    while block := merge.take(CHUNK_BYTES):
        yield block


def packing(table: TableInfo) -> float:
    """What compression has left of each byte of its rows."""
    return min(table.tail_offset / max(table.data_bytes, 1), 1)


def row_sizes(
    block: Buffer, keys: list[bytes], entries: list[bytes], table: TableInfo
) -> Iterator[float]:
    """The size of each row of a block of `table`, with the large value that it points to."""
    share, totals = packing(table), memoryview(survey_pointers(block)[1]).cast("Q")
    for key, entry, (before, after) in zip(keys, entries, pairwise([0, *totals]), strict=True):
        yield (ROW_OVERHEAD_BYTES + len(key) + len(entry)) * share + after - before
