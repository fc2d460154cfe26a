"""A file system in memory that keeps only what POSIX promises, and can fail any call.

A real kill cannot show a missing sync, as the system still holds the data. Here a power cut does.
"""

import errno
import os
import sys
import threading
import weakref
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from unittest import mock

from lsmkv import fs, location
from lsmkv.errors import CorruptionError, LockedError

SECTOR_BYTES = 32  # small, so that even one short record can be torn in its middle
AHEAD_BYTES = 300  # room for a few records and marks
DEADLOCK_SECONDS = 60


@dataclass(eq=False, slots=True)
class File:
    data: bytes = b""
    durable: bytes = b""
    clean_bytes: int = 0  # the system thinks that it has written this much, even if that failed
    memory: bytearray | None = None  # what `shared_words` has mapped
    grown_bytes: int = 0  # zeros follow the data up to here

    def copy(self):
        return replace(self, memory=self.memory and self.memory[:])

    @property
    def content(self):
        return self.data.ljust(self.grown_bytes, b"\0")

    def sync(self):
        self.durable = self.durable[: self.clean_bytes].ljust(self.clean_bytes, b"\0")
        self.durable += self.data[self.clean_bytes :]
        self.clean_bytes = len(self.data)

    def after_power_cut(self, random):
        """What was synced, then a tail of any length, whose sectors are right, zeros or noise."""
        if self.memory:
            size = len(self.memory)
            data = random.choice([bytes(self.memory), bytes(size), random.randbytes(size), b""])
            return File(data, data, len(data))
        data, tail = self.durable, self.data[self.clean_bytes :]
        if self.data != self.durable and random.random() < 0.8:
            tail = tail[: random.choice([len(tail), random.randint(0, len(tail))])]
            if random.random() < 0.5:
                start = random.randint(0, len(tail))
                size = len(tail[start : start + SECTOR_BYTES * random.choice([1, 4, 1000])])
                junk = random.choice([bytes, random.randbytes])(size)
                tail = tail[:start] + junk + tail[start + size :]
            data = data[: self.clean_bytes].ljust(self.clean_bytes, b"\0") + tail
        if self.grown_bytes:
            data = data.ljust(random.randint(0, self.grown_bytes), b"\0")
        return File(data, data, len(data))


class Directory:
    def __init__(self, files=()):
        self.files = dict(files)
        self.durable = self.files
        self.pending = []  # since the last sync. Each maps names to files, or to None if removed.

    def change(self, change):
        self.pending.append(change)
        self.files = _changed(self.files, change)

    def sync(self):
        self.durable, self.pending = self.files, []

    def copy(self):
        every = {file for names in (self.durable, *self.pending) for file in names.values()}
        copies = {file: file and file.copy() for file in every}
        twin = Directory((name, copies[file]) for name, file in self.durable.items())
        for change in self.pending:
            twin.change({name: copies[file] for name, file in change.items()})
        return twin

    def after_power_cut(self, random):
        """Each change of a name happened whole or not at all, whatever became of the others."""
        files, luck = self.durable, random.choice([0, 0.5, 0.5, 1])
        for change in self.pending:
            if random.random() < luck:
                files = _changed(files, change)
        return Directory((name, files[name].after_power_cut(random)) for name in sorted(files))


def _changed(files, change):
    return {name: file for name, file in (files | change).items() if file is not None}


class Holders:
    """The locks and mutexes that are held. One that is dropped is free, as a real one is."""

    def __init__(self):
        self.mutexes = weakref.WeakSet()

    def __len__(self):
        return len(self.mutexes)

    def discard(self, path):
        for mutex in [mutex for mutex in self.mutexes if mutex.folder.path == path]:
            mutex.release()


class Disk:
    """`watch(call, name)` hears of each call before it is made. It returns None, or how to fail:

    "before" the call has any effect, "midway" through an append, or "after" its full effect.
    """

    def __init__(self, directories=()):
        self.directories = dict(directories)
        self.watch = lambda call, name: None
        self.lock = threading.RLock()  # each call is atomic
        self.freed = threading.Condition(self.lock)  # told when a mutex is released
        self.locked = Holders()
        self.sync_sites = set()  # the file and line of each sync that was asked for
        self.ignored_sync_site = None

    def after_kill(self):
        return self._with({path: found.copy() for path, found in self.directories.items()})

    def after_power_cut(self, random):
        return self._with(
            {p: found.after_power_cut(random) for p, found in self.directories.items()}
        )

    def _with(self, directories):
        disk = type(self)(directories)
        disk.sync_sites, disk.ignored_sync_site = self.sync_sites, self.ignored_sync_site
        return disk

    @contextmanager
    def mounted(self):
        """Stores that are opened in this block are on this disk."""
        with mock.patch.object(location, "open_folder", self.open_folder):
            yield self

    def open_folder(self, path, *_, **__):
        return Folder(self, os.fspath(path))

    def call(self, call, name, effect, partial_effect=lambda: None):
        failure = self.watch(call, name)
        with self.lock:
            if failure is None:
                return effect()
            if failure == "after":
                effect()
            elif failure == "midway":
                partial_effect()
        code = errno.ENOSPC if call in ("create", "append") else errno.EIO
        raise OSError(code, f"{os.strerror(code)} (simulated, in {call})", name)

    def sync(self, name, effect, partial_effect=lambda: None):
        caller = sys._getframe(2)
        site = os.path.basename(caller.f_code.co_filename), caller.f_lineno
        self.sync_sites.add(site)
        if site != self.ignored_sync_site:
            self.call("sync", name, effect, partial_effect)


