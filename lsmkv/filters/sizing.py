"""How large a filter must be to hold an error rate. Pure arithmetic: nothing is allocated here."""

import math
import numbers
import operator
from typing import Any, NamedTuple

from lsmkv._text import short_repr
from lsmkv.filters.probe import MAX_HASHES

MAX_BYTES = 8 << 30
MAX_CAPACITY = 8 * MAX_BYTES
MIN_ERROR_RATE = 1e-15

# The formulas give the mean over all sets of items, so half of all filters would be a little worse
# than they say. Aiming a tenth lower costs 0.2 bits an item.
AIM = 0.9

COUNTER_BITS = 4

BUCKET_SLOTS = 4
CUCKOO_LOAD = 0.93  # inserts begin to fail when about 96% of the slots are taken
SPARE_SLOTS = 32  # a small table can be unlucky much sooner
MIN_FINGERPRINT_BITS = 8  # fewer would give a bucket too few partners to fill the table
MAX_FINGERPRINT_BITS = 56  # so that one 8-byte read covers a fingerprint at any bit offset


class Shape(NamedTuple):
    """An array of `slots` slots: bits, counters or fingerprints."""

    slots: int
    slot_bits: int
    hashes: int  # a fuse filter always has three, and keeps the number of its segments here
    capacity: int  # the items that it was sized for, or 0 if its size was given outright

    @property
    def nbytes(self) -> int:
        return (self.slots * self.slot_bits + 7) // 8


def bloom_shape(capacity: int, error_rate: float, slot_bits: int = 1) -> Shape:
    """The smallest Bloom filter that holds `error_rate` with `capacity` items in it.

    This solves p = (1 - e^(-kn/m))^k for m, with half an item and one slot more. The formula takes
    the share of set bits to be its mean; in a tiny filter it varies, and the fuller cases dominate.

    >>> bloom_shape(1000, 0.01)
    Shape(slots=9813, slot_bits=1, hashes=7, capacity=1000)
    """

    def slots_for(hashes: int) -> int:
        fill = (AIM * error_rate) ** (1 / hashes)
        return 1 + math.ceil(hashes * (capacity + 0.5) / -math.log1p(-fill))

    hashes = min(range(1, MAX_HASHES + 1), key=slots_for)
    return within_limit(Shape(slots_for(hashes), slot_bits, hashes, capacity))


def cuckoo_shape(capacity: int, error_rate: float) -> Shape:
    """A cuckoo filter that takes `capacity` items, and holds `error_rate` when it has them."""
    pair = 2 * BUCKET_SLOTS
    slots = pair * math.ceil((capacity / CUCKOO_LOAD + SPARE_SLOTS) / pair)
    compared = pair * capacity / slots  # the fingerprints that a lookup meets in its two buckets
    fingerprint_bits = math.ceil(math.log2(compared / (AIM * error_rate) + 1))
    return within_limit(Shape(slots, max(fingerprint_bits, MIN_FINGERPRINT_BITS), 2, capacity))


def overfull_at(shape: Shape) -> int:
    """The most slots that a Bloom filter within its capacity can be expected to have in use.

    Counting calls instead would take an item that is added twice for two.
    """
    if shape.capacity == 0:
        return shape.slots
    load = shape.hashes * shape.capacity / shape.slots
    empty = math.exp(-load)
    deviation = math.sqrt(shape.slots * empty * max(1 - (1 + load) * empty, 0))
    likely = math.ceil(shape.slots * (1 - empty) + 5 * deviation)
    return min(likely, shape.hashes * shape.capacity, shape.slots)


def within_limit(shape: Shape) -> Shape:
    if shape.nbytes > MAX_BYTES:
        raise ValueError(
            f"this filter would take {shape.nbytes / 2**30:,.1f} GiB, and the limit is "
            f"{MAX_BYTES >> 30} GiB: lower the capacity or raise the error rate"
        )
    return shape


def checked_request(capacity: int, error_rate: float) -> tuple[int, float]:
    """A caller's capacity, and what is left of their error rate for the array to spend.

    Two items with the same 64-bit hash are one item to any filter, which takes the rest.
    """
    capacity = checked_count("capacity", capacity, MAX_CAPACITY)
    error_rate = checked_rate(error_rate)
    collisions = capacity / 2**64
    if collisions > error_rate / 2:
        raise ValueError(
            f"with a 64-bit hash, error_rate must be above {2 * collisions:.2g} "
            f"for {capacity:,} items"
        )
    return capacity, error_rate - collisions


def checked_count(name: str, value: Any, most: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    count = operator.index(value)
    if not 1 <= count <= most:
        raise ValueError(f"{name} must be from 1 to {most:,}, not {short_repr(count, 30)}")
    return count


def checked_rate(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"error_rate must be a float, not {type(value).__name__}")
    if value < MIN_ERROR_RATE or not value < 1:  # written so that NaN fails too
        raise ValueError(
            f"error_rate must be at least {MIN_ERROR_RATE} and below 1, such as 0.01 for 1%, "
            f"not {short_repr(value, 30)}"
        )
    return float(value)
