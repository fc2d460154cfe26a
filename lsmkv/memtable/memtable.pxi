# Twins of memtable.py.

cdef enum:
    ROW_COST_BYTES = 32


@cython.final
@cython.freelist(8)
cdef class Published:
    cdef readonly size_t sequence, log_bytes
    cdef readonly object range_deletes

    def __init__(self, size_t sequence, range_deletes, size_t log_bytes):
        self.sequence, self.range_deletes, self.log_bytes = sequence, range_deletes, log_bytes

    def __iter__(self):
        return iter((self.sequence, self.range_deletes, self.log_bytes))


cdef bint has_range_delete(list entries) except -1:
    for entry in entries:
        if is_range_delete(slice_of(<bytes?>entry)):
            return True
    return False


cdef class HotMemtable:
    cdef public uint64_t number
    cdef public HotHashTable rows
    cdef public Published published

    def apply(self, list keys not None, list entries not None, size_t log_bytes=0):
        self.apply_rows(keys, entries, log_bytes)

    @cython.final
    cdef inline int apply_rows(self, list keys, list entries, size_t log_bytes) except -1:
        if has_range_delete(entries):
            PLAIN["Memtable"].apply(self, keys, entries, log_bytes)
        else:
            self.rows.add(keys, entries)
            self.publish(log_bytes)
        return 0

    @cython.final
    cdef inline int publish(self, size_t log_bytes) except -1:
        cdef Published published = Published.__new__(Published)
        published.sequence, published.log_bytes = self.rows.total, log_bytes
        published.range_deletes = self.published.range_deletes
        self.published = published
        return 0

    @cython.final
    cdef inline size_t size(self) noexcept:
        return self.published.log_bytes + ROW_COST_BYTES * self.published.sequence

    @property
    def size_bytes(self):
        return self.size()

    def get(self, bytes key not None):
        return self.entry_of(key)

    @cython.final
    cdef inline bytes entry_of(self, bytes key):
        cdef Published published = self.published
        if published.range_deletes is not None:
            return PLAIN["Memtable"].get(self, key)
        if published.sequence == 0:
            return None
        cdef const StoredRow* row = self.rows.visible(key, published.sequence)
        return None if row == NULL else self.rows.entry_bytes(row)
