"""Compaction policies: the three that are built in, and the types for writing your own.

The names below are public. The modules are not: they check a policy's choice, and carry it out.
"""

from lsmkv.compaction.interface import Merge, Policy, Run, Table, Tree
from lsmkv.compaction.lazy import Lazy
from lsmkv.compaction.leveled import Leveled
from lsmkv.compaction.tiered import Tiered

__all__ = ["Lazy", "Leveled", "Merge", "Policy", "Run", "Table", "Tiered", "Tree"]
