"""Decides who does the jobs: two threads, or else the writer itself."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from lsmkv.compaction import policy
from lsmkv.engine.jobs import Jobs

MAX_FROZEN_MEMTABLES = 2
MIN_NAP_SECONDS, MAX_NAP_SECONDS = 1.0, 3600.0

# A lock goes to whoever asks first once it is free. With no pause between its jobs that is always
# the worker, and a writer that waits for one job would wait for them all.
GIVE_WAY_SECONDS = 0.001


class Worker:
    """A thread that repeats `job` whenever it is woken, until the job finds nothing to do."""

    def __init__(
        self,
        name: str,
        job: Callable[[], bool],
        failed: Callable[[Exception], None],
        nap_seconds: Callable[[], float | None] = lambda: None,
    ) -> None:
        self._calls: SimpleQueue[None] = SimpleQueue()  # unlike a Condition, safe under Ctrl-C
        self._stopping = False
        # A daemon, so that a program can end without `close`. Its writes are in the log.
        # Only the thread holds the callbacks, so that no cycle keeps files open once it has ended.
        self._thread = threading.Thread(
            target=self._run, args=(job, failed, nap_seconds), name=name, daemon=True
        )

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._calls.put(None)

    def stop(self) -> None:
        """Let it end after the job in hand."""
        self._stopping = True
        self.wake()

    def join(self) -> None:
        if self._thread.is_alive() and not self.is_this_thread():
            self._thread.join()

    @property
    def ident(self) -> int | None:
        return self._thread.ident

    def is_this_thread(self) -> bool:
        return self._thread is threading.current_thread()

    def _run(
        self,
        job: Callable[[], bool],
        failed: Callable[[Exception], None],
        nap_seconds: Callable[[], float | None],
    ) -> None:
        nap = nap_seconds()
        while not self._stopping:
            with suppress(Empty):
                self._calls.get(timeout=nap)
            try:
                while not self._stopping and job():
                    time.sleep(GIVE_WAY_SECONDS)
                nap = nap_seconds()
            except Exception as error:
                if not self._stopping:  # or else the job is dropped, or done again by `close`
                    failed(error)
                nap = None


class Background:
    """Without workers, every job is done on the spot, so that a run repeats exactly."""

    def __init__(self, jobs: Jobs) -> None:
        self.jobs = jobs
        self.failure: Exception | None = None
        self.workers: list[Worker] = []

    def start_workers(self) -> None:
        self._compactor = Worker("lsmkv compaction", self.jobs.compact_once, self._fail, self._nap)
        self.workers = [self._compactor, Worker("lsmkv flush", self._flush, self._fail)]
        for worker in self.workers:
            worker.start()

    def raise_failure(self) -> None:
        """Raise the error of a job that failed, once. It is tried again at the next wake."""
        failure, self.failure = self.failure, None
        if failure is not None:
            try:
                raise failure
            finally:
                del failure  # or it and this frame form a cycle, which keeps a dropped store locked

    def wake(self) -> None:
        """There may be work."""
        for worker in self.workers:
            worker.wake()
        if not self.workers:
            self.finish_all()

    def wait_for_room(self) -> None:
        """Hold a writer back while the jobs are behind, or memory and read costs would grow."""
        frozen = self.jobs.frozen()
        if len(frozen) >= MAX_FROZEN_MEMTABLES:
            self.jobs.flush_up_to(frozen[MAX_FROZEN_MEMTABLES - 1].number)
        while self._too_many_runs() and self.jobs.compact_once(only_if=self._too_many_runs):
            pass

    def finish_all(self) -> None:
        while self.jobs.flush_oldest() or self.jobs.compact_once():
            pass

    def stop(self) -> None:
        for worker in self.workers:
            worker.stop()
        for worker in self.workers:
            worker.join()

    def dismiss_workers(self) -> None:
        """Cut their jobs short. Whoever still writes does the jobs from now on."""
        for worker in self.workers:
            worker.stop()
            self.jobs.dismissed.add(worker.ident)
        self.stop()
        self.workers = []
        self.jobs.dismissed.clear()  # a new thread may get the number of an old one

    def _too_many_runs(self) -> bool:
        return len(policy.young_runs(self.jobs.catalog.manifest.runs)) >= policy.YOUNG_RUNS_TO_STALL

    def _flush(self) -> bool:
        flushed = self.jobs.flush_oldest()
        if flushed:
            self._compactor.wake()
        return flushed

    def _fail(self, error: Exception) -> None:
        self.failure = error

    def _nap(self) -> float:
        """Expiry makes work with no write to announce it."""
        due = policy.next_expiry(self.jobs.catalog.manifest.runs) - time.time()
        return min(max(due, MIN_NAP_SECONDS), MAX_NAP_SECONDS)
