"""Tiered compaction, as in Cassandra: a level collects runs, and then merges them into the next.

A row is written once in each level, as nothing that is already there is rewritten. The price is in
reads, which ask several runs a level, and in space, as each run may hold its own copy of a key.
"""

from lsmkv.compaction.interface import Merge, Tree

RUNS_PER_LEVEL = 6

# If the same keys are written again and again, each run is one more copy of them. Only a merge can
# tell, so everything is merged once the newer runs hold this many times the bytes of the oldest.
MAX_NEWER_RATIO = 2


class Tiered:
    """`compaction="tiered"`: the least writing, for more runs and up to three times the space."""

    def choose(self, tree: Tree) -> Merge | None:
        return merge_all(tree, MAX_NEWER_RATIO) or merge_full_level(tree, RUNS_PER_LEVEL)


def merge_all(tree: Tree, newer_ratio: float) -> Merge | None:
    """Merge every run, if the newer ones hold `newer_ratio` times the bytes of the oldest."""
    if len(tree.runs) < 4:  # or a small store would be rewritten for each flush
        return None
    *newer, oldest = tree.runs
    if sum(run.data_bytes for run in newer) < newer_ratio * oldest.data_bytes:
        return None
    return Merge(tree.runs, max(tree.depth, 1), "newer runs outgrew the oldest")


def merge_full_level(tree: Tree, full: int) -> Merge | None:
    """Send the first level that has `full` runs to the next, as one run."""
    for level in range(tree.depth + 1):
        if len(runs := tree.level(level)) >= full:
            *newer, oldest = runs
            if oldest.data_bytes > sum(run.data_bytes for run in newer):
                return Merge([oldest], level + 1, "run is too large for its level")
            return Merge(runs, level + 1, "level is full")
    return None
