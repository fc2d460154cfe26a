"""Backups with `keep`: each is one moment, costs what has changed, and harms no other."""

import copy
import os
import pickle
import shutil
import stat
import threading
from random import Random

import pytest
from harm import flip

import lsmkv
from lsmkv import location
from lsmkv.maintenance.backup import adding
from lsmkv.maintenance.backup.place import list_place
from lsmkv.maintenance.backup.restoring import restore


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "place"


def fill(db, text="value"):
    for number in range(600):
        db[number * 7 % 400] = f"{text} {number}"
    db.delete_range(start=100, stop=150)
    db["only in the memtable"] = text
    return dict(db.items())


def contents(place, number=None):
    with lsmkv.open(place, readonly=True, backup=number) as db:
        return dict(db.items())


def numbers(place):
    return [backup.number for backup in lsmkv.backups(place)]


def files_at(place):
    return location.open_folder(place).sizes()


def overwrite(place, name, change):
    there = location.open_folder(place)
    data = change(there.read(name))
    file = there.create(name)
    file.append(data)
    file.close()


def unneeded(place):
    listing = list_place(location.open_folder(place))
    needed = {file.name for n in listing.kept() for file in listing.record(n).files.values()}
    needed |= {f"{n:010}.backup" for n in listing.kept()}
    return set(listing.sizes) - needed - {"BACKUPS", "LOCK"}


def restored(place, number, destination):
    restore(list_place(location.open_folder(place)), number, location.open_folder(destination))


# One moment


@pytest.mark.parametrize("handle", ["writable", "shared", "readonly"])
def test_each_kept_backup_is_its_moment(open_in_memory, place, handle):
    db = open_in_memory(shared=handle == "shared", memtable_bytes=20_000)
    source = open_in_memory(readonly=True) if handle == "readonly" else db
    random, moments = Random(1), {}
    for turn in range(1, 41):
        for _ in range(random.choice([0, 1, 5, 40])):
            db[random.randrange(200)] = random.randbytes(30)
            db.delete(random.randrange(200))
        if turn % 3 == 0:
            db.delete_range(start=(start := random.randrange(200)), stop=start + 20)
            db[start + 1] = "after the range delete"
        source.refresh()
        assert source.backup(place, keep=4) == turn
        moments[turn] = dict(db.items())
        assert numbers(place) == list(moments)[-4:]
        assert contents(place, numbers(place)[0]) == moments[numbers(place)[0]]
        assert contents(place) == moments[turn] and not unneeded(place)
    assert db.stats().levels and lsmkv.verify(place).ok


def test_a_backup_changes_nothing_in_the_source(db, tmp_path, place):
    fill(db)
    before = {path.name: path.read_bytes() for path in (tmp_path / "db").iterdir()}
    db.backup(place, keep=1)
    assert {path.name: path.read_bytes() for path in (tmp_path / "db").iterdir()} == before


def test_deadlines_and_the_time_of_a_backup_are_kept(db, place, clock):
    db["covered"] = "old"
    db.backup(place, keep=2)
    db.put("covered", "expired before the backup", ttl=1)
    db.put("soon", 1, ttl=10)
    clock.advance(2)
    db.backup(place, keep=2)
    assert [backup.time for backup in lsmkv.backups(place)] == [clock.now - 2, clock.now]
    assert contents(place) == {"soon": 1}
    clock.advance(10)
    assert contents(place) == {}


def test_equal_tables_are_sent_once_and_both_count(open_store, place):
    db = open_store(filter_allocation="uniform", background=False)
    for value in "aba":
        db["key"] = value
        db.flush()
    db.backup(place, keep=1)
    assert contents(place) == {"key": "a"}
    assert sum(name.endswith(".sst") for name in files_at(place)) == 2


def test_threads_back_up_at_once_beside_a_writer(open_in_memory, place):
    db, done, made = open_in_memory(background=True), threading.Event(), []
    db.update(dict.fromkeys(range(50), 0))

    def write():
        while not done.wait(0.001):
            db.update(dict.fromkeys(range(50), db[0] + 1))

    def back_up():
        made.extend([db.backup(place, keep=30) for _ in range(6)])

    writer, *others = [threading.Thread(target=job) for job in (write, back_up, back_up, back_up)]
    for thread in writer, *others:
        thread.start()
    for thread in others:
        thread.join()
    done.set()
    writer.join()
    assert sorted(made) == numbers(place) == list(range(1, 19))
    values = [set(contents(place, number).values()) for number in numbers(place)]
    assert all(len(moment) == 1 for moment in values) and values == sorted(values, key=min)


