# The hot methods of sharing/: a call that has nothing to catch up on, or only a few records.
# All else goes to the plain versions. tests/sharing/test_sharing_twins.py compares the two.

cdef enum:
    APPEND_WORD, ROTATE_WORD, COMMIT_WORD
    SEALED_LOG_WORD = 5

cdef enum:
    TAIL_BYTES = 1 << 14


cdef class HotProcessLock:
    cdef public int fd

    def acquire(self, timeout=None, shared=False):
        return (not shared and try_flock(self.fd)) or PLAIN["ProcessLock"].acquire(self, timeout, shared)

    def release(self):
        if may_have_forked or not free_flock(self.fd):
            PLAIN["ProcessLock"].release(self)


cdef class HotSharedState:
    cdef public object words


cdef class HotFollower:
    cdef public HotSharedState _state
    cdef public HotVersionSet versions
    cdef public int64_t appends, _rotations, _commits
    cdef public object _log_file

    @cython.final
    cdef inline HotFileWords words_if_same_shape(self):
        if not isinstance(self._state.words, HotFileWords):
            return None
        cdef HotFileWords words = <HotFileWords>self._state.words
        is_same = words.load(ROTATE_WORD) == self._rotations and words.load(COMMIT_WORD) == self._commits
        return words if is_same else None

    @cython.final
    cdef bint read_tail(self, HotFileWords words) except -1:
        """`catch_up` on a few whole records."""
        cdef uint8_t[TAIL_BYTES] tail
        cdef int64_t appends = words.load(APPEND_WORD)
        cdef HotMemtable memtable = self.versions.current.memtable
        cdef int64_t size = read_at(getattr(self._log_file, "fd", -1), tail, TAIL_BYTES, memtable.published.log_bytes)
        if self.words_if_same_shape() is None or memtable.rows.total != memtable.published.sequence:
            return False
        if size < 0:
            return False
        cdef size_t used = apply_common_records(memtable, slice_at(tail, size))
        cdef bint is_at_zeros = used + RECORD_HEAD_BYTES <= <size_t>size and not (load64(tail + used) or load32(tail + used + 8))
        if not (is_at_zeros or used == <size_t>size < TAIL_BYTES):
            return False
        self.appends = -1 if appends & 1 else appends
        return True


cdef class HotProcessCoordinator(HotCoordinator):
    cdef public HotFollower _follower
    cdef public HotLock _version_lock
    cdef public HotWriteAheadLog _log

    def catch_up(self, HotVersionSet versions not None):
        return versions.current if self.try_catch_up() else PLAIN["ProcessCoordinator"].catch_up(self, versions)

    cdef bint try_catch_up(self) except -1:
        cdef HotFollower follower = self._follower
        cdef HotFileWords words = None if follower is None else follower.words_if_same_shape()
        if words is None or words.load(APPEND_WORD) == follower.appends:
            return words is not None
        if (entered := self._version_lock.enter(None)) is None:
            return False
        try:
            return follower.read_tail(words)
        finally:
            self._version_lock.leave(entered)

    cdef bint try_prepare_to_write(self) except -1:
        if not self.try_catch_up() or self._follower.appends < 0:
            return False
        cdef HotMemtable memtable = self._follower.versions.current.memtable
        cdef HotLogFile active = self._log._active
        if active is None or active.number != memtable.number:
            return False
        if active.number <= <uint64_t>(<HotFileWords?>self._follower._state.words).load(SEALED_LOG_WORD):
            return False
        if active.length != memtable.published.log_bytes:
            active.file.seek(memtable.published.log_bytes)
            active.length = memtable.published.log_bytes
        return True

    cdef object begin_append(self):
        cdef HotFollower follower = self._follower
        cdef HotFileWords words = <HotFileWords?>follower._state.words
        if (entered := self._version_lock.enter(None)) is None:
            return None
        try:
            words.store(APPEND_WORD, words.load(APPEND_WORD) | 1)
        except BaseException:
            self._version_lock.leave(entered)
            raise
        return entered, follower, words

    cdef int end_append(self, begun, bint is_done) except -1:
        cdef HotFileWords words = begun[2]
        cdef int64_t count = words.load(APPEND_WORD) + 1
        try:
            if is_done:
                words.store(APPEND_WORD, count)
                (<HotFollower>begun[1]).appends = count
        finally:
            self._version_lock.leave(begun[0])
        return 0
