"""What the processes share: counters in one small file, and locks.

Nothing here is durable, and nothing is data. A counter only tells the others to look at the files.
"""

import time
from collections.abc import Callable, Sequence
from enum import IntEnum

from lsmkv._clock import steady_seconds
from lsmkv._twins import hot_methods
from lsmkv.fs import Folder, Mutex, SharedWords
from lsmkv.memtable.memtable import Memtable
from lsmkv.version.manifest import SHARED


class Word(IntEnum):
    """The places of the counters."""

    # One for each kind of `Change`. It is odd while one is under way, and stays odd if that fails.
    APPEND = 0
    ROTATE = 1
    COMMIT = 2
    LAST_TABLE = 3  # the highest number that has been given to a table
    UNSYNCED_LOG = 4
    SEALED_LOG = 5  # no log up to this number takes appends, as it may end in part of a record
    FLUSH_LEASE = 9  # three words each: see lease.py
    COMPACTION_LEASE = 12


WORDS = 16
TRIES, NAP_SECONDS = 20, 0.0003  # then a waiter sleeps until the lock is free


@hot_methods
class ProcessLock:
    """A lock between processes. Its file is open from the first use until `close`."""

    def __init__(self, folder: Folder, name: str) -> None:
        self._folder, self.name = folder, f"{SHARED}.{name}"
        self._mutex: Mutex | None = None
        self.fd = -1  # for the compiled twin
        self.meanwhile: Callable[[], object] | None = None  # what to do while waiting

    def acquire(self, timeout: float | None = None, shared: bool = False) -> bool:
        """Whether it was acquired in time."""
        if (mutex := self._mutex) is None:
            mutex = self._mutex = self._folder.mutex(self.name)
            self.fd = mutex.fd
        started, tries = steady_seconds(), TRIES if self.meanwhile else 0
        while timeout is not None or tries > 0:  # the system's own wait has no timeout
            if mutex.acquire(shared, False):
                return True
            if timeout is not None and steady_seconds() - started >= timeout:
                return False
            time.sleep(NAP_SECONDS)
            tries -= 1
            if meanwhile := self.meanwhile:
                meanwhile()
        return mutex.acquire(shared, True)

    def release(self) -> None:
        """Releasing it twice is harmless."""
        if (mutex := self._mutex) is not None:
            mutex.release()

    def close(self) -> None:
        self.release()
        self.fd, self._mutex, self.meanwhile = -1, None, None


@hot_methods
class SharedState:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.words: SharedWords = _private_words()
        # The system frees a lock when its holder dies. In the order in which they are taken:
        self.joining = ProcessLock(folder, "door")  # for joining and leaving
        self.members = ProcessLock(folder, "members")  # shared by all who have joined
        self.sync = ProcessLock(folder, "sync")
        self.write = ProcessLock(folder, "write")
        self.flush = ProcessLock(folder, "flush")
        self.compaction = ProcessLock(folder, "compaction")
        self.manifest = ProcessLock(folder, "manifest")
        self.fsync = ProcessLock(folder, "fsync")
        self.tables = ProcessLock(folder, "tables")  # shared by all who are writing tables

    def open(self) -> None:
        self.words = self._folder.shared_words(SHARED, WORDS)

    def begin(self, word: Word) -> None:
        """Say that a change is under way."""
        self.words[word] |= 1

    def end(self, word: Word) -> int:
        count = self.words[word] = (self.words[word] | 1) + 1
        return count

    def is_under_way(self, word: Word) -> bool:
        return bool(self.words[word] & 1)

    def seal(self, memtables: Sequence[Memtable]) -> None:
        self.words[Word.SEALED_LOG] = max((it.number for it in memtables if it.has_log), default=0)

    def clear(self) -> None:
        """Only for a process that is alone. After a power cut, the file may hold anything."""
        for place in range(WORDS):
            self.words[place] = 0

    def close(self) -> None:
        """Let go of the files. Windows could not delete a store that is still mapped."""
        self.words = _private_words()
        for lock in vars(self).values():
            if isinstance(lock, ProcessLock):
                lock.close()


def _private_words() -> SharedWords:
    return memoryview(bytearray(8 * WORDS)).cast("Q")
