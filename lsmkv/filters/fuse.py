"""A filter that is built once, from all of its items, and is smaller than a Bloom filter."""

import math
from array import array as typed_array
from collections.abc import Iterable

from lsmkv._twins import twin
from lsmkv.codec.keys import Key
from lsmkv.filters import sizing
from lsmkv.filters.core import FilterCore, hash_item, several
from lsmkv.filters.file import Contents, Kind
from lsmkv.filters.peeling import build_fuse, distinct_hashes, fuse_matches
from lsmkv.filters.saving import Saveable
from lsmkv.filters.sizing import Shape


@twin
class FuseCore(FilterCore):
    """Slots that never change. Calls `_frozen` on any insert."""

    def __init__(self, shape: Shape, array: bytes) -> None:
        super().__init__()
        self._shape = shape
        self._array = array

    def _insert(self, item_hash: int) -> None:
        self._frozen()

    def _may_contain(self, item_hash: int) -> bool:
        slots, slot_bits, segments, items = self._shape
        return items > 0 and fuse_matches(self._array, slots, slot_bits, segments, item_hash)

    def _frozen(self) -> None:
        raise NotImplementedError


class FuseFilter(FuseCore, Saveable):
    """A binary fuse filter: a fixed set that claims at most `error_rate` of absent items.

    Building it is O(items), in about 40 bytes an item. `in` reads three slots.

    >>> banned = FuseFilter(["eve", "mallory"], error_rate=0.001)
    >>> "eve" in banned, "ada" in banned
    (True, False)
    """

    __slots__ = ()
    _KIND = Kind.FuseFilter

    def __init__(self, items: Iterable[Key], error_rate: float = 0.01) -> None:
        sizing.checked_rate(error_rate)  # before the items are used up
        hashes = typed_array("Q", map(hash_item, several(items)))
        distinct = distinct_hashes(memoryview(hashes).cast("B"))
        del hashes
        _, error_rate = sizing.checked_request(max(len(distinct) // 8, 1), error_rate)
        # Rounded first, so that a rate of exactly 2^-8 takes 8 bits.
        slot_bits = max(math.ceil(round(-math.log2(error_rate), 4)), 1)
        super().__init__(*build_fuse(distinct, slot_bits))

    @property
    def expected_error_rate(self) -> float:
        """The chance that an absent item's slots match its fingerprint."""
        return 0.5**self._shape.slot_bits if self._shape.capacity else 0.0

    def _frozen(self) -> None:
        raise TypeError(
            "a FuseFilter is built once, from all of its items: to add more, use BloomFilter"
        )

    def _contents(self) -> Contents:
        return Contents(self._KIND, [(self._shape, self._array)])

    def _restore(self, contents: Contents) -> None:
        shape, saved = contents.arrays[0]
        super().__init__(shape, bytes(saved))
