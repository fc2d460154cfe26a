"""The process around a store is not a plain script: a daemon, green threads, a frozen program."""

import os
import signal
import subprocess
import sys
import sysconfig
import textwrap
import threading
from itertools import count, takewhile
from pathlib import Path

import pytest
from trials.children import in_child

import lsmkv
from lsmkv.filters import BloomFilter, CountingBloomFilter, CuckooFilter, ScalableBloomFilter

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
ROOT = str(Path(lsmkv.__file__).parent.parent)


@pytest.fixture
def run(tmp_path):
    """Run a program in a new interpreter, in `tmp_path`. It must succeed with no complaint."""

    def run(program):
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(program)],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": ROOT},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert (done.returncode, done.stderr) == (0, "")

    return run


def test_what_a_daemon_prints_lands_in_no_file_of_the_store(run, open_store):
    run("""
        import contextlib, os, lsmkv
        os.closerange(0, 3)
        db = lsmkv.open("db", sync=True)
        for key in range(6):
            db[key] = key
            for fd in range(3):
                with contextlib.suppress(OSError):
                    os.write(fd, b"a line of the daemon's log")
            if key == 2:
                db.flush()
        os._exit(0)
    """)
    assert list(open_store()) == list(range(6))


def test_a_daemon_may_redirect_its_streams_after_it_opened_the_store(run, open_store):
    run("""
        import os, lsmkv
        log = os.open("daemon.log", os.O_WRONLY | os.O_CREAT)
        os.closerange(0, 3)
        db = lsmkv.open("db", sync=True)
        db[0] = 0
        for fd in range(3):
            os.dup2(log, fd)
        db[1] = 1
        os._exit(0)
    """)
    assert list(open_store()) == [0, 1]


@pytest.mark.parametrize("cycle", [False, True])
def test_a_finalizer_may_close_the_store_as_the_interpreter_exits(run, open_store, cycle, tmp_path):
    run(f"""
        import lsmkv
        class Cache:
            def __init__(self, db):
                self.db, self.cycle = db, {cycle} and self
            def __del__(self):
                self.db.close()
        cache = Cache(lsmkv.open("db"))
        cache.db[1] = 1
    """)
    assert open_store()[1] == 1


@pytest.mark.parametrize("call", ["put(2, 2)", "sync()", "scan()", "get_buffer(1)"])
def test_a_finalizer_may_be_the_first_to_use_a_call_as_the_interpreter_exits(run, tmp_path, call):
    run(f"""
        import lsmkv, os
        class Cache:
            def __del__(self, write=os.write, expected=TypeError):
                try:
                    self.db.{call}
                except expected:  # of `get_buffer`, as the value is no `bytes`
                    pass
                write(self.result, b"done")
        cache = Cache()
        cache.db, cache.result = lsmkv.open("db"), os.open("result", os.O_CREAT | os.O_WRONLY)
        cache.db.update({{1: 1}})
    """)
    assert (tmp_path / "result").read_text() == "done"


def test_the_first_event_may_come_as_the_interpreter_exits(run, tmp_path):
    run("""
        import lsmkv, os
        class Cache:
            def __del__(self):
                self.db.flush()
        def note(event, write=os.write, result=os.open("result", os.O_CREAT | os.O_WRONLY)):
            write(result, event.kind.encode())
        cache = Cache()
        cache.db = lsmkv.open("db", on_event=note, background=False)
        cache.db[1] = 1
    """)
    assert (tmp_path / "result").read_text() == "flush"


def test_logging_may_be_imported_after_the_store_is_opened(run):
    run("""
        import io, lsmkv
        db = lsmkv.open("db")
        db[1] = 1
        db.flush()
        import logging
        logging.basicConfig(level=logging.DEBUG, stream=(said := io.StringIO()))
        db[2] = 2
        db.flush()
        assert said.getvalue().count(": flush (") == 1
    """)


def test_an_event_may_come_while_logging_is_half_imported(run):
    run("""
        import lsmkv, sys, types
        sys.modules["logging"] = types.ModuleType("logging")
        with lsmkv.open("db") as db:
            db[1] = 1
            db.flush()
        del sys.modules["logging"]
    """)


@pytest.mark.posix("fork")
def test_a_fork_waits_for_an_import_that_an_event_began(run):
    run("""
        import lsmkv, logging, os, signal, sys, threading, time, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        began = threading.Event()
        def slowly(what, arguments):
            if what == "exec" and arguments[0].co_filename.endswith("event.py"):
                began.set()
                time.sleep(0.3)
        sys.addaudithook(slowly)
        db = lsmkv.open("db")
        logging.getLogger("lsmkv").setLevel(logging.DEBUG)
        db[1] = 1
        threading.Thread(target=db.flush).start()
        assert began.wait(30)
        if os.fork() == 0:
            signal.alarm(10)
            lsmkv.open("other", on_event=print).close()
            os._exit(not lsmkv.Event)
        assert os.wait()[1] == 0
    """)


@pytest.mark.parametrize("early", ["lsmkv", "os"], ids=["imported first", "patched first"])
def test_a_store_works_under_gevent(run, open_store, early):
    pytest.importorskip("gevent")
    run(f"""
        import {early}
        import gevent, gevent.monkey
        gevent.monkey.patch_all()
        import lsmkv

        def count_up(db, name):
            for number in range(100):
                db[name, number] = bytes(100)
                with db.transaction() as transaction:
                    count = transaction.get("count", 0)
                    gevent.sleep(0)
                    transaction["count"] = count + 1

        db = lsmkv.open("db", memtable_bytes=16384)
        gevent.joinall([gevent.spawn(count_up, db, name) for name in "abc"], raise_error=True)
        db.compact()
        gevent.spawn_later(0.01, db.close)
        left_open = lsmkv.open("db", lock_timeout=None)
        left_open["last"] = True
    """)
    db = open_store()
    assert (db["count"], len(db)) == (300, 302)


