"""What is kept, what a hit gives back, and how `forget` and `clear` meet a running call."""

import asyncio
import json
import pickle
import random
import sys
from collections import namedtuple
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace

import pytest
from programs import python, write

import lsmkv


@pytest.mark.parametrize("drop", [lambda f: f.forget("tea"), lambda f: f.clear()])
@pytest.mark.parametrize("in_namespace", [False, True])
def test_a_call_that_began_before_a_drop_keeps_nothing(db, drop, in_namespace):
    @(db.namespace("cache") if in_namespace else db).memoize(name="stock")
    def stock(item):
        if (read := db[item]) == "old":
            db[item] = "new"
            drop(stock)
        return read

    db["tea"] = "old"
    assert [stock("tea"), len(db), stock("tea"), len(db)] == ["old", 1, "new", 2]


def test_a_call_that_began_after_a_forget_is_not_overwritten_by_an_earlier_one(db):
    @db.memoize(name="stock")
    def stock():
        if (read := db.incr("reads")) == 1:
            stock.forget()
            stock()
        return read

    assert [stock(), stock()] == [1, 2]


def test_forgetting_one_call_spares_another_that_is_running(db):
    @db.memoize(name="f")
    def f(n):
        f.forget(n + 1)
        return db.incr("computed")

    assert [f(1), f(1)] == [1, 1]


SCRIPT = """
import os, subprocess, sys, lsmkv
db, role = lsmkv.open(sys.argv[1], shared=True), sys.argv[2]

@db.memoize()
def stock(item):
    read = db.get(item, "old")
    if role == "killed":
        os._exit(0)
    if read == "old":
        subprocess.run([sys.executable, __file__, sys.argv[1], role.upper()], check=True)
    return read

if role.isupper():  # with another value of a global, and so another version of the function
    db["tea"] = "new"
    stock.forget("tea") if role == "FORGET" else stock.clear()
else:
    print(stock("tea"), stock("tea"))
"""


@pytest.mark.parametrize("drop", ["forget", "clear"])
def test_a_drop_reaches_a_call_that_runs_in_another_process(tmp_path, drop):
    write(tmp_path, {"s.py": SCRIPT})
    assert python(tmp_path / "s.py", tmp_path / "db", drop) == "old new\n"


def test_killed_calls_leave_one_claim_which_expires(tmp_path, clock):
    write(tmp_path, {"s.py": SCRIPT})
    for _ in range(2):
        python(tmp_path / "s.py", tmp_path / "db", "killed")
    clock.now = 0
    with lsmkv.open(tmp_path / "db") as db:
        [claim] = db
        clock.now = db.expires_at(claim)
        assert len(db) == 0


def test_forgets_failures_and_cancellations_leave_nothing(db):
    fails = db.memoize()(lambda n: 1 / 0)

    @db.memoize()
    async def sleeps():
        await asyncio.sleep(60)

    for n in range(20):
        fails.forget(n)
        with pytest.raises(ZeroDivisionError):
            fails(n)
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(sleeps(), 0.01))
    assert len(db) == 0


def test_eviction_does_not_undo_a_forget(open_in_memory):
    db = open_in_memory(max_bytes=200_000, memtable_bytes=1 << 20)

    @db.memoize(name="stock")
    def stock(first):
        stock.forget(first)
        db["first"] = 1
        for n in range(200):
            db[n] = random.Random(n).randbytes(5000)

    stock(1)
    assert ("first" in db, db.count(prefix=("memoize",))) == (False, 0)


def test_forget_and_clear_drop_the_results_of_earlier_versions(db):
    def version(source):
        exec(f"@db.memoize()\ndef {source}", names := {"db": db, "__name__": "shop"})
        return names[source.partition("(")[0]]

    old, new, other = map(version, ["f(n): return 1", "f(n): return 2", "f2(n): return 3"])
    old(1), old(2), new(1), other(1)
    new.forget(1)
    assert len(db) == 2
    new.clear()
    assert (len(db), other(1)) == (1, 3)


