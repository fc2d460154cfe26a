"""Bulk load: an external merge sort, straight into tables.

Rows are sorted a memory's worth at a time and spilled to scratch tables, which are then merged into
one run. Each row is written about twice, where the log and the levels would write it many times.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import groupby
from typing import NamedTuple

from lsmkv.blobs.format import BlobInfo
from lsmkv.blobs.mover import BlobMover
from lsmkv.codec.keys import AFTER_ALL, BEFORE_ALL
from lsmkv.concurrency.coordinator import Change
from lsmkv.engine.parts import Parts
from lsmkv.runs.merge import Row
from lsmkv.runs.run import BlockRun, SortedRun, TableRun
from lsmkv.runs.writer import Output, Separator, no_progress, write_run
from lsmkv.table.block import offset_at, pack_block, row_count, sort_rows
from lsmkv.table.cache import BlockCache
from lsmkv.table.filters import BLOOM_ONLY
from lsmkv.table.layout import TableInfo
from lsmkv.table.ranges import Ranges
from lsmkv.table.reader import SSTable
from lsmkv.version import shape as shapes
from lsmkv.version.edit import VersionEdit
from lsmkv.version.manifest import Manifest

ROW_OVERHEAD_BYTES = 100  # what Python spends on a row that waits to be sorted
MIN_CHUNK_BYTES = 16 << 10
FAN_IN = 64  # scratch runs in one merge

# Stands for whatever will lie under these rows. A row that has expired must still hide that.
UNKNOWN = (TableRun([]),)


def sorted_chunks(rows: Iterable[Row], chunk_bytes: int) -> Iterator[tuple[int, bytes]]:
    """Cut `rows` into sorted blocks, each with the count of the rows that went into it."""
    keys: list[bytes] = []
    entries: list[bytes] = []

    def chunk() -> tuple[int, bytes]:
        done = len(keys), sort_rows(keys, entries)
        keys.clear()
        entries.clear()
        return done

    room = chunk_bytes
    for key, entry in rows:
        keys.append(key)
        entries.append(entry)
        room -= len(key) + len(entry) + ROW_OVERHEAD_BYTES
        if room <= 0:
            yield chunk()
            room = chunk_bytes
    if keys:
        yield chunk()


def put_bytes(block: bytes) -> int:
    """The size of its keys and entries."""
    return len(block) - offset_at(block, 0)


class Sorter:
    """Sorts any number of rows in `chunk_bytes` of memory. The last of equal keys wins."""

    def __init__(self, output: Output, chunk_bytes: int, values: Separator | None = None) -> None:
        self._values = values  # large ones leave at the first spill, and so are written once
        self._scratch = output._replace(compression="none", durable=False, filters=BLOOM_ONLY)
        self._chunk_bytes = max(chunk_bytes, MIN_CHUNK_BYTES)
        self._spilled: list[TableRun] = []  # newest first. A level counts the merges of its rows.
        self._last: list[SortedRun] = []
        self.rows_read = self.entries = self.data_bytes = self.put_bytes = self.written_bytes = 0

    @property
    def runs(self) -> list[SortedRun]:
        """All that was read, as sorted runs from the newest to the oldest."""
        return [*self._last, *self._spilled]

    def chunks(self, rows: Iterable[Row]) -> Iterator[bytes]:
        """Cut `rows` into sorted blocks. Give each to `add`."""
        for rows_read, block in sorted_chunks(rows, self._chunk_bytes):
            self.rows_read += rows_read
            yield block

    def add(self, block: bytes) -> None:
        """Keep `block` in memory, in case it is the last, and spill the one before it."""
        self.entries += row_count(block)
        self.data_bytes += len(block)
        self.put_bytes += put_bytes(block)
        if self._last:
            self._spilled.insert(0, self._spill(self._last, level=0))
        self._last = [BlockRun(block)]
        while len(self._spilled) >= FAN_IN:
            level, same = next(groupby(self._spilled, key=lambda run: run.level))
            if len(list(same)) < FAN_IN:
                break
            self._spilled[:FAN_IN] = [self._spill([*self._spilled[:FAN_IN]], level + 1)]

    def close(self) -> None:
        """Let go of the scratch tables."""
        self._spilled, self._last = [], []

    def _spill(self, runs: list[SortedRun], level: int) -> TableRun:
        size = shapes.MAX_TABLE_BYTES
        infos = write_run(
            self._scratch,
            runs,
            older=UNKNOWN,
            bits_per_key=0,
            table_bytes=size,
            values=self._values,
        )
        self.written_bytes += sum(info.file_bytes for info in infos)
        return TableRun([self._scratch.guard(partial(self._detach, i)) for i in infos], level)

    def _detach(self, info: TableInfo) -> SSTable:
        """Open a scratch table and delete it. It stays readable, and no crash leaves it behind."""
        table = SSTable(self._scratch.folder, info, BlockCache(0))
        with suppress(PermissionError):  # on Windows it must wait, and goes with other garbage
            self._scratch.folder.remove(info.name)
        return table


def bulk_load(parts: Parts, rows: Iterable[Row]) -> int:
    """Add `rows` over whatever the store holds, all or none. Other writes go on meanwhile."""
    versions, scheduler = parts.versions, parts.scheduler
    with versions.new_tables(scheduler.until_closed(no_progress)) as output:
        manifest = versions.manifest
        load = _load_by_age if manifest.settings.max_bytes else _load_as_one_run
        rows_read, edit = load(manifest, output, rows)
        if rows_read:
            parts.writer.exclusively(_add_tables, parts, edit, timeout=parts.options.write_timeout)
    if rows_read:
        scheduler.wake()
        scheduler.wait_for_room()  # the program may end now, before any worker has run
    return rows_read


def _add_tables(parts: Parts, edit: VersionEdit) -> None:
    """The tables are newer than every write. So those writes go into tables first."""
    parts.scheduler.flush_up_to(parts.writer.freeze())
    parts.versions.full_bytes = 0  # if the commit fails, the next write must undo it first
    parts.coordinator.announce(Change.ROTATE, parts.versions.commit, edit)


def _load_as_one_run(
    manifest: Manifest, output: Output, rows: Iterable[Row]
) -> tuple[int, VersionEdit]:
    values = BlobMover(output, manifest.settings.blob_bytes)
    with closing(Sorter(output, manifest.settings.memtable_bytes * 3 // 2, values)) as sorter:
        for block in sorter.chunks(rows):
            sorter.add(block)
        tables = _merge(manifest, sorter, output, values)
    return sorter.rows_read, _ingest(tables, values.files, sorter.put_bytes, sorter.written_bytes)


class Chunk(NamedTuple):
    """The files that a part of the input was written to."""

    tables: list[TableInfo]
    blobs: list[BlobInfo]

    @property
    def files(self) -> list[TableInfo | BlobInfo]:
        return [*self.tables, *self.blobs]

    @property
    def file_bytes(self) -> int:
        return sum(info.file_bytes for info in self.files)


def _load_by_age(
    manifest: Manifest, output: Output, rows: Iterable[Row]
) -> tuple[int, VersionEdit]:
    """Under a cap, each chunk stays a run of its own, and only a cap's worth of them is kept."""
    settings, chunks = manifest.settings, deque[Chunk]()  # the oldest first
    rows_read = data_bytes = kept_bytes = dropped_bytes = 0

    def write(run: BlockRun) -> Chunk:
        bits, size = settings.bits_per_key, shapes.MAX_TABLE_BYTES
        values = BlobMover(output, settings.blob_bytes)
        tables = write_run(
            output, [run], older=UNKNOWN, bits_per_key=bits, table_bytes=size, values=values
        )
        return Chunk(tables, values.files)

    for count, block in sorted_chunks(rows, settings.flush_bytes * 3 // 2):
        rows_read, data_bytes = rows_read + count, data_bytes + put_bytes(block)
        chunks.append(write(BlockRun(block)))
        kept_bytes += chunks[-1].file_bytes
        while kept_bytes - chunks[0].file_bytes >= settings.max_bytes:
            oldest = chunks.popleft()
            for info in oldest.files:
                output.guard(partial(output.folder.remove, info.name))
            kept_bytes, dropped_bytes = (
                kept_bytes - oldest.file_bytes,
                dropped_bytes + oldest.file_bytes,
            )
    if dropped_bytes:  # the store may hold older values of the dropped keys, so all of it must go
        chunks.appendleft(write(BlockRun(pack_block([], []), Ranges([(BEFORE_ALL, AFTER_ALL)]))))
    tables = [table for chunk in chunks for table in chunk.tables]
    blobs = [info for chunk in chunks for info in chunk.blobs]
    return rows_read, _ingest(tables, blobs, data_bytes, dropped_bytes)._replace(is_by_age=True)


def _ingest(
    tables: list[TableInfo], blobs: list[BlobInfo], data_bytes: int, scratch_bytes: int
) -> VersionEdit:
    return VersionEdit(
        added=tables,
        blobs=blobs,
        is_ingest=True,
        ingested_bytes=data_bytes,
        written_bytes=scratch_bytes,
        kind="flush",
        reason="bulk load",
    )


def _merge(
    manifest: Manifest, sorter: Sorter, output: Output, values: BlobMover
) -> list[TableInfo]:
    others = [shapes.entry_count(run.tables) for run in manifest.runs]
    return write_run(
        output,
        sorter.runs,
        older=UNKNOWN,
        bits_per_key=shapes.filter_bits(sorter.entries, others, manifest.settings),
        table_bytes=shapes.table_bytes(sorter.data_bytes, manifest.settings),
        values=values,
    )
