"""The memtable, with the sorted map on the plain build and the hash table on the compiled one."""

import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lsmkv
from lsmkv.codec.entries import RANGE_DELETE, TOMBSTONE
from lsmkv.codec.keys import AFTER_ALL, BEFORE_ALL
from lsmkv.memtable.hash_table import HashTable
from lsmkv.memtable.memtable import NEW_ROWS, Memtable
from lsmkv.memtable.sorted_map import SortedMap
from lsmkv.runs.merge import MergingIterator
from lsmkv.runs.run import BlockRun, segments
from lsmkv.table.block import pack_block

pytestmark = pytest.mark.twins

KEYS = [bytes([letter]) * size for letter in b"abcdefghijkl" for size in (1, 9)]
keys = st.sampled_from(KEYS)
entries = st.one_of(
    st.binary(max_size=3).map(b"\x10".__add__), st.just(TOMBSTONE), keys.map(RANGE_DELETE.__add__)
)
batches = st.lists(st.lists(st.tuples(keys, entries), min_size=1, max_size=12), max_size=8)
OLDER = dict.fromkeys(KEYS[::3], b"\x10older")  # as if in a table


def scan(runs, start=BEFORE_ALL, stop=AFTER_ALL, reverse=False):
    return [
        row
        for low, high, counting in segments(runs, start, stop, reverse)
        for row in MergingIterator(counting, low, high, reverse, 0, False)
    ]


def after(model, batch):
    model = dict(model)
    for key, entry in batch:
        if entry.startswith(RANGE_DELETE):
            model = {k: e for k, e in model.items() if not key <= k < entry[1:]}
        elif entry == TOMBSTONE:
            model.pop(key, None)
        else:
            model[key] = entry
    return model


def test_the_plain_build_runs_the_sorted_map_and_the_compiled_one_the_hash_table():
    assert type(Memtable().rows) is (HashTable if lsmkv.compiled else SortedMap)


@given(batches, keys, keys, st.booleans())
def test_each_moment_reads_as_a_dict_would(batches, start, stop, reverse):
    memtable, moments = Memtable(), []
    table = BlockRun(pack_block(list(OLDER), list(OLDER.values())))
    for batch in batches:
        memtable.apply(*map(list, zip(*batch, strict=True)))
        moments.append((memtable.published, after(moments[-1][1] if moments else OLDER, batch)))
        assert scan([*memtable.runs(), table]) == sorted(moments[-1][1].items())
    for published, model in moments:
        then = memtable.as_of(published)
        wanted = sorted(((k, e) for k, e in model.items() if start <= k < stop), reverse=reverse)
        assert scan([*then.runs(), table], start, stop, reverse) == wanted
        assert scan([then.sorted_run(), table]) == sorted(model.items())
        found = {key: then.get(key) or OLDER.get(key, TOMBSTONE) for key in KEYS}
        assert {key: entry for key, entry in found.items() if entry >= b"\x10"} == model


def test_every_old_row_of_a_key_that_is_written_often_is_found():
    rows, total = NEW_ROWS(), 6000
    rows.add([b"ab"[n % 2 :] for n in range(total)], [b"\x10%d" % n for n in range(total)])
    for sequence in range(2, total):
        number = sequence - 1 - (sequence - 1) % 2
        assert rows.get(b"ab", sequence) == (number, b"\x10%d" % number)


def test_no_row_is_lost_while_the_rows_outgrow_their_room():
    """The hash table moves to a larger one a few buckets at a time, between the writes."""
    rows, newest, random = NEW_ROWS(), {}, Random(1)
    for batch_rows in [1] * 1100 + [3000] + [1] * 30 + [9000, 1, 20_000, 1]:
        first, before = rows.count(), dict(newest)
        keys = [b"%d" % random.randrange(first + 9) for _ in range(batch_rows)]
        rows.add(keys, [b"\x10"] * batch_rows)
        newest.update((key, number) for number, key in enumerate(keys, first))
        assert len(rows) == len(newest)
        assert all(rows.get(key, rows.count())[0] == number for key, number in newest.items())
        assert all(rows.get(key, first)[0] == before[key] for key in keys if key in before)


def test_a_scan_sees_just_its_own_moment_while_another_thread_inserts():
    memtable, interval = Memtable(), sys.getswitchinterval()
    order = [b"%05d" % (n * 7919 % 6007) for n in range(6007)]

    def write():
        for key in order:
            memtable.apply([key], [b"\x10"])

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(1) as pool:
            writing = pool.submit(write)
            while not writing.done():
                then = memtable.as_of(memtable.published)
                assert [key for key, _ in scan(then.runs())] == sorted(order[: then.sequence])
            writing.result()
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.skipif(lsmkv.compiled, reason="nothing can interrupt a compiled insert")
def test_the_sorted_map_is_read_right_after_ctrl_c_at_any_place_of_an_insert():
    """The insert is one that splits a list inside the `SortedDict`."""
    before = [b"%04d" % (2 * n) for n in range(2000)]
    for chosen in count():
        memtable, places = Memtable(), count()
        memtable.apply(before, [b"\x10"] * len(before))
        then = memtable.as_of(memtable.published)

        def stop_there(frame, event, argument, chosen=chosen, places=places):
            if next(places) == chosen:
                raise KeyboardInterrupt

        try:
            sys.setprofile(stop_there)
            memtable.rows.add([b"0001"], [b"\x10"])
            sys.setprofile(None)
            break
        except KeyboardInterrupt:  # which also ends the profiling
            pass
        assert [key for key, _ in scan(then.runs())] == before
        assert [key for key, _ in scan([then.sorted_run()])] == before
    assert chosen > 10
