"""Changes which tables make up the store: first in the manifest, then for readers.

A file is deleted only after a manifest that does not need it has been written without error.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from typing import Any

from lsmkv.compaction.output import Output, no_progress
from lsmkv.engine.log import log_name
from lsmkv.fs import Folder, Lock
from lsmkv.table.cache import BlockCache
from lsmkv.table.layout import TableInfo, table_name
from lsmkv.table.reader import Table
from lsmkv.tree import shape as shapes
from lsmkv.tree.manifest import DRAFT, Manifest, numbers_of, write_manifest
from lsmkv.tree.runs import TableRun, open_runs
from lsmkv.tree.view import Present


class Catalog:
    def __init__(
        self, folder: Folder, cache: BlockCache, present: Present, manifest: Manifest, claim: Lock
    ) -> None:
        self._claim = claim  # the folder's lock: not collected while any thread can change a file
        self.folder, self.cache, self.present = folder, cache, present
        self.lock = threading.RLock()
        self.manifest = manifest
        self.in_doubt = False  # whether the files may hold another manifest than `self.manifest`
        self._tables = {t.info.number: t for run in present.state.runs for t in run.tables}
        self._generations = count(manifest.generation + 1)
        on_disk = numbers_of(folder.names(), "sst")
        self._numbers = count(max([manifest.next_table - 1, *on_disk]) + 1)
        self._unfinished: set[int] = set()  # tables that no manifest names, and are not garbage

    def seal(self, refusal: Any) -> None:
        """Touch no file from now on: the store may belong to another writer."""
        self.folder, self._tables, self.in_doubt = refusal, {}, True

    def runs_for(self, shape: shapes.Shape) -> tuple[TableRun, ...]:
        return open_runs(shape, self._tables)

    def open_table(self, info: TableInfo) -> Table:
        return Table(self.folder, info, self.cache)

    @contextmanager
    def new_tables(self, progress: Callable[[int], object] = no_progress) -> Iterator[Output]:
        """A place to write tables. Those that are not installed by the end are deleted."""
        taken: list[int] = []

        def next_number() -> int:
            taken.append(next(self._numbers))
            self._unfinished.add(taken[-1])
            return taken[-1]

        try:
            compression = self.manifest.settings.compression
            yield Output(self.folder, iter(next_number, None), compression, progress)
        finally:
            with self.lock:
                self._unfinished.difference_update(taken)
                if not self.in_doubt:
                    self._remove([table_name(n) for n in taken if n not in self._tables])

    def install(
        self,
        added: Sequence[TableInfo],
        level: int,
        removed: Sequence[TableInfo] = (),
        *,
        ingested_bytes: int = 0,
        written_bytes: int = 0,
        **changes: Any,
    ) -> None:
        """Put `added` in `level` in place of `removed`. The byte counts are for the statistics."""
        with self.lock:
            old = self.manifest
            shape = shapes.edited(old.runs, {table.number for table in removed}, added, level)
            written_bytes += sum(table.file_bytes for table in added if table not in removed)
            self.commit(
                runs=shape,
                ingested_bytes=old.ingested_bytes + ingested_bytes,
                written_bytes=old.written_bytes + written_bytes,
                **changes,
            )

    def commit(self, **changes: Any) -> None:
        """Change fields of the manifest durably, show the result, and delete what it leaves out."""
        with self.lock:
            manifest = replace(self.manifest, generation=next(self._generations), **changes)
            tables = {
                info.number: self._tables.get(info.number) or self.open_table(info)
                for info in manifest.tables
            }
            manifest = replace(manifest, next_table=max([manifest.next_table - 1, *tables]) + 1)
            try:
                write_manifest(self.folder, manifest)
                self._show(manifest, tables)
            except BaseException:
                self.in_doubt = True  # a rename can take effect and then report failure
                raise
            self.in_doubt = False
            with suppress(OSError):  # the change is made. The next commit will try this again.
                self._remove(self.garbage())

    def settle(self) -> None:
        """After a commit that failed, bring the files back to the manifest that readers see."""
        if self.in_doubt:
            self.commit()

    def _show(self, manifest: Manifest, tables: dict[int, Table]) -> None:
        runs = open_runs(manifest.runs, tables)
        with self.present.lock:
            newest, *frozen = self.present.state.memtables
            unflushed = [memtable for memtable in frozen if memtable.number >= manifest.first_log]
            state = self.present.state.with_parts([newest, *unflushed], runs)
            # No call lies between these, so Ctrl-C cannot part them.
            self.present.state, self.manifest, self._tables = state, manifest, tables

    def garbage(self) -> list[str]:
        """Our own files that nothing needs. A stranger's files are never among them."""
        names = self.folder.names()
        needed = self._tables.keys() | self._unfinished
        return [
            *(table_name(n) for n in numbers_of(names, "sst") if n not in needed),
            *(log_name(n) for n in numbers_of(names, "wal") if n < self.manifest.first_log),
            *({DRAFT} & set(names)),
        ]

    def _remove(self, names: list[str]) -> None:
        for name in names:
            with suppress(OSError):
                self.folder.remove(name)
