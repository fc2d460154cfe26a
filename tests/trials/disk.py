"""A file system in memory that keeps only what POSIX promises, and can fail any call.

A real kill cannot show a missing sync, as the system still holds the data. Here a power cut does.
"""

import errno
import os
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

from lsmkv import fs, location
from lsmkv.errors import CorruptionError, LockedError

SECTOR_BYTES = 32  # small, so that even one short record can be torn in its middle


@dataclass(eq=False, slots=True)
class File:
    data: bytes = b""
    durable: bytes = b""
    clean_bytes: int = 0  # the system thinks that it has written this much, even if that failed

    def copy(self):
        return File(self.data, self.durable, self.clean_bytes)

    def sync(self):
        self.durable = self.durable[: self.clean_bytes].ljust(self.clean_bytes, b"\0")
        self.durable += self.data[self.clean_bytes :]
        self.clean_bytes = len(self.data)

    def after_power_cut(self, random):
        """What was synced, then a tail of any length, whose sectors are right, zeros or noise."""
        data, tail = self.durable, self.data[self.clean_bytes :]
        if self.data != self.durable and random.random() < 0.8:
            tail = tail[: random.choice([len(tail), random.randint(0, len(tail))])]
            if random.random() < 0.5:
                start = random.randint(0, len(tail))
                size = len(tail[start : start + SECTOR_BYTES * random.choice([1, 4, 1000])])
                junk = random.choice([bytes, random.randbytes])(size)
                tail = tail[:start] + junk + tail[start + size :]
            data = data[: self.clean_bytes].ljust(self.clean_bytes, b"\0") + tail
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


class Disk:
    """`watch(call, name)` hears of each call before it is made. It returns None, or how to fail:

    "before" the call has any effect, "midway" through an append, or "after" its full effect.
    """

    def __init__(self, directories=()):
        self.directories = dict(directories)
        self.watch = lambda call, name: None
        self.lock = threading.RLock()  # each call is atomic
        self.locked = set()  # the paths that have a writer
        self.sync_sites = set()  # the file and line of each sync that was asked for
        self.ignored_sync_site = None

    def after_kill(self):
        return self._with({path: found.copy() for path, found in self.directories.items()})

    def after_power_cut(self, random):
        return self._with(
            {p: found.after_power_cut(random) for p, found in self.directories.items()}
        )

    def _with(self, directories):
        disk = Disk(directories)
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

    def read(self, name):
        return self.disk.call("read", name, lambda: self._file(name).data)

    def open(self, name, *, immutable=True):
        return self.disk.call("open", name, lambda: Reader(self, name, self._file(name)))

    def create(self, name):
        def effect():
            if name not in self._directory.files:
                self._directory.change({name: File()})
            file = self._file(name)
            file.data, file.clean_bytes = b"", 0
            return Writer(self.disk, name, file)

        return self.disk.call("create", name, effect)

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

    def check(self):
        """Nobody deletes a store on this disk."""

    def lock(self, name, timeout):
        if name not in self._directory.files:
            self.create(name)
        return self.disk.call("lock", name, lambda: Lock(self.disk.locked, self.path))


def _found(mapping, key, path):
    if key not in mapping:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    return mapping[key]


class Lock:
    path = None

    def __init__(self, locked, path):
        self.locked = locked
        if path in locked:
            raise LockedError(path)
        self.path = path
        locked.add(path)

    def close(self):
        path, self.path = self.path, None
        self.locked.discard(path)

    __del__ = close


class Reader:
    mapping, read_ahead_bytes = None, 4096

    def __init__(self, folder, name, file):
        self.disk, self.name, self.file = folder.disk, name, file
        self.path, self.size = folder.path_of(name), len(file.data)

    def read(self, start, end):
        if not 0 <= start <= end <= min(self.size, len(self.file.data)):
            raise CorruptionError("the file is cut short", self.path, self.size)
        return self.disk.call("read", self.name, lambda: self.file.data[start:end])

    def read_many(self, spans):
        return [self.read(*span) for span in spans]


class Writer:
    def __init__(self, disk, name, file):
        self.disk, self.name, self.file = disk, name, file

    def append(self, data):
        def write(part):
            self.file.data += bytes(part)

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
        self.disk.call("close", self.name, lambda: None)
