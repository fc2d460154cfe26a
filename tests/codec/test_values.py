"""Values come back with their exact types, and nothing else is stored or unpickled unasked."""

import enum
import json
import pickle
from collections import OrderedDict, namedtuple
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal, localcontext
from fractions import Fraction
from types import SimpleNamespace
from uuid import UUID
from zoneinfo import ZoneInfo

import msgpack
import numpy as np
import pytest
from hypothesis import given
from strategies import values

import lsmkv
from lsmkv.codec.values import decode_value, encode_value

Point = namedtuple("Point", "x y")
Size = enum.IntEnum("Size", "SMALL")
FOREIGN = [
    Point(1, 2),
    Size.SMALL,
    OrderedDict(a=1),
    frozenset([1]),
    bytearray(b"a"),
    np.float64(1),
    np.int64(1),
    time(12),
    timedelta(1),
    1j,
    msgpack.ExtType(1, b""),
]


def exactly(value):
    """Equal only where types are too, at every depth. NaN equals itself, and 0.0 is not -0.0."""
    if type(value) is dict:
        return "dict", [exactly(pair) for pair in value.items()]
    if type(value) is set:
        return "set", sorted(repr(exactly(member)) for member in value)
    if type(value) in (list, tuple):
        return type(value).__name__, list(map(exactly, value))
    return repr(value)


def nested(depth, wrap):
    value = 0
    for _ in range(depth):
        value = wrap(value)
    return value


@given(values)
def test_a_value_comes_back_with_the_same_types(value):
    assert exactly(decode_value(encode_value(value, None), None)) == exactly(value)


def test_each_kind_of_value_survives_the_log_and_a_table(open_store):
    kinds = [
        *(None, True, 0, -(2**63), 2**64, -(2**63) - 1, -0.0, float("nan"), b"", "", "\udc80"),
        *([], (), {}, set(), [()], ([],), {(1, "a"): {2, (3,)}, None: b"\x00"}, ["\udc80"]),
        *(date.min, datetime.max, datetime(2026, 1, 1, tzinfo=UTC), Decimal("1.50"), UUID(int=7)),
    ]
    writer = open_store()
    writer.update(enumerate(kinds))
    assert exactly(list(open_store(readonly=True).values())) == exactly(kinds)
    writer.flush()
    assert exactly(writer.get_many(range(len(kinds)))) == exactly(kinds)


def test_a_datetime_in_a_named_zone_keeps_its_offset(db):
    for fold, hours in (0, 2), (1, 1):  # the clocks go back, so this time comes twice
        db[0] = datetime(2026, 10, 25, 2, 30, fold=fold, tzinfo=ZoneInfo("Europe/Berlin"))
        assert (db[0].hour, db[0].utcoffset()) == (2, timedelta(hours=hours))


def test_a_decimal_is_not_rounded_to_the_context(db):
    with localcontext(prec=2):
        db[0] = Decimal("3.14159")
        assert str(db[0]) == "3.14159"


def test_bytes_are_stored_as_they_are(db, tmp_path):
    db[0] = blob = bytes(range(256))
    db.flush()
    [table] = (tmp_path / "db").glob("*.sst")
    assert blob in table.read_bytes()


def test_reads_and_writes_make_copies(db):
    db[0] = mine = {"tags": []}
    mine["tags"].append("changed after the put")
    db[0]["tags"].append("changed after a get")
    next(iter(db.values()))["tags"].append("changed after a scan")
    assert db[0] == {"tags": []}


@pytest.mark.parametrize("value", FOREIGN, ids=repr)
def test_other_types_need_a_serializer_at_any_depth(db, open_store, value):
    pickling = open_store("pickling", serializer=pickle)
    for whole in value, [1, {"a": (value,)}]:
        with pytest.raises(TypeError, match=f"{type(value).__name__}.*serializer"):
            db[0] = whole
        pickling[0] = whole
        assert exactly(pickling[0]) == exactly(whole)
    assert not db


