"""The calls that are particular to Linux, macOS and the other POSIX systems."""

from __future__ import annotations

import ctypes
import errno
import fcntl
import mmap
import os
import resource
import struct
import sys
from collections.abc import Sequence
from contextlib import suppress
from ctypes import c_int, c_int64, c_long, c_size_t, c_ssize_t, c_void_p
from typing import Any

from lsmkv.fs import mounts
from lsmkv.fs.descriptor import Descriptor
from lsmkv.fs.folder import HUGE_PAGE_BYTES

assert sys.platform != "win32"

MAX_PARTS = 1024
MAP_FIXED = 0x10
MACOS_OFD_SETLK = 90  # which older builds of Python do not name
FETCH_BYTES = 128 << 10  # Linux may take no more in one hint
LATE_UNLOCK_SECONDS = 0.0  # a process that has ended holds no lock
NO_FULL_SYNC = {errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.EINVAL, errno.ENOSYS}
SYNC_FILE_RANGE_WRITE = 2  # start, and do not wait: so any error is left for `fsync` to report

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.argtypes = c_void_p, c_size_t, c_int, c_int, c_int, c_long
_libc.mmap.restype = c_void_p
_sync_file_range = getattr(_libc, "sync_file_range", None)  # only Linux has it


def native_path(path: str) -> str:
    return path


class Directory(Descriptor):
    """An open folder. Names are looked up in it, whatever has become of its path."""

    __slots__ = ()

    @classmethod
    def at(cls, path: str) -> Directory:
        return cls(os.open(path, os.O_RDONLY | os.O_DIRECTORY), path)

    def again(self) -> Directory:
        """The same folder, with a lock and a place in the listing of its own."""
        return Directory(self.open(".", os.O_RDONLY), self.path)

    def open(self, name: str, flags: int, mode: int = 0o666) -> int:
        return os.open(name, flags, mode, dir_fd=self.fd)

    def stat(self, name: str) -> os.stat_result:
        return os.stat(name, dir_fd=self.fd)

    def names(self) -> list[str]:
        listing = self.again()
        return os.listdir(listing.fd)

    def rename(self, old: str, new: str) -> None:
        os.replace(old, new, src_dir_fd=self.fd, dst_dir_fd=self.fd)

    def remove(self, name: str) -> None:
        os.remove(name, dir_fd=self.fd)

    def sync(self) -> None:
        own = self.again()  # an error is reported once to each open file, and threads share this
        try:
            sync(own.fd)
        except OSError as error:
            if error.errno != errno.EINVAL:  # which says that this file system syncs no folder
                raise

    def overwrites_in_place(self) -> bool:
        """Whether bytes that a file has can be changed on a full disk, as in ext4 and tmpfs.

        Others, such as Btrfs and XFS, may write the change to a new place.
        """
        return mounts.kind_number(self.fd) in (mounts.EXT4, mounts.TMPFS)

    def foreign_file_system(self) -> str | None:
        """Its name, if the folder is on a network or is lent by the host of a virtual machine."""
        return mounts.foreign_kind(self.fd)

    def try_lock(self, shared: bool) -> bool:
        """A lock file can be deleted and made anew while it is held. The folder cannot."""
        try:
            return lock(self.fd, shared, wait=False)
        except OSError:  # this file system locks only files, so the lock file must do
            return True

    def unlock(self) -> None:
        with suppress(OSError):
            unlock(self.fd)


def replace(old: str, new: str) -> None:
    os.replace(old, new)


def sync(fd: int) -> None:
    if hasattr(fcntl, "F_FULLFSYNC"):  # on macOS, fsync stops at the drive's cache
        try:
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in NO_FULL_SYNC:  # as on SMB or exFAT, where fsync is all there is
                raise
    os.fsync(fd)


def start_sync(fd: int) -> None:
    if _sync_file_range:
        whole_file = c_int64(0), c_int64(0)
        _sync_file_range(fd, *whole_file, SYNC_FILE_RANGE_WRITE)


def read_at(fd: int, size: int, offset: int) -> bytes:
    return os.pread(fd, size, offset)


def write_at(fd: int, data: bytes, offset: int) -> None:
    os.pwrite(fd, data, offset)


def write_parts(fd: int, parts: Sequence[Any], offset: int | None = None) -> int:
    """Write as much of them as one call takes, at `offset` or else at the end."""
    parts = parts[:MAX_PARTS]
    return os.writev(fd, parts) if offset is None else os.pwritev(fd, parts, offset)


