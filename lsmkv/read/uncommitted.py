"""Reads inside a transaction, which see its own writes over the store's."""

from collections.abc import Callable
from typing import Any

from lsmkv.memtable.memtable import Memtable
from lsmkv.memtable.rows import Rows
from lsmkv.read.gaps import GapCache, Gaps
from lsmkv.read.view import View
from lsmkv.runs.merge import MergingIterator
from lsmkv.version.version import Version
from lsmkv.wal.write_batch import WriteBatch


class Uncommitted:
    """The writes of one batch, in a memtable of their own. The caller holds the write lock."""

    def __init__(self) -> None:
        self._memtable = Memtable()
        self._gaps: list[Gaps] = []
        self._fronts: dict[bytes, Any] = {}
        self.began = 0.0  # the time of the first read
        self._version: Version | None = None  # one for all reads, so that its pointers stay good

    def view(self, current: Callable[[], Version], writes: WriteBatch) -> View:
        """The store as it would be after `writes`. O(rows added since the last call)."""
        self._version = self._version or current()
        store = View(self._version)
        self.began = self.began or store.now
        if not writes.keys:
            return store
        if not self._memtable.is_whole:  # Ctrl-C came in the middle of the `apply` below
            self._memtable, self._gaps, self._fronts = Memtable(), [], {}
        applied = self._memtable.sequence
        self._memtable.apply(writes.keys[applied:], writes.entries[applied:])
        own = self._memtable.as_of(self._memtable.published)
        return TransactionView(store, own, self._gaps, self._fronts)


class TransactionView(View):
    def __init__(
        self, store: View, own: Memtable, gaps: list[Gaps], fronts: dict[bytes, Any]
    ) -> None:
        self.version, self.now, self._store = store.version, store.now, store
        self.memtables = own, *store.memtables
        self.gap_cache = GapCache(gaps, own, self.now)
        self._fronts = fronts, own.rows, own.sequence

    def fronts(self) -> tuple[dict[bytes, Any], Rows, int]:
        return self._fronts

    def first_merge(self, start: bytes, stop: bytes, reverse: bool) -> MergingIterator | None:
        # A transaction's gaps end with it. So let the store's view note its own, and use those too.
        store = self._store
        store.first_merge(start, stop, reverse)
        gaps = store.gap_cache.take()
        runs = [*self.memtables[0].runs(), gaps, *store.sorted_runs()]
        found = self.first_merge_of(runs, start, stop, reverse)
        store.gap_cache.give_back(gaps)
        return found
