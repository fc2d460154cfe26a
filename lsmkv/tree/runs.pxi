# The twin of `TableFinder` in tree.py. It also keeps what the other twins need of each table.

cdef struct TableSlot:
    Slice smallest
    uint64_t smallest_head
    Bloom bloom
    PyObject* index  # NULL until the tail has been read
    bint has_ranges


cdef class TableFinder:
    cdef readonly tuple tables
    cdef size_t count
    cdef TableSlot* slots
    cdef Heads limits
    cdef list owners  # of the memory that the slots point to
    cdef bint in_place  # every block can be read straight from a mapping

    def __cinit__(self, tables, *rest, **named):
        cdef size_t i
        self.tables = tuple(tables)
        self.count = len(self.tables)
        self.slots = <TableSlot*>calloc(self.count + 1, sizeof(TableSlot))
        if self.slots == NULL:
            raise MemoryError
        infos = [table.info for table in self.tables]
        cdef bytes bounds = pack_block([info.limit for info in infos], [info.smallest for info in infos])
        cdef Block block = block_over(slice_of(bounds))
        self.owners = [bounds]
        self.limits = Heads()
        self.limits.build(block)
        for i in range(self.count):
            self.slots[i].smallest = entry_of(&block, i)
            self.slots[i].smallest_head = head_of(entry_of(&block, i))
            self.slots[i].has_ranges = infos[i].range_tombstones > 0
        self.in_place = all(
            table.file.mapping is not None and table.info.compression == "none"
            for table in self.tables
        )

    def __init__(self, tables):
        pass

    def __dealloc__(self):
        free(self.slots)

    def locate(self, bytes key not None):
        return self.first_above(slice_of(key))

    def table_for(self, bytes key not None):
        if self.count == 0:
            raise IndexError("the run has no table")
        return self.tables[min(self.first_above(slice_of(key)), self.count - 1)]

    @cython.final
    cdef inline size_t first_above(self, Slice key) noexcept nogil:
        cdef size_t place = self.limits.first_from(key)
        if place < self.count and equal(piece_of(&self.limits.keys, place), key):
            return place + 1
        return place

    @cython.final
    cdef inline TableSlot* slot(self, size_t place) except NULL:
        if self.slots[place].index == NULL:
            self.read_tail(place)
        return &self.slots[place]

    @cython.final
    cdef int read_tail(self, size_t place) except -1:
        tail = self.tables[place].tail
        cdef Index index = <Index?>tail.index
        cdef Pinned array = Pinned(tail.filter.array)
        self.owners += [index, array]
        if tail.filter.bits:
            self.slots[place].bloom = bloom_over(array, tail.filter.bits, tail.filter.hashes)
        self.slots[place].index = <PyObject*>index
        return 0
