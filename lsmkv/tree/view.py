"""What readers see. They take no lock: they pick up the present state, which never changes shape.

Whoever changes the memtables or the tables puts a whole new state in its place.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, NoReturn

from lsmkv._lazy import lazy
from lsmkv._twins import twin
from lsmkv.tree.gaps import WORTH_A_GAP_ROWS, Bounds, Gaps
from lsmkv.tree.lookup import Counters, Lookup
from lsmkv.tree.memtable import Memtable, MemtableRun
from lsmkv.tree.merge import Merger
from lsmkv.tree.runs import SortedRun, TableRun, segments


class State:
    """The memtables and the runs, newest first. Only the first memtable still takes writes."""

    def __init__(
        self, memtables: Sequence[Memtable], runs: Sequence[TableRun], counters: Counters
    ) -> None:
        self.memtables, self.runs, self.counters = tuple(memtables), tuple(runs), counters
        self.lookup = Lookup(self.memtables, self.runs, counters)
        self.has_ranges = any(t.info.range_tombstones for run in runs for t in run.tables)
        self.gaps = Gaps()

    @lazy
    def mean_entry_bytes(self) -> float:
        """In the table where it is greatest."""
        infos = (table.info for run in self.runs for table in run.tables)
        return max((info.data_bytes / max(info.entries, 1) for info in infos), default=0)

    def with_parts(self, memtables: Sequence[Memtable], runs: Sequence[TableRun]) -> State:
        return State(memtables, runs, self.counters)


@twin
class View:
    """The store at one moment, the clock included. It copies nothing, and keeps its files open."""

    __slots__ = ("has_ranges", "memtables", "now", "runs", "sequence", "state")

    def __init__(self, state: State) -> None:
        self.state, self.now = state, time.time()
        self.memtables: tuple[MemtableRun, ...] = ()
        self.sequence = 0
        for memtable in state.memtables:
            if memtable.published[0]:
                self.memtables += (memtable.as_run(),)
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
        if self.has_ranges or scan in self.state.gaps:
            return _mergers_among_deletes(self, scan)
        merger = Merger(self.runs, start, stop, reverse, self.now, False)
        first = merger.peek()
        self.state.gaps.note(scan, first, merger.skipped, self.sequence, self.now)
        return iter((merger,))

    def rows(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The live keys with their entries, still encoded."""
        return chain.from_iterable(self.mergers(start, stop))


def _mergers_among_deletes(view: View, scan: Bounds) -> Iterator[Merger]:
    newest, reverse = view.memtables[0] if view.sequence else None, scan[2]
    start, stop = view.state.gaps.narrowed(scan, newest, view.now)
    pieces = segments(view.runs, start, stop, reverse)
    mergers: Iterator[Merger]
    mergers = (Merger(runs, a, b, reverse, view.now, False) for a, b, runs in pieces)
    first, skipped = None, 0
    if newest and newest.ranges:
        skipped = WORTH_A_GAP_ROWS  # it steps over what they hide, where no merger counts
    for merger in mergers:
        first = merger.peek()
        skipped += merger.skipped + (first is None)
        if first is not None:
            mergers = chain([merger], mergers)
            break
    view.state.gaps.note(scan, first, skipped, view.sequence, view.now)
    return mergers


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
