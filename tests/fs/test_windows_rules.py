"""The engine where an open file cannot be deleted or replaced, on the simulated disk."""

import pytest
from trials import simulation
from trials.windows_disk import WindowsDisk

import lsmkv

PATH = "/simulated/db"


@pytest.fixture
def disk():
    with WindowsDisk().mounted() as disk:
        yield disk


@pytest.fixture
def db(disk):
    with lsmkv.open(PATH, memtable_bytes=4096, background=False) as db:
        yield db


def garbage(disk, db):
    manifest = db._engine.version().manifest
    needed = {f"{manifest.first_log:06}.wal", *(table.name for table in manifest.tables)}
    return {n for n in disk.directories[PATH].files if n.endswith((".sst", ".wal"))} - needed


def test_the_disk_keeps_the_rules(disk):
    folder = disk.open_folder(PATH)
    folder.make()
    folder.create("other").close()
    file, mutex = folder.create("open"), folder.mutex("locked")
    mutex.acquire()
    for refused in [
        lambda: folder.remove("open"),
        lambda: folder.create("open"),
        lambda: folder.rename("open", "new"),
        lambda: folder.rename("other", "open"),
        lambda: folder.read("locked"),
        lambda: folder.create("x" * 250),
    ]:
        with pytest.raises(OSError):
            refused()
    file.close()
    folder.remove("open")


def test_a_job_leaves_no_file_that_only_it_was_using(disk, db):
    for key in range(500):
        db[key % 200] = key
    for job in [db.flush, db.compact, lambda: db.bulk_load((k, k) for k in range(2000))]:
        job()
        assert garbage(disk, db) == set()


def test_a_table_that_a_reader_has_open_is_deleted_once_it_lets_go(disk, db):
    db[1] = 1
    db.flush()
    reader = lsmkv.open(PATH, readonly=True)
    db[1] = 2
    db.compact()
    assert reader[1] == 1 and len(garbage(disk, db)) == 1
    reader.close()
    db.close()
    assert sum(name.endswith(".sst") for name in disk.directories[PATH].files) == 1


@pytest.mark.parametrize("shared", [False, True])
def test_a_compaction_deletes_its_inputs_at_once_or_else_by_close(disk, shared):
    with lsmkv.open(PATH, shared=shared, background=False) as db:
        for value in range(3):
            db[1] = value
            db.flush()
        db.compact()
        assert garbage(disk, db) == set()
        with db.snapshot():
            db[1] = 3
            db.compact()
            assert len(garbage(disk, db)) == 1
    assert garbage(disk, lsmkv.open(PATH, readonly=True)) == set()


@pytest.mark.parametrize("job", ["flush", "compact", "bulk_load"])
@pytest.mark.parametrize("failing", ["append", "sync"])
def test_a_job_that_fails_leaves_no_half_table_while_its_error_is_kept(disk, db, job, failing):
    db[1] = 1
    db.flush()
    db[1] = 2
    if job == "compact":
        db.flush()
    disk.watch = lambda call, name: "before" if call == failing and ".sst" in name else None
    with pytest.raises(OSError) as kept:
        db.bulk_load([(2, 2)]) if job == "bulk_load" else getattr(db, job)()
    disk.watch = lambda call, name: None
    assert kept.tb and {name for name in garbage(disk, db) if name.endswith(".sst")} == set()


def test_a_backup_that_fails_leaves_its_destination_empty(disk, db):
    db[1] = 1
    disk.watch = lambda call, name: "before" if call == "append" else None
    with pytest.raises(OSError):
        db.backup("/simulated/copy")
    disk.watch = lambda call, name: None
    assert list(disk.directories["/simulated/copy"].files) == ["LOCK"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_power_cuts_and_failing_calls_break_no_promise(seed):
    assert simulation.power_cut_trial(seed, WindowsDisk())["power cuts"] > 0
