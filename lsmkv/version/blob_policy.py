"""Which large values stay where they are when tables are written, and which move to new files."""

from collections import Counter
from collections.abc import Iterable
from functools import partial

from lsmkv.blobs.format import BlobInfo
from lsmkv.blobs.mover import BlobMover
from lsmkv.memtable.memtable import Memtable
from lsmkv.runs.writer import Output
from lsmkv.table.block import pack_block
from lsmkv.table.pointers import survey_pointers
from lsmkv.table.reader import SSTable
from lsmkv.version.settings import Settings
from lsmkv.version.shape import largest_table_bytes
from lsmkv.version.version import Version

SMALL_FILE_SHARE = 1 / 8  # of a memtable


def keeps_log(settings: Settings, live_bytes: int, file_bytes: int) -> bool:
    """Whether a flush keeps a log as a blob file. If not, it copies the live values out."""
    if settings.max_bytes:  # then the file counts as a part of its one table
        return 0.9 * file_bytes <= live_bytes <= largest_table_bytes(settings)
    return 2 * live_bytes >= file_bytes


def small_files(version: Version) -> list[int]:
    """A merge gathers the values from these, or a store of many short sessions would have many."""
    small_bytes = version.manifest.settings.memtable_bytes * SMALL_FILE_SHARE
    return [info.file for info in version.manifest.blobs if info.file_bytes < small_bytes]


def mover_for(
    output: Output, version: Version, files: Iterable[int], table_bytes: int
) -> BlobMover:
    """Moves the values out of `files`.

    Under a cap it moves those of all blob files. A capped store drops whole tables, and that frees
    a file only if no other table points into it.
    """
    settings = version.manifest.settings
    mover = partial(BlobMover, output, settings.blob_bytes, version.blobs, marks_lost=True)
    if not settings.max_bytes:
        return mover(set(files))
    return mover({*files, *version.blobs.files}, table_bytes)


def recounted(
    files: Iterable[BlobInfo],
    went: Iterable[SSTable],
    came: Iterable[SSTable],
    unflushed: list[Memtable],
) -> tuple[BlobInfo, ...]:
    """The blob files after these tables have changed, less those that nothing points into.

    O(files). If one may go, also O(rows) of the `unflushed` memtables.
    """
    change = Counter[int]()
    for tables, count in (went, change.subtract), (came, change.update):
        for table in tables:
            if table.info.blob_bytes:
                count(table.tail.pointers.by_file)
    files = [info._replace(live_bytes=info.live_bytes + change[info.file]) for info in files]
    borrowed = set() if all(info.live_bytes for info in files) else borrowed_files(unflushed)
    return tuple(info for info in files if info.live_bytes or info.file in borrowed)


def borrowed_files(memtables: list[Memtable]) -> set[int]:
    """Those that the logs point into. Older rows count: a power cut can make them the newest."""
    files: set[int] = set()
    for memtable in memtables:
        rows = pack_block(*memtable.rows.between(0, memtable.sequence))
        files.update(survey_pointers(rows)[0], memtable.blobs.borrowed)
    return files
