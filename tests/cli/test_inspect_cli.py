"""The commands `explain` and `stats`, and what all the commands that look have in common."""

import dataclasses
import json
import pickle

import pytest

from lsmkv import cli


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (cli.main(arguments), *capsys.readouterr())


def as_json(result):
    return json.loads(json.dumps(dataclasses.asdict(result)))


def test_the_commands_say_what_the_methods_say(db, run):
    db.update({f"k{number}": {"n": number} for number in range(300)})
    db.flush()
    for key in "k7", "k7x":
        assert run("explain", "db", key) == (0, f"{db.explain(key)}\n", "")
        assert json.loads(run("explain", "db", key, "--json")[1]) == as_json(db.explain(key))
    db["unflushed"] = 1
    assert run("stats", "db") == (0, f"{db.stats()}\n", "")
    assert json.loads(run("stats", "db", "--json")[1]) == as_json(db.stats())


def test_json_keeps_the_types_that_json_lacks(db, run):
    db["order", 7] = {1: b"\x00", 2: float("inf")}
    found = json.loads(run("explain", "db", "('order', 7)", "--literal", "--json")[1])
    assert found["key"] == {"$tuple": ["order", 7]}
    assert found["value"] == {"$dict": [[1, {"$bytes": "AA=="}], [2, {"$float": "inf"}]]}


def test_a_value_from_a_serializer_is_traced_and_not_read(open_store, run):
    open_store(serializer=pickle)["k"] = range(3)
    size = len(pickle.dumps(range(3)))
    assert run("explain", "db", "k")[1].startswith(f"'k' is <{size} bytes from a serializer>")
    found = json.loads(run("explain", "db", "k", "--json")[1])
    assert (found["found"], found["value"], "serialized" in found) == (True, None, True)


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_escape_codes_are_shown_and_not_obeyed(db, run, flags):
    db["\x1b[2J"] = "\x9b1m\x7f\u202e"
    db.flush()
    status, out, _ = run("explain", "db", "\x1b[2J", *flags)
    assert (status, out.replace("\n", "").isprintable(), "[2J" in out) == (0, True, True)


COMMANDS = [("explain", "db", "k1"), ("stats", "db"), ("report", "db", "-o", "page.html")]


@pytest.mark.parametrize("command", COMMANDS)
def test_looking_beside_a_live_writer_changes_no_file(db, run, tmp_path, command):
    def files():
        return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in (tmp_path / "db").iterdir()}

    for number in range(100):
        db[f"k{number}"] = number
    before = files()
    assert run(*command)[0] == 0
    assert files() == before


@pytest.mark.parametrize("command", COMMANDS)
def test_a_missing_store_is_an_error_and_is_not_created(run, tmp_path, command):
    status, out, err = run(*command)
    assert (status, out, "no store" in err, list(tmp_path.iterdir())) == (2, "", True, [])


@pytest.mark.posix("symbolic links for ordinary users")
def test_a_page_never_replaces_a_file_of_the_store(db, run, tmp_path):
    before = (tmp_path / "db" / "MANIFEST").read_bytes()
    (tmp_path / "link.html").symlink_to("db/MANIFEST")
    url = (tmp_path / "db").as_uri()
    for store, output in ("db", "db/MANIFEST"), ("db", "link.html"), (url, "db/MANIFEST"):
        status, _, err = run("report", store, "-o", output)
        assert (status, "inside a store" in err) == (2, True)
    assert (tmp_path / "db" / "MANIFEST").read_bytes() == before


def test_a_damaged_store_leaves_the_old_page(db, run, tmp_path):
    db["k"] = "value"
    db.close()
    [table] = (tmp_path / "db").glob("*.sst")
    table.write_bytes(table.read_bytes().replace(b"value", b"VALUE"))
    (tmp_path / "page.html").write_text("old")
    status, _, err = run("report", "db", "-o", "page.html")
    assert (status, table.name in err, (tmp_path / "page.html").read_text()) == (1, True, "old")
