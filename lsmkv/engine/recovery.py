"""Recovery: read the manifest, open the tables that it names, and replay the logs after it.

Every open does this, so there is no separate path for a crash. It writes nothing, and so it also
serves a reader beside a live writer.
"""

import errno
import os
from contextlib import suppress
from typing import NamedTuple

from lsmkv.blobs.format import file_of_log
from lsmkv.errors import CorruptionError
from lsmkv.fs import Folder, ReadableFile
from lsmkv.table.counters import Counters
from lsmkv.version.blob_policy import borrowed_files
from lsmkv.version.manifest import COPIES, Manifest, find_manifest, numbers_of, read_copies
from lsmkv.version.table_files import TableFiles
from lsmkv.version.version import Version, open_runs
from lsmkv.version.version_set import VersionSet
from lsmkv.wal.format import log_name
from lsmkv.wal.reader import replay


class Recovered(NamedTuple):
    version: Version
    logs: dict[int, ReadableFile]  # by number
    copies_agree: bool  # whether both copies of the manifest are there, and equal


class Overtaken(Exception):
    """The manifest has changed, so a record that was just read may point into a newer blob file."""


def reload(versions: VersionSet) -> Recovered:
    """Bring `versions` up to the files, with the version lock held. It reads only what is new."""
    found = recover(versions.files, versions.current)
    versions.adopt(found.version)
    return found


def recover(files: TableFiles, old: Version | None = None) -> Recovered:
    """The store as it was at one moment. It reads what `old` lacks of the logs, and no table."""
    folder = files.folder
    tables = {table.info: table for run in old.runs for table in run.tables} if old else {}
    blobs = old.blobs.files if old else {}
    while True:
        manifest, copies = find_manifest(folder)
        if manifest is None:
            raise no_store(folder)
        # A live writer may replace the manifest, and delete files that the old one names. So open
        # all files first, and start again if the manifest has changed. Open files stay readable.
        try:
            files.open_tables(manifest, tables)
            blobs = files.open_blob_files(manifest, blobs)
            logs = open_logs(folder, manifest)
        except CorruptionError:
            if read_copies(folder) == copies:
                raise
        else:
            if read_copies(folder) == copies:
                break
    # After a commit, an empty memtable is made anew: `Version.after_edit` says why.
    earlier = [m for m in old.memtables if m.sequence or manifest == old.manifest] if old else []
    for memtable in earlier:  # other threads may be reading it
        if memtable.number >= manifest.first_log:  # or else the files that it needs may be gone
            memtable.blobs.newest_files = blobs

    def is_overtaken() -> bool:
        return not folder.is_remote and read_copies(folder) != copies

    def check_manifest() -> None:
        if is_overtaken():
            raise Overtaken

    try:
        memtables = replay(folder, manifest.log_start, logs, earlier, check_manifest)
    except Overtaken:
        return recover(files, old)
    if any(memtable not in earlier for memtable in memtables) and is_overtaken():
        logs_own = {file_of_log(memtable.number) for memtable in memtables}
        if borrowed_files(memtables) - logs_own - blobs.keys():
            return recover(files, old)  # `touch` has logged a pointer into a newer blob file
    runs = open_runs(manifest.runs, tables)
    agree = len(copies) == len(COPIES) and len(set(copies.values())) == 1
    counters = old.counters if old else Counters()
    return Recovered(Version(manifest, memtables[::-1], runs, counters, blobs), logs, agree)


def no_store(folder: Folder) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, f"{os.strerror(errno.ENOENT)} (no store)", folder.path)


def open_logs(folder: Folder, manifest: Manifest) -> dict[int, ReadableFile]:
    """`find_logs`, where it is damage if the one that the manifest names is not among them."""
    logs = find_logs(folder, manifest)
    if manifest.has_log and manifest.first_log not in logs:
        raise CorruptionError("the file is missing", folder.path_of(log_name(manifest.first_log)))
    return logs


def find_logs(folder: Folder, manifest: Manifest) -> dict[int, ReadableFile]:
    """The logs that may hold more than the tables do, each at its present length."""
    listed = numbers_of(folder.names(), "wal")
    # A listing can miss a file that is being created, so ask for the one before each by name too.
    wanted = {*listed, *(number - 1 for number in listed)}
    if manifest.has_log:  # or else do not ask: some hosts answer 403 for what is not there
        wanted.add(manifest.first_log)
    logs = {}
    for number in sorted(number for number in wanted if number >= manifest.first_log):
        with suppress(FileNotFoundError):
            logs[number] = folder.open(log_name(number), immutable=False)
    return logs
