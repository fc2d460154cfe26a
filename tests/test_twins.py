"""The engine's compiled twins do what plain Python does, on sound input and on malformed."""

import os
import subprocess
import sys
from array import array
from functools import partial
from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import blobs, keys, values

import lsmkv
from lsmkv._twins import PLAIN
from lsmkv.blobs.format import HEAD_BYTES, blob_record
from lsmkv.blobs.reader import SLOT_BYTES, BlobFile, Blobs
from lsmkv.codec.entries import RANGE_DELETE, TOMBSTONE, expiring
from lsmkv.codec.keys import AFTER_ALL, BEFORE_ALL, encode_key
from lsmkv.codec.pointers import Pointer
from lsmkv.codec.spaces import ALL_KEYS, NamedSpace
from lsmkv.codec.values import encode_value
from lsmkv.concurrency.status import State, Status
from lsmkv.fs.mapped import MappedReader
from lsmkv.memtable.hash_table import HashTable
from lsmkv.memtable.memtable import Memtable
from lsmkv.memtable.pieces import Piece
from lsmkv.memtable.sorted_map import SortedMap
from lsmkv.runs.run import BlockRun
from lsmkv.store.scan import VALUES
from lsmkv.table.block import pack_block, sort_rows, unpack_block
from lsmkv.table.counters import Counters
from lsmkv.table.frame import LZ4, NONE, ZSTD, frame
from lsmkv.table.layout import HEADER_BYTES
from lsmkv.table.writer import LARGE_ENTRY_BYTES
from lsmkv.version.version import Version
from lsmkv.wal.format import batch_record, mark_record
from lsmkv.wal.write_batch import WriteBatch

kernels = pytest.importorskip("lsmkv._kernels") if lsmkv.compiled else None
pytestmark = pytest.mark.skipif(not lsmkv.compiled, reason="there are no twins in the plain build")

# Kernels compare 8 bytes at a time, after any prefix that the keys share.
raw_keys = st.builds(bytes.__add__, st.sampled_from([b"", b"\xff" * 8, b"same old start"]), blobs)
pointers = st.builds(
    Pointer, st.integers(2, 4), st.integers(0, 2**32 - 1), st.integers(0, 2**32 - 1), st.just(7)
).map(Pointer.encode)
entries = st.one_of(
    pointers | st.builds(expiring, pointers, st.sampled_from([99.0, 101.0])),
    st.binary(max_size=30),
    st.sampled_from([TOMBSTONE, RANGE_DELETE + b"z"]),
    st.builds(expiring, st.just(b"\x10"), st.sampled_from([99.0, 100.0, 101.0])),
)
rows = st.lists(st.tuples(raw_keys, entries), max_size=20).map(
    lambda pairs: ([key for key, _ in pairs], [entry for _, entry in pairs])
)
blocks = rows.map(lambda pair: sort_rows(*pair))
words = st.integers(0, 2**48)


@st.composite
def damaged(draw, sound):
    """Sound bytes, or the same with one stretch replaced."""
    data = draw(sound)
    at = draw(st.integers(0, len(data)))
    return data[:at] + draw(st.binary(max_size=2)) + data[at + draw(st.integers(0, 2)) :]


def outcome(call):
    try:
        return repr(call())
    except (lsmkv.Error, TypeError, ValueError) as error:
        return type(error), str(error)


def agree(name, use, compiled=None):
    """`use` gets each version in turn."""
    compiled, plain = compiled or getattr(kernels, name), PLAIN[name]
    assert compiled is not plain
    assert outcome(partial(use, compiled)) == outcome(partial(use, plain))


ARGUMENTS = {
    "hash_key": [st.binary(max_size=70)],
    "checksum": [st.binary(max_size=70).map(memoryview), words],
    "encode_key": [keys | values | st.integers(235, 260).map(lambda n: ("k" * n, -(2**63), ()))],
    "decode_key": [damaged(keys.map(encode_key))],
    "encode_value": [values | st.lists(st.frozensets(st.none()) | st.integers()), st.none()],
    "decode_value": [
        damaged(
            st.builds(
                expiring,
                st.builds(encode_value, values, st.none()),
                st.sampled_from([1.0, float("inf")]),
            )
        ),
        st.none(),
    ],
    "unframe": [
        damaged(st.builds(frame, blocks, st.just(20), st.sampled_from([NONE, LZ4, ZSTD]))),
        st.just(20),
    ],
    "read_cost": [st.integers(0, 1 << 20), st.booleans()],
    "single_reads_for": [words],
    "check_block": [damaged(blocks)],
    "unpack_block": [damaged(blocks)],
    "cut_blocks": [damaged(blocks), st.integers(1, 200), words],
    "survey_pointers": [damaged(blocks)],
    "rows_to_move": [damaged(blocks), st.integers(0, 35), st.frozensets(st.integers(2, 4))],
}


