"""A filter as bytes, and back. docs/filter-format.md describes the layout."""

import struct
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import BinaryIO, NamedTuple

from lsmkv.codec.envelope import CHECKSUM, HEAD, unwrap
from lsmkv.codec.hashing import Buffer, checksum, checksummer
from lsmkv.errors import CorruptionError, FormatError
from lsmkv.filters import sizing
from lsmkv.filters.peeling import is_fuse_shape
from lsmkv.filters.probe import MAX_HASHES
from lsmkv.filters.sizing import Shape

MAGIC = b"lsmkvFLT"
HEADER = struct.Struct("<BBd")  # kind, number of arrays, error rate
SHAPE = struct.Struct("<QBBQ")  # the fields of a Shape

WRITE_BYTES = 16 << 10
MAX_STAGES = 64  # of a scalable filter, which reaches the size limit long before
MAX_FILE_BYTES = sizing.MAX_BYTES + (1 << 16)  # the arrays, and ample room for their headers


class Kind(IntEnum):
    BloomFilter = 1
    ScalableBloomFilter = 2
    CountingBloomFilter = 3
    CuckooFilter = 4
    FuseFilter = 5


class Contents(NamedTuple):
    """All that a file says."""

    kind: Kind
    arrays: Sequence[tuple[Shape, Buffer]]
    error_rate: float = 0.0  # only a scalable filter needs it again, to size its next array


def pack(contents: Contents) -> bytes:
    body = b"".join(_pieces(contents))
    return body + CHECKSUM.pack(checksum(body))


def write_in_chunks(contents: Contents, file: BinaryIO) -> bool:
    """Write what `pack` gives, with no copy of an array. False if one changed meanwhile.

    The file then mixes two moments, and could lack a cuckoo fingerprint that was on the move.
    """
    whole = checksummer()
    for piece in _pieces(contents):
        at_first, written = CHECKSUM.pack(checksum(piece)), checksummer()
        for start in range(0, len(piece), WRITE_BYTES):
            chunk = piece[start : start + WRITE_BYTES]  # a copy, which cannot change
            file.write(chunk)
            whole.update(chunk)
            written.update(chunk)
        if not written.digest().startswith(at_first):
            return False
    file.write(whole.digest()[: CHECKSUM.size])
    return True


def _pieces(contents: Contents) -> Iterator[Buffer]:
    """All of the file but its checksum."""
    # The oldest version that knows the kind, so that as many releases as can will load the file.
    yield HEAD.pack(MAGIC, 1 if contents.kind <= Kind.CuckooFilter else 2)
    yield HEADER.pack(contents.kind, len(contents.arrays), contents.error_rate)
    for shape, array in contents.arrays:
        yield SHAPE.pack(*shape)
        yield array


def check_start(start: bytes, size: int, path: str) -> None:
    """Refuse what cannot be a filter from its size and first bytes, before the rest is read."""
    if not MAGIC.startswith(start):
        raise FormatError(f"{path} is not an lsmkv filter")
    if size > MAX_FILE_BYTES:
        raise FormatError(f"{path} is larger than a filter can be ({sizing.MAX_BYTES >> 30} GiB)")


def parse(data: Buffer, path: str = "the data") -> Contents:
    """Check `data` and return views into it. No size that it states is ever allocated."""
    check_start(bytes(data[: len(MAGIC)]), len(data), path)
    payload = unwrap(MAGIC, data, path)
    at = 0

    def take(size: int) -> memoryview:
        nonlocal at
        if size > len(payload) - at:
            raise damage("the filter is larger than its file")
        at += size
        return payload[at - size : at]

    def damage(reason: str) -> CorruptionError:
        return CorruptionError(reason, path, HEAD.size + at)

    number, count, error_rate = HEADER.unpack(take(HEADER.size))
    if number not in list(Kind):
        raise FormatError(f"{path} holds a kind of filter ({number}) that needs a newer lsmkv")
    kind = Kind(number)
    if not _is_sound_header(kind, count, error_rate):
        raise damage("impossible filter header")
    arrays = []
    for _ in range(count):
        shape = Shape(*SHAPE.unpack(take(SHAPE.size)))
        if not _is_sound_shape(kind, shape):
            raise damage("impossible filter shape")
        array = take(shape.nbytes)
        if array[-1] >> (shape.slots * shape.slot_bits % 8 or 8):
            raise damage("bits are set past the last slot")
        arrays.append((shape, array))
    if at != len(payload):
        raise damage("stray bytes after the filter")
    return Contents(kind, arrays, error_rate)


def _is_sound_header(kind: Kind, count: int, error_rate: float) -> bool:
    if kind is Kind.ScalableBloomFilter:
        return 1 <= count <= MAX_STAGES and sizing.MIN_ERROR_RATE <= error_rate < 1
    return count == 1 and error_rate == 0


def _is_sound_shape(kind: Kind, shape: Shape) -> bool:
    if shape.slots == 0 or shape.nbytes > sizing.MAX_BYTES or shape.capacity > sizing.MAX_CAPACITY:
        return False
    if kind is Kind.FuseFilter:
        return is_fuse_shape(shape)
    if kind is Kind.CuckooFilter:
        return (
            shape.slots % (2 * sizing.BUCKET_SLOTS) == 0
            and sizing.MIN_FINGERPRINT_BITS <= shape.slot_bits <= sizing.MAX_FINGERPRINT_BITS
            and shape.hashes == 2
        )
    # The next stage is sized by this one's capacity, so a small file must not claim a large one.
    if kind is Kind.ScalableBloomFilter and not 1 <= shape.capacity <= shape.slots:
        return False
    slot_bits = sizing.COUNTER_BITS if kind is Kind.CountingBloomFilter else 1
    return shape.slot_bits == slot_bits and 1 <= shape.hashes <= MAX_HASHES
