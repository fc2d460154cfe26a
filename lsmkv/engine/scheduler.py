"""Decides when flushes and compactions run, and on which thread.

Each of the two jobs has a lock and a background worker, but any thread may do it. A thread that
must wait for a job takes the lock and does what is left itself, so it never waits for a worker that
has failed. With no workers, jobs are done on the spot, and a run of the program repeats exactly.
"""

import math
import time
from collections.abc import Callable
from typing import Any

from lsmkv.compaction.halves import Halves, Merging, in_one_piece
from lsmkv.compaction.housekeeping import next_expiry
from lsmkv.compaction.job import carry_out
from lsmkv.compaction.plan import Task
from lsmkv.compaction.planner import (
    Planner,
    full_compaction,
    is_far_behind,
    is_urgent,
    reason_to_stall,
)
from lsmkv.compaction.reclaim import reclaim
from lsmkv.concurrency.coordinator import Coordinator, JobTaken, Progress
from lsmkv.concurrency.locks import Lock
from lsmkv.concurrency.status import Status
from lsmkv.concurrency.worker import Worker
from lsmkv.engine import flush
from lsmkv.engine.events import Events
from lsmkv.engine.fsyncs import try_to_sync
from lsmkv.eviction.choice import make_room
from lsmkv.fs import is_disk_full
from lsmkv.runs.writer import no_progress
from lsmkv.version.manifest import Manifest
from lsmkv.version.version_set import VersionSet
from lsmkv.wal.writer import WriteAheadLog

MAX_FROZEN_MEMTABLES = 2
RETRY_SECONDS = 0.002  # for a job that another process has
NOT_AT_REST = -1, 0.0

Job = Callable[[Progress], bool]  # returns whether it found work


