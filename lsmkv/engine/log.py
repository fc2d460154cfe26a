"""The write-ahead log. Each memtable has one, and a write reaches the log before the memtable.

    header | record | record | ...          record: checksum | length | kind | payload

A crash may leave any bytes after the last sync. To tell such a torn tail from damage, each sync
is followed by a mark that says how far it reached.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from lsmkv._twins import twin
from lsmkv.codec.envelope import ENVELOPE_BYTES, unwrap, wrap
from lsmkv.codec.hashing import Buffer, checksum
from lsmkv.errors import CorruptionError
from lsmkv.fs import Folder
from lsmkv.table.block import pack_block

LOG_MAGIC = b"lsmkvWAL"
HEADER = struct.Struct("<QQ")  # this log's number, and how many bytes of the one before it count
HEADER_BYTES = ENVELOPE_BYTES + HEADER.size

CHECKSUM = struct.Struct("<Q")
LENGTH_AND_KIND = struct.Struct("<IB")
RECORD_HEAD_BYTES = CHECKSUM.size + LENGTH_AND_KIND.size
BATCH, SYNC_MARK = 1, 2

MARK = struct.Struct("<QQ")  # all logs are durable up to this offset of the log of this number
MARK_SIGN = LENGTH_AND_KIND.pack(MARK.size, SYNC_MARK)


def log_name(number: int) -> str:
    return f"{number:06}.wal"


def _seed(number: int, offset: int) -> int:
    """A record is valid in one place only: not where a value or an old disk block repeats it."""
    return offset + number * 0x9E3779B1 & 0xFFFFFFFF


def _record(kind: int, payload: bytes, number: int, offset: int) -> bytes:
    body = LENGTH_AND_KIND.pack(len(payload), kind) + payload
    return CHECKSUM.pack(checksum(body, _seed(number, offset))) + body


@twin
def batch_record(keys: list[bytes], entries: list[bytes], number: int, offset: int) -> bytes:
    """The record for one atomic write, to go at `offset` of log `number`."""
    return _record(BATCH, pack_block(keys, entries), number, offset)


class Log:
    """A log that is being written. After any error in it, it must take no more records."""

    def __init__(self, folder: Folder, number: int, previous_bytes: int) -> None:
        self.number = number
        self.file = folder.create(log_name(number))
        self.file.append(wrap(LOG_MAGIC, HEADER.pack(number, previous_bytes)))
        self.length = HEADER_BYTES
        self.synced_bytes = 0
        self.sync_failed = False

    def mark_synced(self, number: int, offset: int) -> None:
        record = _record(SYNC_MARK, MARK.pack(number, offset), self.number, self.length)
        self.file.append(record)
        self.length += len(record)


class Record(NamedTuple):
    offset: int
    end: int
    kind: int
    payload: memoryview


def read_header(data: Buffer, path: str) -> tuple[int, int]:
    """The fields of HEADER."""
    payload = unwrap(LOG_MAGIC, data[:HEADER_BYTES], path)
    if len(payload) != HEADER.size:
        raise CorruptionError("the file is cut short", path, len(data))
    number, previous_bytes = HEADER.unpack(payload)
    return number, previous_bytes


def read_record(data: Buffer, number: int, offset: int) -> Record | None:
    """The record at `offset` of log `number`, if a whole and sound one is there."""
    start = offset + RECORD_HEAD_BYTES
    if start > len(data):
        return None
    length, kind = LENGTH_AND_KIND.unpack_from(data, offset + CHECKSUM.size)
    view, end = memoryview(data), start + length
    found = checksum(view[offset + CHECKSUM.size : end], _seed(number, offset))
    if end > len(data) or found != CHECKSUM.unpack_from(data, offset)[0]:
        return None
    return Record(offset, end, kind, view[start:end])


def read_records(data: Buffer, number: int) -> Iterator[Record]:
    """The records of a log, up to the first that is not sound."""
    offset = HEADER_BYTES
    while record := read_record(data, number, offset):
        yield record
        offset = record.end


def synced_up_to(data: bytes, number: int) -> tuple[int, int]:
    """What the last sync mark says, or (0, 0). It is searched for: it may lie beyond damage."""
    end = len(data)
    while (sign := data.rfind(MARK_SIGN, HEADER_BYTES + CHECKSUM.size, end)) >= 0:
        if record := read_record(data, number, sign - CHECKSUM.size):
            marked_number, offset = MARK.unpack(record.payload)
            return marked_number, offset
        end = sign
    return 0, 0
