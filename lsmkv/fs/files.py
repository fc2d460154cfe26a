"""Open files on a local disk."""

import errno
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from lsmkv.errors import CorruptionError
from lsmkv.fs.descriptor import Descriptor
from lsmkv.fs.host import system

T = TypeVar("T")


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def unwritten(
    parts: Sequence[bytes | bytearray | memoryview], written: int
) -> Iterator[memoryview]:
    """What is left of `parts` after a write of so many bytes."""
    for part in parts:
        if written < len(part):
            yield memoryview(part)[max(written, 0) :]
        written -= len(part)


class LocalWriter(Descriptor):
    __slots__ = ()

    def append(self, data: bytes | memoryview) -> None:
        try:
            written = os.write(self.fd, data)
            while written < len(data):
                written += os.write(self.fd, memoryview(data)[written:])
        except OSError as error:
            error.filename = self.path
            raise

    def append_all(self, parts: Sequence[bytes | bytearray | memoryview]) -> None:
        for rest in unwritten(parts, self.call(system.write_parts, parts)):
            self.append(rest)

    def seek(self, offset: int) -> None:
        self.call(os.lseek, offset, os.SEEK_SET)

    def start_sync(self) -> None:
        system.start_sync(self.fd)

    def sync(self) -> None:
        self.call(system.sync)

    def call(self, function: Callable[..., T], *arguments: object) -> T:
        """Call `function(fd, *arguments)`. An error names the file."""
        try:
            return function(self.fd, *arguments)
        except OSError as error:
            error.filename = self.path
            raise


class LocalReader:
    """What the three ways to read a file have in common."""

    path: str
    size: int
    mapping: memoryview | None = None
    read_ahead_bytes = 256 << 10

    def read(self, start: int, end: int) -> bytes | memoryview:
        if not 0 <= start <= end <= self.size:
            raise CorruptionError("the file is cut short", self.path, self.size)
        return self._read(start, end)

    def _read(self, start: int, end: int) -> bytes | memoryview:
        raise NotImplementedError

    def read_many(self, spans: Sequence[tuple[int, int]]) -> list[bytes | memoryview]:
        return [self.read(start, end) for start, end in spans]

    def refresh_size(self) -> int:
        return self.size


class DescriptorReader(LocalReader):
    """Reads with a system call, so a failing drive gives an exception and not SIGBUS."""

    def __init__(self, file: Descriptor) -> None:
        self._file, self.fd = file, file.fd
        self.path, self.status = file.path, os.fstat(file.fd)
        self.size = self.status.st_size

    def _read(self, start: int, end: int) -> bytes:
        data = b""
        while len(data) < end - start:
            at = start + len(data)
            if not (more := system.read_at(self._file.fd, end - at, at)):
                raise CorruptionError("the file is cut short", self.path, at)
            data += more
        return data

    def refresh_size(self) -> int:
        self.size = os.fstat(self._file.fd).st_size
        return self.size


class ReopeningReader(LocalReader):
    """Opens its file for each read, for a store that has more tables than descriptors to spare.

    A mapping keeps the file alive in the descriptor's stead. It is read only once the name is gone.
    """

    def __init__(self, file: Descriptor, reopen: Callable[[], Descriptor]) -> None:
        self.path, self._status, self._reopen = file.path, os.fstat(file.fd), reopen
        self.size = self._status.st_size
        self._last_resort = system.map_file(file.fd, self.size)

    def _read(self, start: int, end: int) -> bytes:
        try:
            reader = DescriptorReader(self._reopen())
        except FileNotFoundError:
            pass
        else:
            if os.path.samestat(reader.status, self._status):
                return reader._read(start, end)
        return bytes(self._last_resort[start:end])


def map_whole(path: str) -> memoryview:
    """A file that belongs to no open store, to be looked at."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        return system.map_file(file.fileno(), size) if size else memoryview(b"")
