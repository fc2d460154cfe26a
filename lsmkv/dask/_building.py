"""`build`: a sample sort, with one table for each range of keys.

    sort:    each partition of the bag is encoded and sorted, and gives a sample of its keys
    split:   the client picks bounds from the samples, and each partition is cut at them
    shuffle: Dask brings the pieces of each range together
    write:   the pieces are merged into a table, and the client names all tables in a manifest

Rows travel as whole blocks, so Dask handles a few large objects and never a single pair.
"""

from __future__ import annotations

import math
import os
import random
import uuid
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from itertools import accumulate
from operator import itemgetter
from typing import Any, NamedTuple

import dask.bag
from dask.bag import Bag
from dask.delayed import Delayed, delayed

from lsmkv import fs, location
from lsmkv.blobs.format import BlobInfo
from lsmkv.codec.keys import AFTER_ALL, BEFORE_ALL, encode_key
from lsmkv.codec.values import Serializer, encode_value
from lsmkv.engine.bulk_load import sorted_chunks
from lsmkv.maintenance.backup import publishing
from lsmkv.maintenance.backup.copying import Source, write_files
from lsmkv.runs.merge import MergingIterator, Row
from lsmkv.runs.run import BlockRun
from lsmkv.store.opening import check_serializer
from lsmkv.table.block import ROW_OVERHEAD_BYTES, key_at, offset_at, row_count
from lsmkv.table.layout import TableInfo
from lsmkv.version import shape as shapes
from lsmkv.version.settings import DEFAULTS, Settings

CHUNK_BYTES = 64 << 20  # rows that are sorted in one go, with what Python spends on them
SAMPLES_PER_BLOCK = 64
RANGES_PER_PAGE = 3
FAN_OUT = 32  # the most ways that one task of the shuffle deals its pieces

# Plain tuples, for Dask looks inside those to measure them, and spills to disk by that measure.
Chunk = tuple[int, bytes]  # how many pairs were read, and their sorted block
Piece = tuple[int, int, bytes]  # the number of a range, that of a partition, and a sorted block


class Sample(NamedTuple):
    pairs_read: int
    size_bytes: int
    keys: list[bytes]  # each stands for an equal share of the bytes


