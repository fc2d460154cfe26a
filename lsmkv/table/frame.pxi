# The twin of `unframe` in frame.py, for small blocks. zstd and every error go to the plain version.

import lz4.block

cdef object lz4_decompress = lz4.block.decompress

cdef enum:
    FRAME_BYTES = 9
    CODEC_LZ4 = 1
    SMALL_PAYLOAD_BYTES = 1 << 16


cdef inline bint is_frame(Slice data, uint64_t offset) noexcept nogil:
    return data.size >= FRAME_BYTES and load64(data.data + data.size - 8) == checksum_of(
        slice_at(data.data, data.size - 8), offset
    )


def unframe(data, uint64_t offset):
    cdef Pinned pinned = Pinned(data)
    cdef Slice frame = pinned.memory
    cdef size_t size = frame.size - FRAME_BYTES
    prefetch_all(frame.data, min(frame.size, 4096))
    if is_frame(frame, offset):
        if frame.data[size] == 0:
            return data[:size]
        if frame.data[size] == CODEC_LZ4 and size >= 4 and load32(frame.data) < SMALL_PAYLOAD_BYTES:
            try:
                return lz4_decompress(bytes_of(slice_at(frame.data, size)))
            except (lz4.block.LZ4BlockError, ValueError):
                pass
    return PLAIN["unframe"](data, offset)
