"""The bytes of a blob, which is a record like those of the log, in a log or in a `.blob` file.

checksum | length | kind | the entry's size | codec | count of zeros | zeros | the entry
"""

import os
import struct
from typing import NamedTuple

from lsmkv._twins import twin
from lsmkv.codec.arrays import data_start
from lsmkv.codec.entries import ARRAY, FIRST_VALUE_TAG
from lsmkv.codec.envelope import wrap
from lsmkv.codec.hashing import Buffer, checksummer
from lsmkv.codec.pointers import Pointer
from lsmkv.errors import CorruptionError
from lsmkv.table.frame import NONE, compress, decompress
from lsmkv.wal import format as log

BLOB_MAGIC = b"lsmkvBLB"
BLOB_HEAD = struct.Struct("<IBB")
HEAD_BYTES = log.RECORD_HEAD_BYTES + BLOB_HEAD.size
ALIGNMENT = 64  # of an array's elements in the file, and so in a mapping of it
LOST = b"\x04"  # the tag of an entry that stands for a damaged value: see `lost_entry`


class BlobInfo(NamedTuple):
    """All that the engine knows of a blob file without reading it."""

    file: int  # as in a pointer
    file_bytes: int  # a log may have more, which nothing points to
    fingerprint: int  # with `file_bytes`, tells it from another file under its name
    value_bytes: int  # of its blobs
    live_bytes: int = 0  # of those, what the tables point to

    @property
    def name(self) -> str:
        return file_name(self.file)

    @property
    def is_log(self) -> bool:
        return self.file % 2 == 0

    @property
    def dead_bytes(self) -> int:
        """Two tables can point to one value, until they are merged. So this may be too low."""
        return max(self.value_bytes - self.live_bytes, 0)


def file_of_log(number: int) -> int:
    return 2 * number


def file_of_blob(number: int) -> int:
    return 2 * number + 1


def blob_name(number: int) -> str:
    return f"{number:06}.blob"


def file_name(file: int) -> str:
    return (blob_name if file % 2 else log.log_name)(file // 2)


def header(number: int) -> bytes:
    return wrap(BLOB_MAGIC, struct.pack("<Q", number))


@twin
def blob_record(value: Buffer, file: int, offset: int, codec: int) -> tuple[bytes, Buffer, bytes]:
    """The record for an entry with no deadline, in two parts, and the pointer to it. No copy."""
    stored, zeros = value if codec == NONE else compress(value, codec), 0
    if len(stored) >= len(value):
        stored, codec = value, NONE
        if value[:1] == ARRAY:
            zeros = -(offset + HEAD_BYTES + data_start(value)) % ALIGNMENT
    length = BLOB_HEAD.size + zeros + len(stored)
    head = log.LENGTH_AND_KIND.pack(length, log.BLOB) + BLOB_HEAD.pack(len(value), codec, zeros)
    hasher = checksummer(log.seed(file // 2, offset))
    hasher.update(head := head + bytes(zeros))
    hasher.update(stored)
    checksum = hasher.digest()[: log.CHECKSUM.size]
    pointer = Pointer(file, offset, log.RECORD_HEAD_BYTES + length, *log.CHECKSUM.unpack(checksum))
    return checksum + head, stored, pointer.encode()


def check_record(record: Buffer, pointer: Pointer) -> None:
    """O(its bytes)."""
    found = log.read_record(record, pointer.file // 2, 0, pointer.offset)
    if found is None or found.kind != log.BLOB or found.end - found.offset != pointer.size:
        raise CorruptionError("checksum mismatch")


def lost_entry(damage: CorruptionError) -> bytes:
    """What is moved in place of a damaged value. It says where that lay, for the same error."""
    return LOST + damage.offset.to_bytes(8, "little") + os.path.basename(damage.path or "").encode()


def _damage_in(entry: Buffer, path: str) -> CorruptionError:
    folder = path.removesuffix(os.path.basename(path))
    name, offset = str(entry[9:], "ascii", "replace"), int.from_bytes(entry[1:9], "little")
    reason = "a value was lost to damage there, and the file has been replaced since"
    return CorruptionError(reason, folder + name, offset)


def value_of(record: Buffer, pointer: Pointer, path: str = "") -> Buffer:
    """The entry in a record that has been checked. No copy, unless it is compressed."""
    if len(record) < HEAD_BYTES or log.CHECKSUM.unpack_from(record)[0] != pointer.checksum:
        raise CorruptionError("it is not the value that its pointer names")
    size, codec, zeros = BLOB_HEAD.unpack_from(record, log.RECORD_HEAD_BYTES)
    stored = memoryview(record)[HEAD_BYTES + zeros :]
    value = stored if codec == NONE else decompress(stored, codec)
    if value[:1] == LOST:
        raise _damage_in(value, path)
    if len(value) != size or not size or value[0] < FIRST_VALUE_TAG[0]:
        raise CorruptionError("malformed blob")
    return value
