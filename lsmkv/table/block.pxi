# Twins of block.py.

cdef struct Block:
    const uint8_t* data
    size_t size
    size_t count


cdef inline uint64_t head_of(Slice key) noexcept nogil:
    """The first 8 bytes as a number. Where two heads differ, they order the keys."""
    return swap_bytes(load64(key.data) if key.size >= 8 else load_short(key.data, key.size))


cdef inline int compare(Slice a, Slice b) noexcept nogil:
    cdef int order = memcmp(a.data, b.data, a.size if a.size < b.size else b.size)
    return order if order else (a.size > b.size) - (a.size < b.size)


cdef inline bint equal(Slice a, Slice b) noexcept nogil:
    return a.size == b.size and memcmp(a.data, b.data, a.size) == 0


cdef inline int compare_by_head(uint64_t a_head, Slice a, uint64_t b_head, Slice b) noexcept nogil:
    if a_head != b_head:
        return -1 if a_head < b_head else 1
    return compare(a, b)


cdef inline Block block_over(Slice memory) noexcept nogil:
    """A block with no rows, unless the offsets lie inside `memory`."""
    cdef Block block
    cdef size_t first = load32(memory.data) if memory.size >= 4 else 0
    block.data, block.size = memory.data, memory.size
    block.count = first >> 3 if first <= memory.size and first & 7 == 4 else 0
    return block


cdef inline Slice piece_of(const Block* block, size_t piece) noexcept nogil:
    # Checked at each use: a mapped file can change after it was verified.
    cdef size_t start = load32(block.data + 4 * piece), end = load32(block.data + 4 * piece + 4)
    if start > end or end > block.size:
        return slice_at(block.data, 0)
    return slice_at(block.data + start, end - start)


cdef inline Slice entry_of(const Block* block, size_t row) noexcept nogil:
    return piece_of(block, block.count + row)


