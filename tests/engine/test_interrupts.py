"""Ctrl-C, signal handlers, and the many ways in which a store's life can end."""

import gc
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from systems import open_descriptors
from trials import processes
from trials.disk import Disk
from trials.simulation import PATH, interrupt_trial, interrupted

import lsmkv

pytestmark = pytest.mark.twins


def test_ctrl_c_at_any_place_leaves_the_store_usable():
    assert interrupt_trial(seed=0, steps=600)["interrupts"] > 400


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.posix("timers that send signals")
def test_a_burst_of_real_signals_leaves_the_store_usable(tmp_path, seed):
    assert processes.signal_trial(seed, tmp_path / "db", signals=30)["signals"] == 30


def each_interrupt(work, at_least=6):
    """Interrupt `work` at its first place, then its second, and so on. Yields with the error alive,
    as an interactive session keeps it."""
    for chosen in count():
        places = count()
        try:
            interrupted(work, lambda _, places=places, chosen=chosen: next(places) == chosen)
        except KeyboardInterrupt as error:
            yield error
        else:
            assert chosen >= at_least
            return


def in_a_transaction(db):
    with db.transaction() as tx:
        tx["a"] = tx["b"] = tx["a"] + 1


def in_a_batch(db):
    with db.batch() as batch:
        batch.delete_range(start="a", stop="c")
        batch["a"] = batch["b"] = db["a"] + 1


def in_a_namespace(db):
    with db.namespace("n").transaction() as tx:
        tx.clear()
        tx[1] = 1


def a_put(db):
    db.put("d", 1)


@pytest.mark.parametrize("sync", [False, True])
@pytest.mark.parametrize(
    "write", [in_a_transaction, in_a_batch, in_a_namespace, a_put, lambda db: db.delete("c")]
)
def test_ctrl_c_at_each_place_of_a_write_leaves_no_lock_and_no_half(write, sync):
    if write is a_put and lsmkv.compiled and not sync:
        pytest.skip("its twin has no place on a simulated disk: the next test uses a real one")
    with Disk().mounted(), ThreadPoolExecutor(1) as other_thread:
        db = lsmkv.open(PATH, background=False, sync=sync)
        db.update({"a": 0, "b": 0})
        for number, _error in enumerate(each_interrupt(lambda: write(db))):
            assert db["a"] == db["b"]
            other_thread.submit(db.put, "c", number).result(timeout=30)
            assert list(lsmkv.open(PATH, readonly=True).items()) == list(db.items())


def test_ctrl_c_at_each_place_of_a_put_to_a_real_log_leaves_no_lock_and_no_half(tmp_path):
    """In the compiled build, the places are those around the system call."""
    with lsmkv.open(tmp_path) as db, ThreadPoolExecutor(1) as other_thread:
        db["a"] = 0
        for number, _error in enumerate(each_interrupt(lambda: db.put("d", 1), at_least=3)):
            other_thread.submit(db.put, "c", number).result(timeout=30)
            assert list(lsmkv.open(tmp_path, readonly=True).items()) == list(db.items())


def test_ctrl_c_at_each_place_of_the_first_write_leaves_a_store_that_opens():
    for chosen in count():
        places = count()
        with Disk().mounted() as disk:
            db, images = lsmkv.open(PATH, background=False), []
            try:
                interrupted(lambda: db.put(1, 1), lambda _: next(places) == chosen)  # noqa: B023
                break
            except KeyboardInterrupt:
                disk.watch = lambda *_: images.append(disk.after_kill())  # noqa: B023
                db[2] = 2
        for image in images[:3]:
            with image.mounted():
                assert set(lsmkv.open(PATH, readonly=True)) <= {1, 2}


def workers():
    return {thread for thread in threading.enumerate() if thread.name.startswith("lsmkv")}


@pytest.mark.slow
def test_ctrl_c_at_each_place_of_open_leaves_no_lock_and_no_thread(tmp_path):
    lsmkv.open(tmp_path / "db").close()
    before, opened = workers(), []
    for error in each_interrupt(lambda: opened.append(lsmkv.open(tmp_path / "db"))):
        error.__traceback__ = None
        assert workers() <= before
    opened[0].close()


