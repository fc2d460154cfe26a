"""The compactions that the engine does under every policy, once the policy has none to ask for."""

import math
from collections import Counter
from itertools import pairwise

from lsmkv.compaction.interface import Merge, Table, Tree
from lsmkv.compaction.leveled import LEVEL_0_RUNS, push_down, runs_under, send_level_0_down
from lsmkv.version import shape as shapes
from lsmkv.version.settings import Settings

DEAD_SHARE = 1 / 4  # deletes are pushed down once they would free this share of what is rewritten


def for_new_deletes(tree: Tree) -> Merge | None:
    """`for_deletes` in level 0. A busy store need not ask, as it will soon send that level down."""
    return _push_deletes_down(tree, [table for table in tree.tables if table.level == 0])


def for_deletes(tree: Tree) -> Merge | None:
    """Push tombstones down to the entries that they hide, so that the space of both comes back."""
    merges = (_push_deletes_down(tree, [table]) for table in tree.tables if table.level > 0)
    return next(filter(None, merges), None) or _for_deletes_over_copies(tree)


def _push_deletes_down(tree: Tree, tables: list[Table]) -> Merge | None:
    if deletes := delete_count(tables):
        under = [t for run in runs_under(tree, tables[-1]) for t in run.overlapping(tables)]
        if deletes >= DEAD_SHARE * sum(table.entries for table in tables + under):
            return push_down(tree, tables, "many deletes")
    return None


def _for_deletes_over_copies(tree: Tree) -> Merge | None:
    """Where levels hold many runs, each may have a copy of a key, and one delete frees them all."""
    runs_in = Counter(run.level for run in tree.runs)
    is_tiered = runs_in.pop(0, 0) >= LEVEL_0_RUNS or any(runs > 1 for runs in runs_in.values())
    largest = max((run.entries for run in tree.runs), default=0)
    if is_tiered and 2 * delete_count(tree.tables) > largest:
        return Merge(tree.runs, max(tree.depth, 1), "many deletes")
    return None


def delete_count(tables: list[Table]) -> int:
    return sum(table.tombstones + table.range_deletes for table in tables)


def for_expiry(tree: Tree, now: float) -> Merge | None:
    """Rewrite a table where it is, once a third of it has expired."""
    stale = next((table for table in tree.tables if table.stale_at <= now), None)
    return stale and Merge([stale], stale.level, "expired entries")


def next_expiry(shape: shapes.Shape) -> float:
    """The time at which `for_expiry` will have work, even if nothing is written."""
    return min((table.stale_at for table in shapes.tables_of(shape)), default=math.inf)


def for_reads(tree: Tree, runs_asked: int) -> Merge | None:
    """Merge level 0 down once reads have spent about as much on it as the merge would cost.

    LevelDB's seek compaction has the same aim. A store that is only written pays nothing.
    """
    if len(tree.runs) < 2 or runs_asked < sum(run.entries for run in tree.level(0)):
        return None
    return send_level_0_down(tree, tree.memtable_bytes / 8, "many reads")


def for_table_count(tree: Tree, settings: Settings) -> Merge | None:
    """Join neighbours that were written when their run was smaller."""
    for run in tree.runs:
        if run.level > 0 and len(run.tables) > 2 * shapes.TABLES_PER_LEVEL:
            room = shapes.table_bytes(run.data_bytes, settings)
            sizes = [table.data_bytes for table in run.tables]
            first, pair = min(enumerate(pairwise(sizes)), key=lambda item: sum(item[1]))
            if sum(pair) > room:
                continue
            end = first + 2
            while end < len(sizes) and sum(sizes[first : end + 1]) <= room:
                end += 1
            return Merge(run.tables[first:end], run.level, "many small tables")
    return None
