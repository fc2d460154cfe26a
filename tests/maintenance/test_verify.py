"""`verify` finds any damage, names the file, and raises no false alarm."""

import errno
import pickle
import threading
from fractions import Fraction

import pytest
from harm import build, files_of, flip, largest_table

import lsmkv
from lsmkv import location
from lsmkv.codec.keys import encode_key
from lsmkv.fs.host import system
from lsmkv.table import writer
from lsmkv.table.block import pack_block
from lsmkv.table.filters.bloom import Bloom
from lsmkv.version.manifest import Manifest, RunInfo, write_manifest


@pytest.mark.parametrize("compression", ["none", "lz4", "zstd"])
@pytest.mark.parametrize("crashed", [False, True])
def test_a_sound_store_passes_and_is_not_changed(tmp_path, compression, crashed):
    build(path := tmp_path / "db", compression=compression, crashed=crashed)
    (path / ".DS_Store").write_text("a stranger's")
    before = files_of(path)
    report = lsmkv.verify(path)
    assert (report.ok, bool(report), report.problems, report.logs) == (True, True, [], crashed)
    assert report.bytes == sum(len(before[name]) for name in before if name[0].isdigit())
    assert files_of(path) == before


def test_a_flipped_bit_in_any_byte_of_any_file_is_found(tmp_path):
    path = tmp_path / "db"
    with lsmkv.open(path) as db:
        db["a"] = "old"
        db.flush()
        db.delete_range(start="b", stop="c")
        db["d"] = [1]
    for name, data in files_of(path).items():
        for offset in range(len(data)):
            flip(path / name, offset, offset % 8)
            report = lsmkv.verify(path)
            assert not report and f"{name} is damaged" in report.problems[0], (name, offset)
            (path / name).write_bytes(data)


def test_each_file_is_missed_when_cut_or_deleted(tmp_path):
    build(path := tmp_path / "db", crashed=True)
    for name, data in files_of(path).items():
        # A log that is cut short looks like one that a crash has cut.
        for size in [None] if name.endswith(".wal") else [None, 0, 30]:
            (path / name).unlink() if size is None else (path / name).write_bytes(data[:size])
            assert f"{name} is damaged" in lsmkv.verify(path).problems[0], (name, size)
        (path / name).write_bytes(data)


def test_all_damaged_files_are_listed(tmp_path):
    build(path := tmp_path / "db", crashed=True)
    names = list(files_of(path))
    for name in names:
        flip(path / name, 60)
    problems = lsmkv.verify(path).problems
    assert all(any(f"{name} is" in problem for problem in problems) for name in names)


def test_a_torn_tail_that_was_never_synced_is_no_damage(tmp_path):
    build(path := tmp_path / "db", crashed=True)
    with next(path.glob("*.wal")).open("ab") as log:
        log.write(b"half a record")
    assert lsmkv.verify(path).ok


def test_writes_that_recovery_would_drop_from_an_unsynced_log_are_a_problem(db, tmp_path):
    for number in range(5):
        db[number] = f"value {number}"
    (log,) = (tmp_path / "db").glob("*.wal")
    flip(log, log.read_bytes().index(b"value 2"))
    (problem,) = lsmkv.verify(tmp_path / "db").problems
    assert "sound records follow" in problem
    assert lsmkv.repair(tmp_path / "db", tmp_path / "new").keys == 4


def forge(path, keys, entries, /, **claims):
    """A store of one table, whose checksums all hold."""
    folder = location.open_folder(path)
    table = writer.TableWriter(folder, 1, "none")
    table.add(pack_block(keys, entries))
    info = table.finish(10, [])._replace(**claims)
    write_manifest(folder, Manifest()._replace(runs=(RunInfo(1, (info,)),)))


A, B, C = map(encode_key, "abc")


