"""A cuckoo filter: a hash table that keeps a short fingerprint of each item in place of the item.

A fingerprint lives in one of two buckets of four slots. Either bucket can be computed from the
other and the fingerprint, so a fingerprint can move over to make room though its item is long gone.
"""

import math
from itertools import pairwise

from lsmkv._twins import twin
from lsmkv.codec.keys import Key
from lsmkv.errors import FilterFullError
from lsmkv.filters import sizing
from lsmkv.filters.core import FilterCore, hash_item
from lsmkv.filters.file import Contents, Kind
from lsmkv.filters.probe import MASK_64, MULTIPLIER
from lsmkv.filters.saving import Saveable
from lsmkv.filters.sizing import BUCKET_SLOTS, Shape

EMPTY = 0  # no fingerprint is 0
OWN_SLOTS = 2 * BUCKET_SLOTS
SEARCH_SLOTS = 4096  # how far an insert looks for an empty slot before it gives up


@twin
class CuckooCore(FilterCore):
    """Fingerprints packed bit to bit, `_filled` of them. Calls `_full` when one finds no room."""

    def __init__(self, shape: Shape, array: bytearray, filled: int) -> None:
        super().__init__()
        self._shape = shape
        self._array = array
        self._filled = filled
        self._buckets = shape.slots // BUCKET_SLOTS
        self._mask = (1 << shape.slot_bits) - 1

    def _insert(self, item_hash: int) -> None:
        """Put the fingerprint in one of its two buckets, moving others to theirs to make room."""
        fingerprint, own_slots = self._locate(item_hash)
        path = self._path_to_empty(own_slots)
        if not path:
            return self._full()
        # The textbook evicts first and hopes, which leaves a fingerprint homeless when it fails.
        # Here the path is known, and each one is copied before its old slot is overwritten.
        for target, source in pairwise(path):
            self._write(target, self._read(source))
        self._write(path[-1], fingerprint)
        self._filled += 1

    def _may_contain(self, item_hash: int) -> bool:
        with self._lock:  # or the fingerprint could move from the second bucket to the first unseen
            return self._find(item_hash) is not None

    def _delete(self, item_hash: int) -> bool:
        with self._lock:
            slot = self._find(item_hash)
            if slot is not None:
                self._write(slot, EMPTY)
                self._filled -= 1
            return slot is not None

    def _find(self, item_hash: int) -> int | None:
        fingerprint, own_slots = self._locate(item_hash)
        return next((slot for slot in own_slots if self._read(slot) == fingerprint), None)

    def _locate(self, item_hash: int) -> tuple[int, list[int]]:
        """An item's fingerprint, and the slots of its two buckets."""
        fingerprint = 1 + ((item_hash * MULTIPLIER & MASK_64) * self._mask >> 64)
        bucket = item_hash * self._buckets >> 64
        return fingerprint, [*_slots_of(bucket), *_slots_of(self._partner(bucket, fingerprint))]

    def _partner(self, bucket: int, fingerprint: int) -> int:
        """A fingerprint's other bucket. The two add up to a number that it alone decides.

        The textbook's XOR needs a power of two of buckets, and so wastes up to half of them. The
        sum is odd and the number of buckets even, so no bucket is its own partner.
        """
        mixed = fingerprint * MULTIPLIER & MASK_64
        mixed = (mixed ^ mixed >> 32) * MULTIPLIER & MASK_64
        return ((mixed * self._buckets >> 64 | 1) - bucket) % self._buckets

    def _path_to_empty(self, own_slots: list[int]) -> list[int]:
        """An empty slot, the slot whose fingerprint can move there, and so on to one of our own.

        A breadth-first search, so the path is the shortest. It is [] if there is none in reach.
        """
        queue = list(own_slots)
        for index, slot in enumerate(queue):
            fingerprint = self._read(slot)
            if fingerprint == EMPTY:
                path = [slot]
                while index >= OWN_SLOTS:
                    index = (index - OWN_SLOTS) // BUCKET_SLOTS  # each entry queued one bucket
                    path.append(queue[index])
                return path
            if len(queue) < SEARCH_SLOTS:
                queue += _slots_of(self._partner(slot // BUCKET_SLOTS, fingerprint))
        return []

    def _read(self, slot: int) -> int:
        start, shift = divmod(slot * self._shape.slot_bits, 8)
        return int.from_bytes(self._array[start : start + 8], "little") >> shift & self._mask

    def _write(self, slot: int, fingerprint: int) -> None:
        start, shift = divmod(slot * self._shape.slot_bits, 8)
        window = self._array[start : start + 8]
        word = int.from_bytes(window, "little") & ~(self._mask << shift) | fingerprint << shift
        self._array[start : start + 8] = word.to_bytes(len(window), "little")

    def _recount(self) -> None:
        self._filled = sum(self._read(slot) != EMPTY for slot in range(self._shape.slots))

    def _full(self) -> None:
        raise NotImplementedError


def _slots_of(bucket: int) -> range:
    return range(bucket * BUCKET_SLOTS, (bucket + 1) * BUCKET_SLOTS)


class CuckooFilter(CuckooCore, Saveable):
    """A filter with `remove`, in about the space of a Bloom filter. `in` reads two buckets.

    Each `add` takes a slot, also for an item that is there already, and one item has only eight
    slots. When there is no room, `add` raises `FilterFullError` and changes nothing.

    >>> online = CuckooFilter(capacity=1000)
    >>> online.add("ada")
    >>> online.remove("ada")
    >>> "ada" in online
    False
    """

    __slots__ = ()
    _KIND = Kind.CuckooFilter

    def __init__(self, capacity: int, error_rate: float = 0.01) -> None:
        shape = sizing.cuckoo_shape(*sizing.checked_request(capacity, error_rate))
        super().__init__(shape, bytearray(shape.nbytes), 0)

    def remove(self, item: Key, /) -> None:
        """Undo one `add` of `item`. Raises `KeyError` if it is certainly absent.

        Remove only what was added: removing a false positive takes another item's fingerprint.
        """
        if not self._delete(hash_item(item)):
            raise KeyError(item)

    @property
    def expected_error_rate(self) -> float:
        """The chance that an absent item meets its fingerprint, as the filter is now. O(1)."""
        compared = OWN_SLOTS * self._filled / self._shape.slots
        return -math.expm1(-compared / (2**self._shape.slot_bits - 1))

    def _full(self) -> None:
        raise FilterFullError(
            f"no room for this item in a cuckoo filter that holds {self._filled:,} and has a "
            f"capacity of {self._shape.capacity:,}: it is full, or items were added repeatedly "
            f"(each add takes a slot, and one item has {OWN_SLOTS})"
        )

    def _contents(self) -> Contents:
        return Contents(self._KIND, [(self._shape, self._array)])

    def _restore(self, contents: Contents) -> None:
        shape, saved = contents.arrays[0]
        super().__init__(shape, bytearray(saved), 0)
        self._recount()