def test_green_threads_run_while_one_waits_for_a_mutex(run):
    pytest.importorskip("gevent")
    run("""
        from lsmkv.location import open_folder
        import gevent, gevent.monkey
        gevent.monkey.patch_all()
        ours, theirs = (open_folder(".").mutex("M") for _ in range(2))
        theirs.acquire()
        gevent.spawn_later(0.01, theirs.release)
        assert ours.acquire()
    """)


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs Python 3.14t")
@pytest.mark.parametrize("gil", ["", "0"], ids=["by default", "forced off"])
def test_threads_are_safe_with_no_gil_and_the_import_leaves_it_off(run, monkeypatch, gil):
    monkeypatch.setenv("PYTHON_GIL", gil)
    run("""
        import sys, lsmkv
        from concurrent.futures import ThreadPoolExecutor

        def work(name):
            for number in range(1500):
                db[name, number % 100] = number
                assert db[name, number % 100] == number
                if number % 100 == 99:
                    found = [value for _, value in db.scan(prefix=(name,))]
                    assert found == list(range(number - 99, number + 1))

        with lsmkv.open("db", memtable_bytes=30_000, compression="zstd") as db:
            list(ThreadPoolExecutor(4).map(work, "abcd"))
        assert not sys._is_gil_enabled() and not lsmkv.compiled
    """)


# Few descriptors


@pytest.mark.parametrize("mmap", [True, False])
@pytest.mark.posix("ulimit")
def test_a_store_may_have_more_tables_than_the_process_has_descriptors(run, memory_path, mmap):
    run(f"""
        import glob, os, resource, lsmkv
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
        path, rows = {str(memory_path)!r}, [(key, os.urandom(1000)) for key in range(1500)]
        with lsmkv.open(path, memtable_bytes=4096, mmap={mmap}, background=False) as db:
            for key, value in rows:
                db[key] = value
            assert len(glob.glob(path + "/*.sst")) > 32
            reader = lsmkv.open(path, readonly=True, mmap={mmap})
            assert list(reader.items()) == rows and lsmkv.verify(path).ok
            db.clear()
            db.compact()
            assert list(reader.items()) == rows
    """)


@pytest.mark.posix("ulimit")
def test_300_stores_are_open_at_once_under_the_usual_limit(run, memory_path):
    run(f"""
        import os, resource, lsmkv
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
        os.chdir({str(memory_path)!r})
        stores = [lsmkv.open(str(number), background=False) for number in range(300)]
        for db in stores:
            for key in range(3):
                db.flush()
                db[key] = key
        assert all(list(db) == [0, 1, 2] for db in stores)
    """)


# Fork


def fork_inside(function, seen):
    """Fork while another thread, which adds to the filter `seen`, is stopped in `function`."""
    inside, forked = threading.Event(), threading.Event()

    def stop_inside(frame, event, _):
        if event == "call" and frame.f_code.co_name == function:
            inside.set()
            forked.wait()

    def add():
        sys.setprofile(stop_inside)
        seen.update(takewhile(lambda _: not forked.is_set(), count()))

    def child():
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(10)
        seen.add("child")
        assert "child" in seen

    thread = threading.Thread(target=add)
    thread.start()
    inside.wait()
    try:
        in_child(child)
    finally:
        forked.set()
        thread.join()


@pytest.mark.twins
@pytest.mark.skipif(lsmkv.compiled, reason="a compiled add takes no lock")
@pytest.mark.parametrize("kind", [BloomFilter, CountingBloomFilter, CuckooFilter])
@pytest.mark.posix("fork")
def test_a_filter_works_in_a_child_that_was_forked_during_an_add(kind):
    fork_inside("_insert", kind(100))


@pytest.mark.twins
@pytest.mark.posix("fork")
def test_a_scalable_filter_works_in_a_child_that_was_forked_as_it_grew():
    fork_inside("_next_shape", ScalableBloomFilter())


# Frozen programs


@pytest.mark.slow
def test_a_program_that_pyinstaller_froze_has_the_kernels(tmp_path):
    pytest.importorskip("PyInstaller")
    program = """
        import importlib.resources, lsmkv
        with lsmkv.open("db", compression="zstd", on_event=(events := []).append) as db:
            db[1] = [1.5]
            db.compact()
            assert isinstance(events[0], lsmkv.Event)
            print(lsmkv.compiled, db[1])
        lsmkv.open("db", shared=True).close()
        assert 1 not in lsmkv.filters.BloomFilter(100)
        print((importlib.resources.files("lsmkv") / "py.typed").is_file())
    """
    (tmp_path / "app.py").write_text(textwrap.dedent(program))
    unwanted = ["numpy", "fsspec", "dask", "IPython", "matplotlib", "setuptools", "tkinter"]
    command = [sys.executable, "-m", "PyInstaller", "app.py", "--paths", ROOT, "--log-level=ERROR"]
    command += ["--additional-hooks-dir", f"{ROOT}/lsmkv/_freezing"]  # found by itself if installed
    command += [f"--exclude-module={name}" for name in unwanted]
    subprocess.run(command, cwd=tmp_path, check=True)
    said = subprocess.check_output([tmp_path / "dist/app/app"], cwd=tmp_path, text=True)
    assert said.splitlines() == [f"{lsmkv.compiled} [1.5]", "True"]
