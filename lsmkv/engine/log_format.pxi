# The twin of `batch_record` in log_format.py.

cpdef bytes batch_record(list keys, list entries, uint64_t number, uint64_t offset):
    cdef size_t size = packed_size(keys, entries)
    cdef bytes record = blank_bytes(13 + size)
    cdef uint8_t* out = inside(record)
    store32(out + 8, size)
    out[12] = 1
    pack_into(out + 13, keys, entries)
    store64(out, checksum_of(slice_at(out + 8, 5 + size), offset + number * 0x9E3779B1ULL))
    return record
