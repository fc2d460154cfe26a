# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
# cython: binding=False, embedsignature=True, embedsignature.format=clinic
"""The compiled twins, built as one module so that they can inline each other.

Each included file stands beside the Python module that specifies it. A twin holds no policy,
and checks every offset that came from a file.
"""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.ref cimport PyObject
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memchr, memcmp, memcpy, memset

from lsmkv._twins import PLAIN, USED
from lsmkv.errors import CorruptionError

include "_machine.pxi"
include "_forks.pxi"
include "codec/hashing.pxi"
include "codec/keys.pxi"
include "codec/values.pxi"

include "fs/calls.pxi"
include "fs/words.pxi"
include "fs/preallocated.pxi"
include "fs/mapped.pxi"

include "filters/probe.pxi"
include "filters/core.pxi"
include "filters/bloom.pxi"
include "filters/scalable.pxi"
include "filters/counting.pxi"
include "filters/cuckoo.pxi"
include "filters/peeling.pxi"
include "filters/fuse.pxi"

include "table/block.pxi"
include "table/pointers.pxi"
include "table/frame.pxi"
include "table/writer.pxi"
include "table/index.pxi"

include "eviction/uses.pxi"
include "table/counters.pxi"
include "memtable/hash_table.pxi"
include "memtable/memtable.pxi"
include "runs/run.pxi"
include "read/prefix_pruning.pxi"
include "wal/format.pxi"
include "blobs/reader.pxi"
include "blobs/format.pxi"
include "version/version.pxi"
include "read/lookup.pxi"
include "memtable/pieces.pxi"
include "runs/merge.pxi"
include "read/view.pxi"

include "concurrency/status.pxi"
include "concurrency/locks.pxi"
include "concurrency/coordinator.pxi"
include "wal/write_batch.pxi"
include "wal/reader.pxi"
include "wal/writer.pxi"
include "version/version_set.pxi"
include "engine/separation.pxi"
include "engine/writer.pxi"
include "engine/engine.pxi"

include "sharing/sharing.pxi"

include "store/batch.pxi"
include "store/transaction.pxi"
include "store/scan.pxi"
include "store/store.pxi"
include "store/namespace.pxi"
