# The hot parts of reader.py: an uncompressed value in a mapped file or in a log. The first read of a
# long mapped one, which the system is asked to fetch at once, and every error go to the plain version.

cdef enum:
    SLOT_BYTES = 512
    BLOB_HEAD_BYTES = RECORD_HEAD_BYTES + 6
    SHORT_BLOB_BYTES = 16 << 10
    MOST_COPIED_BYTES = 1 << 20


cdef inline bint is_sound_blob(Slice record, const uint8_t* pointer) noexcept:
    if record.data[12] != BLOB or load32(record.data + 8) != record.size - RECORD_HEAD_BYTES:
        return False
    cdef uint64_t seed = seed_of(load64(pointer) // 2, load32(pointer + 8))
    return load64(record.data) == checksum_of(slice_at(record.data + 8, record.size - 8), seed)


cdef inline bint value_in_blob(Slice record, const uint8_t* pointer, Slice* value) noexcept:
    """For a record of at least SLOT_BYTES, which is more than any head."""
    cdef size_t head = BLOB_HEAD_BYTES + record.data[18]
    value[0] = slice_at(record.data + head, record.size - head)
    if load64(record.data) != load64(pointer + 16) or record.data[17] != 0:
        return False
    return load32(record.data + 13) == value.size and value.data[0] >= VALUE_BYTES


cdef class HotBlobFile:
    cdef public bytearray _checked
    cdef Pinned pinned
    cdef int64_t single_reads_left

    @property
    def _mapping(self):
        return None if self.pinned is None else <object>self.pinned.view.obj

    @_mapping.setter
    def _mapping(self, mapping):
        if mapping is not None:
            self.pinned = Pinned(mapping)
            self.single_reads_left = single_reads_for(self.pinned.memory.size)

    @cython.final
    cdef inline bint read_in_place(self, const uint8_t* pointer, Slice* value) noexcept:
        cdef size_t start = load32(pointer + 8), size = load32(pointer + 12), slot = start // SLOT_BYTES
        if self.pinned is None or size < SLOT_BYTES or <uint64_t>start + size > self.pinned.memory.size:
            return False
        if self._checked is None or slot // 8 >= <size_t>len(self._checked):
            return False
        cdef Slice record = slice_at(self.pinned.memory.data + start, size)
        cdef uint8_t* checked = <uint8_t*><char*>self._checked + slot // 8
        if not checked[0] >> slot % 8 & 1:
            if size > SHORT_BLOB_BYTES:
                return False
            if self.single_reads_left > 0:
                note_read(&self.single_reads_left, self.pinned.memory, size, False)
            if not is_sound_blob(record, pointer):
                return False
            checked[0] |= 1 << slot % 8
        return value_in_blob(record, pointer, value)

    @cython.final
    cdef inline bytes read_a_copy(self, const uint8_t* pointer, Slice* value):
        """For a memtable's log, which is not mapped. Returns what `value` lies in, or None."""
        cdef size_t size = load32(pointer + 12)
        cdef int fd = getattr((<object>self).file, "fd", -1)
        if fd < 0 or not SLOT_BYTES <= size <= MOST_COPIED_BYTES:
            return None
        cdef bytes copy = blank_bytes(size)
        cdef uint8_t* out = inside(copy)
        cdef int64_t count
        with nogil:
            count = read_at(fd, out, size, load32(pointer + 8))
        if count != <int64_t>size or not is_sound_blob(slice_at(out, size), pointer):
            return None
        return copy if value_in_blob(slice_at(out, size), pointer, value) else None


cdef class HotBlobs:
    cdef public dict files
    cdef public object _memtables

    @cython.final
    cdef inline object log_reader(self, uint64_t file):
        for memtable in self._memtables:
            if 2 * (<HotMemtable?>memtable).number == file:
                return memtable.blobs.reader
        return None

    @cython.final
    cdef object decoded(self, Slice entry, serializer):
        """`decode_value` of `value`, for an entry that is a pointer."""
        cdef Slice value
        cdef const uint8_t* pointer = fields_of(entry)
        file = (<dict?>self.files).get(load64(pointer))
        if file is not None and (<HotBlobFile?>file).read_in_place(pointer, &value):
            return value_from(value, serializer)
        log = self.log_reader(load64(pointer))
        copy = None if log is None else (<HotBlobFile?>log).read_a_copy(pointer, &value)
        if copy is not None:
            return value_from(value, serializer)
        cdef Pinned pinned = Pinned((<object>self).value(bytes_of(entry)))
        return value_from(pinned.memory, serializer)


cdef inline object decoded(Slice entry, HotBlobs blobs, serializer):
    if not is_pointer(entry) or blobs is None:
        return value_from(entry, serializer)
    return blobs.decoded(entry, serializer)
