"""Shared handles after forks, deaths and full disks, and left idle."""

import errno
import os
import sys
import tracemalloc
import weakref

import pytest
from trials.children import Child, in_child, shared_number
from trials.disk import Disk
from trials.simulation import PATH

import lsmkv
from lsmkv._twins import PLAIN
from lsmkv.fs.host import system

pytestmark = [pytest.mark.twins, pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")]


@pytest.fixture
def join(open_in_memory):
    return lambda **options: open_in_memory(shared=True, **options)


@pytest.mark.posix("fork")
def test_a_forked_child_does_not_save_the_parents_options_again(join):
    first, second = join(max_bytes=20_000), join(max_bytes=0)
    second.update(dict.fromkeys(range(2000), bytes(100)))
    second.flush()
    in_child(lambda: first.get(0))
    assert len(second) == 2000


@pytest.mark.posix("fork")
def test_a_forked_child_lets_go_of_the_tables_that_it_inherited(join):
    db, cleared = join(background=True), shared_number()
    db.bulk_load(dict.fromkeys(range(100)))
    table = weakref.ref(db._engine.version().runs[0].tables[0])

    def child():
        while not cleared[0]:
            os.sched_yield()
        assert not db and table() is None

    with Child(child) as forked:
        db.clear()
        db.compact()
        cleared[0] = 1
        assert forked.wait() == 0


@pytest.mark.posix("fork")
def test_reads_do_not_go_through_a_dead_writers_record_again_and_again(join, file_reads):
    db = join(memtable_bytes=32 << 20, mmap=False)  # so that each record is one `write`
    db["small"] = 1

    def die_in_a_put():
        write = os.write

        def write_half_and_die(fd, data):
            if len(data) > 1 << 20:
                write(fd, data[: len(data) // 2])
                os._exit(0)
            return write(fd, data)

        os.write = write_half_and_die
        db.update(dict.fromkeys(range(40_000), bytes(100)))
        os._exit(1)

    in_child(die_in_a_put)
    assert db["small"] == 1
    file_reads.clear()
    assert [db["small"] for _ in range(20)] == [1] * 20
    assert sum(file_reads) < 2000  # the plain build reads the counters so
    db["later"] = 2
    assert list(db) == ["later", "small"]


def test_the_first_shared_open_reads_on_a_full_disk_and_joins_when_there_is_room():
    def full(call, name):
        return "before" if call in ("create", "append") or name.startswith("SHARED") else None

    with Disk().mounted() as disk:
        with lsmkv.open(PATH, background=False) as db:
            db["a"] = 1
        disk.watch = full
        db = lsmkv.open(PATH, shared=True, background=False)
        assert dict(db) == {"a": 1}
        with pytest.raises(OSError) as raised:
            db["b"] = 2
        assert raised.value.errno == errno.ENOSPC
        disk.watch = lambda call, name: None
        lsmkv.open(PATH, shared=True, background=False)["c"] = 3
        assert db["c"] == 3
        db["b"] = 2
        assert list(db) == ["a", "b", "c"]


def test_a_record_that_a_power_cut_cut_off_stays_lost_if_recovery_finds_the_disk_full():
    """A new record in the gap before it would make it part of the log again."""
    with Disk().mounted() as disk:
        db, ends = lsmkv.open(PATH, background=False), []
        for key in "abc":
            db[key] = 1
            ends.append(db._engine.version().memtable.log_bytes)
        db._engine.abandon()
        log = disk.open_folder(PATH)._file("000001.wal")
        log.data = log.data[: ends[0]].ljust(ends[1], b"\0") + log.data[ends[1] :]
        disk.watch = lambda call, name: (
            "before" if (call, name[-4:]) == ("create", ".sst") else None
        )
        db = lsmkv.open(PATH, shared=True, background=False)
        disk.watch = lambda call, name: None
        db["d"] = 1
        assert list(lsmkv.open(PATH, readonly=True)) == ["a", "d"]


def test_a_handle_that_could_not_join_reads_while_another_is_stopped_in_open():
    with Disk().mounted() as disk:
        with lsmkv.open(PATH, background=False) as db:
            db["a"] = 1
        disk.watch = lambda call, name: "before" if name.startswith("SHARED") else None
        db = lsmkv.open(PATH, shared=True, background=False)
        disk.watch = lambda call, name: None
        door = disk.open_folder(PATH).mutex("SHARED.door")
        assert door.acquire(False, False)
        assert db["a"] == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc")
@pytest.mark.parametrize("mmap", [True, False])
def test_a_full_copy_on_write_disk_refuses_writes_and_serves_reads(
    join, memory_path, monkeypatch, mmap
):
    """On Btrfs even an overwrite needs space. A store to a mapping would be a SIGBUS."""

    def no_space(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(system.Directory, "overwrites_in_place", lambda _: False)
    db = join(mmap=mmap)
    db["a"] = 1
    with open("/proc/self/maps") as maps:
        assert [line for line in maps if f"{memory_path}/" in line and " rw" in line] == []
    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", no_space)
        with pytest.raises(OSError):
            db["b"] = 2
        assert db["a"] == join(mmap=mmap)["a"] == 1
    db["b"] = 2
    db.close()


def test_the_first_to_open_reads_where_the_counters_cannot_be_written(join, monkeypatch):
    def no_space(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with join() as db:
        db["a"] = 1
    with monkeypatch.context() as patch:
        patch.setattr(system.Directory, "overwrites_in_place", lambda _: False)
        patch.setattr(system, "write_at", no_space)
        with join() as db:
            assert dict(db) == {"a": 1}


def test_catching_up_needs_little_memory_beside_the_memtable(join):
    writer, idle = join(memtable_bytes=32 << 20), join(memtable_bytes=32 << 20)
    writer[0] = 0
    assert idle[0] == 0
    for first in range(0, 8000, 100):
        writer.update(dict.fromkeys(range(first, first + 100), bytes(1000)))
    tracemalloc.start()
    try:
        assert 7999 in idle
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept > 8_000_000 and peak < 1.2 * kept


def test_plain_python_reads_and_writes_the_counters_with_system_calls(tmp_path, monkeypatch):
    """Those order memory, where a load from a mapping does not. The twin uses atomics."""
    words, calls = lsmkv.location.open_folder(tmp_path).shared_words("W", 2), []
    for name in "read_at", "write_at":
        call = getattr(system, name)
        monkeypatch.setattr(system, name, lambda *a, c=call, n=name: calls.append(n) or c(*a))
    PLAIN["FileWords"].__setitem__(words, 1, 2**63 + 5)
    assert PLAIN["FileWords"].__getitem__(words, 1) == 2**63 + 5
    assert calls == ["write_at", "read_at"]
    assert words[1] == 2**63 + 5
    words[0] = 7
    assert PLAIN["FileWords"].__getitem__(words, 0) == 7