class Scheduler:
    def __init__(
        self,
        status: Status,
        coordinator: Coordinator,
        log: WriteAheadLog,
        versions: VersionSet,
        planner: Planner,
        events: Events,
    ) -> None:
        self._status, self._log, self._versions, self._events = status, log, versions, events
        self._coordinator, self._planner = coordinator, planner
        self._flush_lock = coordinator.locks.flush
        self._compaction_lock = coordinator.locks.compaction
        self._workers: list[Worker] = []
        self._in_haste: Merging = in_one_piece  # how to merge when the store is far behind
        self._at_rest = NOT_AT_REST  # a manifest that needs no compaction, and until when
        self._reads_seen = self._runs_asked = 0  # the second counts from the last compaction
        self._is_busy = False  # whether the worker has flushed within the last second

    # When

    def wake(self) -> None:
        """Wake the workers. With none, do the pending jobs here."""
        self._at_rest = NOT_AT_REST
        for worker in self._workers:
            worker.wake()
        if not self._workers:
            self.finish_jobs()

    def finish_jobs(self) -> None:
        """Do all that is due, on this thread."""
        while self.flush_oldest() or self.compact_once():
            pass

    def finish_urgent_jobs(self) -> None:
        """Do what a closed store must not be left with, and leave the rest to the next writer."""
        while self.flush_oldest() or self._compact_if_urgent():
            pass

    def wait_for_room(self) -> None:
        """Hold a writer back while the jobs are behind, or memory and read costs would grow."""
        frozen, start = self._versions.current.frozen, time.perf_counter()
        if len(frozen) >= MAX_FROZEN_MEMTABLES:
            self.flush_up_to(frozen[MAX_FROZEN_MEMTABLES - 1].number)
            self._note_stall("flushes are behind", start)
        if reason := self._reason_to_stall():
            start = time.perf_counter()
            self._insist(self._compaction_lock, self._relieve, self._reason_to_stall)
            if not self._reason_to_stall():  # or else there was nothing to wait for
                self._note_stall(reason, start)

    def _reason_to_stall(self) -> str | None:
        return reason_to_stall(self._versions.manifest)

    def _relieve(self, progress: Progress) -> bool:
        # Ask again: the worker may have done it while this thread waited for the lock.
        return bool(self._reason_to_stall()) and self._compact(progress)

    def _note_stall(self, reason: str, start: float) -> None:
        # Under the manifest lock, so that events show the trees in their order.
        seconds, versions = time.perf_counter() - start, self._versions
        versions.guarded(lambda: self._events.note_stall(reason, seconds, versions.manifest))

    # The jobs

    def flush_oldest(self, progress: Progress = no_progress) -> bool:
        """Flush one frozen memtable. False if there is none."""
        is_due = bool(self._versions.current.frozen)
        return is_due and self._try(self._flush_lock, self._flush, progress)

    def flush_up_to(self, number: int) -> None:
        """Return when each frozen memtable with this number or a lower one is durable in tables."""

        def is_unflushed() -> bool:
            frozen = self._versions.current.frozen
            self._status.check_writable()  # a closed store has no memtables, flushed or not
            return any(memtable.number <= number for memtable in frozen)

        self._insist(self._flush_lock, lambda progress: self._flush(progress, number), is_unflushed)
        self._coordinator.sync_commits()

    def _flush(self, progress: Progress, up_to: float = math.inf) -> bool:
        version = self._versions.current
        self._status.check_writable()
        if found := any(memtable.number <= up_to for memtable in version.frozen):
            flush.flush_oldest(self._versions, version, self._log, self._sync_log, progress)
            self._keep_under_cap(progress)
        return found

    def _keep_under_cap(self, progress: Progress) -> None:
        """Evict between any two flushes, or several in a row could take the folder past its cap."""
        try:
            if self._versions.manifest.settings.max_bytes:
                self._insist(self._compaction_lock, self._relieve, self._reason_to_stall, progress)
        except OSError as error:
            if not is_disk_full(error):  # the flush is done, and the next writer tries again
                raise

    def _sync_log(self, number: int) -> bool:
        try:
            sync = self._log.sync_file
            return try_to_sync(self._coordinator, self._versions, number, sync, number)
        except FileNotFoundError:  # another process has flushed it
            return False

    def compact_once(self, progress: Progress = no_progress) -> bool:
        """Do the most pressing compaction. False if there is none."""
        generation, until = self._at_rest
        if generation == self._versions.manifest.generation and time.time() < until:
            return False
        return self._try(self._compaction_lock, self._compact, progress)

    def _compact_if_urgent(self) -> bool:
        try:
            return self._try(self._compaction_lock, lambda progress: self._compact(progress, True))
        except OSError as error:
            if is_disk_full(error):
                return False  # no write depends on it
            raise

    def _compact(self, progress: Progress, closing: bool = False) -> bool:
        version = self._versions.current
        tasks = make_room(version, progress) or reclaim(version)
        tasks = tasks or self._planned(version.manifest, closing)
        merging = self._in_haste if is_far_behind(version.manifest, tasks) else in_one_piece
        return carry_out(self._versions, version, tasks, progress, merging)

    def _planned(self, manifest: Manifest, closing: bool) -> list[Task]:
        tasks = self._planner.next_tasks(manifest, time.time(), closing)
        if not tasks and (closing or not self._is_busy):
            tasks = self._planner.tasks_at_leisure(manifest, self._runs_asked)
        if closing:
            return tasks if is_urgent(tasks, manifest) else []
        if not tasks:
            self._at_rest = manifest.generation, next_expiry(manifest.runs)
        self._runs_asked = 0 if tasks else self._runs_asked
        return tasks

    def note_quiet_second(self) -> None:
        """After a second with no flush, deletes or reads may make a compaction worth its cost."""
        counters = self._versions.current.counters
        seen, self._reads_seen = self._reads_seen, counters.filter_skips + counters.scan_block_reads
        reads = self._reads_seen - seen if len(self._versions.manifest.runs) > 1 else 0
        self._runs_asked += reads
        if reads or self._is_busy:
            self._is_busy = False
            self.wake()

    def compact_all(self, progress: Progress) -> None:
        def job(progress: Progress) -> bool:
            version = self._versions.current
            tasks = full_compaction(version.manifest)
            carry_out(self._versions, version, tasks, progress)
            return False  # once is enough

        self._insist(self._compaction_lock, job, lambda: True, progress)

    # How a job is run

    def _try(self, lock: Lock, job: Job, progress: Progress = no_progress) -> bool:
        """Do a job that nobody waits for. If another process has it, leave it to that one."""
        try:
            return lock.run(self._run, lock, job, progress)
        except JobTaken:
            return False

    def _insist(
        self, lock: Lock, job: Job, is_needed: Callable[[], Any], progress: Progress = no_progress
    ) -> None:
        """Repeat a job until it is not needed or finds no work. Another process may do it too."""
        while is_needed():
            try:
                if not lock.run(self._run, lock, job, progress):
                    return
            except JobTaken:
                time.sleep(RETRY_SECONDS)
                self._coordinator.catch_up(self._versions)

    def _run(self, lock: Lock, job: Job, progress: Progress) -> bool:
        self._status.check_writable()
        self._versions.repair_failed_commit()  # or each failure leaves tables on a full disk
        found = self._coordinator.run_job(lock.rank, job, self.until_closed(progress))
        self._versions.remove_garbage_that_was_in_use()  # Windows kept the job's inputs until now
        return found

    def until_closed(self, progress: Progress) -> Progress:
        """`progress`, made to end a long job once the store is closed."""

        def report(done_bytes: int) -> None:
            self._status.check_writable()
            progress(done_bytes)

        return report

    # On which thread

    def start_workers(self, each_second: Callable[[], None]) -> None:
        def flush_then_compact(progress: Progress) -> bool:
            halves.help()
            if flushed := self.flush_oldest(progress):
                self._is_busy = True
                compactor.wake()
            return flushed

        after_job, failed = self._events.deliver, self._status.report_failure
        compactor = Worker("lsmkv compaction", self.compact_once, after_job, failed)
        flusher = Worker("lsmkv flush", flush_then_compact, after_job, failed, each_second)
        halves = Halves(self._coordinator.locks.subcompaction, flusher.wake)
        self._workers, self._in_haste = [compactor, flusher], halves.in_two_pieces
        for worker in self._workers:
            worker.start()

    def cancel_jobs(self) -> None:
        """Tell the workers to end, in the middle of any job. It does not wait."""
        for worker in self._workers:
            worker.cancel()

    def dismiss_workers(self) -> None:
        """The same, and wait for them. Whoever writes does the jobs from now on."""
        self.cancel_jobs()
        for worker in self._workers:
            worker.join()
        self._workers = []

    def forget_workers(self) -> None:
        """For a forked child, where their threads do not exist."""
        self._workers = []
