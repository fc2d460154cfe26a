"""`BackupFolder`: shows one backup as the folder of an ordinary store that has no log.

So the engine knows nothing of backups. A reader that refreshes reads the manifest again, as it does
beside a live writer. Here that read looks for a newer backup.
"""

from __future__ import annotations

import errno
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple, NoReturn, TypeVar
from weakref import WeakValueDictionary

from lsmkv import location
from lsmkv.codec.hashing import checksum
from lsmkv.errors import CorruptionError, Error, FormatError, PrunedError, ReadOnlyError
from lsmkv.fs import Folder, ReadableFile
from lsmkv.maintenance.backup.identity import identities
from lsmkv.maintenance.backup.place import (
    Backup,
    Listing,
    Record,
    Stored,
    list_place,
    read_owner,
)
from lsmkv.maintenance.backup.publishing import LOWEST_NUMBER, synced
from lsmkv.remote.folder import RemoteFile, RemoteFolder, Span
from lsmkv.table.layout import TableInfo
from lsmkv.version.manifest import COPIES, RunInfo, encode_manifest

T = TypeVar("T")


def backups(
    path: str | os.PathLike[str], *, storage_options: Mapping[str, Any] | None = None
) -> list[Backup]:
    """The backups that `backup(path, keep=n)` has kept, oldest first. It reads a record for each.

    One whose record is damaged is left out, and `verify` names it.
    """
    with closing(location.open_folder(path, storage_options=storage_options)) as folder:
        listing = list_place(folder)
        return [record.summary() for record in map(listing.sound_record, listing.kept()) if record]


class Shown(NamedTuple):
    """A backup as the engine sees it."""

    record: Record
    manifest: bytes
    files: dict[str, Stored]

    @classmethod
    def as_it_was(cls, record: Record) -> Shown:
        return cls(record, encode_manifest(record.manifest), record.files)

    @classmethod
    def renumbered(cls, record: Record) -> Shown:
        """Each table is numbered after its file at the place.

        The engine takes a name to mean one table for ever, and keeps its cache by that. From one
        backup to the next, a number of the source's may pass to another table. A blob file keeps
        its number, which is in the pointers. The engine tells those apart by their paths.
        """
        files, uses = dict(record.files), Counter[Stored]()

        def renumber(table: TableInfo) -> TableInfo:
            file = files.pop(table.name)
            uses[file] += 1  # two tables of a store can be equal
            number = checksum(file.name.encode(), uses[file]) % (80 * LOWEST_NUMBER)
            table = table._replace(number=LOWEST_NUMBER + number)
            files[table.name] = file
            return table

        runs = [
            RunInfo(run.level, tuple(map(renumber, run.tables))) for run in record.manifest.runs
        ]
        next_table = max((table.number for run in runs for table in run.tables), default=0) + 1
        manifest = record.manifest._replace(runs=tuple(runs), next_table=next_table)
        return cls(record, encode_manifest(manifest), files)


class BackupFile(RemoteFile):
    def __init__(self, folder: BackupFolder, name: str, size: int, stored: Stored) -> None:
        super().__init__(folder, name, size)
        self.stored = stored


