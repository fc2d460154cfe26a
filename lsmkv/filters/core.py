"""What the filters share: items go in as hashes, one thread at a time.

Each filter is two classes. Its core holds the array and the algorithm, and has a compiled twin so
that `add` and `in` run no Python at all. The public class on top of the core decides sizes, words
errors and is saved; it has `__slots__`, so that finding `add` need not look in a `__dict__` first.
"""

import threading
import warnings
from collections.abc import Iterable, Iterator

from lsmkv._forks import watch_forks
from lsmkv._twins import compiled, twin
from lsmkv.codec.hashing import hash_key
from lsmkv.codec.keys import Key, encode_key

CHUNK_BYTES = 1 << 16


@twin
def hash_item(item: Key) -> int:
    """An item is hashed as the store hashes a key, so `1`, `"1"` and `b"1"` are three items."""
    return hash_key(encode_key(item))


class FilterCore:
    """A set of 64-bit hashes that may answer "yes" wrongly, but never "no"."""

    def __init__(self) -> None:
        # Setting a bit reads a byte and writes it back, which could undo another thread's bit.
        self._lock = threading.RLock()
        watch_forks(self)

    def _after_fork(self) -> None:
        """The lock may be held by a thread that the child does not have."""
        self._lock = threading.RLock()

    def _insert(self, item_hash: int) -> None:
        raise NotImplementedError

    def _may_contain(self, item_hash: int) -> bool:
        raise NotImplementedError

    def add(self, item: Key, /) -> None:
        """Add an item: bytes, str, int or a tuple of these."""
        item_hash = hash_item(item)
        with self._lock:
            self._insert(item_hash)

    def __contains__(self, item: Key, /) -> bool:
        """False if the item is certainly absent, True if it is probably present."""
        return self._may_contain(hash_item(item))

    def update(self, items: Iterable[Key], /) -> None:
        """Add each item of an iterable. After an error, the items before it stay added."""
        for item_hash in map(hash_item, several(items)):
            with self._lock:
                self._insert(item_hash)

    def contains_many(self, items: Iterable[Key], /) -> list[bool]:
        """`item in self` for each item of an iterable, in order."""
        return [self._may_contain(hash_item(item)) for item in several(items)]


@twin
def adopt_add(cls: type[FilterCore]) -> None:
    """Make `add` a method of `cls` itself. Inherited, the compiled one takes a third longer."""
    cls.add = FilterCore.add  # type: ignore[method-assign]


def several(items: Iterable[Key]) -> Iterable[Key]:
    """Refuse a lone string, which would be taken letter by letter."""
    if isinstance(items, str | bytes | bytearray | memoryview):
        raise TypeError(f"expected several items, not one {type(items).__name__}: put it in a list")
    return items


def chunks(array: bytearray) -> Iterator[slice]:
    """Cut up a pass over a whole array, so that it needs no second copy of it."""
    return (slice(start, start + CHUNK_BYTES) for start in range(0, len(array), CHUNK_BYTES))


def warn_overfull(capacity: int) -> None:
    """Warn at the caller's line: above a filter's `_overfull` and any frames of its core."""
    warnings.warn(
        f"this filter holds more than its capacity of {capacity:,} items, so its error rate is "
        "rising: give it a larger capacity, or use ScalableBloomFilter",
        RuntimeWarning,
        stacklevel=3 if compiled else 5,
    )
