"""`lsmkv get`, `put`, `delete` and `scan`."""

import os
import pickle
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import pytest

import lsmkv
from lsmkv.cli import arguments, main


@pytest.fixture
def run(tmp_path, monkeypatch, capsysbinary):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        status = main(words)
        return status, *(
            data.decode(errors="surrogateescape") for data in capsysbinary.readouterr()
        )

    return run


def fill(pairs, **options):
    with lsmkv.open("db", **options) as db:
        db.update(pairs)


def contents():
    with lsmkv.open("db", readonly=True) as db:
        return dict(db.items())


def test_keys_and_values_are_text(run):
    assert run("put", "db", "007", "1.50") == (0, "", "")
    assert run("put", "db", "--", "", "-5") == (0, "", "")
    assert contents() == {"007": "1.50", "": "-5"}
    assert run("get", "db", "007") == (0, "1.50\n", "")
    assert run("delete", "db", "007") == (0, "", "")
    assert contents() == {"": "-5"}


def test_literals_keep_their_types(run):
    assert run("put", "db", "--literal", "('order', 7)", "{'paid': b'\\xff'}")[0] == 0
    assert contents() == {("order", 7): {"paid": b"\xff"}}
    assert run("get", "db", "--literal", "('order', 7)") == (0, "{'paid': b'\\xff'}\n", "")
    assert run("delete", "db", "--literal", "('order', 7)")[0] == 0
    assert contents() == {}


@pytest.mark.parametrize(
    ("key", "value"),
    [("word", "1"), ("1j", "1"), ("1", "1j"), ("open('x', 'w')", "1"), ("(" * 999, "1")],
)
def test_a_wrong_literal_is_one_line_and_creates_nothing(run, key, value):
    status, out, err = run("put", "db", "--literal", key, value)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "unexpected" not in err
    assert os.listdir() == []


@pytest.mark.parametrize("command", ["get", "delete"])
def test_a_missing_key_is_status_1_and_a_key_of_another_type_is_pointed_out(run, command):
    fill({42: "int", b"raw": "bytes"})
    assert run(command, "db", "other") == (1, "", "lsmkv: no key 'other'\n")
    assert "but there is 42: name it with --literal" in run(command, "db", "42")[2]
    assert "but there is b'raw'" in run(command, "db", "raw")[2]
    assert len(contents()) == 2


@pytest.mark.parametrize("words", [["get", "k"], ["delete", "k"], ["scan"], ["export"]])
def test_a_mistyped_store_is_not_created(run, words):
    status, _, err = run(words[0], "typo", *words[1:])
    assert status == 2
    assert "typo" in err
    assert os.listdir() == []


def test_a_pipe_gets_values_exactly_and_a_terminal_gets_escapes(run, monkeypatch):
    fill({"text": "a\n\x1b[2J", "bytes": b"\x1b\xff", "none": None})
    assert run("get", "db", "text")[1] == "a\n\x1b[2J\n"
    assert run("get", "db", "bytes")[1] == "\x1b\udcff"
    assert run("get", "db", "none") == (0, "None\n", "")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert run("get", "db", "text")[1] == "a\n\\x1b[2J\n"
    assert run("get", "db", "bytes")[1] == "b'\\x1b\\xff'\n"


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ([], ["1", "a", "ab", "b", "1", "('t', 2)"]),
        (["--prefix", "a"], ["a", "ab"]),
        (["--start", "ab", "--stop", "c"], ["ab", "b"]),
        (["--start", "a", "--stop", "b", "--reverse"], ["ab", "a"]),
        (["--reverse", "--limit", "1"], ["('t', 2)"]),
        (["--limit", "0"], []),
        (["--stop", ""], []),
        (["--literal", "--prefix", "('t',)"], ["('t', 2)"]),
        (["--literal", "--start", "'b'", "--stop", "2"], ["'b'", "1"]),
    ],
)
def test_scan_keeps_to_its_bounds(run, options, keys):
    fill(dict.fromkeys(["b", "ab", "a", "1", 1, ("t", 2)], 0))
    assert run("scan", "db", *options) == (0, "".join(f"{key}\t0\n" for key in keys), "")


def test_scan_gives_any_pair_one_line(run):
    fill({"a\tb": "c\n\x1b", "big": 1 << 20000, "odd": Fraction(1, 3)}, serializer=pickle)
    assert run("scan", "db")[1].splitlines() == [
        "a\\tb\tc\\n\\x1b",
        f"big\t{hex(1 << 20000)}",
        "odd\t<written with a serializer>",
    ]
    status, _, err = run("get", "db", "odd")
    assert status == 2
    assert "never runs" in err
    assert run("delete", "db", "odd")[0] == 0


def test_beside_a_writer_one_can_look_and_not_write(run, monkeypatch):
    monkeypatch.setattr(arguments, "LOCK_TIMEOUT_SECONDS", 0.01)
    with lsmkv.open("db") as db:
        db["k"] = "v"
        assert run("get", "db", "k") == (0, "v\n", "")
        status, _, err = run("put", "db", "k", "other")
    assert status == 2
    assert "open for writing elsewhere" in err
    assert contents() == {"k": "v"}


def test_commands_that_run_side_by_side_take_turns(run):
    environment = {**os.environ, "PYTHONPATH": str(Path(lsmkv.__file__).parent.parent)}
    commands = [[sys.executable, "-m", "lsmkv", "put", "db", key, "v"] for key in "abcd"]
    processes = [subprocess.Popen(command, env=environment) for command in commands]
    assert [process.wait() for process in processes] == [0] * 4
    assert contents() == dict.fromkeys("abcd", "v")
