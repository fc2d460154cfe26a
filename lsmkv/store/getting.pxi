# The twin of getting.py.

cdef class Getting:
    cdef public object _present, _serializer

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
