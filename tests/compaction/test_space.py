"""Dead entries give their space back with no call to `compact`, and files stay few."""

import time

import pytest
from reference import check_tree, shape_of, tables_of

import lsmkv
from lsmkv.engine import early_flush

MIB = 1 << 20


def table_bytes(db):
    return sum(level.bytes for level in db.stats().levels) + db.stats().blob_bytes


def comes_true(condition):
    """Give the background threads as long as they may need."""
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def delete_singly(db, keys):
    for key in keys:
        db.delete(key)


def delete_in_a_batch(db, keys):
    with db.batch() as batch:
        delete_singly(batch, keys)


def delete_as_a_range(db, keys):
    db.delete_range(start=keys.start, stop=keys.stop)


@pytest.fixture
def mib_is_much(monkeypatch):
    """Deletes are flushed once they free 1 MiB, so that the tests need not write 32."""
    monkeypatch.setattr(early_flush, "BYTES_PER_DELETE", MIB // early_flush.DELETES_TO_FLUSH)


@pytest.mark.parametrize("delete", [delete_singly, delete_in_a_batch, delete_as_a_range])
@pytest.mark.parametrize(("count", "size"), [(5000, 100), (40, 100_000)], ids=["small", "large"])
def test_deletes_free_space_with_no_further_write(open_in_memory, mib_is_much, delete, count, size):
    db = open_in_memory(memtable_bytes=MIB)
    db.bulk_load((n, bytes(size)) for n in range(count))
    full = table_bytes(db)
    delete(db, range(1, count))
    assert table_bytes(db) < full / 4
    assert list(db) == [0]


@pytest.mark.parametrize("background", [False, True])
def test_clear_frees_the_space_of_one_large_batch(open_in_memory, mib_is_much, background):
    db = open_in_memory(memtable_bytes=MIB // 4, background=background)
    db.update((n, bytes(4000)) for n in range(1000))
    db.clear()
    assert comes_true(lambda: db.stats().disk_bytes < 10_000)


def test_a_few_deletes_do_not_rewrite_a_large_store(open_in_memory):
    db = open_in_memory(memtable_bytes=MIB)
    db.bulk_load((n, bytes(100)) for n in range(5000))
    before = tables_of(db)
    delete_singly(db, range(0, 5000, 100))
    db.delete_range(start=1, stop=50)
    assert tables_of(db) == before
    db.flush()
    assert set(before) < set(tables_of(db))


def test_a_huge_value_does_not_make_the_deletes_around_it_flush(open_in_memory, mib_is_much):
    db = open_in_memory(memtable_bytes=32 * MIB)
    db.bulk_load({0: "first", 50: bytes(2 * MIB), 100: "last"})
    before = tables_of(db)
    for key in {*range(101)} - {50}:
        db[key] = "brief"
        db.delete(key)
        db.delete_range(start=key, stop=key + 1)
    assert tables_of(db) == before


def test_expired_entries_free_space_with_no_further_write(open_in_memory, clock):
    db = open_in_memory(memtable_bytes=MIB, background=True)
    db.update(((n, bytes(100)) for n in range(3000)), ttl=0.5)
    db["kept"] = 1
    db.flush()
    assert table_bytes(db) > 300_000
    clock.advance(0.5)
    assert comes_true(lambda: table_bytes(db) < 1000)
    assert list(db) == ["kept"]


def test_a_cache_whose_entries_expire_levels_off(open_in_memory, clock):
    db, sizes = open_in_memory(memtable_bytes=32768), []
    for second in range(100):
        db.update((((n * 7919 % 100, second), bytes(100)) for n in range(100)), ttl=10)
        clock.advance(1)
        sizes.append(table_bytes(db))
    assert len(db) == 900
    assert max(sizes) < 2 * 1000 * 130


def test_overwriting_the_same_keys_levels_off(open_in_memory):
    db, sizes = open_in_memory(memtable_bytes=14_000), []  # two updates each
    for step in range(200):
        db.update(((step * 50 + n) * 7919 % 1000, bytes(100)) for n in range(50))
        sizes.append(table_bytes(db))
    db.compact()
    assert max(sizes) < 1.5 * table_bytes(db)


def test_compact_gives_back_all_dead_space(open_in_memory, clock):
    db, fresh = open_in_memory(), open_in_memory("fresh")
    for value in "first", "second":
        db.update(dict.fromkeys(range(1000), value))
    db.delete(0)
    db.delete_range(start=990)
    db.put(1, "brief", ttl=1)
    clock.advance(1)
    fresh.update(db)
    db.compact()
    fresh.compact()
    assert table_bytes(db) == pytest.approx(table_bytes(fresh), rel=0.005)
    assert sum(table.entries for table in tables_of(db)) == 988


@pytest.mark.parametrize("memtable_bytes", [32768, 32 * MIB])
def test_a_queue_stays_small(open_in_memory, memtable_bytes):
    db, sizes = open_in_memory(memtable_bytes=memtable_bytes), []
    db.update(dict.fromkeys(range(1000), bytes(50)))
    for oldest in range(0, 20_000, 200):
        db.update(dict.fromkeys(range(oldest + 1000, oldest + 1200), bytes(50)))
        delete_in_a_batch(db, range(oldest, oldest + 200))
        assert next(iter(db)) == oldest + 200
        sizes.append(db.stats().disk_bytes)
    assert max(sizes[50:]) < 1.1 * max(sizes[:50])


def test_clear_empties_a_large_memtable(open_in_memory):
    db = open_in_memory(memtable_bytes=32 * MIB)
    db.update(dict.fromkeys(range(5000)))
    db.clear()
    assert db.stats().memtable_entries == 0


def test_a_range_delete_reads_and_writes_as_little_over_many_keys_as_few(
    open_in_memory, file_reads
):
    for count in 1000, 20_000:
        db = open_in_memory(f"{count}", memtable_bytes=32 * MIB, mmap=False)
        db.bulk_load((n, bytes(100)) for n in range(count))
        written = db._engine.version().manifest.written_bytes
        file_reads.clear()
        db.clear()
        assert not db
        assert sum(file_reads) < 1000
        assert db._engine.version().manifest.written_bytes - written < 1000


@pytest.mark.slow
def test_open_put_close_piles_up_no_files_and_no_work(memory_path):
    rounds, written = 2000, []
    for n in range(rounds):
        with lsmkv.open(memory_path, background=False) as db:
            db[n * 7919 % rounds] = n
            written.append(db._engine.version().manifest.written_bytes)
        assert len(list(memory_path.iterdir())) <= 8
    with lsmkv.open(memory_path) as db:
        assert len(db) == rounds
    assert written[-1] - written[-500] < 3 * written[500]


def test_a_huge_key_and_value_fit_a_tiny_memtable(open_store):
    key, value = "k" * 70_000, bytes(range(250)) * 80_000
    with open_store(memtable_bytes=4096) as db:
        db[key] = value
        db["after"] = 1
        assert db[key] == value
    assert list(open_store().items()) == [("after", 1), (key, value)]


def test_a_range_tombstone_that_is_cut_between_tables_leaves_no_gap(open_in_memory):
    db = open_in_memory()
    db.bulk_load((n, bytes(100)) for n in range(6000))
    with db.batch() as batch:
        batch.delete_range(start=1000, stop=1200)
        for n in range(1000, 1200, 2):
            batch[n] = b"new" * 70
    for filler in range(6000, 6004):  # enough runs to push it out of level 0
        db.flush()
        db[filler] = bytes(1000)
    assert sum(t.range_tombstones for run in shape_of(db) if run.level for t in run.tables) > 3
    check_tree(db)
    expected = [999, *range(1000, 1200, 2), 1200]
    assert [n for n in range(999, 1201) if n in db] == list(dict(db.scan(999, 1201))) == expected


def test_no_deleted_key_returns_when_part_of_an_overlap_is_compacted(open_in_memory):
    db, model = open_in_memory(), {}
    for turn, (first, last) in enumerate(["ac", "az", "mp"] * 6):
        for key in (f"{chr(c)}{n}" for c in range(ord(first), ord(last) + 1) for n in range(8)):
            if (ord(key[0]) + int(key[1]) + turn) % 5:
                db[key] = model[key] = f"{turn}" * 100
            else:
                db.delete(key)
                model.pop(key, None)
        db.flush()
        assert list(db.items()) == sorted(model.items())
        every = [f"{chr(c)}{n}" for c in range(97, 123) for n in range(8)]
        assert db.get_many(every) == list(map(model.get, every))
    assert len(shape_of(db)) > 1


def test_rising_keys_are_written_to_one_table_and_stay_there(open_in_memory):
    events = []
    db = open_in_memory(memtable_bytes=16384, on_event=events.append)
    for key in range(3000):
        db[key] = bytes(100)
    assert sum(event.kind == "flush" for event in events) > 20 and len(shape_of(db)) == 1
    assert sum(event.read_bytes for event in events) == 0


def leave_runs_in_level_0(open_in_memory, runs):
    """Of 2 MB each, whose merge costs more than `close` may spend."""
    with open_in_memory(memtable_bytes=4 * MIB, blob_bytes=0) as db:
        db._engine.parts.scheduler.wake = lambda: None
        for turn in range(runs):
            db.update(dict.fromkeys(range(turn, 40_000, 20), bytes(1000)))
            db.flush()


@pytest.mark.parametrize(("runs", "left"), [(5, range(5, 6)), (12, range(1, 12))])
def test_close_leaves_a_large_merge_to_the_next_writer_unless_a_bound_needs_it(
    open_in_memory, runs, left
):
    leave_runs_in_level_0(open_in_memory, runs)
    assert len(shape_of(open_in_memory(readonly=True, memtable_bytes=None))) in left
    db = open_in_memory(background=True, memtable_bytes=None)
    assert comes_true(lambda: len(shape_of(db)) < 4)


def test_a_store_that_is_much_read_merges_level_0(open_in_memory):
    leave_runs_in_level_0(open_in_memory, 3)
    db = open_in_memory(background=True, memtable_bytes=None)
    assert comes_true(
        lambda: all(db[key] for key in range(0, 40_000, 20)) and len(shape_of(db)) == 1
    )


def test_a_busy_store_leaves_the_deletes_of_level_0_until_it_is_quiet(open_in_memory):
    db = open_in_memory(memtable_bytes=32 << 20, background=True)
    scheduler = db._engine.parts.scheduler
    db.bulk_load(dict.fromkeys(range(1000), bytes(100)))
    scheduler.dismiss_workers()
    scheduler._is_busy = True  # as after a flush by the worker
    for key in range(900):
        del db[key]
    db.flush()
    assert sum(table.tombstones for table in tables_of(db)) == 900
    scheduler.note_quiet_second()
    assert sum(table.entries for table in tables_of(db)) == 100
