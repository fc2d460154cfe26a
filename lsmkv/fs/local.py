"""The folder of a store on a local disk."""

from __future__ import annotations

import errno
import os
import re
import time
import weakref
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from lsmkv._clock import steady_seconds
from lsmkv.fs import locks
from lsmkv.fs.descriptor import Descriptor, fill_standard_streams
from lsmkv.fs.files import DescriptorReader, LocalWriter, ReopeningReader
from lsmkv.fs.folder import Folder, FolderLock, Mutex, ReadableFile, SharedWords, WritableLog
from lsmkv.fs.host import system
from lsmkv.fs.mapped import MappedReader
from lsmkv.fs.preallocated import PreallocatedFile
from lsmkv.fs.words import FileWords

T = TypeVar("T")

MANIFESTS = ("MANIFEST", "MANIFEST.copy")  # a store is there for as long as either is
APPEND = os.O_WRONLY | os.O_APPEND
WORD_BYTES = 8
# Linux may keep what one call wrote as one large page, and a first store into that is slow.
PIECE_BYTES = 64 << 10
DELETED = "the store was deleted while open"

# What systems and tools leave in a folder that its user thinks of as empty.
CLUTTER = re.compile(
    r"""lost\+found | \.Trash.* | \.directory | \.nfs[0-9a-f]+ | \.fuse_hidden[0-9a-f]+
    | \.DS_Store | \._.* | \.fseventsd | \.Spotlight-V100 | \.TemporaryItems | \.localized
    | Thumbs\.db | desktop\.ini | \$RECYCLE\.BIN | System\ Volume\ Information
    | \.snapshots? | \.zfs | @eaDir | \.stfolder | CACHEDIR\.TAG
    | \.gitkeep | \.keep | \.gitignore | \.ipynb_checkpoints""",
    re.VERBOSE | re.IGNORECASE,
)


class Access(NamedTuple):
    """Who may use a store's files."""

    mode: int
    user: int
    group: int


