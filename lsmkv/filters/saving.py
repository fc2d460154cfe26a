"""How any filter is saved, loaded and pickled."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable
from typing import BinaryIO, ClassVar, Self, TypeAlias

from lsmkv.codec.hashing import Buffer
from lsmkv.errors import FormatError
from lsmkv.filters.file import (
    MAGIC,
    MAX_FILE_BYTES,
    Contents,
    Kind,
    check_start,
    pack,
    parse,
    write_in_chunks,
)
from lsmkv.fs import LocalFolder
from lsmkv.fs.host import system

Path: TypeAlias = str | os.PathLike[str]


class Saveable:
    """A filter that can state its `Contents`, and be set up from them."""

    __slots__ = ()
    _KIND: ClassVar[Kind]

    def _contents(self) -> Contents:
        raise NotImplementedError

    def _restore(self, contents: Contents) -> None:
        raise NotImplementedError

    @property
    def nbytes(self) -> int:
        """The memory that the filter's arrays take. Its file is a few dozen bytes more."""
        return sum(shape.nbytes for shape, _ in self._contents().arrays)

    def to_bytes(self) -> bytes:
        """The filter as a checksummed file, which any process on any platform can load."""
        return pack(self._contents())

    def save(self, path: Path) -> None:
        """Write the filter to `path`. After a crash, the old file or the new one is there whole."""
        try:
            _replace_file(os.path.realpath(os.fsdecode(path)), self._write_file)
        except OSError as error:  # name the caller's file, not the temporary one
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None

    def _write_file(self, file: BinaryIO) -> None:
        if not write_in_chunks(self._contents(), file):  # another thread is adding, so take a copy
            file.seek(0)
            file.truncate()
            file.write(self.to_bytes())

    @classmethod
    def from_bytes(cls, data: Buffer) -> Self:
        """The inverse of `to_bytes`.

        Raises `CorruptionError` for damage, and `FormatError` for anything but this kind of filter.
        """
        return cls._from_contents(parse(memoryview(data).cast("B")), "the data")

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """The inverse of `save`, with the errors of `from_bytes`."""
        return cls._from_contents(read_contents(path), os.fsdecode(path))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Another name for `from_file`."""
        return cls.from_file(path)

    @classmethod
    def _from_contents(cls, contents: Contents, path: str) -> Self:
        if contents.kind is not cls._KIND:
            raise FormatError(f"{path} holds a {contents.kind.name}, not a {cls._KIND.name}")
        self = cls.__new__(cls)
        self._restore(contents)
        return self

    def __reduce__(self) -> tuple[Callable[[bytes], Self], tuple[bytes]]:
        return self.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.nbytes:,} bytes>"

    def _repr_svg_(self) -> str:
        """Jupyter calls this to draw the filter."""
        from lsmkv.drawing.slots import Array, draw_slots

        parts = self._contents().arrays
        arrays = [Array(shape.slots, shape.slot_bits, data) for shape, data in parts]
        return draw_slots(repr(self).strip("<>"), arrays)


def read_contents(path: Path) -> Contents:
    """Read a filter of any kind. Memory follows the real size of the file, whatever it claims."""
    name = os.fsdecode(path)
    with open(name, "rb") as file:
        data = bytearray(file.read(len(MAGIC)))
        check_start(bytes(data), os.fstat(file.fileno()).st_size, name)
        while len(data) <= MAX_FILE_BYTES and (piece := file.read(1 << 20)):  # a pipe has no size
            data += piece
    return parse(data, name)


def _replace_file(path: str, write: Callable[[BinaryIO], None]) -> None:
    """Write beside `path`, sync, then rename: a rename happens entirely or not at all."""
    mode = os.stat(path).st_mode if os.path.exists(path) else None
    if mode is not None and not stat.S_ISREG(mode):
        raise OSError(errno.EISDIR if stat.S_ISDIR(mode) else errno.EINVAL, "Not a regular file")
    folder = os.path.dirname(path)
    temporary = os.path.join(folder, f".filter-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb", buffering=4096) as file:  # Python 3.14 would take 128 KiB
            if mode is not None:
                os.chmod(temporary, stat.S_IMODE(mode))
            write(file)
            file.flush()
            system.sync(file.fileno())
        system.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise
    LocalFolder(folder).sync()  # the new name is data of the folder
