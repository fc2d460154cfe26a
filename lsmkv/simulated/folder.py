"""The simulated disk as a store sees it: an `fs.Folder`, any of whose calls can be made to fail."""

from __future__ import annotations

import errno
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from random import Random
from typing import Any, Self, TypeVar
from unittest import mock

from lsmkv import fs, location
from lsmkv.errors import CorruptionError, LockedError
from lsmkv.simulated.disk import Directory, File

DEADLOCK_SECONDS = 60

T = TypeVar("T")
Effect = Callable[[], object]


class Disk:
    """`watch(call, name)` hears of each call before it is made. It returns None, or how to fail:

    "before" the call has any effect, "midway" through an append, or "after" its full effect.
    """

    def __init__(
        self, directories: Mapping[str, Directory] | Iterable[tuple[str, Directory]] = ()
    ) -> None:
        self.directories = dict(directories)
        self.watch: Callable[[str, str], str | None] = lambda call, name: None
        self.count: Callable[[str, int], None] = lambda call, size: None  # each read and append
        self.lock = threading.RLock()  # each call is atomic
        self.freed = threading.Condition(self.lock)  # told when a mutex is released
        self.locked = Holders()

    def after_kill(self) -> Self:
        return self._with({path: found.copy() for path, found in self.directories.items()})

    def after_power_cut(self, random: Random) -> Self:
        return self._with(
            {path: found.after_power_cut(random) for path, found in self.directories.items()}
        )

    def _with(self, directories: dict[str, Directory]) -> Self:
        return type(self)(directories)

    @contextmanager
    def mounted(self) -> Iterator[Self]:
        """Stores that are opened in this block are on this disk."""
        with mock.patch.object(location, "open_folder", self.open_folder):
            yield self

    def open_folder(self, path: str | os.PathLike[str], *_: Any, **__: Any) -> Folder:
        return Folder(self, os.fspath(path))

    def call(self, call: str, name: str, effect: Callable[[], T], part: Effect = lambda: None) -> T:
        """Make a call, or fail it. `part` is the effect that it has if it fails midway."""
        failure = self.watch(call, name)
        with self.lock:
            if failure is None:
                return effect()
            if failure == "after":
                effect()
            elif failure == "midway":
                part()
        code = errno.ENOSPC if call in ("create", "append") else errno.EIO
        raise OSError(code, f"{os.strerror(code)} (simulated, in {call})", name)

    def read(self, name: str, effect: Callable[[], bytes]) -> bytes:
        data = self.call("read", name, effect)
        self.count("read", len(data))
        return data

    def sync(self, name: str, effect: Effect, part: Effect = lambda: None) -> None:
        self.call("sync", name, effect, part)


class Folder(fs.Folder):
    def __init__(self, disk: Disk, path: str) -> None:
        super().__init__(path)
        self.disk = disk

    @property
    def _directory(self) -> Directory:
        return _found(self.disk.directories, self.path, self.path)

    def _file(self, name: str) -> File:
        return _found(self._directory.files, name, self.path_of(name))

    def make(self) -> None:
        self.disk.call("make", "", lambda: self.disk.directories.setdefault(self.path, Directory()))

    def names(self) -> list[str]:
        return self.disk.call("names", "", lambda: list(self._directory.files))

    def sizes(self) -> dict[str, int]:
        return self.disk.call(
            "names", "", lambda: {n: len(f.content) for n, f in self._directory.files.items()}
        )

    def read(self, name: str) -> bytes:
        return self.disk.read(name, lambda: self._file(name).content)

    def open(self, name: str, *, immutable: bool = True) -> Reader:
        return self.disk.call("open", name, lambda: Reader(self, name, self._file(name)))

    def create(self, name: str, exclusive: bool = False) -> Writer:
        def effect() -> Writer:
            if name not in self._directory.files:
                self._directory.change({name: File()})
            elif exclusive:
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), self.path_of(name))
            file = self._file(name)
            file.data, file.clean_bytes, file.grown_bytes = b"", 0, 0
            return Writer(self.disk, name, file)

        return self.disk.call("create", name, effect)

    def create_log(self, name: str) -> Writer:
        return self.create(name)

    def open_log(self, name: str) -> Writer:
        return self.disk.call("open", name, lambda: Writer(self.disk, name, self._file(name)))

    def append_to(self, name: str) -> Writer:
        def effect() -> Writer:
            file = self._file(name)
            file.data = file.content  # the end of the file is past any zeros
            return Writer(self.disk, name, file)

        return self.disk.call("open", name, effect)

    def rename(self, old: str, new: str) -> None:
        self.disk.call(
            "rename", new, lambda: self._directory.change({old: None, new: self._file(old)})
        )

    def remove(self, name: str) -> None:
        def effect() -> None:
            self._file(name)  # raises if there is none
            self._directory.change({name: None})

        self.disk.call("remove", name, effect)

    def sync(self) -> None:
        self.disk.sync("", self._directory.sync)

    def _file_made_if_missing(self, name: str) -> File:
        if name not in self._directory.files:
            with suppress(FileExistsError):
                self.create(name, exclusive=True)
        return self._file(name)

    def lock(self, name: str, timeout: float | None, shared: bool = False) -> Mutex:
        self._file_made_if_missing(name)
        lock = Mutex(self, name, self._directory)
        if not self.disk.call("lock", name, lambda: lock.take(shared, timeout)):
            raise LockedError(f"{self.path} is open for writing: see lock_timeout and shared=True")
        return lock

    def mutex(self, name: str) -> Mutex:
        return Mutex(self, name, self._file_made_if_missing(name))

    def byte_locks(self, name: str) -> ByteLocks:
        return ByteLocks(self, name, self._file_made_if_missing(name))

    def shared_words(self, name: str, count: int) -> memoryview:
        def effect() -> memoryview:
            file.data = file.data.ljust(8 * count, b"\0")
            file.memory = file.memory or bytearray(file.data)
            return memoryview(file.memory)[: 8 * count].cast("Q")

        file = self._file_made_if_missing(name)
        return self.disk.call("open", name, effect)

    def free_locks(self) -> None:
        """What the system does when the process that opened this folder dies."""
        with self.disk.lock:
            for mutex in [mutex for mutex in self.disk.locked.mutexes if mutex.folder is self]:
                mutex.release()


