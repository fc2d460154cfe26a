"""`VersionEdit`: one change to the manifest, such as the result of a flush or a compaction."""

from collections.abc import Sequence
from typing import NamedTuple

from lsmkv.blobs.format import BlobInfo
from lsmkv.table.layout import TableInfo
from lsmkv.version import shape as shapes
from lsmkv.version.manifest import Manifest, RunInfo
from lsmkv.version.settings import Settings


class FirstLog(NamedTuple):
    """The oldest log file that recovery must read. All earlier ones are in tables."""

    number: int
    exists: bool
    synced_bytes: int


class VersionEdit(NamedTuple):
    """Put the tables `added` into `level`, in place of `removed`. Any part can be left out."""

    added: Sequence[TableInfo] = ()
    level: int = 0
    removed: Sequence[TableInfo] = ()
    blobs: Sequence[
        BlobInfo
    ] = ()  # new files of large values. Old ones go with their last pointer.
    first_log: FirstLog | None = None
    settings: Settings | None = None
    based_on: Manifest | None = None  # the one from which a flush or a compaction started
    is_ingest: bool = False  # the tables hold new writes, which no memtable has held
    is_by_age: bool = False  # each of them is a run of its own, and they come oldest first
    # For the statistics: bytes that callers gave, and bytes written besides those of `added`.
    ingested_bytes: int = 0
    written_bytes: int = 0
    # For an edit that is an event: see `Event`.
    kind: str = ""
    reason: str = ""

    @property
    def new_numbers(self) -> set[int]:
        """Tables and `.blob` files are numbered together."""
        of_blobs = {info.file // 2 for info in self.blobs if not info.is_log}
        return {table.number for table in self.added} | of_blobs

    def is_overtaken(self, now: Manifest) -> bool:
        """Whether another process has done the same kind of job since this one started."""
        if (then := self.based_on) is None:
            return False
        if self.first_log is not None:
            return now.first_log != then.first_log
        return now.runs[-len(then.runs) :] != then.runs  # flushes only add runs on top

    def applied_to(self, old: Manifest) -> Manifest:
        """The manifest after this change. O(tables)."""
        new_bytes = sum(table.file_bytes for table in self.added if table not in self.removed)
        new_bytes += sum(info.file_bytes for info in self.blobs if not info.is_log)
        log = self.first_log or FirstLog(old.first_log, old.has_log, old.log_synced_bytes)
        return old._replace(
            settings=self.settings or old.settings,
            runs=self._runs_after(old),
            next_table=max([old.next_table, *(number + 1 for number in self.new_numbers)]),
            blobs=(*old.blobs, *self.blobs),
            first_log=log.number,
            has_log=log.exists,
            log_synced_bytes=log.synced_bytes,
            ingested_bytes=old.ingested_bytes + self.ingested_bytes,
            written_bytes=old.written_bytes + self.written_bytes + new_bytes,
        )

    def _runs_after(self, old: Manifest) -> tuple[RunInfo, ...]:
        if self.is_by_age:
            for table in self.added:
                old = old._replace(runs=shapes.edited(old.runs, (), [table], level=0))
            return old.runs
        level = 1 if self.is_ingest and not old.runs else self.level  # it has nothing to merge with
        return shapes.edited(old.runs, {table.number for table in self.removed}, self.added, level)
