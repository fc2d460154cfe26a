"""Catching up: keeps this process's version level with what the others have written.

After a rotation or a commit it runs recovery again, which reads only what is new. After an append
it reads only the end of the log.
"""

from lsmkv._twins import hot_methods
from lsmkv.engine.recovery import Overtaken, reload
from lsmkv.fs import ReadableFile
from lsmkv.sharing.state import SharedState, Word
from lsmkv.version.version_set import VersionSet
from lsmkv.wal.format import RECORD_HEAD_BYTES
from lsmkv.wal.reader import replay_new_records

UNKNOWN = -1  # equals no counter


@hot_methods
class Follower:
    """Call `catch_up` with the version lock held."""

    def __init__(self, state: SharedState, versions: VersionSet) -> None:
        self._state, self.versions = state, versions
        self.appends = self._rotations = self._commits = UNKNOWN  # as of the current version
        self._log_file: ReadableFile | None = None  # that of the newest memtable

    def is_behind(self) -> bool:
        return self._state.words[Word.APPEND] != self.appends or self._has_new_shape()

    def _has_new_shape(self) -> bool:
        words = self._state.words
        return words[Word.ROTATE] != self._rotations or words[Word.COMMIT] != self._commits

    def catch_up(self) -> None:
        """O(bytes that are new)."""
        # A counter is read before the files. If they change meanwhile, the next call looks again.
        appends = _if_settled(self._state.words[Word.APPEND])
        if self._has_new_shape() or not self.versions.memtable.is_whole:
            self._reload()
        elif file := self._log_file:
            memtable, size = self.versions.memtable, file.refresh_size()
            try:
                replay_new_records(memtable, file, size, self._check, RECORD_HEAD_BYTES)
            except Overtaken:
                self._reload()
        self.appends = appends

    def _check(self) -> None:
        """A record that was just read could point into a file of a later commit."""
        if self._has_new_shape():
            raise Overtaken

    def _reload(self) -> None:
        words = self._state.words
        # A commit changes no answer, so one that is under way can be seen late. A bulk load does,
        # and so counts as a rotation.
        rotations, commits = _if_settled(words[Word.ROTATE]), words[Word.COMMIT]
        self._rotations = UNKNOWN  # in case this is cut short
        found = reload(self.versions)
        newest = found.version.memtable
        self._log_file = found.logs[newest.number] if newest.has_log else None
        self._rotations, self._commits = rotations, commits


def _if_settled(count: int) -> int:
    """While a change is under way, the files can change with no sign in the counters."""
    return UNKNOWN if count & 1 else count
