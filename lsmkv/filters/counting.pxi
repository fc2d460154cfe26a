# Twins of counting.py.

cdef enum:
    SATURATED = 15


cdef inline uint32_t counter_at(const uint8_t* array, uint64_t position) noexcept nogil:
    return array[position >> 1] >> 4 * (position & 1) & 15


cdef class CountingCore(FilterCore):
    cdef readonly object _shape, _array
    cdef readonly uint64_t _filled, _limit
    cdef Pinned pinned
    cdef Bloom counters

    def __init__(self, shape, array, uint64_t filled, uint64_t limit):
        cdef Pinned pinned = pinned_slots(array, shape.slots, 4)
        self.counters = bloom_over(pinned, shape.slots, shape.hashes)
        self.pinned = pinned
        self._shape, self._array, self._filled, self._limit = shape, array, filled, limit

    cdef int insert(self, uint64_t item_hash) except -1:
        cdef Bloom counters = self.counters
        cdef uint64_t position, filled = self._filled
        cdef uint32_t count
        if counters.array == NULL:
            return never_set_up()
        for _ in range(counters.hashes):
            position = next_position(&item_hash, counters.bits)
            count = counter_at(counters.array, position)
            counters.array[position >> 1] += <uint32_t>(count < SATURATED) << 4 * (position & 1)
            filled += count == 0
        self._filled = filled
        if filled > self._limit:
            self._limit = counters.bits
            self._overfull()
        return 0

    cdef int may_contain(self, uint64_t item_hash) except -1:
        if self.counters.array == NULL:
            return never_set_up()
        for _ in range(self.counters.hashes):
            if not counter_at(self.counters.array, next_position(&item_hash, self.counters.bits)):
                return False
        return True

    def _delete(self, uint64_t item_hash):
        cdef uint64_t position
        cdef uint32_t count
        if not self.may_contain(item_hash):
            return False
        for _ in range(self.counters.hashes):
            position = next_position(&item_hash, self.counters.bits)
            count = counter_at(self.counters.array, position)
            if 0 < count < SATURATED:
                self.counters.array[position >> 1] -= 1 << 4 * (position & 1)
                self._filled -= count == 1
        return True
