# The hot methods of `Engine`.

cdef class HotEngine:
    cdef public HotStatus status
    cdef public HotVersionSet _versions
    cdef public HotWriter _writer
    cdef public bint _sync_each
    cdef public object _undelivered

    def version(self):
        return self.current_version()

    cdef object current_version(self):
        version = self._versions.current
        return version if self.status.can_read else PLAIN["Engine"].version(self)

    def get(self, bytes key not None):
        return self.live_entry(key)

    @cython.final
    cdef inline bytes live_entry(self, bytes key):
        return (<Lookup?>self.current_version().lookup).live_entry(key, None)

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

    cdef int write_batch(self, HotWriteBatch batch) except -1:
        if self._sync_each and not self._writer._group_lock.may_be_taken():
            PLAIN["Engine"].write(self, batch)
            return 0
        self._writer.write_batch(batch)
        if self._sync_each:
            self._writer.sync_writes_so_far()
        if self._undelivered:
            (<object>self)._events.deliver(patience_seconds=0)
        return 0

    def adjust(self, bytes key not None, change):
        self.current_version()
        cdef HotLock lock = self._writer._write_lock
        entered = lock.enter() if self.status.can_write and not self._sync_each else None
        if entered is None:
            return PLAIN["Engine"].adjust(self, key, change)
        try:
            entry, result = change(self.live_entry(key))
            if entry is not None:
                self._writer.append_batch(batch_of_one(key, entry))
        finally:
            lock.leave(entered)
        if self._undelivered:
            self._after_write()
        return result


cdef object view_class = None  # looked up at first use, as it is made after this module
