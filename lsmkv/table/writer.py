"""Writes one table, from rows that arrive in key order."""

from array import array
from bisect import bisect_right
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from lsmkv._twins import twin
from lsmkv.codec.entries import DEADLINE, FIRST_VALUE_TAG, NEVER, TOMBSTONE, deadline_of
from lsmkv.codec.envelope import wrap
from lsmkv.codec.hashing import hash_key
from lsmkv.codec.keys import just_after
from lsmkv.codec.pointers import is_pointer
from lsmkv.fs import HUGE_PAGE_BYTES, Folder
from lsmkv.table import layout
from lsmkv.table.block import (
    ROW_OVERHEAD_BYTES,
    key_at,
    offset_at,
    pack_block,
    row_count,
    unpack_block,
)
from lsmkv.table.filters import BLOOM_ONLY, FilterBuilder, FilterChoice
from lsmkv.table.frame import CHECKSUM, CODECS, FRAME_BYTES, NONE, frame
from lsmkv.table.layout import Footer, TableInfo
from lsmkv.table.pointers import PointerTally

# A lookup checks or decompresses a whole block, so they are small. zstd needs more to gain much.
BLOCK_BYTES = {"none": 2048, "lz4": 2048, "zstd": 4096}
LARGE_ENTRY_BYTES = 32 << 10  # it gets a block to itself, so its neighbours are read without it

EXPIRY_SAMPLES = 24
STALE_SHARE = 1 / 3


class Cut(NamedTuple):
    """Rows cut into data blocks, and what the tail needs to know of them."""

    data: bytes
    last_keys: list[bytes]
    ends: list[int]  # where each block ends in the file
    key_hashes: bytes
    tombstones: int
    expiring: int
    pointers: int


@twin
def cut_blocks(
    rows: bytes, block_bytes: int, offset: int
) -> tuple[bytes, list[bytes], list[int], bytes, int, int, int]:
    """Cut one long block into framed data blocks, to be written at `offset`. See `Cut`."""
    keys, entries = unpack_block(rows)
    frames, last_keys, ends = [], [], []
    first = size = 0
    for end, (key, entry) in enumerate(zip(keys, entries, strict=True), start=1):
        size += ROW_OVERHEAD_BYTES + len(key) + len(entry)
        if size >= block_bytes or end == len(keys) or len(entries[end]) >= LARGE_ENTRY_BYTES:
            frames.append(frame(pack_block(keys[first:end], entries[first:end]), offset))
            offset += len(frames[-1])
            last_keys.append(key)
            ends.append(offset)
            first, size = end, 0
    key_hashes = array("Q", map(hash_key, keys)).tobytes()
    expiring = sum(deadline_of(entry) != NEVER for entry in entries)
    pointers = sum(is_pointer(entry) for entry in entries if entry < FIRST_VALUE_TAG)
    tombstones = entries.count(TOMBSTONE)
    return b"".join(frames), last_keys, ends, key_hashes, tombstones, expiring, pointers


