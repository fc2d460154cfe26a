"""Pages, counts, ends and buffers, on everything that can be read."""

import gc
import pickle
import tracemalloc
import weakref
from contextlib import ExitStack
from itertools import product

import pytest
from reference import scan_of

import lsmkv

pytestmark = pytest.mark.twins

PAIRS = {key: repr(key).encode() for key in [b"x", "a", "ab", "b", 1, 1.5, 2, ("t", 1), ("t", 2)]}


@pytest.fixture(
    params=product(["store", "snapshot", "transaction"], ["", "namespace"]), ids=" ".join
)
def reader(request, db, clock):
    """Holds PAIRS, partly in a table, among deleted and expired keys."""
    kind, named = request.param
    writer = db.namespace("n") if named else db
    writer.update({**PAIRS, "gone": 0, 1.75: 0, "a": "old"})
    db.flush()
    writer.delete("gone")
    writer.put(1.75, b"expired", ttl=0)
    with ExitStack() as blocks:
        if kind == "transaction":
            found = blocks.enter_context(db.transaction())
            writer = found.namespace("n") if named else found
        writer.put("a", PAIRS["a"], ttl=60)
        if kind != "transaction":
            found = db if kind == "store" else blocks.enter_context(db.snapshot())
        yield found.namespace("n") if named else found


def test_all_calls_agree_on_any_bounds(reader):
    for start, stop, prefix in product([None, "ab", 1.5], [None, "b", 2], [None, "a", ("t",)]):
        expected = scan_of(PAIRS, start=start, stop=stop, prefix=prefix)
        assert list(reader.scan_keys(start, stop, prefix=prefix)) == [key for key, _ in expected]
        assert reader.count(start, stop, prefix=prefix) == len(expected)
        assert reader.first(start, stop, prefix=prefix) == (expected[0] if expected else None)
        assert reader.last(start, stop, prefix=prefix) == (expected[-1] if expected else None)


@pytest.mark.parametrize("reverse", [False, True])
def test_pages_give_each_pair_once(reader, reverse):
    for size, bounds in product([1, 2, 100], [{}, {"start": "ab", "stop": 2}, {"prefix": "a"}]):
        seen = list(reader.scan(**bounds, reverse=reverse, limit=size))
        while page := list(reader.scan(**bounds, reverse=reverse, limit=size, after=seen[-1][0])):
            assert len(page) <= size
            seen += page
        assert seen == scan_of(PAIRS, reverse, **bounds)


def test_after_need_not_be_there_and_never_widens_the_bounds(reader):
    assert list(reader.scan_keys(after=1.25, limit=2)) == [1.5, 2]
    assert list(reader.scan_keys(after=1.25, limit=2, reverse=True)) == [1, "b"]
    assert list(reader.scan_keys(1, 2, after="")) == [1, 1.5]
    assert list(reader.scan_keys(1, 2, after=9, reverse=True)) == [1.5, 1]
    assert list(reader.scan_keys(1, 2, after=9)) == []


def test_a_limit_is_a_count(reader):
    assert list(reader.scan(limit=0)) == []
    assert len(list(reader.scan(limit=10**30))) == len(PAIRS)
    for wrong, error in (-1, ValueError), (1.5, TypeError), ("1", TypeError):
        with pytest.raises(error, match="limit must be"):
            reader.scan(limit=wrong)


def test_a_closed_scan_does_not_pass_for_one_that_ended(reader):
    with reader.scan() as scan:
        assert next(scan) == (b"x", PAIRS[b"x"])
    scan.close()
    with pytest.raises(lsmkv.ClosedError, match="scan is closed"):
        next(scan)


def test_a_buffer_is_a_read_only_view_of_bytes(reader):
    for key, value in PAIRS.items():
        buffer = reader.get_buffer(key)
        assert (type(buffer), buffer.readonly, buffer.tobytes()) == (memoryview, True, value)
    assert [reader.get_buffer(key, 7) for key in ("gone", 1.75, "absent")] == [7, 7, 7]
    assert reader.get_buffer("absent") is None


