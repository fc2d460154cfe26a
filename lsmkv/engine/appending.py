"""The path of every write: append to the log, then apply to the memtable.

What is needed only now and then, such as a new memtable or a sync, is in writer.py.
"""

import threading

from lsmkv._twins import twin
from lsmkv.engine.background import Background
from lsmkv.engine.log import Log, batch_record
from lsmkv.tree.memtable import Memtable

# What the compiled memtable spends on an entry, beyond its bytes. Plain Python spends over 200, but
# counts the same, so that both builds write the same tables.
ENTRY_OVERHEAD_BYTES = 64

NESTED = "cannot write through the store inside its own transaction or write"


@twin
class Appending:
    """The base of `Writer`, which sets these fields and fills in the last three methods."""

    background: Background
    lock: threading.RLock
    sync_each: bool
    _busy: bool
    _log: Log | None
    _memtable: Memtable
    _room_bytes: int

    def write(self, keys: list[bytes], entries: list[bytes]) -> None:
        """One atomic write. O(1) a row, and one system call."""
        with self.lock:
            if self._busy:
                raise RuntimeError(NESTED)
            try:
                self._busy = True
                self.append(keys, entries)
            finally:
                self._busy = False
        if self.sync_each:
            self.sync_if_asked()

    def append(self, keys: list[bytes], entries: list[bytes], weight: int = 0) -> None:
        """Log the rows, then show them: no reader may see a write that the log lacks.

        For a caller that holds the write lock: `write`, `exclusive` or `exclusively`.
        `weight` is how many deletes the range deletes among the rows count for.
        """
        if self._room_bytes <= 0 or self.background.failure:
            self._make_room()
        log, memtable = self._log, self._memtable
        assert log is not None
        record = batch_record(keys, entries, log.number, log.length)
        room_bytes, self._room_bytes = self._room_bytes, 0  # stays 0 if anything below raises
        log.file.append(record)
        log.length += len(record)
        deletes = memtable.deletes
        memtable.apply(keys, entries, log.length)
        self._room_bytes = room_bytes - len(record) - ENTRY_OVERHEAD_BYTES * len(keys)
        if memtable.deletes != deletes:
            memtable.deletes += weight
            self._flush_if_many_deletes(keys, entries)

    def sync_if_asked(self) -> None:
        raise NotImplementedError

    def _make_room(self) -> None:
        raise NotImplementedError

    def _flush_if_many_deletes(self, keys: list[bytes], entries: list[bytes]) -> None:
        raise NotImplementedError