class TableWriter:
    """Call `add` any number of times, then `finish`. Holds 8 bytes a key, the index, and 4 MiB."""

    def __init__(
        self,
        folder: Folder,
        number: int,
        compression: str,
        durable: bool = True,
        filters: FilterChoice = BLOOM_ONLY,
    ) -> None:
        self.number = number
        self.compression = compression
        self.durable = durable
        self.data_bytes = 0
        self.first_key: bytes | None = None
        self.last_keys: list[bytes] = []
        self._ends: list[int] = []
        self._filters = FilterBuilder(filters)
        self._block_checksums = bytearray()
        self._entries = self._tombstones = 0
        self._expiry: list[tuple[float, float]] = []  # deadlines, and the bytes each stands for
        self.pointers = PointerTally()
        self._offset = 0
        self._unwritten: list[bytes] = []  # what follows the last whole huge page
        self._file, self._is_remote = folder.create(layout.table_name(number)), folder.is_remote
        self._append(wrap(layout.HEADER_MAGIC))

    def add(self, rows: bytes) -> int:
        """Write a block of one row or more, all above those written so far. Returns its size."""
        if self.first_key is None:
            self.first_key = key_at(rows, 0)
        self._entries += row_count(rows)
        self.data_bytes += len(rows)
        cut = Cut(*cut_blocks(rows, BLOCK_BYTES[self.compression], self._offset))
        self.last_keys += cut.last_keys
        self._filters.add(rows, cut.key_hashes)
        self._tombstones += cut.tombstones
        if cut.expiring:
            self._expiry += _sample_expiry(rows)
        if cut.pointers:
            self._expiry += self.pointers.add(rows)
        data, ends = _compressed(cut, self._offset, CODECS.index(self.compression))
        self._ends += ends
        first = self._offset + CHECKSUM.size
        self._block_checksums += b"".join([data[end - first : end - self._offset] for end in ends])
        self._append(data)
        return len(rows)

    def finish(
        self,
        bits_per_key: float,
        deleted: list[tuple[bytes, bytes]],
        shadowed: int = 0,
        above: list[int] | None = None,
    ) -> TableInfo:
        """Write the tail, with the range tombstones `deleted`, and make the file durable."""
        entries, filters = self._entries, self._filters.finish(bits_per_key)
        prefixes = filters.prefixes
        index = pack_block(self.last_keys, list(map(layout.BLOCK_END.pack, self._ends)))
        properties = layout.encode_properties(
            deleted, entries, self.compression, above, prefixes, self.pointers.finish()
        )
        footer = self._append_tail(filters.payload, index, properties)
        self._file.append_all(self._unwritten)
        if self.durable:
            self._file.sync()
        self._file.close()
        spans = list(deleted)
        if self.first_key is not None:
            spans.append((self.first_key, just_after(self.last_keys[-1])))
        return TableInfo(
            number=self.number,
            smallest=min(start for start, _ in spans),
            limit=max(stop for _, stop in spans),
            file_bytes=self._offset,
            tail_offset=footer.filter_offset,
            fingerprint=footer.fingerprint,
            compression=self.compression,
            data_bytes=self.data_bytes,
            entries=entries,
            tombstones=self._tombstones,
            range_tombstones=len(deleted),
            shadowed=shadowed,
            stale_at=self._stale_at(),
            filter_bits=filters.bits,
            filter_hashes=filters.hashes,
            filter_kind=filters.kind,
            filter_rate=filters.error_rate,
            prefix_length=prefixes.length if prefixes else 0,
            prefix_bits=prefixes.bloom.bits if prefixes else 0,
            blob_bytes=self.pointers.total_bytes,
        )

    def abandon(self) -> None:
        """Close the unfinished file. A traceback would keep it open, and so keep its disk space."""
        if not self._is_remote:  # where to close is to upload
            with suppress(OSError):
                self._file.close()

    def _append(self, data: bytes) -> None:
        """Write whole huge pages only. The system can then cache and map the file in such pages."""
        self._offset += len(data)
        if (cut := len(data) - self._offset % HUGE_PAGE_BYTES) <= 0:
            self._unwritten.append(data)
            return
        self._file.append_all([*self._unwritten, memoryview(data)[:cut]])
        self._unwritten = [data[cut:]]  # a copy, as a view would keep a huge value in memory
        if self.durable:
            self._file.start_sync()  # the disk takes this part while the next one is merged

    def _append_tail(self, *parts: bytes) -> Footer:
        tail, offsets = b"", []
        for part in parts:
            offsets.append(self._offset + len(tail))
            tail += frame(part, offsets[-1])
        filter_offset, index_offset, properties_offset = offsets
        fingerprint = layout.fingerprint_of(self._block_checksums, tail)
        footer = Footer(filter_offset, index_offset, properties_offset, fingerprint)
        self._append(tail + footer.encode())
        return footer

    def _stale_at(self) -> float:
        expired_bytes = 0.0
        for deadline, size in sorted(self._expiry):
            expired_bytes += size
            if expired_bytes >= (self.data_bytes + self.pointers.total_bytes) * STALE_SHARE:
                return deadline
        return NEVER


def _compressed(cut: Cut, offset: int, codec: int) -> tuple[bytes, list[int]]:
    """The data and the block ends of `cut`, with each block framed anew under `codec`."""
    if codec == NONE:
        return cut.data, cut.ends
    frames, ends, at = [], [], offset
    for start, end in pairwise([offset, *cut.ends]):
        frames.append(frame(cut.data[start - offset : end - offset - FRAME_BYTES], at, codec))
        at += len(frames[-1])
        ends.append(at)
    return b"".join(frames), ends


def _sample_expiry(rows: bytes) -> list[tuple[float, float]]:
    """The deadlines at evenly spaced bytes of the entries, so a large value counts for more."""
    count = row_count(rows)
    first, pieces = offset_at(rows, count), range(count, 2 * count)
    samples = []
    for sample in range(EXPIRY_SAMPLES):
        byte = first + (len(rows) - first) * (sample + 0.5) / EXPIRY_SAMPLES
        piece = pieces[bisect_right(pieces, byte, key=partial(offset_at, rows)) - 1]
        start = offset_at(rows, piece)
        samples.append(
            (deadline_of(rows[start : start + DEADLINE.size]), len(rows) / EXPIRY_SAMPLES)
        )
    return samples
