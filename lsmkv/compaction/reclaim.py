"""Decides when to give back the space of large values that were overwritten, deleted or expired.

A value is known to be dead once a merge has dropped its pointer, and its file goes when all of its
values are. But a tree of pointers is tiny, and no policy would ever merge it for its own sake. So
this merges all tables once enough may be dead, and meanwhile copies the live values out of the
files that have the fewest.
"""

from collections.abc import Iterator

from lsmkv.blobs.format import BlobInfo
from lsmkv.compaction.interface import Merge
from lsmkv.compaction.plan import Action, Task, tree_of
from lsmkv.compaction.sweep import is_hidden
from lsmkv.runs.run import TableRun
from lsmkv.version.version import Version

# Shares of the store's bytes. The lower they are, the more often a live value is copied.
MOST_DEAD_SHARE = 0.29
WANTED_DEAD_SHARE = 0.25  # of the blob files alone, after a round

# A round copies about so many memtables' worth, so that writers never wait long.
ROUND_MEMTABLES = 2
ROUND_TABLES = 8  # or so many times the tables, which each round rewrites
LOOKUPS = 512


def reclaim(version: Version) -> list[Task]:
    """One round, if one is due. O(files), and a few hundred lookups."""
    manifest = version.manifest
    if not manifest.blobs or not manifest.runs or manifest.settings.max_bytes:  # see eviction/
        return []
    # A file with no live value is left out: it stays only until a memtable is flushed.
    files = [info for info in manifest.blobs if info.live_bytes]
    table_bytes = sum(table.file_bytes for table in manifest.tables)
    total_bytes = table_bytes + sum(info.file_bytes for info in files)
    if _dead_bytes(files) + hidden_bytes(version.runs) < MOST_DEAD_SHARE * total_bytes:
        return []
    most_bytes = max(ROUND_MEMTABLES * manifest.settings.flush_bytes, ROUND_TABLES * table_bytes)
    tree = tree_of(manifest.runs, manifest.settings)
    merge = Merge(tree.runs, max(tree.depth, 1), "dead large values")
    return [Task(Action.MERGE, merge, frozenset(_worst_files(files, most_bytes)))]


def _dead_bytes(files: list[BlobInfo]) -> int:
    return sum(max(info.file_bytes - info.live_bytes, 0) for info in files)


def _worst_files(files: list[BlobInfo], most_bytes: int) -> Iterator[int]:
    """Those with the least to copy for what they free, until few dead bytes would be left."""
    dead, total = _dead_bytes(files), sum(info.file_bytes for info in files)
    for info in sorted(files, key=lambda info: info.live_bytes / info.file_bytes):
        if dead <= WANTED_DEAD_SHARE * total or most_bytes <= 0:
            return
        freed = info.file_bytes - info.live_bytes
        dead, total, most_bytes = dead - freed, total - freed, most_bytes - info.live_bytes
        yield info.file


def hidden_bytes(runs: tuple[TableRun, ...]) -> float:
    """About how much the tables point to under keys that a newer run has too.

    Each table has a sample of its keys, in which a large value counts for more.
    """
    total, hidden = sum(table.info.blob_bytes for run in runs for table in run.tables), 0.0
    for depth, run in enumerate(runs[1:], start=1):
        for table in run.tables:
            if table.info.blob_bytes and (samples := table.tail.pointers.samples):
                wanted = LOOKUPS * table.info.blob_bytes // total + 1
                keys = samples[:: max(len(samples) // wanted, 1)]
                share = sum(is_hidden(key, runs[:depth]) for key in keys) / len(keys)
                hidden += share * table.info.blob_bytes
    return hidden
