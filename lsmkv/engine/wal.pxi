# The hot methods of wal.py.

cdef class HotLogFile:
    cdef public uint64_t number, length
    cdef public object file


cdef class HotWriteAheadLog:
    cdef public HotLogFile _active

    @cython.final
    cdef inline bint is_at(self, uint64_t number, uint64_t offset) noexcept:
        return self._active is not None and self._active.number == number and self._active.length == offset

    @cython.final
    cdef inline uint64_t append_batch(self, HotWriteBatch batch) except 0:
        cdef HotLogFile active = self._active
        cdef bytes record = batch_record(batch.keys, batch.entries, active.number, active.length)
        active.length += PyBytes_GET_SIZE(record)
        active.file.append(record)
        return active.length
