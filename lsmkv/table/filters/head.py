"""What every kind of filter starts with in a table: its kind, one byte of its own, and its size."""

import struct

from lsmkv.codec.hashing import Buffer
from lsmkv.errors import CorruptionError

HEAD = struct.Struct("<BBQ")  # kind, detail, and the size of the body in bits
NONE, BLOOM, FUSE, USER = range(4)


def pack(kind: int, detail: int, *body: Buffer) -> bytes:
    return b"".join([HEAD.pack(kind, detail, 8 * sum(map(len, body))), *body])


def unpack(payload: Buffer) -> tuple[int, int, Buffer]:
    """The kind, the detail and the body. Of an unknown kind, nothing more is required."""
    require(len(payload) >= HEAD.size)
    kind, detail, bits = HEAD.unpack_from(payload)
    body = payload[HEAD.size :]
    require(kind not in (BLOOM, FUSE, USER) or bits == 8 * len(body))
    return kind, detail, body


def require(condition: bool) -> None:
    if not condition:
        raise CorruptionError("malformed filter")
