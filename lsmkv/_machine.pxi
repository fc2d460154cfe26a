# What the twins need of the machine: unaligned words in a fixed byte order, and borrowed memory.

cdef extern from *:
    """
    #include <stdint.h>
    #include <string.h>
    #if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    #define LITTLE32(x) __builtin_bswap32(x)
    #define LITTLE64(x) __builtin_bswap64(x)
    #else
    #define LITTLE32(x) (x)
    #define LITTLE64(x) (x)
    #endif
    static inline uint32_t load32(const uint8_t *p) { uint32_t x; memcpy(&x, p, 4); return LITTLE32(x); }
    static inline uint64_t load64(const uint8_t *p) { uint64_t x; memcpy(&x, p, 8); return LITTLE64(x); }
    static inline void store32(uint8_t *p, uint32_t x) { x = LITTLE32(x); memcpy(p, &x, 4); }
    static inline void store64(uint8_t *p, uint64_t x) { x = LITTLE64(x); memcpy(p, &x, 8); }
    static inline uint64_t high_product(uint64_t a, uint64_t b) {
        return (uint64_t)(((unsigned __int128)a * b) >> 64);
    }
    """
    uint32_t load32(const uint8_t* p) noexcept nogil
    uint64_t load64(const uint8_t* p) noexcept nogil
    void store32(uint8_t* p, uint32_t x) noexcept nogil
    void store64(uint8_t* p, uint64_t x) noexcept nogil
    uint64_t high_product(uint64_t a, uint64_t b) noexcept nogil
    uint64_t swap_bytes "__builtin_bswap64" (uint64_t x) noexcept nogil
    void prefetch "__builtin_prefetch" (const void* p) noexcept nogil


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