class LocalFolder(Folder):
    """It opens the folder at first use, and then acts on that one wherever it is moved."""

    late_unlock_seconds = system.LATE_UNLOCK_SECONDS

    def __init__(self, path: str, mapped: bool = True) -> None:
        super().__init__(path, mapped)
        self._own: system.Directory | None = None
        self._borrowed: Callable[[], system.Directory | None] | None = None  # from a lock
        self._first_status: os.stat_result | None = None
        self._access_of_source: Access | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path, "mapped": self.mapped}

    def __setstate__(self, state: dict[str, Any]) -> None:
        LocalFolder.__init__(self, **state)

    def _directory(self) -> system.Directory:
        directory = self._own or (self._borrowed() if self._borrowed else None)
        if directory is None or directory.fd < 0:
            directory = system.Directory.at(self.path)
            status = os.fstat(directory.fd)
            self._first_status = self._first_status or status
            if not os.path.samestat(status, self._first_status):
                raise FileNotFoundError(errno.ENOENT, "the store's folder was replaced", self.path)
            self._own = directory
        return directory

    def _call(self, method: Callable[..., T], *arguments: Any, name: str = "") -> T:
        """Call a method of the open folder. An error names the whole path."""
        try:
            fill_standard_streams()
            return method(self._directory(), *arguments)
        except OSError as error:
            error.filename = self.path_of(name) if name else self.path
            raise

    def _open_number(self, name: str, flags: int, mode: int = 0o666) -> int:
        return self._call(system.Directory.open, name, flags, mode, name=name)

    def _open(self, name: str, flags: int = os.O_RDONLY) -> Descriptor:
        return Descriptor(self._open_number(name, flags), self.path_of(name))

    def close(self) -> None:
        self._own = None

    # Reading

    def names(self) -> list[str]:
        return [name for name in self._call(system.Directory.names) if not CLUTTER.fullmatch(name)]

    def sizes(self) -> dict[str, int]:
        sizes = {}
        for name in self.names():
            with suppress(FileNotFoundError):  # a writer has just removed it
                sizes[name] = self._call(system.Directory.stat, name, name=name).st_size
        return sizes

    def read(self, name: str) -> bytes:
        file = DescriptorReader(self._open(name))
        try:
            return bytes(file.read(0, file.size))
        except OSError as error:
            error.filename = file.path
            raise

    def open(self, name: str, *, immutable: bool = True) -> ReadableFile:
        file = self._open(name)
        reader = DescriptorReader(file)
        if immutable and reader.size:
            if self.mapped:
                return MappedReader(file.path, system.map_file(file.fd, reader.size))
            if system.descriptors_are_scarce(file.fd):
                with suppress(OSError):  # where nothing can be mapped, it needs its descriptor
                    return ReopeningReader(file, partial(self._open, name))
        return reader

    # Writing

    def make(self) -> None:
        parent = LocalFolder(os.path.dirname(self.path))
        if parent.path != self.path and not os.path.isdir(system.native_path(parent.path)):
            parent.make()
        if not os.path.isdir(native := system.native_path(self.path)):
            with suppress(FileExistsError):
                os.mkdir(native)
        with suppress(PermissionError):  # a parent that we may not read was not changed by us
            parent.sync()

    def _access(self) -> Access | None:
        """That of the store's manifest, or None where there is no store."""
        for name in MANIFESTS:
            with suppress(FileNotFoundError):
                status = self._call(system.Directory.stat, name, name=name)
                return Access(status.st_mode & 0o666 | 0o600, status.st_uid, status.st_gid)
        return None

    def keep_as_private_as(self, source: Folder) -> None:
        if isinstance(source, LocalFolder):
            folder = source._call(system.Directory.stat, ".")
            # A store that has lost its manifests is taken to be private.
            mode, _, group = source._access() or Access(0o600, -1, folder.st_gid)
            may_enter = folder.st_mode & 0o011  # the others cannot reach its files at all
            self._access_of_source = Access(mode & (0o600 | may_enter * 0o6), -1, group)

    def _new_file(self, name: str, flags: int) -> LocalWriter:
        """A file that did not exist, which is no more open than the store."""
        access = self._access() or self._access_of_source
        fd = self._open_number(
            name, flags | os.O_CREAT | os.O_EXCL, access.mode if access else 0o666
        )
        file = LocalWriter(fd, self.path_of(name))
        if access:
            system.hand_over(file.fd, access.user, access.group)
        return file

    def _open_or_create(self, name: str, flags: int) -> LocalWriter:
        with suppress(FileExistsError):
            return self._new_file(name, flags)
        return LocalWriter(self._open_number(name, flags | os.O_CREAT), self.path_of(name))

    def create(self, name: str, exclusive: bool = False) -> LocalWriter:
        return self._create(name, APPEND, exclusive)

    def create_log(self, name: str) -> WritableLog:
        return self._as_log(self._create(name, os.O_RDWR))

    def open_log(self, name: str) -> WritableLog:
        return self._as_log(LocalWriter(self._open_number(name, os.O_RDWR), self.path_of(name)))

    def _as_log(self, file: LocalWriter) -> WritableLog:
        may_map = self.mapped and self._call(system.Directory.overwrites_in_place)
        return PreallocatedFile(file) if may_map else file

    def _create(self, name: str, flags: int, exclusive: bool = False) -> LocalWriter:
        try:
            return self._new_file(name, flags)
        except FileExistsError:
            if exclusive:
                raise
        with suppress(FileNotFoundError):
            self.remove(name)  # emptied instead, it would keep its permissions and its hard links
        return self._create(name, flags)

    def append_to(self, name: str) -> LocalWriter:
        return LocalWriter(self._open_number(name, APPEND), self.path_of(name))

    def rename(self, old: str, new: str) -> None:
        self._call(system.Directory.rename, old, new, name=old)

    def remove(self, name: str) -> None:
        self._call(system.Directory.remove, name, name=name)

    def sync(self) -> None:
        self._call(system.Directory.sync)

    def check(self) -> None:
        try:
            self._directory().stat(MANIFESTS[0])  # the short way, as every sync comes here
        except OSError:
            if self._access() is None:
                raise FileNotFoundError(errno.ENOENT, DELETED, self.path) from None

    # Between processes

    def lock(self, name: str, timeout: float | None, shared: bool = False) -> FolderLock:
        started = steady_seconds()
        while True:
            directory = self._call(system.Directory.again)
            lock = locks.FolderLock(directory, self._open_or_create(name, os.O_RDWR), self._reopen)
            if lock.try_acquire(shared):
                # One descriptor serves both, so that a process can have more stores open.
                self._borrowed, self._own = weakref.ref(directory), None
                return lock
            if timeout is not None and steady_seconds() - started >= timeout:
                raise locks.refusal(self._directory(), shared)
            time.sleep(locks.POLL_SECONDS)

    def _reopen(self) -> None:
        self._own = self._call(system.Directory.again)

    def mutex(self, name: str) -> Mutex:
        file = self._open_or_create(name, os.O_RDWR)
        return locks.LocalMutex(file, partial(self._open, name, os.O_RDWR))

    def byte_locks(self, name: str) -> locks.LocalByteLocks:
        return locks.LocalByteLocks(self._open_or_create(name, os.O_RDWR))

    def _check_can_share(self, name: str) -> None:
        if kind := self._call(system.Directory.foreign_file_system):
            cause = f"this folder is on {kind}, where writers may not share locks and mapped files"
        elif not self._lock_excludes(name):
            with suppress(OSError):  # or the store would pass for one that has been shared
                if not self.sizes().get(name):
                    self.remove(name)
            cause = "this file system lets two hold one exclusive lock"
        else:
            return
        advice = "use a local disk (in Docker, a named volume), or one writer without shared=True"
        raise OSError(errno.ENOTSUP, f"shared=True is not safe, as {cause}: {advice}", self.path)

    def _lock_excludes(self, name: str) -> bool:
        """Try to take it twice. It never waits: a refusal by another process is proof too."""
        with closing(self.mutex(name)) as first, closing(self.mutex(name)) as second:
            return not (first.acquire(wait=False) and second.acquire(wait=False))

    def shared_words(self, name: str, count: int) -> SharedWords:
        self._check_can_share(name)
        file, size = self._open_or_create(name, os.O_RDWR), count * WORD_BYTES
        if os.fstat(file.fd).st_size < size:
            # Real zeros, as a store to a hole on a full disk is a SIGBUS. The lock keeps a process
            # that is late from wiping what a faster one has stored by then.
            with closing(self.mutex(name)) as mutex:
                mutex.acquire()
                while (end := os.fstat(file.fd).st_size) < size:
                    file.call(system.write_at, bytes(min(size - end, PIECE_BYTES)), end)
        may_store = self._call(system.Directory.overwrites_in_place)
        return FileWords(file, system.map_file(file.fd, size, writable=may_store))
