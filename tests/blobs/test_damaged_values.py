"""A damaged large value costs its own key, and nothing else."""

from random import Random

import pytest
from harm import contents, flip

import lsmkv
from lsmkv import location
from lsmkv.maintenance.backup.place import list_place
from lsmkv.maintenance.backup.restoring import restore

pytestmark = pytest.mark.twins

KEYS, HARMED = range(12), 5
OTHERS = [key for key in KEYS if key != HARMED]


def value(key, turn=0):
    return Random(f"{key} {turn}").randbytes(5000)


def harm(path, offset=100):
    """`offset` counts from the value's first byte. Its record's length is at -12."""
    (file,) = (file for file in path.iterdir() if value(HARMED) in file.read_bytes())
    flip(file, file.read_bytes().index(value(HARMED)) + offset)
    return file


@pytest.fixture(params=[".wal", ".blob"])
def path(request, memory_path):
    """A closed store, with all its values in one file of this kind."""
    with lsmkv.open(memory_path / "db", background=False) as db:
        db.update({key: value(key) for key in KEYS})
        if request.param == ".blob":
            db.compact()
    return memory_path / "db"


def check_only_it_is_lost(db, turn=0):
    with pytest.raises(lsmkv.CorruptionError):
        db[HARMED]
    assert db.get_many(OTHERS) == [value(key, turn) for key in OTHERS]


@pytest.mark.parametrize("options", [{}, {"max_bytes": 400_000}, {"compression": "zstd"}])
def test_writes_go_on_and_the_file_is_reclaimed(path, options):
    file = harm(path)
    with lsmkv.open(path, background=False, **options) as db:
        for turn in range(12):
            db.update({key: value(key, turn) for key in OTHERS})
            db.flush()
            check_only_it_is_lost(db, turn)
    assert not file.exists()
    assert any("lost to damage" in problem for problem in lsmkv.verify(path).problems)
    assert lsmkv.repair(path, path.with_name("repaired")).lost_keys == [HARMED]
    with lsmkv.open(path, blob_bytes=0) as db:
        db.compact()
        check_only_it_is_lost(db, turn)
        with pytest.raises(lsmkv.CorruptionError) as raised:
            db[HARMED]
        assert raised.value.path == str(file)
        db[HARMED] = "anew"
        db.compact()
    assert lsmkv.verify(path).problems == []


@pytest.mark.posix  # it changes a file that is open
def test_a_flush_gets_past_a_damaged_value_in_its_log(open_in_memory, memory_path):
    db = open_in_memory(background=False, memtable_bytes=1 << 20)
    db[HARMED] = value(HARMED)
    for _ in range(3):  # a mostly dead log is not kept
        db.update({key: value(key) for key in OTHERS})
    file = harm(memory_path / "db")
    db.flush()
    assert not file.exists()
    check_only_it_is_lost(db)


@pytest.mark.posix  # it changes a file that is open
def test_each_read_of_an_unflushed_value_is_checked(open_in_memory, memory_path):
    db = open_in_memory(background=False, memtable_bytes=1 << 20)
    db.update({key: value(key) for key in KEYS})
    assert db[HARMED] == value(HARMED)
    log = memory_path / "db" / "000001.wal"
    start = log.read_bytes().index(value(HARMED))
    for offset in [*range(start - 20, start + 2), start + 4999]:
        flip(log, offset)
        check_only_it_is_lost(db)
        flip(log, offset)


@pytest.mark.parametrize("keep", [None, 1])
def test_no_backup_passes_over_a_value_that_is_marked_as_lost(path, keep):
    harm(path)
    with lsmkv.open(path) as db:
        db.compact()
        with pytest.raises(lsmkv.CorruptionError, match="lost to damage"):
            db.backup(path.with_name("place"), keep=keep)
        del db[HARMED]
        db.backup(path.with_name("place"), keep=keep)
    assert contents(path.with_name("place")) == {key: value(key) for key in OTHERS}


@pytest.mark.parametrize("offset", [100, -12], ids=["value", "length"])
@pytest.mark.parametrize("death", ["overwritten", "flushed", "range deleted", "expired"])
def test_damage_in_a_dead_value_stops_no_backup(path, clock, death, offset):
    harm(path, offset)
    place, restored = path.with_name("place"), path.with_name("restored")
    with lsmkv.open(path, background=False) as db:
        if death == "expired":
            db.touch(HARMED, ttl=1)
            clock.advance(2)
        elif death == "range deleted":
            db.delete_range(start=HARMED, stop=HARMED + 1)
        else:
            db[HARMED] = "anew"
        if death == "flushed":
            db.flush()
        db.backup(place, keep=1)
        restore(list_place(location.open_folder(place)), None, location.open_folder(restored))
        assert contents(place) == contents(restored) == dict(db.items())
