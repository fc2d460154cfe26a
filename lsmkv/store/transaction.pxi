# The hot methods of `Transaction`. One that has to wait, or to join or sync, goes to the plain version.

cdef object hold_class = None  # looked up at first use, as it is made after this module


def end_transaction(HotTransaction self not None, kind, error, traceback):
    if may_have_forked or not self._hold._taken or self._writes is None:
        return PLAIN["Transaction"].__exit__(self, kind, error, traceback)
    try:
        if kind is None:
            self._hold.note_thread()
            if self._writes.keys:
                self._engine._writer.append_batch(self._writes)
    finally:
        self._writes = self._own = None
        self._hold.release()
    if kind is None:
        self._engine.after_write()


cdef class HotTransaction(HotBatch):
    cdef public HotHold _hold
    cdef public object _timeout, _own

    def __init__(self, HotEngine engine not None, serializer, timeout):
        global hold_class
        if timeout is not Ellipsis:
            PLAIN["Transaction"].__init__(self, engine, serializer, timeout)
            return
        if hold_class is None:
            hold_class = USED["Hold"]
        self.set_up(engine, serializer)
        self._timeout, self._hold = engine._timeout, hold_class()

    def __enter__(self):
        cdef HotEngine engine = <HotEngine?>self._engine
        if self._was_entered or engine._sync_each or not engine.is_ready_to_write():
            return PLAIN["Transaction"].__enter__(self)
        writes = empty_batch()
        self._hold.release_when_dropped("the transaction", self)
        if not self._hold.try_take(engine._writer._write_lock):
            return PLAIN["Transaction"].__enter__(self)
        self._was_entered, self._writes = True, writes
        return self

    __exit__ = releases_hold(end_transaction)
