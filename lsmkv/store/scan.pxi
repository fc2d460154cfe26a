# The twin of scan.py.

cdef enum:
    KEYS = 1
    VALUES = 2
    PAIRS = 3


@cython.final
cdef class Scan:
    cdef object mergers, serializer, error
    cdef Merger merger
    cdef HotStatus status
    cdef int part
    cdef bint running

    def __cinit__(self, mergers, int part, serializer, HotStatus status not None):
        self.mergers, self.part, self.serializer, self.status = mergers, part, serializer, status

    def __iter__(self):
        return self

    def __next__(self):
        if self.running:  # the row that is being decoded must stay where it is
            raise ValueError("this scan is already running")
        if not self.status.can_read:
            self.mergers = self.merger = None
            (<object>self.status).check_readable()
        if self.error is not None:
            raise self.error
        self.running = True
        try:
            if self.next_row():
                if self.part == KEYS:
                    return key_from(self.merger.key)
                value = value_from(self.merger.entry, self.serializer)
                return value if self.part == VALUES else (key_from(self.merger.key), value)
        except BaseException as error:
            self.error = error
            raise
        finally:
            self.running = False
        raise StopIteration

    cdef inline bint next_row(self) except -1:
        while self.merger is None or not self.merger.next_row():
            self.merger = next(self.mergers, None)
            if self.merger is None:
                return False
        return True