# What it costs


def test_only_what_has_changed_is_sent(open_store, place):
    db = open_store()
    db.bulk_load((n, bytes(100)) for n in range(5000))
    db.update((n, b"unflushed" * 11) for n in range(2000))
    db.backup(place, keep=3)
    db[1] = "changed"
    open_store(readonly=True).backup(place, keep=3)  # it shares no memory with the first
    db.backup(place, keep=3)
    full, small, none = lsmkv.backups(place)
    assert full.new_bytes == full.bytes > 700_000
    assert 0 < small.new_bytes == small.bytes - full.bytes < 500 and none.new_bytes == 0


def test_many_small_backups_leave_few_runs_and_send_each_row_few_times(open_in_memory, memory_path):
    db = open_in_memory(memtable_bytes=1 << 24, blob_bytes=0)  # so that the rows hold the values
    place, sent = memory_path / "place", 0
    for turn in range(150):
        db[turn] = bytes(10_000)
        db.backup(place, keep=1)
        sent += lsmkv.backups(place)[0].new_bytes
        assert len(files_at(place)) < 25
    assert sent < 3.2 * 150 * 10_000 and len(contents(place)) == 150


def test_a_backup_reads_few_records_however_many_are_kept(db, place, monkeypatch):
    for db["turn"] in range(12):
        db.backup(place, keep=10)
    kind, names = type(location.open_folder(place)), []
    read = kind.read
    monkeypatch.setattr(kind, "read", lambda self, name: names.append(name) or read(self, name))
    db.backup(place, keep=10)
    assert sum(name.endswith(".backup") for name in names) == 2


def test_a_smaller_keep_prunes_and_a_larger_one_brings_nothing_back(db, place):
    for keep in 5, 5, 5, 1, 5:
        fill(db, f"keep {keep}")
        db.backup(place, keep=keep)
    assert numbers(place) == [4, 5] and not unneeded(place)
    with pytest.raises(FileNotFoundError, match="no backup 3: those from 4 to 5 are kept"):
        contents(place, 3)


# Whose backups


@pytest.mark.parametrize("flushed", [False, True])
def test_a_copy_that_went_its_own_way_shares_numbers_but_no_files(
    open_store, tmp_path, place, flushed
):
    open_store().close()
    shutil.copytree(tmp_path / "db", tmp_path / "twin")
    stores = {"one": open_store(), "two": open_store("twin")}
    for text, db in stores.items():
        db["key"] = text
        if flushed:
            db.flush()
    stores["one"].backup(place, keep=5)
    with lsmkv.open(place, readonly=True) as reader, reader.snapshot() as first:
        for text in "two", "one":
            stores[text].backup(place, keep=5)
            reader.refresh()
            assert reader["key"] == text and first.get_many(["key"]) == ["one"]


def test_a_new_store_at_the_same_path_cannot_prune_the_backups_of_the_lost_one(
    open_store, tmp_path, place
):
    with open_store() as db:
        expected = fill(db)
        db.backup(place, keep=1)
    shutil.rmtree(tmp_path / "db")
    before, new = files_at(place), open_store()
    with pytest.raises(FileExistsError, match=r"another store: choose a new place.*delete BACKUPS"):
        new.backup(place, keep=1)
    assert files_at(place) == before and contents(place) == expected
    location.open_folder(place).remove("BACKUPS")
    assert new.backup(place, keep=1) == 2


def test_a_store_that_was_moved_or_repaired_is_the_same_store(open_store, tmp_path, place):
    with open_store() as db:
        fill(db)
        db.backup(place, keep=1)
    os.rename(tmp_path / "db", tmp_path / "moved")
    lsmkv.repair(tmp_path / "moved", tmp_path / "repaired")
    assert [open_store(name).backup(place, keep=1) for name in ("moved", "repaired")] == [2, 3]


