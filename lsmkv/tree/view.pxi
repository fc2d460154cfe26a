# The hot methods of `View`: a scan of tables alone. Memtables and deletes go to the plain version.

cdef enum:
    PATIENCE_ROWS = 64
    GAP_STEPS = 32


cdef class HotView:
    cdef public object version
    cdef public Published _published
    cdef public double now

    def __init__(self, version):
        self.version = version
        self._published = (<HotMemtable?>version.memtable).published
        self.now = time.time()

    def mergers(self, bytes start not None, bytes stop not None, bint reverse=False):
        cdef Merger merger = self.merger_of_tables(start, stop, reverse)
        if merger is not None:
            yield merger
            if not merger.gave_up:
                return
            start, stop = (start, merger.reached) if reverse else (merger.reached, stop)
        yield from PLAIN["View"].mergers(self, start, stop, reverse)

    cdef Merger merger_of_tables(self, bytes start, bytes stop, bint reverse):
        version = self.version
        if self._published is None or self._published.sequence or version.frozen:
            return None
        if version.has_range_tombstones or (<HotMemtable?>version.memtable).pieces:
            return None
        runs, lengths = version.runs, version.prefix_lengths
        if lengths:
            runs = sifted(runs, start, stop, lengths)
        cdef Merger merger = Merger.__new__(
            Merger, runs, start, stop, reverse, self.now, False, PATIENCE_ROWS, version.counters
        )
        merger.peeked = merger.next_row()
        return merger if merger.skipped < GAP_STEPS else None
