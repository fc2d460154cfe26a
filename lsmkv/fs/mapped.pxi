# The count in `MappedReader._note_read`, for the blocks that a twin reads without that class.

cdef extern from *:
    """
    #ifdef _WIN32
    static void start_read_ahead(const uint8_t *mapping, size_t size) {}
    #else
    #include <sys/mman.h>
    static void start_read_ahead(const uint8_t *mapping, size_t size) {
        posix_madvise((void *)mapping, size, POSIX_MADV_NORMAL);
    }
    #endif
    """
    void start_read_ahead(const uint8_t* mapping, size_t size) noexcept nogil

cdef enum:
    SEEK_BYTES = 64 << 10
    IN_ORDER_WEIGHT = 16


cdef inline void note_read(int64_t* reads_left, Slice mapping, size_t size, bint in_order) noexcept nogil:
    """A long block is read a page at a time here, so each page counts."""
    reads_left[0] -= (size // 4096 + 1) * (IN_ORDER_WEIGHT if in_order else 1)
    if reads_left[0] <= 0:
        start_read_ahead(mapping.data, mapping.size)
