# The hot methods of `Batch`. Expiry and every error go to the plain version.

cdef class HotBatch:
    cdef public object _serializer
    cdef public HotWriteBatch _writes

    def put(self, key, value, *, ttl=None):
        """Set `key`. `ttl` counts from this call."""
        if ttl is not None or self._writes is None:
            return PLAIN["Batch"].put(self, key, value, ttl=ttl)
        cdef bytes entry = encode_value(value, self._serializer)
        cdef bytes encoded = encode_key(key)
        (<HotWriteBatch?>self._writes).add_row(encoded, entry)  # a serializer may have ended the block

    def __setitem__(self, key, value):
        (<object>self).put(key, value)

    def __delitem__(self, key):  # C has one slot for setting and deleting, so this must be here too
        PLAIN["Batch"].__delitem__(self, key)
