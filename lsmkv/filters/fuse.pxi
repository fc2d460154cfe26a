# The twin of fuse.py.

cdef class FuseCore(FilterCore):
    cdef readonly object _shape, _array
    cdef Pinned pinned
    cdef Fuse fuse
    cdef bint has_items

    def __init__(self, shape, array):
        cdef Pinned pinned = Pinned(array)
        self.fuse = fuse_over(pinned, shape.slots, shape.slot_bits, shape.hashes)
        self.pinned, self._shape, self._array = pinned, shape, array
        self.has_items = shape.capacity > 0

    cdef int insert(self, uint64_t item_hash) except -1:
        self._frozen()
        return 0

    cdef int may_contain(self, uint64_t item_hash) except -1:
        if self.pinned is None:
            return never_set_up()
        return self.has_items and fuse_difference(&self.fuse, item_hash) == 0
