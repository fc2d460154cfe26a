"""The write-ahead log. A write goes here before the memtable, so that a kill cannot lose it.

A power cut can, until the file is synced.

The log is a series of numbered files, one for each memtable. A file is deleted once its memtable
has been flushed to a table. format.py has the bytes.
"""

from collections.abc import Sequence
from contextlib import suppress

from lsmkv._twins import hot_methods
from lsmkv.codec.hashing import Buffer
from lsmkv.fs import Folder, WritableLog
from lsmkv.memtable.memtable import Memtable
from lsmkv.wal import format as log_format
from lsmkv.wal.format import HEADER_BYTES, Position
from lsmkv.wal.write_batch import WriteBatch


@hot_methods
class LogFile:
    def __init__(self, number: int, file: WritableLog, length: int) -> None:
        self.number, self.file, self.length = number, file, length
        self.synced_bytes = 0

    def append(self, record: bytes) -> int:
        """Returns the new length. That counts the record even if writing it fails."""
        self.length += len(record)
        self.file.append(record)
        return self.length


@hot_methods
class WriteAheadLog:
    """Appends need the write lock, and syncs the sync lock. So one can go on beside the other."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._files: dict[int, LogFile] = {}  # by number
        self._active: LogFile | None = None  # the one that takes appends
        self._durable = Position(0, 0)

    def append(self, batch: WriteBatch) -> int:
        """Add one record, and return the offset at which it ends."""
        active = self._active
        assert active is not None
        record = log_format.batch_record(batch.keys, batch.entries, active.number, active.length)
        return active.append(record)

    def append_all(self, parts: list[Buffer]) -> int:
        """`append` for records that the caller has made."""
        active = self._active
        assert active is not None
        active.length += sum(map(len, parts))
        active.file.append_all(parts)
        return active.length

    def ends_at(self, number: int, offset: int) -> bool:
        """Whether the next record would go to this offset of this file."""
        active = self._active
        return active is not None and active.number == number and active.length == offset

    def start_file(self, number: int, previous_bytes: int) -> None:
        """Go on in a new file. Its header says how many bytes of the previous file count."""
        self.end_file(previous_bytes)
        self._files.pop(number, None)  # from a try that failed: Windows replaces no open file
        file = self._folder.create_log(log_format.log_name(number))
        file.append(log_format.header(number, previous_bytes))
        self._files[number] = self._active = LogFile(number, file, HEADER_BYTES)

    def start_first_file(self, number: int) -> None:
        """Start a file that follows no other, and sync its header."""
        self.start_file(number, 0)
        first = self._files[number]
        first.file.sync()
        first.synced_bytes = first.length

    def end_file(self, counted_bytes: int) -> None:
        """Take no more appends. Whatever lies past `counted_bytes` is a write that failed."""
        active, self._active = self._active, None
        if active is not None:
            active.length = counted_bytes

    def forget_before(self, number: int) -> None:
        """Close the files whose memtables have been flushed."""
        for old in self._files.copy():
            if old < number:
                self._files.pop(old, None)

    def close(self) -> None:
        self._active, self._files = None, {}

    # Syncing

    def sync_to(self, position: Position) -> None:
        """Make all records up to `position` durable. One fsync for each file that needs it."""
        for number, log in sorted(self._files.copy().items()):
            length = position.offset if number == position.number else log.length
            if number <= position.number and log.synced_bytes < length:
                log.file.sync()
                if not log.synced_bytes:  # the name of a new file must be made durable too
                    self._folder.sync()
                log.synced_bytes = length
        self._folder.check()  # a sync also succeeds in a folder that someone has deleted

    def append_mark(self, synced: Position) -> int:
        """Record how far a sync has reached, and return the offset at which that record ends."""
        active = self._active
        assert active is not None
        is_last = self.ends_at(*synced)
        end = active.append(log_format.mark_record(synced, active.number, active.length))
        # If only this mark is new since the sync, the next sync has nothing to do.
        self.note_durable(Position(active.number, end) if is_last else synced)
        return end

    def note_durable(self, position: Position) -> None:
        self._durable = position

    def is_durable(self, position: Position) -> bool:
        return position <= self._durable

    def sync_file(self, number: int) -> None:
        """Make the whole of a file that takes no more appends durable."""
        log = self._files.get(number)
        (log.file if log else self._folder.append_to(log_format.log_name(number))).sync()

    def synced_bytes(self, number: int) -> int:
        log = self._files.get(number)
        return 0 if log is None else log.synced_bytes

    # For a log that other processes append to as well

    def resume(self, memtables: Sequence[Memtable], is_sealed: bool) -> None:
        """Stand at the end of the files of these memtables, wherever others have left them.

        A sealed file takes no more appends. The writer will see that, and start a new one.
        """
        newest = memtables[0]
        if self.ends_at(newest.number, newest.log_bytes) and not is_sealed:
            return
        self._active = None
        self.forget_before(memtables[-1].number)
        for memtable in memtables:
            with suppress(FileNotFoundError):  # it has been flushed just now
                if memtable.has_log:
                    self._opened(memtable.number).length = memtable.log_bytes
        if newest.has_log and not is_sealed:
            active = self._opened(newest.number)
            active.file.seek(active.length)
            self._active = active

    def _opened(self, number: int) -> LogFile:
        if (file := self._files.get(number)) is None:
            file = LogFile(number, self._folder.open_log(log_format.log_name(number)), 0)
            self._files[number] = file
        return file

    def remove(self, number: int) -> None:
        self._files.pop(number, None)
        self._folder.remove(log_format.log_name(number))

    @property
    def is_used(self) -> bool:
        return bool(self._files)