def test_a_store_of_an_older_release_is_known_by_its_path_until_it_is_written(
    open_store, tmp_path, place
):
    for name in "db", "other":
        open_store(name).close()
        (tmp_path / name / "LOCK").write_bytes(b"")
    with open_store(readonly=True) as db:
        db.backup(place, keep=1)
    with pytest.raises(FileExistsError, match="another store"):
        open_store("other", readonly=True).backup(place, keep=1)
    with open_store() as db:
        assert db.backup(place, keep=1) == 2
    shutil.rmtree(tmp_path / "db")
    with pytest.raises(FileExistsError, match="another store"):
        open_store().backup(place, keep=1)


def test_a_restored_store_goes_on_with_its_backups_and_sends_nothing_again(
    db, open_store, tmp_path, place
):
    expected = fill(db)
    db.backup(place, keep=3)
    restored(place, 1, tmp_path / "new")
    assert lsmkv.verify(tmp_path / "new").ok
    new = open_store("new", background=False)
    assert dict(new.items()) == expected
    assert new.backup(place, keep=3) == 2 and lsmkv.backups(place)[-1].new_bytes == 0
    expected = fill(new, "later")
    assert new.backup(place, keep=3) == 3 and contents(place) == expected


def test_wrong_uses_say_what_to_do(db, tmp_path, folder):
    db.backup(folder, keep=1)
    before = files_at(folder)
    for options in {}, {"shared": True}, {"backup": 1}:
        with pytest.raises(lsmkv.ReadOnlyError, match=r"readonly=True.*--from NUMBER"):
            lsmkv.open(folder, **options)
    with pytest.raises(FileExistsError, match="give keep"):
        db.backup(folder)
    assert files_at(folder) == before
    for wrong, error in (0, ValueError), (True, TypeError), ("3", TypeError):
        with pytest.raises(error, match="keep"):
            db.backup(tmp_path / "unmade", keep=wrong)
        with pytest.raises(error, match="backup"):
            lsmkv.open(folder, readonly=True, backup=wrong)
    for look in lsmkv.backups, lambda path: contents(path, 1):
        with pytest.raises(FileNotFoundError, match="no backups here"):
            look(tmp_path / "db")
    assert not (tmp_path / "unmade").exists()


@pytest.mark.parametrize("name", ["db", "notes", "notes/mine.txt"])
def test_a_destination_that_holds_anything_else_is_refused_untouched(db, tmp_path, name):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "mine.txt").write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(FileExistsError, match="must be new, empty, or a place of backups"):
        db.backup(tmp_path / name, keep=1)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.posix("file modes")
@pytest.mark.parametrize("scheme", ["", "file://"])
def test_backups_and_restores_are_as_private_as_the_source(db, tmp_path, folder, scheme):
    fill(db)
    (tmp_path / "db").chmod(0o700)
    with lsmkv.open(f"{scheme}{tmp_path}/db", readonly=True) as source:
        source.backup(f"{scheme}{folder}", keep=1)
        source.backup(tmp_path / "plain")
    restored(f"{scheme}{folder}", 1, tmp_path / "new")
    files = [path for name in ("place", "plain", "new") for path in (tmp_path / name).iterdir()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}


# Damage


@pytest.mark.parametrize("where", [3, 100, -200, -60, -5])
def test_damage_in_any_part_of_a_table_is_not_copied(open_store, tmp_path, place, where):
    with open_store() as db:
        db.backup(place, keep=1)
        fill(db)
    (table,) = (tmp_path / "db").glob("*.sst")
    flip(table, where % table.stat().st_size)
    with pytest.raises(lsmkv.CorruptionError, match=table.name):
        open_store(readonly=True).backup(place, keep=1)
    assert numbers(place) == [1] and not any(name.endswith(".sst") for name in files_at(place))


def test_a_sound_block_of_another_table_is_not_copied(open_store, tmp_path, place):
    for name, text in ("db", "one"), ("other", "two"):
        with open_store(name) as db:
            fill(db, text)
    ours, theirs = (next((tmp_path / name).glob("*.sst")) for name in ("db", "other"))
    ours.write_bytes(theirs.read_bytes()[:-52] + ours.read_bytes()[-52:])
    with pytest.raises(lsmkv.CorruptionError, match="fingerprint"):
        open_store(readonly=True).backup(place, keep=1)


