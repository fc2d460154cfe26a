# The twin of `Gate` in view.py.

@cython.final
cdef class Gate:
    cdef public object refuse
