# The `Rows` of the compiled build. Rows are copied side by side into large pages, as making and freeing
# three Python objects for each would cost more than all the rest of a batched put.
# An entry that would fill a page, as in a transaction's own memtable, is not copied: the page has its address.

cdef enum:
    PAGE_BYTES = 1 << 18
    LOOK_AHEAD = 8
    MOVES_PER_ROW = 32
    FEW_ROWS = 1 << 13
    MANY_ROWS = 1 << 19  # from few, the rows get room for this many, as to copy them would stop a put
    HUGE_ENTRY_BYTES = PAGE_BYTES

cdef uint32_t NO_ROW_OF_A_KEY = 0xFFFFFFFF  # marks a range delete, so a sort need not visit the entry

cdef struct StoredRow:
    const uint8_t* key  # the entry follows it, or the address of a huge one
    uint32_t key_size, entry_size
    uint32_t older  # the number of the row that it replaced, plus 1
    uint32_t skip  # the same for a row further down that chain, or NO_ROW_OF_A_KEY: see `skip_from`

cdef struct Bucket:
    uint32_t key_hash  # Python's own, which is seeded: no choice of keys can crowd the table
    uint32_t newest  # a number plus 1, so that 0 is an empty bucket


cdef inline Slice key_of_row(const StoredRow* row) noexcept nogil:
    return slice_at(row.key, row.key_size)


cdef inline Slice entry_of_row(const StoredRow* row) noexcept nogil:
    cdef const uint8_t* entry = row.key + row.key_size
    if row.entry_size >= HUGE_ENTRY_BYTES:
        memcpy(&entry, entry, sizeof(entry))
    return slice_at(entry, row.entry_size)


cdef inline bint is_range_delete(Slice entry) noexcept nogil:
    return entry.size and entry.data[0] == RANGE_DELETE


cdef inline uint32_t height_of(uint32_t number) noexcept nogil:
    number = (number ^ number >> 15) * 0x2C1B3C6DU
    return (number ^ number >> 13) * 0x9E3779B1U


cdef inline Bucket* probe(
    Bucket* buckets, size_t capacity, const StoredRow* rows, Slice key, uint32_t key_hash
) noexcept:
    """The bucket that holds `key`, or the empty one that would."""
    cdef size_t mask = 2 * capacity - 1, place = key_hash & mask
    while buckets[place].newest and not (
        buckets[place].key_hash == key_hash and equal(key_of_row(&rows[buckets[place].newest - 1]), key)
    ):
        place = (place + 1) & mask
    return &buckets[place]


