"""Callers that come together share one computation, and never wait for each other for ever."""

import asyncio
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from trials.children import Child

import lsmkv

pytestmark = [pytest.mark.timeout(120), pytest.mark.filterwarnings("ignore:.*fork.*")]


def wait_for(db, key, count):
    while db.get(key, 0) < count:
        time.sleep(0.002)


def test_threads_tasks_and_processes_compute_once(open_store, tmp_path):
    def serve():
        db = lsmkv.open(tmp_path / "db", shared=True)

        @db.memoize(name="fetch")
        def fetch(n):
            wait_for(db, "callers", 26)
            return db.incr("computed")

        @db.memoize(name="fetch")
        async def fetch_async(n):
            while db.get("callers") < 26:
                await asyncio.sleep(0.002)
            return await db.aio.incr("computed")

        async def task():
            await db.aio.incr("callers")
            return await fetch_async(1)

        async def tasks():
            return await asyncio.gather(*(task() for _ in range(10)))

        with ThreadPoolExecutor(3) as pool:
            threads = pool.map(lambda n: db.incr("callers") and fetch(n), [1] * 3)
            assert [*asyncio.run(tasks()), *threads] == [1] * 13

    with Child(serve) as first, Child(serve) as second:
        assert first.wait() == second.wait() == 0
    assert open_store().count(prefix=("memoize",)) == 1


def test_other_calls_and_inner_calls(open_store):
    db, all_inside = open_store(), threading.Barrier(4, timeout=30)

    @db.memoize(name="config")
    def config():
        time.sleep(0.15)  # long enough for the others to look for a circle
        return db.incr("computed")

    @db.memoize(name="page")
    def page(n):
        all_inside.wait()
        return config()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(page, range(4))) == [1] * 4


@pytest.mark.parametrize("end", ["raises", "is cancelled"])
def test_another_task_computes_if_the_first(open_store, end):
    db, runs = open_store(), []

    @db.memoize(name="f")
    async def f():
        runs.append(1)
        await asyncio.sleep(0.02)
        if len(runs) == 1:
            await asyncio.sleep(60 if end == "is cancelled" else 0)
            raise ZeroDivisionError
        return "done"

    async def main():
        first = asyncio.create_task(f())
        while not runs:
            await asyncio.sleep(0)
        leaver, *others = (asyncio.create_task(f()) for _ in range(20))
        await asyncio.sleep(0.005)
        leaver.cancel()
        if end == "is cancelled":
            first.cancel()
        assert await asyncio.gather(*others) == ["done"] * 19
        assert first.cancelled() or isinstance(first.exception(), ZeroDivisionError)

    asyncio.run(main())
    assert (len(runs), len(db)) == (2, 1)


def test_another_process_computes_if_the_first_is_killed(open_store, tmp_path):
    def hang():
        own = lsmkv.open(tmp_path / "db", shared=True)
        own.memoize(name="f")(lambda: own.incr("begun") and time.sleep(60))()

    db = open_store(shared=True)
    with ThreadPoolExecutor(1) as pool, Child(hang):
        wait_for(db, "begun", 1)
        waiting = pool.submit(db.memoize(name="f")(os.getpid))
        time.sleep(0.05)
        assert not waiting.done()
    assert (waiting.result(), db.count(prefix=("memoize",))) == (os.getpid(), 1)


def test_a_call_after_forget_does_not_wait_for_the_outdated_one(open_store):
    db = open_store()

    @db.memoize(name="f")
    def f():
        if (run := db.incr("runs")) == 1:
            wait_for(db, "may end", 1)
        return run

    with ThreadPoolExecutor(1) as pool:
        outdated = pool.submit(f)
        wait_for(db, "runs", 1)
        f.forget()
        db["may end"] = f()
    assert (outdated.result(), f()) == (1, 2)


@pytest.mark.parametrize("drop", ["forget", "clear"])
@pytest.mark.parametrize("first_fails", [False, True])
def test_a_call_that_was_waiting_at_a_drop_keeps_nothing(open_store, drop, first_fails):
    db = open_store()

    @db.memoize(name="f")
    async def f():
        if (run := db.incr("runs")) == 1:
            await asyncio.sleep(0.05)
            getattr(f, drop)()
            assert not first_fails
        return run

    async def main():
        return await asyncio.gather(f(), f(), return_exceptions=True)

    assert (asyncio.run(main())[1], db.count(prefix=("memoize",))) == (2, 0)


