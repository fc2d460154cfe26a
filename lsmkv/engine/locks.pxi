# `Lock.run` in two halves, for the twin of a write. No Python runs inside either, so neither needs
# the plain version's care for signals.

cdef class HotLock:
    cdef public object _rank, _holders, _acquire, _release

    cdef object enter(self):
        """Take the lock, and return what `leave` needs. None leaves it to the plain version."""
        holders, release = self._holders, self._release
        cdef dict ranks = holders.ranks
        thread = holders.thread_id()
        if thread in ranks or holders.holds:
            return None
        ranks[thread] = self._rank
        try:
            self._acquire()
        except BaseException:
            del ranks[thread]
            raise
        return ranks, thread, release

    cdef int leave(self, tuple entered) except -1:
        del (<dict>entered[0])[entered[1]]
        entered[2]()
        return 0