def lock(fd: int, shared: bool, wait: bool) -> bool:
    """The lock belongs to the open file, which a forked child shares."""
    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        fcntl.flock(fd, kind if wait else kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def unlock(fd: int) -> None:
    fcntl.flock(fd, fcntl.LOCK_UN)


def try_lock_byte(fd: int, place: int) -> bool:
    try:
        _set_byte_lock(fd, place, is_on=True)
    except (BlockingIOError, PermissionError):  # POSIX allows either
        return False
    return True


def unlock_byte(fd: int, place: int) -> None:
    _set_byte_lock(fd, place, is_on=False)


def _set_byte_lock(fd: int, place: int, is_on: bool) -> None:
    """POSIX's locks are the last resort: they end when the process closes any copy of the file."""
    kind = fcntl.F_WRLCK if is_on else fcntl.F_UNLCK
    if sys.platform == "linux":
        fcntl.fcntl(fd, fcntl.F_OFD_SETLK, struct.pack("hhqqi0q", kind, os.SEEK_SET, place, 1, 0))
    elif sys.platform == "darwin":
        fcntl.fcntl(fd, MACOS_OFD_SETLK, struct.pack("qqihh", place, 1, 0, kind, os.SEEK_SET))
    else:
        fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB if is_on else fcntl.LOCK_UN, 1, place)


def descriptors_are_scarce(newest: int) -> bool:
    """Whether half of `ulimit -n` is in use. A new descriptor gets the lowest free number."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return limit != resource.RLIM_INFINITY and newest >= limit // 2


def map_file(fd: int, size: int, writable: bool = False) -> memoryview:
    """Map the start of a file, until the last view of it is gone. It holds no descriptor."""
    protection = mmap.PROT_READ | (mmap.PROT_WRITE if writable else 0)
    # `mmap.mmap(fd)` keeps a copy of the descriptor before Python 3.13, and on macOS it flushes the
    # whole drive. So let it own blank memory instead, and put the file in that memory's place.
    # Linux aligns memory that is a whole number of huge pages, so that it can map the file's.
    padding = -size % HUGE_PAGE_BYTES if size > HUGE_PAGE_BYTES else 0
    owner = mmap.mmap(-1, size + padding, mmap.MAP_PRIVATE, protection)
    address, length = c_void_p(), c_ssize_t()
    ctypes.pythonapi.PyObject_AsReadBuffer(
        ctypes.py_object(owner), ctypes.byref(address), ctypes.byref(length)
    )
    _map_at(address.value, size, protection, fd, 0)
    return memoryview(owner)[:size]


def map_ahead(fd: int, offset: int, size: int) -> memoryview:
    """Map a part of a file for writing. It may reach past the end, which `mmap.mmap` refuses."""
    # The file is mapped over plain memory of that size, whose owner unmaps it after the last use.
    owner = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    address = ctypes.addressof(ctypes.c_char.from_buffer(owner))
    _map_at(address, size, mmap.PROT_READ | mmap.PROT_WRITE, fd, offset)
    return memoryview(owner)


def _map_at(address: int | None, size: int, protection: int, fd: int, offset: int) -> None:
    if _libc.mmap(address, size, protection, mmap.MAP_SHARED | MAP_FIXED, fd, offset) != address:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def set_read_ahead(mapping: memoryview, is_on: bool) -> None:
    _advise(mapping, mmap.MADV_NORMAL if is_on else mmap.MADV_RANDOM, 0, len(mapping))


def fetch_pages(mapping: memoryview, start: int, end: int) -> None:
    """Start to read these bytes from the disk, if they are not in memory."""
    for at in range(start - start % mmap.PAGESIZE, end, FETCH_BYTES):
        _advise(mapping, mmap.MADV_WILLNEED, at, min(FETCH_BYTES, end - at))


def _advise(mapping: memoryview, advice: int, start: int, size: int) -> None:
    if isinstance(mapping.obj, mmap.mmap):
        with suppress(OSError):  # it is only a hint
            mapping.obj.madvise(advice, start, size)


def hand_over(fd: int, user: int, group: int) -> None:
    """Give a new file the store's owners, as far as that is allowed. A `user` of -1 is no change.

    Otherwise root would lock the owner out, and a file's group bits would admit another group.
    """
    new = os.fstat(fd)
    if user not in (-1, new.st_uid):
        with suppress(OSError):
            os.fchown(fd, user, -1)
    for_group_alone = new.st_mode & 0o070 & ~(new.st_mode << 3)
    if for_group_alone and group != new.st_gid:
        try:
            os.fchown(fd, -1, group)
        except OSError:
            with suppress(OSError):  # some file systems have one mode for all their files
                os.fchmod(fd, new.st_mode & 0o777 & ~for_group_alone)
