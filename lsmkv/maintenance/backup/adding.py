"""Adds a backup to a place that keeps many: send the files that it lacks, add a record, and prune.

A folder is locked meanwhile. Object storage has no lock, so three rules keep attempts apart:

1. An attempt aims at the number after the newest. Its record is a conditional upload, so one
   attempt gets that number, and any other starts again.
2. It uses only files of the newest backup, and files that bear the number that it aims at.
3. So no later backup can need a file that this one lacks, unless that file bears a later number.
   Pruning leaves those alone, and may delete the rest however late it comes.
"""

import errno
import io
import random
import secrets
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import replace

from lsmkv.codec.envelope import wrap
from lsmkv.concurrency.coordinator import Progress
from lsmkv.engine.engine import Engine
from lsmkv.errors import CorruptionError, LockedError
from lsmkv.fs import Folder
from lsmkv.maintenance.backup.files import immutable_files, write_file
from lsmkv.maintenance.backup.following import identities_of, keep_private
from lsmkv.maintenance.backup.place import (
    DRAFT,
    MARK,
    MARK_MAGIC,
    Backup,
    Content,
    Listing,
    Record,
    Stored,
    read_owner,
    record_name,
)
from lsmkv.maintenance.backup.publishing import synced
from lsmkv.maintenance.backup.unflushed import with_unflushed_rows
from lsmkv.maintenance.meter import Meter, no_meter
from lsmkv.remote.folder import RemoteFolder
from lsmkv.runs.writer import no_progress
from lsmkv.version.manifest import LOCK
from lsmkv.version.settings import check_number

ATTEMPTS, PAUSE_SECONDS = 30, 0.02


def add_backup(
    engine: Engine, folder: Folder, keep: int, meter: Meter = no_meter, refresh: bool = False
) -> Backup:
    """Add the present moment of an open store. It takes no lock there, so writes go on.

    With `refresh`, the moment is later than that of any backup before it, also for a reader.
    """
    check_number("keep", keep, 1, 10**9, whole=True)
    engine.status.check_readable()
    with closing(synced(folder)) as folder, _turn_at(folder, engine.folder):
        for attempt in range(ATTEMPTS):
            before = _list_destination(folder)
            if before.numbers:  # with its base pruned under it, an attempt would send everything
                before = before.settled()
            if refresh:
                engine.refresh()
            _require_owner(before, identities_of(engine.folder))
            before = _mended(before)
            record = _send_files(engine, before, keep, meter)
            # Read now: until our record is there, nobody can have pruned this one.
            oldest = before.sound_record(record.oldest)
            if after := _commit(folder, record):
                _prune(after, record, [oldest, before.sound_record(before.highest), record])
                return record.summary()
            time.sleep(random.uniform(0, PAUSE_SECONDS * attempt))
    raise LockedError(f"other backups to {folder.path} came first {ATTEMPTS} times: run only one")


def _turn_at(folder: Folder, source: Folder) -> AbstractContextManager[object]:
    if folder.is_remote:
        return nullcontext()
    _list_destination(folder)  # before the lock, which would leave a file among a stranger's
    keep_private(folder, source)
    folder.make()
    return closing(folder.lock(LOCK, None))


def _list_destination(folder: Folder) -> Listing:
    with suppress(NotADirectoryError):
        try:
            listing = Listing(folder, folder.sizes())
        except FileNotFoundError:
            listing = Listing(folder, {})
        if listing.is_place or listing.sizes.keys() <= {LOCK}:
            return listing
    reason = "the destination must be new, empty, or a place of backups that were made with keep"
    raise FileExistsError(errno.EEXIST, reason, folder.path)


def _require_owner(listing: Listing, identities: list[bytes]) -> None:
    """Claim a place that is nobody's, and refuse one that is another store's."""
    folder, mark = listing.folder, wrap(MARK_MAGIC, identities[0])
    if isinstance(folder, RemoteFolder):
        if MARK not in listing.sizes or not listing.numbers:
            folder.make()
            folder.mark(MARK, mark)
    elif MARK not in listing.sizes:
        _put(folder, MARK, [mark])
        folder.sync()
    advice = f"if this store is to take over those backups, and prune them, delete {MARK} there"
    try:
        owner = read_owner(folder)
    except CorruptionError as error:
        if listing.numbers:
            raise CorruptionError(f"{error.reason}; {advice}", error.path) from None
        owner = None  # the first attempt was killed as it sent this
    if owner is not None and owner not in identities:
        reason = f"it holds the backups of another store: choose a new place, or {advice}"
        raise FileExistsError(errno.EEXIST, reason, folder.path)
    if owner != identities[0]:  # or the store was known by its path, which another may come to have
        _put(folder, MARK, [mark])


