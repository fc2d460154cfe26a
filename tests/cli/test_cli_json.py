"""`--json`: each command that reports can do so for a script."""

import json
from pathlib import Path

import pytest

import lsmkv
from lsmkv.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Gives the exit status, and the object on each line."""
    monkeypatch.chdir(tmp_path)
    with lsmkv.open("db") as db:
        db.update({("n", number): b"x" * 99 for number in range(200)})
        db.compact()

    def run(command):
        status = main([*command.split(), "--json"])
        lines = capsys.readouterr().out.splitlines()
        return status, *(json.loads(line, parse_constant=pytest.fail) for line in lines)

    return run


def damage():
    table = next(Path("db").glob("*.sst"))
    data = bytearray(table.read_bytes())
    data[5000] ^= 1
    table.write_bytes(data)
    return table


def test_get_gives_a_line_of_the_export_format(run):
    main(["put", "db", "zoë", "\x1b[2J"])
    assert run("get db zoë") == (0, {"key": "zoë", "value": "\x1b[2J"})
    assert run("get db absent") == (1,)


def test_count_takes_the_bounds_of_a_scan(run, capsys):
    assert run("count db") == (0, {"count": 200})
    assert run("count db --literal --start ('n',5) --stop ('n',9)") == (0, {"count": 4})
    assert run("count db --prefix n") == (0, {"count": 0})
    assert main(["count", "db", "--literal", "--prefix", "('n',)"]) == 0
    assert capsys.readouterr() == ("200\n", "")


def test_load_gives_its_counts_and_notes(run):
    Path("rows.csv").write_text("id,a,b\n1,x\n1,y,z\n")
    note = "rows.csv, line 2: took the cells that short rows lack to be empty"
    counts = {"rows": 2, "replaced": 1, "expired": 0}
    assert run("load db rows.csv --key id") == (0, {**counts, "notes": [note]})


def test_verify_and_repair_give_the_damage(run):
    status, report = run("verify db")
    assert (status, report["ok"], report["problems"], report["tables"]) == (0, True, [], 1)
    table = damage()
    status, report = run("verify db")
    assert (status, report["ok"]) == (1, False)
    assert table.name in report["problems"][0]
    status, report = run("repair db mended")
    [lost] = report["suspect_ranges"]
    with lsmkv.open("mended") as db:
        assert (status, report["keys"]) == (1, len(db))
        assert 150 < len(db) < 200
    assert lost["start"]["$tuple"][0] == lost["stop"]["$tuple"][0] == "n"


def test_dump_gives_regions_that_cover_the_file(run):
    table = damage()
    status, found = run(f"dump {table}")
    assert (status, found["kind"]) == (1, "table")
    assert sum(region["size"] for region in found["regions"]) == table.stat().st_size
    [damaged] = [region for region in found["regions"] if region["damage"]]
    assert run(f"dump {table} --at 5000")[1]["regions"] == [damaged]


def test_compact_gives_the_sizes(run):
    with lsmkv.open("db") as db:
        db.delete(("n", 0))
    status, sizes = run("compact db")
    assert status == 0
    assert 19_000 < sizes["bytes_after"] < sizes["bytes_before"]


def test_the_filter_commands(run):
    Path("words").write_text("one\ntwo\n")
    _, built = run("filter build f words --capacity 1000")
    _, sizes = run("filter size 1000 1%")
    assert (built["items"], built["bytes"]) == (2, sizes["bytes"]["BloomFilter"])
    assert sizes["bloom_hashes"] == 7
    answers = {"item": "one", "maybe": True}, {"item": "six", "maybe": False}
    assert run("filter check f one six") == (1, *answers)