@pytest.mark.parametrize("name", ARGUMENTS)
@given(data=st.data())
def test_functions_agree(name, data):
    arguments = data.draw(st.tuples(*ARGUMENTS[name]))
    agree(name, lambda version: version(*arguments))


@pytest.mark.parametrize("bits", [0, 7, 8, 16, 32, 63])
def test_ints_are_packed_alike_where_their_size_changes(bits):
    for number in 2**bits - 1, 2**bits, -(2**bits):
        entry = PLAIN["encode_value"](number, None)
        assert kernels.encode_value(number, None) == entry
        assert repr(kernels.decode_value(entry, None)) == repr(number)


@given(rows, words, words)
def test_rows_become_the_same_bytes(pair, number, offset):
    agree("pack_block", lambda pack: pack(*pair))
    agree("sort_rows", lambda sort: sort(*pair))
    agree("batch_record", lambda record: record(*pair, number, offset))


@pytest.mark.parametrize("size", [LARGE_ENTRY_BYTES - 1, LARGE_ENTRY_BYTES])
def test_blocks_are_cut_alike_around_large_entries(size):
    block = sort_rows([b"a", b"b", b"c", b"d", b"e"], [bytes(n) for n in (size, 2, size, 2, size)])
    agree("cut_blocks", lambda cut: cut(block, 2048, 20))


# Around the sizes at which the kernels hand a value to plain Python, with a tag of one byte.
EDGES = SLOT_BYTES - HEAD_BYTES - 1, (16 << 10) - HEAD_BYTES - 1, (16 << 10) - 1
large_entries = st.builds(
    lambda make, edge, more: encode_value(make(edge + more), None),
    st.sampled_from([bytes, "x".__mul__, lambda n: [1] * n, lambda n: np.ones(n, "u1")]),
    st.sampled_from([1, *EDGES]),
    st.integers(-1, 1),
)
codecs = st.sampled_from([NONE, NONE, LZ4, ZSTD])


@given(large_entries, words, st.integers(0, 2**32 - 1), codecs)
def test_large_values_become_the_same_records(entry, file, offset, codec):
    agree("blob_record", lambda record: b"".join(record(entry, file, offset, codec)))


@given(large_entries, codecs, st.data())
def test_large_values_are_read_in_place_alike(entry, codec, data):
    head, rest, pointer = blob_record(entry, 3, 28, codec)
    file = data.draw(st.just(sound := bytes(28) + head + rest) | damaged(st.just(sound)))
    other = data.draw(damaged(st.just(pointer)))
    asked = [other, pointer, expiring(pointer, 101.0), other]  # only a first read is checked

    def read(scan_type, blobs_type, file_type):
        files = blobs_type({3: file_type(MappedReader("path", memoryview(file)))})
        for each in asked:
            run = BlockRun(pack_block([b"\x10"], [each]))
            merge = kernels.MergingIterator([run], BEFORE_ALL, AFTER_ALL, False, 100.0, False)
            scan = scan_type(iter([merge]), VALUES, None, Status(State.READ_ONLY), blobs=files)
            yield outcome(lambda scan=scan: [encode_value(value, None) for value in scan])

    found = list(read(kernels.Scan, Blobs, BlobFile))
    assert found == list(read(PLAIN["Scan"], PLAIN["Blobs"], PLAIN["BlobFile"]))
    assert file != sound or found[1:3] == [repr([entry])] * 2


@given(rows, raw_keys)
def test_blocks_are_searched_alike(pair, stranger):
    block = sort_rows(*pair)

    def look(search):
        return [(e := search(block, key)) is None or bytes(e) for key in [*pair[0], stranger]]

    agree("search_block", look)


@given(rows, rows, st.integers(0, 40))
def test_memtables_keep_the_same_rows(first, second, sequence):
    def use(kind):
        kept = kind()
        return (
            [kept.add(*first), kept.add(*second), len(kept), kept.count()],
            [kept.data_bytes, kept.deletes, kept.between(2, sequence)],
            [kept.get(key, sequence) for key in first[0] + second[0]],
            [kept.sorted_block(start, sequence) for start in (0, 3, 50)],
        )

    def use_memtable(kind):
        memtable = kind()
        memtable.apply(*first, 50)
        memtable.apply(*second, 99)
        return list(map(memtable.get, first[0] + second[0])), memtable.size_bytes

    assert use(HashTable) == use(SortedMap)
    agree("Memtable", use_memtable, compiled=Memtable)


