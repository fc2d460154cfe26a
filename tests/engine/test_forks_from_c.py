"""Forks that Python is not told of, as uWSGI makes them."""

import ctypes
import http.client
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import wraps

import pytest
from trials.children import ForkedChild, in_child

import lsmkv

pytestmark = [pytest.mark.twins, pytest.mark.posix("fork")]


def forking_from_c(test):
    """Runs it where `os.fork` is the C library's, which runs none of Python's hooks.

    That is in a process of its own. If a thread that another test has left asked for the GIL during
    such a fork, the child would wait for ever to hand it over.
    """

    def work(arguments):
        os.fork = ctypes.PyDLL(None).fork
        test(**arguments)

    return wraps(test)(lambda **arguments: in_child(lambda: work(arguments)))


CALLS = {
    "put": lambda db: db.put("child", 1),
    "get": lambda db: db.get("parent"),
    "incr": lambda db: db.incr("child"),
    "scan": lambda db: db.scan(),
    "batch": lambda db: db.batch(),
    "sync": lambda db: db.sync(),
    "flush": lambda db: db.flush(),
    "bulk_load": lambda db: db.bulk_load({}),
}


@pytest.mark.parametrize("name", CALLS)
@forking_from_c
def test_an_unshared_handle_refuses_the_first_call_in_the_child(open_in_memory, name):
    def work():
        with pytest.raises(lsmkv.Error, match="fork"):
            CALLS[name](db)

    db = open_in_memory()
    db["parent"] = 1
    assert ForkedChild(work).wait() == 0
    db["parent"] = 2
    assert dict(db) == {"parent": 2}


@pytest.mark.parametrize("how", ["close", "drop", "open another"])
@forking_from_c
def test_the_child_leaves_the_parents_lock_and_files_alone(tmp_path, how):
    stores = [lsmkv.open(tmp_path / "db", background=False)]
    stores[0]["parent"] = 1
    before = {file.name: file.read_bytes() for file in (tmp_path / "db").iterdir()}

    def open_another():
        with lsmkv.open(tmp_path / "other") as other:
            other["child"] = 1
        stores.clear()

    works = {"close": lambda: stores[0].close(), "drop": stores.clear, "open another": open_another}
    assert ForkedChild(works[how]).wait() == 0
    assert {file.name: file.read_bytes() for file in (tmp_path / "db").iterdir()} == before
    with pytest.raises(lsmkv.LockedError):
        lsmkv.open(tmp_path / "db")
    stores[0].close()


@forking_from_c
def test_a_shared_handle_joins_in_each_child_on_any_of_its_threads(open_in_memory):
    db = open_in_memory(shared=True)
    db["count"] = 0

    def work():
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda _: db.incr("count"), range(300)))

    assert [each.wait() for each in [ForkedChild(work) for _ in range(4)]] == [0] * 4
    assert db["count"] == 1200


@forking_from_c
def test_the_child_starts_no_thread_as_the_gil_has_not_been_reset(open_in_memory):
    db = open_in_memory(shared=True, background=True)
    inherited = set(threading.enumerate())

    def work():
        db.update(dict.fromkeys(range(1000)))
        db["and so it flushes by itself"] = 1
        assert set(threading.enumerate()) == inherited and db.stats().read_amplification

    assert ForkedChild(work).wait() == 0


@forking_from_c
def test_a_transaction_stays_with_the_parent(open_in_memory):
    def work():
        with pytest.raises(lsmkv.ClosedError):
            tx.__exit__(None, None, None)

    db = open_in_memory(shared=True)
    with db.transaction() as tx:
        tx["count"] = 1
        assert ForkedChild(work).wait() == 0
        assert "count" not in db


APP = """
import os, lsmkv

db = lsmkv.open("db", shared={shared})
db["at import"] = 0

def application(request, respond):
    try:
        db[request["PATH_INFO"]] = os.getpid()
        respond("200 OK", [])
    except lsmkv.Error:
        respond("503 Refused", [])
    return [b"%d" % os.getpid()]
"""


@pytest.mark.slow
@pytest.mark.parametrize("shared", [False, True])
def test_no_acknowledged_write_is_lost_under_uwsgi(tmp_path, shared):
    if not (uwsgi := shutil.which("uwsgi", path=os.path.dirname(sys.executable))):
        pytest.skip("uwsgi is not installed")
    (tmp_path / "app.py").write_text(APP.format(shared=shared))
    with socket.create_server(("127.0.0.1", 0), backlog=64) as listener:
        port, fd = listener.getsockname()[1], listener.fileno()
        options = f"--master --processes 4 --http-socket fd://{fd} --module app --disable-logging"
        command = [uwsgi, *options.split(), "--need-app", "--home", sys.prefix]
        server = subprocess.Popen(command, cwd=tmp_path, pass_fds=[fd], start_new_session=True)

    def ask(number):
        with closing(http.client.HTTPConnection("127.0.0.1", port, 60)) as link:
            link.request("PUT", f"/{number}")
            reply = link.getresponse()
            return f"/{number}", reply.status, int(reply.read())

    try:
        with ThreadPoolExecutor(8) as pool:
            replies = list(pool.map(ask, range(2000)))
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
    assert len({pid for _, _, pid in replies}) > 1
    acknowledged = {key: pid for key, status, pid in replies if status == 200}
    with lsmkv.open(tmp_path / "db", lock_timeout=30) as db:
        assert dict(db.scan(prefix="/")) == acknowledged
    assert len(acknowledged) == (2000 if shared else 0)
