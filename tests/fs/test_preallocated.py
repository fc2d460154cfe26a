"""A log that is grown ahead with zeros, and written through a mapping."""

import errno
import os
import random
import shutil
from contextlib import suppress
from itertools import count

import pytest
from trials.children import in_child
from trials.simulation import interrupted

import lsmkv
from lsmkv.cli import main
from lsmkv.fs import LocalFolder, preallocated
from lsmkv.fs.preallocated import MOST_AHEAD_BYTES, SMALL_BYTES, PreallocatedFile
from lsmkv.maintenance import logs
from lsmkv.sharing.state import Word
from lsmkv.wal import reader as log_reader
from lsmkv.wal.format import RECORD_HEAD_BYTES

pytestmark = [pytest.mark.twins, pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")]
VALUE = b"v" * 100


@pytest.fixture
def path(memory_path):
    """A folder whose logs are grown ahead."""
    if not isinstance(LocalFolder(str(memory_path)).create_log("probe"), PreallocatedFile):
        pytest.skip("needs Linux, where logs are grown ahead")
    (memory_path / "probe").unlink()
    return memory_path


def filled(path, keys=2000, **options):
    db = lsmkv.open(path / "db", **options)
    for key in range(keys):
        db[key] = VALUE
    return db


def log_of(folder):
    (log,) = folder.glob("*.wal")
    return log


def test_the_file_holds_what_was_appended_and_then_only_zeros(path, monkeypatch):
    monkeypatch.setattr(
        preallocated, "SPAN_BYTES", 4 * MOST_AHEAD_BYTES
    )  # so that several are mapped
    file, rng, written = LocalFolder(str(path)).create_log("log"), random.Random(0), bytearray()
    while len(written) < 12 * MOST_AHEAD_BYTES:
        sizes = [0, 1, 200, 4096, SMALL_BYTES, SMALL_BYTES + 1, 2 * MOST_AHEAD_BYTES]
        data = rng.randbytes(rng.choices(sizes, [5, 50, 500, 300, 50, 10, 1])[0])
        file.append(rng.choice([bytes, memoryview])(data))
        written += data
        if rng.random() < 0.002:
            file.sync()
    found = (path / "log").read_bytes()
    assert found == written.ljust(len(found), b"\0")
    assert len(found) <= len(written) + MOST_AHEAD_BYTES


@pytest.mark.parametrize("options", [{}, {"mmap": False}, {"shared": True}], ids=str)
def test_most_puts_make_no_system_call_unless_mapping_is_off(path, options):
    def write_calls():
        with open("/proc/thread-self/io") as counters:
            return int(dict(line.split(": ") for line in counters)["syscw"])

    with filled(path, **options) as db:
        before = write_calls()
        for key in range(1000):
            db[key] = VALUE
        each = ("mmap" in options) + 2 * ("shared" in options and not lsmkv.compiled)  # a counter
        assert write_calls() - before - 1000 * each in ([0] if "mmap" in options else [0, 1])


def test_a_kill_loses_no_put(path):
    in_child(lambda: (filled(path, 20_000), os._exit(0)))
    assert log_of(path / "db").read_bytes().endswith(bytes(1000))
    assert lsmkv.verify(path / "db").ok
    with lsmkv.open(path / "db") as db:
        assert dict(db) == dict.fromkeys(range(20_000), VALUE)


def test_a_full_disk_is_an_error_and_the_last_bytes_are_still_used(path):
    def fill_the_disk():
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        db, key = filled(path, 0), 0
        with pytest.raises(OSError) as raised:
            for key in range(1000):
                db[key] = VALUE
        assert raised.value.errno == errno.EFBIG and key > 100_000 // 140
        assert list(lsmkv.open(path / "db", readonly=True)) == list(range(key))

    in_child(fill_the_disk)


def test_damage_before_a_sync_mark_is_not_taken_for_the_zeros(path):
    with filled(path) as db:
        db.sync()
        shutil.copytree(path / "db", path / "copy")
    with log_of(path / "copy").open("r+b") as log:
        log.seek(100_000)
        log.write(bytes(8192))
    with pytest.raises(lsmkv.CorruptionError, match="a synced record is not sound"):
        lsmkv.open(path / "copy")


def test_damage_to_a_header_names_its_file_and_not_the_log_before_it(path):
    with filled(path, memtable_bytes=200_000, keys=0, background=False) as db:
        db._engine.parts.scheduler.wake = lambda: None  # so that both logs stay
        for key in range(1500):
            db[key] = VALUE
        db.sync()
        shutil.copytree(path / "db", path / "copy")
    first, second = sorted((path / "copy").glob("*.wal"))
    assert first.read_bytes().endswith(bytes(100))
    second.write_bytes(b"?" + second.read_bytes()[1:])
    with pytest.raises(lsmkv.CorruptionError, match=second.name):
        lsmkv.open(path / "copy")


def test_a_sync_during_a_refresh_is_not_taken_for_damage(path, monkeypatch):
    def write_first(end, logs, search=log_reader._last_mark_after):
        db["late"] = 1
        db.sync()
        return search(end, logs)

    with filled(path) as db, lsmkv.open(path / "db", readonly=True) as reader:
        monkeypatch.setattr(log_reader, "_last_mark_after", write_first)
        reader.refresh()
        assert reader["late"] == 1


def test_a_write_during_a_verify_is_not_taken_for_damage(path, monkeypatch):
    def write_after(*arguments, replay=logs.replay):
        memtables = replay(*arguments)
        db["late"] = 1
        return memtables

    with filled(path) as db:
        monkeypatch.setattr(logs, "replay", write_after)
        assert lsmkv.verify(path / "db").ok and "late" in db


def test_a_refresh_reads_what_is_new_and_the_zeros(path, file_reads):
    with filled(path, 30_000) as db, lsmkv.open(path / "db", readonly=True) as reader:
        data = log_of(path / "db").read_bytes()
        zeros = len(data) - len(data.rstrip(b"\0"))
        db["new"] = 1
        file_reads.clear()
        reader.refresh()
        assert sum(file_reads) < 2000 + 2 * zeros < len(data) / 3
        assert reader["new"] == 1


@pytest.mark.parametrize(("torn_bytes", "name"), [(0, "room"), (20, "torn tail")])
def test_dump_names_what_follows_the_last_record(path, capsys, torn_bytes, name):
    with filled(path, 200):
        data = log_of(path / "db").read_bytes()
    cut = data[: len(data.rstrip(b"\0")) - torn_bytes]
    (path / "000001.wal").write_bytes(cut.ljust(len(data), b"\0"))
    assert main(["dump", str(path / "000001.wal")]) == 0
    assert name in capsys.readouterr().out


def test_dump_takes_a_record_whose_head_was_not_yet_copied_for_a_torn_tail(path, capsys):
    with filled(path, 200) as db:
        start = len(log_of(path / "db").read_bytes().rstrip(b"\0"))
        db["last"] = VALUE
        data = bytearray(log_of(path / "db").read_bytes())
    data[start : start + RECORD_HEAD_BYTES] = bytes(RECORD_HEAD_BYTES)
    (path / "000001.wal").write_bytes(data)
    assert main(["dump", str(path / "000001.wal")]) == 0
    assert "torn tail" in capsys.readouterr().out


@pytest.mark.parametrize("mmap", [True, False])
def test_a_synced_put_is_in_the_file_when_it_is_synced_and_a_mark_follows(path, monkeypatch, mmap):
    def note(fd):
        if os.readlink(f"/proc/self/fd/{fd}").endswith(".wal"):
            synced.append(log_of(path / "db").read_bytes().rstrip(b"\0"))

    with filled(path, 200, sync=True, mmap=mmap) as db:
        synced = []
        monkeypatch.setattr(os, "fdatasync", note)
        monkeypatch.setattr(os, "fsync", note)
        db["a"], db["b"] = b"first", b"second"
        db.sync()  # which has nothing to do
        first, second = synced
        assert first.endswith(b"first") and second.endswith(b"second")
        mark = (1).to_bytes(8, "little") + len(first).to_bytes(8, "little")
        assert second[len(first) + 13 :].startswith(mark)


def test_ctrl_c_at_each_place_of_growing_the_log_loses_nothing(path):
    large = bytes(SMALL_BYTES + 1)  # it is written past the zeros, so the next put grows the file
    with filled(path, 0) as db:
        for chosen in count():
            db[chosen] = large
            places = count()
            with suppress(KeyboardInterrupt):
                interrupted(lambda: db.put("last", 1), lambda _: next(places) == chosen)  # noqa: B023
                break
            db["later"] = chosen
            with lsmkv.open(path / "db", readonly=True) as reader:
                assert dict(reader) == dict(db)
            db.flush()
    assert chosen > 10


def test_shared_writers_with_and_without_a_mapping_take_turns(path):
    handles = [lsmkv.open(path / "db", shared=True, mmap=each) for each in (True, False, True)]
    rng, model = random.Random(0), {}
    for key in range(3000):
        if not key or rng.random() < 0.3:
            db = rng.choice(handles)
        db[key] = model[key] = rng.randbytes(rng.choice([100] * 50 + [20_000, 600_000]))
        if rng.random() < 0.01:
            db.sync()
    shutil.copytree(path / "db", path / "crashed")
    with lsmkv.open(path / "crashed") as recovered:
        assert all(dict(each) == model for each in [recovered, *handles])
    for each in handles:
        each.close()


def test_shared_writers_write_the_zeros_once(path):
    with filled(path, shared=True) as first, lsmkv.open(path / "db", shared=True) as second:
        for key in range(20_000):
            (first, second)[key // 100 % 2][key] = VALUE
        data = log_of(path / "db").read_bytes()
    assert len(data) - len(data.rstrip(b"\0")) <= MOST_AHEAD_BYTES + 20_000


@pytest.mark.parametrize("gap", [0, 40], ids=["its start", "its end"])
def test_a_shared_log_takes_no_record_after_a_part_of_one(path, gap):
    """A writer that is killed in a copy leaves the file's size as it was."""
    with filled(path, shared=True, background=False) as db:
        other = lsmkv.open(path / "db", shared=True, background=False)
        other["before"] = 1
        log, state = log_of(path / "db"), db._engine._coordinator._state
        state.begin(Word.APPEND)
        with open(log, "r+b") as file:
            file.seek(other._engine.version().memtable.log_bytes + gap)
            file.write(b"part of a record")
        torn = log.read_bytes()
        assert db["before"] == 1
        db._engine._coordinator.poll()  # so that the next writer finds no append under way
        other["after"] = 2
        assert db["after"] == 2 and (not log.exists() or log.read_bytes() == torn)
        assert max((path / "db").glob("*.wal")) != log
        other.close()
