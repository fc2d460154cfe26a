"""Decides the next compaction: asks the policy, checks its answer, and adds the engine's own."""

from lsmkv.compaction import cap, housekeeping
from lsmkv.compaction.interface import Merge, Policy, Tree
from lsmkv.compaction.lazy import Lazy
from lsmkv.compaction.leveled import Leveled
from lsmkv.compaction.plan import Action, Task, tree_of
from lsmkv.compaction.tiered import Tiered, merge_full_level
from lsmkv.errors import PluginError
from lsmkv.version.manifest import MAX_LEVEL, Manifest

BUILT_IN: dict[str, Policy] = {"leveled": Leveled(), "tiered": Tiered(), "lazy": Lazy()}

MAX_RUNS_PER_LEVEL = 12  # at this many the engine merges them itself, and level 0 stalls writers
MAX_RUNS_UNDER_CAP = 48  # a capped store keeps all its runs in level 0
LEAST_CLOSING_BYTES = 4 << 20  # to write this much costs little beside the syncs of a close
MAX_RISES = 2 * MAX_LEVEL  # between two flushes: a run that rises and sinks could do so for ever


def reason_to_stall(manifest: Manifest) -> str | None:
    """Why writers should wait for compaction, if they should."""
    max_bytes, runs = manifest.settings.max_bytes, manifest.runs
    if not max_bytes:
        is_full = sum(run.level == 0 for run in runs) >= MAX_RUNS_PER_LEVEL
        return "level 0 has too many runs" if is_full else None
    if cap.excess_bytes(manifest) > 0:
        return "over max_bytes"
    return "level 0 has too many runs" if len(runs) >= MAX_RUNS_UNDER_CAP else None


class Planner:
    """One for each handle, used under the compaction lock. An empty answer means: at rest.

    Its choices follow from the manifest alone, so any process can take over from any other. What it
    remembers serves only to end a loop.
    """

    def __init__(self, user_policy: Policy | None = None) -> None:
        self.user_policy = user_policy  # None once it has been refused
        self._rises, self._rises_since = 0, 0

    def next_tasks(self, manifest: Manifest, now: float, closing: bool = False) -> list[Task]:
        """The most pressing work. O(tables), and the policy's own time."""
        settings = manifest.settings
        tree = tree_of(manifest.runs, settings, closing)
        if settings.max_bytes:
            return _under_cap(tree, settings.max_bytes, now)
        if merge := self._ask_policy(tree, manifest) or _for_too_many_runs(tree):
            return [Task(Action.MOVE, merge)]
        merge = (
            housekeeping.for_deletes(tree)
            or housekeeping.for_expiry(tree, now)
            or housekeeping.for_table_count(tree, settings)
        )
        return [Task(Action.MERGE, merge)] if merge else []

    def tasks_at_leisure(self, manifest: Manifest, runs_asked: int) -> list[Task]:
        """Send level 0 down before it is full. For a store that has no other work."""
        settings = manifest.settings
        if settings.max_bytes:
            return []
        tree = tree_of(manifest.runs, settings)
        if merge := housekeeping.for_new_deletes(tree):
            return [Task(Action.MERGE, merge)]
        aims_at_few_runs = not self.user_policy and settings.compaction == "leveled"
        merge = housekeeping.for_reads(tree, runs_asked) if aims_at_few_runs else None
        return [Task(Action.MOVE, merge)] if merge else []

    def _ask_policy(self, tree: Tree, manifest: Manifest) -> Merge | None:
        policy = self.user_policy
        if policy is None:
            return _within_levels(tree, BUILT_IN[manifest.settings.compaction].choose(tree))
        try:
            merge = policy.choose(tree)
            if merge is not None:
                tree.check(merge)
                merge = Merge(merge.tables, merge.level, merge.reason or "the policy chose it")
                self._count_rise(merge, manifest.ingested_bytes)
            return merge
        except Exception as error:
            # Asking again would fail each write from now on, and leave the tree to grow unchecked.
            self.user_policy = None
            problem = error if isinstance(error, PluginError) else f"it raised {error!r}"
            raise PluginError(
                f"the compaction policy {type(policy).__name__} was refused: {problem}. Nothing is"
                f" lost, and this handle goes on with {manifest.settings.compaction!r}"
            ) from error

    def _count_rise(self, merge: Merge, ingested_bytes: int) -> None:
        if ingested_bytes != self._rises_since:
            self._rises, self._rises_since = 0, ingested_bytes
        self._rises += merge.level < merge.tables[0].level
        if self._rises > MAX_RISES:
            raise PluginError(
                f"a merge must make progress, but runs rose {MAX_RISES} times with no new data"
            )


def _under_cap(tree: Tree, max_bytes: int, now: float) -> list[Task]:
    if merge := housekeeping.for_expiry(tree, now):
        return [Task(Action.SWEEP, merge)]
    if cap.has_many_deletes(tree):
        return _sweep(tree, "many deletes")
    merge = cap.for_small_runs(tree, max_bytes)
    return [Task(Action.MERGE, merge)] if merge else []


def is_urgent(tasks: list[Task], manifest: Manifest) -> bool:
    """Whether `close` must wait for these: they keep a bound, or cost no more than a full flush."""
    if manifest.settings.max_bytes or reason_to_stall(manifest):
        return True
    tables = [table for task in tasks for table in task.merge.tables]
    live_share = 1 - 2 * housekeeping.delete_count(tables) / (sum(t.entries for t in tables) + 1)
    written_bytes = live_share * sum(table.data_bytes for table in tables)
    return written_bytes <= max(manifest.settings.memtable_bytes, LEAST_CLOSING_BYTES)


def is_far_behind(manifest: Manifest, tasks: list[Task]) -> bool:
    """Whether level 0 is likely to stall the writers before these tasks are done."""
    settings = manifest.settings
    room = MAX_RUNS_PER_LEVEL - sum(run.level == 0 for run in manifest.runs)
    size = sum(table.data_bytes for task in tasks for table in task.merge.tables)
    # While a memtable fills, a merge gets through about twice as many bytes.
    return not settings.max_bytes and size > 2 * settings.memtable_bytes * max(room, 2)


def full_compaction(manifest: Manifest, reason: str = "asked for") -> list[Task]:
    """Leave no dead entry: merge all into one run, or under a cap sweep each table."""
    tree = tree_of(manifest.runs, manifest.settings)
    if manifest.settings.max_bytes or not tree.runs:
        return _sweep(tree, reason)
    merge = Merge(tree.runs, max(tree.depth, 1), reason)
    return [Task(Action.MERGE, merge, frozenset(info.file for info in manifest.blobs))]


def _sweep(tree: Tree, reason: str) -> list[Task]:
    """The oldest first: a table's tombstones go once nothing that they hide is left."""
    return [Task(Action.SWEEP, Merge([t], t.level, reason)) for t in reversed(tree.tables)]


def _for_too_many_runs(tree: Tree) -> Merge | None:
    """Under a policy that never merges, reads would grow ever slower, and writers would stall."""
    merge = _within_levels(tree, merge_full_level(tree, MAX_RUNS_PER_LEVEL))
    return merge and merge._replace(reason="too many runs")


def _within_levels(tree: Tree, merge: Merge | None) -> Merge | None:
    """A user's policy may have left runs in the last level there is, with none to send them to."""
    if merge and merge.level > MAX_LEVEL:
        return Merge(tree.runs, MAX_LEVEL, merge.reason)
    return merge
