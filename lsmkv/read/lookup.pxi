# The twins of lookup.py, with `SSTable.get` and `Counters.note` inside them.

import time

cdef bytes TOMBSTONE_ENTRY = b"\x00"


def find(HotVersion version not None, bytes key not None, now=None):
    return live_entry(version, key, now)


cdef inline bytes live_entry(HotVersion version, bytes key, now):
    cdef bytes entry = ask_memtables(version, key)
    if entry is None:
        entry = <bytes>ask_runs(version, key, NULL)
    return if_live(version, key, entry, now)


cdef inline bytes if_live(HotVersion version, bytes key, bytes entry, now):
    if entry is None or is_dead_at(slice_of(entry), now):
        return None
    count_use(version, key)
    return entry


cdef inline int count_use(HotVersion version, bytes key) except -1:
    cdef HotUseCounts uses = (<HotCounters?>version.counters).uses
    return 0 if uses is None else uses.add_use(key)


cdef inline object live_entry_in_place(HotVersion version, bytes key, now, Slice* entry):
    """`live_entry` with no copy. The result is what keeps `entry` in memory, or None."""
    owner = ask_memtables(version, key)
    if owner is None:
        owner = ask_runs(version, key, entry)
    if type(owner) is bytes:
        entry[0] = slice_of(<bytes>owner)
    if owner is None or is_dead_at(entry[0], now):
        return None
    count_use(version, key)
    return owner


def find_in_place(HotVersion version not None, bytes key not None, now=None):
    cdef Slice entry
    owner = live_entry_in_place(version, key, now, &entry)
    if owner is None or type(owner) is bytes:
        return owner
    cdef size_t first = entry.data - (<Pinned>owner).memory.data
    return memoryview(<object>(<Pinned>owner).view.obj)[first : first + entry.size]


cdef inline bint is_dead_at(Slice entry, now) except -1:
    """It reads the clock only for an entry that has a deadline."""
    if is_expiring(entry):
        return is_dead(entry, time.time() if now is None else now)
    return is_tombstone(entry)


cdef inline bytes ask_memtables(HotVersion version, bytes key):
    cdef bytes entry
    for memtable in <tuple?>version.memtables:
        entry = (<HotMemtable?>memtable).entry_of(key)
        if entry is not None:
            return TOMBSTONE_ENTRY if is_range_delete(slice_of(entry)) else entry
    return None


# A lookup in the runs stops before each block that it must read, so that `get_many` can let several
# wait for their memory at once.

cdef struct Search:
    uint64_t key_hash
    size_t depth  # how many runs have been asked
    TableSlot* slot  # of the table that it stands at, or NULL at the end
    size_t number  # of the block to read there, or NO_BLOCK if the filter has said no

cdef size_t NO_BLOCK = <size_t>-1


cdef inline object ask_runs(HotVersion version, bytes key, Slice* in_place):
    """With `in_place`, an entry of a table is put there, and the result is what pins it."""
    cdef Search search = Search(hash_of(slice_of(key)), 0, NULL, 0)
    find_next_table(version, key, &search, WHOLE_BLOCK_BYTES)
    return None if search.slot == NULL else finish_search(version, key, &search, in_place)


cdef inline int find_next_table(HotVersion version, bytes whole_key, Search* search, size_t ahead_bytes) except -1:
    """Go on to a table that may have the key or a range tombstone, and ask for the start of the block."""
    cdef Slice key = slice_of(whole_key)
    cdef HotCounters counters = <HotCounters?>version.counters
    cdef tuple runs = <tuple?>version.runs
    cdef TableFinder run
    cdef TableSlot* slot
    cdef size_t place
    search.slot, search.number = NULL, NO_BLOCK
    while search.slot == NULL and search.depth < <size_t>len(runs):
        run = <TableFinder?>runs[search.depth]
        search.depth += 1
        place = run.first_above(key)
        slot = &run.slots[place]
        if place == run.count or compare_by_head(head_of(key), key, slot.smallest_head, slot.smallest) < 0:
            continue
        slot = run.slot(place)
        counters.filter_checks += slot.has_filter
        if filter_passes(slot, whole_key, search.key_hash):
            search.slot, search.number = slot, (<Index>slot.index).heads.first_from(key)
            (<Index>slot.index).expect(search.number, ahead_bytes)
        else:
            counters.filter_skips += 1
            search.slot = slot if slot.has_ranges else NULL
    return 0


cdef object finish_search(HotVersion version, bytes key, Search* search, Slice* in_place):
    cdef HotCounters counters = <HotCounters?>version.counters
    while search.slot != NULL:
        if search.number != NO_BLOCK:
            entry = ask_table(<Index>search.slot.index, search.number, slice_of(key), counters, in_place)
            if entry is not None:
                return entry
            counters.false_positives += search.slot.has_filter
        if search.slot.has_ranges and version.runs[search.depth - 1].table_for(key).tail.ranges.covers(key):
            return TOMBSTONE_ENTRY
        find_next_table(version, key, search, WHOLE_BLOCK_BYTES)
    return None


cdef inline object ask_table(Index index, size_t number, Slice key, HotCounters counters, Slice* in_place):
    cdef Block block
    cdef Slice entry
    if index.count == 0:
        return None
    counters.block_reads += 1
    owner = index.any_block(min(number, index.count - 1), &block)
    if not find_in_block(&block, key, &entry):
        return None
    if in_place == NULL:
        return bytes_of(entry)
    in_place[0] = entry
    return index.pinned_mapping if owner is None else owner


cdef list live_entries(HotVersion version, list keys, now):
    """`live_entry` for up to LOOK_AHEAD keys, each step for all of them before the next."""
    cdef Search[LOOK_AHEAD] searches
    cdef Py_ssize_t i
    for key in keys:
        version.memtable.rows.expect(<bytes?>key)
    cdef list entries = [ask_memtables(version, <bytes>key) for key in keys]
    for i in range(len(keys)):
        if entries[i] is None:
            searches[i] = Search(hash_of(slice_of(<bytes>keys[i])), 0, NULL, 0)
            find_next_table(version, <bytes>keys[i], &searches[i], KEYS_BYTES)
    for i in range(len(keys)):
        entry = finish_search(version, <bytes>keys[i], &searches[i], NULL) if entries[i] is None else entries[i]
        entries[i] = if_live(version, <bytes>keys[i], <bytes>entry, now)
    return entries
