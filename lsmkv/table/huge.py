"""Huge entries, of which each copy counts. A first reading can skip this file.

Other rows are copied from block to block on their way to a file. A huge entry stays where it is:
its block is a list of parts, which are checksummed and written one after the other. The file gets
the same bytes either way.
"""

import struct
from itertools import accumulate, groupby
from typing import NamedTuple, Self

from lsmkv.codec.entries import DEADLINE, deadline_of
from lsmkv.table.block import HUGE_ENTRY_BYTES, OFFSET, key_at, offset_at


def is_huge(entry: bytes) -> bool:
    return len(entry) >= HUGE_ENTRY_BYTES


def block_parts(keys: list[bytes], entries: list[bytes]) -> list[bytes]:
    """What `pack_block` gives, in parts. Each huge entry is a part, and is not copied."""
    pieces = keys + entries
    count = len(pieces) + 1
    offsets = accumulate(map(len, pieces), initial=count * OFFSET.size)
    parts: list[bytes] = []
    for huge, group in groupby([struct.pack(f"<{count}I", *offsets), *pieces], is_huge):
        alike = list(group)
        parts += alike if huge else [b"".join(alike)]
    return parts


class HugeRow(NamedTuple):
    """A block of one row, in parts."""

    key: bytes
    deadline: float
    parts: list[bytes]

    @classmethod
    def of_entry(cls, key: bytes, entry: bytes) -> Self:
        return cls(key, deadline_of(entry), block_parts([key], [entry]))

    @classmethod
    def of_block(cls, block: bytes) -> Self:
        start = offset_at(block, 1)
        return cls(key_at(block, 0), deadline_of(block[start : start + DEADLINE.size]), [block])

    @property
    def size_bytes(self) -> int:
        return sum(map(len, self.parts))
