"""Decides when a memtable is flushed for its deletes.

They take little room in it, yet until it is flushed they free none, and scans step over them. So
each counts for what it hides: an entry, or more if that is large. No data block is read to tell.
"""

from lsmkv.codec.entries import TOMBSTONE
from lsmkv.codec.keys import AFTER_ALL, BEFORE_ALL, just_after
from lsmkv.tree.runs import bytes_between, entries_between
from lsmkv.tree.view import State, View

DELETES_TO_FLUSH = 4096
BYTES_PER_DELETE = 8 << 10  # so deletes that free 32 MiB are flushed, however few they are


def weight_of_ranges(state: State, spans: list[tuple[bytes, bytes]]) -> int:
    """How many deletes these range deletes count for."""
    if not spans:
        return 0
    # What lies in a memtable is not known without sorting it. Only a huge batch makes that matter.
    if any(m.published[2] >= DELETES_TO_FLUSH * BYTES_PER_DELETE for m in state.memtables):
        return DELETES_TO_FLUSH
    if (BEFORE_ALL, AFTER_ALL) in spans and state.memtables[0].published[0] >= DELETES_TO_FLUSH:
        return DELETES_TO_FLUSH  # `clear`, which hides all of it
    runs = View(state).runs
    entries = sum(entries_between(runs, *span) for span in spans)
    return max(entries, sum(bytes_between(runs, *span) for span in spans) // BYTES_PER_DELETE)


def extra_weight_of_tombstones(state: State, keys: list[bytes], entries: list[bytes]) -> int:
    """How many more deletes these rows count for, where they hide large values."""
    if state.mean_entry_bytes < BYTES_PER_DELETE:
        return 0
    deleted = [key for key, entry in zip(keys, entries, strict=True) if entry == TOMBSTONE]
    # A large value is the last of its block, so the index alone gives its size.
    size = sum(bytes_between(state.runs, key, just_after(key)) for key in deleted)
    return size // BYTES_PER_DELETE
