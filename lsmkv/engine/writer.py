"""Keeps a log and a memtable ready for the next write, and makes writes durable.

One rule covers a full disk, a failed sync and Ctrl-C: a log in which anything went wrong takes no
more records. The next write starts a new log, whose header says how much of the old one counts.
So a write that raised may show after a crash, but not once a later write or sync has returned.
"""

import threading
from collections.abc import Callable, Generator
from typing import TypeVar

from lsmkv.compaction.output import no_progress
from lsmkv.engine.appending import NESTED, Appending
from lsmkv.engine.background import Background
from lsmkv.engine.deletes import DELETES_TO_FLUSH, extra_weight_of_tombstones, weight_of_ranges
from lsmkv.engine.log import HEADER_BYTES, Log
from lsmkv.errors import Error
from lsmkv.tree.memtable import Memtable

T = TypeVar("T")


class Writer(Appending):
    def __init__(self, background: Background, sync_each: bool) -> None:
        self.background, self.jobs = background, background.jobs
        self.catalog = self.jobs.catalog
        self.present = self.catalog.present
        self.sync_each = sync_each
        self.lock = threading.RLock()  # reentrant only so that a nested write can be refused
        self.sync_lock = threading.RLock()
        self._owner: int | None = None  # the thread that is in `exclusive`
        self._busy = False
        self._memtable = self.present.state.memtables[0]
        self._log: Log | None = None  # a handle that never writes creates none
        self._room_bytes = 0  # left in the memtable. With none, the next write starts a new one.
        self._synced = (0, 0)  # the log number and offset of the last write that is durable

    def append_with_ranges(
        self, keys: list[bytes], entries: list[bytes], spans: list[tuple[bytes, bytes]]
    ) -> None:
        """`append`, for rows that delete `spans`."""
        self.append(keys, entries, weight_of_ranges(self.present.state, spans))

    def _flush_if_many_deletes(self, keys: list[bytes], entries: list[bytes]) -> None:
        """Now, for there may be no next write, and the space should come back all the same."""
        try:
            self._memtable.deletes += extra_weight_of_tombstones(self.present.state, keys, entries)
            if self._memtable.deletes >= DELETES_TO_FLUSH:
                self._rotate()
                self.background.wake()
        except (OSError, Error) as error:  # this write is done, so the error is the next one's
            self.background.failure = error

    def exclusively(self, work: Callable[[], T]) -> T:
        """Call `work` while no other thread can write."""
        with self.lock:
            self._check_free()
            try:
                self._busy, self._owner = True, threading.get_ident()
                return work()
            finally:
                self._busy, self._owner = False, None

    def exclusive(self) -> Generator[None, None, None]:
        """The same from `next` until `close`, which is safe wherever Ctrl-C has come."""
        with self.lock:
            self._check_free()
            try:
                self._busy, self._owner = True, threading.get_ident()
                yield
            finally:
                self._busy, self._owner = False, None

    def _check_free(self) -> None:
        self._check_open()
        if self._busy:
            raise RuntimeError(NESTED)

    def _check_open(self) -> None:
        if self.present.gate.refuse:
            self.present.gate.refuse()
        self.jobs.check_not_nested()

    def check_not_nested(self) -> None:
        """For a call that waits for another lock before it takes this writer's."""
        if self._owner == threading.get_ident():
            raise RuntimeError(NESTED)
        self.jobs.check_not_nested()

    def flush(self) -> None:
        """Return when every write so far is in a table."""
        self.jobs.flush_up_to(self.exclusively(self.freeze))
        self.background.wake()

    def compact(self, progress: Callable[[int], object] = no_progress) -> None:
        self.jobs.flush_up_to(self.exclusively(self.freeze))
        self.jobs.compact_all(progress)
        self.background.wake()

    def freeze(self) -> int:
        """End the memtable, if it holds anything. Returns the last number that is frozen."""
        self._settle()
        if self._log is not None and (self._memtable.published[0] or self._room_bytes <= 0):
            self._rotate()
        return self._memtable.number - 1

    def put_on_top(self, install: Callable[[], None]) -> None:
        """Let `install` add a run that is newer than all writes so far. Inside `exclusively`."""
        self.jobs.flush_up_to(self.freeze())  # recency is position, so the memtables go in first
        room_bytes, self._room_bytes = self._room_bytes, 0  # if it raises, the next write settles
        install()
        self._room_bytes = room_bytes

    def retire(self) -> None:
        """End the memtable, and start no log for the next. For `close`."""
        self._room_bytes = 0
        if self._log is not None:
            self._switch_to(Memtable(self._log.number + 1), None, 0)

    def stop(self) -> None:
        """Send any write that still waits for the lock to `_make_room`, to be refused."""
        self._room_bytes, self._log = 0, None

    def _settle(self) -> None:
        """Deal with what went wrong earlier, before anything is built on it."""
        self.background.raise_failure()
        self.catalog.settle()

    def _make_room(self) -> None:
        self._check_open()
        self._settle()
        if self._room_bytes > 0:
            return
        if self._log is None:
            self._start_first_log()
        else:
            self._rotate()
            self.background.wake()

    def _start_first_log(self) -> None:
        """The manifest learns of it, so that its loss cannot pass for a store with no writes."""
        self.jobs.flush_up_to(self._memtable.number)
        if self.catalog.manifest.has_log:  # from an attempt that Ctrl-C ended: it is emptied next
            self.catalog.commit(has_log=False, log_synced_bytes=0)
        log = Log(self.catalog.folder, self._memtable.number, 0)
        log.file.sync()
        log.synced_bytes = log.length
        self.catalog.commit(has_log=True, log_synced_bytes=log.length)
        self.jobs.logs[log.number] = log
        self._log, self._room_bytes = log, self.catalog.manifest.settings.memtable_bytes

    def _rotate(self) -> None:
        self._room_bytes = 0  # once a new header may exist, the old log must not grow
        self.background.wait_for_room()
        number, counted = self._memtable.number + 1, max(self._memtable.published[2], HEADER_BYTES)
        log = self.jobs.logs[number] = Log(self.catalog.folder, number, counted)
        self._switch_to(Memtable(number), log, self.catalog.manifest.settings.memtable_bytes)

    def _switch_to(self, memtable: Memtable, log: Log | None, room_bytes: int) -> None:
        with self.present.lock:
            old = self.present.state
            state = old.with_parts([memtable, *old.memtables], old.runs)
            # No call lies between these, so Ctrl-C cannot part them.
            self.present.state, self._memtable, self._log = state, memtable, log
            self._room_bytes = room_bytes

    def sync_if_asked(self) -> None:
        """What follows each write under `sync=True`. Threads that call at once share one sync."""
        if self.sync_each:
            memtable = self._memtable
            wanted = memtable.number, memtable.published[2]
            with self.sync_lock:
                if self._synced < wanted:
                    self.sync()

    def sync(self) -> None:
        """Make every write so far durable."""
        self.check_not_nested()
        with self.sync_lock:
            reach, logs = self.exclusively(self._unsynced)
            if self._synced >= reach:
                return
            if any(log.sync_failed for log, _ in logs):
                # The system may have dropped the pages that it could not write, and would report
                # success if asked again. Memory still has the rows, so write them anew as a table.
                self.jobs.flush_up_to(self.exclusively(self.freeze))
            elif logs:
                self._sync_logs(logs)  # outside the write lock: other threads go on writing
                self.exclusively(lambda: self._mark(reach))
            self._synced = reach

    def _unsynced(self) -> tuple[tuple[int, int], list[tuple[Log, int]]]:
        """How far a sync would reach, and the logs that need it with their lengths."""
        self._settle()
        if self._log is None:
            return self._synced, []
        if self._room_bytes <= 0:  # a record that failed must be cut off before it is made durable
            self._make_room()
        logs = [self.jobs.logs.get(memtable.number) for memtable in self.present.state.memtables]
        unsynced = [(log, log.length) for log in logs if log and log.synced_bytes < log.length]
        return (self._log.number, self._memtable.published[2]), unsynced[::-1]

    def _sync_logs(self, logs: list[tuple[Log, int]]) -> None:
        for log, length in logs:
            log.sync_failed = True  # until it is known to have worked
            log.file.sync()
            if not log.synced_bytes:  # a new log's name is not durable yet
                self.catalog.folder.sync()
            log.sync_failed, log.synced_bytes = False, length

    def _mark(self, reach: tuple[int, int]) -> None:
        """Leave word of the sync, so that recovery can tell damage from a torn tail."""
        if self._room_bytes <= 0:
            self._make_room()
        assert self._log is not None
        room_bytes, self._room_bytes = self._room_bytes, 0
        self._log.mark_synced(*reach)
        self._room_bytes = room_bytes
