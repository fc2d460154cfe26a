"""`lsmkv demo`."""

import contextlib
import io
import os
import random
import re
import shlex
import tempfile
import unicodedata
from pathlib import Path

import pytest

import lsmkv
from lsmkv.cli import demo, main


@pytest.fixture(scope="module")
def full_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "my names.db"
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main(["demo", str(folder)]) == 0
    return folder, output.getvalue()


@pytest.fixture
def short_run(tmp_path, monkeypatch, capsys):
    """Runs the demo on the first few thousand characters, with its own temporary folder."""
    monkeypatch.setattr(demo, "CODE_POINTS", 0x2800)
    monkeypatch.setattr(demo, "LOOKUPS", 100)
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return lambda *arguments: (main(["demo", *arguments]), *capsys.readouterr())


def row(label, output):
    return [float(cell) for cell in re.search(rf"(?m)^ +{label} ([ \d.]+)$", output)[1].split()]


def test_the_folder_is_a_store_of_every_named_character_in_several_levels(full_run):
    folder, output = full_run
    named = {unicodedata.name(chr(code), None): chr(code) for code in range(0x110000)}
    del named[None]
    with lsmkv.open(folder, readonly=True) as db:
        assert dict(db.items()) == named
        assert sum(level.tables > 0 for level in db.stats().levels) >= 3
    assert f"{len(named):,} named characters" in output


def test_without_filters_each_run_is_read_and_with_them_only_the_right_one(full_run):
    folder, output = full_run
    with lsmkv.open(folder, readonly=True) as db:
        runs = db.stats().read_amplification
    unfiltered, filtered, *times = row("names", output)
    assert runs - 1 < unfiltered <= runs
    assert 1 <= filtered <= 1.02
    assert min(times) > 0
    unfiltered, filtered, *times = row("misspellings", output)
    assert runs - 0.1 < unfiltered <= runs
    assert 0 < filtered < 0.02


def test_the_lookup_that_is_shown_is_the_stores_own_and_skips_tables(full_run):
    folder, output = full_run
    name = re.search(r"db\.explain\('(\w+)'\)", output)[1]
    with lsmkv.open(folder, readonly=True) as db:
        explanation = db.explain(name)
    assert all(line in output for line in str(explanation).splitlines())
    assert [step.outcome for step in explanation.steps][-2:] == ["filter_skip", "found"]


def test_the_output_fits_a_terminal(full_run):
    lines = [line for line in full_run[1].splitlines() if "names.db" not in line]
    assert max(map(len, lines)) <= 100


def test_the_suggested_commands_work_as_they_are_printed(full_run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    folder, output = full_run
    commands = [shlex.split(line) for line in re.findall(r"(?m)^ +lsmkv .*", output)]
    assert {command[2] for command in commands} == {str(folder)}
    assert [main(command[1:]) for command in commands] == [0, 0, 0, 0]
    assert capsys.readouterr().out.startswith("\N{BLACK CHESS KNIGHT}\n")
    assert Path("report.html").exists()


def test_with_no_folder_nothing_is_left_behind(short_run, tmp_path):
    status, output, errors = short_run()
    assert (status, errors) == (0, "")
    assert "name a folder" in output
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["temp", "work"]


def test_an_empty_folder_is_used(short_run):
    assert short_run(".")[0] == 0
    with lsmkv.open(".", readonly=True) as db:
        assert db["SNOWMAN"] == "\N{SNOWMAN}"


@pytest.mark.parametrize("holds", ["a file", "a store"])
def test_a_folder_that_holds_something_is_refused_and_left_alone(short_run, holds):
    if holds == "a store":
        with lsmkv.open("mine") as db:
            db["SNOWMAN"] = "melted"
    else:
        Path("mine").mkdir()
        Path("mine/.notes").write_text("keep")
    before = {path: path.read_bytes() for path in Path("mine").iterdir()}
    refusal = "lsmkv: mine is not empty: give the demo a new or empty folder\n"
    assert short_run("mine") == (2, "", refusal)
    assert {path: path.read_bytes() for path in Path("mine").iterdir()} == before


def test_a_file_is_refused_and_left_alone(short_run):
    Path("notes").write_text("keep")
    with pytest.raises(OSError) as refusal:  # each system has its own words for it
        os.listdir("notes")
    assert short_run("notes") == (2, "", f"lsmkv: notes: {refusal.value.strerror}\n")
    assert Path("notes").read_text() == "keep"


def test_an_empty_name_is_not_taken_for_the_working_folder(short_run):
    status, _, errors = short_run("")
    assert (status, errors) == (2, "lsmkv: the folder's name is empty\n")
    assert list(Path().iterdir()) == []


def test_a_wrong_answer_ends_the_demo(short_run, monkeypatch):
    monkeypatch.setattr(lsmkv.Store, "get", lambda db, key, default=None: "?")
    status, output, errors = short_run()
    assert status == 2
    assert "wrong answer" in errors
    assert "Every answer was right" not in output


def test_a_misspelling_is_never_another_name():
    names = dict.fromkeys(["A", "AA", "AAA"], "")
    assert demo.misspell("A", names, random.Random(0)) == "AAAA"
