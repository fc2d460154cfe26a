"""Joining the other processes, leaving them, and joining again after a fork.

Each member holds the folder's lock in shared mode, which keeps an unshared writer out. The first to
come and the last to go are alone, and let an ordinary engine recover or close the store.
"""

from __future__ import annotations

import time
from contextlib import suppress

from lsmkv._clock import steady_seconds
from lsmkv._forks import python_knows_of_the_fork
from lsmkv.concurrency.locks import Holders, Lock, Rank, holding
from lsmkv.concurrency.status import State
from lsmkv.engine.engine import Engine
from lsmkv.engine.lifecycle import despite_a_full_disk, make_folder, save_settings
from lsmkv.engine.options import Options
from lsmkv.engine.parts import Parts
from lsmkv.engine.recovery import reload
from lsmkv.errors import BusyError, ClosedError, LockedError
from lsmkv.fs import Folder, FolderLock, is_disk_full
from lsmkv.sharing.coordinator import ProcessCoordinator
from lsmkv.sharing.state import SharedState, Word
from lsmkv.version.manifest import LOCK, find_manifest

RETRY_SECONDS = 0.002


class Member:
    """The `Lifecycle` of a shared handle."""

    def __init__(self, folder: Folder, options: Options) -> None:
        self._folder, self._options, self._state = folder, options, SharedState(folder)
        self._coordinator = ProcessCoordinator(self._state, folder.path)
        self.parts = Parts(folder, options, self._coordinator)
        self._lock = Lock(Rank.SYNC, Holders())  # for joining and leaving
        self._folder_lock: FolderLock | None = None
        self._has_joined = self._reads_outside = False

    # Joining

    def open(self) -> None:
        make_folder(self._folder, self._options)
        self.join(to_write=False)

    def join(self, to_write: bool) -> bool:
        """Joining writes to the disk. Until it can, this handle reads as a read-only one does."""
        patience = 0 if self._reads_outside and not to_write else None  # a read waits for nobody
        try:
            self._lock.run(self._join, patience)
        except BusyError:
            self._read_outside()
        except OSError as error:
            if to_write or not is_disk_full(error) or find_manifest(self._folder)[0] is None:
                raise
            self._read_outside()
        return self._has_joined

    def _read_outside(self) -> None:
        self.parts.locks.version.run(reload, self.parts.versions)
        self._reads_outside = True

    def _join(self, patience: float | None) -> None:
        parts = self.parts
        parts.status.check_writable()
        if self._has_joined:
            return
        self._wait_to_enter(patience)
        self._coordinator.attach(parts)
        self._coordinator.catch_up(parts.versions)
        if save_settings(parts):
            with despite_a_full_disk():
                parts.scheduler.finish_urgent_jobs()  # so that the store is within its new cap
        self._has_joined = True
        parts.start_workers()

    def _wait_to_enter(self, patience: float | None) -> None:
        """Wait for an unshared writer, if there is one."""
        started, timeout = steady_seconds(), self._options.lock_timeout
        while self._folder_lock is None:
            try:
                self._state.open()
                holding(self._state.joining, self._enter, timeout=patience)
            except LockedError:
                if timeout is not None and steady_seconds() - started >= timeout:
                    raise
                time.sleep(RETRY_SECONDS)

    def _enter(self) -> None:
        state = self._state
        try:
            is_first = state.members.acquire(timeout=0)
        finally:
            state.members.release()
        if is_first:
            alone = self._open_alone(self._options)
            version = alone.version()
            is_recovered = not version.frozen  # on a full disk it is not
            alone.abandon()
            state.clear()
            state.seal(version.memtables)  # a crash may have left anything after their records
            if not is_recovered:
                state.begin(Word.ROTATE)
                state.words[Word.UNSYNCED_LOG] = alone.parts.coordinator.unsynced_log
        folder_lock = self._folder.lock(LOCK, 0, shared=True)
        state.members.acquire(shared=True)
        self._folder_lock = folder_lock

    def _open_alone(self, options: Options) -> Engine:
        """An ordinary engine. It is a LockedError if anyone else has the store open."""
        relay = self.parts.events.relay if options.on_event else None  # as a lock is held now
        options = options._replace(shared=False, lock_timeout=0, background=False, on_event=relay)
        return Engine(self._folder, options._replace(policy=self.parts.planner.user_policy))

    def in_child(self) -> Member:
        """The parent's parts end here, with whatever they were doing. The child gets its own."""
        is_open = self.parts.status.can_write
        self.parts.after_fork(State.DROPPED)
        self._coordinator.detach()
        self._folder_lock = None
        self._lock.reset(Holders())
        options = self._options.for_reopening()
        if not python_knows_of_the_fork():
            options = options._replace(background=False)
        return Member(self._folder, options) if is_open else self

    # Leaving

    def close(self) -> None:
        """Sync. The log and the memtables are the others' too, so only the last to go flushes."""
        parts = self.parts
        parts.locks.check_may_write()
        try:
            with suppress(ClosedError):  # another thread may close it first
                if self._has_joined:
                    parts.scheduler.cancel_jobs()
                    if parts.log.is_used:
                        parts.syncer.sync()
                    parts.status.raise_failure()
                    parts.scheduler.finish_urgent_jobs()
        finally:
            parts.locks.write.run(parts.end, State.CLOSED, in_process=True)
            parts.scheduler.dismiss_workers()
            self._lock.run(self._leave)

    def _leave(self) -> None:
        self._coordinator.detach()  # Windows would not delete the log that it has open
        try:
            if self._folder_lock is not None:
                holding(self._state.joining, self._close_if_last)
        finally:
            self._let_go()

    def _close_if_last(self) -> None:
        self._unlock_folder()
        self._state.members.release()
        with suppress(LockedError, FileNotFoundError):
            self._open_alone(self._options.for_reopening()).close()

    def abandon(self) -> None:
        self.parts.end(State.DROPPED)
        self._let_go()
        self.parts.scheduler.dismiss_workers()

    def _let_go(self) -> None:
        self._unlock_folder()
        self._folder_lock = None
        self._coordinator.detach()
        self._state.close()

    def _unlock_folder(self) -> None:
        if self._folder_lock is not None:
            self._folder_lock.close()
        self._folder.close()
