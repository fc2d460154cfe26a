"""The coordinator among processes. concurrency/coordinator.py says what each call must do."""

import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from lsmkv._twins import hot_methods
from lsmkv.concurrency.coordinator import Change, HasVersion, Progress
from lsmkv.concurrency.locks import Holders, Locks, Rank
from lsmkv.engine.parts import Parts
from lsmkv.engine.recovery import recover
from lsmkv.errors import BusyError, ClosedError
from lsmkv.memtable.memtable import Memtable
from lsmkv.sharing.follower import Follower
from lsmkv.sharing.lease import Lease
from lsmkv.sharing.state import SharedState, Word
from lsmkv.version.edit import VersionEdit
from lsmkv.version.manifest import numbers_of
from lsmkv.version.version import Version
from lsmkv.version.version_set import VersionSet

T = TypeVar("T")

_holders: weakref.WeakValueDictionary[tuple[int, str], Holders] = weakref.WeakValueDictionary()


def holders_of(path: str) -> Holders:
    """Handles in one process wait for each other's locks, so their order is checked as one."""
    return _holders.setdefault((os.getpid(), path), Holders())


@hot_methods
class ProcessCoordinator:
    def __init__(self, state: SharedState, path: str) -> None:
        self._state = state
        outer = {Rank.SYNC: state.sync, Rank.WRITE: state.write, Rank.MANIFEST: state.manifest}
        outer[Rank.FSYNC] = state.fsync
        self.locks = Locks(holders_of(path), outer)
        self._version_lock = self.locks.version
        self._leases = {
            Rank.FLUSH: Lease(state, state.flush, Word.FLUSH_LEASE),
            Rank.COMPACTION: Lease(state, state.compaction, Word.COMPACTION_LEASE),
        }
        self._is_writing_tables = False
        self._follower: Follower | None = None  # None unless this handle is a member

    def attach(self, parts: Parts) -> None:
        self._log, self._folder = parts.log, parts.folder
        self._follower = Follower(self._state, parts.versions)
        # Catching up while another process writes leaves less to do with the lock held.
        self._state.write.meanwhile = partial(self.catch_up, parts.versions)

    def detach(self) -> None:
        """Break the reference cycle with the version set, so that the tables are closed at once."""
        self._follower = self._state.write.meanwhile = None

    @property
    def _versions(self) -> VersionSet:
        if (follower := self._follower) is None:
            raise ClosedError("the store is closed")
        return follower.versions

    # Reading and writing

    def catch_up(self, versions: HasVersion[Any]) -> Any:
        if (follower := self._follower) is not None and follower.is_behind():
            if self.locks.is_held_here(Rank.VERSION):
                return self._read_aside()
            self._version_lock.run(follower.catch_up)
        return versions.current

    def _read_aside(self) -> Version:
        """For a signal handler or a finalizer that has interrupted an append or the catching up."""
        old = self._versions.current.with_memtables([Memtable()])
        return recover(self._versions.files, old).version

    def prepare_to_write(self) -> None:
        if self._state.is_under_way(Word.APPEND):  # as the lock is held here, it has failed
            self._state.seal(self.catch_up(self._versions).memtables)
            self._state.end(Word.APPEND)
        if self.has_failed_rotation():
            newest = self.catch_up(self._versions).memtable.number
            for number in numbers_of(self._folder.names(), "wal"):
                if number > newest:  # left by that rotation, or by a power cut
                    self._log.remove(number)
            self._versions.commit(VersionEdit())  # whatever it left in the manifest becomes durable
            self._state.end(Word.ROTATE)
        memtables = self.catch_up(self._versions).memtables
        self._log.resume(memtables, memtables[0].number <= self._state.words[Word.SEALED_LOG])

    def has_failed_rotation(self) -> bool:
        return self._state.is_under_way(Word.ROTATE)

    def prepare_to_commit(self) -> None:
        if self._state.is_under_way(Word.COMMIT):  # as the lock is held here, it has failed
            self._state.end(Word.COMMIT)
        self.catch_up(self._versions)

    def announce(self, change: Change, work: Callable[..., T], *arguments: Any) -> T:
        if change is Change.APPEND:  # with the version lock, so that no reader applies it twice
            result: T = self._version_lock.run(self._announce, Word.APPEND, work, *arguments)
            return result
        return self._announce(Word[change.name], work, *arguments)

    def _announce(self, word: Word, work: Callable[..., T], *arguments: Any) -> T:
        self._state.begin(word)
        result = work(*arguments)
        count = self._state.end(word)
        if word is Word.APPEND and (follower := self._follower) is not None:
            follower.appends = count
        return result

    def poll(self) -> None:
        self.catch_up(self._versions)
        if self._state.is_under_way(Word.APPEND) or self._state.is_under_way(Word.ROTATE):
            # If its writer has died, each read would look at the files until the next write.
            with suppress(BusyError, OSError):
                self.locks.write.run(self.prepare_to_write, timeout=0)

    # Syncing

    @property
    def unsynced_log(self) -> int:
        """It is shared, as the system reports a failed fsync only once."""
        return self._state.words[Word.UNSYNCED_LOG]

    @unsynced_log.setter
    def unsynced_log(self, number: int) -> None:
        self._state.words[Word.UNSYNCED_LOG] = number

    def sync_commits(self) -> None:
        self._folder.sync()

    # Flushes and compactions

    def run_job(self, kind: Rank, job: Callable[[Progress], T], progress: Progress) -> T:
        def caught_up(progress: Progress) -> T:
            self.catch_up(self._versions)
            return job(progress)

        return self._leases[kind].run(caught_up, progress)

    def begin_table(self, number: int) -> int:
        self._is_writing_tables = True
        self._state.tables.acquire(shared=True)
        words = self._state.words
        number = words[Word.LAST_TABLE] = max(number, words[Word.LAST_TABLE] + 1)
        return number

    def end_tables(self) -> None:
        self._is_writing_tables = False
        self._state.tables.release()

    def others_are_writing_tables(self) -> bool:
        lock = self._state.tables
        try:
            lock.release()
            return not lock.acquire(timeout=0)
        finally:
            lock.release()
            if self._is_writing_tables:
                lock.acquire(shared=True)
