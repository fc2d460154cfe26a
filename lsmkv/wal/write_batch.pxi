# The hot methods of `WriteBatch`. A batch that is too large goes to the plain version.

cdef enum:
    MAX_BATCH_BYTES = 1 << 30


cdef class HotWriteBatch:
    cdef public list keys, entries
    cdef public size_t _size_bytes
    cdef public object source

    def __init__(self, key=None, entry=TOMBSTONE_ENTRY):
        self.keys, self.entries = ([], []) if key is None else ([key], [entry])

    def add(self, bytes key not None, bytes entry not None):
        self.add_row(key, entry)

    @cython.final
    cdef inline int add_row(self, bytes key, bytes entry) except -1:
        cdef size_t size = self._size_bytes + 8 + PyBytes_GET_SIZE(key) + PyBytes_GET_SIZE(entry)
        if size > MAX_BATCH_BYTES:
            PLAIN["WriteBatch"].add(self, key, entry)
        else:
            self._size_bytes = size
            self.keys.append(key)
            self.entries.append(entry)
        return 0

    def has_blobs(self, size_t least_bytes):
        return self.may_have_blobs(least_bytes)

    @cython.final
    cdef inline bint may_have_blobs(self, size_t least_bytes) except -1:
        for entry in self.entries:
            if <size_t>PyBytes_GET_SIZE(<bytes?>entry) > least_bytes:
                return True
        return self.source is not None


cdef object batch_class = None  # looked up at first use, as it is made after this module
cdef HotWriteBatch spare_batch = None  # making one costs a twentieth of a put


cdef inline HotWriteBatch empty_batch():
    global batch_class
    if batch_class is None:
        batch_class = USED["WriteBatch"]
    cdef HotWriteBatch batch = HotWriteBatch.__new__(batch_class)
    batch.keys, batch.entries = [], []
    return batch


cdef inline HotWriteBatch batch_of_one(bytes key, bytes entry):
    global spare_batch
    cdef HotWriteBatch batch = spare_batch
    if batch is None:
        batch = empty_batch()
        batch.keys, batch.entries = [key], [entry]
    else:
        spare_batch, batch.keys[0], batch.entries[0] = None, key, entry
    return batch


cdef inline int keep_for_next_put(HotWriteBatch batch) except -1:
    global spare_batch
    batch.keys[0] = batch.entries[0] = None
    spare_batch = batch
    return 0
