"""Moves values into new blob files, as the tables that point to them are written."""

from bisect import bisect_left
from collections.abc import Collection, Iterator
from contextlib import suppress

from lsmkv.blobs.format import BlobInfo, blob_name, blob_record, file_of_blob, header, lost_entry
from lsmkv.blobs.reader import Blobs
from lsmkv.codec.hashing import Buffer, checksummer
from lsmkv.codec.pointers import value_start
from lsmkv.errors import CorruptionError
from lsmkv.fs import Folder
from lsmkv.runs.writer import CHUNK_BYTES, Output
from lsmkv.table.block import pack_block, unpack_block
from lsmkv.table.frame import CODECS
from lsmkv.table.pointers import rows_to_move, survey_pointers

FILE_BYTES = 64 << 20  # a file ends once it has this much
NO_LIMIT = 1 << 62


class BlobMover:
    """A `Separator` for `write_run`. Large values leave the rows, and so do those in `old_files`.

    `source` has those files. A value from there that is below `blob_bytes` goes into its row.
    With `table_bytes`, each table gets files of its own, and its values count towards its size.
    A damaged value raises, or with `marks_lost` becomes a `lost_entry`, so only its reads do.
    """

    def __init__(
        self,
        output: Output,
        blob_bytes: int,
        source: Blobs | None = None,
        old_files: Collection[int] = (),
        table_bytes: int = 0,
        marks_lost: bool = False,
    ) -> None:
        self._output, self._least_bytes = output, blob_bytes or NO_LIMIT
        self._source, self._old_files = source or Blobs({}), frozenset(old_files)
        self._chunk_bytes = min(table_bytes // 8 + 1, CHUNK_BYTES) if table_bytes else CHUNK_BYTES
        self.ties_files_to_tables, self._marks_lost = table_bytes > 0, marks_lost
        self._writer: BlobWriter | None = None
        self.files: list[BlobInfo] = []  # those that are finished

    def cut(self, block: bytes) -> Iterator[bytes]:
        """`block` in parts, each of which points to a bounded amount. Mostly there is one."""
        by_file, totals = survey_pointers(block) if self._old_files else ({}, b"")
        if self._old_files.isdisjoint(by_file):
            yield block
            return
        keys, entries = unpack_block(block)
        running, first = memoryview(totals).cast("Q"), 0
        moving_share = sum(by_file.get(file, 0) for file in self._old_files) / (running[-1] + 1)
        stride = self._chunk_bytes / max(moving_share, 1e-9)
        while first < len(keys):
            end = bisect_left(running, (running[first - 1] if first else 0) + stride, first) + 1
            yield pack_block(keys[first:end], entries[first:end])
            first = end

    def separate(self, block: bytes) -> bytes:
        """`block`, with its values where they belong. O(rows), and O(bytes) of those that move."""
        if not (rows := rows_to_move(block, self._least_bytes, self._old_files)):
            return block
        keys, entries = unpack_block(block)
        for row in rows:
            start = value_start(entry := entries[row])
            entries[row] = entry[:start] + self._moved(memoryview(entry)[start:])
        if self._writer is not None:
            self._output.progress(self._writer.hand_over())
        return pack_block(keys, entries)

    def _moved(self, entry: Buffer) -> Buffer:
        try:
            value = self._source.value(entry)
        except CorruptionError as damage:
            if not self._marks_lost:
                raise
            return self._write(lost_entry(damage))
        return self._write(value) if len(value) > self._least_bytes else value

    def _write(self, value: Buffer) -> bytes:
        if self._writer is not None and self._writer.size >= FILE_BYTES:
            self.end_file()
        if self._writer is None:
            output = self._output
            codec = CODECS.index(output.compression)
            self._writer = output.guard(
                lambda: BlobWriter(output.folder, next(output.numbers), codec)
            )
        return self._writer.add(value)

    def end_file(self) -> None:
        """Make the file that is being written durable."""
        if self._writer is not None:
            self.files.append(self._writer.finish())
            self._writer = None

    def abandon(self) -> None:
        if self._writer is not None:
            self._writer.abandon()


class BlobWriter:
    """Writes one `.blob` file."""

    def __init__(self, folder: Folder, number: int, codec: int) -> None:
        self._id, self._codec = file_of_blob(number), codec
        self._file, self._is_remote = folder.create(blob_name(number)), folder.is_remote
        self._parts: list[Buffer] = [header(number)]
        self.size = self._header_bytes = len(self._parts[0])
        self._fingerprint = checksummer()

    def add(self, value: Buffer) -> bytes:
        """Returns the pointer to it."""
        head, rest, pointer = blob_record(value, self._id, self.size, self._codec)
        self._parts += head, rest
        self.size += len(head) + len(rest)
        self._fingerprint.update(pointer)
        return pointer

    def hand_over(self) -> int:
        """Write what has been added, and return its size."""
        parts, self._parts = self._parts, []
        self._file.append_all(parts)
        self._file.start_sync()
        return sum(map(len, parts))

    def finish(self) -> BlobInfo:
        self.hand_over()
        self._file.sync()
        self._file.close()
        fingerprint = self._fingerprint.utupledigest()[0]
        return BlobInfo(self._id, self.size, fingerprint, self.size - self._header_bytes)

    def abandon(self) -> None:
        """Close the unfinished file. A traceback would keep it open, and so keep its disk space."""
        if not self._is_remote:  # where to close is to upload
            with suppress(OSError):
                self._file.close()
