"""The only way that a store touches the file system.

Nothing here is durable until it is synced: a file's bytes by `sync` on the file, and its name by
`sync` on the folder. Tests put a folder in this one's place that forgets all the rest.
"""

from __future__ import annotations

import ctypes
import fcntl
import mmap
import os
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

from lsmkv.errors import CorruptionError, LockedError

LOCK_POLL_SECONDS = 0.002
UNFINISHED = "UNFINISHED"  # a file that marks a folder while a store is being published to it

_sync_file_range = getattr(ctypes.CDLL(None), "sync_file_range", None)  # only Linux has it
SYNC_FILE_RANGE_WRITE = 2  # start, and do not wait: so any error is left for `fsync` to report


class ReadableFile(Protocol):
    """An open file. It stays readable after its name is removed."""

    path: str
    size: int
    mapping: memoryview | None  # the whole file, where it is mapped into memory
    read_ahead_bytes: int  # the most that a scan should ask for in one read

    def read(self, start: int, end: int) -> bytes | memoryview:
        """All of the bytes from `start` up to `end`, or an error."""

    def read_many(self, spans: Sequence[tuple[int, int]]) -> list[bytes | memoryview]:
        """The same for several spans."""


class WritableFile(Protocol):
    """A new file, which only grows."""

    def append(self, data: bytes | memoryview) -> None:
        """Hand all of `data` to the system. After an error, any part of it may be in the file."""

    def start_sync(self) -> None:
        """A hint that `sync` will come, so the disk can work meanwhile. It promises nothing."""

    def sync(self) -> None: ...

    def close(self) -> None: ...


class Lock(Protocol):
    def close(self) -> None: ...


class Descriptor:
    """A file descriptor that closes with its last reference, so never under a thread's feet."""

    fd = -1

    def __init__(self, path: str, flags: int) -> None:
        self.path = path
        self.fd = os.open(path, flags, 0o666)

    def sync(self) -> None:
        try:
            if hasattr(fcntl, "F_FULLFSYNC"):  # on macOS, fsync stops at the drive's cache
                fcntl.fcntl(self.fd, fcntl.F_FULLFSYNC)
            else:
                os.fsync(self.fd)
        except OSError as error:
            error.filename = self.path
            raise

    def close(self, _close: object = os.close) -> None:
        fd, self.fd = self.fd, -1
        if fd >= 0:
            _close(fd)  # type: ignore[operator]  # bound early: `os` may be gone at exit

    __del__ = close


class LocalWriter(Descriptor):
    def append(self, data: bytes | memoryview) -> None:
        try:
            written = os.write(self.fd, data)
            while written < len(data):
                written += os.write(self.fd, memoryview(data)[written:])
        except OSError as error:
            error.filename = self.path
            raise

    def start_sync(self) -> None:
        if _sync_file_range:
            whole_file = ctypes.c_int64(0), ctypes.c_int64(0)
            _sync_file_range(self.fd, *whole_file, SYNC_FILE_RANGE_WRITE)


class LocalLock(Descriptor):
    """A `flock`. It belongs to the open file, which a forked child shares."""

    def __init__(self, path: str) -> None:
        super().__init__(path, os.O_RDWR | os.O_CREAT)
        _locks.add(self)

    def try_lock(self) -> bool:
        import portalocker  # slow to import, and readers never need it

        try:
            portalocker.lock(self.fd, portalocker.LOCK_EX | portalocker.LOCK_NB)
        except portalocker.AlreadyLocked:
            return False
        return True

    def close(self, _close: object = os.close) -> None:
        import portalocker

        if self.fd >= 0:
            portalocker.unlock(self.fd)  # closing is not enough while a new child has a copy
        super().close()


_locks: weakref.WeakSet[LocalLock] = weakref.WeakSet()


def _drop_inherited_locks() -> None:
    for lock in _locks:
        Descriptor.close(lock)  # to unlock would take the lock from the parent too


os.register_at_fork(after_in_child=_drop_inherited_locks)


class LocalReader(Descriptor):
    read_ahead_bytes = 256 << 10

    def __init__(self, path: str, mapped: bool) -> None:
        super().__init__(path, os.O_RDONLY)
        self.size = os.fstat(self.fd).st_size
        self.mapping: memoryview | None = None
        if mapped and self.size:
            self.mapping = memoryview(mmap.mmap(self.fd, self.size, access=mmap.ACCESS_READ))
            self.close()  # the mapping has a descriptor of its own

    def read(self, start: int, end: int) -> bytes | memoryview:
        if not 0 <= start <= end <= self.size:
            raise CorruptionError("the file is cut short", self.path, self.size)
        if self.mapping is not None:
            return self.mapping[start:end]
        data = b""
        while len(data) < end - start:
            at = start + len(data)
            if not (more := os.pread(self.fd, end - at, at)):
                raise CorruptionError("the file is cut short", self.path, at)
            data += more
        return data

    def read_many(self, spans: Sequence[tuple[int, int]]) -> list[bytes | memoryview]:
        return [self.read(start, end) for start, end in spans]


class Folder:
    """The folder of a store, on a local file system."""

    is_remote = False

    def __init__(self, path: str, mapped: bool = True) -> None:
        self.path = path
        self.mapped = mapped

    def path_of(self, name: str) -> str:
        return os.path.join(self.path, name)

    def make(self) -> None:
        """Create the folder and any parents that are missing, durably."""
        parent = Folder(os.path.dirname(self.path))
        if not os.path.isdir(parent.path):
            parent.make()
        with suppress(FileExistsError):
            os.mkdir(self.path)
        with suppress(PermissionError):  # a parent that we may not read was not changed by us
            parent.sync()

    def names(self) -> list[str]:
        return os.listdir(self.path)

    def sizes(self) -> dict[str, int]:
        """The size of each file, by name."""
        return {entry.name: entry.stat().st_size for entry in os.scandir(self.path)}

    def traffic(self) -> tuple[int, int]:
        """The requests made over a network so far, and the bytes that they fetched."""
        return 0, 0

    def read(self, name: str) -> bytes:
        """The whole of a small file."""
        with open(self.path_of(name), "rb", buffering=0) as file:
            return file.read()

    def open(self, name: str, *, immutable: bool = True) -> ReadableFile:
        """Open a file at its present size. Only one that never changes is safe to map."""
        return LocalReader(self.path_of(name), self.mapped and immutable)

    def create(self, name: str) -> WritableFile:
        return LocalWriter(self.path_of(name), os.O_WRONLY | os.O_CREAT | os.O_TRUNC)

    def rename(self, old: str, new: str) -> None:
        """Atomic: `new` is at all times its old file or its new one."""
        os.replace(self.path_of(old), self.path_of(new))

    def remove(self, name: str) -> None:
        os.remove(self.path_of(name))

    def sync(self) -> None:
        Descriptor(self.path, os.O_RDONLY).sync()

    def check(self) -> None:
        """Raise OSError if the folder, or the store in it, has been deleted."""
        os.stat(self.path_of("MANIFEST"))

    def lock(self, name: str, timeout: float | None) -> Lock:
        """Take the writer's lock. The system lets go of it when the process ends in any way."""
        file, started = LocalLock(self.path_of(name)), time.monotonic()
        while not file.try_lock():
            if timeout is not None and time.monotonic() - started >= timeout:
                file.close()
                raise LockedError(
                    f"{self.path} is open for writing elsewhere: "
                    "wait with lock_timeout, or open it with readonly=True"
                )
            time.sleep(LOCK_POLL_SECONDS)
        return file
