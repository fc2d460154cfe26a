"""`db.lock`: who is kept out, and every way in which a holder can go."""

import asyncio
import contextvars
import gc
import os
import shutil
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest
from rivals import held_by_a_thread, shared_or_not, wait_until
from systems import open_descriptors
from trials.children import Child, in_child, shared_number
from trials.windows_disk import WindowsDisk

import lsmkv
from lsmkv.fs import LocalFolder

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def is_free(db, name):
    with suppress(lsmkv.BusyError), db.lock(name, timeout=0):
        return True
    return False


def check_in_another_process(path, **are_free):
    def check():
        db = lsmkv.open(path, shared=True)
        assert {name: is_free(db, name) for name in are_free} == are_free

    in_child(check)


def count_slowly(db, lock):
    for _ in range(15):
        with lock:
            count = db.get("count", 0)
            time.sleep(0.0002)
            db["count"] = count + 1


def test_threads_tasks_loops_and_processes_take_turns(open_store, tmp_path):
    def serve():
        db = lsmkv.open(tmp_path / "db", shared=True)

        async def count():
            async with db.aio.lock("count"):
                count = await db.aio.get("count", 0)
                await asyncio.sleep(0.0002)
                await db.aio.put("count", count + 1)

        async def tasks():
            await asyncio.gather(*(count() for _ in range(15)))

        with ThreadPoolExecutor(4) as pool:
            lock = db.lock("count")
            jobs = [pool.submit(count_slowly, db, lock) for _ in range(2)]
            jobs += [pool.submit(asyncio.run, tasks()) for _ in range(2)]
        assert [job.result() for job in jobs] == [None] * 4

    with Child(serve) as first, Child(serve) as second:
        assert first.wait() == second.wait() == 0
    assert dict(open_store()) == {"count": 120}


@shared_or_not
def test_a_name_is_any_key_and_is_no_data(open_store, shared):
    db = open_store(shared=shared, max_bytes=50_000, background=False)
    with held_by_a_thread(lambda: db.namespace("jobs").lock(1)):
        db.update({n: bytes(1000) for n in range(100)})
        db.clear()
        db.compact()
        assert [is_free(db, ("jobs", name)) for name in (1, 1.0, "1")] == [False, False, True]
        with pytest.raises(lsmkv.BusyError, match="jobs"), db.lock(("jobs", 1), timeout=0.01):
            pass
        assert len(db) == 0
    assert is_free(db, ("jobs", 1))
    with pytest.raises(TypeError):
        db.lock(["jobs"])


def test_many_names_leave_one_file_and_never_collide(open_store, tmp_path):
    db = open_store(shared=True, background=False)  # a worker would make a lock file of its own
    files, descriptors = set(os.listdir(tmp_path / "db")), open_descriptors()
    with ExitStack() as held:
        for name in range(2000):
            held.enter_context(db.lock(f"n{name}", timeout=0))
        assert open_descriptors() == descriptors + 1
        check_in_another_process(tmp_path / "db", n0=False, n1999=False, n2000=True)
    assert set(os.listdir(tmp_path / "db")) - files == {"SHARED.locks"}
    assert open_descriptors() == descriptors


def test_a_killed_holder_frees_it_though_its_child_lives(open_store, tmp_path):
    db, state = open_store(shared=True), shared_number(2)

    def hold():
        with lsmkv.open(tmp_path / "db", shared=True).lock("a"):
            if hasattr(os, "fork"):
                Child(lambda: wait_until(lambda: state[1]))
            state[0] = 1
            time.sleep(60)

    with Child(hold):
        wait_until(lambda: state[0])
        assert not is_free(db, "a")
    with db.lock("a", timeout=10):
        state[1] = 1


@pytest.mark.posix("fork")
def test_a_forked_child_neither_holds_nor_frees_it(open_store, tmp_path):
    db = open_store(shared=True)

    def leave():
        assert not is_free(db, "a")
        lock.__exit__(None, None, None)
        assert not is_free(db, "a") and is_free(db, "b")

    with (lock := db.lock("a")):
        in_child(leave)
        check_in_another_process(tmp_path / "db", a=False)


def test_a_holder_that_is_collected_frees_it(open_store, tmp_path):
    db = open_store(shared=True)
    with db.lock("other"):  # which keeps the file open
        cycle = [db.lock("a")]
        cycle[0].__enter__()
        cycle.append(cycle)
        del cycle
        gc.collect()
        check_in_another_process(tmp_path / "db", a=True, other=False)
        assert is_free(db, "a")


