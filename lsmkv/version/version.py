"""`Version`: the memtables and the tables that make up the store between two changes of its shape.

A version never changes, except that its newest memtable takes writes. A flush or a compaction makes
a new one. So a reader takes no lock: it picks up the current version, which keeps its files open.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from lsmkv._lazy import lazy
from lsmkv._twins import hot_methods
from lsmkv.blobs.reader import BlobFile, Blobs
from lsmkv.memtable.memtable import Memtable
from lsmkv.runs.run import TableRun
from lsmkv.table.counters import Counters
from lsmkv.table.layout import TableInfo
from lsmkv.table.reader import SSTable
from lsmkv.version.manifest import Manifest, RunInfo


@hot_methods
class Version:
    """`memtables` and `runs` are newest first. `runs` are the manifest's tables, open."""

    def __init__(
        self,
        manifest: Manifest,
        memtables: Sequence[Memtable],
        runs: Sequence[TableRun],
        counters: Counters,
        blob_files: dict[int, BlobFile] | None = None,
    ) -> None:
        self.manifest, self.counters = manifest, counters
        self.memtables, self.runs = tuple(memtables), tuple(runs)
        self.memtable, self.frozen = self.memtables[0], self.memtables[1:]
        self.blobs = Blobs({} if blob_files is None else blob_files, self.memtables)
        self.gaps: list[Any] = []  # a cache for scans: see read/gaps.py
        self.fronts: dict[bytes, Any] = {}  # and for pops: see read/front.py

    def with_memtables(self, memtables: Sequence[Memtable]) -> Version:
        return Version(self.manifest, memtables, self.runs, self.counters, self.blobs.files)

    def after_edit(self, edited: Version, is_ingest: bool) -> Version:
        """The version with the files of `edited`, less the memtables that it has in tables."""
        manifest = edited.manifest
        unflushed = [memtable for memtable in self.frozen if memtable.number >= manifest.first_log]
        # A reader that holds this version must not see a write that follows a bulk load, as it
        # lacks the load. The memtable is empty at that time, so a new one can take its place.
        newest = self.memtable
        newest = Memtable(newest.number, newest.log_bytes) if is_ingest else newest
        return edited.with_memtables([newest, *unflushed])

    def runs_for(self, runs: Sequence[RunInfo]) -> tuple[TableRun, ...]:
        """Some of this version's tables, as runs that can be read."""
        return open_runs(runs, {table.info: table for run in self.runs for table in run.tables})

    @lazy
    def has_range_tombstones(self) -> bool:
        return any(table.range_tombstones for table in self.manifest.tables)

    @lazy
    def prefix_lengths(self) -> set[int]:
        """Those of the tables' prefix filters."""
        return {table.prefix_length for table in self.manifest.tables} - {0}

    @lazy
    def mean_entry_bytes(self) -> float:
        """In the table where it is greatest."""
        return max((t.data_bytes / max(t.entries, 1) for t in self.manifest.tables), default=0)


def open_runs(runs: Iterable[RunInfo], tables: Mapping[TableInfo, SSTable]) -> tuple[TableRun, ...]:
    """The runs that a manifest describes, made of `tables`, which are open."""
    return tuple(TableRun([tables[info] for info in run.tables], run.level) for run in runs)
