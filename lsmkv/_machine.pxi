# What the twins need of the machine: unaligned words in a fixed byte order, and borrowed memory.

cdef extern from *:
    """
    #include <stdint.h>
    #include <string.h>

    /* GCC and Clang have an instruction or two for each of these. Any other compiler gets standard
       C, and so does a build with -DLSMKV_STANDARD_C, which is how that is tested. */
    #if defined(__GNUC__) && defined(__SIZEOF_INT128__) && !defined(LSMKV_STANDARD_C)
    #define swap_bytes __builtin_bswap64
    #define leading_zeros __builtin_clzll
    static inline void prefetch(const void *p) {
        __builtin_prefetch(p);
        __asm__ volatile("");  /* or GCC finds that a function of prefetches does nothing, and drops it */
    }
    static inline uint64_t high_product(uint64_t a, uint64_t b) {
        return (uint64_t)(((unsigned __int128)a * b) >> 64);
    }
    #else
    static inline uint64_t swap_bytes(uint64_t x) {
        x = (x & 0x00FF00FF00FF00FFULL) << 8 | (x >> 8 & 0x00FF00FF00FF00FFULL);
        x = (x & 0x0000FFFF0000FFFFULL) << 16 | (x >> 16 & 0x0000FFFF0000FFFFULL);
        return x << 32 | x >> 32;
    }
    static inline int leading_zeros(uint64_t x) {  /* of a word that is not 0 */
        int count = 0, step;
        for (step = 32; step; step /= 2)
            if (!(x >> (64 - step))) { count += step; x <<= step; }
        return count;
    }
    static inline void prefetch(const void *p) { (void)p; }
    static inline uint64_t high_product(uint64_t a, uint64_t b) {  /* long multiplication, by halves */
        uint64_t a_low = (uint32_t)a, a_high = a >> 32, b_low = (uint32_t)b, b_high = b >> 32;
        uint64_t first = a_high * b_low + (a_low * b_low >> 32);
        uint64_t second = a_low * b_high + (uint32_t)first;
        return a_high * b_high + (first >> 32) + (second >> 32);
    }
    #endif

    #if defined(_WIN32) || (defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
    #define LITTLE32(x) (x)
    #define LITTLE64(x) (x)
    #elif defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    #define LITTLE32(x) ((uint32_t)(swap_bytes(x) >> 32))
    #define LITTLE64(x) swap_bytes(x)
    #else
    #error "The byte order is unknown, and a guess would write files that nothing else can read."
    #endif
    static inline uint32_t load32(const uint8_t *p) { uint32_t x; memcpy(&x, p, 4); return LITTLE32(x); }
    static inline uint64_t load64(const uint8_t *p) { uint64_t x; memcpy(&x, p, 8); return LITTLE64(x); }
    static inline void store32(uint8_t *p, uint32_t x) { x = LITTLE32(x); memcpy(p, &x, 4); }
    static inline void store64(uint8_t *p, uint64_t x) { x = LITTLE64(x); memcpy(p, &x, 8); }

    /* Zeroed memory. Its pages are found as they are used or, at far less cost for each, all now. */
    #include <stdlib.h>
    #ifdef _WIN32
    #define take_zeros(size, now) calloc(size, 1)
    #define free_zeros(p, size) free(p)
    #else
    #include <sys/mman.h>
    #ifndef MAP_POPULATE
    #define MAP_POPULATE 0
    #endif
    static void *take_zeros(size_t size, int now) {
        void *p;
        if (size < 1 << 18) return calloc(size, 1);
        p = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | (now ? MAP_POPULATE : 0), -1, 0);
        return p == MAP_FAILED ? NULL : p;
    }
    static void free_zeros(void *p, size_t size) {
        if (size < 1 << 18) free(p); else if (p) munmap(p, size);
    }
    #endif
    """
    void* take_zeros(size_t size, bint now) noexcept nogil
    void free_zeros(void* p, size_t size) noexcept nogil
    uint32_t load32(const uint8_t* p) noexcept nogil
    uint64_t load64(const uint8_t* p) noexcept nogil
    void store32(uint8_t* p, uint32_t x) noexcept nogil
    void store64(uint8_t* p, uint64_t x) noexcept nogil
    uint64_t high_product(uint64_t a, uint64_t b) noexcept nogil
    uint64_t swap_bytes(uint64_t x) noexcept nogil
    int leading_zeros(uint64_t x) noexcept nogil
    void prefetch(const void* p) noexcept nogil


cdef inline void prefetch_all(const uint8_t* start, size_t size) noexcept nogil:
    cdef size_t line
    for line in range(size // 64 + 1):
        prefetch(start + 64 * line)


cdef struct Slice:
    const uint8_t* data
    size_t size


cdef inline Slice slice_at(const uint8_t* data, size_t size) noexcept nogil:
    cdef Slice result
    result.data = data
    result.size = size
    return result


cdef inline Slice slice_of(bytes data) noexcept:
    """Borrow the memory of `data`, which must not be None."""
    return slice_at(<const uint8_t*>PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data))


cdef inline bytes bytes_of(Slice piece):
    return PyBytes_FromStringAndSize(<const char*>piece.data, piece.size)


cdef inline bytes blank_bytes(size_t size):
    return PyBytes_FromStringAndSize(NULL, size)


cdef inline uint8_t* inside(bytes blank) noexcept:
    """Where to fill in the result of `blank_bytes`."""
    return <uint8_t*>PyBytes_AS_STRING(blank)


cdef inline bytes tagged(uint8_t tag, Slice payload):
    cdef bytes result = blank_bytes(payload.size + 1)
    inside(result)[0] = tag
    memcpy(inside(result) + 1, payload.data, payload.size)
    return result


@cython.final
@cython.no_gc
cdef class Pinned:
    """Keeps the memory of any buffer in place for as long as this object lives."""

    cdef Py_buffer view
    cdef Slice memory

    def __cinit__(self, buffer, bint writable=False):
        PyObject_GetBuffer(buffer, &self.view, PyBUF_WRITABLE if writable else PyBUF_SIMPLE)
        self.memory = slice_at(<const uint8_t*>self.view.buf, self.view.len)

    def __dealloc__(self):
        PyBuffer_Release(&self.view)
