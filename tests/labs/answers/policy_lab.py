"""A right answer to the policy lab."""

from lsmkv.compaction import Merge

RATIO = 4


def level_bytes(tree, level):
    return sum(run.data_bytes for run in tree.level(level))


def merge_everything(tree):
    return Merge(tree.runs, max(tree.depth, 1)) if len(tree.runs) > 1 else None


def tiered(tree):
    for level in range(tree.depth + 1):
        if len(tree.level(level)) >= RATIO:
            return Merge(tree.level(level), level + 1)
    return None


def is_full(tree, level):
    if level == 0:
        return len(tree.level(0)) >= RATIO
    return level_bytes(tree, level) >= tree.memtable_bytes * RATIO ** (level + 1)


def leveled(tree):
    for level in range(tree.depth + 1):
        if is_full(tree, level):
            return Merge(tree.level(level) + tree.level(level + 1), level + 1)
    return None


def choose(tree):
    merge = tiered(tree)
    if merge is not None and merge.level == tree.depth:
        return Merge(merge.inputs + tree.level(tree.depth), tree.depth)
    if merge is None and is_full(tree, tree.depth):
        return Merge(tree.level(tree.depth), tree.depth + 1)
    return merge
