# The field of `VersionSet` that the other twins read.

cdef class HotVersionSet:
    cdef public object current