cdef class HotHashTable:
    cdef public tuple pieces
    cdef readonly size_t data_bytes, deletes
    cdef list pages
    cdef dict huge  # the huge entries, by the numbers of their rows
    cdef uint8_t* page_free
    cdef size_t page_room
    cdef StoredRow* rows
    cdef size_t total, capacity, row_capacity, distinct
    cdef Bucket* buckets  # twice `capacity`, so at least half are empty
    # To move all buckets to a larger table would stop one put for milliseconds. So each new row moves a
    # few, and until all have moved, a key that is not in the new table is looked for in the old.
    cdef Bucket* old_buckets
    cdef size_t old_capacity, unmoved

    def __cinit__(self):
        self.pages, self.huge, self.pieces = [], {}, ()
        self.reserve(1)

    def __dealloc__(self):
        free_zeros(self.rows, self.row_capacity * sizeof(StoredRow))
        free_zeros(self.buckets, 2 * self.capacity * sizeof(Bucket))
        free_zeros(self.old_buckets, 2 * self.old_capacity * sizeof(Bucket))

    def __len__(self):
        return self.distinct

    @cython.final
    cdef int reserve(self, size_t count) except -1:
        cdef size_t capacity = max(self.capacity, 16)
        if count <= self.capacity:
            return 0
        while capacity < count:
            capacity *= 2
        if capacity > self.row_capacity:
            self.move_rows(capacity if capacity <= FEW_ROWS else max(capacity, MANY_ROWS))
        cdef Bucket* buckets = <Bucket*>take_zeros(2 * capacity * sizeof(Bucket), True)
        if buckets == NULL:
            raise MemoryError
        self.move_buckets(self.unmoved)
        self.old_buckets, self.old_capacity, self.unmoved = self.buckets, self.capacity, 2 * self.capacity
        self.buckets, self.capacity = buckets, capacity
        return 0

    @cython.final
    cdef int move_rows(self, size_t capacity) except -1:
        cdef void* rows = take_zeros(capacity * sizeof(StoredRow), False) if capacity >> 31 == 0 else NULL
        if rows == NULL:
            raise MemoryError
        if self.total:
            memcpy(rows, self.rows, self.total * sizeof(StoredRow))
        free_zeros(self.rows, self.row_capacity * sizeof(StoredRow))
        self.rows, self.row_capacity = <StoredRow*>rows, capacity
        return 0

    @cython.final
    cdef void move_buckets(self, size_t count) noexcept:
        cdef size_t mask = 2 * self.capacity - 1, place
        cdef Bucket old
        for _ in range(min(count, self.unmoved)):
            self.unmoved -= 1
            old = self.old_buckets[self.unmoved]
            if old.newest:
                place = old.key_hash & mask
                while self.buckets[place].newest and not self.have_one_key(self.buckets[place], old):
                    place = (place + 1) & mask
                if not self.buckets[place].newest:  # or else the key has been written since
                    self.buckets[place] = old
        if not self.unmoved:
            free_zeros(self.old_buckets, 2 * self.old_capacity * sizeof(Bucket))
            self.old_buckets = NULL

    @cython.final
    cdef inline bint have_one_key(self, Bucket a, Bucket b) noexcept:
        return a.key_hash == b.key_hash and equal(
            key_of_row(&self.rows[a.newest - 1]), key_of_row(&self.rows[b.newest - 1])
        )

    @cython.final
    cdef inline uint8_t* allocate(self, size_t size) except NULL:
        cdef bytes page
        if size >= self.page_room:
            page = blank_bytes(max(size + 2, min(PAGE_BYTES, 1024 + 64 * self.total)))
            self.pages.append(page)
            self.page_free, self.page_room = inside(page), PyBytes_GET_SIZE(page)
        self.page_free += size
        self.page_room -= size
        return self.page_free - size

    @cython.final
    cdef inline Bucket* bucket_of(self, Slice key, uint32_t key_hash) noexcept:
        return probe(self.buckets, self.capacity, self.rows, key, key_hash)

    @cython.final
    cdef inline uint32_t newest_row(self, const Bucket* bucket, Slice key, uint32_t key_hash) noexcept:
        if bucket.newest or not self.unmoved:
            return bucket.newest
        return probe(self.old_buckets, self.old_capacity, self.rows, key, key_hash).newest

    @cython.final
    cdef inline int expect(self, bytes key) except -1:
        """Ask for the memory of its bucket now, so that the wait overlaps other work."""
        prefetch(&self.buckets[<uint32_t>hash(key) & (2 * self.capacity - 1)])
        return 0

    @cython.final
    cdef inline const StoredRow* visible(self, bytes key, size_t sequence) except? NULL:
        cdef uint32_t key_hash = hash(key)
        cdef size_t number = self.newest_row(self.bucket_of(slice_of(key), key_hash), slice_of(key), key_hash)
        cdef const StoredRow* row
        while number > sequence:
            row = &self.rows[number - 1]
            number = row.skip if row.skip > sequence else row.older
        return &self.rows[number - 1] if number else NULL

    @cython.final
    cdef inline uint32_t skip_from(self, uint32_t older, uint32_t height) noexcept:
        """The nearest row in this chain that is higher, as in a skip list. O(1) on average.

        With it, a snapshot finds its row of a key that was written n times in O(log² n) steps.
        """
        while older and height_of(older) <= height:
            older = self.rows[older - 1].skip
        return older

    def count(self):
        return self.total

    cpdef bint add(self, list keys, list entries) except -1:
        packed_size(keys, entries)
        cdef size_t count = len(keys), i
        cdef bint has_range_delete = False
        self.reserve(self.total + count)
        for i in range(count):
            if i + LOOK_AHEAD < count:
                self.expect(<bytes>keys[i + LOOK_AHEAD])
            self.add_row(slice_of(<bytes>keys[i]), slice_of(<bytes>entries[i]), hash(keys[i]), <bytes>entries[i])
            has_range_delete |= is_range_delete(slice_of(<bytes>entries[i]))
        return has_range_delete

    @cython.final
    cdef inline int add_row(self, Slice key, Slice entry, uint32_t key_hash, bytes owner) except -1:
        """Room for it must have been reserved. `owner` is the entry as an object, or None."""
        cdef Slice stored = entry
        if entry.size >= HUGE_ENTRY_BYTES:
            entry = self.hold(bytes_of(entry) if owner is None else owner)
            stored = slice_at(<const uint8_t*>&entry.data, sizeof(entry.data))
        cdef uint8_t* copy = self.allocate(key.size + stored.size)
        memcpy(copy, key.data, key.size)
        memcpy(copy + key.size, stored.data, stored.size)
        if self.unmoved:
            self.move_buckets(MOVES_PER_ROW)
        cdef Bucket* bucket = self.bucket_of(key, key_hash)
        cdef uint32_t skip = NO_ROW_OF_A_KEY, older = self.newest_row(bucket, key, key_hash)
        if not is_range_delete(entry):
            skip = self.skip_from(older, height_of(self.total + 1))
        self.rows[self.total] = StoredRow(copy, key.size, entry.size, older, skip)
        self.total += 1
        self.data_bytes += key.size + entry.size
        self.deletes += entry.size == 0 or entry.data[0] < EXPIRING
        if not is_range_delete(entry):
            self.distinct += older == 0
            bucket[0] = Bucket(key_hash, self.total)
        return 0

    @cython.final
    cdef Slice hold(self, bytes entry) except *:
        self.huge[self.total] = entry
        return slice_of(entry)

    @cython.final
    cdef inline bytes entry_bytes(self, const StoredRow* row):
        if row.entry_size >= HUGE_ENTRY_BYTES:
            return self.huge[<size_t>(row - self.rows)]
        return bytes_of(entry_of_row(row))

    def get(self, bytes key not None, size_t sequence):
        cdef const StoredRow* row = self.visible(key, sequence)
        if row == NULL:
            return None
        cdef size_t number = row - self.rows
        return number, self.entry_bytes(row)

    def between(self, size_t first, size_t end):
        cdef size_t i
        end = min(end, self.total)
        keys = [bytes_of(key_of_row(&self.rows[i])) for i in range(first, end)]
        return keys, [self.entry_bytes(&self.rows[i]) for i in range(first, end)]

    def sorted_block(self, size_t first, size_t end):
        end = min(end, self.total)
        cdef size_t size = end - min(first, end), count = 0, i
        cdef bytes scratch = blank_bytes(2 * size * sizeof(Slice) + 8)
        cdef Slice* keys = <Slice*>inside(scratch)
        if size > FEW_ROWS:  # take the page faults while other threads can run
            with nogil:
                memset(keys, 0, 2 * size * sizeof(Slice))
        for i in range(first, end):
            if self.rows[i].skip != NO_ROW_OF_A_KEY:
                keys[count], keys[size + count] = key_of_row(&self.rows[i]), entry_of_row(&self.rows[i])
                count += 1
        return sorted_pieces(keys, keys + size, count)
