"""Notes of where scans found only tombstones.

A queue deletes its first key and asks for the next, over and over. Without these notes each scan
would step over all the tombstones that the earlier ones left.
"""

from typing import NamedTuple

from lsmkv.codec.keys import just_after
from lsmkv.tree.memtable import MemtableRun

WORTH_A_GAP_ROWS = 16
MAX_GAPS = 256

Bounds = tuple[bytes, bytes, bool]  # the start and stop of a scan, and whether it is in reverse


class Gap(NamedTuple):
    """No key was live from `low` up to `high`, at this sequence number and time."""

    low: bytes
    high: bytes
    sequence: int
    now: float


class Gaps(dict[Bounds, Gap]):
    """The gaps of one state, by the scan that found each."""

    def note(
        self, scan: Bounds, first: bytes | None, skipped: int, sequence: int, now: float
    ) -> None:
        """`scan` has skipped so many rows to reach the key `first`, or its end."""
        if skipped < WORTH_A_GAP_ROWS and scan not in self:
            return
        low, high, reverse = scan
        if first is not None:
            low, high = (just_after(first), high) if reverse else (low, first)
        if len(self) >= MAX_GAPS:
            self.clear()
        self[scan] = Gap(low, high, sequence, now)

    def narrowed(self, scan: Bounds, newest: MemtableRun | None, now: float) -> tuple[bytes, bytes]:
        """The bounds of `scan` without its gap. Only the `newest` memtable can have filled that."""
        start, stop, reverse = scan
        gap, sequence = self.get(scan), newest.sequence if newest else 0
        if gap is None or gap.sequence > sequence or gap.now > now:
            return start, stop
        inside = []
        if newest:
            written = newest.versions.journal(gap.sequence, sequence)
            inside = [key for key in written if gap.low <= key < gap.high and newest.has_row(key)]
        if reverse:
            return start, just_after(max(inside)) if inside else gap.low
        return min(inside, default=gap.high), stop