RELEASED_KEYS = [
    ("memoize", "price", bytes.fromhex("4df1441342b98f52ae7d5a01fd15dea2ebcba5c5")),
    (
        "memoize",
        "shop:f:dd182e90ef83fd6a76b4295cc4cfdecc",
        bytes.fromhex("4df1441342b98f52ae7d5a01fd15dea2ebcba5c5"),
    ),
]


def test_the_results_of_version_0_1_are_never_hit_and_clear_drops_them(db):
    exec("def f(n): return n", names := {"__name__": "shop"})
    for key in RELEASED_KEYS:
        db[key] = "stale"
    f, named = db.memoize()(names["f"]), db.memoize(name="price")(names["f"])
    assert [f(1), named(1)] == [1, 1]
    f.clear(), named.clear()
    assert len(db) == 0


def test_a_result_whose_class_was_renamed_is_computed_again(open_store, monkeypatch):
    db, here = open_store(serializer=pickle), sys.modules[__name__]
    f = db.memoize(name="f")(lambda: here.kind())
    for name in "Before", "After":
        kind = type(name, (), {"__module__": __name__})
        monkeypatch.undo()
        monkeypatch.setattr(here, name, kind, raising=False)
        monkeypatch.setattr(here, "kind", kind, raising=False)
        assert type(f()) is kind


def test_a_miss_on_a_read_only_handle_is_computed(open_store):
    open_store().memoize(name="f")(lambda n: "kept")(1)
    f = open_store(readonly=True).memoize(name="f")(lambda n: "computed")
    assert [f(1), f(2)] == ["kept", "computed"]


Size = namedtuple("Size", "width height")


@pytest.mark.parametrize(
    ("serializer", "result"),
    [
        (None, [bytearray(b"a")]),
        (None, datetime(2026, 1, 1, tzinfo=timezone(timedelta(hours=1), "CET"))),
        (json, {"size": Size(1, 2)}),
        (pickle, [object()]),
    ],
)
def test_a_result_that_would_come_back_as_another_is_not_kept(open_store, serializer, result):
    db = open_store(serializer=serializer)
    f = db.memoize(name="f")(lambda: result)
    with pytest.warns(RuntimeWarning, match="would come back") as caught:
        assert (f() is result, f() is result, len(db)) == (True, True, 0)
    assert caught[0].filename == __file__


def test_a_result_that_shares_its_parts_is_kept(db):
    f = db.memoize()(lambda: [[db.incr("computed"), float("nan")]] * 2)
    assert repr(f()) == repr(f()) == "[[1, nan], [1, nan]]"


def test_generators_are_refused(db):
    with pytest.raises(TypeError, match="generator"):
        db.memoize()(lambda: (yield))
    with pytest.raises(TypeError, match="generator"):
        db.memoize()(lambda: (n for n in "a"))()
    assert len(db) == 0


@pytest.mark.filterwarnings("ignore:.*never awaited")
def test_a_coroutine_from_under_a_plain_decorator_is_refused_with_the_cure(db):
    async def later():
        return 1

    with pytest.raises(TypeError, match="directly above the `async def`"):
        db.memoize()(lambda: later())()
    assert len(db) == 0


def test_a_result_whose_class_pickle_cannot_find_is_returned(open_store):
    db = open_store(serializer=pickle)
    for make in lambda: namedtuple("Lost", "n")(1), lambda: SimpleNamespace(n=1, f=lambda: 0):
        with pytest.warns(RuntimeWarning, match="did not keep a result"):
            assert db.memoize()(make)().n == 1
    assert len(db) == 0


def test_a_result_is_not_older_than_a_shortened_ttl(db, clock):
    def stock():
        return db.incr("computed")

    assert db.memoize(ttl=3600)(stock)() == 1
    clock.advance(61)
    assert [db.memoize(ttl=60)(stock)() for _ in range(2)] == [2, 2]
