"""The front of a queue: the lowest live rows, read ahead for `popitem`.

A scan for each pop would have to sort the last pop's tombstone in with the other rows. So one scan
reads many rows, and later pops only catch up with what has been written since. Like gaps, fronts
are a cache that lasts as long as one version.
"""

import heapq
import math

from lsmkv.codec.entries import FIRST_VALUE_TAG, RANGE_DELETE, is_dead
from lsmkv.codec.keys import just_after
from lsmkv.codec.spaces import KeySpace
from lsmkv.errors import CorruptionError
from lsmkv.memtable.rows import Rows
from lsmkv.read.view import View
from lsmkv.runs.merge import Row

MOST_ROWS, MOST_BYTES = 1024, 256 << 10  # that one scan reads
ROWS_PER_SCAN = 64  # to catch up with so many rows costs about as much as a new scan


def lowest_row(view: View, space: KeySpace) -> Row | None:
    """The live row with the lowest key in `space`. For the holder of the write lock."""
    fronts, rows, sequence = view.fronts()
    start, stop = space.bounds(None, None, None)
    known = fronts.pop(start, None)  # so that it is dropped if an error leaves it half changed
    is_usable = known and known.catch_up(rows, sequence, view.now)
    front: Front = known if is_usable else Front(space, start, sequence)
    while (row := front.lowest(view.now)) is None and front.stop < stop:
        front.read_on(view, stop)
    if row or known:  # to ask an empty queue must use up no memory
        fronts[start] = front
    return row


class Front:
    """Holds every live row of `space` from `start` up to `stop`, and some dead ones."""

    def __init__(self, space: KeySpace, start: bytes, sequence: int) -> None:
        self._space, self._start, self.stop = space, start, start
        self._sequence, self._now = sequence, -math.inf
        self._entries: dict[bytes, bytes] = {}
        self._keys: list[bytes] = []  # a heap of the keys of `_entries`
        self._rows_to_read = 1

    def lowest(self, now: float) -> Row | None:
        """O(log n) for each row that has died."""
        self._now, keys = now, self._keys
        while keys:
            entry = self._entries[keys[0]]
            if entry >= FIRST_VALUE_TAG or not is_dead(entry, now):
                return keys[0], entry
            del self._entries[heapq.heappop(keys)]
        return None

    def catch_up(self, rows: Rows, sequence: int, now: float) -> bool:
        """Take in the rows that have been written since. False if it is better to start anew."""
        first, self._sequence = self._sequence, sequence
        if sequence - first > ROWS_PER_SCAN or len(self._keys) > 2 * MOST_ROWS:
            return False
        for key, entry in zip(*rows.between(first, sequence), strict=True):
            if entry[:1] == RANGE_DELETE:
                return False
            if key in self._entries:
                self._entries[key] = entry
            elif self._start <= key < self.stop and self._space.holds(key):
                self._entries[key] = entry
                heapq.heappush(self._keys, key)
        return now >= self._now  # if the clock was set back, expired rows may be live again

    def read_on(self, view: View, end: bytes) -> None:
        """Refill it when it is empty, with twice as many rows as the last time."""
        keys, room_bytes = self._keys, MOST_BYTES
        try:
            for key, entry in view.rows(self.stop, end):
                if self._space.holds(key):
                    keys.append(key)
                    self._entries[key] = entry
                    room_bytes -= len(key) + len(entry)
                    if room_bytes <= 0 or len(keys) == self._rows_to_read:
                        break
            else:
                self.stop = end
                return
        except CorruptionError:  # it is raised when the pops come that far
            if not keys:
                raise
        self.stop, self._rows_to_read = just_after(keys[-1]), min(2 * len(keys), MOST_ROWS)
