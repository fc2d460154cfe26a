"""Range tombstones: the stretches of the key space that a memtable or a table has deleted."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

from lsmkv.codec.keys import AFTER_ALL, BEFORE_ALL

NOT_DELETED = -1


class Ranges:
    """The key space cut into stretches, each stamped with the last delete that covered it.

    Stretch `i` runs from `bounds[i]` up to `bounds[i + 1]`. A memtable's stamps are sequence
    numbers, which tell its older keys from its newer ones. A table has only newer ones.
    """

    def __init__(self, spans: Iterable[tuple[bytes, bytes]] = ()) -> None:
        self.bounds = [BEFORE_ALL, AFTER_ALL]
        self.stamps = [NOT_DELETED]
        for start, stop in _joined(spans):
            self.add(start, stop, 0)

    def __bool__(self) -> bool:
        return self.stamps != [NOT_DELETED]

    def copy(self) -> Ranges:
        other = Ranges()
        other.bounds, other.stamps = self.bounds.copy(), self.stamps.copy()
        return other

    def add(self, start: bytes, stop: bytes, stamp: int) -> None:
        """Delete `start <= key < stop`, over whatever was deleted there before."""
        stop = min(stop, AFTER_ALL)
        if start < stop:
            first, last = self._cut(start), self._cut(stop)
            self.bounds[first:last] = [start]
            self.stamps[first:last] = [stamp]

    def _cut(self, key: bytes) -> int:
        """Make `key` a bound, and return its place."""
        place = bisect_left(self.bounds, key)
        if self.bounds[place] != key:
            self.bounds.insert(place, key)
            self.stamps.insert(place, self.stamps[place - 1])
        return place

    def stamp(self, key: bytes) -> int:
        """The stamp of the last delete that covered `key`, or NOT_DELETED. O(log n)."""
        return self.stamps[bisect_right(self.bounds, key, hi=len(self.stamps)) - 1]

    def covers(self, key: bytes) -> bool:
        return self.stamp(key) != NOT_DELETED

    def split(
        self, start: bytes, stop: bytes, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes, bool]]:
        """Each stretch between `start` and `stop`, and whether it is deleted."""
        if start >= stop:
            return
        end = bisect_left(self.bounds, stop, hi=len(self.stamps))
        places = range(bisect_right(self.bounds, start) - 1, end)
        for i in reversed(places) if reverse else places:
            low, high = max(start, self.bounds[i]), min(stop, self.bounds[i + 1])
            yield low, high, self.stamps[i] != NOT_DELETED

    def spans(
        self, start: bytes = BEFORE_ALL, stop: bytes = AFTER_ALL
    ) -> list[tuple[bytes, bytes]]:
        """What is deleted between `start` and `stop`, in order."""
        return _joined((low, high) for low, high, deleted in self.split(start, stop) if deleted)


def _joined(spans: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """Sort spans, and join those that touch."""
    joined: list[tuple[bytes, bytes]] = []
    for start, stop in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(stop, joined[-1][1])
        else:
            joined.append((start, stop))
    return joined
