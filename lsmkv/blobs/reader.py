"""Follows pointers to their values. Every byte is checked before it is believed."""

from collections.abc import Sequence

from lsmkv._twins import hot_methods
from lsmkv.blobs.format import BlobInfo, check_record, file_name, file_of_log, value_of
from lsmkv.codec.hashing import Buffer
from lsmkv.codec.pointers import Pointer, pointer_in, value_start
from lsmkv.errors import CorruptionError
from lsmkv.fs import Folder, ReadableFile
from lsmkv.memtable.memtable import Memtable
from lsmkv.table.cache import BlockCache

SLOT_BYTES = 512  # no two records of at least this size start in one slot


@hot_methods
class BlobFile:
    """An open blob file. It is let go with the last reference, so a reader never loses it."""

    def __init__(self, file: ReadableFile, cache: BlockCache | None = None) -> None:
        self._cache = cache  # only values at a URL are cached
        self.file, self._mapping = file, file.mapping
        # A mapped value is checked the first time, and read in place from then on.
        self._checked = bytearray(0 if file.mapping is None else file.size // SLOT_BYTES // 8 + 1)

    @property
    def is_remote(self) -> bool:
        return self._cache is not None

    def read(self, pointer: Pointer) -> Buffer:
        """The entry that `pointer` names. One read."""
        start, end = pointer.offset, pointer.offset + pointer.size
        if self._cache is not None:
            return self.cached(pointer) or self.accept(pointer, self.file.read(start, end))
        if end > self.file.size:
            self.file.refresh_size()  # a log that is still being written
        byte, bit = divmod(start // SLOT_BYTES, 8)
        is_noted = (
            self._mapping is not None and pointer.size >= SLOT_BYTES and end <= self.file.size
        )
        try:
            if is_noted and self._checked[byte] >> bit & 1:
                assert self._mapping is not None
                return value_of(self._mapping[start:end], pointer, self.file.path)
            check_record(record := self.file.read(start, end), pointer)
            if is_noted:
                self._checked[byte] |= 1 << bit
            return value_of(record, pointer, self.file.path)
        except CorruptionError as error:
            raise error._at(self.file.path, start) from None

    def cached(self, pointer: Pointer) -> bytes | None:
        return None if self._cache is None else self._cache.get(pointer)

    def accept(self, pointer: Pointer, record: Buffer) -> bytes:
        """`read`, for a record that has been fetched."""
        try:
            check_record(record, pointer)
            value = bytes(value_of(record, pointer, self.file.path))
        except CorruptionError as error:
            raise error._at(self.file.path, pointer.offset) from None
        if self._cache is not None:
            self._cache.put(pointer, value)
        return value


def open_blob_file(folder: Folder, info: BlobInfo, cache: BlockCache | None = None) -> BlobFile:
    try:
        file = folder.open(info.name)
    except FileNotFoundError as error:
        raise CorruptionError("the file is missing", folder.path_of(info.name)) from error
    if file.size < info.file_bytes:
        reason = f"the file has {file.size} bytes, and should have {info.file_bytes}"
        raise CorruptionError(reason, file.path, file.size)
    return BlobFile(file, cache if folder.is_remote else None)


@hot_methods
class Blobs:
    """The values that one version can point to: in its blob files, and in its memtables' logs."""

    def __init__(self, files: dict[int, BlobFile], memtables: Sequence[Memtable] = ()) -> None:
        self.files, self._memtables = files, memtables

    def value(self, entry: Buffer) -> Buffer:
        """What to decode for `entry`: the value that it points to, or else itself."""
        pointer = pointer_in(entry)
        return entry if pointer is None else self._file(pointer.file).read(pointer)

    def inlined(self, entry: bytes) -> bytes:
        """`entry` as it would be with its value inside it. It keeps its deadline."""
        value = self.value(entry)
        return entry if value is entry else entry[: value_start(entry)] + value

    def _file(self, file: int) -> BlobFile:
        if (found := self.files.get(file)) is not None:
            return found
        for memtable in self._memtables:
            logged = memtable.blobs
            if file_of_log(memtable.number) == file and logged.log is not None:
                logged.reader = reader = logged.reader or BlobFile(logged.log)
                return reader
            newest_files: dict[int, BlobFile] = logged.newest_files
            if file in newest_files:
                return newest_files[file]
        raise CorruptionError("a value lies in this file, which the store lacks", file_name(file))
