"""Two calls that a function can tell apart never share a result."""

import asyncio
import functools
import inspect
import io
import pickle
import random
import socket
import sqlite3
import threading
from datetime import datetime

import numpy
import pytest
import values as samples
from values import PAIRS, Node, Plain


def counting(db, **options):
    """A function whose result says how many computations there have been."""
    return db.memoize(**options)(lambda x: db.incr("computed"))


@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: " or ".join(pair[:2]))
def test_values_that_differ_are_two_calls_and_their_copies_are_not(db, pair):
    f = counting(db)
    assert [f(eval(source, vars(samples))) for source in pair[:2] * 2] == [1, 2, 1, 2]


def test_the_order_of_a_dict_and_of_keywords_counts(db):
    f, g = db.memoize()(lambda columns: ",".join(columns)), db.memoize()(lambda **k: ",".join(k))
    assert [f({"x": 1, "y": 2}), f({"y": 2, "x": 1})] == ["x,y", "y,x"]
    assert [g(x=1, y=2), g(y=2, x=1)] == ["x,y", "y,x"]


def test_zones_with_one_offset_are_two_calls(db):
    tz = pytest.importorskip("dateutil.tz")
    f = db.memoize()(lambda noon: noon.replace(month=7).isoformat()[-6:])
    noons = [
        datetime(2026, 1, 15, 12, tzinfo=tz.gettz(z)) for z in ("Africa/Accra", "Europe/London")
    ]
    assert [*map(f, noons * 2), len(db)] == ["+00:00", "+01:00"] * 2 + [2]


def test_frames_count_by_values_labels_and_types(db):
    pandas = pytest.importorskip("pandas")

    def frames():
        frame = pandas.DataFrame({"a": range(500), "b": "x"})
        changed, noted = frame.copy(), frame.copy()
        changed.loc[250, "a"], noted.attrs["unit"] = -1, "km"
        others = frame.astype({"b": "category"}), frame.rename(columns={"a": "c"}), frame[::-1]
        return frame, changed, noted, *others, frame["a"], frame["a"].rename("c")

    f = db.memoize()(lambda frame: (str(frame), db.incr("computed"))[1])
    assert [*map(f, frames()), *map(f, frames())] == [*range(1, 9)] * 2


def test_depth_cycles_and_heavy_sharing_are_no_trouble(db):
    def values(leaf):
        nested, doubled, chain = [leaf], (leaf,), Plain(leaf)
        for _ in range(3000):
            nested, chain = [nested], Plain(chain)
        for _ in range(80):
            doubled = doubled, doubled
        nodes = [Node(n) for n in (leaf, *range(10, 30))]
        for node in nodes:
            node.neighbours = set(nodes)
        return nested, doubled, chain, nodes[0]

    f = counting(db)
    assert [f(each) for leaf in (1, 2, 1) for each in values(leaf)] == [*range(1, 9), 1, 2, 3, 4]


def test_a_change_to_an_argument_is_seen(db):
    f, box = db.memoize()(lambda box: box.x), Plain(1)
    assert [f(box) for box.x in (1, 2)] == [1, 2]


def test_a_call_that_uses_its_argument_up_is_not_kept(db):
    draw, take = db.memoize()(lambda rng: rng.random()), db.memoize()(lambda it: next(it))
    for _ in range(2):
        rng, twin, numbers = random.Random(1), random.Random(1), iter([1, 2])
        assert [draw(rng), draw(rng)] == [twin.random(), twin.random()]
        assert [take(numbers), take(numbers), len(db)] == [1, 2, 0]


def test_objects_that_differ_only_in_identity_are_told_apart(db):
    for fast, slow in (object(), object()), (Plain(0), Plain(0)), ([], []):
        f = db.memoize()(lambda mode, modes=(fast, slow): mode is modes[0])
        assert [f(fast), f(slow), f(fast)] == [True, False, True]
    assert db.memoize(name="f")(lambda x=object(): 5)() == 5  # noqa: B008


def test_what_cannot_be_described_is_refused_by_name(db, tmp_path):
    f, connection = counting(db), sqlite3.connect(":memory:")
    with socket.socket() as plug, open(tmp_path / "file", "w") as file:
        hidden = [plug, file, connection, threading.Lock(), (n for n in "a"), object()]
        for value in *hidden, *map(Plain, hidden), numpy.frompyfunc(abs, 1, 1):
            with pytest.raises(TypeError, match=r"argument 'x'.*ignore"):
                f(value)
    connection.close()
    assert [f(io.BytesIO(b"a")), f(io.BytesIO(b"b"))] == [1, 2]