def test_another_process_keeps_its_result_if_the_first_raises(open_store, tmp_path):
    def fail():
        own = lsmkv.open(tmp_path / "db", shared=True)
        f = own.memoize(name="f")(lambda: own.incr("begun") and wait_for(own, "may end", 1) / 0)
        with pytest.raises(TypeError):
            f()

    db = open_store(shared=True)
    f = db.memoize(name="f")(lambda: db.incr("computed"))
    with Child(fail) as child, ThreadPoolExecutor(1) as pool:
        wait_for(db, "begun", 1)
        waiting = pool.submit(f)
        time.sleep(0.2)
        db["may end"] = 1
        assert (child.wait(), waiting.result(), f()) == (0, 1, 1)


def test_recursion_from_many_threads_computes_each_call_once(open_store):
    db = open_store()

    @db.memoize(name="fib")
    def fib(n):
        db.incr("computed")
        return n if n < 2 else fib(n - 1) + fib(n - 2)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fib, [40, 30, 40, 20])) == [102334155, 832040, 102334155, 6765]
    assert db["computed"] == 41


def test_a_call_may_make_the_same_call(open_store):
    db = open_store()

    @db.memoize(ignore="depth")
    def plain(depth):
        return depth and 1 + plain(depth - 1)

    @db.memoize(ignore="depth")
    async def in_tasks(depth):
        return depth and 1 + await asyncio.create_task(in_tasks(depth - 1))

    assert [plain(3), plain(0), asyncio.run(in_tasks(3))] == [3, 3, 3]


@pytest.mark.parametrize("callers", ["threads", "processes"])
def test_calls_that_wait_for_each_other_in_a_circle(open_store, tmp_path, callers):
    def call(n):
        db = lsmkv.open(tmp_path / "db", shared=True)

        @db.memoize(name="f", ignore="is_outer")
        def f(n, is_outer):
            if is_outer:
                db.incr("inside")
                wait_for(db, "inside", 3)
                f((n + 1) % 3, False)
            return n

        assert f(n, True) == n

    if callers == "threads":
        with ThreadPoolExecutor(3) as pool:
            assert list(pool.map(call, range(3))) == [None] * 3
    else:
        with ExitStack() as stack:
            children = [stack.enter_context(Child(lambda n=n: call(n))) for n in range(3)]
            assert [child.wait() for child in children] == [0] * 3


def test_a_miss_inside_a_transaction_does_not_wait_for_one_that_must_write(open_store):
    db, is_inside, may_end = open_store(), threading.Event(), threading.Event()
    f = db.memoize(name="f")(lambda: is_inside.set() or may_end.wait(30))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(f)
        is_inside.wait(30)
        with db.transaction():
            may_end.set()
            assert f() is True


def test_a_busy_store_costs_a_miss_and_never_stops_the_loop(open_store):
    hasty, patient = open_store(shared=True, write_timeout=0), open_store(shared=True)

    async def double(n):
        return 2 * n

    async def main():
        async with patient.aio.transaction():
            waiting = asyncio.create_task(patient.memoize(name="f")(double)(1))
            assert await asyncio.create_task(hasty.memoize(name="f")(double)(2)) == 4
            assert await asyncio.to_thread(hasty.memoize(name="g")(abs), -3) == 3
            assert not waiting.done()
        return await waiting

    assert (asyncio.run(main()), len(patient)) == (2, 1)


def test_a_coroutine_that_asyncio_does_not_run(db):
    @db.memoize(name="f")
    async def f():
        return db.incr("computed")

    for _ in range(2):
        with pytest.raises(StopIteration, match="1"):
            f().send(None)


def test_a_miss_beside_or_inside_a_tasks_transaction_is_computed_and_not_kept(db):
    @db.memoize()
    def plain(number):
        return -number

    @db.memoize()
    async def awaited(number):
        return -number

    async def another_request():
        return plain(1)

    async def request():
        async with db.aio.transaction():
            return await asyncio.create_task(another_request()), await awaited(2)

    assert asyncio.run(request()) == (-1, -2)
    assert len(db) == 0
