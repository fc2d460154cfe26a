"""`lsmkv export` writes strict, readable JSON, and `load` reads it back exactly."""

import json
import math
import os
import pickle
import struct
import time
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lsmkv
from lsmkv.cli import main
from lsmkv.cli.exported import MARKS, line_of, row_of
from lsmkv.codec.entries import NEVER, expiring
from lsmkv.codec.keys import AFTER_ALL, BEFORE_ALL, encode_key
from lsmkv.codec.values import encode_value


def nested(wrap, depth=100):
    value = 0
    for _ in range(depth):
        value = wrap(value)
    return value


KEYS = [b"", b"\xff", "", "1", 1, -(10**5000), "\ud83d\ude00", "😀", (), (b"a", ("b", 2**64))]
VALUES = [
    *(None, True, 1, 1.0, -0.0, 1e308, 2**64, -(2**64), 10**5000),
    *(math.nan, -math.nan, math.inf, -math.inf, struct.unpack(">d", b"\x7f\xf8payloa")[0]),
    *("", "\ud83d\ude00", "a\r\n\x00\x7f\x9b\u2028\u202e\ufeff\U000e0001", b"", b"\x00\xff"),
    *([], (), set(), {}, {1, "1", b"1", (1,)}, {1: 2, None: 3, (1, 2): 4}, {"\udc00": 1}),
    *({"$bytes": "AA=="}, {"$dict": [["$tuple", []]]}, {"$other": 1}, {"$set": [], "b": 1}),
    *(datetime(2026, 1, 2, 3, 4, 5, 6), datetime(2026, 10, 25, 2, 30, fold=1), date.min),
    *(datetime.max.replace(tzinfo=UTC), datetime(1, 1, 1, tzinfo=timezone(timedelta(seconds=-1)))),
    *(Decimal("1.10"), Decimal("-sNaN7"), Decimal("1E+999999"), UUID(int=7)),
    *(nested(lambda inner: {1: inner}), nested(lambda inner: (inner,))),
]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda *words: (main(words), *capsys.readouterr())


def rows(path):
    """Encoded, so that 1 differs from 1.0 and NaN equals itself."""
    with lsmkv.open(path, readonly=True) as db:
        return list(db._view().rows(BEFORE_ALL, AFTER_ALL))


def copy(run):
    status, text, err = run("export", "db")
    assert (status, err) == (0, "")
    Path("saved").write_text(text, encoding="utf-8")
    assert run("load", "copy", "saved")[0] == 0
    assert rows("copy") == rows("db")
    return text


def test_every_type_and_expiry_comes_back(run):
    with lsmkv.open("db") as db:
        db.update((key, key) for key in KEYS)
        db.update((("plain", n), value) for n, value in enumerate(VALUES))
        db.update(((("expiring", n), value) for n, value in enumerate(VALUES)), ttl=1000.123)
    lines = copy(run).splitlines()
    assert len(lines) == len(KEYS) + 2 * len(VALUES)
    for line in lines:
        assert line.isprintable()
        json.loads(line, parse_constant=pytest.fail)


def test_plain_data_is_plain_json(run):
    with lsmkv.open("db") as db:
        db.update({"zoë": {"tags": ["a"], "age": 7, "score": 0.5, "boss": None}, 2: "two"})
        db.put("gone", 1, ttl=0)
    assert copy(run) == (
        '{"key": "zoë", "value": {"tags": ["a"], "age": 7, "score": 0.5, "boss": null}}\n'
        '{"key": 2, "value": "two"}\n'
    )


def test_an_empty_store_comes_back(run):
    lsmkv.open("db").close()
    assert copy(run) == ""


def test_a_value_longer_than_a_line_of_a_table_comes_back(run, monkeypatch):
    monkeypatch.setattr("lsmkv.cli.source.MAX_LINE_CHARS", 200)
    with lsmkv.open("db") as db:
        db.update((size, "x" * size) for size in range(150, 250))
    assert copy(run).count("\n") == 100


class Tripwire:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_a_serializers_value_is_carried_and_never_run(run):
    with lsmkv.open("db", serializer=pickle) as db:
        db.put("k", Tripwire(), ttl=1000)
    assert list(json.loads(copy(run))) == ["key", "serialized", "expires_at"]
    assert not os.path.exists("unpickled")
    with lsmkv.open("copy", serializer=pickle) as db:
        db["k"]
    assert os.path.exists("unpickled")


def test_a_row_that_has_expired_since_is_absent_and_counted(run):
    with lsmkv.open("db") as db:
        db["k"] = "older"
    Path("saved").write_text(json.dumps({"key": "k", "value": 1, "expires_at": time.time() - 1}))
    assert run("load", "db", "saved") == (0, "db: read 1 row, of which 1 had expired\n", "")
    assert rows("db") == []


texts = st.text(st.characters(exclude_categories=()), max_size=4) | st.sampled_from(list(MARKS))
keys = st.recursive(texts | st.binary() | st.integers(), lambda s: st.lists(s).map(tuple))
scalars = st.none() | st.floats() | st.datetimes() | st.dates() | st.decimals() | st.uuids()
values = st.recursive(
    keys | scalars | st.booleans() | st.sets(keys, max_size=3),
    lambda s: st.lists(s) | st.tuples(s) | st.dictionaries(texts | keys, s, max_size=2),
    max_leaves=6,
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(keys, values, st.just(NEVER) | st.floats(0, 1e12))
def test_any_row_comes_back(key, value, deadline):
    row = encode_key(key), expiring(encode_value(value, None), deadline)
    assert row_of(line_of(*row).encode().decode()) == row


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"key": "k", "val', "Unterminated string starting at column 14"),
        ('{"key": "k"}', "--key"),
        ('{"key": "k", "value": 1, "ttl": 5}', "--key"),
        ("7", "as export writes"),
        ('[{"key": "k", "value": 1}]', "not an array"),
        ('{"key": {}, "value": 1}', "a key is bytes, str"),
        ('{"key": [1], "value": 1}', "$tuple"),
        ('{"key": 1, "value": {"$new": 1}}', "'$new' is not a type mark"),
        ('{"key": 1, "value": {"$bytes": "a!"}}', "$bytes cannot hold"),
        ('{"key": 1, "value": {"$tuple": "ab"}}', "$tuple cannot hold"),
        ('{"key": 1, "value": {"$dict": ["ab"]}}', "$dict cannot hold"),
        ('{"key": 1, "value": {"$set": [[]]}}', "$set cannot hold"),
        ('{"key": 1, "value": {"$float": "00"}}', "$float cannot hold"),
        ('{"key": 1, "value": {"$decimal": "x"}}', "$decimal cannot hold"),
        ('{"key": 1, "serialized": 5}', "base64"),
        ('{"key": 1, "value": 1, "expires_at": NaN}', "Unix time"),
        ('{"key": 1, "value": 1, "expires_at": "soon"}', "Unix time"),
        pytest.param('{"key": 1, "value": ' + "[" * 101 + "]" * 101 + "}", "100 deep", id="deep"),
        pytest.param('{"key": 1, "value": ' + "[" * 100_000, "100 deep", id="bottomless"),
    ],
)
def test_a_broken_line_is_named_with_its_cause(run, line, cause):
    Path("saved").write_text('{"key": "a", "value": 1}\n\n' + line)
    status, out, err = run("load", "db", "saved")
    assert (status, out) == (2, "")
    assert err.startswith("lsmkv: saved, line 3: ")
    assert cause in err
    assert os.listdir() == ["saved"]