def test_no_argument_goes_through_the_serializer_or_shows_in_the_store(open_store):
    class Refuses:
        dumps = loads = None

    db = open_store(serializer=Refuses)
    key = "hunter2"
    assert db.memoize()(lambda login: len(key + login.x))(Plain("swordfish")) == 16
    assert not any(secret in repr(dict(db)) for secret in ("hunter2", "swordfish"))


def supplying(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function("conn", *args, **kwargs)

    return wrapper


def passing(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function.__name__ and function(*args, **kwargs)

    return wrapper


def shifting(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        args = "conn", *args
        return function(*args, **kwargs)

    return wrapper


def page(conn, number=1, size=20):
    return number, size


def test_a_decorator_may_supply_an_argument(db):
    f = db.memoize()(supplying(page))
    assert [f(5), f(5, 1), f(number=5), f(), f(1)] == [(5, 20), (5, 1), (5, 20), (1, 20), (1, 20)]


@pytest.mark.parametrize("decorator", [supplying, shifting])
def test_ignoring_a_supplied_argument_drops_no_other(db, decorator):
    f = db.memoize(ignore=["conn"])(decorator(page))
    assert [f(5), f(6)] == [(5, 20), (6, 20)]


@pytest.mark.parametrize("decorator", [passing, lambda f: f, lambda f: passing(passing(f))])
def test_an_ignored_parameter_does_not_count(db, decorator):
    f = db.memoize(ignore=["conn"])(decorator(page))
    assert [f(threading.Lock(), n) for n in (5, 5, 6)] == [(5, 20), (5, 20), (6, 20)]
    assert len(db) == 2
    f.forget(number=5, conn=None)
    assert len(db) == 1


def test_a_wrong_call_fails_as_it_would_and_finds_no_result(db):
    f = db.memoize()(lambda a, *, b: a + b)
    assert f(1, b=2) == 3
    with pytest.raises(TypeError, match="positional"):
        f(1, 2)
    g = db.memoize()(lambda a, b=2: a + b)
    assert [g(1), g(1, 2), g(b=2, a=1), len(db)] == [3, 3, 3, 2]
    for args, kwargs in ((1, 2, 3), {}), ((1,), {"a": 1}), ((1,), {"c": 2}), ((), {"b": 2}):
        with pytest.raises(TypeError, match="lambda"):
            g(*args, **kwargs)


def test_methods_count_their_instance_and_forget_through_it(db):
    class Shop(Plain):
        @db.memoize()
        def price(self, n=1):
            return self.x * n, db.incr("computed")

        @db.memoize()
        async def later(self):
            return self.x

        @db.memoize()
        @classmethod
        def kind(cls):
            return db.incr("kinds")

    a, b = Shop(2), Shop(3)
    assert [a.price(5), b.price(5), Shop(2).price(n=5)] == [(10, 1), (15, 2), (10, 1)]
    assert [Shop.kind(), a.kind()] == [1, 1]
    a.price.forget(5), Shop.kind.forget()
    assert [a.price(5), Shop.price(b, 5), Shop.kind()] == [(10, 3), (15, 2), 2]
    assert (a.price == a.price != b.price, a.price.__name__) == (True, "price")
    assert str(inspect.signature(a.price)) == "(n=1)"
    assert inspect.iscoroutinefunction(a.later) and asyncio.run(a.later()) == 2


def test_with_self_ignored_instances_share_and_subclasses_do_not(open_store):
    db = open_store(serializer=pickle)

    class Client:
        def __init__(self):
            self.lock = threading.Lock()

        @db.memoize(ignore=("self",))
        def fetch(self):
            return type(self).__name__, db.incr("computed")

    class Other(Client):
        pass

    results = [kind().fetch() for kind in (Client, Client, Other)]
    assert results == [("Client", 1), ("Client", 1), ("Other", 2)]


def test_wrong_options_are_refused_at_once(db):
    for options in {"ignore": [1]}, {"ignore": 1}, {"name": 1}, {"ttl": "1"}:
        with pytest.raises(TypeError):
            db.memoize(**options)
