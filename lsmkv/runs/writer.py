"""Merges runs into new tables. Flushes, compactions, bulk loads and backups all write this way."""

import time
from collections.abc import Callable, Iterator, Sequence
from operator import call
from typing import Any, NamedTuple, Protocol

from lsmkv.codec.keys import AFTER_ALL, BEFORE_ALL, just_after
from lsmkv.concurrency.coordinator import Progress
from lsmkv.fs import Folder
from lsmkv.runs.merge import MergingIterator
from lsmkv.runs.run import SortedRun, entries_between, numbers_between, segments
from lsmkv.table.bounds import least_table_bytes
from lsmkv.table.filters import BLOOM_ONLY, FilterChoice
from lsmkv.table.layout import TableInfo
from lsmkv.table.ranges import Ranges
from lsmkv.table.writer import TableWriter

CHUNK_BYTES = 2 << 20  # large, as a kernel may wait for the GIL after each


def no_progress(done_bytes: int) -> None:
    """For a caller that does not care how far the work has come."""


class Output(NamedTuple):
    """Where new tables go."""

    folder: Folder
    numbers: Iterator[int]
    compression: str
    progress: Progress = no_progress
    durable: bool = True  # False for scratch tables, which no manifest will name
    filters: FilterChoice = BLOOM_ONLY
    guard: Callable[[Callable[[], Any]], Any] = call  # makes each change to the folder, or refuses

    def new_table(self) -> TableWriter:
        def create() -> TableWriter:
            number = next(self.numbers)
            return TableWriter(self.folder, number, self.compression, self.durable, self.filters)

        writer: TableWriter = self.guard(create)
        return writer


class Separator(Protocol):
    """Takes large values out of the rows on their way into tables: see blobs/mover.py."""

    ties_files_to_tables: bool

    def cut(self, block: bytes) -> Iterator[bytes]: ...

    def separate(self, block: bytes) -> bytes: ...

    def end_file(self) -> None: ...

    def abandon(self) -> None: ...


class NoSeparator:
    """Leaves every row as it is."""

    ties_files_to_tables = False

    def cut(self, block: bytes) -> Iterator[bytes]:
        yield block

    def separate(self, block: bytes) -> bytes:
        return block

    def end_file(self) -> None:
        pass

    abandon = end_file


def write_run(
    output: Output,
    runs: Sequence[SortedRun],
    *,
    older: Sequence[SortedRun] = (),
    bits_per_key: float,
    table_bytes: int,
    is_compaction: bool = False,
    values: Separator | None = None,
    span: tuple[bytes, bytes] = (BEFORE_ALL, AFTER_ALL),
) -> list[TableInfo]:
    """Merge `runs`, newest first, within `span`, into one run of durable tables. It may be empty.

    Tombstones are kept only where there are `older` runs for them to hide. Holds one chunk of rows
    in memory, and the index and key hashes of one table.
    """
    deleted = Ranges(span for run in runs for span in run.ranges.spans()) if older else Ranges()
    separator, tables = values or NoSeparator(), list[TableInfo]()
    writer: TableWriter | None = None
    (start, end), now = span, time.time()

    def finish(writer: TableWriter, stop: bytes) -> None:
        spans = deleted.spans(start, stop)  # clipped, as the tables of a run must not overlap
        shadowed = sum(entries_between(older, *span) for span in spans)
        above = numbers_between(older, start, stop) if is_compaction else None
        tables.append(writer.finish(bits_per_key, spans, shadowed, above))

    def writer_with_room() -> TableWriter:
        nonlocal writer, start
        if writer is not None and room(writer) <= 0:
            stop = just_after(writer.last_keys[-1])
            finish(writer, stop)
            writer, start = None, stop
            if separator.ties_files_to_tables:
                separator.end_file()
        writer = writer or output.new_table()
        return writer

    def room(writer: TableWriter) -> int:
        """How many more bytes go into the table that is being written."""
        size = writer.data_bytes + writer.pointers.total_bytes * separator.ties_files_to_tables
        is_full = size >= table_bytes and writer.last_keys
        return (least_table_bytes(writer.last_keys[-1]) if is_full else table_bytes) - size

    try:
        for low, high, counting in segments(runs, start, end):
            merge = MergingIterator(counting, low, high, False, now, bool(older))
            while merge.peek() is not None:
                chunk = merge.take(min(CHUNK_BYTES, room(writer_with_room())))
                for rows in separator.cut(chunk) if chunk else ():
                    output.progress(writer_with_room().add(separator.separate(rows)))
        if writer is not None or deleted.spans(start, end):
            finish(writer := writer or output.new_table(), end)
        separator.end_file()
    except BaseException:
        separator.abandon()
        if writer is not None:
            writer.abandon()
        raise
    return tables
