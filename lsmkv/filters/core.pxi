# Twins of core.py. An insert or a lookup never lets go of the GIL, which does the work of the lock.

from cpython.exc cimport PyErr_CheckSignals

cdef extern from *:
    """
    #define method_for(cls, method) \\
        PyDescr_NewMethod((PyTypeObject *)(cls), ((PyMethodDescrObject *)(method))->d_method)
    """
    object method_for(object cls, object method)


cdef enum:
    BATCH_ITEMS = 64


cdef inline uint64_t hash_ending(
    uint64_t low, uint64_t high, uint64_t first, uint64_t second, size_t size
) noexcept nogil:
    """The end of `murmur3`, given the last bytes, fewer than 16, as two words."""
    high ^= scramble_high(second) ^ size
    low = (low ^ scramble_low(first) ^ size) + high
    return avalanche(low) + avalanche(high + low)


cdef inline uint64_t hash_tagged(uint64_t tag, Slice string) noexcept nogil:
    """`hash_of(tagged(tag, string))`, reading the string where it lies."""
    cdef const uint8_t* p = string.data
    cdef size_t size = string.size + 1, left = size
    cdef uint64_t low = 0, high = 0, first
    if size <= 8:
        return hash_ending(0, 0, tag | load_short(p, size - 1) << 8, 0, size)
    first = tag | load64(p) << 8
    p += 7  # from here on, p is at the second word of a block
    while left >= 16:
        low = (rotate(low ^ scramble_low(first), 27) + high) * 5 + 0x52DCE729ULL
        high = (rotate(high ^ scramble_high(load64(p)), 31) + low) * 5 + 0x38495AB5ULL
        left -= 16
        if left <= 8:
            return hash_ending(low, high, load_short(p + 8, left), 0, size)
        first = load64(p + 8)
        p += 16
    return hash_ending(low, high, first, load_short(p, left - 8), size)


cdef uint64_t hash_other(item) except? 0:
    cdef uint8_t[SHORT_KEY_BYTES] short
    cdef uint8_t* end = NULL
    if type(item) is int or type(item) is tuple:
        end = put_element(item, short, &short[0] + SHORT_KEY_BYTES, 1)
    if end != NULL:
        return hash_of(slice_at(short, end - &short[0] - (type(item) is tuple)))
    encoded = encode_key(item)
    return hash_of(slice_of(encoded))


cdef inline uint64_t hash_of_item(item) except? 0:
    cdef int overflow = 0, size
    cdef int64_t number
    cdef uint64_t body
    if type(item) is str:
        if PyUnicode_IS_COMPACT_ASCII(item) and PyUnicode_GET_LENGTH(item) < MAX_KEY_BYTES:
            return hash_tagged(KEY_STR, ascii_of(item))
    elif type(item) is bytes:
        if PyBytes_GET_SIZE(item) < MAX_KEY_BYTES:
            return hash_tagged(KEY_BYTES, slice_of(<bytes>item))
    elif type(item) is int:
        number = PyLong_AsLongLongAndOverflow(item, &overflow)  # -1 if it overflows
        if number > 0:
            size = 8 - leading_zeros(number) // 8
            body = swap_bytes(<uint64_t>number << (64 - 8 * size))
            return hash_ending(0, 0, <uint64_t>(KEY_ZERO + size) | body << 8, body >> 56, size + 1)
    return hash_other(item)


def hash_item(item):
    return hash_of_item(item)


cdef inline int take_turns(size_t done) except -1:
    """A loop over a list runs no bytecode, so it must make way for Ctrl-C and other threads."""
    if done & 0xFFFF == 0:
        with nogil:
            pass
        PyErr_CheckSignals()
    return 0


cdef object several(items):
    if isinstance(items, (str, bytes, bytearray, memoryview)):
        raise TypeError(f"expected several items, not one {type(items).__name__}: put it in a list")
    return items


cdef Pinned pinned_slots(array, uint64_t slots, uint64_t slot_bits):
    cdef Pinned pinned = Pinned(array, True)
    if slots == 0 or slots > pinned.memory.size * 8 // slot_bits:
        raise IndexError("the array is shorter than its slots")
    return pinned


cdef int never_set_up() except -1:
    raise AttributeError("the filter's __init__ was not called")


@cython.binding(False)  # plain C methods, which the interpreter calls fastest
@cython.always_allow_keywords(False)
cdef class FilterCore:
    cdef object __weakref__

    cdef int insert(self, uint64_t item_hash) except -1:
        raise NotImplementedError

    cdef int may_contain(self, uint64_t item_hash) except -1:
        raise NotImplementedError

    cdef int insert_all(self, const uint64_t* hashes, size_t count) except -1:
        cdef size_t i
        for i in range(count):
            self.insert(hashes[i])
        return 0

    def add(self, item, /):
        """add($self, item, /)\n--\n\nAdd an item: bytes, str, int or a tuple of these."""
        self.insert(hash_of_item(item))

    def __contains__(self, item):
        return self.may_contain(hash_of_item(item))

    def update(self, items, /):
        """update($self, items, /)\n--\n\nAdd each item of an iterable."""
        cdef uint64_t[BATCH_ITEMS] batch
        cdef size_t done = 0, waiting = 0
        # Hashing a batch first lets the cache misses of its inserts overlap. Other iterables get
        # no batches: they might look at the filter between items, or lose them to an error.
        cdef size_t batch_size = BATCH_ITEMS if type(items) in (list, tuple, range, set) else 1
        try:
            for item in several(items):
                batch[waiting] = hash_of_item(item)
                waiting += 1
                if waiting == batch_size:
                    waiting = 0
                    self.insert_all(batch, batch_size)
                    done += batch_size
                    take_turns(done)
        finally:
            self.insert_all(batch, waiting)

    def contains_many(self, items, /):
        """contains_many($self, items, /)\n--\n\n`item in self` for each item, in order."""
        cdef list answers = []
        cdef tuple no_yes = (False, True)  # indexed, as a branch on the answer would be mispredicted
        for item in several(items):
            answers.append(no_yes[self.may_contain(hash_of_item(item))])
            take_turns(len(answers))
        return answers


def adopt_add(type cls not None):
    add = FilterCore.add
    if issubclass(cls, FilterCore) and type(add) is type(list.append):
        cls.add = method_for(cls, add)
