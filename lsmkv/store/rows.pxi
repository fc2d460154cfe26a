# The twin of `Rows` in rows.py. Expiry and every error go to the plain version.

cdef enum:
    MAX_BATCH_BYTES = 1 << 30


cdef class Rows:
    cdef public object _serializer
    cdef public list _keys, _entries
    cdef public size_t _size_bytes

    def __init__(self, serializer):
        self._serializer, self._keys, self._entries, self._size_bytes = serializer, None, [], 0

    def put(self, key, value, *, ttl=None):
        """Set `key`. `ttl` counts from this call."""
        if ttl is not None:
            return PLAIN["Rows"].put(self, key, value, ttl=ttl)
        cdef bytes entry = encode_value(value, self._serializer)
        self.add(encode_key(key), entry)

    def __setitem__(self, key, value):
        cdef bytes entry = encode_value(value, self._serializer)
        self.add(encode_key(key), entry)

    def delete(self, key):
        """Delete `key`, whether or not it is there."""
        self.add(encode_key(key), TOMBSTONE_ENTRY)

    def _add(self, bytes key not None, bytes entry not None):
        self.add(key, entry)

    @cython.final
    cdef inline int add(self, bytes key, bytes entry) except -1:
        cdef size_t size = self._size_bytes + 8 + PyBytes_GET_SIZE(key) + PyBytes_GET_SIZE(entry)
        if self._keys is None or size > MAX_BATCH_BYTES:
            PLAIN["Rows"]._add(self, key, entry)
            return 0
        self._size_bytes = size
        self._keys.append(key)
        self._entries.append(entry)
        return 0