def _mended(listing: Listing) -> Listing:
    """Make a record whose upload was cut short a repeat of the one before it.

    To delete it and use its number would let a slow attempt delete the record of a faster one.
    """
    if listing.highest == listing.newest + 1 and (base := listing.sound_record(listing.newest)):
        repeat = replace(base, number=listing.highest)
        _put(listing.folder, record_name(repeat.number), [repeat.encode()])
        return Listing(listing.folder, listing.sizes)
    return listing


def _send_files(engine: Engine, listing: Listing, keep: int, meter: Meter) -> Record:
    """Take the moment, and send what the place lacks of it. Returns its record."""
    number, base = listing.highest + 1, listing.sound_record(listing.highest)
    present, view = _usable(listing, base), engine.view()
    manifest, files, slices = with_unflushed_rows(view, base, set(present))
    files += immutable_files(view)
    lacking = {file.content: file for file in files if file.content not in present}
    # A lost file gets its old name, which mends the older backups too. Not at a URL, where an
    # upload that is cut short could replace another attempt's whole one.
    named = base.files.values() if base and not listing.folder.is_remote else ()
    old_names = {file.content: file for file in named}
    with meter(sum(content.size for content in lacking)) as progress:

        def report(done_bytes: int) -> None:
            engine.status.check_readable()
            progress(done_bytes)

        for content, file in lacking.items():
            new_name = Stored(number, secrets.token_hex(4), content)
            present[content] = old_names.get(content, new_name)
            _put(listing.folder, present[content].name, file.chunks(), report)
    oldest = max(number - keep + 1, listing.kept().start) if listing.newest else number
    stored = {file.name: present[file.content] for file in files}
    return Record(number, oldest, view.now, manifest, stored, slices)


def _usable(listing: Listing, base: Record | None) -> dict[Content, Stored]:
    """The files of the newest backup, and those that an unfinished attempt at the next has sent."""
    of_base = set(base.files.values() if base else ())
    return {
        file.content: file
        for file in listing.stored()
        if file in of_base or file.since == listing.highest + 1
        if listing.sizes[file.name] == file.content.size
    }


def _put(
    folder: Folder, name: str, chunks: Iterable[bytes], progress: Progress = no_progress
) -> None:
    """The file gets its name only when it is whole."""
    if isinstance(folder, RemoteFolder):
        data = io.BytesIO()
        data.writelines(chunks)
        folder.upload(name, data.getvalue())
        progress(data.tell())
    else:
        write_file(folder, DRAFT, chunks, progress)
        folder.rename(DRAFT, name)


def _commit(folder: Folder, record: Record) -> Listing | None:
    """Make it the newest backup. Returns what is there then, or None if another came first."""
    name = record_name(record.number)
    if isinstance(folder, RemoteFolder):
        try:
            folder.create_once(name, record.encode())
        except FileExistsError:
            return None
    else:
        folder.sync()  # the files that it names must have their names first
        _put(folder, name, [record.encode()])
        folder.sync()
    after = Listing(folder, folder.sizes())
    if after.highest == record.number:
        return after
    # A slow attempt finds its number free if the backup that had it is pruned already.
    after = after.settled(record.number)
    return after if record.number in after.kept() else None


def _prune(listing: Listing, new: Record, known: list[Record | None]) -> None:
    """Delete what no kept backup needs. It reads no more records, however many are kept.

    The backups that use a file follow one another, from the one that it was sent for. So it is
    needed only if that one has it, or, once that one is pruned, if the oldest that is kept has it.
    """
    files = {record.number: set(record.files.values()) for record in known if record}
    garbage = [record_name(number) for number in listing.numbers if number < new.oldest]
    for file in listing.stored():
        first_user = files.get(max(file.since, new.oldest))
        if first_user is not None and file not in first_user and file not in files[new.number]:
            garbage.append(file.name)
    for name in garbage:
        try:
            listing.folder.remove(name)
        except FileNotFoundError:
            pass
        except OSError as error:
            # Windows deletes no file that a reader has open. A later backup will.
            if listing.folder.is_remote or not isinstance(error, PermissionError):
                reason = f"{error.strerror}; backup {new.number} is made, but pruning failed"
                raise OSError(error.errno, reason, error.filename) from None
