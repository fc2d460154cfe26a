# Twins of bloom.py.

cdef class BloomCore(FilterCore):
    cdef readonly object _shape, _array
    cdef readonly uint64_t _filled, _limit
    cdef Pinned pinned
    cdef Bloom bloom

    def __init__(self, shape, array, uint64_t filled, uint64_t limit):
        cdef Pinned pinned = pinned_slots(array, shape.slots, 1)
        self.bloom = bloom_over(pinned, shape.slots, shape.hashes)
        self.pinned = pinned
        self._shape, self._array, self._filled, self._limit = shape, array, filled, limit

    cdef int insert(self, uint64_t item_hash) except -1:
        cdef uint8_t* array = self.bloom.array
        cdef uint64_t position, bits = self.bloom.bits, filled = self._filled
        cdef uint64_t before, after, whole_words = bits >> 6
        if array == NULL:
            return never_set_up()
        for _ in range(self.bloom.hashes):
            position = next_position(&item_hash, bits)
            if cython.likely(position >> 6 < whole_words):  # a word is quicker than a byte
                before = load64(array + 8 * (position >> 6))
                after = before | 1ULL << (position & 63)
                store64(array + 8 * (position >> 6), after)
            else:
                before = array[position >> 3]
                after = before | 1ULL << (position & 7)
                array[position >> 3] = <uint8_t>after
            filled += before < after
        self._filled = filled
        if filled > self._limit:
            self._limit = bits
            self._overfull()
        return 0

    cdef int may_contain(self, uint64_t item_hash) except -1:
        if self.bloom.array == NULL:
            return never_set_up()
        return bloom_may_contain(&self.bloom, item_hash)