@pytest.mark.parametrize("harm", ["flip", "cut", "delete"])
@pytest.mark.parametrize("flushed", [False, True])
def test_verify_finds_a_damaged_file_and_a_later_backup_replaces_it(
    open_store, place, harm, flushed
):
    db = open_store()
    db.backup(place, keep=9)
    expected = fill(db)
    if flushed:
        db.flush()
    db.backup(place, keep=9)
    db.backup(place, keep=9)
    (name,) = (name for name in files_at(place) if name.endswith(".sst"))
    if harm == "delete":
        location.open_folder(place).remove(name)
    else:
        overwrite(place, name, lambda d: d[:-9] if harm == "cut" else d.replace(b"lue", b"lve", 1))
    report = lsmkv.verify(place)
    assert name in report.problems[0] and report.damaged_backups == [2, 3]
    with pytest.raises(lsmkv.CorruptionError, match=name):
        contents(place)
    if harm == "flip":
        location.open_folder(place).remove(name)
    db.backup(place, keep=1)
    assert contents(place) == expected and lsmkv.verify(place).ok and not unneeded(place)


def test_a_damaged_newest_record_is_an_error_and_stops_no_later_backup(db, place):
    first = fill(db)
    db.backup(place, keep=3)
    second = fill(db, "later")
    db.backup(place, keep=3)
    overwrite(place, "0000000002.backup", lambda data: data.replace(b"time", b"tame"))
    with pytest.raises(lsmkv.CorruptionError, match=r"0000000002\.backup.*by their numbers"):
        contents(place)
    assert lsmkv.verify(place).damaged_backups == [2] and numbers(place) == [1]
    assert db.backup(place, keep=3) == 3
    assert (contents(place, 1), contents(place)) == (first, second)
    db.backup(place, keep=2)
    assert lsmkv.verify(place).ok and not unneeded(place)


def test_an_attempt_that_is_cut_off_is_resumed(db, place):
    expected, totals = fill(db), []

    class Meter(list):
        def __enter__(self):
            return self.note

        def __exit__(self, *_):
            pass

        def note(self, done_bytes):
            if not totals[1:] and sum(name.endswith(".sst") for name in files_at(place)) == 2:
                raise KeyboardInterrupt

    def back_up():
        there = location.open_folder(place)
        adding.add_backup(db._engine, there, 1, lambda total: totals.append(total) or Meter())

    with pytest.raises(KeyboardInterrupt):
        back_up()
    assert lsmkv.backups(place) == []
    with pytest.raises(FileNotFoundError, match="no backup is finished yet"):
        contents(place)
    back_up()
    assert totals[1] < totals[0] and contents(place) == expected and not unneeded(place)


# Readers


def test_a_reader_moves_only_on_refresh_and_only_if_it_follows(db, place):
    db["turn"] = 1
    db.backup(place, keep=2)
    with (
        lsmkv.open(place, readonly=True) as follower,
        lsmkv.open(place, readonly=True, backup=1) as fixed,
    ):
        db["turn"] = 2
        db.backup(place, keep=2)
        assert follower["turn"] == 1
        for clone in copy.copy, lambda store: pickle.loads(pickle.dumps(store)):
            with clone(follower) as moved, clone(fixed) as unmoved:
                assert (moved["turn"], unmoved["turn"]) == (2, 1)
        follower.refresh()
        fixed.refresh()
        assert (follower["turn"], fixed["turn"]) == (2, 1)


def test_a_backup_that_is_pruned_as_it_is_opened_gives_way_to_the_next(db, folder, monkeypatch):
    fill(db)
    db.backup(folder, keep=1)
    kind, later = type(location.open_folder(folder)), []
    really_open = kind.open

    def overtaken(self, name, **options):
        if self.path == str(folder) and not later:
            later.append(fill(db, "later"))
            db.backup(folder, keep=1)
        return really_open(self, name, **options)

    monkeypatch.setattr(kind, "open", overtaken)
    assert [contents(folder)] == later


def test_repair_and_dask_read_the_newest_backup(db, tmp_path, place):
    expected = fill(db)
    db.backup(place, keep=1)
    assert not lsmkv.repair(place, tmp_path / "repaired").problems
    assert contents(tmp_path / "repaired") == expected
    pytest.importorskip("dask.bag", reason="needs Dask: pip install '.[dask]'")
    bag = pytest.importorskip("lsmkv.dask").read(place)
    fill(db, "later")
    db.backup(place, keep=2)
    assert dict(bag.compute(scheduler="synchronous")) == expected
    db.backup(place, keep=1)
    with pytest.raises(lsmkv.Error, match="that state is gone"):
        bag.compute(scheduler="synchronous")