class BackupFolder(Folder):
    """Shows a backup of the listed place. If it `follows`, it goes on to each newer one."""

    def __init__(self, listing: Listing, shown: Shown, follows: bool = False) -> None:
        self.place, self.is_remote = listing.folder, listing.folder.is_remote
        super().__init__(self.place.path, self.place.mapped)
        self.shown, self._sizes, self._follows = shown, listing.sizes, follows
        # Snapshots and scans hold tables of backups that are no longer shown.
        self._open_files: WeakValueDictionary[str, BackupFile] = WeakValueDictionary()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_open_files": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _open_files=WeakValueDictionary())

    def path_of(self, name: str) -> str:
        file = self.shown.files.get(name)
        return self.place.path_of(file.name if file else name)

    def traffic(self) -> tuple[int, int]:
        return self.place.traffic()

    def close(self) -> None:
        self.place.close()

    def names(self) -> list[str]:
        return [*COPIES, *self.shown.files]

    def read(self, name: str) -> bytes:
        if name not in COPIES:
            raise self._missing(name)
        if self._follows and name == COPIES[0]:
            self._move_on()
        return self.shown.manifest

    def _move_on(self) -> None:
        """One listing, and one read if that shows a change."""
        try:
            listing, current = Listing(self.place, self.place.sizes()), self.shown.record
        except FileNotFoundError:
            raise self._emptied() from None
        if listing.sizes == self._sizes:
            return
        listing = listing.settled(current.number)
        if listing.newest < current.number and _is_still_there(listing, current):
            return  # the listing is out of date
        if not listing.newest:
            raise self._emptied()
        if (newest := listing.record(listing.newest)) != current:
            self.shown = Shown.renumbered(newest)
        self._sizes = listing.sizes

    def open(self, name: str, *, immutable: bool = True) -> ReadableFile:
        if (stored := self.shown.files.get(name)) is None:
            raise self._missing(name)
        try:
            if not self.is_remote:
                return self.place.open(stored.name)
            size = self._sizes.get(stored.name) or self.place.open(stored.name).size
        except FileNotFoundError:
            # To a follower the engine does as beside a writer: it reads the manifest again.
            if not self._follows and self._is_pruned(stored):
                raise self._pruned() from None
            raise
        if stored.content.suffix != "sst":  # in another backup, its name may be another file's
            name = stored.name
        return self._open_files.setdefault(name, BackupFile(self, name, size, stored))

    def fetch(self, spans: Sequence[Span]) -> list[bytes | memoryview]:
        """What a `RemoteFile` asks of its folder."""
        assert isinstance(self.place, RemoteFolder)
        files = {name: self._open_files[name].stored for name, _, _ in spans}
        try:
            return self.place.fetch([(files[name].name, start, end) for name, start, end in spans])
        except FileNotFoundError as error:
            if any(self._is_pruned(file) for file in files.values() if file.name in str(error)):
                raise self._pruned() from None
            raise CorruptionError("the file is missing", error.filename) from None

    def _is_pruned(self, file: Stored) -> bool:
        """For a file that is gone. If a kept backup needs it, that is damage."""
        record = self.shown.record
        with suppress(FileNotFoundError):
            if file in record.files.values():
                return record.number not in list_place(self.place).kept()
        return True

    def _pruned(self) -> PrunedError:
        cure = "call refresh()" if self._follows else "open a newer one, as refresh() stays on it"
        return PrunedError(
            f"the backup that was being read at {self.path} has been pruned: {cure}, and read "
            "again. A larger keep gives readers more time"
        )

    def _emptied(self) -> Error:
        return Error(f"the backups at {self.path} have all been deleted")

    def _missing(self, name: str) -> FileNotFoundError:
        return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.path_of(name))


def _is_still_there(listing: Listing, record: Record) -> bool:
    with suppress(FileNotFoundError):
        return listing.record(record.number) == record
    return False


def chosen_record(listing: Listing, number: int | None) -> Record:
    """That of backup `number`, or of the newest. Damage there never leads to an older one."""
    kept = listing.kept()
    if not kept:
        raise no_backup_yet(listing.folder)
    if number is not None and number not in kept:
        reason = f"there is no backup {number}: those from {kept[0]} to {kept[-1]} are kept"
        raise FileNotFoundError(errno.ENOENT, reason, listing.folder.path)
    try:
        return listing.record(number or listing.newest)
    except CorruptionError as error:
        reason = f"{error.reason}; other backups there may be sound, and open by their numbers"
        raise CorruptionError(reason, error.path, error.offset) from None


def no_backup_yet(place: Folder) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, "no backup is finished yet", place.path)


def backup_folder(listing: Listing, number: int | None = None) -> BackupFolder:
    """Backup `number`, or else whichever is the newest."""
    return BackupFolder(listing, Shown.renumbered(chosen_record(listing, number)), number is None)


def store_or_place(
    folder: Folder, of_store: Callable[[Folder], T], of_place: Callable[[Listing], T]
) -> T:
    """Call whichever fits. A store is tried first, so that it pays nothing for the question."""
    try:
        return of_store(folder)
    except FormatError:
        if (listing := place_listing(folder)) is None:
            raise
    return of_place(listing)


def store_or_newest(folder: Folder, use: Callable[[Folder], T]) -> T:
    """`use` the store in `folder`, or the newest of the backups there."""
    return store_or_place(folder, use, lambda listing: use(backup_folder(listing)))


def place_listing(folder: Folder) -> Listing | None:
    with suppress(FileNotFoundError):
        return list_place(folder)
    return None


def refuse_writer(listing: Listing) -> NoReturn:
    raise ReadOnlyError(
        f"{listing.folder.path} holds backups, which can only be read: open it with readonly=True, "
        "or restore one to a new folder with `lsmkv backup PATH NEW --from NUMBER`"
    )


def identities_of(source: Folder) -> list[bytes]:
    """A backup is of the store that its place belongs to."""
    if not isinstance(source, BackupFolder):
        return identities(synced(source))
    with suppress(FileNotFoundError, CorruptionError):  # that must not stop a restore
        return [read_owner(source.place)]
    return identities(source.place)


def keep_private(destination: Folder, source: Folder) -> None:
    """`keep_as_private_as`, also where the source is a backup, or behind a file:// URL."""
    on_disk = source.place if isinstance(source, BackupFolder) else source
    destination.keep_as_private_as(synced(on_disk))
