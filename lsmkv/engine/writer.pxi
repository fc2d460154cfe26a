# The hot methods of `Writer`. A write that deletes, is huge or finds no room goes to the plain one.
# So does a sync that follows any failure, or that has more than one log file to see to.

cdef enum:
    ROW_COST_BYTES = 64


cdef class HotWriter:
    cdef public HotStatus _status
    cdef public HotLock _write_lock, _sync_lock, _group_lock
    cdef public object _groups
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
            self.is_in_order(memtable)
            and published.log_bytes + ROW_COST_BYTES * published.sequence < self._full_bytes
            and batch.is_ordinary()
        )

    @cython.final
    cdef inline bint is_in_order(self, HotMemtable memtable) noexcept:
        return (
            self._status.can_write
            and self._status.failure is None
            and self._log.is_at(memtable.number, memtable.published.log_bytes)
        )

    def sync_writes(self):
        self.sync_writes_so_far()

    cdef int sync_writes_so_far(self) except -1:
        cdef HotMemtable memtable = self._versions.current.memtable
        cdef HotLock group = self._group_lock
        wanted = memtable.number, memtable.published.log_bytes
        entered = group.enter() if self._status.can_write else None
        if entered is None:
            PLAIN["Writer"].sync_writes(self)
            return 0
        try:
            if wanted > self._log._durable:
                self.sync()
        finally:
            group.leave(entered)
        return 0

    def sync(self):
        entered = self._sync_lock.enter()
        if entered is None:
            return PLAIN["Writer"].sync(self)
        try:
            if not self.sync_one_file():
                (<object>self)._sync()
        finally:
            self._sync_lock.leave(entered)

    cdef bint sync_one_file(self) except -1:
        """False, with nothing done, leaves it to the plain version."""
        cdef HotMemtable memtable = self._versions.current.memtable
        cdef HotWriteAheadLog log = self._log
        # No Python runs between these tests and the position, so the GIL does for the write lock.
        if not self.is_in_order(memtable) or self._versions._in_doubt:
            return False
        if len(log._files) > 1 or log._active.sync_failed:
            return False
        cdef uint64_t offset = memtable.published.log_bytes
        self._group_lock = next(self._groups)
        position = position_at(memtable.number, offset)
        if position > log._durable:
            (<object>log).sync_to(position)
            if not self.mark(memtable, position):
                (<object>self).exclusively((<object>self)._mark, position)
        return True

    @cython.final
    cdef inline bint mark(self, HotMemtable memtable, synced) except -1:
        entered = self._write_lock.enter()
        if entered is None:
            return False
        try:
            if not self.is_in_order(memtable):
                return False
            memtable.publish(self._log.append_own_mark(synced))
            return True
        finally:
            self._write_lock.leave(entered)
