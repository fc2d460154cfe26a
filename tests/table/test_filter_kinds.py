"""Each kind of table filter in the real engine, and in the tools that look at a store."""

import pickle
import random

import pytest
from reference import tables_of
from second_reader import read_store
from user_filters import Checksums

import lsmkv
from lsmkv import cli
from lsmkv.table.filters import fuse, prefixes

pytestmark = pytest.mark.twins

KINDS = {"bloom": "bloom", "fuse": "fuse", "user:checksums": Checksums()}
PRESENT, ABSENT = range(0, 3000, 2), range(1, 3000, 2)


def filled(db):
    for key in random.Random(1).sample(PRESENT, len(PRESENT)):
        db[key] = "value"
    db.flush()
    return db


def kinds_in(db):
    return {table.filter_kind for table in tables_of(db)}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_saves_reads_as_the_stats_expect(open_in_memory, kind):
    db = filled(open_in_memory(filter=KINDS[kind], bits_per_key=5, memtable_bytes=16384))
    assert kinds_in(db) == {kind}
    assert not any(key in db for key in range(1, 3000, 2))
    assert not any((key + 0.5) in db for key in range(3000))
    stats = db.stats()
    assert stats.filter_checks == stats.filter_skips + stats.false_positives
    assert stats.block_reads == stats.false_positives < stats.filter_checks / 6
    assert stats.block_reads / 4500 == pytest.approx(stats.expected_false_positives, abs=0.025)
    assert db.get_many(PRESENT) == ["value"] * len(PRESENT)


def test_fuse_wastes_under_half_the_reads_of_bloom(open_in_memory):
    wasted, bits = {}, {}
    for kind in "bloom", "fuse":
        db = open_in_memory(kind, filter=kind, memtable_bytes=1 << 22)
        db.update(dict.fromkeys(range(0, 100_000, 5), b""))
        db.flush()
        assert not any(key in db for key in range(100_000) if key % 5 == 1)
        wasted[kind], bits[kind] = db.stats().block_reads, db.stats().levels[-1].bits_per_key
    assert wasted["fuse"] < 0.6 * wasted["bloom"]  # 0.48, and room for the chance in 20,000 tries
    assert bits["fuse"] <= bits["bloom"]


def test_the_kind_is_saved_and_can_be_changed_in_place(open_in_memory):
    filled(open_in_memory(filter="fuse", prefix_filter=2)).close()
    with open_in_memory() as db:
        db.compact()
        assert {(t.filter_kind, t.prefix_length) for t in tables_of(db)} == {("fuse", 2)}
    with open_in_memory(filter="bloom", prefix_filter=0) as db:
        db[1] = "new"
        db.flush()
        assert kinds_in(db) == {"bloom", "fuse"}
        assert db.get_many([0, 1, 3]) == ["value", "new", None]
        db.compact()
        assert {(t.filter_kind, t.prefix_length) for t in tables_of(db)} == {("bloom", 0)}


@pytest.mark.parametrize("kind", KINDS)
def test_no_bits_means_no_filter_of_any_kind(open_in_memory, kind):
    db = filled(open_in_memory(filter=KINDS[kind], prefix_filter=1, bits_per_key=0))
    assert {(t.filter_bits, t.prefix_length) for t in tables_of(db)} == {(0, 0)}


@pytest.mark.parametrize("bits_per_key", [0.01, 64])
def test_fuse_takes_any_budget(open_in_memory, bits_per_key):
    db = filled(open_in_memory(filter="fuse", bits_per_key=bits_per_key))
    assert all(key in db for key in PRESENT)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"filter": "cuckoo"}, ValueError, "'bloom', 'fuse'"),
        ({"filter": "user:checksums"}, ValueError, "'bloom', 'fuse'"),
        ({"filter": 5}, TypeError, "build and may_contain"),
        ({"filter": Checksums}, TypeError, "not the class"),
        ({"filter": type("Odd", (Checksums,), {"name": None})()}, TypeError, "name"),
        ({"filter": type("Odd", (Checksums,), {"name": "x" * 256})()}, ValueError, "name"),
        ({"filter": type("Odd", (Checksums,), {"name": "\x1b[2J"})()}, ValueError, "name"),
        ({"prefix_filter": -1}, ValueError, "prefix_filter"),
        ({"prefix_filter": True}, TypeError, "prefix_filter"),
    ],
)
def test_a_wrong_option_is_refused_before_the_folder_is_made(tmp_path, options, error, words):
    with pytest.raises(error, match=words):
        lsmkv.open(tmp_path / "db", **options)
    assert not (tmp_path / "db").exists()


