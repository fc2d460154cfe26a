"""The programs of docs/several-writers.md, run as the page says, under the real servers."""

import multiprocessing
import runpy
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from serving import COMMANDS, PROGRAMS, serving

import lsmkv

each_start_method = pytest.mark.parametrize(
    "method",
    [
        pytest.param("fork", marks=pytest.mark.posix("fork")),
        pytest.param("spawn", marks=pytest.mark.slow),
    ],
)


@pytest.fixture
def folder(tmp_path):
    for name, code in PROGRAMS.items():
        (tmp_path / name).write_text(code, encoding="utf-8")
    return tmp_path


def commands_of(program):
    return [command for command in COMMANDS if command.startswith(program)]


def test_every_program_and_command_of_the_page_is_run_here():
    assert sorted(PROGRAMS) == ["jobs.py", "primes.py", "sessions.py", "shop.py"]
    assert ["--preload" in command for command in commands_of("gunicorn")] == [False, True]
    assert len(commands_of("uvicorn")) == 1


def output_of(name, folder, method):
    if method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"there is no {method} here")
    start = (
        f"import multiprocessing, runpy; multiprocessing.set_start_method({method!r}); "
        f"runpy.run_path({name!r}, run_name='__main__')"
    )
    ended = subprocess.run(
        [sys.executable, "-c", start], cwd=folder, capture_output=True, text=True, timeout=120
    )
    assert ended.returncode == 0 and "Traceback" not in ended.stderr, ended.stderr
    return ended.stdout


@each_start_method
def test_a_pool_does_each_job_once(folder, method):
    total = sum(job**2 for job in range(200))
    assert output_of("jobs.py", folder, method) == f"200 jobs, which sum to {total}\n"
    with lsmkv.open(folder / "jobs.db") as db:
        assert not db.namespace("queue")


def test_a_job_whose_lease_has_run_out_is_done_again_and_counts_once(folder, monkeypatch, clock):
    monkeypatch.chdir(folder)
    slow, other = (runpy.run_path("jobs.py") for _ in range(2))
    with slow["db"], other["db"]:
        slow["submit"](7)
        ticket, _ = slow["claim"]()
        assert other["work"](0) == 0
        clock.advance(61)
        assert other["work"](0) == 1
        assert not slow["finish"](ticket, "late")
        assert dict(slow["results"]) == {1: 49}


@each_start_method
def test_a_second_run_computes_nothing(folder, method):
    for _ in range(2):
        assert output_of("primes.py", folder, method) == "303 primes\n20 computed in all runs\n"


def kill_the_workers(server):
    psutil = pytest.importorskip("psutil")
    workers = psutil.Process(server.pid).children()
    assert workers
    for worker in workers:
        worker.kill()
        with suppress(psutil.NoSuchProcess):
            while worker.status() != psutil.STATUS_ZOMBIE:  # it might yet take a request with it
                time.sleep(0.001)


@pytest.mark.slow
@pytest.mark.posix("gunicorn")
@pytest.mark.parametrize("command", commands_of("gunicorn"))
def test_sessions_and_the_rate_limit_hold_across_workers_and_their_deaths(folder, command, capfd):
    pytest.importorskip("flask")
    pytest.importorskip("gunicorn")
    users = [f"user{n}" for n in range(40)]

    def statuses(path, cookies, method="GET"):
        return Counter(pool.map(lambda cookie: server.ask(method, path, cookie).status, cookies))

    with serving(command, folder, REQUESTS_AN_HOUR="300") as server, ThreadPoolExecutor(8) as pool:
        cookies = list(pool.map(lambda user: server.ask("POST", f"/login/{user}").cookie, users))
        key = cookies[0].replace("token=", "session:")
        with lsmkv.open(folder / "sessions.db", readonly=True) as db:
            first_expiry = db.expires_at(key)
            kill_the_workers(server)
            replies = pool.map(lambda cookie: server.ask("GET", "/me", cookie).value, cookies)
            assert list(replies) == [{"user": user} for user in users]
            db.refresh()
            assert db.expires_at(key) > first_expiry
        assert statuses("/logout", cookies[:20], "POST") == {200: 20}
        assert statuses("/me", cookies) == {401: 20, 200: 20}
        assert statuses("/me", cookies[-1:] * 200) == {200: 300 - 140, 429: 40}
    assert "Traceback" not in capfd.readouterr().err
    assert not lsmkv.verify(folder / "sessions.db").problems


@pytest.mark.slow
@pytest.mark.posix("socket to hand down to uvicorn")
@pytest.mark.parametrize("command", commands_of("uvicorn"))
def test_the_shop_sells_each_item_once_to_more_clients_than_it_has_threads(folder, command, capfd):
    pytest.importorskip("fastapi")
    pytest.importorskip("uvicorn")
    paths = ["/orders/tea", "/views/tea", "/deliveries/rice?amount=2"] * 100
    with (
        serving(command, folder) as server,
        lsmkv.open(folder / "shop.db", shared=True) as db,
        ThreadPoolExecutor(len(paths)) as pool,
    ):

        def post(path):
            reply = server.ask("POST", path)
            if path == "/orders/tea" and reply.status == 200:
                assert db["order", reply.value] == "tea"  # stored before the reply was sent
            return reply

        assert post("/deliveries/tea?amount=70").value == 70
        with db.transaction():  # the writes pile up behind this, and the loops must go on
            waiting = pool.map(post, paths)
            assert [server.ask("GET", "/stock/tea").value for _ in range(30)] == [70] * 30
        replies = list(waiting)
        orders, views = replies[0::3], replies[1::3]
        assert Counter(reply.status for reply in orders) == {200: 70, 409: 30}
        assert {reply.value for reply in orders} == {None, *range(1, 71)}
        assert sorted(reply.value for reply in views) == list(range(1, 101))
        assert (db["stock", "tea"], db["stock", "rice"], db["last order"]) == (0, 200, 70)
    assert "Traceback" not in capfd.readouterr().err