@given(st.lists(rows | st.none(), max_size=4), st.data())
def test_logs_replay_alike(batches, data):
    log = b""
    for pair in batches:
        place = 7, 36 + len(log)
        log += mark_record((7, 36), *place) if pair is None else batch_record(*pair, *place)
    log = data.draw(damaged(st.just(log)))

    def replay(apply_records):
        memtable = Memtable(7, 36)
        apply_records(memtable, log, "path")
        return memtable.sequence, memtable.log_bytes, memtable.sorted_run().block

    agree("apply_records", replay)


@given(st.sets(raw_keys, max_size=12), st.sampled_from([0, 7, 8, 63, 64, 600]), st.data())
def test_indexes_locate_alike(some, more, data):
    last_keys = sorted(some | {b"same old start%04d" % n for n in range(more)})
    bounds = list(accumulate([20] * len(last_keys), initial=HEADER_BYTES))
    payload = pack_block(last_keys, [end.to_bytes(8, "little") for end in bounds[1:]])
    asked = [b"", *last_keys, *(key + b"\x00" for key in last_keys), data.draw(raw_keys)]

    def spans(index_type, payload):
        index = index_type(payload, bounds[-1], None, lambda *span: span)
        return [index.block(number) for number in range(len(index))]

    agree("Index", lambda kind: list(map(kind(payload, bounds[-1], None, None).locate, asked)))
    agree("Index", partial(spans, payload=data.draw(damaged(st.just(payload)))))


@given(st.lists(blocks, max_size=4), raw_keys, raw_keys, st.booleans(), st.integers(1, 200))
def test_runs_merge_alike(runs, start, stop, keep_dead, size):
    def merge(merge_type, span, reverse):
        arguments = list(map(BlockRun, runs)), *span, reverse, 100.0, keep_dead, size % 3
        by_rows, by_blocks = merge_type(*arguments), merge_type(*arguments)
        taken = [] if reverse else list(iter(partial(by_blocks.take, size), None))
        return (
            by_rows.peek(),
            by_rows.peek(),
            list(by_rows),
            by_rows.skipped,
            by_rows.reached,
            taken,
        )

    for span in (start, stop), (BEFORE_ALL, AFTER_ALL * 99):
        for reverse in False, True:
            agree("MergingIterator", partial(merge, span=span, reverse=reverse))


class Fleeting(bytearray):
    """A block that is wiped when it is let go, as memory may be."""

    def __del__(self):
        self[:] = bytes(len(self))


class FleetingRun:
    def __init__(self, block):
        self.rows = list(zip(*unpack_block(block), strict=True))

    def blocks(self, start, stop, reverse):
        return (Fleeting(pack_block([key], [entry])) for key, entry in self.rows)


@given(st.lists(st.tuples(blocks, st.booleans()), max_size=4), st.integers(1, 2000))
def test_rows_that_are_taken_outlive_their_blocks(chosen, size):
    runs = [Piece([BlockRun(b)], 0) if kept else FleetingRun(b) for b, kept in chosen]

    def take_all(merge_type):
        merge = merge_type(runs, BEFORE_ALL, AFTER_ALL * 99, False, 100.0, False)
        return list(iter(partial(merge.take, size), None))

    agree("MergingIterator", take_all)


@given(st.lists(st.tuples(damaged(keys.map(encode_key)), entries), max_size=4), st.integers(1, 3))
def test_scans_decode_and_fail_alike(pairs, part):
    run = BlockRun(sort_rows([key for key, _ in pairs], [entry for _, entry in pairs]))

    def read(scan_type):
        merge = kernels.MergingIterator([run], BEFORE_ALL, AFTER_ALL, False, 100.0, False)
        scan = scan_type(iter([merge]), part, None, Status(State.READ_ONLY))
        return [outcome(partial(next, scan, None)) for _ in range(5)]

    agree("Scan", read)


@given(
    st.lists(damaged(st.lists(keys, max_size=2).map(lambda rest: encode_key(("n", *rest))))),
    st.booleans(),
    st.integers(0, 6),
)
def test_scans_of_a_namespace_skip_count_and_stop_alike(some, is_nested, limit):
    space = NamedSpace(NamedSpace(ALL_KEYS, "n") if is_nested else ALL_KEYS, "n")
    some = [encode_key(("n",)) + key + b"\0" for key in some] if is_nested else some
    run = BlockRun(sort_rows(some, [b"\x10"] * len(some)))

    def start(scan_type):
        merge = kernels.MergingIterator([run], *space.bounds(None, None, None), False, 100.0, False)
        return scan_type(iter([merge]), 1, None, Status(State.READ_ONLY), space, limit)

    agree("Scan", lambda kind: list(start(kind)))
    agree("Scan", lambda kind: start(kind)._count())