cdef bint is_block(Slice memory) noexcept nogil:
    cdef size_t first = load32(memory.data) if memory.size >= 4 else 0, i
    cdef bint falls = False
    if first > memory.size or first & 7 != 4:
        return False
    for i in range(first // 4 - 1):
        falls |= load32(memory.data + 4 * i) > load32(memory.data + 4 * i + 4)
    return not falls and load32(memory.data + first - 4) == memory.size


cdef Block checked_block(Slice memory) except *:
    if not is_block(memory):
        raise CorruptionError("malformed block")
    return block_over(memory)


cdef inline size_t first_row_from(const Block* block, Slice key) noexcept nogil:
    cdef size_t low = 0, high = block.count, middle
    cdef uint64_t head = head_of(key)
    cdef Slice other
    while low < high:
        middle = (low + high) >> 1
        other = piece_of(block, middle)
        if compare_by_head(head_of(other), other, head, key) < 0:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline bint find_in_block(const Block* block, Slice key, Slice* entry) noexcept nogil:
    cdef size_t row = first_row_from(block, key)
    if row == block.count:
        return False
    entry[0] = entry_of(block, row)
    prefetch(entry.data)
    return equal(piece_of(block, row), key)


cdef size_t packed_size(list keys, list entries) except 0:
    cdef size_t size = 4, i
    if keys is None or entries is None or len(keys) != len(entries):
        raise ValueError("each key needs one entry")
    for i in range(<size_t>len(keys)):
        if type(keys[i]) is not bytes or type(entries[i]) is not bytes:
            raise TypeError("keys and entries are bytes")
        size += 8 + PyBytes_GET_SIZE(keys[i]) + PyBytes_GET_SIZE(entries[i])
    if size >> 32:
        raise OverflowError("a block is under 4 GiB")
    return size


cdef inline bytes blank_block(size_t size):
    if size >> 32:
        raise OverflowError("a block is under 4 GiB")
    return blank_bytes(size)


cdef inline size_t put_piece(uint8_t* block, size_t piece, size_t at, Slice data) noexcept nogil:
    store32(block + 4 * piece, at)
    memcpy(block + at, data.data, data.size)
    return at + data.size


cdef void pack_into(uint8_t* block, list keys, list entries) noexcept:
    """Fill the `packed_size` bytes at `block`."""
    cdef size_t count = len(keys), at = 8 * count + 4, i
    for i in range(count):
        at = put_piece(block, i, at, slice_of(<bytes>keys[i]))
    for i in range(count):
        at = put_piece(block, count + i, at, slice_of(<bytes>entries[i]))
    store32(block + 8 * count, at)


cpdef bytes pack_block(list keys, list entries):
    cdef bytes block = blank_bytes(packed_size(keys, entries))
    pack_into(inside(block), keys, entries)
    return block


def check_block(block):
    cdef Pinned pinned = Pinned(block)
    checked_block(pinned.memory)


def unpack_block(block):
    cdef Pinned pinned = Pinned(block)
    cdef Block rows = checked_block(pinned.memory)
    cdef size_t i
    keys = [bytes_of(piece_of(&rows, i)) for i in range(rows.count)]
    return keys, [bytes_of(entry_of(&rows, i)) for i in range(rows.count)]


def search_block(block, bytes key not None):
    cdef Pinned pinned = Pinned(block)
    cdef Block rows = block_over(pinned.memory)
    cdef Slice entry
    return bytes_of(entry) if find_in_block(&rows, slice_of(key), &entry) else None


cdef inline size_t shared_length(Slice a, Slice b) noexcept nogil:
    cdef size_t length = 0
    while length < a.size and length < b.size and a.data[length] == b.data[length]:
        length += 1
    return length


cdef inline uint64_t head_after(Slice key, size_t shared) noexcept nogil:
    """The head of what follows a prefix that all the keys in question share."""
    return head_of(slice_at(key.data + shared, key.size - shared)) if shared < key.size else 0


cdef struct Ranked:
    uint64_t head
    size_t row


cdef void merge_sort(Ranked* rows, Ranked* spare, size_t count, const Slice* keys) noexcept nogil:
    """Stable. `rows` and `spare` start out equal, and `rows` ends up sorted."""
    cdef size_t half = count >> 1, left = 0, right = half, i
    cdef bint from_right
    if count < 2:
        return
    merge_sort(spare, rows, half, keys)
    merge_sort(spare + half, rows + half, count - half, keys)
    for i in range(count):
        if left == half or right == count:
            from_right = left == half
        else:
            from_right = compare(keys[spare[right].row], keys[spare[left].row]) < 0
        rows[i] = spare[right if from_right else left]
        right += from_right
        left += not from_right


cdef void radix_sort(Ranked* rows, Ranked* spare, size_t count) noexcept nogil:
    """Stable, by the heads alone. Both arrays end up sorted."""
    cdef size_t[256] places
    cdef size_t place, i
    cdef int shift
    for shift in range(0, 64, 8):
        memset(places, 0, sizeof(places))
        for i in range(count):
            places[rows[i].head >> shift & 255] += 1
        place = 0
        for i in range(256):
            place, places[i] = place + places[i], place
        for i in range(count):
            place = rows[i].head >> shift & 255
            spare[places[place]] = rows[i]
            places[place] += 1
        rows, spare = spare, rows
    memcpy(spare, rows, count * sizeof(Ranked))


cdef size_t rank_rows(Ranked* ranked, size_t count, const Slice* keys) noexcept nogil:
    """Sort, keep the last of equal keys, and return how many are left."""
    cdef size_t shared = keys[0].size if count else 0, kept = 0, first = 0, i
    cdef bint rises = True
    for i in range(count):
        shared = shared_length(slice_at(keys[0].data, shared), keys[i])
    for i in range(count):
        ranked[i].head, ranked[i].row = head_after(keys[i], shared), i
        rises &= i == 0 or ranked[i - 1].head <= ranked[i].head
    if rises:
        memcpy(ranked + count, ranked, count * sizeof(Ranked))
    else:
        radix_sort(ranked, ranked + count, count)
    for i in range(1, count + 1):  # then each stretch of equal heads, by the whole keys
        if i == count or ranked[i].head != ranked[first].head:
            merge_sort(ranked + first, ranked + count + first, i - first, keys)
            first = i
    for i in range(count):
        if i + 1 == count or compare_by_head(
            ranked[i].head, keys[ranked[i].row], ranked[i + 1].head, keys[ranked[i + 1].row]
        ):
            ranked[kept] = ranked[i]
            kept += 1
    return kept


cdef bytes sorted_pieces(const Slice* keys, const Slice* entries, size_t count):
    cdef bytes scratch = blank_bytes(2 * count * sizeof(Ranked) + 8)
    cdef Ranked* ranked = <Ranked*>inside(scratch)
    cdef size_t kept, size = 4, at, side, i
    cdef const Slice* pieces
    with nogil:
        kept = rank_rows(ranked, count, keys)
        for i in range(kept):
            size += 8 + keys[ranked[i].row].size + entries[ranked[i].row].size
    cdef bytes block = blank_block(size)
    cdef uint8_t* out = inside(block)
    with nogil:
        at = 8 * kept + 4
        for side in range(2):
            pieces = entries if side else keys
            for i in range(kept):
                if i + 32 < kept:
                    prefetch(&pieces[ranked[i + 32].row])
                    prefetch(pieces[ranked[i + 16].row].data)
                    prefetch(pieces[ranked[i + 16].row].data + 64 * side)
                at = put_piece(out, side * kept + i, at, pieces[ranked[i].row])
        store32(out + 8 * kept, at)
    return block


def sort_rows(list keys, list entries):
    # The caller must leave both lists alone during the call: their bytes are read without the GIL.
    packed_size(keys, entries)
    cdef size_t count = len(keys), i
    cdef bytes scratch = blank_bytes(2 * count * sizeof(Slice) + 8)
    cdef Slice* pieces = <Slice*>inside(scratch)
    for i in range(count):
        pieces[i], pieces[count + i] = slice_of(<bytes>keys[i]), slice_of(<bytes>entries[i])
    return sorted_pieces(pieces, pieces + count, count)
