"""`VersionSet`: holds the current version of the tree, and is the only thing that replaces it.

A change of tables is made in three steps: write the manifest, show the new version to readers, and
delete the files that it no longer needs. A crash between any two leaves a whole store.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from lsmkv._twins import hot_methods
from lsmkv.concurrency.coordinator import Change, Coordinator, JobTaken, Progress
from lsmkv.concurrency.status import Status
from lsmkv.memtable.memtable import Memtable
from lsmkv.runs.writer import Output
from lsmkv.table.counters import Counters
from lsmkv.version.edit import VersionEdit
from lsmkv.version.manifest import Manifest, write_manifest
from lsmkv.version.table_files import TableFiles
from lsmkv.version.version import Version

T = TypeVar("T")

OnCommit = Callable[[VersionEdit, Manifest, Manifest], None]  # the manifests before and after


@hot_methods
class VersionSet:
    def __init__(
        self,
        status: Status,
        coordinator: Coordinator,
        files: TableFiles,
        on_commit: OnCommit,
        on_version: Callable[[Version], None],
    ) -> None:
        self._status, self._coordinator, self._on_commit = status, coordinator, on_commit
        self._on_version = on_version  # is told of commits by other processes too
        self.folder, self.files = files.folder, files
        self._manifest_lock = coordinator.locks.manifest
        self._version_lock = coordinator.locks.version
        self._generation = 0  # the highest that this handle has tried to write
        self._in_doubt = False  # whether the manifest on disk may be another than the current one
        self.full_bytes = 0  # where a memtable is full. 0 sends the next write to `make_room`.
        self.blob_bytes = 0  # where a value is large. `make_room` sets both.
        self.current = Version(Manifest(), [Memtable()], [], Counters())

    @property
    def memtable(self) -> Memtable:
        """The memtable that takes writes."""
        return self.current.memtable

    @property
    def manifest(self) -> Manifest:
        return self.current.manifest

    # Changing the memtables

    def add_memtable(self, memtable: Memtable) -> None:
        """Put `memtable` in front. The others are frozen: they only wait to be flushed."""

        def added(old: Version) -> Version:
            is_there = old.memtable.number == memtable.number  # catching up has found its log
            return old if is_there else old.with_memtables([memtable, *old.memtables])

        self._replace(added)

    def note_log_end(self, log_bytes: int) -> None:
        """The newest memtable's log has grown by a header or a sync mark, which hold no rows."""
        self.memtable.apply([], [], log_bytes)

    def _replace(self, change: Callable[[Version], Version]) -> Version:
        def swap() -> Version:
            self._status.check_readable()
            self.current = version = change(self.current)
            self._on_version(version)
            return version

        return self._version_lock.run(swap)

    # Changing the tables

    def commit(self, edit: VersionEdit) -> Version:
        """Make `edit` durable, and then visible. Four fsyncs, and O(tables)."""
        return self.guarded(lambda: self._commit(edit))

    def _commit(self, edit: VersionEdit) -> Version:
        before = self.manifest
        if edit.is_overtaken(before):
            raise JobTaken
        self._generation = max(self._generation, before.generation) + 1
        manifest = edit.applied_to(before)._replace(generation=self._generation)
        edited = self.files.open_version(manifest, self.current)
        manifest = edited.manifest
        self.files.release_numbers(edit.new_numbers)
        self._in_doubt = True  # it stays so after an error: a rename can fail and yet take effect
        self.folder.check()  # writes also succeed in a folder whose store someone has deleted
        self._coordinator.announce(Change.COMMIT, write_manifest, self.folder, manifest)
        version = self._replace(lambda old: old.after_edit(edited, edit.is_ingest))
        self._in_doubt = False
        self._on_commit(edit, before, manifest)
        self.files.remove_garbage(manifest, replaced=before)
        return version

    def repair_failed_commit(self) -> None:
        """After a commit that failed, bring the files back to the manifest that readers see."""
        if self._in_doubt:
            self.guarded(lambda: self._commit(VersionEdit()) if self._in_doubt else None)

    def new_tables(self, progress: Progress) -> NewTables:
        """For a `with` block that writes tables, and commits an edit that adds them."""
        mine: set[int] = set()
        numbers = iter(lambda: self.files.reserve_number(self.manifest, mine), None)
        compression = self.manifest.settings.compression
        filters = self.manifest.settings.filters(self.files.user_filter)
        output = Output(
            self.folder, numbers, compression, progress, filters=filters, guard=self.guarded
        )
        return NewTables(output, lambda: self._manifest_lock.run(self._give_up, mine))

    def _give_up(self, numbers: set[int]) -> None:
        unused = self.files.release_numbers(numbers)
        if self._status.can_write:
            self.files.remove(unused)

    def remove_garbage_that_was_in_use(self) -> None:
        if self.files.garbage_in_use:
            self.guarded(lambda: self.files.remove_garbage_that_was_in_use(self.manifest))

    def guarded(self, change: Callable[[], T]) -> T:
        """Change the folder, unless the store is closed: it may have another writer by then."""

        def checked() -> T:
            self._status.check_writable()
            self._coordinator.prepare_to_commit()
            return change()

        return self._manifest_lock.run(checked)

    # Opening and closing

    def adopt(self, found: Version) -> None:
        """Make what recovery has found the current version. Call it with the version lock held."""
        self._status.check_readable()
        if (found.memtables, found.manifest) != (self.current.memtables, self.manifest):
            self.current = found
            self._on_version(found)

    def tidy_up(self, copies_agree: bool) -> None:
        """Clear up after the last writer, which may have crashed in the middle of a commit."""
        self._in_doubt = not copies_agree
        if copies_agree:
            self.folder.sync()  # it may have been killed between its renames and their sync
            self.guarded(lambda: self.files.remove_garbage(self.manifest))

    def close(self) -> None:
        """Wait for any change of the folder to end. Call it after the status has ended."""
        self._manifest_lock.run(self._version_lock.run, self._close, in_process=True)

    def _close(self) -> None:
        self.files.remove(self.files.release_numbers())
        if not self._status.can_read:
            self._let_go()

    def forget(self) -> None:
        """In a forked child, the tables that are being written are the parent's."""
        self.files.forget_numbers()
        self._let_go()

    def _let_go(self) -> None:
        self.current.counters.uses = None  # it keeps a file open
        self.current = Version(self.manifest, [Memtable()], [], self.current.counters)


class NewTables:
    """Gives an `Output`. Tables that no commit has added by the end of the block are deleted."""

    def __init__(self, output: Output, give_up: Callable[[], None]) -> None:
        self._output, self._give_up = output, give_up

    def __enter__(self) -> Output:
        return self._output

    def __exit__(self, *_: object) -> None:
        self._give_up()
