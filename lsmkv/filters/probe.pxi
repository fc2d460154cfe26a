# Twins of probe.py.

cdef struct Bloom:
    uint8_t* array
    uint64_t bits
    uint32_t hashes


cdef Bloom bloom_over(Pinned array, uint64_t bits, uint32_t hashes) except *:
    if bits == 0 or (bits - 1) >> 3 >= array.memory.size:
        raise IndexError("the array is shorter than its bits")
    return Bloom(<uint8_t*>array.memory.data, bits, hashes)


cdef inline uint64_t next_position(uint64_t* key_hash, uint64_t bits) noexcept nogil:
    key_hash[0] *= 0xF1357AEA2E62A9C5ULL
    return high_product(key_hash[0], bits)


cdef inline uint32_t next_bit(const Bloom* bloom, uint64_t* key_hash) noexcept nogil:
    cdef uint64_t position = next_position(key_hash, bloom.bits)
    return bloom.array[position >> 3] >> (position & 7) & 1


cdef inline void bloom_add(const Bloom* bloom, uint64_t key_hash) noexcept nogil:
    cdef uint8_t* array = bloom.array
    cdef uint64_t position, bits = bloom.bits
    for _ in range(bloom.hashes):
        position = next_position(&key_hash, bits)
        array[position >> 3] |= 1 << (position & 7)


cdef inline bint bloom_may_contain(const Bloom* bloom, uint64_t key_hash) noexcept nogil:
    cdef uint32_t left = bloom.hashes, all_set
    # One bit is a coin toss, which a processor cannot predict. So read four at once, which settles
    # nearly all absent keys, and then all the rest at once.
    all_set = 1
    if left > 4:
        for _ in range(4):
            all_set &= next_bit(bloom, &key_hash)
        if not all_set:
            return False
        left -= 4
    for _ in range(left):
        all_set &= next_bit(bloom, &key_hash)
    return all_set


def set_bits(array, uint64_t bits, uint32_t hashes, key_hashes):
    cdef Pinned target = Pinned(array, True), words = Pinned(key_hashes)
    cdef Bloom bloom = bloom_over(target, bits, hashes)
    cdef uint64_t key_hash
    cdef size_t i
    with nogil:  # so the caller must be the only one who writes to the array
        for i in range(words.memory.size // 8):
            memcpy(&key_hash, words.memory.data + 8 * i, 8)
            bloom_add(&bloom, key_hash)


def may_contain(array, uint64_t bits, uint32_t hashes, uint64_t key_hash):
    cdef Pinned pinned = Pinned(array)
    cdef Bloom bloom = bloom_over(pinned, bits, hashes)
    return bloom_may_contain(&bloom, key_hash)
