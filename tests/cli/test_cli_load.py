"""`lsmkv load` of files as people save them."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

import lsmkv
from lsmkv.cli import main, transfer

CLEAN = 'id,name,note\n007,Zoë,"a, b; c"\n2,Bo,"two\nlines"\n'
LOADED = {
    "007": {"id": "007", "name": "Zoë", "note": "a, b; c"},
    "2": {"id": "2", "name": "Bo", "note": "two\nlines"},
}


@pytest.fixture
def load(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def load(data, *options, name="-", store="db"):
        data = data.encode() if isinstance(data, str) else data
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        if name != "-":
            Path(name).write_bytes(data)
        return main(["load", store, name, *options]), *capsys.readouterr()

    return load


def contents(path="db"):
    with lsmkv.open(path, readonly=True) as db:
        return dict(db.items())


def separated(separator):
    return CLEAN.replace(",", separator).replace(f"a{separator} b", "a, b")


@pytest.mark.parametrize("name", ["-", "people.CSV"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        *map(separated, [";", "\t", "|", ", "]),
        "\ufeff" + CLEAN.replace("\n", "\r\n").replace("two\r", "two"),
        CLEAN.replace("\n", "\r").replace("two\r", "two\n"),
        "\n" * 200 + CLEAN.replace('"\n', '"\n\n,,\n  \n'),
        CLEAN.replace("id,name,note", " id , name , note "),
        CLEAN.replace("id,name,note", '\ufeff"id","name","note"'),
        "People, as of March\n\n" + CLEAN,
        "ID,,\n,,\n" + CLEAN,
        "# one, two, three, four\n" + CLEAN,
        "sep=;\n" + separated(";"),
        CLEAN.replace("note\n", "note,,\n").replace('"\n', '",,\n'),
        CLEAN.replace("id,", ",id,").replace("007", ",007").replace("2,", ",2,"),
        CLEAN.replace("2,Bo", "\ufeffid,name,note\n2,Bo"),
    ],
)
def test_a_table_as_people_save_it_loads_like_a_clean_one(load, text, name):
    assert load(text, "--key", "ID", name=name)[:2] == (0, "db: read 2 rows\n")
    assert contents() == LOADED


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (
            'id, name, city\n1,"Bo, Jr.", Oslo\n',
            ["--key", "id"],
            {"1": {"id": "1", "name": "Bo, Jr.", "city": "Oslo"}},
        ),
        ('a,"b, c"\nd, e\n', ["--format", "pairs"], {"a": "b, c", "d": " e"}),
        ("b\r\n\r\na b\r\nb", [], {"a b": "", "b": ""}),
        ("{guid}\n[1]\nx, y\n", [], {"{guid}": "", "[1]": "", "x, y": ""}),
        ("a,b\nc,d\n", ["--format", "lines"], {"a,b": "", "c,d": ""}),
        ("a\t1,5\nb\t2,5\na\t3,5\n", ["--format", "pairs"], {"a": "3,5", "b": "2,5"}),
        ("a;1,5\nb;\n", ["--format", "pairs"], {"a": "1,5", "b": ""}),
        ("sep=;\r\na;1,5\r\n", ["--format", "pairs"], {"a": "1,5"}),
        ("key,value,expires_at\n a , b ,\nc, '7,\n", [], {"a": "b", "c": "7"}),
        ("id\nid\n1\n", ["--key", "id"], {"id": {"id": "id"}, "1": {"id": "1"}}),
        ("id,ID\na,b\n", ["--key", "ID"], {"b": {"id": "a", "ID": "b"}}),
        (",id\n0,a\n", ["--key", "id"], {"a": {"": "0", "id": "a"}}),
        ("id,n\na, 1\n", ["--key", "id"], {"a": {"id": "a", "n": " 1"}}),
        ('"a\nb",id\n1,2\n', ["--key", "id"], {"2": {"a\nb": "1", "id": "2"}}),
        ('{"Id": 7, "a": {"$set": 1}}', ["--key", "id"], {7: {"Id": 7, "a": {"$set": 1}}}),
        ("id,n\n", ["--key", "id"], {}),
        ("", [], {}),
    ],
)
def test_what_each_format_stores(load, text, options, expected):
    status, _, err = load(text, *options)
    assert (status, err) == (0, "")
    assert contents() == expected


@pytest.mark.parametrize("piece_chars", [2, 3, 5, 1 << 16])
@pytest.mark.parametrize("row_end", ["\n", "\r\n", "\r"])
def test_a_quoted_cell_keeps_its_line_ends(load, monkeypatch, row_end, piece_chars):
    monkeypatch.setattr("lsmkv.cli.source.PIECE_CHARS", piece_chars)
    cells = ["a\r\nb", "a\rb", "a\nb", "a\r\r\n\n\rb\r"]
    text = "".join(f'"{cell}","{cell}"{row_end}' for cell in cells)
    assert load(text, "--format", "pairs")[0] == 0
    assert contents() == dict(zip(cells, cells, strict=True))
    assert load(f"id,n{row_end}{text}", "--key", "id")[0] == 0
    assert contents() == {cell: {"id": cell, "n": cell} for cell in cells}
    assert "line 21: the row has no key" in load(f"{text},x", "--format", "pairs")[2]


def test_a_cell_may_be_longer_than_the_csv_modules_own_limit(load):
    assert load("id,n\na," + "x" * 200_000, "--key", "id")[0] == 0
    assert len(contents()["a"]["n"]) == 200_000


def test_the_last_of_equal_keys_wins_and_other_keys_stay(load):
    load("a,old\nb,old\n", "--format", "pairs")
    summary = "db: read 3 rows, of which 1 was replaced by a later row\n"
    assert load("a,1\nc,2\na,3\n", "--format", "pairs") == (0, summary, "")
    assert contents() == {"a": "3", "b": "old", "c": "2"}


@pytest.mark.parametrize("spills", [False, True])
def test_the_rows_that_a_later_one_replaced_are_counted(load, monkeypatch, spills):
    if spills:
        monkeypatch.setattr("lsmkv.cli.tally.PAGE_HASHES", 3)
    text = "".join(f"{number % 400}\n" for number in range(1000))
    for _ in "into a new store", "and into one that has the keys":
        assert load(text)[1] == "db: read 1,000 rows, of which 600 were replaced by a later row\n"


def test_what_was_assumed_is_said_once(load):
    err = load("Title\nid,a,b\n1,x\n2,y\n3 ,z,z\n", "--key", "id")[2]
    assert err.replace("lsmkv: standard input, ", "").splitlines() == [
        "line 2: took this for the header, and skipped what is above it",
        "line 3: took the cells that short rows lack to be empty",
        "line 5: kept the spaces around a key",
    ]
    assert contents()["2"] == {"id": "2", "a": "y", "b": ""}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(load, encoding):
    status, _, err = load(CLEAN.encode(encoding), "--key", "id")
    assert status == 2
    assert f"line {2 if encoding == 'cp1252' else 1}: " in err
    assert "--encoding" in err
    assert load(CLEAN.encode(encoding), "--key", "id", "--encoding", encoding)[0] == 0
    assert contents() == LOADED


KEY = ["--key", "id"]
BAD = [
    (CLEAN, [], "line 1: this looks like a table"),
    (CLEAN, ["--key", "code"], "line 1: no column 'code' among 'id', 'name', 'note'"),
    ("Title\n" + separated(";"), ["--key", "x"], "line 2: no column 'x' among 'id', 'name'"),
    ("a,b\n1,2\nid,3\n4,5\n", KEY, "line 1: no column 'id' among 'a', 'b'; line 3 has it"),
    ("Id,ID\n1,2\n", KEY, "line 1: --key could mean 'Id', 'ID'"),
    ("id,a, a\n1,2,3\n", KEY, "line 1: 2 columns are named 'a'"),
    ("id,,a\n1,2,3\n", KEY, "line 2: column 2 has a cell, and no name"),
    (CLEAN + " ,Cy,x\n", KEY, "line 5: the row has no key"),
    (CLEAN + "3,Cy,x,y\n", KEY, "line 5: the row has 4 cells, and the header has 3"),
    (CLEAN + "3;Cy;x\n", KEY, "line 5: the row has 1 cell"),
    (CLEAN + '3,"Cy,x\n4,Di,y\n', KEY, "line 5: a quote is not closed"),
    (CLEAN + "k" * (1 << 20) + ",a,b\n", KEY, "line 5: a key can take at most 1 MiB"),
    (CLEAN.encode() + b"1,a,b\n" * 5000 + b"\xff", KEY, "line 5005: not utf-8 text"),
    ("x" * (17 << 20), [], "line 1: the line is longer than the limit"),
    (CLEAN + "3,C", KEY, "line 5: the last row has 2 of 3 cells"),
    ('[\r{"id": 1},\r\r 8]', KEY, "line 4: expected a JSON object, not 8"),
    ("a\nb\0\n", [], "line 2: a zero byte"),
    ("", KEY, "found no header"),
    ("\n", ["--format", "csv"], "standard input is empty"),
    ("a;1,5\nb;2,5\n", ["--format", "pairs"], "line 1: the separator could be ',', ';'"),
    ("a,1\nb,2,3\n", ["--format", "pairs"], "line 2: expected 2 cells"),
    ("a,1\n,2\n", ["--format", "pairs"], "line 2: the row has no key"),
    ('{"id": 1}\n{"n": 2}\n', KEY, "line 2: no member 'id' among ['n']"),
    ('{"id": 1}\n{"id": null}\n', KEY, "line 2: the row has no key"),
    ('[\n {"id": 1},\n {"id": 2},\n]\n', KEY, "line 4: the array is not valid JSON"),
    ('[\n {"id": 1},\n {"id":\n oops}]', KEY, "line 4: the array is not valid JSON"),
    ('[\n {"id": 1}\n {"id": 2}]', KEY, "line 3: expected a comma or ]"),
    ('[\n {"id": 1},\n {"id": 2}', KEY, "line 3: the file ends before its array does"),
    ('[{"id": 1}]\n{"id": 2}', KEY, "line 2: expected an array"),
    ('[{"id": 1},\n\n 7]', KEY, "line 3: expected a JSON object, not 7"),
    ("[" * 100_000, KEY, "line 1: a key or a value can nest at most 100 deep"),
    (CLEAN, [*KEY, "--key", "city"], "line 1: no column 'city' among"),
    (CLEAN, [*KEY, "--key", "ID"], "line 1: --key names 'id' twice"),
    ('{"id": 1}', [*KEY, "--key", "ID"], "line 1: --key names 'id' twice"),
    ("id,n\n1,\n", [*KEY, "--key", "n"], "line 2: the row has no key: its 'n' is empty"),
    ('{\n "id": 1\n}\n', KEY, "line 1: expected one JSON object on each line"),
    ("a\n", ["--format", "lines", *KEY], "takes no --key"),
    ("a\n", ["--encoding", "klingon"], "--encoding 'klingon' is not"),
    ("abc\n", ["--encoding", "utf-16"], "not utf-16 text"),
]


@pytest.mark.parametrize(("data", "options", "message"), BAD, ids=[case[2] for case in BAD])
def test_bad_input_is_one_line_and_changes_nothing(load, data, options, message):
    load("kept\n")
    os.mkdir("empty")
    for store in "db", "new/db", "empty":
        status, out, err = load(data, *options, store=store)
        assert (status, out, err.count("\n")) == (2, "", 1)
        assert message in err
    assert contents() == {"kept": ""}
    assert (sorted(os.listdir()), os.listdir("empty")) == (["db", "empty"], [])


@pytest.mark.parametrize("store", ["a/b/db", "empty", "link"])
@pytest.mark.posix("symbolic links for ordinary users")
def test_a_new_store_goes_where_it_was_asked_for(load, store):
    os.mkdir("empty")
    os.symlink("elsewhere", "link")
    assert load("k\n", store=store)[0] == 0
    assert contents(store) == {"k": ""}
    assert os.path.islink("link")
    assert not list(Path().glob("lsmkv-*"))


def test_a_tilde_is_the_home_folder_as_it_is_for_open(load, monkeypatch, tmp_path):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path / "home"))
    assert load("k\n", store="~/db")[0] == 0
    assert os.listdir() == ["home"]
    assert main(["demo", "~/db"]) == 2
    assert contents("home/db") == {"k": ""}


def test_the_draft_of_a_killed_load_is_removed_and_that_of_a_live_one_is_not(load):
    os.makedirs("lsmkv-loading-notes/store")
    command = [sys.executable, "-m", "lsmkv", "load", "other"]
    environment = os.environ | {"PYTHONPATH": str(Path(lsmkv.__file__).parent.parent)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as other:
        other.stdin.write(b"key\n" * 100_000)  # more than a pipe holds, so it has begun
        other.stdin.flush()
        assert load("k\n", store="a")[0] == 0
        assert len(list(Path().glob("lsmkv-loading-*"))) == 2
        other.kill()
    assert load("k\n", store="b")[0] == 0
    assert sorted(os.listdir()) == ["a", "b", "lsmkv-loading-notes"]


def test_swapped_arguments_are_named_as_the_cause(load, capsys):
    load("k\n", name="words.txt")
    assert main(["load", "words.txt", "db"]) == 2
    assert "the store comes first" in capsys.readouterr().err


def test_a_terminal_is_shown_progress(load, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "loading" in load("k\n")[2]


def test_a_folder_of_other_files_is_left_alone(load):
    status, _, err = load("k\n", name="words.txt", store=".")
    assert status == 2
    assert "not an lsmkv store" in err
    assert os.listdir() == ["words.txt"]


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_store_that_appears_during_the_load_keeps_its_keys(load, monkeypatch, interrupted):
    read_rows = transfer.read_rows

    def read_while_another_writes(*arguments):
        yield from read_rows(*arguments)
        with lsmkv.open("db") as db:
            db["theirs"] = ""
        if interrupted:
            raise KeyboardInterrupt

    monkeypatch.setattr(transfer, "read_rows", read_while_another_writes)
    assert load("ours\n")[0] == (130 if interrupted else 0)
    assert list(contents()) == (["theirs"] if interrupted else ["ours", "theirs"])
    assert os.listdir() == ["db"]
