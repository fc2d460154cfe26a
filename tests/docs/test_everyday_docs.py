"""The examples that a doctest cannot run: shell commands, and moves from other stores."""

import dbm
import os
import pickle
import re
import shelve
import subprocess
import sys
import time
from datetime import date, datetime, timedelta
from datetime import time as time_of_day
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from uuid import UUID

import numpy
import pytest

import lsmkv
from lsmkv.cli import COMMANDS
from lsmkv.cli.exported import MARKS, line_of
from lsmkv.codec.keys import encode_key
from lsmkv.codec.values import encode_value

DOCS = Path(__file__).resolve().parents[2] / "docs"
COMMAND_LINE = (DOCS / "command-line.md").read_text(encoding="utf-8")
RAW = {b"a": b"1", b"\xff": b""}
OBJECTS = {"a": [1, None], "b": Fraction(1, 3)}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.posix("sh")
@pytest.mark.slow
def test_the_shell_examples_print_what_they_show(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(lsmkv.__file__).parent.parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONUTF8", "1")
    transcript = "".join(re.findall(r"(?s)```console\n(.*?)```", COMMAND_LINE))
    steps = [step.split("\n", 1) for step in re.split(r"(?m)^\$ ", transcript)[1:]]
    assert steps
    for command, shown in steps:
        if command.startswith("cat "):
            Path(command.removeprefix("cat ")).write_text(shown, encoding="utf-8")
            continue
        script = f'lsmkv() {{ "$0" -m lsmkv "$@" 2>&1; }}; {command}'
        result = subprocess.run(["sh", "-c", script, sys.executable], capture_output=True)
        assert result.stdout.decode() == shown


def test_every_command_is_listed():
    assert [name for name in COMMANDS if f"`{name} " not in COMMAND_LINE] == []


def test_the_table_of_marks_is_whole_and_true():
    table = re.findall(r'(?m)^\| `(.*?)` \| `(\{"(\$\w+)".*?)` \|', COMMAND_LINE)
    assert {mark for _, _, mark in table} == MARKS.keys()
    names = {kind.__name__: kind for kind in (date, datetime, timedelta, Decimal, UUID)}
    names |= {"time": time_of_day, "numpy": numpy}
    for python, shown, _ in table:
        line = line_of(encode_key(0), encode_value(eval(python, names), None))
        assert line == f'{{"key": 0, "value": {shown}}}'.replace("\\|", "|")  # as a table has it


def moved_from(heading):
    """Run the program under a heading of the page, and return what it stored."""
    page = (DOCS / "migrating.md").read_text(encoding="utf-8")
    exec(re.search(rf"(?s)## {heading}\b.*?```python\n(.*?)```", page)[1], {})
    with lsmkv.open("new.db", readonly=True, serializer=pickle) as db:
        return dict(db.items())


def test_moving_from_shelve():
    with shelve.open("old") as old:
        old.update(OBJECTS)
    assert moved_from("shelve") == OBJECTS


def test_moving_from_dbm():
    with dbm.open("old", "c") as old:
        for key, value in RAW.items():
            old[key] = value
    assert moved_from("dbm") == RAW


def test_moving_from_diskcache_keeps_expiry():
    with pytest.importorskip("diskcache").Cache("old") as old:
        old.set("a", OBJECTS["a"])
        old.set("b", OBJECTS["b"], expire=1000)
        old.set("gone", 1, expire=0.01)
        deadline = old.get("b", expire_time=True)[1]
    time.sleep(0.02)
    assert moved_from("diskcache") == OBJECTS
    with lsmkv.open("new.db") as db:
        assert db.expires_at("a") is None
        assert db.expires_at("b") == pytest.approx(deadline, abs=5)


def test_moving_from_plyvel():
    with pytest.importorskip("plyvel").DB("old", create_if_missing=True) as old:
        for key, value in RAW.items():
            old.put(key, value)
    assert moved_from("plyvel") == RAW


def test_moving_from_rocksdict():
    pairs = {**RAW, **OBJECTS, -7: 0.5}
    with pytest.importorskip("rocksdict").Rdict("old") as old:
        for key, value in pairs.items():
            old[key] = value
    assert moved_from("rocksdict") == pairs


def test_moving_from_lmdb():
    with pytest.importorskip("lmdb").open("old") as old, old.begin(write=True) as txn:
        txn.cursor().putmulti(RAW.items())
    assert moved_from("lmdb") == RAW
