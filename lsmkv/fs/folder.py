"""What a store asks of the place where its files are.

Nothing is durable until it is synced: a file's bytes by `sync` on the file, and its name by `sync`
on the folder. Tests use a folder that forgets all the rest.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Sequence
from typing import Protocol

HUGE_PAGE_BYTES = 2 << 20
UNFINISHED = "UNFINISHED"  # a file that marks a folder while a store is being published to it


class ReadableFile(Protocol):
    """An open file. It stays readable after its name is removed."""

    path: str
    size: int  # when it was opened
    mapping: memoryview | None  # the whole file, where it is mapped into memory
    read_ahead_bytes: int  # the most that a scan should ask for in one read

    def read(self, start: int, end: int) -> bytes | memoryview:
        """All of the bytes from `start` up to `end`, or an error."""

    def read_many(self, spans: Sequence[tuple[int, int]]) -> list[bytes | memoryview]:
        """The same for several spans."""

    def refresh_size(self) -> int:
        """Set `size` to what it is now, and return it. For a file that is not immutable."""


class WritableFile(Protocol):
    """A file that only grows."""

    def append(self, data: bytes | memoryview) -> None:
        """Hand all of `data` to the system. After an error, any part of it may be in the file."""

    def append_all(self, parts: Sequence[bytes | bytearray | memoryview]) -> None:
        """`append` for the parts one after the other, with no copy."""

    def start_sync(self) -> None:
        """A hint that `sync` will come, so the disk can work meanwhile. It promises nothing."""

    def sync(self) -> None: ...

    def close(self) -> None: ...


class WritableLog(WritableFile, Protocol):
    """Its records may be followed by zeros, so the file's size does not say where they end."""

    def seek(self, offset: int) -> None:
        """Go on from there, after records that another process has appended."""


class FolderLock(Protocol):
    """The right to write to a folder. A forked child neither holds nor frees it."""

    def close(self) -> None: ...


class Mutex(Protocol):
    """A lock between processes, which the system frees when its holder dies.

    The holder is this object, so threads that share one need a lock of their own as well.
    In a forked child it is not held, and can be acquired.
    """

    fd: int  # of the file that is locked, or -1

    def acquire(self, shared: bool = False, wait: bool = True) -> bool:
        """Whether it was acquired. To ask while holding it may let go of it for a moment."""

    def release(self) -> None:
        """Harmless when it is not held."""

    def close(self) -> None: ...


class ByteLocks(Protocol):
    """Any number of locks between processes, each on one byte of an empty file.

    The system frees them when their holder dies. A forked child neither holds nor frees them.
    A process should have one such object for a file, which closes when it is dropped.
    """

    def try_lock(self, place: int) -> bool:
        """Whether it was acquired. `place` is below 2**62."""

    def unlock(self, place: int) -> None:
        """Harmless when it is not held."""


class SharedWords(Protocol):
    """Unsigned 64-bit words that all processes see at once. A write to one may raise OSError."""

    def __getitem__(self, place: int, /) -> int: ...

    def __setitem__(self, place: int, value: int, /) -> None: ...


class Folder:
    """The folder of a store: on a local disk, at a URL, or simulated."""

    is_remote = False
    late_unlock_seconds = 0.0  # how long the lock may outlast a process that has died

    def __init__(self, path: str, mapped: bool = True) -> None:
        self.path = path
        self.mapped = mapped

    def path_of(self, name: str) -> str:
        """For messages. The folder may have moved since it was opened."""
        return os.path.join(self.path, name)

    def close(self) -> None:
        """Give back what the folder itself holds open. Its files and locks are not affected."""

    # Reading

    def names(self) -> list[str]:
        raise self._unsupported("listing")

    def sizes(self) -> dict[str, int]:
        """The size of each file, by name."""
        raise self._unsupported("listing")

    def read(self, name: str) -> bytes:
        """The whole of a small file."""
        raise self._unsupported("reading")

    def open(self, name: str, *, immutable: bool = True) -> ReadableFile:
        """Open a file at its present size. Only one that never changes is safe to map."""
        raise self._unsupported("reading")

    def fetch(self, spans: Sequence[tuple[str, int, int]]) -> list[bytes | memoryview]:
        """Parts of files, each a name, a start and an end. A remote folder asks for all at once."""
        return [self.open(name).read(start, end) for name, start, end in spans]

    def traffic(self) -> tuple[int, int]:
        """The requests made over a network so far, and the bytes that they fetched."""
        return 0, 0

    # Writing

    def make(self) -> None:
        """Create the folder and any parents that are missing, durably."""
        raise self._unsupported("writing")

    def keep_as_private_as(self, source: Folder) -> None:
        """Give the files that are made here no wider permissions than the store in `source` has."""

    def create(self, name: str, exclusive: bool = False) -> WritableFile:
        """An empty file. One that has the name is lost, or if `exclusive` is a FileExistsError."""
        raise self._unsupported("writing")

    def create_log(self, name: str) -> WritableLog:
        """`create` for many small appends. Readers may find zeros after them."""
        raise self._unsupported("appending")

    def open_log(self, name: str) -> WritableLog:
        """One that exists. `seek` must come before the first append."""
        raise self._unsupported("appending")

    def append_to(self, name: str) -> WritableFile:
        """Open a file that exists, to write at its end, whoever else has appended."""
        raise self._unsupported("appending")

    def rename(self, old: str, new: str) -> None:
        """Atomic: `new` is at all times its old file or its new one."""
        raise self._unsupported("renaming")

    def remove(self, name: str) -> None:
        """On Windows this is a PermissionError while anyone has the file open or mapped."""
        raise self._unsupported("writing")

    def sync(self) -> None:
        raise self._unsupported("writing")

    def check(self) -> None:
        """Raise OSError if the folder, or the store in it, has been deleted.

        Writing and syncing a deleted file both succeed, so nothing else would tell.
        """

    # Between processes

    def lock(self, name: str, timeout: float | None, shared: bool = False) -> FolderLock:
        """Lock the whole folder, through the file `name`, or raise LockedError after `timeout`.

        There is one exclusive holder, or any number of shared ones. The system frees the lock
        when the process ends in any way.
        """
        raise self._unsupported("locking")

    def mutex(self, name: str) -> Mutex:
        """A lock on the file `name`, which is made if it is missing. It is not yet acquired."""
        raise self._unsupported("locking")

    def byte_locks(self, name: str) -> ByteLocks:
        """Locks in the file `name`, which is made if it is missing."""
        raise self._unsupported("locking")

    def shared_words(self, name: str, count: int) -> SharedWords:
        """`count` words in the file `name`, zero at first.

        They are never synced: after a power cut they may hold anything. It is an OSError
        where the file system is found to give no such memory, or no lock that excludes.
        """
        raise self._unsupported("shared memory")

    def _unsupported(self, what: str) -> OSError:
        return OSError(errno.ENOTSUP, f"{what} is not possible here", self.path)
