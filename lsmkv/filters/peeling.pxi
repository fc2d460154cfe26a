# Twins of peeling.py.

cdef struct Fuse:
    Slice array
    uint64_t slots, length, mask
    uint32_t slot_bits, segments


cdef Fuse fuse_of(uint64_t slots, uint32_t slot_bits, uint32_t segments) except *:
    if not (3 <= segments <= slots < 1ULL << 48 and 1 <= slot_bits <= 56):
        raise ValueError("no fuse filter has this shape")
    return Fuse(slice_at(NULL, 0), slots, slots // segments, (1ULL << slot_bits) - 1, slot_bits, segments)


cdef Fuse fuse_over(Pinned array, uint64_t slots, uint32_t slot_bits, uint32_t segments) except *:
    cdef Fuse fuse = fuse_of(slots, slot_bits, segments)
    if slots * slot_bits > 8 * array.memory.size:
        raise IndexError("the array is shorter than its slots")
    fuse.array = array.memory
    return fuse


cdef inline void fuse_slots(const Fuse* fuse, uint64_t key_hash, uint64_t* found) noexcept nogil:
    cdef uint64_t mixed = (key_hash + fuse.slots) * 0xF1357AEA2E62A9C5ULL
    mixed ^= mixed >> 32
    cdef uint64_t start = next_position(&mixed, fuse.segments - 2) * fuse.length
    found[0] = start + next_position(&mixed, fuse.length)
    found[1] = start + fuse.length + next_position(&mixed, fuse.length)
    found[2] = start + 2 * fuse.length + next_position(&mixed, fuse.length)


cdef inline uint64_t fuse_word(const Fuse* fuse, uint64_t slot) noexcept nogil:
    """A word whose low bits are the slot."""
    cdef uint64_t bit = slot * fuse.slot_bits, left = fuse.array.size - (bit >> 3)
    if cython.likely(left >= 8):
        return load64(fuse.array.data + (bit >> 3)) >> (bit & 7)
    return load_short(fuse.array.data + (bit >> 3), left) >> (bit & 7)


cdef inline uint64_t fuse_difference(const Fuse* fuse, uint64_t key_hash) noexcept nogil:
    """0 if the key's slots match its fingerprint."""
    cdef uint64_t[3] at
    fuse_slots(fuse, key_hash, at)
    return (key_hash ^ fuse_word(fuse, at[0]) ^ fuse_word(fuse, at[1]) ^ fuse_word(fuse, at[2])) & fuse.mask


def fuse_matches(array, uint64_t slots, uint32_t slot_bits, uint32_t segments, uint64_t key_hash):
    cdef Pinned pinned = Pinned(array)
    cdef Fuse fuse = fuse_over(pinned, slots, slot_bits, segments)
    return fuse_difference(&fuse, key_hash) == 0


cdef void sort_words(uint64_t* words, uint64_t* spare, size_t count) noexcept nogil:
    """A radix sort, a byte at a time: linear, whatever the words are."""
    cdef size_t[256] starts
    cdef size_t i, total, shift
    for shift in range(0, 64, 8):
        memset(starts, 0, sizeof(starts))
        for i in range(count):
            starts[words[i] >> shift & 255] += 1
        total = 0
        for i in range(256):
            starts[i], total = total, total + starts[i]
        for i in range(count):
            total = starts[words[i] >> shift & 255]
            starts[words[i] >> shift & 255] = total + 1
            spare[total] = words[i]
        words, spare = spare, words


def distinct_hashes(key_hashes):
    cdef Pinned given = Pinned(key_hashes)
    cdef size_t count = given.memory.size // 8, kept = 0, i
    cdef bytes first = blank_bytes(8 * count), spare = blank_bytes(8 * count)
    cdef uint64_t* words = <uint64_t*>inside(first)
    cdef uint64_t* spare_words = <uint64_t*>inside(spare)
    if count == 0:
        return b""
    with nogil:
        memcpy(words, given.memory.data, 8 * count)
        sort_words(words, spare_words, count)
        for i in range(count):
            if kept == 0 or words[i] != words[kept - 1]:
                words[kept] = words[i]
                kept += 1
    spare = None
    return first[: 8 * kept]


cdef packed struct Tally:
    uint64_t hashes  # their XOR
    uint32_t count


cdef size_t fuse_peel(const Fuse* fuse, Slice hashes, Tally* tallies, uint32_t* lonely) noexcept nogil:
    """Leaves the peeled keys' own slots at the start of `lonely`, and their hashes in those slots."""
    cdef uint64_t[3] at
    cdef uint64_t key_hash
    cdef size_t queued = 0, taken = 0, peeled = 0, own, i, j
    for i in range(hashes.size // 8):
        memcpy(&key_hash, hashes.data + 8 * i, 8)
        fuse_slots(fuse, key_hash, at)
        for j in range(3):
            tallies[at[j]].count += 1
            tallies[at[j]].hashes ^= key_hash
    for i in range(fuse.slots):
        lonely[queued] = i
        queued += tallies[i].count == 1
    while taken < queued:  # a slot comes down to one key only once, so the queue has room
        own = lonely[taken]
        taken += 1
        if tallies[own].count == 1:
            key_hash = tallies[own].hashes
            lonely[peeled] = own
            peeled += 1
            fuse_slots(fuse, key_hash, at)
            for j in range(3):
                tallies[at[j]].count -= 1
                tallies[at[j]].hashes ^= key_hash
                lonely[queued] = at[j]
                queued += tallies[at[j]].count == 1
            tallies[own].hashes = key_hash
    return peeled


def solve_fuse(key_hashes, uint64_t slots, uint32_t slot_bits, uint32_t segments):
    cdef Pinned hashes = Pinned(key_hashes)
    cdef Fuse fuse = fuse_of(slots, slot_bits, segments)
    cdef size_t size = (slots * slot_bits + 7) // 8, keys = hashes.memory.size // 8, i
    cdef uint64_t bit
    if slots >> 32:
        raise ValueError("no fuse filter has this shape")
    cdef Tally* tallies = <Tally*>calloc(slots, sizeof(Tally))
    cdef uint32_t* lonely = <uint32_t*>malloc(4 * (slots + 1))
    cdef uint8_t* array = <uint8_t*>calloc(size + 8, 1)  # with room to write a word at its end
    try:
        if tallies == NULL or lonely == NULL or array == NULL:
            raise MemoryError
        fuse.array = slice_at(array, size + 8)
        with nogil:
            if fuse_peel(&fuse, hashes.memory, tallies, lonely) < keys:
                size = 0
            for i in reversed(range(keys if size else 0)):
                bit = <uint64_t>lonely[i] * slot_bits
                store64(
                    array + (bit >> 3),
                    load64(array + (bit >> 3)) | fuse_difference(&fuse, tallies[lonely[i]].hashes) << (bit & 7),
                )
        return bytes_of(slice_at(array, size)) if size else None
    finally:
        free(tallies)
        free(lonely)
        free(array)
