"""A Bloom filter that grows: a row of filters, each larger and stricter than the one before.

An absent item gets a chance to fool every stage, so their error rates add up. They are chosen as a
geometric series whose sum is the rate that was asked for.
"""

from lsmkv._forks import RenewedLock
from lsmkv._twins import twin
from lsmkv.errors import FilterFullError
from lsmkv.filters import sizing
from lsmkv.filters.bloom import BloomCore, count_ones
from lsmkv.filters.core import FilterCore
from lsmkv.filters.file import MAX_STAGES, Contents, Kind
from lsmkv.filters.saving import Saveable
from lsmkv.filters.sizing import Shape

FIRST_CAPACITY = 1024
GROWTH = 2
TIGHTENING = 0.9


@twin
class ScalableCore(FilterCore):
    """Adds to the last stage, and calls `_grow` when that has more than `_limit` bits set."""

    def __init__(self, stages: list[BloomCore], limit: int) -> None:
        super().__init__()
        self._stages = stages
        self._limit = limit

    def _insert(self, item_hash: int) -> None:
        if self._may_contain(item_hash):  # or an item that comes again would fill every stage
            return
        while self._stages[-1]._filled > self._limit:
            self._grow()
        self._stages[-1]._insert(item_hash)

    def _may_contain(self, item_hash: int) -> bool:
        # The last stage is the largest, and so the likeliest to hold the item.
        return any(stage._may_contain(item_hash) for stage in reversed(self._stages))

    def _grow(self) -> None:
        raise NotImplementedError


class ScalableBloomFilter(ScalableCore, Saveable):
    """A Bloom filter for a stream of unknown length. `error_rate` holds as it grows.

    With n items in it, `add` and `in` look at O(log n) stages.

    >>> seen = ScalableBloomFilter(error_rate=0.001)
    >>> seen.update(range(10_000))
    >>> 9_999 in seen, seen.expected_error_rate < 0.001
    (True, True)
    """

    __slots__ = ("_error_rate", "_growing")
    _KIND = Kind.ScalableBloomFilter

    def __init__(self, error_rate: float = 0.01) -> None:
        self._error_rate = sizing.checked_rate(error_rate)
        shape = sizing.bloom_shape(FIRST_CAPACITY, self._stage_rate(0))
        self._set_up([_stage(shape, bytearray(shape.nbytes))])

    @property
    def expected_error_rate(self) -> float:
        """The chance that an absent item passes at least one stage, as they are now."""
        rate = 0.0
        for stage in self._stages:
            rate += (1 - rate) * (stage._filled / stage._shape.slots) ** stage._shape.hashes
        return rate

    def _stage_rate(self, index: int) -> float:
        return self._error_rate * (1 - TIGHTENING) * TIGHTENING**index

    def _fill_limit(self, index: int, shape: Shape) -> int:
        """The most set bits at which a stage can take one more item and still hold its rate."""
        fill = (sizing.AIM * self._stage_rate(index)) ** (1 / shape.hashes)
        return max(int(fill * shape.slots) - shape.hashes, 0)

    def _grow(self) -> None:
        with self._growing.lock:
            last, index = self._stages[-1], len(self._stages)
            if last._filled <= self._limit:  # another thread was here first
                return
            shape = self._next_shape(last._shape.capacity * GROWTH, index)
            self._stages.append(_stage(shape, bytearray(shape.nbytes)))
            self._limit = self._fill_limit(index, shape)

    def _next_shape(self, capacity: int, index: int) -> Shape:
        try:
            shape = sizing.bloom_shape(max(capacity, FIRST_CAPACITY), self._stage_rate(index))
            if self.nbytes + shape.nbytes <= sizing.MAX_BYTES and index < MAX_STAGES:
                return shape
        except ValueError:  # too large even alone
            pass
        raise FilterFullError(f"the filter cannot grow further within {sizing.MAX_BYTES >> 30} GiB")

    def _set_up(self, stages: list[BloomCore]) -> None:
        super().__init__(stages, self._fill_limit(len(stages) - 1, stages[-1]._shape))
        self._growing = RenewedLock()  # the compiled core holds no lock when it calls `_grow`

    def _contents(self) -> Contents:
        arrays = [(stage._shape, stage._array) for stage in self._stages]
        return Contents(self._KIND, arrays, self._error_rate)

    def _restore(self, contents: Contents) -> None:
        self._error_rate = contents.error_rate
        self._set_up([_stage(shape, bytearray(saved)) for shape, saved in contents.arrays])


def _stage(shape: Shape, array: bytearray) -> BloomCore:
    return BloomCore(shape, array, count_ones(array), limit=shape.slots)
