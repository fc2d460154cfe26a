# Twins of view.py. A scan that meets deletes goes to the plain version.

@cython.final
cdef class Gate:
    cdef public object refuse


@cython.final
cdef class View:
    cdef readonly object state
    cdef readonly tuple memtables, runs
    cdef readonly double now
    cdef readonly size_t sequence
    cdef readonly bint has_ranges

    def __cinit__(self, state):
        self.state, self.now, self.memtables = state, time.time(), ()
        self.has_ranges = state.has_ranges
        cdef tuple memtables = state.memtables
        for memtable in memtables:
            if memtable.published[0]:
                run = memtable.as_run()
                self.memtables += (run,)
                self.has_ranges |= bool(run.ranges)
                if memtable is memtables[0]:
                    self.sequence = run.sequence
        self.runs = self.memtables + state.runs

    def lookup(self, counters=None):
        return PLAIN["View"].lookup(self, counters)

    def rows(self, start, stop):
        return PLAIN["View"].rows(self, start, stop)

    cpdef mergers(self, bytes start, bytes stop, bint reverse=False):
        gaps = self.state.gaps
        if self.has_ranges or gaps and (start, stop, reverse) in gaps:
            return PLAIN["View"].mergers(self, start, stop, reverse)
        cdef Merger merger = Merger.__new__(Merger, self.runs, start, stop, reverse, self.now, False)
        merger.peeked = merger.next_row()
        if merger.skipped:
            gaps.note((start, stop, reverse), merger.peek(), merger.skipped, self.sequence, self.now)
        return iter((merger,))
