"""A compaction: merge the tables that a plan names, and put the result in their place."""

from collections.abc import Sequence
from functools import partial

from lsmkv.compaction.halves import Files, Merging, in_one_piece
from lsmkv.compaction.plan import Action, Plan, Task, plan_for
from lsmkv.compaction.sweep import SweptRun
from lsmkv.concurrency.coordinator import Progress
from lsmkv.runs.run import SortedRun
from lsmkv.runs.writer import Output, write_run
from lsmkv.version import shape as shapes
from lsmkv.version.blob_policy import mover_for, small_files
from lsmkv.version.edit import VersionEdit
from lsmkv.version.version import Version
from lsmkv.version.version_set import VersionSet


def carry_out(
    versions: VersionSet,
    version: Version,
    tasks: Sequence[Task],
    progress: Progress,
    merging: Merging = in_one_piece,
) -> bool:
    """Do the tasks that were chosen for `version`, each as one edit. False if there are none."""
    for task in tasks:
        plan = plan_for(task, version.manifest.runs, version.manifest.settings)
        version = _compact(versions, version, plan, task, progress, merging)
    return bool(tasks)


def _compact(
    versions: VersionSet,
    version: Version,
    plan: Plan,
    task: Task,
    progress: Progress,
    merging: Merging,
) -> Version:
    """O(bytes of the inputs). A flush may add a run meanwhile, but only above the inputs."""
    inputs = shapes.tables_of(plan.inputs)
    edit = partial(
        VersionEdit, level=plan.level, removed=inputs, based_on=version.manifest, reason=plan.reason
    )
    if plan.action is Action.EVICT:
        return versions.commit(edit(kind="eviction"))
    if plan.action is Action.MOVE:
        return versions.commit(edit(kind="compaction", added=inputs))
    sources, older = version.runs_for(plan.inputs), version.runs_for(plan.older)
    runs: Sequence[SortedRun] = sources
    if plan.action is Action.SWEEP:
        runs = [SweptRun(sources[0], version.runs_for(plan.newer), older, task.survivors)]

    def merge(output: Output, span: tuple[bytes, bytes]) -> Files:
        old_files = [*task.blob_files, *small_files(version)]
        values = mover_for(output, version, old_files, plan.table_bytes)
        tables = write_run(
            output,
            runs,
            older=older,
            bits_per_key=plan.bits_per_key,
            table_bytes=plan.table_bytes,
            is_compaction=True,
            values=values,
            span=span,
        )
        return tables, values.files

    with versions.new_tables(progress) as output:
        tables, blobs = merging(merge, output, sources)
        kind = "eviction" if task.survivors else "compaction"
        return versions.commit(edit(kind=kind, added=tables, blobs=blobs))
