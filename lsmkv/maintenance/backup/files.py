"""The immutable files of a store, which a backup or a restore copies as they are."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

from lsmkv.blobs.format import BlobInfo
from lsmkv.codec.envelope import unwrap
from lsmkv.codec.hashing import checksum
from lsmkv.concurrency.coordinator import Progress
from lsmkv.errors import CorruptionError
from lsmkv.fs import Folder, WritableFile
from lsmkv.maintenance.backup.place import Content
from lsmkv.maintenance.blob_files import bytes_to_copy
from lsmkv.read.view import View
from lsmkv.table import layout
from lsmkv.table.frame import CHECKSUM
from lsmkv.table.layout import FOOTER_BYTES, HEADER_BYTES, TableInfo
from lsmkv.table.reader import SSTable

CHUNK_BYTES = 4 << 20


class SourceFile(NamedTuple):
    name: str  # in the store
    content: Content
    chunks: Callable[
        [], Iterator[bytes]
    ]  # all its bytes. It raises before its end if any is wrong.


def immutable_files(view: View) -> list[SourceFile]:
    """All that the manifest names, newest first. They are open, so a writer may delete them."""
    tables = [
        SourceFile(table.info.name, content_of(table.info), partial(_checked_chunks, table))
        for run in view.version.runs
        for table in run.tables
    ]
    return tables + [
        SourceFile(info.name, content_of(info), partial(_blob_chunks, view, info))
        for info in reversed(view.version.manifest.blobs)
    ]


def content_of(file: TableInfo | BlobInfo) -> Content:
    return Content(file.fingerprint, file.file_bytes, file.name.rpartition(".")[2])


def _blob_chunks(view: View, info: BlobInfo) -> Iterator[bytes]:
    parts, size = [], 0
    for data in bytes_to_copy(view, info):
        parts.append(data)
        if (size := size + len(data)) >= CHUNK_BYTES:
            yield b"".join(parts)
            parts, size = [], 0
    yield b"".join(parts)


def _checked_chunks(table: SSTable) -> Iterator[bytes]:
    """Each chunk is copied and then checked, so what is checked is what will be sent."""
    file, index, checksums = table.file, table.tail.index, bytearray()
    header = bytes(file.read(0, HEADER_BYTES))
    unwrap(layout.HEADER_MAGIC, header, file.path)
    yield header
    for spans in _in_chunks(map(index.span, range(len(index)))):
        first = spans[0][0]
        chunk = bytes(file.read(first, spans[-1][1]))
        view = memoryview(chunk)
        for start, end in spans:
            at = end - first - CHECKSUM.size
            if checksum(view[start - first : at], start) != CHECKSUM.unpack_from(chunk, at)[0]:
                raise CorruptionError("checksum mismatch", file.path, start)
            checksums += view[at : end - first]
        yield chunk
    tail, footer_offset = (
        bytes(file.read(table.info.tail_offset, file.size)),
        file.size - FOOTER_BYTES,
    )
    layout.Footer.decode(tail[-FOOTER_BYTES:], file.path, footer_offset)
    if layout.fingerprint_of(checksums, tail[:-FOOTER_BYTES]) != table.info.fingerprint:
        raise CorruptionError("it does not match its fingerprint", file.path, footer_offset)
    yield tail


def _in_chunks(spans: Iterator[tuple[int, int]]) -> Iterator[list[tuple[int, int]]]:
    chunk: list[tuple[int, int]] = []
    for span in spans:
        chunk.append(span)
        if span[1] - chunk[0][0] >= CHUNK_BYTES:
            yield chunk
            chunk = []
    if chunk:
        yield chunk


def write_file(folder: Folder, name: str, chunks: Iterable[bytes], progress: Progress) -> None:
    """Write and sync a file in a local folder."""
    with closing(folder.create(name)) as file:
        for chunk in chunks:
            file.append(chunk)
            file.start_sync()
            progress(len(chunk))
        file.sync()


class MemoryFile(Folder):
    """Holds one file, and is that file. A file's name at the place is known once it is written."""

    def __init__(self) -> None:
        super().__init__("")
        self.data = io.BytesIO()

    def create(self, name: str, exclusive: bool = False) -> WritableFile:
        return self

    def append(self, data: bytes | memoryview) -> None:
        self.data.write(data)

    def append_all(self, parts: Sequence[bytes | bytearray | memoryview]) -> None:
        self.data.writelines(parts)

    def start_sync(self) -> None: ...

    def sync(self) -> None: ...
