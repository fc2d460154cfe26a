# The hot methods of `Store`. A ttl that is no plain number, and `expires_at`, go to the plain version.

@cython.final
cdef class Addition:
    """The change that `incr` makes to an int with no deadline. It leaves any other entry alone."""

    cdef object by

    def __cinit__(self, by):
        self.by = by

    def __call__(self, bytes entry, blobs):
        old = None if entry is None else small_int_from(slice_of(entry))
        if old is None:
            return None, None
        total = old + self.by
        return encode_value(total, None), total


cdef class HotStore:
    cdef public HotEngine _engine
    cdef public object _serializer

    def put(self, key, value, *, ttl=None, expires_at=None):
        """Set `key`, to expire after `ttl` seconds, at `expires_at`, or never. One log append."""
        if expires_at is not None or not (ttl is None or is_plain_ttl(ttl)):
            return PLAIN["Store"].put(self, key, value, ttl=ttl, expires_at=expires_at)
        cdef bytes entry = encode_value(value, self._serializer)
        if ttl is not None:
            entry = expiring_entry(entry, time.time() + ttl)
        self.write_row(encode_key(key), entry)

    def delete(self, key):
        """Write a tombstone for `key`: an entry that says that it is gone. It reads nothing."""
        self.write_row(encode_key(key), TOMBSTONE_ENTRY)

    @cython.final
    cdef inline int write_row(self, bytes key, bytes entry) except -1:
        cdef HotWriteBatch batch = batch_of_one(key, entry)
        self.engine().write_batch(batch)
        return keep_for_next_put(batch)

    def incr(self, key, by=1, *, ttl=None):
        """Add `by` to the number under `key`, and return the sum. One lookup and one put.

        An absent key counts as 0, and only then does `ttl` apply: a live key keeps its expiry.
        """
        if ttl is None and type(by) is int:
            total = (<object>self.engine()).adjust(encode_key(key), Addition.__new__(Addition, by))
            if total is not None:
                return total
        return PLAIN["Store"].incr(self, key, by, ttl=ttl)

    def get(self, key, default=None):
        """The value of `key`, or `default`. One filter check for each run, and about one block."""
        return self.engine().value_of(encode_key(key), default, self._serializer)

    def get_many(self, keys, default=None):
        """The values of `keys`, in the order asked, all from one moment."""
        if type(keys) is not list or (<object>self.engine()).folder.is_remote:
            return PLAIN["Store"].get_many(self, keys, default)
        cdef HotView view = self.engine().new_view()
        cdef HotVersion version = (<object>view).fixed_version
        cdef list found = (<list>keys).copy(), some
        cdef Py_ssize_t first, i
        now = view.now
        for first in range(0, len(found), LOOK_AHEAD):
            some = [encode_key(found[i]) for i in range(first, min(first + LOOK_AHEAD, len(found)))]
            for i, entry in enumerate(live_entries(version, some, now), first):
                found[i] = default if entry is None else decoded(slice_of(entry), version.blobs, self._serializer)
        return found

    def batch(self):
        """Writes that take effect together when the `with` block ends, or not at all."""
        return USED["Batch"](self._engine, self._serializer)

    def transaction(self, timeout=...):
        """A batch that can also read. It holds the write lock, so it never conflicts."""
        return USED["Transaction"](self._engine, self._serializer, timeout)

    def get_buffer(self, key, default=None):
        """A `bytes` value as a read-only `memoryview`, with no copy from a mapped table."""
        cdef HotVersion version = self.engine().current_version()
        entry = find_in_place(version, encode_key(key))
        return default if entry is None else USED["buffer_of"]((<object>version.blobs).value(entry))

    def scan(self, start=None, stop=None, *, prefix=None, bint reverse=False, after=None, limit=None):
        """The pairs with `start <= key < stop` that have `prefix`, as they are at this call.

        The loop may write. It costs one block of each run to begin, then O(log runs) a pair.
        """
        if after is not None or limit is not None:
            return (<object>self)._scan(PAIRS, start, stop, prefix, reverse, after, limit)
        low, high = key_range(start, stop, prefix)
        cdef HotView view = self.engine().new_view()
        merges, blobs = view.merges(low, high, reverse), view.version.blobs
        return Scan.__new__(Scan, merges, PAIRS, self._serializer, self._engine.status, None, PY_SSIZE_T_MAX, blobs)

    def __getitem__(self, key):
        value = self.engine().value_of(encode_key(key), ABSENT, self._serializer)
        if value is ABSENT:
            raise KeyError(key)
        return value

    def __contains__(self, key):
        return live_entry(self.engine().current_version(), encode_key(key), None) is not None

    def __setitem__(self, key, value):
        (<object>self).put(key, value)

    def __delitem__(self, key):  # C has one slot for setting and deleting, so this must be here too
        PLAIN["Store"].__delitem__(self, key)

    @cython.final
    cdef inline HotEngine engine(self):
        return <HotEngine?>self._engine  # it is None if a subclass has skipped `__init__`