def test_a_signal_handler_cannot_close_the_store_in_the_middle_of_a_job():
    """The job would go on when the handler returned, and install a table that is out of date."""
    with Disk().mounted() as disk:
        db, refused = lsmkv.open(PATH, background=False), []
        db[1] = 1

        def handler(call, name):
            for nested in (db.close, db.flush):
                with pytest.raises(RuntimeError, match="inside its own"):
                    nested()
            refused.append(name)

        disk.watch = handler
        db.flush()
        disk.watch = lambda call, name: None
        assert "MANIFEST" in refused
        db.close()
        assert dict(lsmkv.open(PATH).items()) == {1: 1}


@pytest.mark.parametrize("mmap", [True, False])
def test_close_gives_threads_that_read_or_write_a_closed_error(tmp_path, mmap):
    def until_closed(work):
        with pytest.raises(lsmkv.ClosedError):
            for number in count():
                work(number)
                time.sleep(0)
        return number

    for round in range(6):
        path = tmp_path / str(round)
        db = lsmkv.open(path, memtable_bytes=20_000, mmap=mmap, sync=round % 2 == 1)
        db.update((key, bytes(50)) for key in range(500))
        works = [
            lambda number, db=db: db.put(("put", number), number),
            lambda number, db=db: db.bulk_load({("load", number): number}),
            lambda number, db=db: db[number % 500],
            lambda number, db=db: list(db.scan(0, 500))[499],
            lambda number, db=db: db.compact(),
            lambda number, db=db: db.sync(),
        ]
        with ThreadPoolExecutor(len(works) + 1) as pool:
            threads = [pool.submit(until_closed, work) for work in works]
            time.sleep(0.02 * round)
            second_close = pool.submit(db.close)
            db.close()
            with lsmkv.open(path) as again:  # the lock is free as soon as either call returns
                found = set(again)
            puts, loads, *_ = [thread.result() for thread in threads]
            second_close.result()
        assert found >= {("put", number) for number in range(puts)}
        assert found >= {("load", number) for number in range(loads)}


def test_a_dropped_store_gives_back_its_lock_threads_and_files(tmp_path):
    gc.collect()
    before, files = workers(), open_descriptors()
    gc.disable()
    try:
        for round in range(5):
            db = lsmkv.open(tmp_path / "db", memtable_bytes=2000)
            for key in range(round * 100, round * 100 + 100):
                db[key] = key
            del db
            assert workers() <= before
        held = open_descriptors() - files
    finally:
        gc.enable()
    gc.collect()
    assert open_descriptors() <= files
    assert held <= 0
    assert list(lsmkv.open(tmp_path / "db")) == list(range(500))


def test_a_store_in_a_cycle_is_let_go_by_the_collector(tmp_path):
    cycle = [lsmkv.open(tmp_path / "db")]
    cycle.append(cycle)
    cycle[0][1] = 1
    del cycle
    gc.collect()
    assert lsmkv.open(tmp_path / "db")[1] == 1


def test_a_scan_outlives_its_dropped_store(tmp_path):
    with lsmkv.open(tmp_path / "db") as db:
        db.update({1: 1, 2: 2})
    assert list(lsmkv.open(tmp_path / "db").scan()) == [(1, 1), (2, 2)]


ENDINGS = {
    "the end of the script": "",
    "os._exit": "os._exit(0)",
    "the middle of a scan": "scan = db.scan(); next(scan); sys.exit()",
    "a thread that writes": (
        "threading.Thread(target=lambda: [db.put(0, n) for n in range(10**9)], daemon=True).start()"
    ),
    "a thread in a transaction": (
        "def hold():\n    with db.transaction(): time.sleep(600)\n"
        "threading.Thread(target=hold, daemon=True).start()"
    ),
    "a close at exit": "atexit.register(db.close)",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_exit_with_no_close_is_quiet_and_loses_nothing(tmp_path, ending):
    script = (
        "import atexit, os, sys, threading, time, lsmkv\n"
        "db = lsmkv.open(sys.argv[1], memtable_bytes=2000)\n"
        "for key in range(100): db[key] = key\n"
    )
    command = [sys.executable, "-c", script + ENDINGS[ending], tmp_path / "db"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (0, "")
    with lsmkv.open(tmp_path / "db") as db:
        assert list(db) == list(range(100))
