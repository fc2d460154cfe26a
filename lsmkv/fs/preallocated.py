"""A log file that is grown ahead with zeros, which its records then overwrite. Linux only.

That makes two things cheap. An append is a copy into a mapping of the file, with no system call,
so it also keeps the GIL: a thread that gives the GIL up beside a busy one waits 5 ms for it. And a
sync has no new file size to record. A killed process loses nothing, as mapped pages are the
system's own.

A store into a mapping cannot report a full disk, except by SIGBUS. So the zeros are really written
first, and this is used only where the file system then needs no more space to overwrite them.
"""

import os
from collections.abc import Sequence
from contextlib import suppress

from lsmkv._twins import hot_methods
from lsmkv.fs.files import LocalWriter, unwritten
from lsmkv.fs.host import system

SMALL_BYTES = 16 << 10  # a shorter log is not worth mapping, nor a longer record writing twice
MOST_AHEAD_BYTES = 512 << 10
SPAN_BYTES = 16 << 20  # how much is mapped at a time

_ZEROS = memoryview(bytes(MOST_AHEAD_BYTES))


@hot_methods
class PreallocatedFile:
    """A `WritableLog`. Readers find zeros after what it has appended.

    records ... | zeros ... |
               _end        _zeros_end, which is `_copies_end` too while the mapping is in use
    """

    def __init__(self, file: LocalWriter) -> None:
        self._file = file
        self._end = 0  # of what has been appended
        self._zeros_end = 0
        self._copies_end = 0  # an append that ends by here is copied into the mapping; 0 for none
        self._span_start, self._span = 0, memoryview(bytearray())

    def append(self, data: bytes | memoryview) -> None:
        end = self._end + len(data)
        is_worth_growing = self._end >= SMALL_BYTES and len(data) <= SMALL_BYTES
        if end > self._zeros_end and is_worth_growing:
            with suppress(OSError):  # the record itself may still fit on the disk
                self._grow(end)
        if end <= self._copies_end:
            self._span[self._end - self._span_start : end - self._span_start] = data
        else:
            self._write_at(data, self._end)
        self._end = end

    def append_all(self, parts: Sequence[bytes | bytearray | memoryview]) -> None:
        """For large values, which are not worth writing zeros for."""
        size, written = sum(map(len, parts)), self._file.call(system.write_parts, parts, self._end)
        if written < size:
            self._write_at(b"".join(unwritten(parts, written)), self._end + written)
        self._end += size

    def seek(self, offset: int) -> None:
        self._end = offset

    def _grow(self, needed: int) -> None:
        size = self._file.call(os.fstat).st_size  # another process may have written the zeros
        if size < needed:
            self._write_at(zeros := _ZEROS[: min(self._end, MOST_AHEAD_BYTES)], size)
            size += len(zeros)
        self._zeros_end, self._copies_end = size, 0  # no copies, if the mapping fails
        if self._zeros_end > self._span_start + len(self._span):
            first = self._end - self._end % MOST_AHEAD_BYTES  # a mapping must start at a page
            self._span_start, self._span = first, system.map_ahead(self._file.fd, first, SPAN_BYTES)
        self._copies_end = self._zeros_end

    def _write_at(self, data: bytes | memoryview, offset: int) -> None:
        written = self._file.call(os.pwrite, data, offset)
        while written < len(data):
            written += self._file.call(os.pwrite, memoryview(data)[written:], offset + written)

    def start_sync(self) -> None:
        self._file.start_sync()

    def sync(self) -> None:
        # More syncs may follow, so leave the mapping until the file next grows. A store into it
        # makes a whole large page dirty, and each sync would have to write all of that.
        self._copies_end = 0
        self._file.call(os.fdatasync)  # fsync would also record the time of the change

    def close(self) -> None:
        self._copies_end = 0
        self._file.close()
