"""The default filter of a table: a Bloom filter of its keys' hashes."""

from __future__ import annotations

import math
from typing import NamedTuple

from lsmkv.codec.hashing import Buffer
from lsmkv.filters.probe import MAX_HASHES, best_hashes, may_contain, set_bits
from lsmkv.table.filters import head


class Bloom(NamedTuple):
    """With no bits, it stands for no filter, and lets every key through."""

    array: Buffer
    bits: int
    hashes: int

    def may_contain(self, key: bytes, key_hash: int) -> bool:
        array, bits, hashes = self
        return not bits or may_contain(array, bits, hashes, key_hash)

    @classmethod
    def build(cls, key_hashes: Buffer, bits_per_key: float, least_bytes: int = 1) -> Bloom:
        if not bits_per_key:
            return NO_FILTER
        array = bytearray(max(math.ceil(len(key_hashes) // 8 * bits_per_key / 8), least_bytes))
        bits, hashes = len(array) * 8, best_hashes(bits_per_key)
        set_bits(array, bits, hashes, key_hashes)
        return cls(array, bits, hashes)

    def encode(self) -> bytes:
        return head.pack(head.BLOOM if self.bits else head.NONE, self.hashes, self.array)

    @classmethod
    def decode(cls, hashes: int, array: Buffer) -> Bloom:
        head.require(len(array) > 0 and 0 < hashes <= MAX_HASHES)
        return cls(array, len(array) * 8, hashes)


NO_FILTER = Bloom(b"", 0, 0)
