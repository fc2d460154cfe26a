# Twins of memtable.py.

cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void* container)


def add_versions(dict versions not None, list keys not None, list entries not None, size_t sequence):
    cdef size_t deletes = 0, i
    cdef Slice entry
    packed_size(keys, entries)
    for i in range(<size_t>len(keys)):
        entry = slice_of(<bytes>entries[i])
        if entry.size and entry.data[0] == RANGE_DELETE:
            deletes += 1
            continue
        deletes += is_tombstone(entry)
        version = (sequence + i, entries[i], None)
        PyObject_GC_UnTrack(<void*>version)  # it is in no cycle, so the collector need never look
        older = PyDict_SetDefault(versions, keys[i], version)
        if older != <PyObject*>version:
            version = (version[0], entries[i], <object>older)
            PyObject_GC_UnTrack(<void*>version)
            versions[keys[i]] = version
    return deletes


cdef inline tuple visible(tuple version, size_t sequence):
    while version is not None and <size_t>version[0] >= sequence:
        version = version[2]
    return version


def visible_rows(dict versions not None, list keys, size_t sequence):
    cdef list found_keys = [], found_entries = []
    cdef tuple version
    if keys is None:
        for key, version in versions.items():
            version = visible(version, sequence)
            if version is not None:
                found_keys.append(key)
                found_entries.append(version[1])
        return found_keys, found_entries
    for key in keys:
        version = visible(versions.get(key), sequence)
        if version is not None:
            found_keys.append(key)
            found_entries.append(version[1])
    return found_keys, found_entries
