# `Lock.run`, and its two halves for the twin of a write. No Python runs inside either, so neither needs
# the plain version's care for signals.

cdef enum:
    WRITE_RANK = 3


cdef inline int restore_rank(dict ranks, thread, earlier) except -1:
    if earlier is None:
        del ranks[thread]
    else:
        ranks[thread] = earlier
    return 0


cdef class HotLock:
    cdef public object rank, _outer, _acquire, _release
    cdef object holders, thread_id
    cdef dict ranks, holds

    @property
    def _holders(self):
        return self.holders

    @_holders.setter
    def _holders(self, holders):
        self.holders, self.thread_id = holders, holders.thread_id
        self.ranks, self.holds = holders.ranks, holders.holds

    def run(self, work, *arguments, timeout=None, in_process=False):
        if in_process or (entered := self.enter(timeout)) is None:
            return PLAIN["Lock"].run(self, work, *arguments, timeout=timeout, in_process=in_process)
        try:
            return work(*arguments)
        finally:
            self.leave(entered)

    @cython.final
    cdef object enter(self, timeout):
        """Take the lock, and return what `leave` needs. None leaves it to the plain version."""
        cdef dict ranks = self.ranks
        thread, release = self.thread_id(), self._release
        earlier = ranks.get(thread)
        if (earlier is not None and earlier >= self.rank) or (self.holds and self.rank <= WRITE_RANK):
            return None
        ranks[thread] = self.rank
        is_held = False
        try:  # with a timeout, only the plain version waits
            is_held = self._acquire() if timeout is None else self._acquire(False)
        finally:
            if not is_held:
                restore_rank(ranks, thread, earlier)
        if not is_held:
            return None
        entered = ranks, thread, earlier, release
        if self._outer is not None:
            is_held = False
            try:
                is_held = self._outer.acquire(None if timeout is None else 0)
            finally:
                if not is_held:
                    self.leave(entered)
        return entered if is_held else None

    @cython.final
    cdef int leave(self, tuple entered) except -1:
        try:
            if self._outer is not None:
                self._outer.release()
        except BaseException:  # as in `holding`: Ctrl-C may have come before the release
            self._outer.release()
            raise
        finally:
            restore_rank(entered[0], entered[1], entered[2])
            entered[3]()
        return 0

    @cython.final
    cdef inline bint is_unused(self) except -1:
        """Whether no thread holds or awaits a lock of the engine that could bar this one."""
        return not self.holds and self.thread_id() not in self.ranks


# The twins of `Hold` and `releases_hold`.

import functools
import sys
import weakref

cdef object partial = functools.partial, weak_reference = weakref.ref
cdef dict modules = sys.modules


cdef class HotHold:
    cdef public object _number, _holders, task, before_release, _release
    cdef public list _taken
    cdef public set _threads
    cdef public dict _watches

    def __init__(self):
        self._number, self._threads, self._taken, self._watches = next((<object>self).numbers), set(), [], {}

    @cython.final
    cdef bint try_take(self, HotLock lock) except -1:
        """`Lock.take_for`, if it need not wait for any thread and has no process to ask."""
        if lock._outer is not None or not lock.is_unused():
            return False
        task = USED["running_task"]() if "asyncio" in modules else None
        self._holders, self._release, self.task = lock.holders, lock._release, task and weak_reference(task)
        self.note_thread()
        if lock._acquire(False):
            self._taken.append(True)
            lock.holds[self] = None
        return bool(self._taken)

    cpdef release(self):
        if self._taken and self.before_release:
            self.before_release()
        if self._holders is not None:
            (<dict?>self._holders.holds).pop(self, None)
        if self._taken:
            self._taken.pop()
            self._release()
        self._watches.clear()

    cpdef note_thread(self):
        self._threads.add(self._holders.thread_id())
        latest = (<object>self).latest
        if latest.get() < self._number:
            latest.set(self._number)

    cpdef release_when_dropped(self, role, watched):
        self._watches[role] = weak_reference(watched, (<object>self)._dropped)


@cython.final
cdef class releases_hold:
    cdef object exit_method

    def __init__(self, exit_method):
        self.exit_method = exit_method

    def __get__(self, block, owner):
        if block is None:
            return self.exit_method
        cdef HotHold hold = <HotHold?>block._hold
        bound = partial(self.exit_method, block)
        if not hold._taken:
            hold.release_when_dropped("__exit__", bound)
        return bound
