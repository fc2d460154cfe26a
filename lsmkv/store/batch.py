"""Batches and transactions: several writes that take effect together or not at all."""

from __future__ import annotations

from types import TracebackType
from typing import TYPE_CHECKING, Self

from lsmkv.codec.keys import Key
from lsmkv.errors import ClosedError
from lsmkv.store.reading import Reading
from lsmkv.store.rows import Rows, range_row
from lsmkv.store.unwinding import watched
from lsmkv.tree.memtable import Memtable
from lsmkv.tree.view import State, View

if TYPE_CHECKING:
    from lsmkv.store.store import Store


class Batch(Rows):
    """Gathers writes in its `with` block, and makes them one write when it ends without error."""

    def __init__(self, store: Store) -> None:
        super().__init__(store._serializer)
        self._store = store  # keeps it open
        self._spans: list[tuple[bytes, bytes]] = []
        self._used = False

    def delete_range(
        self, *, start: Key | None = None, stop: Key | None = None, prefix: Key | None = None
    ) -> None:
        """Delete the keys that a scan with these bounds would give, this batch's included."""
        self._add_range(*range_row(start, stop, prefix))

    def _add_range(self, start: bytes, entry: bytes) -> None:
        self._add(start, entry)
        self._spans.append((start, entry[1:]))

    def __delitem__(self, key: Key) -> None:
        self.delete(key)

    def __enter__(self) -> Self:
        if self._used:
            raise ClosedError("a batch or transaction can be used only once")
        self._used, self._keys = True, []
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        keys, entries = self._keys, self._entries
        self._keys, self._entries = None, []
        if kind is None and keys:
            self._commit(keys, entries)

    def _commit(self, keys: list[bytes], entries: list[bytes]) -> None:
        writer = self._store._handle.writer
        if not self._spans:
            writer.write(keys, entries)
            return
        writer.exclusively(lambda: writer.append_with_ranges(keys, entries, self._spans))
        writer.sync_if_asked()


class Transaction(Batch, Reading):
    """A batch that can read, and sees its own writes. Other writers wait until its block ends."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._gate = store._gate
        self._own: State | None = None  # the store's, under a memtable of this one's writes
        self._exclusive = store._handle.writer.exclusive()

    def __enter__(self) -> Self:
        super().__enter__()
        try:
            next(self._exclusive)
        except BaseException:
            self._let_go()
            raise
        return self

    @watched
    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            super().__exit__(kind, error, traceback)
        finally:
            self._let_go()
        if kind is None:
            self._store._handle.writer.sync_if_asked()

    def _let_go(self) -> None:
        self._keys = self._own = None
        self._exclusive.close()
        self._watch = None

    def __delitem__(self, key: Key) -> None:
        if key not in self:
            raise KeyError(key)
        self.delete(key)

    def _commit(self, keys: list[bytes], entries: list[bytes]) -> None:
        self._store._handle.writer.append_with_ranges(keys, entries, self._spans)

    def _state(self) -> State:
        """What this transaction sees. Nobody else can write, so only its own rows change that."""
        if self._keys is None:
            raise ClosedError("a transaction can be used only inside its `with` block")
        shared = self._store._present.state
        if not self._keys or self._gate.refuse:
            return shared
        own, self._own = self._own, None  # set aside: if Ctrl-C comes between, it starts anew
        own = own or shared.with_parts([Memtable(), *shared.memtables], shared.runs)
        applied = own.memtables[0].published[0]
        own.memtables[0].apply(self._keys[applied:], self._entries[applied:])
        self._own = own
        return own

    def _view(self) -> View:
        return View(self._state())

    def _find(self, key: bytes) -> bytes | None:
        return self._state().lookup.find(key)
