"""The tables and blob files of a store: it numbers new ones, opens them, and finds garbage."""

from collections.abc import Iterable
from contextlib import suppress

from lsmkv.blobs.format import blob_name
from lsmkv.blobs.reader import BlobFile, open_blob_file
from lsmkv.concurrency.coordinator import Coordinator
from lsmkv.fs import Folder
from lsmkv.table.cache import BlockCache
from lsmkv.table.filters.user import UserFilter
from lsmkv.table.layout import TableInfo, table_name
from lsmkv.table.reader import SSTable
from lsmkv.version.blob_policy import recounted
from lsmkv.version.manifest import DRAFT, Manifest, numbers_of
from lsmkv.version.version import Version, open_runs
from lsmkv.wal.format import log_name


class TableFiles:
    """For a caller that holds the manifest lock."""

    def __init__(
        self,
        folder: Folder,
        cache: BlockCache,
        coordinator: Coordinator,
        user_filter: UserFilter | None = None,
    ) -> None:
        self.folder, self._cache, self.user_filter = folder, cache, user_filter
        self._coordinator = coordinator
        self._last_number = 0
        self._reserved: set[int] = set()  # tables that are being written, and so are no garbage
        self.garbage_in_use: set[str] = set()  # Windows deletes no file that anyone has open

    def open_tables(self, manifest: Manifest, tables: dict[TableInfo, SSTable]) -> None:
        """Make `tables` those of `manifest`. Only the ones that are not there yet cost time."""
        for info in tables.keys() - manifest.tables:
            del tables[info]
        for info in manifest.tables:
            if info not in tables:
                tables[info] = SSTable(self.folder, info, self._cache, self.user_filter)

    def open_blob_files(self, manifest: Manifest, old: dict[int, BlobFile]) -> dict[int, BlobFile]:
        """An `old` one is known by its path: between backups, a number may pass to another file."""
        by_path, folder = {blob.file.path: blob for blob in old.values()}, self.folder
        return {
            i.file: by_path.get(folder.path_of(i.name)) or open_blob_file(folder, i, self._cache)
            for i in manifest.blobs
        }

    def open_version(self, manifest: Manifest, old: Version) -> Version:
        """`old` with the files of `manifest`, whose blob files are first brought up to date."""
        before = {table.info: table for run in old.runs for table in run.tables}
        self.open_tables(manifest, tables := dict(before))
        if manifest.blobs:
            went = [table for info, table in before.items() if info not in tables]
            came = [table for info, table in tables.items() if info not in before]
            unflushed = [m for m in old.memtables if m.number >= manifest.first_log]
            manifest = manifest._replace(blobs=recounted(manifest.blobs, went, came, unflushed))
        runs, blobs = (
            open_runs(manifest.runs, tables),
            self.open_blob_files(manifest, old.blobs.files),
        )
        return Version(manifest, old.memtables, runs, old.counters, blobs)

    def reserve_number(self, manifest: Manifest, mine: set[int]) -> int:
        """A number that no table has had. It is added to `mine`, for `release_numbers`."""
        names = [] if self._last_number else self.folder.names()
        on_disk = [*numbers_of(names, "sst"), *numbers_of(names, "blob")]
        last = max(self._last_number, manifest.next_table - 1, *on_disk)
        number = self._last_number = self._coordinator.begin_table(last + 1)
        mine.add(number)
        self._reserved.add(number)
        return number

    def release_numbers(self, numbers: set[int] | None = None) -> list[str]:
        """End these reservations, or all. Returns the names that those files may have."""
        ended = {number for number in self._reserved if numbers is None or number in numbers}
        self._reserved -= ended
        if not self._reserved:
            self._coordinator.end_tables()
        return [name for number in sorted(ended) for name in _names_of(number)]

    def forget_numbers(self) -> None:
        self._reserved = set()

    def remove_garbage(self, manifest: Manifest, replaced: Manifest | None = None) -> None:
        """Delete the files that only the `replaced` manifest had, and any other garbage."""
        self.remove(sorted(replaced.file_names - manifest.file_names) if replaced else ())
        with suppress(OSError):  # that only wastes space, and the next commit tries again
            self.remove(self.garbage(manifest))

    def garbage(self, manifest: Manifest) -> list[str]:
        """Our own files that nothing needs. Files of other programs are never among them."""
        names = self.folder.names()
        needed = manifest.file_names.union(*map(_names_of, self._reserved))
        ours = [log_name(n) for n in numbers_of(names, "wal") if n < manifest.first_log]
        if not self._coordinator.others_are_writing_tables():
            ours += map(table_name, numbers_of(names, "sst"))
            ours += map(blob_name, numbers_of(names, "blob"))
        return [name for name in [*ours, *{DRAFT} & set(names)] if name not in needed]

    def remove(self, names: Iterable[str]) -> None:
        """A file that cannot be deleted now is garbage, and is found again later."""
        for name in names:
            try:
                self.folder.remove(name)
            except OSError as error:
                if isinstance(error, PermissionError):
                    self.garbage_in_use.add(name)

    def remove_garbage_that_was_in_use(self, manifest: Manifest) -> None:
        """Only what was tried before: `manifest` may be too new to be sure that it is durable."""
        tried, self.garbage_in_use = self.garbage_in_use, set()
        with suppress(OSError):
            self.remove(name for name in self.garbage(manifest) if name in tried)


def _names_of(number: int) -> tuple[str, str]:
    return table_name(number), blob_name(number)