class Folder(fs.Folder):
    def __init__(self, disk, path):
        super().__init__(path)
        self.disk = disk

    @property
    def _directory(self):
        return _found(self.disk.directories, self.path, self.path)

    def _file(self, name):
        return _found(self._directory.files, name, self.path_of(name))

    def make(self):
        self.disk.call("make", "", lambda: self.disk.directories.setdefault(self.path, Directory()))

    def names(self):
        return self.disk.call("names", "", lambda: list(self._directory.files))

    def sizes(self):
        return self.disk.call(
            "names", "", lambda: {n: len(f.content) for n, f in self._directory.files.items()}
        )

    def read(self, name):
        return self.disk.call("read", name, lambda: self._file(name).content)

    def open(self, name, *, immutable=True):
        return self.disk.call("open", name, lambda: Reader(self, name, self._file(name)))

    def create(self, name, exclusive=False):
        def effect():
            if name not in self._directory.files:
                self._directory.change({name: File()})
            elif exclusive:
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), self.path_of(name))
            file = self._file(name)
            file.data, file.clean_bytes, file.grown_bytes = b"", 0, 0
            return Writer(self.disk, name, file)

        return self.disk.call("create", name, effect)

    def create_log(self, name):
        """Every other log is grown ahead, as a file system may allow that or not."""
        writer = self.create(name)
        writer.grows_ahead = int(name.split(".")[0]) % 2 == 0
        return writer

    def append_to(self, name):
        def effect():
            file = self._file(name)
            file.data = file.content  # the end of the file is past any zeros
            return Writer(self.disk, name, file)

        return self.disk.call("open", name, effect)

    def rename(self, old, new):
        self.disk.call(
            "rename", new, lambda: self._directory.change({old: None, new: self._file(old)})
        )

    def remove(self, name):
        self.disk.call(
            "remove", name, lambda: self._file(name) and self._directory.change({name: None})
        )

    def sync(self):
        self.disk.sync("", self._directory.sync)

    def _file_made_if_missing(self, name):
        if name not in self._directory.files:
            with suppress(FileExistsError):
                self.create(name, exclusive=True)
        return self._file(name)

    def lock(self, name, timeout, shared=False):
        self._file_made_if_missing(name)
        lock = Mutex(self, name, self._directory)
        if not self.disk.call("lock", name, lambda: lock.take(shared, timeout)):
            raise LockedError(f"{self.path} is open for writing: see lock_timeout and shared=True")
        return lock

    def mutex(self, name):
        return Mutex(self, name, self._file_made_if_missing(name))

    def shared_words(self, name, count):
        def effect():
            file.data = file.data.ljust(8 * count, b"\0")
            file.memory = file.memory or bytearray(file.data)
            return memoryview(file.memory)[: 8 * count].cast("Q")

        file = self._file_made_if_missing(name)
        return self.disk.call("open", name, effect)

    def free_locks(self):
        """What the system does when the process that opened this folder dies."""
        with self.disk.lock:
            for mutex in [mutex for mutex in self.disk.locked.mutexes if mutex.folder is self]:
                mutex.release()


def _found(mapping, key, path):
    if key not in mapping:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    return mapping[key]


class Mutex:
    """An `flock` on `target`, a file or a directory. Each object stands for one open file."""

    fd = -1

    def __init__(self, folder, name, target):
        self.folder, self.disk, self.name, self.target = folder, folder.disk, name, target
        self.shared = False

    def acquire(self, shared=False, wait=True):
        self.disk.watch("acquire", self.name)  # a place to let others run, which never fails
        taken = self.take(shared, DEADLOCK_SECONDS if wait else 0)
        assert taken or not wait, f"a deadlock on {self.name}"
        return taken

    def take(self, shared, timeout):
        def is_free():
            others = set(self.disk.locked.mutexes) - {self}
            rivals = [other for other in others if other.target is self.target]
            return all(shared and rival.shared for rival in rivals)

        with self.disk.lock:
            if shared != self.shared:
                self.release()  # as Linux does, even if the new lock is then refused
            if not self.disk.freed.wait_for(is_free, timeout):
                return False
            self.shared = shared
            self.disk.locked.mutexes.add(self)
            return True

    def release(self):
        with self.disk.lock:
            self.disk.locked.mutexes.discard(self)
            self.disk.freed.notify_all()

    def close(self):
        self.closed = True
        self.release()


class Reader:
    mapping, read_ahead_bytes = None, 4096

    def __init__(self, folder, name, file):
        self.disk, self.name, self.file = folder.disk, name, file
        self.path, self.size = folder.path_of(name), len(file.content)

    def read(self, start, end):
        if not 0 <= start <= end <= min(self.size, len(self.file.content)):
            raise CorruptionError("the file is cut short", self.path, self.size)
        return self.disk.call("read", self.name, lambda: self.file.content[start:end])

    def read_many(self, spans):
        return [self.read(*span) for span in spans]

    def read_from(self, offset):
        return self.disk.call("read", self.name, lambda: self.file.content[offset:])


class Writer:
    grows_ahead = False

    def __init__(self, disk, name, file):
        self.disk, self.name, self.file = disk, name, file

    def append(self, data):
        def write(part):
            self.file.data += bytes(part)
            if self.grows_ahead and len(self.file.data) > self.file.grown_bytes:
                self.file.grown_bytes = len(self.file.data) + AHEAD_BYTES

        self.disk.call(
            "append", self.name, lambda: write(data), lambda: write(data[: len(data) // 2])
        )

    def start_sync(self):
        """Unsynced bytes may reach this disk at any time as it is."""

    def sync(self):
        def drop_pages():  # as Linux does: they can still be read, and no later sync writes them
            self.file.clean_bytes = len(self.file.data)

        self.disk.sync(self.name, self.file.sync, drop_pages)

    def close(self):
        self.closed = True
        self.disk.call("close", self.name, lambda: None)
