"""The rows that are only in memtables, as tables for a backup. The source itself is not flushed.

To send a whole memtable each time would cost far more than what has changed. So a backup sends one
slice: the rows that have come since the backup before it, whose slices it keeps. Many small slices
would slow every reader, so now and then the new one takes the place of the last few. As in tiered
compaction, a row is sent O(log n) times, and a reader asks O(log n) slices.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple
from weakref import WeakKeyDictionary

from lsmkv.blobs.format import BlobInfo
from lsmkv.codec.hashing import checksum
from lsmkv.maintenance.backup.files import MemoryFile, SourceFile, content_of
from lsmkv.maintenance.backup.logged_values import LoggedValues
from lsmkv.maintenance.backup.place import Content, Record, Slice
from lsmkv.memtable.memtable import Memtable
from lsmkv.read.view import View
from lsmkv.runs.run import BlockRun, SortedRun
from lsmkv.runs.writer import Output, write_run
from lsmkv.table.block import pack_block
from lsmkv.table.bounds import shortened
from lsmkv.table.layout import TableInfo
from lsmkv.version.manifest import Manifest, RunInfo

GROWTH = 8  # a slice is sent again only as a part of one that is this many times as large
ONE_TABLE = 1 << 62

# Rows never change, so a process need not read them again at each backup.
_digests: WeakKeyDictionary[Memtable, dict[tuple[int, int], int]] = WeakKeyDictionary()


class Rows:
    """A memtable at one moment. This class is all that backups know of memtables."""

    def __init__(self, live: Memtable, moment: Memtable) -> None:
        self.number, self.end, self._between = moment.number, moment.sequence, moment.rows.between
        self._known = _digests.setdefault(live, {})

    @classmethod
    def of(cls, view: View) -> list["Rows"]:
        """Oldest first."""
        return list(map(cls, view.version.memtables, view.memtables))[::-1]

    def sorted(self, first: int, end: int) -> BlockRun:
        """The rows whose sequence numbers are from `first` up to `end`. It touches no others."""
        alone = Memtable()
        alone.apply(*self._between(first, end))
        return alone.sorted_run()

    def digest(self, first: int, end: int) -> int:
        if (first, end) not in self._known:
            self._known[first, end] = checksum(pack_block(*self._between(first, end)))
        return self._known[first, end]


class Part(NamedTuple):
    rows: Slice
    table: TableInfo
    data: bytes  # empty for one that is at the place already
    parcels: dict[BlobInfo, bytes]  # those that were made for it just now


class Unflushed(NamedTuple):
    manifest: Manifest  # of a store that has the slices as its newest runs, and no log
    files: list[SourceFile]
    slices: list[Slice]


def with_unflushed_rows(view: View, base: Record | None, present: set[Content]) -> Unflushed:
    """It keeps those slices of `base` that are `present` at the place, and still right."""
    tables = {table.number: table for table in base.manifest.tables} if base else {}
    earlier = [Part(rows, tables[rows.table], b"", {}) for rows in (base.slices if base else [])]
    memtables, manifest = Rows.of(view), view.version.manifest
    own = {info.file: info for info in manifest.blobs}
    sent = {
        info.file: info._replace(live_bytes=0)
        for info in (base.manifest.blobs if base else ())
        if content_of(info) in present and not info.is_log
    }
    earlier = [
        part
        for part in earlier
        if content_of(part.table) in present
        and all(file in own or file in sent for file, _ in part.rows.pointed)
    ]
    parts = [part for rows in memtables for part in _parts_of(rows, earlier, view, sent)]
    blobs, files = _blob_files(parts, own, sent)
    runs, slices = list(manifest.runs), []
    for number, (rows, table, data, _) in enumerate(parts, manifest.next_table):
        table = table._replace(number=number)
        runs.insert(0, RunInfo(0, shortened([table], {number})))
        files.append(SourceFile(table.name, content_of(table), [data].__iter__))
        slices.append(rows._replace(table=number))
    manifest = manifest._replace(
        runs=tuple(runs),
        generation=manifest.generation + 1,
        next_table=max(
            [manifest.next_table + len(parts), *(i.file // 2 + 1 for i in blobs if not i.is_log)]
        ),
        blobs=blobs,
        first_log=memtables[-1].number + 1,
        has_log=False,
        log_synced_bytes=0,
    )
    return Unflushed(manifest, files, slices)


def _blob_files(
    parts: list[Part], own: dict[int, BlobInfo], sent: dict[int, BlobInfo]
) -> tuple[tuple[BlobInfo, ...], list[SourceFile]]:
    """The store's `own` and the parcels, counted with the slices' pointers; and those parcels."""
    pointed = Counter[int]()
    for part in parts:
        pointed.update(dict(part.rows.pointed))
    made = {info: data for part in parts for info, data in part.parcels.items()}
    known = sent | {info.file: info for info in made}
    parcels = [known[file] for file in pointed if file not in own]
    blobs = [
        i._replace(live_bytes=i.live_bytes + pointed[i.file]) for i in [*own.values(), *parcels]
    ]
    files = [SourceFile(i.name, content_of(i), [made.get(i, b"")].__iter__) for i in parcels]
    return tuple(blobs), files


def _parts_of(rows: Rows, earlier: list[Part], view: View, sent: dict[int, BlobInfo]) -> list[Part]:
    """Slices that hold all of one memtable, oldest first. At most the last is new."""
    parts, first = [], 0
    for part in earlier:
        memtable, start, end, digest, *_ = part.rows
        # After a power cut, or in a copy of the store, other rows may have the same numbers.
        is_next = (memtable, start) == (rows.number, first) and end <= rows.end
        if is_next and rows.digest(start, end) == digest:
            parts.append(part)
            first = end
    if first == rows.end:
        return parts
    run = rows.sorted(first, rows.end)
    staying = _how_many_stay([part.table.data_bytes for part in parts], len(run.block))
    if staying < len(parts):
        first = parts[staying].rows.first
        run = rows.sorted(first, rows.end)
    parcels = [parcel for part in parts for parcel in part.rows.parcels]
    older = [parcel for parcel in parcels if parcel.end <= first]
    values = LoggedValues(view.version, rows.number, rows.sorted, older, sent)
    values.pack(first, rows.end, parcels[len(older) :])
    written = list(_as_table(run, view, values))
    digest, pointed = rows.digest(first, rows.end), tuple(values.pointed.items())
    new = Slice(rows.number, first, rows.end, digest, 0, tuple(values.parcels), pointed)
    return parts[:staying] + [Part(new, table, data, values.files) for table, data in written]


def _how_many_stay(sizes: list[int], new_size: int) -> int:
    """
    >>> _how_many_stay([900, 10, 10], 10), _how_many_stay([900] + [10] * 7, 10)
    (3, 1)
    """
    outgrown = (i for i, size in enumerate(sizes) if sum(sizes[i:]) + new_size >= GROWTH * size)
    return next(outgrown, len(sizes))


def _as_table(run: BlockRun, view: View, values: LoggedValues) -> Iterator[tuple[TableInfo, bytes]]:
    """One table and its bytes, or none if `run` says nothing."""
    settings, memory = view.version.manifest.settings, MemoryFile()
    output = Output(memory, count(1), settings.compression, filters=settings.filters())
    older: list[SortedRun] = [BlockRun(), *view.version.runs]  # the first stands for earlier slices
    for table in write_run(
        output,
        [run],
        older=older,
        bits_per_key=settings.bits_per_key,
        table_bytes=ONE_TABLE,
        values=values,
    ):
        yield table, memory.data.getvalue()