@pytest.mark.parametrize(
    ("kind", "words"), [("fuse", "fuse filter"), ("user:checksums", "'checksums'")]
)
def test_the_tools_know_each_kind(open_store, tmp_path, capsys, kind, words):
    db = open_store(filter=KINDS[kind], prefix_filter=1)
    pairs = [((name, number), number) for name in "ac" for number in range(100)]
    db.update(pairs)
    db.flush()
    hit, miss = db.explain(("a", 5)), db.explain(("b", 5))
    assert [each.steps[-1].outcome for each in (hit, miss)] == ["found", "filter_skip"]
    assert miss.steps[-1].filter_kind == kind
    assert "1 filter check" in str(miss)
    assert words in str(miss)
    assert db.stats().filter_kinds == (kind,)
    assert kind in str(db.stats())
    db.close()

    (table,) = (tmp_path / "db").glob("*.sst")
    assert cli.main(["dump", str(table)]) == 0
    shown = capsys.readouterr().out
    assert words in shown
    assert "prefixes of length 1" in shown
    assert cli.main(["report", str(tmp_path / "db"), "-o", str(tmp_path / "page.html")]) == 0
    assert words.strip("'") in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert lsmkv.verify(tmp_path / "db")
    assert read_store(tmp_path / "db", 0) == pairs


@pytest.mark.parametrize("with_manifest", [True, False])
def test_repair_and_backup_keep_the_kinds(open_store, tmp_path, with_manifest):
    with open_store(filter="fuse", prefix_filter=3) as db:
        db.update({"abcd": 1, "abd": 2})
        db.backup(tmp_path / "backup")
    for path in [] if with_manifest else (tmp_path / "db").glob("MANIFEST*"):
        path.unlink()
    assert lsmkv.repair(tmp_path / "db", tmp_path / "repaired").keys == 2
    for name in "backup", "repaired":
        assert [(t.filter_kind, t.prefix_length) for t in tables_of(open_store(name))] == [
            ("fuse", 3)
        ]


@pytest.mark.parametrize("kind", ["fuse", "user:checksums"])
def test_verify_finds_a_filter_that_lacks_keys(open_store, tmp_path, monkeypatch, kind):
    build_fuse = fuse.build_fuse
    monkeypatch.setattr(fuse, "build_fuse", lambda hashes, bits: build_fuse(hashes[80:], bits))
    monkeypatch.setattr(prefixes, "hash_key", lambda prefix: 0)
    with open_store(filter=KINDS[kind], prefix_filter=2) as db:
        db.update({f"{number:03}": 1 for number in range(100)})
    monkeypatch.undo()
    keys, of_prefixes = lsmkv.verify(tmp_path / "db").problems
    assert "the filter lacks a key" in keys
    assert "the prefix filter lacks a prefix" in of_prefixes
    assert lsmkv.repair(tmp_path / "db", tmp_path / "new").keys == 100
    assert lsmkv.verify(tmp_path / "new")


@pytest.mark.parametrize("mode", ["readonly", "shared"])
def test_a_pickled_handle_takes_its_filter_along(open_store, mode):
    filled(open_store(filter=Checksums(), shared=mode == "shared")).close()
    with pickle.loads(pickle.dumps(open_store(filter=Checksums(), **{mode: True}))) as copy:
        assert 1 not in copy
        assert copy.stats().filter_skips == 1
        assert copy.stats().filter_kinds == ("user:checksums",)
