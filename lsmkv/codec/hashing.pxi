# Twins of hashing.py. The plain version takes MurmurHash3 from mmh3; kernels need it without the GIL.

cdef inline uint64_t rotate(uint64_t word, int by) noexcept nogil:
    return (word << by) | (word >> (64 - by))


cdef inline uint64_t scramble_low(uint64_t word) noexcept nogil:
    return rotate(word * 0x87C37B91114253D5ULL, 31) * 0x4CF5AD432745937FULL


cdef inline uint64_t scramble_high(uint64_t word) noexcept nogil:
    return rotate(word * 0x4CF5AD432745937FULL, 33) * 0x87C37B91114253D5ULL


cdef inline uint64_t avalanche(uint64_t word) noexcept nogil:
    word = (word ^ (word >> 33)) * 0xFF51AFD7ED558CCDULL
    word = (word ^ (word >> 33)) * 0xC4CEB9FE1A85EC53ULL
    return word ^ (word >> 33)


cdef inline uint64_t load_short(const uint8_t* p, size_t size) noexcept nogil:
    """Up to 8 bytes as a little-endian word, by overlapping loads instead of a loop."""
    if size >= 4:
        return load32(p) | (<uint64_t>load32(p + size - 4) << (8 * (size - 4)))
    if size == 0:
        return 0
    return p[0] | (p[size >> 1] << (8 * (size >> 1))) | (p[size - 1] << (8 * (size - 1)))


cdef inline uint64_t murmur3(Slice piece, uint32_t seed) noexcept nogil:
    cdef const uint8_t* p = piece.data
    cdef size_t left = piece.size
    cdef uint64_t low = seed, high = seed
    while left >= 16:
        low = (rotate(low ^ scramble_low(load64(p)), 27) + high) * 5 + 0x52DCE729ULL
        high = (rotate(high ^ scramble_high(load64(p + 8)), 31) + low) * 5 + 0x38495AB5ULL
        p += 16
        left -= 16
    if left > 8:
        high ^= scramble_high(load_short(p + 8, left - 8))
        left = 8
    low ^= scramble_low(load_short(p, left)) ^ piece.size
    high ^= piece.size
    low += high
    return avalanche(low) + avalanche(high + low)


cdef inline uint64_t hash_of(Slice key) noexcept nogil:
    return murmur3(key, 0)


cdef inline uint64_t checksum_of(Slice data, uint64_t offset) noexcept nogil:
    return murmur3(data, <uint32_t>(0x6C736D6BULL ^ offset))


def hash_key(bytes key not None):
    return hash_of(slice_of(key))


def checksum(data, uint64_t offset=0):
    cdef Pinned pinned = Pinned(data)
    return checksum_of(pinned.memory, offset)
