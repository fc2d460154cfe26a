"""A compaction: merge the tables that a plan names, and put the result in their place."""

import time

from lsmkv.compaction import policy
from lsmkv.compaction.output import Progress, write_run
from lsmkv.engine.version_edit import VersionEdit
from lsmkv.engine.version_set import VersionSet
from lsmkv.tree import shape as shapes


def compact_once(versions: VersionSet, progress: Progress, closing: bool = False) -> bool:
    """Do the most pressing compaction. False if there is none."""
    _renumber_levels(versions)
    manifest = versions.manifest
    plan = policy.next_compaction(manifest.runs, manifest.settings, time.time(), closing)
    if plan is not None:
        _carry_out(versions, plan, progress)
    return plan is not None


def compact_all(versions: VersionSet, progress: Progress) -> None:
    """Merge all tables into one run."""
    manifest = versions.manifest
    if manifest.runs:
        _carry_out(versions, policy.full_compaction(manifest.runs, manifest.settings), progress)
        _renumber_levels(versions)


def _carry_out(versions: VersionSet, plan: policy.Plan, progress: Progress) -> None:
    """O(bytes of the inputs). A flush may add a run meanwhile, but only above the inputs."""
    inputs, version = shapes.tables_of(plan.inputs), versions.current
    if plan.is_move:
        versions.commit(VersionEdit(added=inputs, level=plan.level, removed=inputs))
        return
    with versions.new_tables(progress) as output:
        tables = write_run(
            output,
            version.runs_for(plan.inputs),
            older=version.runs_for(plan.older),
            bits_per_key=plan.bits_per_key,
            table_bytes=plan.table_bytes,
            is_compaction=True,
        )
        versions.commit(VersionEdit(added=tables, level=plan.level, removed=inputs))


def _renumber_levels(versions: VersionSet) -> None:
    """Levels are renumbered only between compactions, as a plan names a level by its number."""
    manifest = versions.manifest
    if shapes.renumbered(manifest.runs, manifest.settings) != manifest.runs:
        versions.commit(VersionEdit(renumbers_levels=True))
