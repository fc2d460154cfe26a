# Twins of bloom.py.

cdef inline uint64_t bloom_add_counting(Bloom bloom, uint64_t item_hash) noexcept nogil:
    """`bloom_add` that returns how many of the bits were 0."""
    cdef uint64_t position, before, after, changed = 0
    for _ in range(bloom.hashes):
        position = next_position(&item_hash, bloom.bits)
        if cython.likely(position >> 6 < bloom.bits >> 6):  # a whole word is quicker than a byte
            before = load64(bloom.array + 8 * (position >> 6))
            after = before | 1ULL << (position & 63)
            store64(bloom.array + 8 * (position >> 6), after)
        else:
            before = bloom.array[position >> 3]
            after = before | 1ULL << (position & 7)
            bloom.array[position >> 3] = <uint8_t>after
        changed += before < after
    return changed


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
        if self.bloom.array == NULL:
            return never_set_up()
        self._filled += bloom_add_counting(self.bloom, item_hash)
        if self._filled > self._limit:
            self._limit = self.bloom.bits
            self._overfull()
        return 0

    cdef int insert_all(self, const uint64_t* hashes, size_t count) except -1:
        cdef Bloom bloom = self.bloom
        cdef uint64_t filled = self._filled
        cdef size_t i
        if bloom.array == NULL or filled + count * bloom.hashes > self._limit:
            return FilterCore.insert_all(self, hashes, count)
        for i in range(count):
            filled += bloom_add_counting(bloom, hashes[i])
        self._filled = filled
        return 0

    cdef int may_contain(self, uint64_t item_hash) except -1:
        if self.bloom.array == NULL:
            return never_set_up()
        return bloom_may_contain(&self.bloom, item_hash)