def build(
    bag: Bag,
    destination: str | os.PathLike[str],
    *,
    bits_per_key: float = DEFAULTS.bits_per_key,
    filter_allocation: str = DEFAULTS.filter_allocation,
    compression: str = DEFAULTS.compression,
    memtable_bytes: int = DEFAULTS.memtable_bytes,
    filter: str = DEFAULTS.filter,
    prefix_filter: int = DEFAULTS.prefix_filter,
    blob_bytes: int = DEFAULTS.blob_bytes,
    serializer: Serializer | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> int:
    """Make a new store of a bag of `(key, value)` pairs, and return how many were read.

    `destination` is a URL, or a folder that all workers share. The options are those of
    `lsmkv.open`. Of equal keys, the last in the bag's order wins. The bag is computed once, and
    only a sample of its keys comes to the client.
    """
    if not isinstance(bag, Bag):
        raise TypeError(f"build takes a Dask bag of pairs, not {type(bag).__name__}")
    settings = Settings(
        bits_per_key,
        filter_allocation,
        compression,
        memtable_bytes,
        filter=filter,
        prefix_filter=prefix_filter,
        blob_bytes=blob_bytes,
    )
    settings.check()
    check_serializer(serializer)
    folder = publishing.begin(location.open_folder(destination, storage_options=storage_options))
    with closing(folder):  # Dask keeps its errors, and Windows deletes no folder that is open
        return _build(bag, folder, settings, serializer)


def _build(bag: Bag, folder: fs.Folder, settings: Settings, serializer: Serializer | None) -> int:
    chunks = bag.map_partitions(partial(sort_partition, uuid.uuid4().hex, serializer)).persist()
    samples: list[Sample] = chunks.map(sample_chunk).compute()
    range_bytes = shapes.table_bytes(sum(sample.size_bytes for sample in samples), settings)
    ranges = shuffled(chunks, choose_bounds(samples, range_bytes))
    written = ranges.map_partitions(partial(write_range, folder, settings, range_bytes)).persist()
    del chunks, ranges  # so that the cluster can drop each partition once it has been split
    files = written.compute()
    tables = sorted((file for file in files if isinstance(file, TableInfo)), key=shapes.SMALLEST)
    blobs = [file for file in files if isinstance(file, BlobInfo)]
    publishing.finish(folder, publishing.Written(tables, blobs), settings)
    return sum(sample.pairs_read for sample in samples)


def sort_partition(
    attempt: str, serializer: Serializer | None, pairs: Iterable[Any]
) -> list[Chunk]:
    """Dask names a task by its arguments: with `attempt`, it reuses no old result or error."""
    return list(sorted_chunks(_encoded(pairs, serializer), CHUNK_BYTES))


def _encoded(pairs: Iterable[Any], serializer: Serializer | None) -> Iterator[Row]:
    for pair in pairs:
        # A record with two fields, or a text of two letters, would unpack as well as a pair.
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            size = f" of {len(pair)}" if isinstance(pair, tuple | list) else ""
            raise TypeError(f"the bag must hold (key, value), not a {type(pair).__name__}{size}")
        yield encode_key(pair[0]), encode_value(pair[1], serializer)


def sample_chunk(chunk: Chunk) -> Sample:
    """The keys at evenly spaced bytes, so that a large value counts for more."""
    pairs_read, block = chunk
    count = row_count(block)

    def bytes_before(row: int) -> int:
        return offset_at(block, row) + offset_at(block, count + row) + ROW_OVERHEAD_BYTES * row

    # With one phase for all, blocks of like keys would all sample the same few places.
    phase = random.Random(key_at(block, count // 2)).random()
    step = (bytes_before(count) - bytes_before(0)) / SAMPLES_PER_BLOCK
    places = (bytes_before(0) + (i + phase) * step for i in range(SAMPLES_PER_BLOCK))
    rows = [bisect_right(range(count), place, key=bytes_before) - 1 for place in places]
    keys = {row: key_at(block, row) for row in rows}
    return Sample(pairs_read, len(block), [keys[row] for row in rows])


def choose_bounds(samples: list[Sample], range_bytes: int) -> list[bytes]:
    """Cut the keys into ranges of about `range_bytes`. Range i is `bounds[i]` up to the next."""
    weighed = sorted((key, s.size_bytes / len(s.keys)) for s in samples for key in s.keys)
    running = list(accumulate(weight for _, weight in weighed))
    count = math.ceil(sum(sample.size_bytes for sample in samples) / range_bytes)
    cuts = {weighed[bisect_left(running, running[-1] * i / count)][0] for i in range(1, count)}
    return [BEFORE_ALL, *sorted(cuts), AFTER_ALL]


def shuffled(chunks: Bag, bounds: list[bytes]) -> Bag:
    """A bag whose partition i holds the pieces of range i."""
    numbers = dask.bag.from_sequence(range(chunks.npartitions), partition_size=1)
    pieces = dask.bag.map_partitions(partial(split_partition, bounds), chunks, numbers)
    ranges: Bag = dask.bag.from_delayed(_routed(pieces.to_delayed(), range(len(bounds) - 1)))
    return ranges


def _routed(parts: list[Delayed], ranges: range) -> list[Delayed]:
    """One list of pieces for each of `ranges`, out of `parts`, which each hold pieces of any.

    To deal straight to every range would take parts * ranges tasks. So pieces are dealt to at most
    FAN_OUT groups of ranges, and then again within each group. `Bag.groupby` does the like by a
    hash, which would put several ranges in one task, and so in memory at once.
    """
    if len(ranges) == 1:
        return [delayed(join)(*parts)]
    width = math.ceil(len(ranges) / FAN_OUT)
    groups = [ranges[first : first + width] for first in range(0, len(ranges), width)]
    hands = [delayed(deal, nout=len(groups))(part, groups) for part in parts]
    routed: list[Delayed] = []
    for group, shares in zip(groups, zip(*hands, strict=True), strict=True):
        # Joined to about the size of a part again, so that no round has more tasks than the first.
        size = len(groups) if len(group) > 1 else len(shares)
        joined = [delayed(join)(*shares[at : at + size]) for at in range(0, len(shares), size)]
        routed += _routed(joined, group) if len(group) > 1 else joined
    return routed


def deal(pieces: list[Piece], groups: list[range]) -> list[list[Piece]]:
    return [[piece for piece in pieces if piece[0] in group] for group in groups]


def join(*shares: list[Piece]) -> list[Piece]:
    return [piece for share in shares for piece in share]


def split_partition(bounds: list[bytes], chunks: list[Chunk], place: list[int]) -> list[Piece]:
    """Cut the rows at `bounds`. They go a page at a time, so that a cut looks at few of them."""
    (partition,) = place
    blocks = [block for _, block in chunks]
    rows = MergingIterator(
        list(map(BlockRun, reversed(blocks))), BEFORE_ALL, AFTER_ALL, False, 0, False
    )
    page_bytes = min(RANGES_PER_PAGE * sum(map(len, blocks)) // len(bounds) + 1, CHUNK_BYTES)
    pieces = []
    while page := rows.take(page_bytes):
        first, last = (bisect_right(bounds, key_at(page, row)) for row in (0, row_count(page) - 1))
        for number in range(first - 1, last):
            within = MergingIterator(
                [BlockRun(page)], bounds[number], bounds[number + 1], False, 0, False
            )
            if block := within.take(len(page)):
                pieces.append((number, partition, block))
    return pieces


def write_range(
    folder: fs.Folder, settings: Settings, range_bytes: int, pieces: Iterable[Piece]
) -> list[TableInfo | BlobInfo]:
    newest_first = sorted(pieces, key=itemgetter(1), reverse=True)
    source = Source([BlockRun(block) for _, _, block in newest_first])
    table_bytes = range_bytes * 3 // 2  # a range a little over its size is still one table
    return write_files(folder, publishing.unique_numbers(), source, settings, table_bytes).files
