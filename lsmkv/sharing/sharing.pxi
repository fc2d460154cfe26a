# The hot methods of sharing/: a read that has nothing to catch up on or only some records, and a
# put to a log that is in order. All else goes to the plain versions.

cdef extern from *:
    """
    #ifdef _WIN32
    static int try_latch(int fd) { return 0; }
    static int free_latch(int fd) { return 0; }
    static int64_t read_at(int fd, uint8_t *out, size_t size, uint64_t at) { return -1; }
    #else
    #include <sys/file.h>
    #include <unistd.h>
    #define read_at pread
    static int try_latch(int fd) { return flock(fd, LOCK_EX | LOCK_NB) == 0; }
    static int free_latch(int fd) { return flock(fd, LOCK_UN) == 0; }
    #endif
    static inline int64_t load_word(const uint8_t *words, int place) {
        return ((const volatile int64_t *)words)[place];
    }
    static inline void store_word(const uint8_t *words, int place, int64_t value) {
        ((volatile int64_t *)words)[place] = value;
    }
    """
    bint try_latch(int fd) noexcept nogil
    bint free_latch(int fd) noexcept nogil
    int64_t read_at(int fd, uint8_t* out, size_t size, uint64_t at) noexcept nogil
    int64_t load_word(const uint8_t* words, int place) noexcept nogil
    void store_word(const uint8_t* words, int place, int64_t value) noexcept nogil

cdef enum:
    APPENDS, ROTATIONS, COMMITS

cdef enum:
    TAIL_BYTES = 1 << 14


cdef class HotProcessLock(HotLock):
    cdef public object _latch

    cdef object enter(self):
        entered = HotLock.enter(self)
        if entered is not None:
            try:
                if not try_latch(self._latch.fd):
                    self._latch.acquire()
            except BaseException:
                self.leave(entered)
                raise
        return entered

    cdef int leave(self, tuple entered) except -1:
        try:
            if not free_latch(self._latch.fd):
                self._latch.release()
        except BaseException:  # as in `holding`: Ctrl-C may have come before the release
            self._latch.release()
            raise
        finally:
            HotLock.leave(self, entered)
        return 0


cdef class HotSharedVersionSet(HotVersionSet):
    cdef public int64_t _appends, _rotations, _commits, torn_bytes
    cdef public HotLock _version_lock
    cdef public object _log_file
    cdef object words_object
    cdef Pinned pinned
    cdef const uint8_t* words

    @property
    def _words(self):
        return self.words_object

    @_words.setter
    def _words(self, words):
        self.pinned = Pinned(words, True)
        if self.pinned.memory.size < 8 * (COMMITS + 1):
            raise ValueError("the board is too small")
        self.words_object, self.words = words, self.pinned.memory.data

    @cython.final
    cdef inline bint has_same_shape(self) noexcept:
        return (
            self.words != NULL
            and load_word(self.words, ROTATIONS) == self._rotations
            and load_word(self.words, COMMITS) == self._commits
        )

    @cython.final
    cdef inline bint is_caught_up(self) noexcept:
        return self.has_same_shape() and load_word(self.words, APPENDS) == self._appends

    def latest(self):
        return self.latest_version()

    @cython.final
    cdef inline object latest_version(self):
        if self.is_caught_up() or self.read_tail():
            return self.current
        return PLAIN["SharedVersionSet"].latest(self)

    @cython.final
    cdef bint read_tail(self) except -1:
        """Catch up on a few whole records. False leaves the rest to the plain version."""
        cdef uint8_t[TAIL_BYTES] tail
        cdef int64_t appends, size
        cdef HotMemtable memtable
        entered = self._version_lock.enter() if self.words != NULL else None
        if entered is None:
            return False
        try:
            appends, memtable = load_word(self.words, APPENDS), self.current.memtable
            if not self.has_same_shape() or memtable.rows.total != memtable.published.sequence:
                return False
            size = read_at(getattr(self._log_file, "fd", -1), tail, TAIL_BYTES, memtable.published.log_bytes)
            if size < 0 or apply_common_records(memtable, slice_at(tail, size)) < <size_t>size or size == TAIL_BYTES:
                return False
            self._appends, self.torn_bytes = -1 if appends & 1 else appends, 0
            return True
        finally:
            self._version_lock.leave(entered)


cdef class HotSharedWriter(HotWriter):
    cdef bint sync_one_file(self) except -1:
        return False  # it must catch up first

    cdef int append_batch(self, HotWriteBatch batch) except -1:
        cdef HotSharedVersionSet versions = <HotSharedVersionSet?>self._versions
        cdef HotMemtable memtable
        cdef uint64_t log_bytes
        if self._status.can_write and versions.has_same_shape():
            memtable = versions.latest_version().memtable
            if self._log._active is not None and self._log._active.number == memtable.number:
                self._log._active.length = memtable.published.log_bytes + versions.torn_bytes
                if self.is_ready_for(memtable, batch):
                    store_word(versions.words, APPENDS, load_word(versions.words, APPENDS) | 1)
                    log_bytes = self._log.append_batch(batch)
                    store_word(versions.words, APPENDS, load_word(versions.words, APPENDS) + 1)
                    return apply_own(versions, batch, log_bytes)
        PLAIN["Writer"].append(self, batch)
        return 0


cdef int apply_own(HotSharedVersionSet versions, HotWriteBatch batch, uint64_t log_bytes) except -1:
    cdef HotMemtable memtable
    entered = versions._version_lock.enter()
    if entered is not None:
        try:
            memtable = versions.current.memtable
            if versions.has_same_shape() and memtable.rows.total == memtable.published.sequence:
                if memtable.published.log_bytes < log_bytes:
                    memtable.apply_rows(batch.keys, batch.entries, log_bytes)
                    versions._appends, versions.torn_bytes = load_word(versions.words, APPENDS), 0
                return 0
        finally:
            versions._version_lock.leave(entered)
    PLAIN["SharedVersionSet"].apply(versions, batch.keys, batch.entries, log_bytes)
    return 0


cdef class HotSharedEngine(HotEngine):
    cdef public bint _is_member

    cdef object current_version(self):
        if self._is_member:
            version = (<HotSharedVersionSet?>self._versions).latest_version()
            if self.status.can_read:
                return version
        return PLAIN["SharedEngine"].version(self)

    cdef int write_batch(self, HotWriteBatch batch) except -1:
        if not self._is_member:
            (<object>self)._be_member()
        return HotEngine.write_batch(self, batch)
