"""`lsmkv filter build`, `check` and `size`."""

import io
import sys
from pathlib import Path

import pytest

from lsmkv.cli import main
from lsmkv.filters import BloomFilter, CountingBloomFilter, CuckooFilter, ScalableBloomFilter

WORDS = ["ada", "zoë", "two words", "42"]
CLEAN = "".join(word + "\n" for word in WORDS)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("words.txt").write_bytes(CLEAN.encode())

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        return main(["filter", *arguments]), *capsys.readouterr()

    return run


def expected(capacity=4, error_rate=0.01):
    bloom = BloomFilter(capacity, error_rate)
    bloom.update(WORDS)
    return bloom.to_bytes()


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.rstrip().encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        ("\n\n" + CLEAN.replace("\n", "\n\n \t\n")).encode(),
        b"".join((word + "\n").encode("utf-8-sig") for word in WORDS),
    ],
)
def test_line_ends_byte_order_marks_and_empty_lines_change_nothing(run, data):
    Path("saved.txt").write_bytes(data)
    for source in ["saved.txt"], ["-"], []:
        status, out, err = run("build", "f", *source, stdin=data)
        assert (status, err) == (0, "")
        assert out.startswith("f: 4 items in 6 bytes")
        assert Path("f").read_bytes() == expected()
    assert run("check", "f", stdin=data) == (0, "".join(f"maybe\t{w}\n" for w in WORDS), "")


def test_the_size_can_be_chosen(run):
    assert run("build", "f", "words.txt", "--capacity", "1e3", "--error-rate", "0.1%")[0] == 0
    assert Path("f").read_bytes() == expected(1000, 0.001)


def test_a_long_stream_is_all_added(run):
    lines = [str(number) for number in range(70_000)]
    status, out, err = run("build", "f", "--capacity", "50000", stdin="\n".join(lines).encode())
    assert (status, "70,000 items" in out, "exceed --capacity" in err) == (0, True, True)
    assert all(BloomFilter.from_file("f").contains_many(lines))


def test_no_lines_give_an_empty_filter(run):
    assert run("build", "f")[0] == 0
    assert run("check", "f", "ada")[:2] == (1, "no\tada\n")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_must_be_named(run, encoding):
    status, _, err = run("build", "f", stdin=CLEAN.encode(encoding))
    assert (status, "--encoding" in err, Path("f").exists()) == (2, True, False)
    assert run("build", "f", "--encoding", encoding, stdin=CLEAN.encode(encoding))[0] == 0
    assert Path("f").read_bytes() == expected()


def test_spaces_are_kept_with_a_note_or_stripped(run):
    padded = CLEAN.replace("\n", " \n").encode()
    status, _, err = run("build", "f", stdin=padded)
    assert (status, err.count("--strip")) == (0, 1)
    assert "ada " in BloomFilter.from_file("f")
    assert run("build", "f", "--strip", stdin=padded)[2] == ""
    assert Path("f").read_bytes() == expected()


def test_a_line_past_the_limit_is_named_and_the_old_filter_stays(run):
    run("build", "f", "words.txt")
    status, _, err = run("build", "f", stdin=b"a\n" + b"x" * (3 << 20))
    assert (status, "line 2 of standard input is too long" in err) == (2, True)
    assert Path("f").read_bytes() == expected()


def test_swapped_arguments_do_not_destroy_the_list(run):
    Path("f").write_bytes(b"")
    status, _, err = run("build", "words.txt", "f")
    assert (status, "is not a filter" in err) == (2, True)
    assert Path("words.txt").read_bytes() == CLEAN.encode()


@pytest.mark.parametrize(
    "seen", [BloomFilter(9), ScalableBloomFilter(), CountingBloomFilter(9), CuckooFilter(9)]
)
def test_check_reads_every_kind_and_exits_with_1_for_a_no(run, seen):
    seen.add("ada")
    seen.save("f")
    assert run("check", "f", "ada") == (0, "maybe\tada\n", "")
    assert run("check", "f", "\x1b[2J", "ada") == (1, "no\t\\x1b[2J\nmaybe\tada\n", "")


def test_check_never_takes_a_bad_filter_for_an_answer(run):
    Path("cut").write_bytes(expected()[:-1])
    for path, reason in ("words.txt", "not an lsmkv"), ("gone", "No such"), ("cut", "damaged"):
        status, out, err = run("check", path, "ada")
        assert (status, out, reason in err) == (1 if path == "cut" else 2, "", True)


@pytest.mark.parametrize("arguments", [("1000000", "0.01"), ("1e6", "1%"), ("1_000_000", "1e-2")])
def test_size_shows_what_the_classes_take(run, arguments):
    status, out, _ = run("size", *arguments)
    assert status == 0
    for kind, line in zip(
        (BloomFilter, CountingBloomFilter, CuckooFilter), out.splitlines()[1:], strict=True
    ):
        assert line.split()[:2] == [kind.__name__, f"{kind(10**6).nbytes:,}"]


@pytest.mark.parametrize(
    "arguments",
    [("10", rate) for rate in ("0", "1", "2", "-1", "nan", "0,01", "100%", "1e999999999")]
    + [(count, "0.01") for count in ("0", "-1", "1e18", "1e10", "1.5", "many", "1e999999999")],
)
def test_size_refuses_impossible_requests_in_one_line(run, arguments):
    status, out, err = run("size", *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "unexpected" not in err
