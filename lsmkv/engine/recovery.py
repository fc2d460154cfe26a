"""Reads a store from its folder: the manifest, the tables that it names, and the logs after it.

This writes nothing, so it serves both a writer after a crash and a reader beside a live writer.
"""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from lsmkv.engine import log
from lsmkv.errors import CorruptionError
from lsmkv.fs import Folder, ReadableFile
from lsmkv.table.block import unpack_block
from lsmkv.table.cache import BlockCache
from lsmkv.table.layout import TableInfo
from lsmkv.table.reader import Table
from lsmkv.tree.manifest import Manifest, find_manifest, numbers_of, read_copies
from lsmkv.tree.memtable import Memtable
from lsmkv.tree.runs import TableRun, open_runs


class Recovered(NamedTuple):
    manifest: Manifest
    copies: dict[str, bytes]
    memtables: list[Memtable]  # newest first; there is at least one
    runs: tuple[TableRun, ...]


def no_store(folder: Folder) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, f"{os.strerror(errno.ENOENT)} (no store)", folder.path)


def recover(folder: Folder, cache: BlockCache, already_open: Iterable[Table] = ()) -> Recovered:
    """The store as it was at one moment. Reads the logs whole, and nothing of the tables."""
    tables = {table.info: table for table in already_open}
    while True:
        manifest, copies = find_manifest(folder)
        if manifest is None:
            raise no_store(folder)
        try:
            _open_tables(folder, manifest, cache, tables)
            logs = open_logs(folder, manifest)
        except CorruptionError:
            if read_copies(folder) == copies:
                raise
        else:
            if read_copies(folder) == copies:  # or else a writer has moved on: start again
                break
    runs = open_runs(manifest.runs, {info.number: tables[info] for info in manifest.tables})
    return Recovered(manifest, copies, replay(folder, manifest, logs)[::-1], runs)


def _open_tables(
    folder: Folder, manifest: Manifest, cache: BlockCache, tables: dict[TableInfo, Table]
) -> None:
    """Bring `tables` up to date. Only new ones cost time, so a reader can catch a busy writer."""
    for info in tables.keys() - manifest.tables:
        del tables[info]
    for info in manifest.tables:
        if info not in tables:
            tables[info] = Table(folder, info, cache)


def open_logs(folder: Folder, manifest: Manifest) -> dict[int, ReadableFile]:
    """The logs that may hold more than the tables do, each at its present length."""
    listed = numbers_of(folder.names(), "wal")
    # A listing can miss a file that is being created, so ask for the one before each by name too.
    wanted = {*listed, *(number - 1 for number in listed), manifest.first_log}
    logs = {}
    for number in sorted(number for number in wanted if number >= manifest.first_log):
        with suppress(FileNotFoundError):
            logs[number] = folder.open(log.log_name(number), immutable=False)
    if manifest.has_log and manifest.first_log not in logs:
        path = folder.path_of(log.log_name(manifest.first_log))
        raise CorruptionError("the file is missing", path)
    return logs


def replay(folder: Folder, manifest: Manifest, logs: dict[int, ReadableFile]) -> list[Memtable]:
    """A memtable for each log, oldest first, up to the first record that is not sound.

    That record is a torn tail, unless something says that it had been synced. Then it is damage,
    and a shorter history would be a wrong answer.
    """
    contents = {number: bytes(file.read(0, file.size)) for number, file in logs.items()}
    marks = [log.synced_up_to(data, number) for number, data in contents.items()]
    synced = max([(manifest.first_log, manifest.log_synced_bytes), *marks])
    memtables = []
    for memtable, sound_bytes, is_whole in _replay_each(folder, manifest.first_log, contents):
        memtables.append(memtable)
        if not is_whole:
            if (memtable.number, sound_bytes) < synced:
                path = folder.path_of(log.log_name(memtable.number))
                there = memtable.number in contents
                reason = "a synced record is not sound" if there else "the file is missing"
                raise CorruptionError(reason, path, sound_bytes)
            break
    return memtables


def _replay_each(
    folder: Folder, number: int, contents: dict[int, bytes]
) -> Iterator[tuple[Memtable, int, bool]]:
    """Each log's memtable, its sound bytes, and whether the next log carries on from there."""
    while True:
        path, data = folder.path_of(log.log_name(number)), contents.get(number, b"")
        memtable, sound_bytes = Memtable(number), 0
        # A write that failed may have left a record. The next log's header cuts it off.
        counted = previous_bytes(folder, number + 1, contents)
        if previous_bytes(folder, number, contents) is not None:
            sound_bytes = _apply_records(memtable, data[:counted], path)
        is_whole = sound_bytes == counted
        if counted is None and number + 1 in contents and sound_bytes == len(data) > 0:
            is_whole = True  # the fault is in the next log's header, and that log is to be named
        yield memtable, sound_bytes, is_whole
        number += 1


def previous_bytes(folder: Folder, number: int, contents: dict[int, bytes]) -> int | None:
    """What the header of log `number` says of the log before it, or None if it is not sound."""
    try:
        found, size = log.read_header(
            contents.get(number, b""), folder.path_of(log.log_name(number))
        )
    except CorruptionError:
        return None
    return size if found == number else None


def _apply_records(memtable: Memtable, data: bytes, path: str) -> int:
    end = log.HEADER_BYTES
    for record in log.read_records(data, memtable.number):
        try:
            if record.kind == log.BATCH:
                memtable.apply(*unpack_block(record.payload), record.end)
            elif record.kind != log.SYNC_MARK:
                raise CorruptionError(f"unknown kind of record {record.kind}")
        except CorruptionError as error:
            raise error._at(path, record.offset) from None
        end = record.end
    return end
