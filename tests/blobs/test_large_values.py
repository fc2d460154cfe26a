"""Large values are written once, kept outside the tables, and give their space back unasked."""

import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from trials.disk import Disk
from trials.simulation import PATH

import lsmkv
from lsmkv.blobs.reader import BlobFile

pytestmark = pytest.mark.twins

SIZE, COUNT = 8000, 200


def value(key, turn=0):
    return Random(f"{key} {turn}").randbytes(SIZE)


def fill(db, turn=0, keys=range(COUNT), **expiry):
    for key in keys:
        db.put(key, value(key, turn), **expiry)


def folder_bytes(path):
    return sum(file.stat().st_size for file in (path / "db").iterdir())


@pytest.fixture
def open_db(open_in_memory):
    return lambda **options: open_in_memory(**{"memtable_bytes": 64 << 10} | options)


@pytest.fixture
def no_value_is_read(monkeypatch):
    """Call it to forbid reads. Open the store with `mmap=False`, or a twin could read unseen."""
    return lambda: monkeypatch.setattr(BlobFile, "read", lambda *_: pytest.fail("a value was read"))


@pytest.mark.parametrize(("size", "is_outside"), [(2047, False), (2048, True)])
@pytest.mark.parametrize("ttl", [None, 99])
def test_the_threshold_is_the_size_of_the_value_itself(open_db, size, is_outside, ttl):
    db = open_db()
    db.put("key", bytes(size), ttl=ttl)
    assert (db.stats().blob_bytes > 0) is is_outside
    db.compact()
    assert (db.stats().blob_bytes > 0) is is_outside and db["key"] == bytes(size)


@pytest.mark.parametrize(
    "load", [fill, lambda db: db.bulk_load((k, value(k)) for k in range(COUNT))]
)
def test_a_fresh_load_writes_each_value_once(open_db, load):
    db = open_db()
    load(db)
    db.flush()
    assert 1 < db.stats().write_amplification < 1.1
    assert db.stats().dead_blob_bytes == 0
    assert list(db.values()) == db.get_many(range(COUNT)) == list(map(value, range(COUNT)))


@pytest.mark.parametrize("flushed", [False, True])
def test_calls_that_need_no_value_read_and_write_none(
    open_db, memory_path, no_value_is_read, flushed
):
    db = open_db(mmap=False, memtable_bytes=8 << 20)
    fill(db, ttl=1e6)
    if flushed:
        db.flush()
    before = folder_bytes(memory_path)
    no_value_is_read()
    assert db.count() == len(list(db.scan_keys())) == COUNT and 7 in db and db.expires_at(7)
    assert all(db.touch(key, None) for key in range(COUNT)) and not db.put_if_absent(7, 0)
    with db.transaction() as tx:
        assert tx.touch(8, 50)
    db.flush()
    assert db.expires_at(7) is None and folder_bytes(memory_path) < before + 4 * SIZE


def overwrite(db, clock):
    for turn in 1, 2, 3:
        fill(db, turn, random.Random(turn).choices(range(COUNT), k=COUNT))
    return COUNT


def overwrite_with_small_values(db, clock):
    db.update(dict.fromkeys(range(10, COUNT), 0))
    return 10


def delete(db, clock):
    for key in range(COUNT):
        if key % 10:
            db.delete(key)
    return COUNT // 10


def delete_a_range(db, clock):
    db.delete_range(start=10)
    return 10


def expire(db, clock):
    for key in range(COUNT):
        db.touch(key, 5 if key % 10 else None)
    db.flush()
    clock.advance(5)
    return COUNT // 10


@pytest.mark.parametrize(
    "kill", [overwrite, overwrite_with_small_values, delete, delete_a_range, expire]
)
@pytest.mark.parametrize("compaction", ["leveled", "tiered", "lazy"])
def test_the_space_of_dead_values_comes_back(open_db, memory_path, clock, kill, compaction):
    db = open_db(compaction=compaction)
    fill(db)
    live = kill(db, clock)
    expected = dict(db.scan())
    db.close()
    assert folder_bytes(memory_path) < 1.5 * live * SIZE
    assert dict(open_db(readonly=True).scan()) == expected


def test_one_huge_value_among_many_smaller_ones_is_not_overlooked(open_db, memory_path):
    with open_db() as db:
        fill(db)
        db["huge"] = bytes(20 * COUNT * SIZE)
        db.compact()
        db["huge"] = None
    assert folder_bytes(memory_path) < 1.5 * COUNT * SIZE


def test_a_few_dead_values_rewrite_nothing(open_db):
    db = open_db()
    fill(db)
    fill(db, 1, range(0, COUNT, 20))
    db.flush()
    assert db.stats().write_amplification < 1.1


def test_many_short_sessions_leave_few_files(open_db, memory_path):
    for key in range(60):
        with open_db(memtable_bytes=32 << 20) as db:
            db[key] = value(key)
    assert len(os.listdir(memory_path / "db")) < 20
    assert list(open_db().values()) == list(map(value, range(60)))


