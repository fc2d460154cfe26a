"""Leveled compaction, as in LevelDB: each level is one run, ten times the size of the one above.

Reads ask few runs, and little space is wasted. The price is in writes: a table that goes down a
level is merged with several times its size.
"""

from collections.abc import Sequence

from lsmkv.compaction.interface import Merge, Run, Table, Tree
from lsmkv.table.bounds import BOUND_BYTES
from lsmkv.version.shape import LEVEL_RATIO, depth_for, is_worth_a_table

LEVEL_0_RUNS = 4  # level 0 is full when it has this many

# Level 0 goes down only in a merge that rewrites at most this many times its size.
MOST_REWRITTEN = 2 * LEVEL_RATIO

# Small runs wait until there are this many. With less slack, nearly every flush would merge them.
SMALL_RUNS = 6

# A level is one run however full it is, so relieving it speeds up no read. `close` leaves that to
# the next writer, unless the level holds this many times its target.
CLOSING_SLACK = 4

# Tables of long keys are large, so a few such keys go down as one table, and rewrite the whole next
# level. They wait until there are this many.
LONG_KEYS_TO_PUSH = 48


class Leveled:
    """`compaction="leveled"`: the fewest runs and the least space, for the most writing."""

    def choose(self, tree: Tree) -> Merge | None:
        return _one_run_a_level(tree) or _renumber(tree) or _sink(tree) or _relieve_fullest(tree)


def _one_run_a_level(tree: Tree) -> Merge | None:
    """Another policy may have left several."""
    for level in range(1, tree.depth + 1):
        if len(runs := tree.level(level)) > 1:
            return Merge(runs, level, "level has several runs")
    return None


def _renumber(tree: Tree) -> Merge | None:
    """Give the last level the number that its size calls for, and close the gaps above it.

    This is how the tree deepens: each run moves down by one, and no table is rewritten.
    """
    runs = [run for run in tree.runs if run.level > 0]
    if not runs:
        return None
    depth = max(depth_for(runs[-1].data_bytes, tree.memtable_bytes), len(runs))
    wanted = list(enumerate(runs, start=depth - len(runs) + 1))
    rising = [(level, run) for level, run in wanted if level < run.level]
    sinking = [(level, run) for level, run in reversed(wanted) if level > run.level]
    for level, run in rising + sinking:  # in this order, each finds its new level empty
        return Merge([run], level, "levels are renumbered")
    return None


def _relieve_fullest(tree: Tree) -> Merge | None:
    """Levels are sized from the bottom up, so the last one holds nine tenths of the data."""
    of_level_0 = _relieve_level_0(tree)
    pressure, fullest = len(tree.level(0)) / LEVEL_0_RUNS if of_level_0 else 0, None
    for run in tree.runs[len(tree.level(0)) : -1]:
        if run.entries < LONG_KEYS_TO_PUSH and len(run.tables[0].smallest) >= BOUND_BYTES:
            continue
        target_bytes = tree.runs[-1].data_bytes / LEVEL_RATIO ** (tree.depth - run.level)
        fullness = run.data_bytes / max(target_bytes, 1)
        if fullness > pressure and fullness >= (CLOSING_SLACK if tree.closing else 1):
            pressure, fullest = fullness, run
    if fullest is None:
        return of_level_0
    below = tree.runs[tree.runs.index(fullest) + 1]

    def cost(table: Table) -> float:  # bytes rewritten for each byte that moves down
        return _data_bytes(below.overlapping([table])) / (table.data_bytes + 1)

    return push_down(tree, [min(fullest.tables, key=cost)], "level is full")


def _sink(tree: Tree) -> Merge | None:
    """A flush that overlaps nothing, as with rising keys, joins the last level with no rewrite."""
    if not tree.level(0) or len(tree.runs) == 1:
        return None
    oldest = tree.level(0)[-1]
    has_long_keys = len(oldest.tables[0].smallest) >= BOUND_BYTES  # few tables should end at one
    if has_long_keys or not is_worth_a_table(oldest.data_bytes, tree.memtable_bytes):
        return None
    if any(run.overlapping(oldest.tables) for run in tree.runs if run is not oldest):
        return None
    return Merge(oldest.tables, max(tree.depth, 1), "overlaps nothing")


def send_level_0_down(tree: Tree, least_bytes: float, reason: str) -> Merge | None:
    """None if level 0 holds too little to rewrite the next level for."""
    tables = [table for run in tree.level(0) for table in run.tables]
    if (size := _data_bytes(tables)) < least_bytes:
        return None
    merge = push_down(tree, tables, reason)
    return merge if _data_bytes(merge.tables) <= MOST_REWRITTEN * size else None


def _relieve_level_0(tree: Tree) -> Merge | None:
    runs, count = tree.level(0), 2
    if len(runs) < LEVEL_0_RUNS:
        return None
    merge = send_level_0_down(tree, tree.memtable_bytes / 8, "level 0 is full")
    if merge or len(runs) < SMALL_RUNS:
        return merge
    # Its runs are small, as after "open, put, close". Merge them only with each other.
    while count < len(runs) and runs[count].data_bytes <= LEVEL_RATIO * _data_bytes(runs[:count]):
        count += 1
    return Merge(runs[:count], 0, "level 0 has small runs")


def push_down(tree: Tree, tables: Sequence[Table], reason: str) -> Merge:
    """Merge `tables`, newest first, with what they overlap next, or sink them past free levels."""
    for run in runs_under(tree, tables[-1]):
        if overlap := run.overlapping(tables):
            if run.level <= tables[-1].level + 1:
                return Merge([*tables, *overlap], run.level, reason)
            return Merge(tables, run.level - 1, reason)
    return Merge(tables, max(tree.depth, 1), reason)


def runs_under(tree: Tree, table: Table) -> tuple[Run, ...]:
    """The runs that are older than the one that holds `table`."""
    index = next(
        i for i, run in enumerate(tree.runs) if run.level == table.level and table in run.tables
    )
    return tree.runs[index + 1 :]


def _data_bytes(parts: Sequence[Run | Table]) -> int:
    return sum(part.data_bytes for part in parts)
