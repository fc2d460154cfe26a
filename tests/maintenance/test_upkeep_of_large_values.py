"""Backup, verify and repair, for stores with values on both sides of the threshold."""

import shutil
from random import Random

import pytest
from harm import contents, flip

import lsmkv
from lsmkv import location
from lsmkv.maintenance.backup.place import list_place
from lsmkv.maintenance.backup.restoring import restore
from lsmkv.version.manifest import find_manifest, write_manifest


def large(seed, size=5000):
    return Random(seed).randbytes(size)


def churn(db, random, steps):
    for _ in range(steps):
        key, choice = random.randrange(60), random.random()
        if choice < 0.7:
            size = random.choice([5, 2047, 2048, 6000])
            value = random.randbytes(size // 2).ljust(size)
            db.put(key, value, ttl=random.choice([None, 1e6]))
        elif choice < 0.9:
            if key in db:
                db.touch(key, ttl=random.choice([None, 2e6]))
        elif choice < 0.98:
            db.delete(key)
        else:
            db.delete_range(start=key, stop=key + 3)


def state(db):
    return {key: (value, db.expires_at(key)) for key, value in db.items()}


def manifest_at(path):
    return find_manifest(location.open_folder(path))[0]


def assert_sound(path):
    assert lsmkv.verify(path).problems == []


@pytest.fixture
def db(open_in_memory):
    return open_in_memory(memtable_bytes=100_000, background=False)


@pytest.mark.parametrize("options", [{}, {"compression": "zstd"}, {"max_bytes": 2_000_000}])
def test_a_backup_has_every_live_value_and_no_dead_one(open_in_memory, place, options):
    db = open_in_memory(memtable_bytes=60_000, background=False, **options)
    churn(db, Random(1), 300)
    db.backup(place)
    with lsmkv.open(place, readonly=True) as copy:
        assert state(copy) == state(db)
    blobs = manifest_at(place).blobs
    assert blobs and all(info.live_bytes == info.value_bytes for info in blobs)
    assert_sound(place)


@pytest.mark.parametrize("compression", ["none", "lz4"])
def test_kept_backups_are_followed_and_restored(open_in_memory, memory_path, place, compression):
    db = open_in_memory(memtable_bytes=150_000, background=False, compression=compression)
    random = Random(2)
    db.backup(place, keep=2)
    with lsmkv.open(place, readonly=True) as follower:
        for _ in range(60):
            churn(db, random, random.choice([1, 4, 12]))
            db.backup(place, keep=2)
            follower.refresh()
            assert state(follower) == state(db)
            assert_sound(place)
    restore(list_place(location.open_folder(place)), None, location.open_folder(memory_path / "r"))
    assert_sound(memory_path / "r")
    with lsmkv.open(memory_path / "r", background=False) as restored:
        assert state(restored) == state(db)
        churn(restored, random, 100)
        restored.backup(place, keep=1)
        assert contents(place) == dict(restored.items())
    assert_sound(memory_path / "r")


def test_an_unflushed_value_is_sent_once_though_it_is_touched(open_in_memory, place):
    db, sent = open_in_memory(memtable_bytes=1 << 25, background=False), 0
    for number in range(70):
        db[number] = large(number, 40_000)
        db.touch(number // 2, ttl=1e6)
        db.backup(place, keep=1)
        sent += lsmkv.backups(place)[-1].new_bytes
    assert not db._engine.version().runs, "nothing was to be flushed"
    assert sent < 1.05 * 70 * 40_000
    assert contents(place) == dict(db.items())
    assert len(manifest_of_newest(place).runs) < 15


def test_small_parcels_are_gathered_once(open_in_memory, memory_path):
    db, place, sent = (
        open_in_memory(memtable_bytes=1 << 25, background=False),
        memory_path / "place",
        0,
    )
    for number in range(150):
        db[number] = large(number, 10_000)
        db.backup(place, keep=1)
        sent += lsmkv.backups(place)[-1].new_bytes
    assert len(manifest_of_newest(place).blobs) < 30 and sent < 2 * 150 * 10_000
    assert contents(place) == dict(db.items())


def manifest_of_newest(place):
    listing = list_place(location.open_folder(place))
    return listing.record(listing.newest).manifest


def test_a_follower_tells_two_blob_files_of_one_number_apart(memory_path, place):
    first, second = memory_path / "first", memory_path / "second"
    lsmkv.open(first).close()
    shutil.copytree(first, second)

    def back_up(path, value):
        with lsmkv.open(path, background=False) as db:
            db["key"] = value
            db.compact()
            db.backup(place, keep=2)
        return [info.file for info in manifest_at(path).blobs]

    numbers = back_up(first, large(1))
    with lsmkv.open(place, readonly=True) as follower, follower.snapshot() as before:
        assert back_up(second, large(2)) == numbers
        follower.refresh()
        assert (before["key"], follower["key"]) == (large(1), large(2))


def test_a_file_that_a_place_has_lost_is_named_and_sent_again(db, tmp_path):
    db.update({n: large(n) for n in range(30)})
    db["unflushed"] = large(99)
    db.backup(place := tmp_path / "place", keep=1)
    files = [*place.glob("*.blob"), *place.glob("*.wal")]
    assert {file.suffix for file in files} == {".blob", ".wal"}
    for file in files:
        flip(file, 3000)
        assert any(file.name in problem for problem in lsmkv.verify(place).problems)
        file.unlink()
        db.backup(place, keep=1)
        assert_sound(place)
        assert contents(place) == dict(db.items())


@pytest.fixture(params=[".wal", ".blob"])
def overwritten(request, memory_path):
    """A closed store, and the file with the newer of the two values that each key has had."""
    with lsmkv.open(path := memory_path / "db", background=False) as db:
        db.update(dict.fromkeys(range(100), b"old"))
    with lsmkv.open(path, background=False) as db:
        for _ in range(1 if request.param == ".wal" else 3):  # a mostly dead log is not kept
            db.update({n: large(n) for n in range(5)})
    (file,) = path.glob(f"*{request.param}")
    return path, file


def test_verify_reads_every_byte_of_a_blob_file(overwritten):
    path, file = overwritten
    assert_sound(path)
    size = manifest_at(path).blobs[0].file_bytes
    for offset in [*range(70), *range(70, size, 1500), *range(size - 40, size)]:
        flip(file, offset)
        (problem,) = lsmkv.verify(path).problems
        assert str(file) in problem
        flip(file, offset)


@pytest.mark.parametrize("keep", [None, 1])
def test_a_damaged_value_is_not_backed_up(overwritten, tmp_path, keep):
    path, file = overwritten
    flip(file, 7000)
    with lsmkv.open(path, readonly=True) as db, pytest.raises(lsmkv.CorruptionError):
        db.backup(tmp_path / "copy", keep=keep)
    assert {file.name for file in (tmp_path / "copy").iterdir()} <= {"LOCK"} or keep


@pytest.mark.parametrize("count", ["live_bytes", "value_bytes"])
def test_verify_checks_the_counts_of_the_manifest(overwritten, count):
    manifest = manifest_at(path := overwritten[0])
    wrong = manifest._replace(blobs=(manifest.blobs[0]._replace(**{count: 7}),))
    write_manifest(location.open_folder(path), wrong)
    (problem,) = lsmkv.verify(path).problems
    assert count[:4] in problem


@pytest.mark.parametrize(("harm", "lost"), [("flip", [1]), ("cut", [3, 4]), ("gone", range(5))])
def test_repair_names_the_lost_values_and_brings_no_older_one_back(overwritten, harm, lost):
    path, file = overwritten
    expected = {key: value for key, value in contents(path).items() if key not in lost}
    if harm == "flip":
        flip(file, 7000)
    elif harm == "cut":
        file.write_bytes(file.read_bytes()[:17_000])
    else:
        file.unlink()
    report = lsmkv.repair(path, repaired := path.with_name("repaired"))
    assert report.lost_keys == list(lost)
    assert [n for n in range(100) if any(n in r for r in report.suspect_ranges)] == list(lost)
    assert contents(repaired) == expected
    assert_sound(repaired)


@pytest.mark.parametrize("seed", range(6))
def test_repair_with_no_manifest_replays_no_kept_log(memory_path, seed):
    live, path = memory_path / "live", memory_path / "crashed"
    with lsmkv.open(live, memtable_bytes=40_000, background=False) as db:
        db.update({n: large(n) for n in range(50, 70)})  # churn leaves some of these live
        churn(db, random := Random(seed), 200)
        while not any(info.is_log for info in db._engine.version().manifest.blobs):
            churn(db, random, 20)
        db.sync()
        expected = state(db)
        shutil.copytree(live, path)
    assert any(info.is_log for info in manifest_at(path).blobs)
    assert_sound(path)
    for file in path.glob("MANIFEST*"):
        file.unlink()
    assert lsmkv.repair(path, memory_path / "repaired").lost_keys == []
    with lsmkv.open(memory_path / "repaired", readonly=True) as repaired:
        assert state(repaired) == expected


def test_get_many_by_url_fetches_large_values_together_and_once(db, tmp_path):
    pytest.importorskip("fsspec")
    db.update({n: large(n) if n % 3 else n for n in range(100)})
    db.backup(tmp_path / "copy")
    keys = [*range(100, -1, -1), 1]
    with lsmkv.open((tmp_path / "copy").as_uri(), readonly=True) as remote:
        before = remote.stats().requests
        assert remote.get_many(keys) == db.get_many(keys)
        assert (after := remote.stats().requests) - before <= 3
        assert remote.get_many(keys) == db.get_many(keys) and remote[1] == large(1)
        assert remote.stats().requests == after
    flip(next((tmp_path / "copy").glob("*.blob")), 7000)
    with (
        lsmkv.open((tmp_path / "copy").as_uri(), readonly=True) as remote,
        pytest.raises(lsmkv.CorruptionError, match=r"\.blob"),
    ):
        remote.get_many(keys)


@pytest.mark.parametrize("harm", ["gone", "cut"])
def test_a_file_that_is_sent_again_mends_the_older_backups_in_a_folder(db, tmp_path, harm):
    db.update({n: large(n) for n in range(30)})
    db.flush()
    db.backup(place := tmp_path / "place", keep=3)
    for file in [*place.glob("*.sst"), *place.glob("*.wal")]:
        file.unlink() if harm == "gone" else file.write_bytes(b"cut")
    assert lsmkv.verify(place).damaged_backups == [1]
    for _ in range(4):  # and it is not pruned while it is needed
        db.backup(place, keep=3)
        assert_sound(place)