def test_the_serializer_gets_whole_values_and_only_those_that_need_it(open_store):
    given = []
    spy = SimpleNamespace(dumps=lambda value: given.append(value) or b"", loads=pickle.loads)
    open_store(serializer=spy).update({0: {"a": (1, {2})}, 1: b"", 2: ["a", 1j]})
    assert given == [["a", 1j]]


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


def test_nothing_is_unpickled_unasked_while_keys_and_upkeep_still_work(open_store):
    with open_store(serializer=pickle) as db:
        db.update({"a": Bomb(), "b": pickle.dumps(Bomb()), "c": Fraction(1, 3)})
    db = open_store()
    for read in (
        lambda: db["a"],
        lambda: db.get_many(["a"]),
        lambda: list(db.values()),
        lambda: db.setdefault("a"),
        lambda: db.pop("a"),
        db.popitem,
    ):
        with pytest.raises(lsmkv.SerializerError, match="same one"):
            read()
    db.compact()
    assert ("a" in db, len(db), list(db), db.expires_at("a")) == (True, 3, ["a", "b", "c"], None)
    assert db["b"] == pickle.dumps(Bomb())
    assert not db.put_if_absent("a", 1)
    del db["a"]
    db.close()
    assert open_store(serializer=pickle)["c"] == Fraction(1, 3)


def test_a_scan_that_failed_does_not_pass_for_one_that_ended(open_store):
    with open_store(serializer=pickle) as db:
        db.update({0: 1j, 1: "fine"})
    scan = open_store().scan()
    for _ in range(2):
        with pytest.raises(lsmkv.SerializerError):
            next(scan)


def test_the_wrong_serializer_is_named_as_the_cause(open_store):
    with open_store(serializer=pickle) as db:
        db[0] = 1j
    db = open_store(serializer=json)
    with pytest.raises(lsmkv.SerializerError, match="cannot read"):
        db[0]
    with pytest.raises(TypeError, match="must return bytes"):
        db[1] = OrderedDict()


def test_an_error_in_dumps_is_the_callers_and_writes_nothing(open_store):
    db = open_store(serializer=SimpleNamespace(dumps=lambda value: 1 / 0, loads=pickle.loads))
    with pytest.raises(ZeroDivisionError) as caught:
        db.update({0: "fine", 1: 1j})
    assert caught.value.__context__ is None  # no advice to use a serializer, when there is one
    assert not db


@pytest.mark.parametrize(
    "wrap", [lambda v: [v], lambda v: (v,), lambda v: {"a": v}], ids=["list", "tuple", "dict"]
)
def test_a_value_may_nest_100_deep_and_no_more(db, wrap):
    db[0] = nested(100, wrap)
    for depth in 101, 20_000:
        with pytest.raises(ValueError, match="100 deep"):
            db[0] = nested(depth, wrap)
    assert db[0] == nested(100, wrap)


def test_a_value_that_holds_itself_is_refused(db):
    loop = []
    loop += [loop, loop]
    with pytest.raises(ValueError, match="hold itself"):
        db[0] = loop


@pytest.mark.parametrize(
    "make",
    [
        lambda: bytes((1 << 30) + 1),  # untouched zeros take no memory
        lambda: [bytes(1 << 20)] * 1025,
        lambda: nested(60, lambda v: [v, v]),
    ],
    ids=["bytes", "list", "doubling"],
)
def test_a_value_over_1_gib_is_refused_before_it_is_encoded(db, make):
    with pytest.raises(ValueError, match="1 GiB"):
        db[0] = make()
    assert not db


def test_a_batch_over_1_gib_is_refused_and_writes_nothing(db):
    with pytest.raises(ValueError, match="bulk_load"), db.batch() as batch:
        batch._size_bytes = (1 << 30) - 100  # as if it held that much
        batch[0] = b"fits"
        batch[1] = bytes(100)
    assert not db
