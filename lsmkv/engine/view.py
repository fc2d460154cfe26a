"""What readers see. They take no lock: they pick up the present state, which never changes shape.

Whoever changes the memtables or the tables puts a whole new state in its place.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple, NoReturn

from lsmkv._lazy import lazy
from lsmkv._twins import twin
from lsmkv.codec.keys import just_after
from lsmkv.engine.lookup import Counters, Lookup
from lsmkv.engine.memtable import Memtable, MemtableRun
from lsmkv.engine.merge import Merger
from lsmkv.engine.tree import SortedRun, TableRun, segments

WORTH_A_GAP_ROWS = 16
MAX_GAPS = 256


class Gap(NamedTuple):
    """No key was live from `low` up to `high`, at this sequence number and time.

    A queue deletes its first key and asks for the next, over and over. Without this note each
    scan would step over all the tombstones that the earlier ones left.
    """

    low: bytes
    high: bytes
    sequence: int
    now: float


class State:
    """The memtables and the runs, newest first. Only the first memtable still takes writes."""

    def __init__(
        self, memtables: Sequence[Memtable], runs: Sequence[TableRun], counters: Counters
    ) -> None:
        self.memtables, self.runs, self.counters = tuple(memtables), tuple(runs), counters
        self.lookup = Lookup(self.memtables, self.runs, counters)
        self.has_ranges = any(t.info.range_tombstones for run in runs for t in run.tables)
        self.gaps: dict[tuple[bytes, bytes, bool], Gap] = {}  # by the scan that found each

    @lazy
    def mean_entry_bytes(self) -> float:
        """In the table where it is greatest."""
        infos = (table.info for run in self.runs for table in run.tables)
        return max((info.data_bytes / max(info.entries, 1) for info in infos), default=0)

    def with_parts(self, memtables: Sequence[Memtable], runs: Sequence[TableRun]) -> State:
        return State(memtables, runs, self.counters)


class View:
    """The store at one moment, the clock included. It copies nothing, and keeps its files open."""

    __slots__ = ("has_ranges", "memtables", "now", "runs", "sequence", "state")

    def __init__(self, state: State) -> None:
        self.state, self.now = state, time.time()
        self.memtables: tuple[MemtableRun, ...] = ()
        self.sequence = 0
        for memtable in state.memtables:
            if memtable.published[0]:
                self.memtables += (MemtableRun(memtable),)
                if memtable is state.memtables[0]:
                    self.sequence = self.memtables[0].sequence
        self.runs: tuple[SortedRun, ...] = self.memtables + state.runs
        self.has_ranges = state.has_ranges
        for run in self.memtables:
            self.has_ranges |= bool(run.ranges)

    def lookup(self, counters: Counters | None = None) -> Lookup:
        """Pass `now` to its `find`."""
        return Lookup(self.memtables, self.state.runs, counters or self.state.counters)

    def mergers(self, start: bytes, stop: bytes, reverse: bool = False) -> Iterator[Merger]:
        """The live rows from `start` up to `stop`, as one merger after another."""
        scan = start, stop, reverse
        known_gap = scan in self.state.gaps
        if known_gap or self.has_ranges:
            return self._mergers_among_deletes(scan, known_gap)
        merger = Merger(self.runs, start, stop, reverse, self.now, False)
        first = merger.peek()
        if merger.skipped >= WORTH_A_GAP_ROWS:
            self._note_gap(*scan, first)
        return iter((merger,))

    def _mergers_among_deletes(
        self, scan: tuple[bytes, bytes, bool], known_gap: bool
    ) -> Iterator[Merger]:
        start, stop, reverse = scan
        if known_gap:
            start, stop = self._past_gap(*scan)
        pieces = segments(self.runs, start, stop, reverse)
        mergers: Iterator[Merger]
        mergers = (Merger(runs, a, b, reverse, self.now, False) for a, b, runs in pieces)
        first, skipped = None, 0
        if self.sequence and self.memtables[0].ranges:
            skipped = WORTH_A_GAP_ROWS  # it steps over what they hide, where no merger counts
        for merger in mergers:
            first = merger.peek()
            skipped += merger.skipped + 1
            if first is not None:
                mergers = chain([merger], mergers)
                break
        if known_gap or skipped > WORTH_A_GAP_ROWS:
            self._note_gap(*scan, first)
        return mergers

    def rows(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The live keys with their entries, still encoded."""
        return chain.from_iterable(self.mergers(start, stop))

    def _note_gap(self, start: bytes, stop: bytes, reverse: bool, first: bytes | None) -> None:
        low, high = start, stop
        if first is not None:
            low, high = (just_after(first), stop) if reverse else (start, first)
        if len(self.state.gaps) >= MAX_GAPS:
            self.state.gaps.clear()
        self.state.gaps[start, stop, reverse] = Gap(low, high, self.sequence, self.now)

    def _past_gap(self, start: bytes, stop: bytes, reverse: bool) -> tuple[bytes, bytes]:
        gap = self.state.gaps.get((start, stop, reverse))
        if gap is None or gap.sequence > self.sequence or gap.now > self.now:
            return start, stop
        written = self.state.memtables[0].versions.journal(gap.sequence, self.sequence)
        inside = [k for k in written if gap.low <= k < gap.high and self.memtables[0].has_row(k)]
        if reverse:
            return start, just_after(max(inside)) if inside else gap.low
        return min(inside, default=gap.high), stop


@twin
class Gate:
    """Open until the store closes. Then `refuse` is the function that raises the reason."""

    def __init__(self) -> None:
        self.refuse: Callable[[], NoReturn] | None = None


class Refusal:
    """Stands in for a part that must not be used, so that no hot path has to check for that."""

    def __init__(self, error: type[Exception], message: str) -> None:
        self._error, self._message = error, message

    def __call__(self) -> NoReturn:
        raise self._error(self._message)

    def __getattr__(self, name: str) -> NoReturn:
        self()


class Present:
    """Holds the present state of one handle."""

    def __init__(self, memtables: Sequence[Memtable], runs: Sequence[TableRun]) -> None:
        self.state = State(memtables, runs, Counters())
        self.gate = Gate()
        self.lock = threading.RLock()  # for those who build a new state on the present one

    def view(self) -> View:
        """The store as it is now."""
        view = View(self.state)
        # A bulk load keeps the memtable, so a state that is out of date could show later writes.
        while view.state is not self.state:
            view = View(self.state)
        return view

    def shut(self, refusal: Any) -> None:
        """Refuse all readers from now on. The last of them to let go of a table unmaps it."""
        with self.lock:
            self.state = self.gate.refuse = refusal
