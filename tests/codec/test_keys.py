"""Keys come back as they went in, and their bytes sort as they do."""

import enum
from collections import namedtuple
from datetime import date
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import rank, within
from strategies import keys

from lsmkv.codec.keys import AFTER_ALL, BEFORE_ALL, decode_key, encode_key, key_range

MIB = 1 << 20


def nested(depth):
    return (nested(depth - 1),) if depth else 0


@given(keys)
def test_a_key_survives_its_encoding(key):
    assert repr(decode_key(encode_key(key))) == repr(key)
    assert BEFORE_ALL < encode_key(key) < AFTER_ALL


@given(st.lists(keys, unique=True, max_size=12))
def test_encoded_keys_sort_as_keys_do(some):
    assert sorted(some, key=encode_key) == sorted(some, key=rank)
    assert len(set(map(encode_key, some))) == len(some)


def test_ints_keep_their_order_at_each_change_of_length():
    edges = [256**size + step for size in (*range(11), 255, 256, 257) for step in (-1, 0, 1)]
    numbers = sorted({*edges, *(-edge for edge in edges)})
    for wrap in (lambda n: n, lambda n: (n, ""), lambda n: ((n,),)):
        wrapped = list(map(wrap, numbers))
        assert list(map(decode_key, sorted(map(encode_key, wrapped)))) == wrapped


def test_bounds_and_prefixes_select_the_same_keys_once_encoded():
    strings = [b"", b"\x00", b"\x00\xff", b"\xff", b"\xff\xff", "", "\x00", "a", "a\x00", "ab"]
    parts = [*strings, 0, 255, -1, (), ("a",), ("a", 0)]
    tuples = [(), *((a,) for a in parts), *((a, b) for a in parts for b in parts)]
    encoded = {key: encode_key(key) for key in [*parts, *tuples]}
    asked = [(None, None, prefix) for prefix in [*strings, *tuples]]
    asked += [(*pair, prefix) for pair in combinations(parts, 2) for prefix in (None, "a")]
    for bounds in asked:
        low, high = key_range(*bounds)
        found = [key for key, data in encoded.items() if low <= data < high]
        assert found == [key for key in encoded if within(key, *bounds)]


def test_types_are_kept_apart_and_sort_bytes_str_int_tuple(db):
    in_order = [b"1", "1", 1, (b"1",), ("1",), (1,), ((1,),)]
    db.update((key, repr(key)) for key in reversed(in_order))
    assert list(db.items()) == [(key, repr(key)) for key in in_order]


@pytest.mark.parametrize(
    ("key", "base"),
    [
        (np.int8(-3), -3),
        (np.uint64(2**64 - 1), 2**64 - 1),
        (np.str_("a"), "a"),
        (np.bytes_(b"a"), b"a"),
        (enum.IntEnum("Size", "SMALL").SMALL, 1),
        (enum.Enum("Colour", {"RED": "red"}, type=str).RED, "red"),
        (namedtuple("Point", "x y")(np.int32(1), "b"), (1, "b")),
        (type("Blob", (bytes,), {})(b"\x00"), b"\x00"),
    ],
    ids=repr,
)
def test_numpy_integers_and_subclasses_become_their_base(db, key, base):
    db[key] = db[(key,)] = 1
    assert sorted(map(repr, db)) == sorted([repr(base), repr((base,))])


@pytest.mark.parametrize(
    ("key", "advice"),
    [
        (True, r"int\(key\)"),
        (np.True_, r"int\(key\)"),
        (1.0, "scale it"),
        (np.float64(1), "scale it"),
        (np.float32(1), "scale it"),
        (None, "empty key"),
        ([1], r"tuple\(key\)"),
        (np.array([1, 2]), "such as"),
        (bytearray(1), r"bytes\(key\)"),
        (date(2026, 1, 1), "isoformat"),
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
