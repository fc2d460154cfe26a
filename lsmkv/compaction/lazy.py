"""Lazy levelling (Dostoevsky: Dayan and Idreos, 2018): tiers above, and one run at the bottom.

Most data lies in the last level, so that level decides how much space is wasted. Every level adds
about as much to the writes. So the last level is kept as one run, and the others are tiered.
"""

from lsmkv.compaction.interface import Merge, Tree
from lsmkv.compaction.tiered import RUNS_PER_LEVEL, merge_all, merge_full_level

MAX_NEWER_RATIO = 1 / 2  # the tiers go into the bottom run once they hold this share of its bytes


class Lazy:
    """`compaction="lazy"`: between leveled and tiered, in writing, in runs and in space."""

    def choose(self, tree: Tree) -> Merge | None:
        if merge := merge_all(tree, MAX_NEWER_RATIO):
            return merge
        tiers = tree._replace(runs=tree.runs[:-1])
        merge = merge_full_level(tiers, RUNS_PER_LEVEL)
        deepest_tier = max(tiers.depth, merge.level if merge else 0)
        if tiers.runs and deepest_tier >= tree.depth:
            return Merge(tree.runs[-1:], deepest_tier + 1, "the bottom run makes room for a tier")
        return merge
