"""Under a cap, dead rows go first and used keys stay, with values of any size."""

import contextlib
import errno
import random
import subprocess
import sys

import pytest
from reference import check_tree

import lsmkv
from lsmkv._twins import PLAIN
from lsmkv.compaction import sweep
from lsmkv.eviction import survey
from lsmkv.eviction.uses import UseCounts
from lsmkv.fs.host import system
from lsmkv.fs.local import LocalFolder
from lsmkv.table.block import unpack_block
from lsmkv.version import version_set
from lsmkv.version.manifest import find_manifest

CAP = 400_000
SIZES = pytest.mark.parametrize("size", [1000, 4000], ids=["small", "large"])


@pytest.fixture
def open_capped(open_in_memory):
    def opened(**options):
        return open_in_memory(**{"max_bytes": CAP, "memtable_bytes": 32 << 20} | options)

    return opened


def value(key, size):
    return random.Random(repr(key)).randbytes(size)


def fill(db, name, caps, size, after_each_tenth=lambda: None):
    """Put new keys, in no order."""
    keys = [(random.Random(n).random(), name) for n in range(int(caps * CAP / size))]
    for done, key in enumerate(keys):
        if done % max(CAP // size // 10, 1) == 0:
            after_each_tenth()
        db[key] = value(key, size)
    return keys


def folder_bytes(path):
    """A log counts only if it is kept as a blob file."""
    named, total = find_manifest(LocalFolder(str(path)))[0].file_names, 0
    for file in path.iterdir():
        with contextlib.suppress(FileNotFoundError):
            total += file.stat().st_size * (file.suffix != ".wal" or file.name in named)
    return total


@pytest.fixture
def peak(monkeypatch, memory_path):
    """The folder's largest size in caps. It is at its largest just before a commit."""
    seen, write = [0], version_set.write_manifest

    def measured(folder, manifest):
        write(folder, manifest)
        seen.append(folder_bytes(memory_path / "db") / CAP)

    monkeypatch.setattr(version_set, "write_manifest", measured)
    return seen


def check_held(db, keys, size):
    held = dict(db.items())  # a scan is no use
    assert [key for key in keys if held.get(key) != value(key, size)] == []


@pytest.mark.slow
@SIZES
@pytest.mark.parametrize("death", ["overwritten", "deleted", "range deleted", "expired"])
def test_nothing_live_goes_while_it_is_under_half_the_cap(open_capped, peak, clock, death, size):
    db = open_capped()
    once = fill(db, "once", 0.42, size)
    for n in range(3 * CAP // size):
        key = ("churn", n % 4 if death == "overwritten" else n)
        db.put(key, value(n, size), ttl=1 if death == "expired" else None)
        if n % (CAP // size // 25) == 0:
            db.flush()
            clock.advance(2)
            if death == "deleted":
                for doomed in list(db.scan_keys(prefix=("churn",))):
                    del db[doomed]
            elif death == "range deleted":
                db.delete_range(prefix=("churn",))
    check_held(db, once, size)
    assert max(peak) < 1.25


@SIZES
def test_rows_that_die_in_tables_make_room(open_capped, peak, size):
    """Each overwrite comes after its key's last value has been flushed."""
    db, rng = open_capped(), random.Random(1)
    once = fill(db, "once", 0.25, size)
    for _ in range(4 * CAP // size):
        db[rng.randrange(CAP // size // 5)] = rng.randbytes(size)
    check_held(db, once, size)
    assert max(peak) < 1.25


READS = {
    "get": lambda db, keys: [db.get(key) for key in keys],
    "get_many": lambda db, keys: db.get_many(keys),
    "get_buffer": lambda db, keys: [db.get_buffer(key) for key in keys],
    "in": lambda db, keys: [key in db for key in keys],
    "snapshot": lambda db, keys: db.snapshot().get_many(keys),
    "setdefault": lambda db, keys: [db.setdefault(key) for key in keys],
}


@pytest.mark.twins
@pytest.mark.parametrize(("read", "size"), [("get", 1000), *((read, 4000) for read in READS)])
def test_a_key_in_use_stays_beside_the_newest_half(open_capped, peak, read, size):
    db = open_capped()
    early = fill(db, "early", 0.6, size)
    new = fill(db, "new", 3, size, lambda: READS[read](db, early[::3]))
    check_held(db, early[::3] + new[-CAP // 2 // (size + 80) :], size)
    assert len(set(db) & set(early[1::3])) <= len(early) // 20
    assert max(peak) < 1.25
    check_tree(db)


def test_a_key_that_is_no_longer_used_makes_way(open_capped):
    db = open_capped()
    once_used = fill(db, "first", 0.3, 4000)
    fill(db, "a", 1, 4000, lambda: db.get_many(once_used * 15))
    used = fill(db, "second", 0.25, 4000)
    fill(db, "b", 4, 4000, lambda: db.get_many(used * 5))
    check_held(db, used, 4000)
    assert len(set(db) & set(once_used)) <= 3


def check_every_other_key_stayed(db, keys):
    """A few of the others may too, as a table is not rewritten to free less than a quarter."""
    check_held(db, keys[::2], 4000)
    assert len(set(db) & set(keys[1::2])) <= len(keys[::2]) / 3


def test_reads_count_in_another_process_and_write_no_log(open_capped, memory_path):
    path, db = memory_path / "db", open_capped(shared=True)
    early = fill(db, "early", 0.2, 4000)
    logs = {file: file.read_bytes() for file in path.glob("*.wal")}
    script = f"import lsmkv; lsmkv.open({str(path)!r}, shared=True).get_many({early[::2]} * 15)"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert logs == {file: file.read_bytes() for file in path.glob("*.wal")}
    fill(db, "new", 2, 4000)
    check_every_other_key_stayed(db, early)


def test_reads_count_after_a_reopening_but_not_when_read_only(open_capped, open_in_memory):
    with open_capped() as db:
        early = fill(db, "early", 0.2, 4000)
        db.get_many(early[::2] * 15)
    with open_in_memory(readonly=True) as db:
        db.get_many(early * 15)
    fill(db := open_capped(), "new", 2, 4000)
    check_every_other_key_stayed(db, early)


def test_a_handle_follows_a_cap_that_another_sets_and_lifts(open_capped, memory_path):
    reader = open_capped(shared=True, max_bytes=0)
    early = fill(reader, "early", 0.2, 4000)
    reader.flush()
    assert not list(memory_path.glob("db/*uses*"))
    writer = open_capped(shared=True)
    fill(writer, "new", 2, 4000, lambda: reader.get_many(early))
    check_held(writer, early, 4000)
    writer.close()
    reader.close()
    open_capped(max_bytes=0)
    assert not list(memory_path.glob("db/*uses*"))


def test_uses_count_where_no_memory_can_be_shared(open_capped, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(LocalFolder, "shared_words", refuse)
    early = fill(db := open_capped(), "early", 0.2, 4000)
    fill(db, "new", 2, 4000, lambda: db.get_many(early))
    check_held(db, early, 4000)


@pytest.mark.twins
@pytest.mark.parametrize("may_store", [True, False])
def test_both_builds_count_alike(memory_path, monkeypatch, may_store):
    monkeypatch.setattr(system.Directory, "overwrites_in_place", lambda _: may_store)
    folder, rng = LocalFolder(str(memory_path)), random.Random(1)
    ours = UseCounts(folder.shared_words("ours", 65), 64)
    plain = PLAIN["UseCounts"](folder.shared_words("plain", 65), 64)
    keys = [rng.randbytes(8) for _ in range(200)]
    for n, key in enumerate(keys):
        for _ in range(n % 20):
            ours.add(key)
            plain.add(key)
    assert (counts := ours.counts(keys)) == plain.counts(keys)
    assert all(count >= min(n % 20, 15) for n, count in enumerate(counts))
    assert sum(count == min(n % 20, 15) for n, count in enumerate(counts)) > 150
    ours.age(10, half_life_bytes=10)
    assert list(ours.counts(keys)) == [count // 2 for count in counts]


@pytest.mark.parametrize("size", [1500, 4000])
def test_no_older_value_comes_back_even_after_a_repair(open_capped, memory_path, size):
    """Keys are used for a while, and then overwritten or deleted, above the rows that were kept."""
    db, rng, latest = open_capped(), random.Random(2), {}
    keys = range(2 * CAP // size)
    for n in range(6 * CAP // size):
        if rng.random() < 0.05:
            db.delete(key := rng.choice(keys))
            latest.pop(key, None)
        key = rng.choice(keys)
        db[key] = latest[key] = value(n, size)
        db.get_many(rng.choices(keys, k=3))
        if n % (CAP // size // 8) == 0:
            assert dict(db.items()).items() <= latest.items()
    db.close()
    with open_capped() as db:
        held = dict(db.items())
    for manifest in memory_path.glob("db/MANIFEST*"):
        manifest.unlink()
    lsmkv.repair(memory_path / "db", memory_path / "mended")
    with lsmkv.open(memory_path / "mended") as mended:
        assert dict(mended.items()) == held


def test_a_row_that_is_dropped_above_a_kept_table_still_hides_its_older_value(open_capped):
    db = open_capped()
    early = fill(db, "early", 0.2, 4000)
    fill(db, "a", 1, 4000, lambda: db.get_many(early))
    check_held(db, early, 4000)
    db[early[0]] = bytes(4000)

    def look():
        db.get_many(early[1:])
        assert dict(db.items()).get(early[0], bytes(4000)) == bytes(4000)

    fill(db, "b", 5, 4000, look)
    assert early[0] not in db


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("share", [0.02, 0.06, 0.1, 0.2, 0.45, 0.7, 0.95, "any"])
def test_the_bounds_hold_for_values_of_any_size(open_capped, memory_path, peak, share, background):
    db, rng, written, largest = open_capped(background=background), random.Random(3), [], 0
    while sum(len(data) for _, data in written) < 4 * CAP:
        size = int(CAP * (10 ** rng.uniform(-3.5, -0.05) if share == "any" else share))
        written.append((rng.random(), rng.randbytes(size)))
        db.put(*written[-1])
        db.get_many(key for key, _ in written[:40:4])
        largest, held, room = max(largest, size / CAP), set(db), CAP // 2
        for key, data in reversed(written):
            room -= len(data) + 80
            assert room < 0 or key in held
        assert background or folder_bytes(memory_path / "db") <= 1.05 * CAP
    db.close()
    assert max(peak) < 1.25 + (largest if largest > 1 / 15 else 0)
    assert folder_bytes(memory_path / "db") <= 1.05 * CAP
    assert dict(open_capped().items()).items() >= {written[-1]}


def test_touched_values_are_new_and_keep_the_bounds(open_capped, peak):
    db = open_capped()
    keys = fill(db, "early", 0.8, 4000)
    db.flush()
    for key in keys[::2] * 3:
        assert db.touch(key, 1000)
    check_held(db, keys[::2], 4000)
    for key in list(db):
        db.touch(key, 2000)
    db.flush()
    assert max(peak) < 1.25


@pytest.mark.parametrize("size", [1000, 4000, 60_000])
@pytest.mark.parametrize("history", ["puts", "compacted", "bulk load", "touched", "overwritten"])
def test_a_cap_on_an_existing_store(open_capped, memory_path, peak, history, size):
    keys = [(random.Random(n).random(), "old") for n in range(5 * CAP // size)]
    with open_capped(max_bytes=0, memtable_bytes=2 * CAP) as db:
        pairs = [(key, value(key, size)) for key in keys]
        if history == "overwritten":
            keys, pairs = keys[: len(keys) // 12], pairs[: len(keys) // 12] * 12
        if history == "bulk load":
            db.bulk_load(pairs)
        else:
            for pair in pairs:
                db.put(*pair)
        if history == "compacted":
            db.compact()
        for key in keys[::2] if history == "touched" else ():
            db.touch(key, 1000)
    before, peak[:] = folder_bytes(memory_path / "db") / CAP, []
    db = open_capped()
    assert folder_bytes(memory_path / "db") <= 1.05 * CAP
    assert max(peak) < before + 1.25, "it copied values that it then dropped"
    check_held(db, keys if history == "overwritten" else list(db), size)
    assert len(db) >= min(len(keys), CAP // 2 // size)
    peak.clear()
    new = fill(db, "new", 2, size)
    check_held(db, new[len(new) - CAP // 2 // (size + 80) :], size)
    assert max(peak) < 1.25 + (size / CAP if size > CAP / 15 else 0)
    assert not lsmkv.verify(memory_path / "db").problems


@pytest.mark.parametrize("size", [4000, 60_000])
def test_a_bulk_load_of_large_values_keeps_its_last_pairs(open_capped, memory_path, peak, size):
    fill(db := open_capped(), "early", 1, size)
    keys = [random.Random(n).random() for n in range(4 * CAP // size)]
    db.bulk_load((key, value(key, size)) for key in keys)
    check_held(db, keys[len(keys) - CAP // 2 // (size + 80) :], size)
    assert max(peak) < 2.25
    assert folder_bytes(memory_path / "db") <= 1.05 * CAP


def test_of_one_batch_above_the_cap_a_part_stays(open_capped, memory_path):
    db = open_capped()
    db.update({key: value(key, CAP * 9 // 10) for key in range(3)})
    db.flush()
    assert len(db) == 1
    assert folder_bytes(memory_path / "db") <= 1.05 * CAP


@pytest.fixture
def sampled(monkeypatch):
    """Even a store of a few thousand rows is judged by a sample."""
    monkeypatch.setattr(survey, "MOST_ROWS_TO_COUNT", 0)


def test_a_round_reads_about_as_many_keys_as_it_evicts(open_capped, monkeypatch):
    db, rng, read = open_capped(max_bytes=3 << 20), random.Random(4), []

    def unpack_and_count(block):
        keys, entries = unpack_block(block)
        read.append(len(keys))
        return keys, entries

    monkeypatch.setattr(survey, "SAMPLES", 64)
    for module in survey, sweep:
        monkeypatch.setattr(module, "unpack_block", unpack_and_count)
    for _ in range(450):
        db.update({rng.randbytes(8): bytes(80) for _ in range(100)})
    assert 0 < sum(read) < 3 * (45_000 - len(db))


def test_a_used_key_stays_though_no_sample_has_it(open_capped, peak, sampled, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLES", 8)
    early = fill(db := open_capped(), "early", 0.3, 200)
    fill(db, "new", 2, 200, lambda: db.get_many(early[::100] * 3))
    check_held(db, early[::100], 200)
    assert len(set(db) & set(early)) < len(early) / 5
    assert max(peak) < 1.25


@pytest.mark.parametrize("size", [1500, 4000])
@pytest.mark.parametrize("death", ["overwritten", "deleted", "range deleted", "expired"])
def test_a_sample_weighs_rows_by_their_bytes(open_capped, peak, clock, sampled, death, size):
    """Most rows are small and stay live. Most bytes are in a few large rows, which die."""
    db, small = open_capped(), []
    for n in range(2 * CAP // size):
        small += [(n, place) for place in range(size // 700)]
        db.update({key: value(key, 100) for key in small[-(size // 700) :]})
        key = (n % 30 if death == "overwritten" else n, "large")
        db.put(key, value(n, size), ttl=30 if death == "expired" else None)
        clock.advance(1)
        if death == "deleted":
            db.delete((n - 30, "large"))
        elif death == "range deleted":
            db.delete_range(prefix=(n - 30, "large"))
    check_held(db, small, 100)
    assert max(peak) < 1.25


def test_the_newest_half_stays_by_a_sample(open_capped, peak, sampled):
    db, rng, latest = open_capped(), random.Random(5), {}
    for n in range(4000):
        latest.pop(key := rng.randrange(2000), None)
        db[key] = latest[key] = rng.randbytes(rng.choice([20] * 8 + [500, 3000]))
        if n % 200 == 0:
            held, room = dict(db.items()), CAP // 2
            assert held.items() <= latest.items()
            for key, data in reversed(latest.items()):
                room -= len(data) + (80 if len(data) == 3000 else 25)
                assert room < 0 or key in held
    assert len(db) < len(latest)
    assert max(peak) < 1.25
