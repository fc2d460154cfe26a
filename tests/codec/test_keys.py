"""Keys come back as they went in, and their bytes sort as they do."""

import enum
import math
from collections import namedtuple
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from itertools import combinations
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import as_stored, rank, within
from strategies import keys, numbers

from lsmkv.codec.keys import AFTER_ALL, BEFORE_ALL, decode_key, element_end, encode_key, key_range

pytestmark = pytest.mark.twins

MIB = 1 << 20


def nested(depth):
    return (nested(depth - 1),) if depth else 0


@given(keys)
def test_a_key_survives_its_encoding(key):
    assert repr(decode_key(encode_key(key))) == repr(as_stored(key))
    assert BEFORE_ALL < encode_key(key) < AFTER_ALL


@given(st.lists(keys, unique_by=rank, max_size=12))
def test_encoded_keys_sort_as_keys_do(some):
    assert sorted(some, key=encode_key) == sorted(some, key=rank)
    assert len(set(map(encode_key, some))) == len(some)


def shaped_alike(shape):
    return st.lists(numbers.map(shape), min_size=2, max_size=25)


@given(
    shaped_alike(lambda n: n)
    | shaped_alike(lambda n: ("t", (n,), "end"))
    | st.lists(st.lists(numbers, max_size=3).map(tuple), min_size=2, max_size=25)
)
def test_any_mix_of_ints_and_floats_scans_and_is_bounded_as_in_a_dict(open_in_memory, some):
    with open_in_memory() as db:
        db.clear()
        pairs = [(key, place) for place, key in enumerate(some)]
        db.update(pairs[::2])
        db.flush()
        db.update(pairs[1::2])
        expected = sorted(dict(pairs[::2] + pairs[1::2]).items())  # Python's own order and equality
        assert list(db.scan()) == expected
        assert list(db.scan(reverse=True)) == expected[::-1]
        for start, stop in combinations(some[:4], 2):
            assert list(db.scan(start, stop)) == [p for p in expected if start <= p[0] < stop]
        for prefix in [key[:n] for key in some[:4] if type(key) is tuple for n in (1, 2)]:
            under = [pair for pair in expected if pair[0][: len(prefix)] == prefix]
            assert list(db.scan(prefix=prefix)) == under


def test_equal_numbers_are_one_key_which_comes_back_as_an_int(db):
    for key in 1, 1.0, True, -0.0, False, 2.0**70, (1.0, True):
        db[key] = repr(key)
    assert repr(list(db.items())) == repr(
        [(0, "False"), (1, "True"), (2**70, repr(2.0**70)), ((1, 1), "(1.0, True)")]
    )
    assert 2**70 + 1 not in db


def test_a_prefix_that_ends_in_an_int_leaves_out_the_floats_above_it(db):
    db.update(dict.fromkeys([("t", 1), ("t", 1, "x"), ("t", 1.5), ("t", 1.5, "x"), ("t", 2)]))
    db.delete_range(prefix=("t", 1))
    assert list(db) == [("t", 1.5), ("t", 1.5, "x"), ("t", 2)]


