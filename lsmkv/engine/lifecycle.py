"""Opening and closing a store, as a reader or as its only writer. sharing/ has the third way."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from lsmkv.concurrency.coordinator import Alone
from lsmkv.concurrency.status import State
from lsmkv.engine.options import Options
from lsmkv.engine.parts import Parts
from lsmkv.engine.recovery import no_store, reload
from lsmkv.fs import Folder, FolderLock, is_disk_full
from lsmkv.memtable.memtable import Memtable
from lsmkv.version.edit import VersionEdit
from lsmkv.version.manifest import LOCK, Manifest, find_manifest, write_manifest
from lsmkv.version.settings import Settings


class Lifecycle(Protocol):
    """How one handle begins and ends."""

    parts: Parts

    def open(self) -> None: ...

    def join(self, to_write: bool) -> bool:
        """Is called before each use of the store, until it returns True."""

    def close(self) -> None:
        """Make this handle's writes durable, end its parts, and free its locks."""

    def abandon(self) -> None:
        """Let go of the store with no flush, as a killed process would."""

    def in_child(self) -> Lifecycle:
        """What the handle is in the child of a fork."""


class Unshared:
    """A read-only handle, or a writer that keeps all others out."""

    def __init__(self, folder: Folder, options: Options) -> None:
        self.parts = Parts(folder, options, Alone())
        self._folder_lock: FolderLock | None = None

    def open(self) -> None:
        parts, folder, options = self.parts, self.parts.folder, self.parts.options
        if options.readonly:
            parts.locks.version.run(reload, parts.versions)
            return
        was_there = make_folder(folder, options)
        self._folder_lock = folder.lock(LOCK, options.lock_timeout)
        if not was_there and find_manifest(folder)[0] is None:
            write_manifest(folder, Manifest(Settings(**options.settings)))
        self._recover()
        parts.start_workers()

    def _recover(self) -> None:
        """Replay what the last writer left in the log, and finish the `close` that it never made.

        Otherwise each run of a script that ends with no `close` would add a table, for ever.
        """
        parts, versions = self.parts, self.parts.versions
        found = parts.locks.version.run(reload, versions)
        if found.logs:  # never append to an old log, whose tail may be torn
            versions.add_memtable(Memtable(max(found.logs) + 1))
            parts.coordinator.unsynced_log = max(
                found.logs
            )  # their last writer's fsync may have failed
        versions.tidy_up(found.copies_agree)
        has_new_cap = save_settings(parts)
        with despite_a_full_disk():
            versions.repair_failed_commit()
            if found.logs or has_new_cap:
                parts.scheduler.finish_urgent_jobs()

    def join(self, to_write: bool) -> bool:
        return True

    def close(self) -> None:
        self.parts.locks.write.run(self._close)
        self.parts.scheduler.dismiss_workers()

    def _close(self) -> None:
        parts = self.parts
        try:
            if parts.status.can_write:
                self._flush_and_end_log()
                parts.scheduler.cancel_jobs()
                parts.versions.repair_failed_commit()
                parts.status.raise_failure()
                parts.scheduler.finish_urgent_jobs()
        finally:
            self._end(State.CLOSED)

    def _flush_and_end_log(self) -> None:
        """Move every write into a table, so that a closed store has no log to replay."""
        parts, old = self.parts, self.parts.versions.memtable
        if old.has_log:
            old.flush_reason = "asked for"
            parts.log.end_file(old.log_bytes)
            parts.versions.add_memtable(Memtable(old.number + 1))
        parts.scheduler.flush_up_to(old.number)

    def abandon(self) -> None:
        self._end(State.DROPPED)
        self.parts.scheduler.dismiss_workers()

    def _end(self, state: State) -> None:
        self.parts.end(state)
        if self._folder_lock is not None:
            self._folder_lock.close()
        self.parts.folder.close()

    def in_child(self) -> Lifecycle:
        self.parts.after_fork(State.FORKED)
        return self


def make_folder(folder: Folder, options: Options) -> bool:
    """Returns whether it holds a store. Locking creates a file, so a stranger's is refused here."""
    if find_manifest(folder)[0] is not None:
        return True
    if not options.create:
        raise no_store(folder)
    folder.make()
    return False


@contextmanager
def despite_a_full_disk() -> Iterator[None]:
    """The store opens all the same, so that it can be read. Each write tries the jobs again."""
    try:
        yield
    except OSError as error:
        if not is_disk_full(error):
            raise


def save_settings(parts: Parts) -> bool:
    """Save the settings that the options change. Returns whether they set a new `max_bytes`."""
    saved = parts.versions.manifest.settings
    if (settings := saved._replace(**parts.options.settings)) != saved:
        parts.versions.commit(VersionEdit(settings=settings))
    return settings.max_bytes not in (0, saved.max_bytes)
