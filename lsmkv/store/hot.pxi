# The twin of hot.py, and of `Reading.scan` for a store. Expiry goes to the plain version.

cdef class HotCalls:
    cdef public object _handle, _present, _serializer, _gate

    @cython.final
    cdef inline bytes find(self, key):
        cdef Lookup lookup = self._present.state.lookup
        return lookup.live_entry(encode_key(key), None)

    def get(self, key, default=None):
        """The value of `key`, or `default`. One filter check for each run, and about one block."""
        cdef bytes entry = self.find(key)
        return default if entry is None else value_from(slice_of(entry), self._serializer)

    def __getitem__(self, key):
        cdef bytes entry = self.find(key)
        if entry is None:
            raise KeyError(key)
        return value_from(slice_of(entry), self._serializer)

    def __contains__(self, key):
        return self.find(key) is not None

    @cython.final
    cdef inline int write(self, key, value) except -1:
        writer = self._handle.writer
        if not isinstance(writer, Appending):
            writer.write  # it stands for a closed or read-only store, and raises the reason
        cdef bytes entry = encode_value(value, self._serializer)
        return (<Appending?>writer).write_rows([encode_key(key)], [entry])

    def put(self, key, value, *, ttl=None):
        """Set `key`, to expire after `ttl` seconds or else never. One append to the log."""
        if ttl is not None:
            return PLAIN["HotCalls"].put(self, key, value, ttl=ttl)
        self.write(key, value)

    def __setitem__(self, key, value):
        self.write(key, value)

    def scan(self, start=None, stop=None, *, prefix=None, bint reverse=False):
        """The pairs with `start <= key < stop` that have `prefix`, as they are at this call.

        The loop may write. It costs one block of each run to begin, then O(log runs) a pair.
        """
        low, high = key_range(start, stop, prefix)
        cdef View view = View.__new__(View, self._present.state)
        if view.state is not self._present.state:
            view = self._present.view()
        return Scan.__new__(Scan, view.mergers(low, high, reverse), PAIRS, self._serializer, self._gate)
