"""Reads a file of large values from front to back, and checks every byte of it."""

from collections.abc import Iterator
from typing import NamedTuple

from lsmkv.blobs.format import BLOB_MAGIC, BlobInfo, value_of
from lsmkv.blobs.format import header as blob_header
from lsmkv.blobs.reader import BlobFile
from lsmkv.codec.envelope import unwrap
from lsmkv.codec.hashing import Buffer, checksummer
from lsmkv.codec.keys import AFTER_ALL, BEFORE_ALL
from lsmkv.codec.pointers import Pointer, pointer_in
from lsmkv.errors import CorruptionError
from lsmkv.fs import ReadableFile
from lsmkv.maintenance.frames import ReadAhead
from lsmkv.read.view import View
from lsmkv.runs.merge import MergingIterator
from lsmkv.runs.run import segments
from lsmkv.wal import format as log


class Piece(NamedTuple):
    """The header of a file, or one record."""

    data: Buffer
    pointer: Pointer | None = None  # to it, if it is a value


def checked_pieces(file: ReadableFile, info: BlobInfo) -> Iterator[Piece]:
    """All of the file that is part of the store. It raises at the first piece that is wrong."""
    fingerprint, value_bytes = checksummer(), 0
    for piece in pieces_of(file, info.file, info.file_bytes):
        if piece.pointer:
            fingerprint.update(piece.pointer.encode())
            value_bytes += piece.pointer.size
        yield piece
    # That of a log is made of its rows as they were flushed, and only tells it from other logs.
    if not info.is_log and fingerprint.utupledigest()[0] != info.fingerprint:
        raise CorruptionError("it is not the file that the manifest names", file.path)
    if value_bytes != info.value_bytes:
        raise CorruptionError("it disagrees with the manifest about value_bytes", file.path)


def bytes_to_copy(view: View, info: BlobInfo) -> Iterator[Buffer]:
    """All of a file, for a backup. Damage raises only if it has harmed a value that `view` has.

    After damage the records cannot be walked, so it reads all rows to find those values.
    """
    file, at = view.version.blobs.files[info.file].file, 0
    try:
        for data, pointer in checked_pieces(file, info):
            if pointer:
                value_of(data, pointer)  # which raises if it stands for a lost one
            yield data
            at += len(data)
    except CorruptionError:
        checker = BlobFile(file)
        for pointer in _live_pointers(view, info.file):
            checker.read(pointer)
        for start in range(at, info.file_bytes, file.read_ahead_bytes):
            yield file.read(start, min(start + file.read_ahead_bytes, info.file_bytes))


def _live_pointers(view: View, file: int) -> Iterator[Pointer]:
    for low, high, runs in segments(view.sorted_runs(), BEFORE_ALL, AFTER_ALL):
        for _, entry in MergingIterator(runs, low, high, False, view.now, False):
            if (pointer := pointer_in(entry)) and pointer.file == file:
                yield pointer


def pieces_of(file: ReadableFile, file_id: int, size: int) -> Iterator[Piece]:
    """The first `size` bytes. Each piece is copied and then checked, so it cannot change after."""
    reader, number = ReadAhead(file), file_id // 2
    header = bytes(reader.read(0, at := len(blob_header(0)) if file_id % 2 else log.HEADER_BYTES))
    if _number_in(header, file_id, file.path) != number:
        raise CorruptionError("its header has the number of another file", file.path)
    yield Piece(header)
    while at < size:
        end = at + log.record_bytes(reader.read(at, min(at + log.RECORD_HEAD_BYTES, size)))
        data = bytes(reader.read(at, end)) if end <= size else b""
        if (record := log.read_record(data, number, 0, at)) is None:
            raise CorruptionError("checksum mismatch", file.path, at)
        pointer = Pointer(file_id, at, end - at, *log.CHECKSUM.unpack_from(data))
        yield Piece(data, pointer if record.kind == log.BLOB else None)
        at = end


def _number_in(header: bytes, file_id: int, path: str) -> int:
    if file_id % 2:
        return int.from_bytes(unwrap(BLOB_MAGIC, header, path), "little")
    return log.read_header(header, path)[0]
