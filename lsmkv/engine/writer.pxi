# The hot methods of `Writer`. A write that deletes, is huge or finds no room goes to the plain one.

cdef enum:
    ROW_COST_BYTES = 64


cdef class HotWriter:
    cdef public HotStatus _status
    cdef public HotLock _write_lock
    cdef public HotWriteAheadLog _log
    cdef public HotVersionSet _versions
    cdef public size_t _full_bytes

    def write(self, HotWriteBatch batch not None):
        self.write_batch(batch)

    cdef int write_batch(self, HotWriteBatch batch) except -1:
        entered = self._write_lock.enter()
        if entered is None:
            PLAIN["Writer"].write(self, batch)
            return 0
        try:
            self.append_batch(batch)
        finally:
            self._write_lock.leave(entered)
        return 0

    def append(self, HotWriteBatch batch not None):
        self.append_batch(batch)

    cdef int append_batch(self, HotWriteBatch batch) except -1:
        cdef HotMemtable memtable = self._versions.current.memtable
        if self.is_ready_for(memtable, batch):
            memtable.apply_rows(batch.keys, batch.entries, self._log.append_batch(batch))
        else:
            PLAIN["Writer"].append(self, batch)
        return 0

    @cython.final
    cdef inline bint is_ready_for(self, HotMemtable memtable, HotWriteBatch batch) except -1:
        cdef Published published = memtable.published
        return (
            self._status.can_write
            and self._status.failure is None
            and self._log.is_at(memtable.number, published.log_bytes)
            and published.log_bytes + ROW_COST_BYTES * published.sequence < self._full_bytes
            and batch.is_ordinary()
        )
