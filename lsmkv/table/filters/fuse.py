"""A binary fuse filter in a table. It cannot take more keys later, and a table never needs to."""

from __future__ import annotations

import struct
from typing import NamedTuple

from lsmkv.codec.hashing import Buffer
from lsmkv.filters.peeling import build_fuse, fuse_matches, is_fuse_shape, slots_per_key
from lsmkv.filters.sizing import MAX_FINGERPRINT_BITS, Shape
from lsmkv.table.filters import head

SHAPE = struct.Struct("<QB")  # slots, segments

# A small table needs a few dozen slots more than this. They cost little, so its slots stay as wide.
CHARGED_SLOTS_PER_KEY = 1.23


class Fuse(NamedTuple):
    array: Buffer
    slots: int
    slot_bits: int
    segments: int

    @property
    def bits(self) -> int:
        return 8 * len(self.array)

    @property
    def error_rate(self) -> float:
        return 0.5**self.slot_bits

    def may_contain(self, key: bytes, key_hash: int) -> bool:
        array, slots, slot_bits, segments = self
        return fuse_matches(array, slots, slot_bits, segments, key_hash)

    @classmethod
    def build(cls, key_hashes: Buffer, bits_per_key: float) -> Fuse:
        """A slot has a whole number of bits, so the filter can be 0.6 bits a key off its budget."""
        slots = min(slots_per_key(len(key_hashes) // 8), CHARGED_SLOTS_PER_KEY)
        slot_bits = round(bits_per_key / slots)
        return cls.with_slot_bits(key_hashes, min(max(slot_bits, 1), MAX_FINGERPRINT_BITS))

    @classmethod
    def with_slot_bits(cls, key_hashes: Buffer, slot_bits: int) -> Fuse:
        (slots, _, segments, _), array = build_fuse(key_hashes, slot_bits)
        return cls(array, slots, slot_bits, segments)

    def encode(self) -> bytes:
        shape = SHAPE.pack(self.slots, self.segments)
        return head.pack(head.FUSE, self.slot_bits, shape, self.array)

    @classmethod
    def decode(cls, slot_bits: int, body: Buffer) -> Fuse:
        head.require(len(body) > SHAPE.size)
        (slots, segments), array = SHAPE.unpack_from(body), body[SHAPE.size :]
        shape = Shape(slots, slot_bits, segments, capacity=0)
        head.require(is_fuse_shape(shape) and shape.nbytes == len(array))
        return cls(array, slots, slot_bits, segments)
