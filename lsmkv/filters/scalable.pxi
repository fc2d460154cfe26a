# Twins of scalable.py.

cdef class ScalableCore(FilterCore):
    cdef readonly list _stages
    cdef public uint64_t _limit

    def __init__(self, list stages not None, uint64_t limit):
        self._stages, self._limit = stages, limit

    @cython.boundscheck(True)
    cdef BloomCore stage(self, Py_ssize_t index):
        return <BloomCore?>self._stages[index]

    cdef int insert(self, uint64_t item_hash) except -1:
        if self.may_contain(item_hash):
            return 0
        while self.stage(len(self._stages) - 1)._filled > self._limit:
            self._grow()
        return self.stage(len(self._stages) - 1).insert(item_hash)

    cdef int may_contain(self, uint64_t item_hash) except -1:
        cdef Py_ssize_t index
        if self._stages is None:
            return never_set_up()
        for index in reversed(range(len(self._stages))):
            if self.stage(index).may_contain(item_hash):
                return True
        return False
