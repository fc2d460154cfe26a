"""Long keys cost bytes in proportion to their number, though each manifest holds tables' bounds."""

import random
import sys

import pytest
from reference import check_tree, tables_of

import lsmkv

KEY_BYTES = 50_000  # with a memtable of four keys, as a megabyte is to 4 MiB

SHAPES = {
    "random": lambda rng, n: rng.randbytes(KEY_BYTES),
    "sorted": lambda rng, n: b"%06d" % n + bytes(KEY_BYTES),
    "one long prefix": lambda rng, n: bytes(KEY_BYTES) + rng.randbytes(8),
    "one long prefix, sorted": lambda rng, n: "k" * KEY_BYTES + f"{n:06}",
    "a few long prefixes": lambda rng, n: (rng.randrange(5), "\xff" * (KEY_BYTES // 2), n),
}


def bytes_written():
    """By this process, to any file."""
    with open("/proc/self/io", encoding="ascii") as counters:
        return int(dict(line.split(":") for line in counters)["wchar"])


def fill(path, make_key, count):
    rng = random.Random(1)
    keys = [make_key(rng, n) for n in range(count)]
    with lsmkv.open(path, memtable_bytes=KEY_BYTES * 42 // 10, background=False) as db:
        for n, key in enumerate(keys):
            db[key] = n
        assert db.get_many(keys) == list(range(count))
        assert list(db) == sorted(keys)
    assert not lsmkv.verify(path).problems


def cost(path, make_key, count):
    before = bytes_written()
    fill(path, make_key, count)
    return bytes_written() - before


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc")
@pytest.mark.parametrize("shape", SHAPES)
def test_ten_times_the_long_keys_write_at_most_twenty_times_the_bytes(memory_path, shape):
    few, many = (cost(memory_path / f"{count}", SHAPES[shape], count) for count in (20, 200))
    assert few > 20 * KEY_BYTES
    assert many <= 20 * few


@pytest.mark.parametrize("shape", SHAPES)
def test_the_manifest_holds_no_whole_long_key(memory_path, shape):
    fill(memory_path, SHAPES[shape], 30)
    assert (memory_path / "MANIFEST").stat().st_size < KEY_BYTES / 4


@pytest.mark.slow
def test_long_keys_that_start_alike_are_found_across_tables(open_in_memory, memory_path):
    """Here tables do end between such keys, and a short bound would reach into the next table."""
    db, model, rng = open_in_memory(memtable_bytes=100_000), {}, random.Random(2)
    heads = [b"a" * 1020, b"a" * 1030, b"a" * 1022 + b"\xff" * 9, b"b"]
    keys = sorted(head + b"%03d" % n for head in heads for n in range(300))
    for step in range(3000):
        key = rng.choice(keys)
        db[key] = model[key] = bytes(rng.randrange(2000))
        if step % 300 == 0:
            start = rng.randrange(len(keys) - 20)
            db.delete_range(start=keys[start], stop=keys[start + 20])
            model = {k: v for k, v in model.items() if not keys[start] <= k < keys[start + 20]}
    assert any(len(table.limit) > 1024 for table in tables_of(db))
    assert db.get_many(keys) == list(map(model.get, keys))
    assert list(db.scan()) == sorted(model.items())
    check_tree(db)
    assert not lsmkv.verify(memory_path / "db").problems
