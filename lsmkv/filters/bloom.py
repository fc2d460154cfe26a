"""The classic Bloom filter, over the same probe that the store's tables use."""

from __future__ import annotations

import math
from typing import Self

from lsmkv._twins import twin
from lsmkv.codec.keys import Key
from lsmkv.filters import probe, sizing
from lsmkv.filters.core import FilterCore, chunks, hash_item, warn_overfull
from lsmkv.filters.file import Contents, Kind
from lsmkv.filters.saving import Saveable
from lsmkv.filters.sizing import Shape


@twin
class BloomCore(FilterCore):
    """An array of bits, of which `_filled` are set. Passing `_limit` calls `_overfull`, once."""

    def __init__(self, shape: Shape, array: bytearray, filled: int, limit: int) -> None:
        super().__init__()
        self._shape = shape
        self._array = array
        self._filled = filled
        self._limit = limit

    def _insert(self, item_hash: int) -> None:
        array, shape = self._array, self._shape
        for position in probe.positions(item_hash, shape.slots, shape.hashes):
            byte, bit = position >> 3, 1 << (position & 7)
            if not array[byte] & bit:
                array[byte] |= bit
                self._filled += 1
        if self._filled > self._limit:
            self._limit = shape.slots
            self._overfull()

    def _may_contain(self, item_hash: int) -> bool:
        return probe.may_contain(self._array, self._shape.slots, self._shape.hashes, item_hash)

    def _overfull(self) -> None:
        raise NotImplementedError


class BloomFilter(BloomCore, Saveable):
    """A set that can be wrong in one way: it may claim an item that was never added.

    With up to `capacity` items in it, that happens to at most `error_rate` of absent items. Past
    that it warns once, and goes on. `add` and `in` cost O(hashes), however many items there are.

    >>> seen = BloomFilter(capacity=1000, error_rate=0.01)
    >>> seen.add("ada")
    >>> "ada" in seen, "bob" in seen
    (True, False)
    """

    __slots__ = ()
    _KIND = Kind.BloomFilter

    def __init__(self, capacity: int, error_rate: float = 0.01) -> None:
        shape = sizing.bloom_shape(*sizing.checked_request(capacity, error_rate))
        self._set_up(shape, bytearray(shape.nbytes), 0)

    @classmethod
    def with_size(cls, *, bits: int, hashes: int) -> Self:
        """An empty filter of exactly this shape. It has no capacity, so it never warns."""
        bits = sizing.checked_count("bits", bits, 8 * sizing.MAX_BYTES)
        hashes = sizing.checked_count("hashes", hashes, probe.MAX_HASHES)
        shape = Shape(bits, 1, hashes, capacity=0)
        self = cls.__new__(cls)
        self._set_up(shape, bytearray(shape.nbytes), 0)
        return self

    @property
    def bits(self) -> int:
        """The size of the array: the textbook's m."""
        return self._shape.slots

    @property
    def hashes(self) -> int:
        """How many bits an item sets: the textbook's k."""
        return self._shape.hashes

    @property
    def expected_error_rate(self) -> float:
        """The chance that an absent item finds all of its bits set, as the filter is now. O(1)."""
        return (self._filled / self.bits) ** self.hashes

    @property
    def estimated_count(self) -> int:
        """About how many distinct items were added, judged by the bits that are still 0. O(1).

        When no bit is left, the true count can be any amount higher.
        """
        empty = max(self.bits - self._filled, 0.5)
        return round(self.bits / self.hashes * math.log(self.bits / empty))

    def positions(self, item: Key) -> list[int]:
        """The bits that stand for `item`, one for each hash. Two may coincide."""
        return list(probe.positions(hash_item(item), self.bits, self.hashes))

    def __or__(self, other: BloomFilter) -> Self:
        """A new filter, as if the items of both had been added to one. O(bits)."""
        if not isinstance(other, BloomFilter):
            return NotImplemented
        if (self.bits, self.hashes) != (other.bits, other.hashes):
            raise ValueError(
                f"only filters of one shape can be joined: {self.bits:,} bits and {self.hashes} "
                f"hashes differ from {other.bits:,} bits and {other.hashes} hashes"
            )
        array = bytearray(self._array)
        for chunk in chunks(array):
            either = int.from_bytes(array[chunk]) | int.from_bytes(other._array[chunk])
            array[chunk] = either.to_bytes(len(array[chunk]))
        return self._over(max(self._shape, other._shape), array)  # the larger capacity

    @classmethod
    def _over(cls, shape: Shape, array: bytearray) -> Self:
        self = cls.__new__(cls)
        self._set_up(shape, array, count_ones(array))
        return self

    def _set_up(self, shape: Shape, array: bytearray, filled: int) -> None:
        super().__init__(shape, array, filled, sizing.overfull_at(shape))

    def _overfull(self) -> None:
        warn_overfull(self._shape.capacity)

    def _contents(self) -> Contents:
        return Contents(self._KIND, [(self._shape, self._array)])

    def _restore(self, contents: Contents) -> None:
        shape, saved = contents.arrays[0]
        array = bytearray(saved)
        self._set_up(shape, array, count_ones(array))


def count_ones(array: bytearray) -> int:
    return sum(int.from_bytes(array[chunk]).bit_count() for chunk in chunks(array))
