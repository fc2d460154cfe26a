# The twin of appending.py. A write that deletes, or that finds no room, goes to the plain version.

cdef enum:
    ENTRY_OVERHEAD_BYTES = 64


cdef bint has_deletes(list entries) except -1:
    cdef Slice entry
    for item in entries:
        entry = slice_of(<bytes?>item)
        if is_tombstone(entry) or is_range_delete(entry):
            return True
    return False


cdef class Appending:
    cdef public object background, _log, _memtable
    cdef public bint sync_each, _busy
    cdef public int64_t _room_bytes
    cdef object write_lock, acquire, release  # `with` would look these two up for each write

    @property
    def lock(self):
        return self.write_lock

    @lock.setter
    def lock(self, lock):
        self.write_lock, self.acquire, self.release = lock, lock.acquire, lock.release

    def write(self, list keys not None, list entries not None):
        self.write_rows(keys, entries)

    def append(self, list keys not None, list entries not None, weight=0):
        self.append_rows(keys, entries, weight)

    @cython.final
    cdef int write_rows(self, list keys, list entries) except -1:
        self.acquire()  # no bytecode runs before the `try`, so Ctrl-C cannot come between
        try:
            if self._busy:
                return PLAIN["Appending"].write(self, keys, entries)  # raises
            try:
                self._busy = True
                self.append_rows(keys, entries, 0)
            finally:
                self._busy = False
        finally:
            self.release()
        if self.sync_each:
            self.sync_if_asked()
        return 0

    @cython.final
    cdef int append_rows(self, list keys, list entries, weight) except -1:
        if self._room_bytes <= 0 or self.background.failure is not None or has_deletes(entries):
            PLAIN["Appending"].append(self, keys, entries, weight)
            return 0
        log, memtable = self._log, self._memtable
        cdef uint64_t offset = log.length
        cdef bytes record = batch_record(keys, entries, log.number, offset)
        cdef int64_t room_bytes = self._room_bytes
        self._room_bytes = 0
        log.file.append(record)
        log.length = length = <object>(offset + len(record))
        sequence, ranges, _ = <tuple?>memtable.published
        (<Versions?>memtable.versions).add(keys, entries)
        memtable.published = <size_t>sequence + len(keys), ranges, length
        self._room_bytes = room_bytes - len(record) - ENTRY_OVERHEAD_BYTES * len(keys)
        return 0
