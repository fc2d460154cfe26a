"""The built-in policies on real stores: what each one costs, and what they all promise."""

import random
from itertools import permutations

import pytest
from reference import check_tree
from trials.policies import Idle

BUILT_IN = ["leveled", "tiered", "lazy"]
EVERY_WAY = {name: {"compaction": name} for name in BUILT_IN}
EVERY_WAY |= {"a user's": {"compaction": Idle()}, "a cap": {"max_bytes": 10**7}}


def put_randomly(db, keys, seed=1, ttl=None):
    keys = random.Random(seed).sample(keys, len(keys))
    for first in range(0, len(keys), 25):
        db.update(dict.fromkeys(keys[first : first + 25], bytes([seed]) * 100), ttl=ttl)


def table_bytes(db):
    return sum(level.bytes for level in db.stats().levels)


@pytest.mark.slow
def test_tiered_writes_half_of_what_leveled_does_and_lazy_lies_between(open_in_memory):
    stats = {}
    for name in BUILT_IN:
        db = open_in_memory(name, compaction=name)
        put_randomly(db, range(5000))
        stats[name] = db.stats()
    leveled, tiered, lazy = (stats[name].write_amplification for name in BUILT_IN)
    assert len(stats["leveled"].levels) >= 4
    assert tiered < lazy <= 0.7 * leveled
    assert tiered <= 0.5 * leveled
    assert stats["lazy"].levels[-1].runs == 1


@pytest.mark.slow
@pytest.mark.parametrize(("name", "most"), [("tiered", 3.2), ("lazy", 1.7)])
def test_overwrites_take_bounded_space(open_in_memory, name, most):
    db, sizes = open_in_memory(compaction=name), []
    for seed in range(40):
        put_randomly(db, range(seed % 4, 1000, 4), seed)
        sizes.append(table_bytes(db))
    db.compact()
    assert max(sizes) < most * table_bytes(db)


@pytest.mark.parametrize("way", EVERY_WAY)
@pytest.mark.parametrize("how", ["delete", "delete_range", "expire"])
def test_dead_entries_give_their_space_back(open_in_memory, clock, way, how):
    db = open_in_memory(memtable_bytes=16384, **EVERY_WAY[way])
    db["kept"] = 1
    for seed in range(5):
        put_randomly(db, range(400), seed, ttl=10 if how == "expire" else None)
    full = table_bytes(db)
    clock.advance(10)
    if how == "delete":
        for key in random.Random(5).sample(range(400), 400):
            db.delete(key)
    elif how == "delete_range":
        db.delete_range(start=0)
    db.flush()
    assert list(db) == ["kept"]
    assert table_bytes(db) < full / 4


@pytest.mark.slow
@pytest.mark.parametrize("name", BUILT_IN)
def test_monkey_wastes_fewer_reads_for_about_the_same_memory(open_in_memory, name):
    wasted, memory = {}, {}
    for allocation in "monkey", "uniform":
        db = open_in_memory(allocation, compaction=name, filter_allocation=allocation)
        put_randomly(db, range(0, 10_000, 2))
        assert not any(db.get_many(range(1, 10_000, 2)))
        wasted[allocation] = db.stats().false_positives
        memory[allocation] = sum(level.filter_bytes for level in db.stats().levels)
    assert wasted["monkey"] < 0.8 * wasted["uniform"]
    assert memory["monkey"] < 1.15 * memory["uniform"]


@pytest.mark.parametrize(("first", "second"), list(permutations(BUILT_IN, 2)))
def test_a_store_changes_policy_in_place_and_remembers_it(open_in_memory, first, second):
    with open_in_memory(compaction=first) as db:
        put_randomly(db, range(600), 1)
    open_in_memory(compaction=second).close()
    events = []
    db = open_in_memory(on_event=events.append)
    put_randomly(db, range(250), 2)
    assert list(db.values()) == [b"\2" * 100] * 250 + [b"\1" * 100] * 350
    assert ("level 0 is full" in {event.reason for event in events}) == (second == "leveled")
    if second != "tiered":
        assert db.stats().levels[-1].runs == 1
    check_tree(db)


@pytest.mark.slow
@pytest.mark.parametrize("way", EVERY_WAY)
def test_tiny_flushes_neither_pile_up_nor_rewrite_a_large_run(open_in_memory, way):
    events = []
    db = open_in_memory(memtable_bytes=1 << 20, on_event=events.append, **EVERY_WAY[way])
    db.bulk_load((key, bytes(100)) for key in range(5000))
    for key in range(150):
        db[key * 7919 % 5000] = 1
        db.flush()
    assert max(len(event.tree.runs) for event in events) < 25
    assert sum(event.written_bytes for event in events[1:]) < events[0].written_bytes