@pytest.mark.parametrize("mmap", [True, False])
def test_a_snapshot_a_scan_a_reader_and_a_buffer_keep_their_values(open_db, mmap):
    db = open_db(mmap=mmap)
    fill(db)  # the last are still in the log
    snapshot, scan, reader = db.snapshot(), db.scan(), open_db(readonly=True, mmap=mmap)
    buffer = db.get_buffer(0)
    db.clear()
    db.compact()
    assert db.stats().blob_bytes == 0
    expected = {key: value(key) for key in range(COUNT)}
    assert dict(snapshot) == dict(scan) == dict(reader) == expected
    db.close()
    assert buffer == value(0)


def test_a_value_that_is_moved_while_a_transaction_touches_it_is_not_lost(open_db):
    db = open_db()
    fill(db, keys=range(5))
    db.flush()
    with db.transaction() as tx, ThreadPoolExecutor(1) as pool:
        tx.touch(3, 1e6)
        pool.submit(db._engine.parts.scheduler.compact_all, lambda _: None).result()
        assert tx[3] == value(3)
    db.flush()
    assert db[3] == value(3) and db.expires_at(3)


def test_a_file_stays_while_only_the_log_points_into_it(open_db, memory_path):
    db = open_db()
    fill(db, keys=range(5))
    db.flush()
    db.touch(3, 1e6)
    db._engine.parts.scheduler.compact_all(
        lambda _: None
    )  # which moves the value, and flushes nothing
    shutil.copytree(memory_path / "db", memory_path / "crashed")
    assert db[3] == open_db(name="crashed")[3] == value(3)


def test_a_touch_that_failed_and_comes_back_after_a_crash_finds_its_value():
    with Disk().mounted() as disk:
        db = lsmkv.open(PATH, background=False)
        db["key"] = value(0)
        db.flush()
        disk.watch = lambda call, name: "after" if call == "append" else None
        with pytest.raises(OSError):
            db.touch("key", 1e6)
        disk.watch = lambda call, name: None
        db._engine.parts.scheduler.compact_all(lambda _: None)
    with disk.after_kill().mounted():
        recovered = lsmkv.open(PATH, background=False)
        assert recovered.expires_at("key") and recovered["key"] == value(0)


@pytest.mark.parametrize("then", ["flush", "reopen"])
def test_a_log_whose_sync_has_failed_is_not_kept(then):
    """The next fsync of it would succeed, with the values lost."""
    with Disk().mounted() as disk:
        db = lsmkv.open(PATH, background=False)
        db["key"] = value(0)
        disk.watch = lambda call, name: "before" if call == "sync" else None
        with pytest.raises(OSError):
            db.sync()
        disk.watch = lambda call, name: None
        if then == "flush":
            db.flush()
        else:
            db._engine.abandon()
            lsmkv.open(PATH, background=False)
    for seed in range(10):
        with disk.after_power_cut(Random(seed)).mounted():
            assert lsmkv.open(PATH, readonly=True)["key"] == value(0)


def test_a_file_of_another_store_under_the_same_name_is_not_misread(open_db, memory_path):
    for name, turn in ("db", 0), ("other", 1):
        with open_db(name=name) as db:
            db["key"] = value(0, turn)
    shutil.copy(memory_path / "other" / "000001.wal", memory_path / "db")
    for _ in range(2):
        with pytest.raises(lsmkv.CorruptionError, match=r"000001\.wal"):
            open_db(readonly=True)["key"]


def test_compact_follows_a_changed_threshold_and_compression(open_db, memory_path):
    with open_db(blob_bytes=0) as db:
        db.update(dict.fromkeys(range(50), bytes(SIZE)))
    sizes = []
    for options in {"blob_bytes": 100}, {"compression": "lz4"}, {"blob_bytes": 0}:
        with open_db(**options) as db:
            db.compact()
            sizes.append(db.stats().blob_bytes)
            assert list(db.values()) == [bytes(SIZE)] * 50
    assert sizes[0] > 50 * SIZE > 20 * sizes[1] > sizes[2] == 0


@pytest.mark.parametrize("dtype", ["u1", "<f8", ">c16", "<U3"])
@pytest.mark.parametrize("length", [0, 3, 5001])
def test_get_array_is_read_only_and_aligned_wherever_the_value_lies(open_db, dtype, length):
    numpy = pytest.importorskip("numpy")
    db, array = open_db(), numpy.arange(length).astype(dtype)
    db["odd"] = bytes(2051)
    db.namespace("n").put("array", array, ttl=1e6)
    for step in lambda: None, db.flush, db.compact:
        step()
        found = db.namespace("n").get_array("array")
        assert found.flags.aligned and not found.flags.writeable
        assert found.dtype == array.dtype and (found == array).all()
    assert numpy.shares_memory(found, db.get_array(("n", "array"))) or length < 5001
    assert db.get_array("absent", 7) == 7
    with pytest.raises(TypeError, match="use get"):
        db.get_array("odd")
    db.close()
    assert (found == array).all()


@pytest.mark.posix
def test_an_unflushed_value_is_read_the_short_way(open_db, monkeypatch, no_value_is_read):
    """Its log is set up for reading once, and from then on a twin needs no plain call."""
    fill(db := open_db(memtable_bytes=1 << 20), keys=range(3))
    assert db[0] == value(0)
    monkeypatch.setattr(BlobFile, "__init__", lambda *_: pytest.fail("it was set up again"))
    if lsmkv.compiled:
        no_value_is_read()
    assert [db[1], *db.get_many([2])] == [value(1), value(2)]
