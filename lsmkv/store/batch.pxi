# The hot methods of `Batch`, and the twin of `add_pairs`. A ttl that is no plain number, `expires_at`,
# a namespace's range delete and every error go to the plain version.

cdef inline bint is_plain_ttl(ttl) except -1:
    """Whether it is an int or a float that needs no converting and no refusing."""
    return (type(ttl) is int or type(ttl) is float) and 0 <= ttl <= 0xFFFFFFFF


def add_pairs(HotWriteBatch rows not None, pairs, encode, serializer, double deadline):
    cdef bytes entry
    for key, value in pairs:
        entry = expiring_entry(encode_value(value, serializer), deadline)
        rows.add_row(<bytes?>encode(key), entry)


cdef class HotBatch:
    cdef public object _serializer
    cdef public dict _deadlines
    cdef public HotWriteBatch _writes
    cdef public HotEngine _engine
    cdef public list _deletions
    cdef public bint _was_entered

    def __init__(self, HotEngine engine not None, serializer):
        self.set_up(engine, serializer)

    @cython.final
    cdef int set_up(self, HotEngine engine, serializer) except -1:
        if not engine.is_ready_to_write() or not engine._writer._write_lock.is_unused():
            (<object>engine).check_may_write()
        self._engine, self._serializer, self._deadlines, self._deletions = engine, serializer, {}, []
        return 0

    def __enter__(self):
        if self._was_entered:
            return PLAIN["Batch"].__enter__(self)
        self._was_entered, self._writes = True, empty_batch()
        return self

    def __exit__(self, kind, error, traceback):
        if self._deletions or self._writes is None:
            return PLAIN["Batch"].__exit__(self, kind, error, traceback)
        writes, self._writes = self._writes, None
        if kind is None and writes.keys:
            self._engine.write_batch(writes)

    def put(self, key, value, *, ttl=None, expires_at=None):
        """Set `key`, to expire after `ttl` seconds, at `expires_at`, or else never."""
        if expires_at is not None or self._writes is None or not (ttl is None or is_plain_ttl(ttl)):
            return PLAIN["Batch"].put(self, key, value, ttl=ttl, expires_at=expires_at)
        cdef bytes entry = encode_value(value, self._serializer)
        if ttl is not None:
            entry = expiring_entry(entry, self._deadlines.setdefault(ttl, time.time() + ttl))
        cdef bytes encoded = encode_key(key)
        (<HotWriteBatch?>self._writes).add_row(encoded, entry)  # a serializer may have ended the block

    def delete(self, key):
        """Write a tombstone for `key`: an entry that says that it is gone. It reads nothing."""
        cdef bytes encoded = encode_key(key)
        if self._writes is None:
            return PLAIN["Batch"].delete(self, key)
        self._writes.add_row(encoded, TOMBSTONE_ENTRY)

    def __setitem__(self, key, value):
        (<object>self).put(key, value)

    def __delitem__(self, key):  # C has one slot for setting and deleting, so this must be here too
        PLAIN["Batch"].__delitem__(self, key)
