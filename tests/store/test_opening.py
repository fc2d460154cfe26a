"""Options, read-only handles, and what closing ends."""

import math
import subprocess
import sys
import threading

import pytest
from reference import WRITES, tables_of

import lsmkv

READS = {
    "get": lambda db: db.get("a"),
    "getitem": lambda db: db["a"],
    "in": lambda db: "a" in db,
    "get_many": lambda db: db.get_many([]),
    "expires_at": lambda db: db.expires_at("a"),
    "get_buffer": lambda db: db.get_buffer("z"),
    "namespace": lambda db: db.namespace("n").get("a"),
    "explain": lambda db: db.explain("a"),
    "items": lambda db: list(db.items()),
    **{call.__name__: call for call in (len, bool, iter, reversed)},
    **{
        name: getattr(lsmkv.Store, name)
        for name in (
            "scan",
            "scan_keys",
            "count",
            "first",
            "last",
            "snapshot",
            "refresh",
            "stats",
            "sync",
        )
    },
}


def settings_of(db):
    return db._engine.version().manifest.settings[:4]


def files_in(folder):
    """All but the lock file, which holds the store's random identity."""
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != "LOCK"}


def test_a_store_is_a_folder_that_is_made_on_first_use(tmp_path):
    with lsmkv.open(str(tmp_path / "shop.db")) as db:
        db["a"] = 1
    assert (tmp_path / "shop.db").is_dir()
    with lsmkv.open(tmp_path / "shop.db", create=False) as db:
        assert db["a"] == 1


@pytest.mark.parametrize("options", [{"create": False}, {"readonly": True}])
def test_a_missing_store_is_not_made_unless_asked(tmp_path, options):
    with pytest.raises(FileNotFoundError, match="absent"):
        lsmkv.open(tmp_path / "absent", **options)
    assert not any(tmp_path.iterdir())


def test_a_store_stays_where_it_was_opened_when_the_working_folder_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with lsmkv.open("db") as db:
        monkeypatch.chdir("db")
        db["a"] = 1
    with lsmkv.open(tmp_path / "db", readonly=True) as db:
        assert db["a"] == 1


def test_saved_options_keep_their_value_when_left_out(open_store):
    for given, expected in [
        ({}, (10, "monkey", "none", 32 << 20)),
        ({"bits_per_key": 0, "compression": "lz4"}, (0, "monkey", "lz4", 32 << 20)),
        ({"filter_allocation": "uniform", "memtable_bytes": 99}, (0, "uniform", "lz4", 99)),
        ({}, (0, "uniform", "lz4", 99)),
    ]:
        with open_store(**given) as db:
            assert settings_of(db) == expected


def test_a_changed_option_affects_new_tables_and_compact_rewrites_all(open_store):
    def kinds():
        return {(table.compression, table.filter_bits > 0) for table in tables_of(db)}

    with open_store(bits_per_key=0) as db:
        db["a"] = 1
    db = open_store(bits_per_key=10, compression="zstd")
    db["b"] = 2
    db.flush()
    assert kinds() == {("none", False), ("zstd", True)}
    db.compact()
    assert kinds() == {("zstd", True)}
    assert dict(db.items()) == {"a": 1, "b": 2}


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        *(("bits_per_key", bits, ValueError) for bits in (-1, 65, math.nan)),
        ("bits_per_key", "10", TypeError),
        ("filter_allocation", "even", ValueError),
        ("compression", "gzip", ValueError),
        ("memtable_bytes", 0, ValueError),
        ("memtable_bytes", 1 << 40, ValueError),
        ("memtable_bytes", 1e6, TypeError),
        ("cache_bytes", -1, ValueError),
        ("lock_timeout", -1, ValueError),
        ("serializer", "pickle", TypeError),
        ("read_only", True, TypeError),
    ],
)
def test_a_wrong_option_is_named_before_a_folder_is_made(tmp_path, name, value, error):
    with pytest.raises(error, match=name):
        lsmkv.open(tmp_path / "db", **{name: value})
    assert not any(tmp_path.iterdir())


def test_a_read_only_handle_reads_refuses_writes_and_changes_no_file(open_store, tmp_path):
    open_store(background=False)["a"] = 1
    before = files_in(tmp_path / "db")
    with open_store(readonly=True, compression="lz4") as reader:
        for read in READS.values():
            read(reader)
        for write in WRITES.values():
            with pytest.raises(lsmkv.ReadOnlyError):
                write(reader)
    assert files_in(tmp_path / "db") == before


def test_a_read_only_handle_stays_as_it_was_until_refresh(db, open_store):
    db["a"] = 1
    reader = open_store(readonly=True)
    db["a"] = 2
    db.compact()
    assert reader["a"] == 1
    reader.refresh()
    assert reader["a"] == 2


@pytest.mark.parametrize("name", READS | WRITES)
def test_a_closed_store_refuses_every_call(db, open_store, name):
    for handle in db, open_store(readonly=True):
        handle.close()
        handle.close()
        with pytest.raises(lsmkv.ClosedError):
            (READS | WRITES)[name](handle)


def test_closing_ends_iterators_and_snapshots(db):
    db.update({"a": 1, "b": 2})
    begun, fresh, snapshot = db.scan(), reversed(db.values()), db.snapshot()
    next(begun)
    db.close()
    for call in [begun.__next__, fresh.__next__, snapshot.scan, lambda: snapshot["a"]] * 2:
        with pytest.raises(lsmkv.ClosedError):
            call()


def test_a_scan_outlives_a_store_that_nobody_holds(tmp_path):
    lsmkv.open(tmp_path).update({"a": 1})
    scan = lsmkv.open(tmp_path).scan()
    assert list(scan) == [("a", 1)]


def test_without_background_there_are_no_threads_and_a_run_repeats_exactly(
    open_in_memory, memory_path
):
    before = set(threading.enumerate())
    for name in "first", "second":
        with open_in_memory(name) as db:
            for n in range(500):
                db[n * 37 % 501] = n
            assert set(threading.enumerate()) <= before
    assert files_in(memory_path / "first") == files_in(memory_path / "second")


def test_every_error_derives_from_one():
    names = ["Corruption", "Format", "Locked", "ReadOnly", "Closed", "Serializer", "FilterFull"]
    assert all(issubclass(getattr(lsmkv, f"{name}Error"), lsmkv.Error) for name in names)


def test_importing_loads_nothing_that_only_other_features_need():
    code = "import sys, lsmkv; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "lsmkv.store.store" in loaded
    assert not {"click", "tqdm", "lsmkv.cli", "numpy", "fsspec", "dask"} & set(loaded)