def test_a_closed_scan_lets_go_of_its_tables(db):
    db.update(dict.fromkeys(range(100)))
    db.flush()
    table, scan = weakref.ref(db._engine.version().runs[0].tables[0]), db.scan()
    next(scan)
    db.clear()
    db.compact()

    assert table() is not None
    scan.close()
    assert table() is None


@pytest.mark.parametrize("failure", [lsmkv.SerializerError, lsmkv.CorruptionError])
def test_a_scan_that_failed_lets_go_of_its_tables(open_store, tmp_path, failure):
    with open_store(serializer=pickle) as db:
        db.update({**dict.fromkeys(range(1000), "sound"), 999: 1j})
    if failure is lsmkv.CorruptionError:
        (file,) = (tmp_path / "db").glob("*.sst")
        file.write_bytes(file.read_bytes().replace(b"sound", b"wrong", 1))
    db = open_store(background=False)
    mapping = weakref.ref(db._engine.version().runs[0].tables[0].file.mapping.obj)
    scan = db.scan()
    with pytest.raises(failure):
        list(scan)
    db.clear()
    db.compact()
    assert mapping() is None
    with pytest.raises(failure):
        next(scan)


def test_keys_and_counts_decode_no_value(open_store):
    with open_store(serializer=pickle) as db:
        db.update({"a": 1j, ("n", 1): 2j})
    db = open_store()
    assert (list(db.scan_keys()), db.count(), len(db.namespace("n"))) == (["a", ("n", 1)], 2, 1)


@pytest.mark.parametrize("options", [{}, {"mmap": False}, {"compression": "lz4"}], ids=str)
def test_a_buffer_outlives_its_table_and_its_store(open_store, options):
    db, value = open_store(**options), bytes(range(256)) * 400
    db.update({"in a table": value, "empty": b"", "text": "a"})
    db.flush()
    db.update({"in memory": value, "list": [b""]})
    buffers = [db.get_buffer(key) for key in ("in a table", "in memory", "empty")]
    for key in "text", "list":
        with pytest.raises(TypeError, match="use get"):
            db.get_buffer(key)
    db.get_buffer("in a table").release()  # which leaves the table's own mapping alone
    assert db["in a table"] == value
    db.clear()
    assert db.get_buffer("in a table") is None
    db.compact()
    db.close()
    gc.collect()
    assert buffers == [value, value, b""] and all(buffer.readonly for buffer in buffers)


def test_a_buffer_in_a_mapped_table_is_no_copy(db):
    db["n", "large"] = bytes(1 << 20)
    db.flush()
    tracemalloc.start()
    try:
        with db.snapshot() as snapshot:
            found = [db.get_buffer(("n", "large")), snapshot.namespace("n").get_buffer("large")]
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert list(map(len, found)) == [1 << 20] * 2 and peak_bytes < 100_000


@pytest.mark.parametrize(("blob_bytes", "files"), [(0, "*.sst"), (2048, "*.wal")])
def test_a_damaged_value_is_never_handed_out_as_a_buffer(open_store, tmp_path, blob_bytes, files):
    with open_store(blob_bytes=blob_bytes) as db:
        db["a"] = b"needle" + bytes(100_000)
    (table,) = (tmp_path / "db").glob(files)
    table.write_bytes(table.read_bytes().replace(b"needle", b"noodle"))
    with pytest.raises(lsmkv.CorruptionError):
        open_store(readonly=True).get_buffer("a")


def test_a_pair_never_changes_while_it_is_held_and_has_its_own_hash(db):
    rows = [(key, str(key)) for key in range(100)]
    db.update(rows)
    scan, held = db.scan(), []
    for row in rows:
        if row[0] % 3:
            assert hash(next(scan)) == hash(row)
        else:
            held.append(next(scan))
    assert held == rows[::3]


def test_the_collector_sees_a_cycle_through_a_pair(db):
    db.update({1: 1, 2: []})
    scan = db.scan()
    next(scan)
    gc.collect()  # which stops watching a tuple of numbers
    assert gc.is_tracked(next(scan))
