"""The shape of the tree: pure functions of what the manifest says, with no I/O."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter

from lsmkv.table.layout import TableInfo
from lsmkv.tree.manifest import RunInfo
from lsmkv.tree.monkey import monkey_bits
from lsmkv.tree.settings import Settings

Shape = Sequence[RunInfo]

LEVEL_RATIO = 10
TABLES_PER_LEVEL = 32
MIN_TABLE_BYTES, MAX_TABLE_BYTES = 2 << 10, 256 << 20

SMALLEST, LIMIT = attrgetter("smallest"), attrgetter("limit")


def data_bytes(tables: Iterable[TableInfo]) -> int:
    return sum(table.data_bytes for table in tables)


def entry_count(tables: Iterable[TableInfo]) -> int:
    return sum(table.entries for table in tables)


def tables_of(runs: Shape) -> list[TableInfo]:
    return [table for run in runs for table in run.tables]


def key_span(tables: Collection[TableInfo]) -> tuple[bytes, bytes]:
    return min(map(SMALLEST, tables)), max(map(LIMIT, tables))


def overlapping(run: RunInfo, start: bytes, stop: bytes) -> tuple[TableInfo, ...]:
    first = bisect_right(run.tables, start, key=LIMIT)
    return run.tables[first : bisect_left(run.tables, stop, key=SMALLEST)]


def last_level(shape: Shape) -> int:
    return max([1, *(run.level for run in shape)])


def target_bytes(shape: Shape, level: int) -> float:
    """Levels are sized from the bottom up, so the last one holds nine tenths of the data."""
    return data_bytes(shape[-1].tables) / float(LEVEL_RATIO ** (shape[-1].level - level))


def table_bytes(run_bytes: int, settings: Settings) -> int:
    """Tables grow with their level. Each holds a file descriptor, so their count must not."""
    size = max(settings.memtable_bytes // 2, run_bytes // TABLES_PER_LEVEL, MIN_TABLE_BYTES)
    return min(size, MAX_TABLE_BYTES)


def renumbered(shape: Shape, settings: Settings) -> tuple[RunInfo, ...]:
    """Give the last level the number that its size calls for, and close the gaps above it.

    This is how the tree deepens: all levels move down by one, and no table is rewritten.
    """
    young = [run for run in shape if run.level == 0]
    levels = [run for run in shape if run.level > 0]
    if not levels:
        return tuple(young)
    half_memtables = max(data_bytes(levels[-1].tables) / (settings.memtable_bytes / 2), 1)
    depth = max(1 + int(math.log(half_memtables, LEVEL_RATIO)), len(levels))
    numbered = enumerate(levels, start=depth - len(levels) + 1)
    return (*young, *(RunInfo(level, run.tables) for level, run in numbered))


def edited(
    shape: Shape, removed: Collection[int], added: Sequence[TableInfo], level: int
) -> tuple[RunInfo, ...]:
    """The shape with `added` in `level`, and without the tables whose numbers are `removed`.

    In level 0 the new run takes the place of the runs that it was made of, or else is the newest.
    """
    runs = [
        RunInfo(run.level, tuple(table for table in run.tables if table.number not in removed))
        for run in shape
    ]
    if level == 0:
        place = next((i for i, run in enumerate(runs) if not run.tables), 0)
        runs.insert(place, RunInfo(0, tuple(added)))
    else:
        stayed = tables_of([run for run in runs if run.level == level])
        runs = [run for run in runs if run.level != level]
        runs.append(RunInfo(level, tuple(sorted([*stayed, *added], key=SMALLEST))))
    return tuple(sorted((run for run in runs if run.tables), key=attrgetter("level")))


def filter_bits(entries: int, other_runs: Iterable[int], settings: Settings) -> float:
    """Bits per key for a run of `entries`, in a tree whose other runs have these many entries."""
    if settings.filter_allocation == "uniform":
        return settings.bits_per_key
    return monkey_bits([entries, *filter(None, other_runs)], settings.bits_per_key)[0]
