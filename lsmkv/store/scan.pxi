# The twin of scan.py.

from cpython.pyport cimport PY_SSIZE_T_MAX

from lsmkv.errors import ClosedError

cdef extern from "Python.h":
    tuple pair_of "PyTuple_Pack" (Py_ssize_t two, object key, object value)  # it clears no memory first

# A pair that the caller has dropped is filled again, as `zip` does its own. To make and free one
# is a fifth of a scan. From Python 3.14 a tuple keeps its hash, which only Python itself can reset.
cdef extern from *:
    """
    static int refill_pair(PyObject *pair, PyObject *key, PyObject *value) {
        if (PY_VERSION_HEX >= 0x030E0000 || pair == Py_None || Py_REFCNT(pair) != 1) return 0;
        PyObject *old_key = PyTuple_GET_ITEM(pair, 0), *old_value = PyTuple_GET_ITEM(pair, 1);
        PyTuple_SET_ITEM(pair, 0, Py_NewRef(key));
        PyTuple_SET_ITEM(pair, 1, Py_NewRef(value));
        if (!PyObject_GC_IsTracked(pair)) PyObject_GC_Track(pair);
        Py_DECREF(old_key);
        Py_DECREF(old_value);
        return 1;
    }
    """
    bint refill_pair(PyObject* pair, object key, object value)

cdef enum:
    KEYS = 1
    VALUES = 2
    PAIRS = 3
    ROWS_BETWEEN_PAUSES = 1 << 16


@cython.final
cdef class Scan:
    cdef object merges, serializer, error, space, last_pair
    cdef MergingIterator merge
    cdef HotStatus status
    cdef HotBlobs blobs
    cdef int part
    cdef bint running
    cdef Py_ssize_t left
    cdef size_t head_bytes, tail_bytes  # around a namespace's key. 0 for the whole store.

    def __cinit__(
        self,
        merges,
        int part,
        serializer,
        HotStatus status not None,
        space=None,
        Py_ssize_t limit=PY_SSIZE_T_MAX,
        HotBlobs blobs=None,
    ):
        self.merges, self.part, self.serializer, self.status = merges, part, serializer, status
        self.space, self.left, self.blobs = space, limit, blobs
        if space is not None:
            self.head_bytes, self.tail_bytes = len(space.head), space.tail_bytes

    def __iter__(self):
        return self

    def __next__(self):
        self.begin()
        try:
            if self.next_row():
                if self.part == KEYS:
                    return self.decoded_key()
                value = decoded(self.merge.entry, self.blobs, self.serializer)
                return value if self.part == VALUES else self.pair(self.decoded_key(), value)
        except BaseException as error:
            self.let_go()
            self.error = USED["without_traceback"](error)
            raise
        finally:
            self.running = False
        raise StopIteration

    def _count(self):
        """Use up the rows, and decode none."""
        cdef size_t count = 0
        self.begin()
        try:
            while self.next_row():
                count += 1
                if count % ROWS_BETWEEN_PAUSES == 0:  # let Ctrl-C in, and other threads
                    PyErr_CheckSignals()
                    with nogil:
                        pass
        finally:
            self.running = False
        return count

    def close(self):
        """Let go of the tables that it sees, so that compaction can free their disk space."""
        self.error = ClosedError("the scan is closed")
        if not self.running:
            self.let_go()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    cdef inline object pair(self, key, value):
        if not refill_pair(<PyObject*>self.last_pair, key, value):
            self.last_pair = pair_of(2, key, value)
        return self.last_pair

    cdef int let_go(self) except -1:
        self.merges = self.merge = self.blobs = self.last_pair = None
        return 0

    cdef inline int begin(self) except -1:
        if self.running:  # the row that is being decoded must stay where it is
            raise ValueError("this scan is already running")
        if not self.status.can_read:
            self.let_go()
            (<object>self.status).check_readable()
        if self.error is not None:
            raise self.error
        self.running = True
        return 0

    cdef inline bint next_row(self) except -1:
        if self.head_bytes == 0 and self.left > 0 and self.merge is not None and self.merge.next_row():
            self.left -= 1
            return True
        return self.search_for_row()

    cdef bint search_for_row(self) except -1:
        while self.left > 0:
            if self.merge is None or not self.merge.next_row():
                self.merge = next(self.merges, None)
                if self.merge is None:
                    break
            elif self.head_bytes == 0 or self.is_in_space(self.merge.key):
                self.left -= 1
                return True
        self.let_go()
        self.left = 0
        return False

    cdef inline bint is_in_space(self, Slice key) except -1:
        cdef size_t end = end_of_element(key, self.head_bytes)
        return end + self.tail_bytes == key.size if end else self.space.holds(bytes_of(key))

    cdef inline object decoded_key(self):
        cdef Slice whole = self.merge.key, own
        if self.head_bytes == 0:
            return key_from(whole)
        own = slice_at(whole.data + self.head_bytes, whole.size - self.head_bytes - self.tail_bytes)
        try:
            if own.data[0] == KEY_TUPLE:  # less its END, it is the same as a whole key
                key, own.size = common_key(slice_at(own.data, own.size - 1)), 0
            else:
                key = take_leaf(&own)
        except UnicodeDecodeError:
            key = UNCOMMON
        return self.space.decode(bytes_of(whole)) if key is UNCOMMON or own.size else key