def answer_as_macos(monkeypatch):
    """Its call for a lock of the open file has another number, and other places for the fields."""
    import fcntl

    def translated(fd, command, fields, real=fcntl.fcntl):
        assert command == 90
        start, length, pid, kind, whence = struct.unpack("qqihh", fields)
        return real(fd, fcntl.F_OFD_SETLK, struct.pack("hhqqi0q", kind, whence, start, length, pid))

    monkeypatch.setattr("lsmkv.fs.posix.sys", type("sys", (), {"platform": "darwin"}))
    monkeypatch.setattr(fcntl, "fcntl", translated)


@pytest.mark.skipif(sys.platform != "linux", reason="the mock needs Linux's locks")
@pytest.mark.parametrize("is_macos", [False, True])
def test_copying_the_folder_does_not_free_it(open_store, tmp_path, monkeypatch, is_macos):
    if is_macos:
        answer_as_macos(monkeypatch)
    with open_store(shared=True).lock("a"):
        shutil.copytree(tmp_path / "db", tmp_path / "copy")
        check_in_another_process(tmp_path / "db", a=False)


@pytest.mark.posix("lockf")
def test_the_locks_of_other_posix_systems(tmp_path, monkeypatch):
    monkeypatch.setattr("lsmkv.fs.posix.sys", type("sys", (), {"platform": "freebsd14"}))
    locks = LocalFolder(str(tmp_path)).byte_locks("locks")

    def check(expected):
        own = LocalFolder(str(tmp_path)).byte_locks("locks")
        assert [own.try_lock(2**62 - 1), own.try_lock(1)] == expected

    assert locks.try_lock(2**62 - 1)
    in_child(lambda: check([False, True]))
    locks.unlock(2**62 - 1)
    in_child(lambda: check([True, True]))


@shared_or_not
def test_under_windows_rules(shared):
    with WindowsDisk().mounted() as disk:
        with lsmkv.open("/simulated/db", shared=shared, write_timeout=0, background=False) as db:
            with held_by_a_thread(lambda: db.lock("a")), held_by_a_thread(db.transaction):
                assert [is_free(db, "a"), is_free(db, "b")] == [False, True]
                with pytest.raises(lsmkv.BusyError):
                    db[1] = 1
            assert db.memoize()(abs)(-1) == 1
            assert not lsmkv.verify("/simulated/db").problems
        folder = disk.open_folder("/simulated/db")
        for name in folder.names():
            folder.remove(name)  # refused if it is still open


def test_waiting_for_oneself_is_an_error(db):
    async def main():
        async with db.aio.lock("a"):
            with pytest.raises(RuntimeError, match="not reentrant"):
                await db.aio.lock("a").__aenter__()

            async def plainly():
                db.lock("a").__enter__()

            with pytest.raises(RuntimeError, match=r"db\.aio\.lock"):
                await asyncio.create_task(plainly(), context=contextvars.Context())

    asyncio.run(main())
    with db.lock("a"), pytest.raises(RuntimeError, match="not reentrant"), db.lock("a"):
        pass
    assert is_free(db, "a")


def test_a_pools_thread_may_wait_for_a_block_that_it_entered_for_another_request(db):
    first, second = db.lock("a"), db.lock("a")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(contextvars.Context().run, first.__enter__).result()
        waiting = pool.submit(contextvars.Context().run, second.__enter__)
        time.sleep(0.02)
        first.__exit__(None, None, None)
    assert waiting.result() is None and not is_free(db, "a")


def test_waiters_that_are_cancelled_or_whose_loop_is_closed_hold_nobody_up(db):
    async def wait():
        async with db.aio.lock("a"):
            pass

    loop = asyncio.new_event_loop()
    with held_by_a_thread(lambda: db.lock("a")):
        with pytest.raises(TimeoutError):
            asyncio.run(asyncio.wait_for(wait(), 0.01))
        loop.create_task(wait())._log_destroy_pending = False
        loop.run_until_complete(asyncio.sleep(0.01))
        loop.close()
    assert is_free(db, "a")


def test_close_ends_the_wait_and_a_reader_has_no_locks(db, open_store):
    with pytest.raises(lsmkv.ReadOnlyError):
        is_free(open_store(readonly=True), "a")
    with ThreadPoolExecutor(1) as pool, db.lock("a"):
        waiting = pool.submit(db.lock("a").__enter__)
        time.sleep(0.02)
        db.close()
        assert isinstance(waiting.exception(30), lsmkv.ClosedError)


def test_green_threads_take_turns(tmp_path):
    pytest.importorskip("gevent")
    program = """if True:
        import sys, lsmkv, gevent.monkey
        gevent.monkey.patch_all()
        db, inside = lsmkv.open(sys.argv[1], shared=True), []
        def work():
            with db.lock("a"):
                inside.append(1), gevent.sleep(0.002), inside.append(-1)
        gevent.joinall([gevent.spawn(work) for _ in range(5)], raise_error=True)
        assert inside == [1, -1] * 5"""
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True, timeout=60)
