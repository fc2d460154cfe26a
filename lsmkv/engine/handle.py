"""Opens and closes the engine: puts its parts together, and takes them apart in the right order."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, cast

from lsmkv.engine.background import Background
from lsmkv.engine.catalog import Catalog
from lsmkv.engine.jobs import Jobs
from lsmkv.engine.recovery import no_store, recover
from lsmkv.engine.writer import Writer
from lsmkv.errors import ClosedError, Error, ReadOnlyError
from lsmkv.fs import Folder
from lsmkv.table.cache import BlockCache
from lsmkv.tree.manifest import (
    COPIES,
    LOCK,
    Manifest,
    find_manifest,
    numbers_of,
    write_manifest,
)
from lsmkv.tree.memtable import Memtable
from lsmkv.tree.settings import Settings
from lsmkv.tree.view import Present, Refusal

CLOSED = Refusal(ClosedError, "the store is closed")
READ_ONLY = Refusal(ReadOnlyError, "the store was opened read-only")
FORKED = Refusal(Error, "a writable store cannot be used after fork: open it again in the child")


@dataclass(frozen=True)
class WriteOptions:
    create: bool
    sync: bool
    lock_timeout: float | None
    background: bool
    settings: dict[str, Any]  # those of `Settings` that are to change


class ReadOnlyHandle:
    """Takes no lock and writes nothing. It shows one moment, until `refresh`."""

    def __init__(self, folder: Folder, cache_bytes: int) -> None:
        self.folder, self.cache = folder, BlockCache(cache_bytes)
        self.writer = cast(Writer, READ_ONLY)
        self.manifest, _, memtables, runs = recover(folder, self.cache)
        self.present = Present(memtables, runs)
        _handles.add(self)

    def refresh(self) -> None:
        with self.present.lock:
            old = self.present.state
            tables = [table for run in old.runs for table in run.tables]
            self.manifest, _, memtables, runs = recover(self.folder, self.cache, tables)
            self.present.state = old.with_parts(memtables, runs)

    def close(self) -> None:
        self.present.shut(CLOSED)
        self.writer = cast(Writer, CLOSED)
        self.cache.reset()

    def after_fork(self) -> None:
        """A thread that does not exist in the child may have held any of these locks."""
        self.cache.reset()
        self.present.lock = threading.RLock()
        if not self.present.gate.refuse:
            for memtable in self.present.state.memtables:
                memtable.forget_order()


class WritableHandle:
    """Holds the folder's lock, from its opening until `close` or until it is dropped."""

    _background: Background

    def __init__(self, folder: Folder, cache_bytes: int, options: WriteOptions) -> None:
        self.folder, self.cache = folder, BlockCache(cache_bytes)
        if find_manifest(folder)[0] is None:  # before the lock, which would leave a file behind
            if not options.create:
                raise no_store(folder)
            folder.make()
        self._lock = folder.lock(LOCK, options.lock_timeout)
        try:
            self._start(options)
        except BaseException:
            self.abandon()
            self._lock.close()
            raise

    def __del__(self, _is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not _is_finalizing():  # by then a thread that holds a lock may never run again
            self.abandon()

    def _start(self, options: WriteOptions) -> None:
        if find_manifest(self.folder)[0] is None:
            write_manifest(self.folder, Manifest(Settings(**options.settings)))
        manifest, copies, memtables, runs = recover(self.folder, self.cache)
        # Never append to an old log, whose tail may be torn, and never use a number twice.
        logs = numbers_of(self.folder.names(), "wal")
        fresh = Memtable(max([manifest.first_log - 1, *logs]) + 1)
        unflushed = memtables if fresh.number > manifest.first_log else []
        self.present = Present([fresh, *unflushed], runs)
        self.catalog = Catalog(self.folder, self.cache, self.present, manifest, self._lock)
        settings = replace(manifest.settings, **options.settings)
        copies_differ = len(copies) < len(COPIES) or len(set(copies.values())) > 1
        if settings != manifest.settings or copies_differ or self.catalog.garbage():
            self.catalog.commit(settings=settings)
        else:
            self.folder.sync()  # a writer may have been killed between its renames and their sync
        jobs = Jobs(self.catalog)
        jobs.flush_up_to(fresh.number)
        self.writer = self._writer = Writer(Background(jobs), options.sync)
        self._background = self._writer.background
        _handles.add(self)
        if options.background:
            self._background.start_workers()
            if unflushed:
                self._background.wake()

    @property
    def manifest(self) -> Manifest:
        return self.catalog.manifest

    def refresh(self) -> None:
        """A writer always sees the latest state."""
        if self.present.gate.refuse:
            self.present.gate.refuse()

    def close(self) -> None:
        """Flush, and compact what cannot wait. A closed store has no log to replay."""
        if self.present.gate.refuse:
            return
        self._writer.check_not_nested()
        with self._writer.sync_lock, suppress(ClosedError):  # another thread may close it first
            self._writer.exclusively(self._close)

    def _close(self) -> None:
        background = self._background
        try:
            background.jobs.closing = True
            self._writer.retire()
            background.jobs.flush_up_to(self.present.state.memtables[0].number)
            background.stop()
            self.catalog.settle()
            background.raise_failure()
            background.finish_all()
        finally:
            self.abandon()
            self._shut(CLOSED)

    def abandon(self) -> None:
        """Let go of the store with no flush, as a killed process would. The log has every write."""
        if not hasattr(self, "_background") or self.present.gate.refuse:
            return
        jobs = self._background.jobs
        jobs.cancelled = True
        if any(worker.is_this_thread() for worker in self._background.workers):
            threading.Thread(target=self.abandon, daemon=True).start()  # the collector called us
            return
        self.writer = cast(Writer, CLOSED)
        self._writer.stop()
        self._background.stop()
        self._background.failure = None  # its traceback would keep the job's files open
        # No thread may still be about to change a file when the next writer comes in.
        with jobs.load_lock, jobs.flush_lock, jobs.compaction_lock, self.catalog.lock:
            self.catalog.seal(CLOSED)
            jobs.logs.clear()
            self._lock.close()

    def _shut(self, refusal: Refusal) -> None:
        self.present.shut(refusal)
        self.writer = cast(Writer, refusal)
        self.cache.reset()

    def after_fork(self) -> None:
        """The files are the parent's. Even work that the child unwinds must not tidy them up."""
        self.present.lock, self.catalog.lock = threading.RLock(), threading.RLock()
        if not self.present.gate.refuse:
            self._shut(FORKED)
            self.catalog.seal(FORKED)
            self._background.jobs.cancelled = True
            self._background.jobs.logs.clear()  # or their space would be held while the child lives
            self._writer.stop()


Handle = ReadOnlyHandle | WritableHandle

_handles: weakref.WeakSet[Handle] = weakref.WeakSet()


def _after_fork() -> None:
    for handle in list(_handles):
        handle.after_fork()


def _at_exit() -> None:
    """A worker must not be inside a kernel while the interpreter is taken apart."""
    for handle in list(_handles):
        if isinstance(handle, WritableHandle) and not handle.present.gate.refuse:
            handle._background.dismiss_workers()


os.register_at_fork(after_in_child=_after_fork)
atexit.register(_at_exit)