@given(st.lists(st.tuples(keys | st.floats(), blobs | st.none()), max_size=3))
def test_namespaces_read_and_write_alike(open_in_memory, pairs):
    with open_in_memory() as db:

        def use(kind):
            db.clear()
            space, seen = kind(db, "n"), []
            for key, value in pairs:
                seen += key in space, space.get(key, 7)
                space[key] = value
                seen += space[key], key in space
            return seen, list(db.items())

        agree("Namespace", use, compiled=lsmkv.Namespace)


ttls = st.none() | st.integers() | st.floats() | st.booleans()


@given(st.lists(st.tuples(keys | st.floats(), values), max_size=3), st.booleans(), ttls)
def test_batches_gather_alike(clock, db, pairs, is_open, ttl):
    def gather(batch_type):
        batch = batch_type(db._engine, None)
        if is_open:
            batch.__enter__()
        for key, value in pairs:
            batch[key] = value
            batch.delete(key)
            batch.put(key, value, ttl=ttl)
        return is_open and (batch._writes.keys, batch._writes.entries, batch._writes._size_bytes)

    agree("Batch", gather, compiled=lsmkv.Batch)


@given(st.lists(st.tuples(keys | st.floats(), values), max_size=3), st.floats(min_value=0))
def test_pairs_become_the_same_rows(pairs, deadline):
    def gather(add_pairs):
        add_pairs(rows := WriteBatch(), pairs, encode_key, None, deadline)
        return rows.keys, rows.entries

    agree("add_pairs", gather)


@pytest.mark.parametrize("options", [{}, {"bits_per_key": 0}, {"bits_per_key": 2, "mmap": False}])
def test_lookups_find_and_count_alike(open_in_memory, options):
    db = open_in_memory(memtable_bytes=2048, **options)
    for n in range(600):
        db.put(n * 37 % 601, b"%d" % n if n % 5 else n, ttl={0: 0, 1: 1e9}.get(n % 11))
        if n % 50 == 48:
            db.delete(n)
            db.delete_range(start=n // 2, stop=n // 2 + 9)
    state, asked = db._engine.version(), list(map(encode_key, range(-5, 610)))

    def look(find):
        version = Version(state.manifest, state.memtables, state.runs, Counters())
        found = [bytes(find(version, key) or b"-") for key in asked]
        return found, [getattr(version.counters, name) for name in vars(PLAIN["Counters"]())]

    assert look(kernels.find) == look(kernels.find_in_place) == look(PLAIN["find_in_place"])
    for run in state.runs:
        places = [*asked, *(table.info.limit for table in run.tables)]
        agree(
            "TableFinder", lambda kind, r=run, p=places: array("I", map(kind(r.tables).locate, p))
        )


WORKLOAD = """
import random, sys, time, lsmkv
time.time = lambda: 2e9
rng = random.Random(1)
db = lsmkv.open(sys.argv[1], compression=sys.argv[2], memtable_bytes=16384, background=False)
for n in range(1500):
    key = rng.choice([rng.randbytes(2), f"k{n % 300}", rng.randrange(999), ("t", -n, "é")])
    large = b"large" * (n % 9 * 99)
    value = rng.choice([b"b" * 90, large, "text", {"n": [n, 0.5]}, (n, {"x", "y", "z"}), None])
    db.put(key, value, ttl=rng.choice([None, None, 0, 60]))
    if n % 100 == 0:
        db[n % 700] = rng.randbytes(2000) + bytes(3 * n)
    if n % 7 == 0:
        db.delete(rng.randrange(999))
    if n % 400 == 0:
        db.delete_range(start=n // 2, stop=n // 2 + 40)
        db.bulk_load((rng.randrange(2000), "loaded") for _ in range(300))
print(lsmkv.compiled)  # and end with no close, so that a log is left too
"""


@pytest.mark.parametrize("compression", ["none", "lz4", "zstd"])
def test_both_builds_write_the_same_files(memory_path, compression):
    def files(pure):
        folder = memory_path / pure
        environment = {**os.environ, "LSMKV_PURE_PYTHON": pure, "PYTHONHASHSEED": pure}
        command = [sys.executable, "-c", WORKLOAD, folder, compression]
        said = subprocess.check_output(command, env=environment, text=True)
        assert said == f"{pure == '0'}\n"
        return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != "LOCK"}

    compiled = files("0")
    assert {"sst", "wal", "MANIFEST"} <= {name.split(".")[-1] for name in compiled}
    assert compiled == files("1")
