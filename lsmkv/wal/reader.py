"""Replays log files into memtables, up to the first record that is not sound.

Such a record is a torn tail: a write that a crash cut short, and that was never promised. But if
something says that it had been synced, it is damage, and a shorter history would be a wrong answer.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import count

from lsmkv._twins import twin
from lsmkv.codec.hashing import Buffer
from lsmkv.codec.pointers import FIELDS
from lsmkv.errors import CorruptionError
from lsmkv.fs import Folder, ReadableFile
from lsmkv.memtable.memtable import Memtable
from lsmkv.table.block import unpack_block
from lsmkv.wal import format as log_format
from lsmkv.wal.format import HEADER_BYTES, Position, log_name

Logs = Mapping[int, ReadableFile]  # by number
Check = Callable[[], None] | None  # may raise, between reading some records and applying them

CHUNK_BYTES = 256 << 10  # a log is read in parts of this size, to bound memory
CHUNK_GROWTH = 32


def replay(
    folder: Folder,
    start: Position,
    logs: Logs,
    earlier: Sequence[Memtable] = (),
    check: Check = None,
) -> list[Memtable]:
    """A memtable for each log file from `start` on, oldest first. `start` is known to be synced.

    It goes on where each of the `earlier` memtables ends, and so costs O(bytes that are new).
    `check` is for those alone, as other threads see each of their rows at once.
    """
    memtables = _read(start.number, logs, earlier, check)
    synced = max(start, _last_mark_after(_end_of(memtables), logs))
    if _end_of(memtables) < synced:
        # Look again: a live writer may have made that mark just now, after records that were not
        # there at the first look.
        memtables = _read(start.number, logs, memtables, check)
    if _end_of(memtables) < synced:
        raise _damage_at(folder, _end_of(memtables), logs)
    return memtables


def _end_of(memtables: list[Memtable]) -> Position:
    return Position(memtables[-1].number, memtables[-1].log_bytes)


def _read(first: int, logs: Logs, earlier: Sequence[Memtable], check: Check) -> list[Memtable]:
    """The memtables, up to the first record that is not sound."""
    known, memtables = {m.number: m for m in earlier if m.is_whole}, []
    for number in count(first):
        # The next file's header says how much of this one counts: a failed write does not.
        counted = previous_bytes(logs.get(number + 1), number + 1)
        memtable = _memtable_for(number, logs.get(number), counted, known.get(number))
        if memtable.has_log and (file := logs.get(number)):
            end = file.size if counted is None else min(counted, file.size)
            replay_new_records(memtable, file, end, check if memtable in earlier else None)
        memtables.append(memtable)
        # Either no file follows, or this one ends in a torn tail and so the next cannot count.
        if counted is None or memtable.log_bytes != counted:
            break
    return memtables


def _memtable_for(
    number: int, file: ReadableFile | None, counted: int | None, known: Memtable | None
) -> Memtable:
    """The `known` one, unless it has a write that no longer counts, or its file has changed."""
    if known is not None and known.sequence and (counted is None or known.log_bytes <= counted):
        return known
    log_bytes = 0 if previous_bytes(file, number) is None else HEADER_BYTES
    return known if known and known.log_bytes == log_bytes else Memtable(number, log_bytes)


def _damage_at(folder: Folder, end: Position, logs: Logs) -> CorruptionError:
    file, following = logs.get(end.number), logs.get(end.number + 1)
    is_whole = file is not None and end.offset > 0 and _only_zeros_from(end.offset, file)
    if is_whole and following and previous_bytes(following, end.number + 1) is None:
        end = Position(end.number + 1, 0)  # the damage is in the next file's header
    reason = "a synced record is not sound" if end.number in logs else "the file is missing"
    return CorruptionError(reason, folder.path_of(log_name(end.number)), end.offset)


def _only_zeros_from(offset: int, file: ReadableFile) -> bool:
    return offset <= file.size and not bytes(file.read(offset, file.size)).strip(b"\0")


def previous_bytes(file: ReadableFile | None, number: int) -> int | None:
    """What the header of log `number` says of the log before it, or None if it is not sound."""
    if file is None:
        return None
    try:
        found, size = log_format.read_header(file.read(0, min(HEADER_BYTES, file.size)), file.path)
    except CorruptionError:
        return None
    return size if found == number else None


def replay_new_records(
    memtable: Memtable, file: ReadableFile, end: int, check: Check = None, first_bytes: int = 0
) -> None:
    """Apply the sound records that follow `memtable`'s in its log, up to the offset `end`.

    With `first_bytes`, the reads start at that size and grow. That suits a log with little in it
    that is new, as zeros may follow up to `end`.
    """
    memtable.blobs.log = memtable.blobs.log or file  # before any pointer into it can be seen
    try:
        _replay_in_chunks(memtable, file, end, check, first_bytes)
    finally:
        if not memtable.blobs.record_bytes:
            memtable.blobs.log = None


def _replay_in_chunks(
    memtable: Memtable, file: ReadableFile, end: int, check: Check, first_bytes: int
) -> None:
    needed = log_format.RECORD_HEAD_BYTES  # for the next record, as far as is known
    most = max(CHUNK_BYTES, file.read_ahead_bytes)
    chunk = first_bytes or most
    while (start := memtable.log_bytes) + needed <= end:
        data = file.read(start, min(start + max(needed, chunk), end))
        if check:
            check()
        apply_records(memtable, data, file.path)
        rest = memoryview(data)[memtable.log_bytes - start :]
        if (needed := log_format.record_bytes(rest)) <= len(rest):
            return  # the next record is all there, and is not sound
        chunk = min(CHUNK_GROWTH * chunk, most)


@twin
def apply_records(memtable: Memtable, data: Buffer, path: str) -> None:
    """Apply the sound records that `data` starts with. It is the log from `memtable`'s end on."""
    for record in log_format.read_records(data, memtable.number, memtable.log_bytes):
        try:
            if record.kind == log_format.BATCH:
                memtable.apply(*unpack_block(record.payload), record.end)
            elif record.kind == log_format.SYNC_MARK:
                memtable.apply([], [], record.end)
            elif (
                record.kind == log_format.BLOB
            ):  # it stays in the log, and a later row points to it
                memtable.blobs.record_bytes += record.end - record.offset
                memtable.blobs.put_bytes += (
                    int.from_bytes(record.payload[:4], "little") - FIELDS.size
                )
                memtable.apply([], [], record.end)
            else:
                raise CorruptionError(f"unknown kind of record {record.kind}")
        except CorruptionError as error:
            raise error._at(path, record.offset) from None


def _last_mark_after(end: Position, logs: Logs) -> Position:
    """The furthest sync that is marked past `end`. A mark before `end` cannot reach beyond it."""
    marks = [Position(0, 0)]
    for number, file in logs.items():
        start = end.offset if number == end.number else 0
        if number >= end.number and start < file.size:
            data = bytes(file.read(start, file.size))
            for about in {end.number, *(n for n in logs if end.number < n <= number)}:
                marks.append(log_format.last_mark(data, number, start, about))
    return max(marks)
