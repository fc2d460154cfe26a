"""Works out all that follows from a choice of inputs and level, so no policy can get it wrong."""

import math
from enum import Enum, auto
from typing import NamedTuple

from lsmkv.compaction.interface import Merge, Run, Table, Tree
from lsmkv.compaction.sweep import Survivors
from lsmkv.table.layout import TableInfo
from lsmkv.version import shape as shapes
from lsmkv.version.manifest import RunInfo
from lsmkv.version.settings import Settings
from lsmkv.version.shape import Shape, data_bytes, entry_count, tables_of

FILTER_BITS_TOLERANCE = {"bloom": 0.5, "fuse": 1.0}


class Action(Enum):
    MERGE = auto()  # write the newest entry of each key to new tables
    MOVE = auto()  # change the tables' level, and write nothing
    SWEEP = auto()  # rewrite one table without its dead rows
    EVICT = auto()  # drop the tables


class Task(NamedTuple):
    """A choice of work. `Action.MOVE` here allows a move, and `plan_for` sees whether it fits."""

    action: Action
    merge: Merge
    blob_files: frozenset[int] = frozenset()  # whose values the merge is to copy out
    survivors: Survivors | None = None  # picks the rows that a sweep keeps, if it evicts


class Plan(NamedTuple):
    """Turn `inputs`, newest first, into tables in `level`."""

    action: Action
    reason: str
    inputs: tuple[RunInfo, ...]
    level: int
    newer: tuple[RunInfo, ...]  # what lies over the result,
    older: tuple[RunInfo, ...]  # and under it. With nothing under it, tombstones can go.
    bits_per_key: float
    table_bytes: int


def plan_for(task: Task, shape: Shape, settings: Settings) -> Plan:
    action, level = task.action, task.merge.level
    taken = {table.number for table in task.merge.tables}
    left = shapes.without(shape, taken)
    inputs = [run for run in shapes.without(shape, _numbers(left)) if run.tables]
    tables = tables_of(inputs)
    if action is Action.EVICT:
        return Plan(action, task.merge.reason, tuple(inputs), level, (), (), 0, 0)

    position, joins = shapes.place(shape, taken, level)
    stayed = left.pop(position).tables if joins else ()
    result = [*tables, *stayed]  # the run that comes of it, at its largest
    bits = shapes.filter_bits(entry_count(result), [entry_count(r.tables) for r in left], settings)
    table_bytes = shapes.table_bytes(data_bytes(result), settings)
    if action is Action.MOVE:
        keeps_its_size = inputs[0] in shape and not stayed
        fits = keeps_its_size or all(
            _filter_fits(table, bits) or _filter_fits(table, settings.bits_per_key)
            for table in tables
        )
        action = Action.MOVE if len(inputs) == 1 and fits else Action.MERGE
    newer, older = _near(left[:position], tables), _near(left[position:], tables)
    return Plan(action, task.merge.reason, tuple(inputs), level, newer, older, bits, table_bytes)


def _numbers(shape: Shape) -> set[int]:
    return {table.number for table in tables_of(shape)}


def _near(shape: Shape, tables: list[TableInfo]) -> tuple[RunInfo, ...]:
    span = shapes.key_span(tables)
    runs = (RunInfo(run.level, shapes.overlapping(run, *span)) for run in shape)
    return tuple(run for run in runs if run.tables)


def _filter_fits(table: TableInfo, bits_per_key: float) -> bool:
    """A table that kept the rich filter of a small run would take a large one over its budget."""
    # A fuse filter rounds its budget, and a user's may ignore it, so a rewrite would gain nothing.
    tolerance = FILTER_BITS_TOLERANCE.get(table.filter_kind, math.inf)
    return abs(table.filter_bits / max(table.entries, 1) - bits_per_key) <= tolerance


def tree_of(shape: Shape, settings: Settings, closing: bool = False) -> Tree:
    """What the manifest says, as policies and events show it. O(tables)."""
    is_capped = settings.max_bytes > 0
    runs = (Run(n, tuple(_described(t, n, is_capped) for t in tables)) for n, tables in shape)
    return Tree(tuple(runs), settings.flush_bytes, closing)


def _described(info: TableInfo, level: int, is_capped: bool) -> Table:
    own_blob_bytes = info.blob_bytes if is_capped else 0  # only then do they move and go with it
    return Table(
        info.number,
        level,
        info.smallest,
        info.limit,
        info.file_bytes + own_blob_bytes,
        info.data_bytes + own_blob_bytes,
        info.entries,
        info.tombstones,
        info.range_tombstones + info.shadowed,
        info.stale_at,
        info.blob_bytes - own_blob_bytes,
    )