def test_datetimes_with_a_zone_sort_by_instant_and_come_back_in_utc(db):
    twice = datetime(2026, 10, 25, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"))  # the clocks go back
    db[twice.replace(fold=1)], db[twice] = "second", "first"
    db[datetime(2026, 10, 25, 9, tzinfo=timezone(timedelta(hours=8)))] = "between"
    assert [(key.isoformat(), value) for key, value in db.items()] == [
        ("2026-10-25T00:30:00+00:00", "first"),
        ("2026-10-25T01:00:00+00:00", "between"),
        ("2026-10-25T01:30:00+00:00", "second"),
    ]
    assert datetime(2026, 10, 25, 1) not in db


class FineTime(datetime):
    nanosecond = 1  # as pandas.Timestamp has


@pytest.mark.parametrize(
    ("key", "reason"),
    [
        (math.nan, "NaN"),
        (np.float32("nan"), "NaN"),
        (datetime.min.replace(tzinfo=timezone(timedelta(hours=1))), "years 1 to 9999"),
        (datetime.max.replace(tzinfo=timezone(timedelta(hours=-1))), "years 1 to 9999"),
        (FineTime(2026, 1, 1), "whole microseconds"),
    ],
    ids=repr,
)
def test_a_key_that_could_not_come_back_is_refused(db, key, reason):
    for wrong in key, ("a", key):
        with pytest.raises(ValueError, match=reason):
            db[wrong] = 1
    assert not db


@given(st.lists(keys, min_size=1, max_size=4))
def test_the_elements_of_a_tuple_are_found_without_decoding(elements):
    encoded, at = encode_key(tuple(elements)), 1
    for count in range(1, len(elements) + 1):
        at = element_end(encoded, at)
        assert encoded[:at] == encode_key(tuple(elements[:count]))


def test_ints_keep_their_order_at_each_change_of_length():
    edges = [256**size + step for size in (*range(11), 255, 256, 257) for step in (-1, 0, 1)]
    numbers = sorted({*edges, *(-edge for edge in edges)})
    for wrap in (lambda n: n, lambda n: (n, ""), lambda n: ((n,),)):
        wrapped = list(map(wrap, numbers))
        assert list(map(decode_key, sorted(map(encode_key, wrapped)))) == wrapped


def test_bounds_and_prefixes_select_the_same_keys_once_encoded():
    strings = [b"", b"\x00", b"\x00\xff", b"\xff", b"\xff\xff", "", "\x00", "a", "a\x00", "ab"]
    parts = [*strings, 0, 255, -1, 0.5, -0.5, date.min, (), ("a",), ("a", 0)]
    tuples = [(), (None,), *((a,) for a in parts), *((a, b) for a in parts for b in parts)]
    encoded = {key: encode_key(key) for key in [*parts, *tuples]}
    asked = [(None, None, prefix) for prefix in [*strings, *tuples]]
    asked += [(*pair, prefix) for pair in combinations(parts, 2) for prefix in (None, "a")]
    for bounds in asked:
        low, high = key_range(*bounds)
        found = [key for key, data in encoded.items() if low <= data < high]
        assert found == [key for key in encoded if within(key, *bounds)]


def test_types_are_kept_apart_and_sort_in_the_stated_order(db):
    in_order = [None, b"1", "1", -math.inf, -(10**400), 1, 10**400, math.inf, date.min, date.max]
    in_order += [datetime.min, datetime.max, datetime.min.replace(tzinfo=UTC)]
    in_order += [datetime.max.replace(tzinfo=UTC), UUID(int=0), UUID(int=2**128 - 1)]
    in_order += [(), *((key,) for key in in_order), ((1,),)]
    db.update((key, repr(key)) for key in reversed(in_order))
    assert list(db.items()) == [(key, repr(key)) for key in in_order]


@pytest.mark.parametrize(
    ("key", "base"),
    [
        (np.int8(-3), -3),
        (np.uint64(2**64 - 1), 2**64 - 1),
        (np.True_, 1),
        (np.float64(1.5), 1.5),
        (np.float32(0.25), 0.25),
        (np.float16(2), 2),
        (type("Day", (date,), {})(2026, 1, 2), date(2026, 1, 2)),
        (type("Moment", (datetime,), {})(2026, 1, 2, 3), datetime(2026, 1, 2, 3)),
        (np.str_("a"), "a"),
        (np.bytes_(b"a"), b"a"),
        (enum.IntEnum("Size", "SMALL").SMALL, 1),
        (enum.Enum("Colour", {"RED": "red"}, type=str).RED, "red"),
        (namedtuple("Point", "x y")(np.int32(1), "b"), (1, "b")),
        (type("Blob", (bytes,), {})(b"\x00"), b"\x00"),
    ],
    ids=repr,
)
def test_numpy_numbers_and_subclasses_become_their_base(db, key, base):
    db[key] = db[(key,)] = 1
    assert sorted(map(repr, db)) == sorted([repr(base), repr((base,))])


@pytest.mark.parametrize(
    ("key", "advice"),
    [
        (Decimal(1), "scale it"),
        (timedelta(1), "total_seconds"),
        (np.datetime64("2026-01-01"), r"item\(\)"),
        (np.longdouble(1), "such as"),
        (1j, "such as"),
        ([1], r"tuple\(key\)"),
        (np.array([1, 2]), "such as"),
        (bytearray(1), r"bytes\(key\)"),
        (frozenset(), r"str\(key\)"),
    ],
    ids=repr,
)
def test_other_types_are_refused_with_advice(db, key, advice):
    for wrong in key, ("a", (key,)):
        for call in db.get, db.delete, db.__contains__, db.setdefault, db.pop:
            with pytest.raises(TypeError, match=advice):
                call(wrong)
    assert not db


def test_an_int_is_no_prefix(db):
    with pytest.raises(TypeError, match="start and stop"):
        db.scan(prefix=1)


@pytest.mark.parametrize(
    ("largest", "too_large"),
    [
        (lambda: b"k" * (MIB - 1), lambda: b"k" * MIB),
        (lambda: "é" * (MIB // 2 - 1), lambda: "é" * (MIB // 2)),
        (lambda: (bytes(MIB // 2 - 2),), lambda: (bytes(MIB // 2),)),
        (lambda: 1 << 8 * (MIB - 6), lambda: 1 << 8 * (MIB - 5)),
        (lambda: nested(100), lambda: nested(101)),
    ],
    ids=["bytes", "str", "escaped", "int", "depth"],
)
def test_a_key_may_reach_its_limit_and_not_pass_it(db, largest, too_large):
    db[largest()] = 1
    with pytest.raises(ValueError, match="at most"):
        db[too_large()] = 2
    db.flush()
    assert list(db.items()) == [(largest(), 1)]


def test_a_key_that_is_small_in_memory_and_vast_when_encoded_is_refused(db):
    key = ()
    for _ in range(60):
        key = key, key
    with pytest.raises(ValueError, match="1 MiB"):
        db[key] = 1
