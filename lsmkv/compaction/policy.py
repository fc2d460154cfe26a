"""Which tables to compact next. Pure functions of the tree's shape: compaction.py does the work."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from lsmkv.codec.entries import NEVER
from lsmkv.table.layout import TableInfo
from lsmkv.tree import shape as shapes
from lsmkv.tree.manifest import RunInfo
from lsmkv.tree.settings import Settings
from lsmkv.tree.shape import Shape, data_bytes, entry_count, key_span, overlapping, tables_of

YOUNG_RUNS_TO_COMPACT = 4  # level 0 is compacted when it has this many runs,
YOUNG_RUNS_TO_STALL = 12  # and at this many, writers wait
DEAD_SHARE = 1 / 4  # deletes are pushed down once they would free this share of what is rewritten
FILTER_BITS_TOLERANCE = 0.5

# A level is one run however full it is, so relieving it speeds up no read. `close` leaves that to
# the next writer, unless the level holds this many times its target.
CLOSING_SLACK = 4


class Plan(NamedTuple):
    """Merge `inputs`, newest first, into tables in `level`."""

    reason: str
    inputs: tuple[RunInfo, ...]
    level: int
    older: tuple[RunInfo, ...]  # what lies under the inputs. With none, tombstones can go.
    bits_per_key: float
    table_bytes: int
    is_move: bool = False  # the one input table is fit for `level` as it is


def next_compaction(
    shape: Shape, settings: Settings, now: float, closing: bool = False
) -> Plan | None:
    """The most pressing compaction, or None when the tree is at rest."""
    return (
        _for_size(shape, settings, CLOSING_SLACK if closing else 1)
        or _for_deletes(shape, settings)
        or _for_expiry(shape, settings, now)
        or _for_table_count(shape, settings)
    )


def full_compaction(shape: Shape, settings: Settings) -> Plan:
    """Everything into one run, with no dead entry left."""
    return _plan("asked for", shape, shape, shapes.last_level(shape), settings)


def young_runs(shape: Shape) -> list[RunInfo]:
    return [run for run in shape if run.level == 0]


def next_expiry(shape: Shape) -> float:
    """The time at which `next_compaction` will have work, even if nothing is written."""
    return min((table.stale_at for table in tables_of(shape)), default=NEVER)


def _for_size(shape: Shape, settings: Settings, slack: float) -> Plan | None:
    """Relieve the level that is furthest over its target, if it holds `slack` times that."""
    pressure, fullest = len(young_runs(shape)) / YOUNG_RUNS_TO_COMPACT, None
    for run in shape[:-1]:
        if run.level > 0:
            fullness = data_bytes(run.tables) / max(shapes.target_bytes(shape, run.level), 1)
            if fullness > pressure and fullness >= slack:
                pressure, fullest = fullness, run
    if pressure < 1:
        return None
    if fullest is None:
        return _for_young_runs(shape, settings)
    below = shape[shape.index(fullest) + 1]

    def cost(table: TableInfo) -> float:  # bytes rewritten for each byte that moves down
        return data_bytes(overlapping(below, table.smallest, table.limit)) / (table.data_bytes + 1)

    chosen = RunInfo(fullest.level, (min(fullest.tables, key=cost),))
    return _push_down("level is full", shape, [chosen], settings)


def _for_young_runs(shape: Shape, settings: Settings) -> Plan:
    young = young_runs(shape)
    plan = _push_down("level 0 is full", shape, young, settings)
    size, rewritten = data_bytes(tables_of(young)), data_bytes(tables_of(plan.inputs))
    if size * 8 >= settings.memtable_bytes and size * 2 * shapes.LEVEL_RATIO >= rewritten:
        return plan
    # Too little to rewrite a level for, as after "open, put, close": merge the small runs only.
    count = 2
    while count < len(young) and (
        data_bytes(young[count].tables) <= 2 * data_bytes(tables_of(young[:count]))
    ):
        count += 1
    return _plan("level 0 has small runs", shape, young[:count], 0, settings)


def _for_deletes(shape: Shape, settings: Settings) -> Plan | None:
    young = young_runs(shape)
    candidates = [young] if young else []
    for run in shape[len(young) :]:
        holders = [table for table in run.tables if table.tombstones or table.range_tombstones]
        candidates += [[RunInfo(run.level, (table,))] for table in holders]
    for runs in candidates:
        tables = tables_of(runs)
        deletes = sum(t.tombstones + t.range_tombstones + t.shadowed for t in tables)
        span = key_span(tables)
        below = [overlapping(run, *span) for run in shape if run.level > runs[0].level]
        if deletes and deletes >= DEAD_SHARE * sum(map(entry_count, [tables, *below])):
            return _push_down("many deletes", shape, runs, settings, may_move=False)
    return None


def _for_expiry(shape: Shape, settings: Settings, now: float) -> Plan | None:
    for run in shape:
        for table in run.tables:
            if table.stale_at <= now:
                inputs = run if run.level == 0 else RunInfo(run.level, (table,))
                return _plan("expired entries", shape, [inputs], run.level, settings)
    return None


def _for_table_count(shape: Shape, settings: Settings) -> Plan | None:
    """Join neighbours that were written when their level was smaller."""
    for run in shape:
        if run.level > 0 and len(run.tables) > 2 * shapes.TABLES_PER_LEVEL:
            size = shapes.table_bytes(data_bytes(run.tables), settings)
            first, pair = min(enumerate(pairwise(run.tables)), key=lambda item: data_bytes(item[1]))
            if data_bytes(pair) > size:
                continue
            end = first + 2
            while end < len(run.tables) and data_bytes(run.tables[first : end + 1]) <= size:
                end += 1
            inputs = [RunInfo(run.level, run.tables[first:end])]
            return _plan("many small tables", shape, inputs, run.level, settings)
    return None


def _push_down(
    reason: str, shape: Shape, runs: Sequence[RunInfo], settings: Settings, may_move: bool = True
) -> Plan:
    """Merge `runs` with what they overlap in the next level, or sink them through free levels."""
    tables, last = tables_of(runs), shapes.last_level(shape)
    span = key_span(tables)
    in_the_way = {run.level: overlapping(run, *span) for run in shape if run.level > runs[0].level}
    level = min(runs[0].level + 1, last)
    if overlap := in_the_way.get(level):
        return _plan(reason, shape, [*runs, RunInfo(level, overlap)], level, settings)
    while level < last and not in_the_way.get(level + 1):
        level += 1
    plan = _plan(reason, shape, runs, level, settings)
    # A table that kept the rich filter of a small level would take a large one over its budget.
    spare_bits = abs(tables[0].filter_bits / max(tables[0].entries, 1) - plan.bits_per_key)
    fits = len(tables) == 1 and spare_bits <= FILTER_BITS_TOLERANCE
    return plan._replace(is_move=may_move and fits)


def _plan(reason: str, shape: Shape, inputs: Shape, level: int, settings: Settings) -> Plan:
    tables = tables_of(inputs)
    taken, span = {table.number for table in tables}, key_span(tables)
    left = [
        RunInfo(run.level, tuple(t for t in run.tables if t.number not in taken)) for run in shape
    ]
    oldest_input = max(i for i, run in enumerate(shape) if run != left[i])
    older = [RunInfo(run.level, overlapping(run, *span)) for run in left[oldest_input + 1 :]]
    joined = [run for run in left if run.level == level > 0]
    result = tables + tables_of(joined)
    others = [entry_count(run.tables) for run in left if run not in joined]
    return Plan(
        reason,
        tuple(inputs),
        level,
        tuple(run for run in older if run.tables),
        shapes.filter_bits(entry_count(result), others, settings),
        shapes.table_bytes(data_bytes(result), settings),
    )
