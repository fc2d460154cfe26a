# Twins of cuckoo.py.

cdef enum:
    BUCKET_SLOTS = 4
    OWN_SLOTS = 8
    SEARCH_SLOTS = 4096


cdef struct Cuckoo:
    uint8_t* array
    uint64_t last_word  # the offset of the last 8 bytes, where a read near the end must start
    uint64_t buckets
    uint64_t slot_bits
    uint64_t mask


cdef inline uint64_t cuckoo_read(const Cuckoo* table, uint64_t slot) noexcept nogil:
    cdef uint64_t bit = slot * table.slot_bits, start = min(bit >> 3, table.last_word)
    return load64(table.array + start) >> (bit - 8 * start) & table.mask


cdef inline void cuckoo_write(const Cuckoo* table, uint64_t slot, uint64_t value) noexcept nogil:
    cdef uint64_t bit = slot * table.slot_bits, start = min(bit >> 3, table.last_word)
    cdef uint64_t shift = bit - 8 * start, word = load64(table.array + start)
    store64(table.array + start, word & ~(table.mask << shift) | value << shift)


cdef inline uint64_t cuckoo_partner(
    const Cuckoo* table, uint64_t bucket, uint64_t fingerprint
) noexcept nogil:
    cdef uint64_t mixed = fingerprint * 0xF1357AEA2E62A9C5ULL
    mixed ^= mixed >> 32
    cdef uint64_t total = next_position(&mixed, table.buckets) | 1
    return total - bucket + table.buckets * (total < bucket)


cdef inline uint64_t cuckoo_locate(
    const Cuckoo* table, uint64_t item_hash, uint64_t* own_slots
) noexcept nogil:
    cdef uint64_t bucket = high_product(item_hash, table.buckets)
    cdef uint64_t fingerprint = 1 + next_position(&item_hash, table.mask)
    cdef uint64_t partner = cuckoo_partner(table, bucket, fingerprint)
    cdef size_t i
    for i in range(BUCKET_SLOTS):
        own_slots[i] = bucket * BUCKET_SLOTS + i
        own_slots[BUCKET_SLOTS + i] = partner * BUCKET_SLOTS + i
    return fingerprint


cdef bint cuckoo_insert(const Cuckoo* table, uint64_t item_hash) noexcept nogil:
    cdef uint64_t[SEARCH_SLOTS] queue
    cdef uint64_t fingerprint = cuckoo_locate(table, item_hash, queue), found, partner
    cdef size_t index = 0, queued = OWN_SLOTS, source, i
    while True:
        found = cuckoo_read(table, queue[index])
        if found == 0:
            break
        if queued < SEARCH_SLOTS:
            partner = cuckoo_partner(table, queue[index] // BUCKET_SLOTS, found)
            for i in range(BUCKET_SLOTS):
                queue[queued + i] = partner * BUCKET_SLOTS + i
            queued += BUCKET_SLOTS
        index += 1
        if index == queued:
            return False
    while index >= OWN_SLOTS:
        source = (index - OWN_SLOTS) // BUCKET_SLOTS
        cuckoo_write(table, queue[index], cuckoo_read(table, queue[source]))
        index = source
    cuckoo_write(table, queue[index], fingerprint)
    return True


cdef class CuckooCore(FilterCore):
    cdef readonly object _shape, _array
    cdef readonly uint64_t _filled
    cdef Pinned pinned
    cdef Cuckoo table

    def __init__(self, shape, array, uint64_t filled):
        cdef uint64_t slots = shape.slots, slot_bits = shape.slot_bits
        if slots % OWN_SLOTS or not 8 <= slot_bits <= 56:
            raise ValueError("not the shape of a cuckoo filter")
        cdef Pinned pinned = pinned_slots(array, slots, slot_bits)
        self.table = Cuckoo(
            <uint8_t*>pinned.memory.data,
            pinned.memory.size - 8,
            slots // BUCKET_SLOTS,
            slot_bits,
            (1ULL << slot_bits) - 1,
        )
        self.pinned = pinned
        self._shape, self._array, self._filled = shape, array, filled

    cdef int insert(self, uint64_t item_hash) except -1:
        if self.table.array == NULL:
            return never_set_up()
        if cuckoo_insert(&self.table, item_hash):
            self._filled += 1
        else:
            self._full()
        return 0

    cdef int may_contain(self, uint64_t item_hash) except -1:
        cdef uint64_t[OWN_SLOTS] own_slots
        cdef int found = 0, i
        if self.table.array == NULL:
            return never_set_up()
        cdef uint64_t fingerprint = cuckoo_locate(&self.table, item_hash, own_slots)
        for i in range(OWN_SLOTS):  # all eight, since where it would stop cannot be predicted
            found |= cuckoo_read(&self.table, own_slots[i]) == fingerprint
        return found

    def _delete(self, uint64_t item_hash):
        cdef uint64_t[OWN_SLOTS] own_slots
        cdef int i
        if self.table.array == NULL:
            never_set_up()
        cdef uint64_t fingerprint = cuckoo_locate(&self.table, item_hash, own_slots)
        for i in range(OWN_SLOTS):
            if cuckoo_read(&self.table, own_slots[i]) == fingerprint:
                cuckoo_write(&self.table, own_slots[i], 0)
                self._filled -= 1
                return True
        return False

    def _recount(self):
        cdef uint64_t slot
        self._filled = 0
        for slot in range(self.table.buckets * BUCKET_SLOTS):
            self._filled += cuckoo_read(&self.table, slot) != 0
