"""`Transaction`: a batch that can read. It holds the write lock, so it never conflicts."""

from collections.abc import Callable
from types import TracebackType
from typing import Any, Self

from lsmkv._forks import check_for_fork
from lsmkv._twins import hot_methods
from lsmkv.codec.keys import Key
from lsmkv.codec.values import Serializer
from lsmkv.concurrency.locks import Hold, releases_hold
from lsmkv.concurrency.status import Status
from lsmkv.engine.engine import Change, Engine
from lsmkv.read.lookup import find
from lsmkv.read.uncommitted import Uncommitted
from lsmkv.read.view import View
from lsmkv.store.arguments import Timeout, checked_timeout
from lsmkv.store.batch import Batch
from lsmkv.store.namespace import TransactionNamespace
from lsmkv.store.namespace_deletes import Deletion, add_deletion
from lsmkv.store.read_modify_write import ReadModifyWrite
from lsmkv.store.writing import Write
from lsmkv.wal.write_batch import WriteBatch


@hot_methods
class Transaction(Batch, ReadModifyWrite):
    """A batch that can read, and sees its own writes. Other writers wait until its block ends."""

    def __init__(self, engine: Engine, serializer: Serializer | None, timeout: Timeout) -> None:
        super().__init__(engine, serializer)
        self._timeout = engine.options.write_timeout if timeout is ... else checked_timeout(timeout)
        self._hold = Hold()
        self._own: Uncommitted | None = None  # made at the first read

    def __enter__(self) -> Self:
        super().__enter__()
        try:
            self._hold.release_when_dropped("the transaction", self)
            self._engine.begin(self._hold, self._timeout)
        except BaseException:
            self._hold.release()
            self._writes = None
            raise
        return self

    @releases_hold
    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            if kind is None:
                self._engine.commit(self._hold, self._open_writes())
        finally:
            self._hold.release()
            self._writes, self._own = None, None

    def _open_writes(self) -> WriteBatch:
        check_for_fork()  # the transaction stays with the parent
        if not self._hold.is_held:
            self._writes = None
        return super()._open_writes()

    __delitem__ = ReadModifyWrite.__delitem__  # unlike a batch's, it looks first

    def namespace(self, name: Key) -> TransactionNamespace:  # type: ignore[override]
        """The same transaction, for the keys of one namespace."""
        return TransactionNamespace(self, name)

    def _delete_in(self, deletion: Deletion) -> None:
        add_deletion(self._open_writes(), deletion, self._view(), self._status)

    def _adjust(self, key: bytes, change: Change) -> Any:
        view = self._view()
        entry, result = change(view.find(key), view.version.blobs)
        if entry is not None:
            self._write_row(key, entry)
            self._open_writes().pointing_into(view.version.blobs)
        return result

    def _atomically(self, work: Callable[[Write], Any]) -> Any:
        self._open_writes()
        return work(self._write)

    @property
    def _status(self) -> Status:
        return self._engine.status

    def _find_to_keep(self, key: bytes) -> bytes | None:
        """A key that has expired since the block read it must not come back with no deadline."""
        version = self._view().fixed_version
        assert self._own is not None
        return find(version, key, self._own.began)

    def _view(self) -> View:
        """Nobody else can write, so only this transaction's own rows change what it sees."""
        writes = self._open_writes()
        self._engine.status.check_readable()
        self._own = self._own or Uncommitted()
        return self._own.view(self._engine.version, writes)
