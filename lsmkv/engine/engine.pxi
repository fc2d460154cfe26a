# The hot methods of `Engine`. A handle that has yet to join, or syncs each write, goes to the plain
# version.

cdef class HotEngine:
    cdef public HotStatus status
    cdef public HotCoordinator _coordinator
    cdef public HotVersionSet _versions
    cdef public HotWriter _writer
    cdef public bint _is_joined, _sync_each, _has_workers
    cdef public object _undelivered, _timeout

    def version(self):
        return self.current_version()

    @cython.final
    cdef inline HotVersion current_version(self):
        if self._is_joined and not may_have_forked and self._coordinator.try_catch_up() and self.status.can_read:
            return self._versions.current
        return <HotVersion?>PLAIN["Engine"].version(self)

    @cython.final
    cdef inline object value_of(self, bytes key, default, serializer):
        """`get`, and then `decode_value`."""
        cdef HotVersion version = self.current_version()
        cdef Slice entry
        owner = live_entry_in_place(version, key, None, &entry)
        return default if owner is None else decoded(entry, version.blobs, serializer)

    def view(self):
        return self.new_view()

    @cython.final
    cdef inline HotView new_view(self):
        global view_class
        if view_class is None:
            view_class = USED["View"]
        cdef HotView view = HotView.__new__(view_class)
        view.look_at(self.current_version())
        return view

    def write(self, HotWriteBatch batch not None):
        self.write_batch(batch)

    @cython.final
    cdef inline int write_batch(self, HotWriteBatch batch) except -1:
        self.before_write()
        if batch.keys:
            self._versions.current.memtable.rows.expect(<bytes?>batch.keys[0])
        self._writer.write_batch(batch, self._timeout)
        return self.after_write()

    @cython.final
    cdef inline bint is_ready_to_write(self) noexcept:
        return self._is_joined and not may_have_forked and self.status.can_write

    @cython.final
    cdef inline int before_write(self) except -1:
        if self._sync_each or may_have_forked or not self._is_joined:
            (<object>self)._before_write()
        return 0

    @cython.final
    cdef inline int after_write(self) except -1:
        if self._sync_each or not self._has_workers or self._undelivered:
            (<object>self)._after_write()
        return 0

    def atomically(self, work):
        self.before_write()
        cdef HotLock lock = self._writer._write_lock
        entered = lock.enter(self._timeout) if self.status.can_write else None
        if entered is None:
            return PLAIN["Engine"].atomically(self, work)
        try:
            if not (self.status.can_write and self._coordinator.try_prepare_to_write()):
                (<object>self._writer)._prepare()
            result = work((<object>self._writer).append)
        finally:
            lock.leave(entered)
        self.after_write()
        return result

    def adjust(self, bytes key not None, change):
        self.current_version()  # catch up first, to have less to do with the lock held
        self.before_write()
        cdef HotLock lock = self._writer._write_lock
        entered = lock.enter(self._timeout) if self.status.can_write else None
        if entered is None:
            return PLAIN["Engine"].adjust(self, key, change)
        try:
            version = self.current_version()
            entry, result = change(live_entry(version, key, None), version.blobs)
            if entry is not None:
                batch = batch_of_one(key, entry)
                batch.source = version.blobs if is_pointer(slice_of(entry)) else None
                self._writer.append_batch(batch)
        finally:
            lock.leave(entered)
        self.after_write()
        return result


cdef object view_class = None  # looked up at first use, as it is made after this module
