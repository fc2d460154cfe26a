"""A Bloom filter that can remove: each bit becomes a counter of the items that need it."""

from lsmkv._twins import twin
from lsmkv.codec.keys import Key
from lsmkv.filters import sizing
from lsmkv.filters.core import FilterCore, chunks, hash_item, warn_overfull
from lsmkv.filters.file import Contents, Kind
from lsmkv.filters.probe import positions
from lsmkv.filters.saving import Saveable
from lsmkv.filters.sizing import Shape

# A counter that reaches this has lost count, so it stays there: counting down from it could reach
# 0 while an item still needs it.
SATURATED = 15

_COUNTERS_IN_USE = bytes((byte & 15 > 0) + (byte >> 4 > 0) for byte in range(256))


@twin
class CountingCore(FilterCore):
    """Four-bit counters, two to a byte, of which `_filled` are above 0."""

    def __init__(self, shape: Shape, array: bytearray, filled: int, limit: int) -> None:
        super().__init__()
        self._shape = shape
        self._array = array
        self._filled = filled
        self._limit = limit

    def _insert(self, item_hash: int) -> None:
        for position in positions(item_hash, self._shape.slots, self._shape.hashes):
            count = self._counter(position)
            if count < SATURATED:
                self._step(position, +1)
                self._filled += count == 0
        if self._filled > self._limit:
            self._limit = self._shape.slots
            self._overfull()

    def _may_contain(self, item_hash: int) -> bool:
        return all(map(self._counter, positions(item_hash, self._shape.slots, self._shape.hashes)))

    def _delete(self, item_hash: int) -> bool:
        """Count the item's counters down. False, with no change, if one of them is 0 already."""
        with self._lock:
            if not self._may_contain(item_hash):
                return False
            for position in positions(item_hash, self._shape.slots, self._shape.hashes):
                count = self._counter(position)
                if 0 < count < SATURATED:
                    self._step(position, -1)
                    self._filled -= count == 1
            return True

    def _counter(self, position: int) -> int:
        return self._array[position >> 1] >> 4 * (position & 1) & 15

    def _step(self, position: int, by: int) -> None:
        self._array[position >> 1] += by << 4 * (position & 1)

    def _overfull(self) -> None:
        raise NotImplementedError


class CountingBloomFilter(CountingCore, Saveable):
    """A Bloom filter with `remove`, in four times the space. Every call costs O(hashes).

    An item that was added twice must be removed twice. Past `capacity` it warns once, and goes on.

    >>> online = CountingBloomFilter(capacity=1000)
    >>> online.add("ada")
    >>> online.remove("ada")
    >>> "ada" in online
    False
    """

    __slots__ = ()
    _KIND = Kind.CountingBloomFilter

    def __init__(self, capacity: int, error_rate: float = 0.01) -> None:
        capacity, error_rate = sizing.checked_request(capacity, error_rate)
        shape = sizing.bloom_shape(capacity, error_rate, sizing.COUNTER_BITS)
        super().__init__(shape, bytearray(shape.nbytes), 0, sizing.overfull_at(shape))

    def remove(self, item: Key, /) -> None:
        """Undo one `add` of `item`. Raises `KeyError` if it is certainly absent.

        Remove only what was added: removing a false positive takes away from other items' counts.
        """
        if not self._delete(hash_item(item)):
            raise KeyError(item)

    @property
    def expected_error_rate(self) -> float:
        """The chance that an absent item finds no counter at 0, as the filter is now. O(1)."""
        return (self._filled / self._shape.slots) ** self._shape.hashes

    def _overfull(self) -> None:
        warn_overfull(self._shape.capacity)

    def _contents(self) -> Contents:
        return Contents(self._KIND, [(self._shape, self._array)])

    def _restore(self, contents: Contents) -> None:
        shape, saved = contents.arrays[0]
        array = bytearray(saved)
        in_use = (array[chunk].translate(_COUNTERS_IN_USE) for chunk in chunks(array))
        filled = sum(piece.count(1) + 2 * piece.count(2) for piece in in_use)
        super().__init__(shape, array, filled, sizing.overfull_at(shape))
