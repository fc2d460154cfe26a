"""The commands verify, repair, compact and backup."""

import io
import sys

import pytest
from harm import build, contents, flip, largest_table, tables_of

import lsmkv
from lsmkv.cli import main


@pytest.fixture
def expected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return build(tmp_path / "db")


def test_a_sound_store_verifies_and_repairs_with_status_0(expected, capsys):
    assert main(["verify", "db"]) == main(["repair", "db", "new"]) == 0
    out, err = capsys.readouterr()
    assert out.startswith("No damage in") and err == ""
    assert out.endswith(f"Saved {len(expected)} keys. Nothing is lost.\n")


def test_damage_is_named_with_status_1(expected, tmp_path, capsys):
    name = largest_table("db").name
    flip(tmp_path / "db" / name, 100)
    assert main(["verify", "db"]) == 1
    assert (
        f"{name} is damaged at offset 20: checksum mismatch\n1 problem" in capsys.readouterr().out
    )
    assert main(["repair", "db", "new"]) == 1
    assert "May be lost or stale: " in capsys.readouterr().out
    assert main(["verify", "new"]) == 0


def test_compact_leaves_one_entry_a_key(expected, capsys):
    assert main(["compact", "db"]) == 0
    assert capsys.readouterr().out.startswith("Compacted ")
    assert sum(table.entries for table in tables_of("db")) == len(expected)
    assert contents("db") == expected


def test_backup_works_beside_a_writer_and_never_overwrites(expected, capsys):
    with lsmkv.open("db") as db:
        db["new"] = 1
        assert main(["backup", "db", "copy"]) == 0
        db["newer"] = 2
        assert main(["backup", "db", "copy"]) == 2
    assert "must be new or an empty folder" in capsys.readouterr().err
    assert contents("copy") == {**expected, "new": 1}


COMMANDS = [["verify"], ["compact"], ["repair", "new"], ["backup", "new"]]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_mistyped_store_is_not_created(tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    assert main([command[0], "missing", *command[1:]]) == 2
    assert "missing" in capsys.readouterr().err and not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", COMMANDS)
def test_a_terminal_sees_progress(expected, monkeypatch, command):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    assert main([command[0], "db", *command[1:]]) == 0
    assert f"{command[0]}:" in sys.stderr.getvalue()
