"""`lsmkv export` writes strict, readable JSON, and `load` reads it back exactly."""

import csv
import json
import math
import os
import pickle
import shutil
import struct
import time
from datetime import UTC, date, datetime, timedelta, timezone
from datetime import time as time_of_day
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lsmkv
from lsmkv.cli import exported_csv, main
from lsmkv.cli.exported import DECODER, MARKS, line_of, row_of
from lsmkv.codec.entries import NEVER, expiring
from lsmkv.codec.keys import AFTER_ALL, BEFORE_ALL, encode_key
from lsmkv.codec.values import encode_value


def nested(wrap, depth=100):
    value = 0
    for _ in range(depth):
        value = wrap(value)
    return value


KEYS = [b"", b"\xff", "", "1", 1, -(10**5000), "\ud83d\ude00", "😀", (), (b"a", ("b", 2**64))]
KEYS += [None, 1.5, -math.inf, date.max, datetime(2026, 1, 2), datetime(2026, 1, 2, tzinfo=UTC)]
KEYS += [UUID(int=7), ("at", 0.25, None), "key", " ", "'"]
BERLIN = ZoneInfo("Europe/Berlin")
FORMULAS = ["=1+2", "+1", "-1+2", "@SUM(A1)", "\t=1", "\r=1", " =1", "\uff1d1", '=A1,"b"\n=2']
VALUES = [
    *FORMULAS,
    *("7", "-0.5e3", "007", "TRUE", "null", "NaN", "'", "'=", '"', "[", "{a}", " a", "a,b;c"),
    *(frozenset({1, (2,)}), {frozenset(): 1}, time_of_day(1, 2, fold=1), timedelta(-1, 2, 3)),
    *(datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=BERLIN), time_of_day(3, tzinfo=BERLIN)),
    *(np.arange(6, dtype=">i2").reshape(2, 3).T, np.array(5), np.zeros((0, 2)), [np.float64(1)]),
    *(np.str_("a"), np.bool_(True), np.datetime64("2026-01-02"), {"$serialized": "AA=="}),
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


def copy(run, *options):
    status, text, err = run("export", "db", *options)
    assert (status, err) == (0, "")
    Path("saved").write_text(text, encoding="utf-8")
    shutil.rmtree("copy", ignore_errors=True)
    assert run("load", "copy", "saved")[::2] == (0, "")
    assert rows("copy") == rows("db")
    return text


def test_every_type_and_expiry_comes_back(run):
    with lsmkv.open("db") as db:
        db.update((key, key) for key in KEYS)
        db.update((("plain", n), value) for n, value in enumerate(VALUES))
        db.update(((("expiring", n), value) for n, value in enumerate(VALUES)), ttl=1000.123)
    assert len(copy(run, "--format", "csv").splitlines()) == 1 + len(KEYS) + 2 * len(VALUES)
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
    assert copy(run, "--format", "csv") == "key,value,expires_at\n"


def test_a_value_longer_than_a_line_of_a_table_comes_back(run, monkeypatch):
    monkeypatch.setattr("lsmkv.cli.source.MAX_LINE_CHARS", 200)
    monkeypatch.setattr("lsmkv.cli.source.PIECE_CHARS", 50)
    with lsmkv.open("db") as db:
        db.update((size, "x" * size) for size in range(150, 250))
    assert copy(run).count("\n") == 100
    assert copy(run, "--format", "csv").count("\n") == 101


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


@pytest.mark.parametrize("format", ["jsonl", "csv"])
@pytest.mark.parametrize("serializer", [pickle, SimpleNamespace(dumps=str, loads=complex)])
def test_a_serializer_gets_back_the_bytes_or_the_text_that_it_gave(run, format, serializer):
    with lsmkv.open("db", serializer=serializer) as db:
        db["k"] = 2j
    copy(run, "--format", format)
    with lsmkv.open("copy", serializer=serializer) as db:
        assert db["k"] == 2j


def test_plain_data_is_plain_csv(run):
    with lsmkv.open("db") as db:
        db.update({"zoë": "a, b", "empty": "", 2: -1.5, "2": {"ok": True}})
    assert copy(run, "--format", "csv").splitlines() == [
        "key,value,expires_at",
        '\'2,"{""ok"": true}",',
        "empty,,",
        'zoë,"a, b",',
        "2,-1.5,",
    ]


def test_text_that_looks_like_a_formula_stays_text_in_csv(run):
    with lsmkv.open("db") as db:
        db.update(zip(FORMULAS, FORMULAS, strict=True))
    _, *table = csv.reader(copy(run, "--format", "csv").splitlines())
    assert len(table) == len(FORMULAS)
    assert {cell[0] for key, value, _ in table for cell in (key, value)} == {"'", '"'}


def test_csv_that_a_spreadsheet_saved_again_loads(run):
    Path("saved.csv").write_text("Shop;;\nKey;Value;Expires_At\r\na;TRUE;\n;;\n 7 ;'7 \n")
    assert run("load", "db", "saved.csv")[0] == 0
    assert rows("db") == [
        (encode_key(k), encode_value(v, None)) for k, v in [("a", True), (7, "7 ")]
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [("k,{oops,", "'{oops' is not valid JSON"), ("k,1,soon", "Unix time"), (",1,", "no key")],
)
def test_a_broken_row_of_csv_is_named_with_its_cause(run, row, cause):
    Path("saved").write_text(f"key,value,expires_at\n{row}\n")
    status, _, err = run("load", "db", "saved")
    assert status == 2
    assert "line 2: " in err
    assert cause in err


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ("--prefix a", ["a", "ab"]),
        ("--literal --start 2 --stop 4", [2, 3]),
        ("--literal --after 2 --limit 1", [3]),
        ("--literal --after 2 --reverse --limit 2", [1, "b"]),
        ("--after a --stop b", ["ab"]),
        ("--start b --stop a", []),
    ],
)
def test_export_takes_the_bounds_of_a_scan(run, options, keys):
    with lsmkv.open("db") as db:
        db.update(dict.fromkeys(["a", "ab", "b", 1, 2, 3, 4]))
    for command in ["export"], ["scan", "--json"]:
        lines = run(*command, "db", *options.split())[1].splitlines()
        assert [json.loads(line)["key"] for line in lines] == keys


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
    assert row_of(DECODER.decode(line_of(*row).encode().decode())) == row
    header, cells = csv.reader(exported_csv.lines_of([row]))
    assert exported_csv.row_of(dict(zip(header, cells, strict=True))) == row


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
        ('{"key": 1, "value": {"$timedelta": [1]}}', "$timedelta cannot hold"),
        ('{"key": 1, "value": {"$numpy": ["|O", [1], "AAAAAAAAAAA="]}}', "$numpy cannot hold"),
        ('{"key": 1, "value": {"$numpy": ["<i8", [2], "AAAAAAAAAAA="]}}', "$numpy cannot hold"),
        ('{"key": 1, "serialized": 5}', "base64"),
        ('{"key": 1, "serialized_text": "/w=="}', "UTF-8"),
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
