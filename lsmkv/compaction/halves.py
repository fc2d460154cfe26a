"""Cuts a merge in two by key, for two threads. RocksDB calls such parts subcompactions.

It is for a store that is so far behind that its writers will soon have to wait. The flush worker
would be idle then, so it takes the upper half. As with every job, the thread that needs that half
does it itself if the worker has not begun, or has failed.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate

from lsmkv.blobs.format import BlobInfo
from lsmkv.codec.keys import AFTER_ALL, BEFORE_ALL
from lsmkv.concurrency.locks import Lock
from lsmkv.errors import ClosedError
from lsmkv.runs.run import TableRun
from lsmkv.runs.writer import Output
from lsmkv.table.block import key_at
from lsmkv.table.bounds import short_start
from lsmkv.table.layout import TableInfo

SAMPLES_PER_TABLE = 8

Files = tuple[list[TableInfo], list[BlobInfo]]
MergeSpan = Callable[[Output, tuple[bytes, bytes]], Files]
Merging = Callable[[MergeSpan, Output, Sequence[TableRun]], Files]  # one of the two ways below


def in_one_piece(merge: MergeSpan, output: Output, inputs: Sequence[TableRun]) -> Files:
    return merge(output, (BEFORE_ALL, AFTER_ALL))


class Halves:
    def __init__(self, lock: Lock, wake_worker: Callable[[], None]) -> None:
        self._lock, self._wake_worker = lock, wake_worker
        self._offered: list[Callable[[], None]] = []

    def in_two_pieces(self, merge: MergeSpan, output: Output, inputs: Sequence[TableRun]) -> Files:
        cut, from_worker = middle_key(inputs), list[Files]()

        def while_wanted(done_bytes: int) -> None:
            if has_failed:
                raise ClosedError("the job was cancelled")
            output.progress(done_bytes)

        def upper_half() -> None:
            from_worker.append(merge(output._replace(progress=while_wanted), (cut, AFTER_ALL)))

        has_failed = False
        try:
            self._offered.append(upper_half)
            self._wake_worker()
            lower = merge(output, (BEFORE_ALL, cut))
            self._withdraw()
        except BaseException:
            has_failed = True
            self._withdraw()  # so that the worker has ended before the files are deleted
            raise
        upper = from_worker[0] if from_worker else merge(output, (cut, AFTER_ALL))
        return lower[0] + upper[0], lower[1] + upper[1]

    def _withdraw(self) -> None:
        """Take the offer back, or wait for the worker if it has begun."""
        self._lock.run(self._offered.clear)

    def help(self) -> None:
        """For the worker. The waiting thread meets any error for itself."""
        if self._offered:
            with suppress(Exception):
                self._lock.run(lambda: self._offered.pop()())


def middle_key(runs: Sequence[TableRun]) -> bytes:
    """A bound with about half of the bytes of `runs` on each side. A few blocks of each table."""
    samples = [(BEFORE_ALL, 0)]
    for table in (table for run in runs for table in run.tables if table.info.entries):
        index = table.tail.index
        for sample in range(SAMPLES_PER_TABLE):
            block = index.block(len(index) * (2 * sample + 1) // (2 * SAMPLES_PER_TABLE))
            samples.append((short_start(key_at(block, 0)), table.info.data_bytes))
    keys, weights = zip(*sorted(samples), strict=True)
    totals = list(accumulate(weights))
    middle: bytes = keys[bisect_left(totals, totals[-1] / 2)]
    return middle
