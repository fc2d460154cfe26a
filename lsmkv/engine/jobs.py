"""The two jobs that keep the tree in shape: flush a memtable, and compact some tables.

Each has a lock, and any thread may do it. So a thread that must wait for a job takes the lock and
does whatever is left itself: it cannot wait for a worker that has failed.
"""

import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from lsmkv.compaction import policy
from lsmkv.compaction.output import Output, no_progress, write_run
from lsmkv.engine.catalog import Catalog
from lsmkv.engine.log import Log
from lsmkv.errors import ClosedError
from lsmkv.table.block import row_count
from lsmkv.table.layout import TableInfo
from lsmkv.tree import shape as shapes
from lsmkv.tree.manifest import Manifest
from lsmkv.tree.memtable import Memtable

T = TypeVar("T")


class Jobs:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.logs: dict[int, Log] = {}  # those of this handle's memtables, by number
        self.closing = False  # leaves out the compactions that can wait
        self.cancelled = False  # ends the jobs of all threads,
        self.dismissed: set[int | None] = set()  # and this those of some
        self.load_lock = threading.RLock()
        self.flush_lock = threading.RLock()
        self.compaction_lock = threading.RLock()
        self._working: set[int] = set()  # the threads that are in a job

    def _do(self, lock: threading.RLock, job: Callable[[], T]) -> T:
        thread = threading.get_ident()
        with lock:
            self.checkpoint()(0)
            try:
                self._working.add(thread)
                self.catalog.settle()  # or each failure would leave its tables on a full disk
                return job()
            finally:
                self._working.discard(thread)

    def check_not_nested(self) -> None:
        """A signal handler runs in the middle of whatever its thread is doing, even a job."""
        if threading.get_ident() in self._working:
            raise RuntimeError(
                "cannot write to or close the store inside its own flush or compaction"
            )

    def frozen(self) -> Sequence[Memtable]:
        """The memtables that wait to be flushed, newest first."""
        return self.catalog.present.state.memtables[1:]

    def flush_up_to(self, number: int) -> None:
        """Flush each frozen memtable that has this number or a lower one."""
        while any(memtable.number <= number for memtable in self.frozen()):
            self.flush_oldest(number)

    def flush_oldest(self, up_to: float = float("inf")) -> bool:
        """Write the oldest frozen memtable as the newest run of level 0. False if there is none."""
        return self._do(self.flush_lock, lambda: self._flush_oldest(up_to))

    def _flush_oldest(self, up_to: float) -> bool:
        *newer, memtable = self.catalog.present.state.memtables
        if not newer or memtable.number > up_to:
            return False
        next_log = self.logs.get(newer[-1].number)
        log_bytes = memtable.published[2]
        with self.catalog.new_tables(self.checkpoint()) as output:
            self.catalog.install(
                self.write_memtable(output, memtable),
                level=0,
                ingested_bytes=log_bytes,
                written_bytes=log_bytes,
                first_log=newer[-1].number,
                has_log=next_log is not None,
                log_synced_bytes=next_log.synced_bytes if next_log else 0,
            )
        for number in list(self.logs):
            if number <= memtable.number:
                del self.logs[number]
        return True

    def write_memtable(self, output: Output, memtable: Memtable) -> list[TableInfo]:
        run, settings = memtable.as_run().sorted_run(), self.catalog.manifest.settings
        older = self.catalog.present.state.runs
        others = [shapes.entry_count(table.info for table in run.tables) for run in older]
        bits = shapes.filter_bits(row_count(run.block), others, settings)
        return write_run(
            output, [run], older=older, bits_per_key=bits, table_bytes=shapes.MAX_TABLE_BYTES
        )

    def compact_once(self, only_if: Callable[[], bool] = lambda: True) -> bool:
        """Do the most pressing compaction. False if there is none."""
        return self._do(self.compaction_lock, lambda: only_if() and self._compact_once())

    def _compact_once(self) -> bool:
        manifest = self._renumber_levels()
        plan = policy.next_compaction(manifest.runs, manifest.settings, time.time(), self.closing)
        if plan is not None:
            self._carry_out(plan, no_progress)
        return plan is not None

    def compact_all(self, progress: Callable[[int], object] = no_progress) -> None:
        self._do(self.compaction_lock, lambda: self._compact_all(progress))

    def _compact_all(self, progress: Callable[[int], object]) -> None:
        manifest = self.catalog.manifest
        if manifest.runs:
            self._carry_out(policy.full_compaction(manifest.runs, manifest.settings), progress)
            self._renumber_levels()

    def _renumber_levels(self) -> Manifest:
        """Only under the compaction lock: a compaction in progress holds a level's number."""
        with self.catalog.lock:
            manifest = self.catalog.manifest
            runs = shapes.renumbered(manifest.runs, manifest.settings)
            if runs != manifest.runs:
                self.catalog.commit(runs=runs)
            return self.catalog.manifest

    def _carry_out(self, plan: policy.Plan, progress: Callable[[int], object]) -> None:
        inputs = shapes.tables_of(plan.inputs)
        if plan.is_move:
            self.catalog.install(inputs, plan.level, removed=inputs)
            return
        with self.catalog.new_tables(self.checkpoint(progress)) as output:
            tables = write_run(
                output,
                self.catalog.runs_for(plan.inputs),
                older=self.catalog.runs_for(plan.older),
                bits_per_key=plan.bits_per_key,
                table_bytes=plan.table_bytes,
                is_compaction=True,
            )
            self.catalog.install(tables, plan.level, removed=inputs)

    def load(self, step: Callable[[], T]) -> T:
        """Do a step of a bulk load that writes files, so that `close` can wait for it to stop."""
        return self._do(self.load_lock, step)

    def checkpoint(self, progress: Callable[[int], object] = no_progress) -> Callable[[int], None]:
        """`progress`, made to end the work once the store closes."""

        def report(done_bytes: int) -> None:
            if self.cancelled or threading.get_ident() in self.dismissed:
                raise ClosedError("the store is closed")
            progress(done_bytes)

        return report
