# The twin of versions.py. Rows are copied side by side into large pages, as making and freeing
# three Python objects for each would cost more than all the rest of a batched put.

cdef enum:
    PAGE_BYTES = 1 << 18
    LOOK_AHEAD = 8

cdef struct VersionRow:
    const uint8_t* key  # the entry follows it
    uint32_t key_size, entry_size
    uint32_t older  # the number of the version that it replaced, plus 1

cdef struct Bucket:
    uint32_t key_hash  # Python's own, which is seeded: no choice of keys can crowd the table
    uint32_t newest  # a number plus 1, so that 0 is an empty bucket


cdef inline Slice key_of_version(const VersionRow* row) noexcept nogil:
    return slice_at(row.key, row.key_size)


cdef inline Slice entry_of_version(const VersionRow* row) noexcept nogil:
    return slice_at(row.key + row.key_size, row.entry_size)


cdef inline bint is_range_delete(Slice entry) noexcept nogil:
    return entry.size and entry.data[0] == RANGE_DELETE


@cython.final
cdef class Versions:
    cdef list pages
    cdef uint8_t* page_free
    cdef size_t page_room
    cdef VersionRow* rows
    cdef size_t count, capacity, distinct
    cdef Bucket* buckets  # twice `capacity`, so at least half are empty

    def __cinit__(self):
        self.pages = []
        self.reserve(1)

    def __dealloc__(self):
        free(self.rows)
        free(self.buckets)

    def __len__(self):
        return self.distinct

    cdef int reserve(self, size_t count) except -1:
        cdef size_t capacity = max(self.capacity, 16), mask, place, i
        if count <= self.capacity:
            return 0
        while capacity < count:
            capacity *= 2
        cdef void* rows = realloc(self.rows, capacity * sizeof(VersionRow)) if count >> 31 == 0 else NULL
        if rows == NULL:
            raise MemoryError
        self.rows = <VersionRow*>rows
        cdef Bucket* buckets = <Bucket*>calloc(2 * capacity, sizeof(Bucket))
        if buckets == NULL:
            raise MemoryError
        mask = 2 * capacity - 1
        for i in range(2 * self.capacity):
            if self.buckets[i].newest:
                place = self.buckets[i].key_hash & mask
                while buckets[place].newest:
                    place = (place + 1) & mask
                buckets[place] = self.buckets[i]
        free(self.buckets)
        self.buckets, self.capacity = buckets, capacity
        return 0

    cdef inline uint8_t* allocate(self, size_t size) except NULL:
        cdef bytes page
        if size >= self.page_room:
            page = blank_bytes(max(size + 2, min(PAGE_BYTES, 1024 + 64 * self.count)))
            self.pages.append(page)
            self.page_free, self.page_room = inside(page), PyBytes_GET_SIZE(page)
        self.page_free += size
        self.page_room -= size
        return self.page_free - size

    cdef inline Bucket* bucket_of(self, Slice key, uint32_t key_hash) noexcept:
        """The bucket that holds `key`, or the empty one that would."""
        cdef size_t mask = 2 * self.capacity - 1, place = key_hash & mask
        cdef Bucket* bucket = &self.buckets[place]
        while bucket.newest and not (
            bucket.key_hash == key_hash and equal(key_of_version(&self.rows[bucket.newest - 1]), key)
        ):
            place = (place + 1) & mask
            bucket = &self.buckets[place]
        return bucket

    cdef inline const VersionRow* visible(self, bytes key, size_t sequence) except? NULL:
        cdef size_t number = self.bucket_of(slice_of(key), hash(key)).newest
        while number > sequence:
            number = self.rows[number - 1].older
        return &self.rows[number - 1] if number else NULL

    cpdef add(self, list keys, list entries):
        packed_size(keys, entries)
        cdef size_t count = len(keys), deletes = 0, i
        cdef Slice key, entry
        cdef uint8_t* copy
        cdef Bucket* bucket
        cdef uint32_t key_hash
        self.reserve(self.count + count)
        for i in range(count):
            if i + LOOK_AHEAD < count:
                prefetch(&self.buckets[<uint32_t>hash(keys[i + LOOK_AHEAD]) & (2 * self.capacity - 1)])
            key, entry, key_hash = slice_of(<bytes>keys[i]), slice_of(<bytes>entries[i]), hash(keys[i])
            copy = self.allocate(key.size + entry.size)
            memcpy(copy, key.data, key.size)
            memcpy(copy + key.size, entry.data, entry.size)
            bucket = self.bucket_of(key, key_hash)
            self.rows[self.count] = VersionRow(copy, key.size, entry.size, bucket.newest)
            self.count += 1
            deletes += is_range_delete(entry) or is_tombstone(entry)
            if not is_range_delete(entry):
                self.distinct += bucket.newest == 0
                bucket[0] = Bucket(key_hash, self.count)
        return deletes

    def get(self, bytes key not None, size_t sequence):
        cdef const VersionRow* row = self.visible(key, sequence)
        if row == NULL:
            return None
        cdef size_t number = row - self.rows
        return number, bytes_of(entry_of_version(row))

    def journal(self, size_t first, size_t end):
        cdef size_t number
        return [bytes_of(key_of_version(&self.rows[number])) for number in range(first, min(end, self.count))]

    def block(self, list keys not None, size_t sequence):
        cdef size_t wanted = len(keys), count = 0, size = 4, at, i
        cdef bytes scratch = blank_bytes(wanted * sizeof(VersionRow) + 8)
        cdef VersionRow* found = <VersionRow*>inside(scratch)
        cdef const VersionRow* row
        for i in range(wanted):
            row = self.visible(<bytes?>keys[i], sequence)
            if row != NULL:
                found[count] = row[0]
                size += 8 + <size_t>row.key_size + row.entry_size
                count += 1
        cdef bytes block = blank_block(size)
        at = 8 * count + 4
        for i in range(count):
            at = put_piece(inside(block), i, at, key_of_version(&found[i]))
        for i in range(count):
            at = put_piece(inside(block), count + i, at, entry_of_version(&found[i]))
        store32(inside(block) + 8 * count, at)
        return block

    def sorted_block(self, size_t sequence):
        cdef size_t end = min(sequence, self.count), count = 0, i
        cdef bytes scratch = blank_bytes(2 * end * sizeof(Slice) + 8)
        cdef Slice* keys = <Slice*>inside(scratch)
        for i in range(end):
            if not is_range_delete(entry_of_version(&self.rows[i])):
                keys[count], keys[end + count] = key_of_version(&self.rows[i]), entry_of_version(&self.rows[i])
                count += 1
        return sorted_pieces(keys, keys + end, count)
