"""How any command ends, and how users' text reaches a terminal."""

import errno
import io
import os
import subprocess
import sys

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lsmkv
from lsmkv import cli
from lsmkv._text import printable, short_repr, shorten
from lsmkv.cli.terminal import progress
from lsmkv.filters import BloomFilter

LSMKV = [sys.executable, "-m", "lsmkv"]


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (click.exceptions.Exit(1), 1, None),
        (KeyboardInterrupt(), 130, None),
        (click.ClickException("no such key"), 1, "no such key"),
        (lsmkv.CorruptionError("bad", "1.sst", 8), 1, "1.sst is damaged at offset 8: bad"),
        (lsmkv.LockedError("in use"), 2, "in use"),
        (FileNotFoundError(errno.ENOENT, "No such file", "a.db"), 2, "a.db: No such file"),
        (ValueError("two\nlines\x1b[2J"), 2, r"two\nlines\x1b[2J"),
        (MemoryError(), 2, "out of memory"),
        (ZeroDivisionError("a bug"), 2, "unexpected ZeroDivisionError: a bug"),
    ],
)
def test_an_error_is_one_line_and_an_exit_status(monkeypatch, capsys, error, status, message):
    @click.command()
    def fail():
        raise error

    monkeypatch.setattr(cli.LazyGroup, "get_command", lambda *_: fail)
    assert cli.main(["fail"]) == status
    assert capsys.readouterr() == ("", f"lsmkv: {message}\n" if message else "")


@pytest.mark.parametrize("name", cli.COMMANDS)
def test_every_command_has_help(capsys, name):
    assert cli.main([name, "-h"]) == 0
    assert capsys.readouterr().out.startswith(f"Usage: lsmkv {name}")


@pytest.mark.parametrize("arguments", [[], ["nonsense"], ["--nonsense"], ["filter", "size"]])
def test_wrong_use_points_to_help(capsys, arguments):
    assert cli.main(arguments) == 2
    out, err = capsys.readouterr()
    assert (out, "--help" in err) == ("", True)


def test_the_module_runs_as_the_command():
    assert (
        subprocess.check_output([*LSMKV, "--version"], text=True) == f"lsmkv {lsmkv.__version__}\n"
    )


def test_a_reader_that_leaves_early_causes_no_message():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*LSMKV, "filter", "size", "9", "1%"], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_output_that_cannot_be_written_is_an_error():
    with open("/dev/full", "wb") as full:
        done = subprocess.run(
            [*LSMKV, "filter", "size", "9", "1%"], stdout=full, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr) == (2, b"lsmkv: No space left on device\n")


def test_a_letter_that_the_terminal_lacks_is_escaped(tmp_path):
    BloomFilter(1).save(tmp_path / "f")
    done = subprocess.run(
        [*LSMKV, "filter", "check", tmp_path / "f", "zoë"],
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
    )
    assert (done.stdout, done.stderr) == (b"no\tzo\\xeb\n", b"")


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(monkeypatch, terminal):
    class Screen(io.StringIO):
        def isatty(self):
            return terminal

    monkeypatch.setattr(sys, "stderr", screen := Screen())
    with progress(range(3), "reading") as items:
        assert list(items) == [0, 1, 2]
    assert ("reading" in screen.getvalue()) is terminal


@given(st.text(st.characters()))
def test_any_text_becomes_printable(text):
    assert printable(text).isprintable()


def test_only_what_a_terminal_would_obey_is_escaped():
    assert printable("日本 café") == "日本 café"
    assert printable("a\tb\x9b\u202e\udc80") == r"a\tb\x9b\u202e\udc80"


@given(st.text(), st.integers(3, 50))
def test_text_is_cut_only_when_too_wide_and_then_visibly(text, width):
    short = shorten(text, width)
    assert short == text if len(text) <= width else len(short) == width and "..." in short


def test_a_number_too_long_for_decimal_is_still_shown():
    assert short_repr(1 << 100_000, 12) == "0x10000...00"
    assert short_repr((1 << 100_000,)) == "<tuple too long to show>"