def _found(mapping: Mapping[str, T], key: str, path: str) -> T:
    if key not in mapping:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    return mapping[key]


class Reader:
    mapping: memoryview | None = None
    read_ahead_bytes = 4096

    def __init__(self, folder: Folder, name: str, file: File) -> None:
        self.disk, self.name, self.file = folder.disk, name, file
        self.path, self.size = folder.path_of(name), len(file.content)

    def read(self, start: int, end: int) -> bytes:
        if not 0 <= start <= end <= min(self.size, len(self.file.content)):
            raise CorruptionError("the file is cut short", self.path, self.size)
        return self.disk.read(self.name, lambda: self.file.content[start:end])

    def read_many(self, spans: Sequence[tuple[int, int]]) -> list[bytes | memoryview]:
        return [self.read(*span) for span in spans]

    def refresh_size(self) -> int:
        self.disk.read(self.name, bytes)
        self.size = len(self.file.content)
        return self.size


class Writer:
    ahead_bytes = 0  # when the file is full, grow it by this many zeros past its data

    def __init__(self, disk: Disk, name: str, file: File) -> None:
        self.disk, self.name, self.file = disk, name, file

    def append(self, data: bytes | memoryview) -> None:
        def write(part: bytes | memoryview) -> None:
            self.file.data += bytes(part)
            self.disk.count("append", len(part))
            if self.ahead_bytes and len(self.file.data) > self.file.grown_bytes:
                self.file.grown_bytes = len(self.file.data) + self.ahead_bytes

        self.disk.call(
            "append", self.name, lambda: write(data), lambda: write(data[: len(data) // 2])
        )

    def append_all(self, parts: Sequence[bytes | bytearray | memoryview]) -> None:
        self.append(b"".join(parts))

    def seek(self, offset: int) -> None:
        assert offset == len(self.file.data), "a log must go on just after its last record"

    def start_sync(self) -> None:
        """Unsynced bytes may reach this disk at any time as it is."""

    def sync(self) -> None:
        def drop_pages() -> None:
            """As Linux does: they can still be read, and no later sync writes them."""
            self.file.clean_bytes = len(self.file.data)

        self.disk.sync(self.name, self.file.sync, drop_pages)

    def close(self) -> None:
        self.closed = True
        self.disk.call("close", self.name, lambda: None)


class Holders:
    """The locks and mutexes that are held. One that is dropped is free, as a real one is."""

    def __init__(self) -> None:
        self.mutexes: weakref.WeakSet[Mutex] = weakref.WeakSet()

    def __len__(self) -> int:
        return len(self.mutexes)

    def discard(self, path: str) -> None:
        for mutex in [mutex for mutex in self.mutexes if mutex.folder.path == path]:
            mutex.release()


class Mutex:
    """A lock on `target`: a file, a directory or a byte. Each object stands for one open file."""

    fd = -1

    def __init__(self, folder: Folder, name: str, target: object, place: int = -1) -> None:
        self.folder, self.disk, self.name, self.target = folder, folder.disk, name, target
        self.shared, self.place = False, place

    def acquire(self, shared: bool = False, wait: bool = True) -> bool:
        self.disk.watch("acquire", self.name)  # a place to let others run, which never fails
        taken = self.take(shared, DEADLOCK_SECONDS if wait else 0)
        assert taken or not wait, f"a deadlock on {self.name}"
        return taken

    def take(self, shared: bool, timeout: float | None) -> bool:
        def is_free() -> bool:
            others = set(self.disk.locked.mutexes) - {self}
            rivals = [o for o in others if o.target is self.target and o.place == self.place]
            return all(shared and rival.shared for rival in rivals)

        with self.disk.lock:
            if shared != self.shared:
                self.release()  # as Linux does, even if the new lock is then refused
            if not self.disk.freed.wait_for(is_free, timeout):
                return False
            self.shared = shared
            self.disk.locked.mutexes.add(self)
            return True

    def release(self) -> None:
        with self.disk.lock:
            self.disk.locked.mutexes.discard(self)
            self.disk.freed.notify_all()

    def close(self) -> None:
        self.closed = True
        self.release()


class ByteLocks:
    def __init__(self, folder: Folder, name: str, file: File) -> None:
        self._mutex_at = partial(Mutex, folder, name, file)
        self._tried: dict[int, Mutex] = {}

    def try_lock(self, place: int) -> bool:
        return self._tried.setdefault(place, self._mutex_at(place)).acquire(wait=False)

    def unlock(self, place: int) -> None:
        if mutex := self._tried.pop(place, None):
            mutex.release()
