"""`popitem` reads ahead. Whatever happens between two pops, each gives the lowest live key."""

import random
from contextlib import nullcontext

import pytest

import lsmkv
from lsmkv.read import front

pytestmark = pytest.mark.twins


def disturb(queue, deadlines, clock, rng):
    """Do one thing at random to `queue`, and the same to `deadlines`, which models it."""
    key, choice = rng.randrange(400), rng.random()
    if choice < 0.5:
        deadlines[key] = clock.now + rng.choice([1e9, 1e9, 2.5])
        queue.put(key, key, expires_at=deadlines[key])
    elif choice < 0.7:
        queue.delete(key)
        deadlines.pop(key, None)
    elif choice < 0.75:
        queue.delete_range(start=key, stop=key + 9)
        for gone in range(key, key + 9):
            deadlines.pop(gone, None)
    elif choice < 0.8:
        keys = rng.sample(range(400), rng.choice([20, 90]))
        queue.update({key: key for key in keys})
        deadlines.update(dict.fromkeys(keys, 1e99))
    else:
        clock.advance(1)


@pytest.mark.parametrize("in_a_transaction", [False, True])
@pytest.mark.parametrize("name", [None, "jobs"])
@pytest.mark.parametrize("memtable_bytes", [16 << 10, 32 << 20])
def test_pops_among_other_writes(open_in_memory, clock, memtable_bytes, name, in_a_transaction):
    db, rng, deadlines, pops = (
        open_in_memory(memtable_bytes=memtable_bytes),
        random.Random(1),
        {},
        0,
    )
    for _ in range(30):
        with db.transaction() if in_a_transaction else nullcontext(db) as root:
            queue = root.namespace(name) if name else root
            for _ in range(100):
                if rng.random() < 0.4:
                    disturb(queue, deadlines, clock, rng)
                    if name:  # within its bounds, and not its own
                        root[name, rng.randrange(400), "more"] = None
                elif live := [key for key, end in deadlines.items() if end > clock.now]:
                    assert queue.popitem() == (min(live), min(live))
                    del deadlines[min(live)]
                    pops += 1
                else:
                    with pytest.raises(KeyError):
                        queue.popitem()
    assert pops > 1000


def test_a_series_of_pops_makes_few_scans(open_in_memory, monkeypatch):
    db = open_in_memory(memtable_bytes=32 << 20)
    scans, read_on = [], front.Front.read_on
    monkeypatch.setattr(front.Front, "read_on", lambda *args: scans.append(read_on(*args)))
    db.update(dict.fromkeys(range(1000)))
    for key in range(3000):
        db[1000 + key] = None
        assert db.popitem() == (key, None)
    assert 0 < len(scans) < 30


def test_a_key_that_was_passed_as_expired_is_popped_once_the_clock_is_set_back(db, clock):
    db.update(dict.fromkeys(range(9)))
    db.put(0, None, ttl=5)
    clock.advance(10)
    assert db.popitem() == (1, None)
    clock.advance(-10)
    assert db.popitem() == (0, None)


def test_the_pops_of_a_discarded_transaction_are_undone(db):
    db.update(dict.fromkeys(range(9)))
    assert db.popitem() == (0, None)
    with pytest.raises(ZeroDivisionError), db.transaction() as tx:
        assert [tx.popitem()[0] for _ in range(4)] == [1, 2, 3, 4]
        raise ZeroDivisionError
    assert db.popitem() == (1, None)


def test_damage_further_on_stops_no_earlier_pop(tmp_path):
    with lsmkv.open(tmp_path) as db:
        db.update({key: b"%0100d" % key for key in range(300)})
    [table] = tmp_path.glob("*.sst")
    table.write_bytes(table.read_bytes().replace(b"%0100d" % 200, b"x" * 100))
    with lsmkv.open(tmp_path, background=False) as db:
        sound = next(key for key in range(300) if not is_readable(db, key))
        assert sound > 128 and [db.popitem()[0] for _ in range(sound)] == list(range(sound))
        with pytest.raises(lsmkv.CorruptionError):
            db.popitem()
        db._engine.abandon()  # to close would merge the damaged table


def is_readable(db, key):
    try:
        return key in db
    except lsmkv.CorruptionError:
        return False