@pytest.mark.parametrize(
    ("keys", "entry", "claims", "reason"),
    [
        ([A, C, B], b"\x10", {}, "out of order"),
        ([A, A], b"\x10", {}, "out of order"),
        ([b"\x20\xff"], b"\x10", {}, "malformed key"),
        ([b"\x42\x00\x01"], b"\x10", {}, "malformed key"),  # 1, with a leading zero
        ([A], b"\x12\xc1", {}, "malformed value"),
        ([A], b"\x01z", {}, "malformed value"),
        ([A, B], b"\x10", {"smallest": B}, "outside the range"),
        ([A, B], b"\x10", {"entries": 3}, "about entries"),
        ([A, B], b"\x00", {"tombstones": 0}, "about tombstones"),
        ([A, B], b"\x10", {"fingerprint": 1}, "not the table that the manifest names"),
    ],
)
def test_nonsense_under_a_sound_checksum_is_found(tmp_path, keys, entry, claims, reason):
    forge(tmp_path, keys, [entry] * len(keys), **claims)
    (problem,) = lsmkv.verify(tmp_path).problems
    assert reason in problem


def test_a_filter_that_lacks_a_key_is_found(tmp_path, monkeypatch):
    build_filter = Bloom.build
    monkeypatch.setattr(Bloom, "build", lambda hashes, bits: build_filter(hashes[8:], 40))
    forge(tmp_path, [A, B, C], [b"\x10"] * 3)
    (problem,) = lsmkv.verify(tmp_path).problems
    assert "the filter lacks a key" in problem


def test_a_block_of_another_table_is_found(tmp_path):
    for name in "xy":
        with lsmkv.open(tmp_path / name) as db:
            db["key"] = name
    table = largest_table(tmp_path / "x")
    ours, theirs = ((tmp_path / name / table.name).read_bytes() for name in "xy")
    (tmp_path / "x" / table.name).write_bytes(
        theirs[: table.tail_offset] + ours[table.tail_offset :]
    )
    assert "not all of the same table" in lsmkv.verify(tmp_path / "x").problems[0]


def test_nothing_is_unpickled(open_store, tmp_path, monkeypatch):
    db = open_store(serializer=pickle)
    db["in a table"] = Fraction(1, 2)
    db.flush()
    db["in the log"] = Fraction(1, 3)
    monkeypatch.delattr(pickle, "loads")
    assert lsmkv.verify(tmp_path / "db").ok


def test_a_sector_that_cannot_be_read_is_a_problem(tmp_path, monkeypatch):
    build(path := tmp_path / "db")
    read_at = system.read_at

    def failing(fd, size, offset):
        if offset <= 100 < offset + size:
            raise OSError(errno.EIO, "Input/output error")
        return read_at(fd, size, offset)

    monkeypatch.setattr(system, "read_at", failing)
    assert "the disk cannot read it" in lsmkv.verify(path).problems[0]


def test_it_raises_no_alarm_beside_a_compacting_writer(open_store, tmp_path):
    db, done = open_store(memtable_bytes=4096), threading.Event()

    def write():
        step = 0
        while not done.wait(0.0002):
            db.update({(step := step + 1) * 7 % 300: "x" * 50 for _ in range(5)})
            db.sync()

    thread = threading.Thread(target=write)
    thread.start()
    try:
        while db._engine.version().manifest.generation < 60:
            assert lsmkv.verify(tmp_path / "db").problems == []
    finally:
        done.set()
        thread.join()


def test_what_is_no_store_is_an_error_and_not_a_report(tmp_path):
    for path in tmp_path / "missing", tmp_path:
        with pytest.raises(FileNotFoundError):
            lsmkv.verify(path)
    (tmp_path / "CURRENT").write_text("MANIFEST-000002")
    (tmp_path / "000005.sst").write_text("a table of another engine")
    for path in tmp_path, tmp_path / "CURRENT":
        with pytest.raises(lsmkv.FormatError, match="not an lsmkv store"):
            lsmkv.verify(path)
