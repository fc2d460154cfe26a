"""What is particular to namespaces. test_mapping.py and test_scans.py run on them too."""

import pickle
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import WRITES, as_stored, rank, scan_of
from strategies import keys

import lsmkv

pytestmark = pytest.mark.twins


def test_its_key_is_the_stores_key_with_the_name_in_front(db):
    users = db.namespace("users")
    users[1] = "a"
    users["t", 2] = "b"
    users.namespace("t")[3] = "c"
    db["users", 4] = "d"
    assert list(db) == [("users", 1), ("users", 4), ("users", ("t", 2)), ("users", ("t", 3))]
    assert list(users) == [1, 4, ("t", 2), ("t", 3)]
    assert dict(users.namespace("t")) == {2: "b", 3: "c"}
    assert users.explain(1).value == "a"
    assert repr(users) == f"<namespace 'users' of {db!r}>"


@given(name=keys, some=st.lists(keys, max_size=8, unique_by=rank))
def test_any_name_and_any_keys_scan_as_in_a_store(open_in_memory, name, some):
    pairs = {as_stored(key): place for place, key in enumerate(some)}
    prefixes = [key[:n] for key in pairs if type(key) in (bytes, str, tuple) for n in (0, 1, 2)]
    with open_in_memory() as db, db.transaction() as tx:
        tx.delete_range(start=b"")
        for space in tx.namespace(name), tx.namespace(("outer", name)).namespace(name):
            for key, place in pairs.items():
                space[key] = place
                tx[name, key, "a stranger"] = None
            assert repr(list(space.scan())) == repr(scan_of(pairs))
            for prefix in prefixes:
                assert list(space.scan(prefix=prefix)) == scan_of(pairs, prefix=prefix)
            for start, stop in combinations(list(pairs)[:3], 2):
                assert list(space.scan(start, stop)) == scan_of(pairs, start=start, stop=stop)


def test_a_name_must_be_a_key(db):
    with pytest.raises(TypeError, match="not list"):
        db.namespace(["a"])


@pytest.mark.parametrize("kind", ["batch", "transaction"])
def test_one_block_spans_several_namespaces_all_or_nothing(db, kind):
    db.namespace("old")[1] = 0

    def write(block):
        block.namespace("a")[1] = 1
        block.namespace("b").put(2, 2)
        block.namespace("old").clear()

    with pytest.raises(ZeroDivisionError), getattr(db, kind)() as block:
        write(block)
        raise ZeroDivisionError
    assert list(db) == [("old", 1)]
    with getattr(db, kind)() as block:
        write(block)
        kept = block.namespace("a")
    assert list(db) == [("a", 1), ("b", 2)]
    for late in lambda: kept.put(1, 1), kept.clear:
        with pytest.raises(lsmkv.ClosedError):
            late()


def test_a_namespace_has_blocks_of_its_own(db):
    users = db.namespace("users")
    with users.batch() as batch:
        batch[1] = batch[2] = "batch"
        del batch[2]
    with users.snapshot() as before, users.transaction() as tx:
        tx[2] = tx[1] + " and transaction"
        assert (len(tx), len(users), len(before)) == (2, 1, 1)
    assert dict(db) == {("users", 1): "batch", ("users", 2): "batch and transaction"}
    with pytest.raises(lsmkv.ClosedError):
        before[1]


@pytest.mark.parametrize("kind", ["batch", "transaction"])
def test_a_range_delete_spares_longer_tuples_and_keeps_its_place_in_the_block(db, kind):
    db.update(dict.fromkeys([("n", 1), ("n", 1, "stored"), ("n", 2), ("n", 9)]))
    with getattr(db, kind)() as block:
        block["n", 3] = block["n", 3, "earlier"] = block["n", 4] = None
        block.namespace("n").delete_range(stop=9)
        block["n", 2] = None
        block.namespace("n").delete_range(start=3, stop=5)
        block["n", 4] = None
    assert list(db) == [("n", 1, "stored"), ("n", 2), ("n", 3, "earlier"), ("n", 4), ("n", 9)]


def test_a_batch_clears_what_is_there_when_it_ends(db):
    with db.batch() as batch:
        batch.namespace("n").clear()
        db["n", 1] = db["n", 1, "a stranger"] = None
    assert list(db) == [("n", 1, "a stranger")]


def test_to_clear_a_namespace_takes_one_range_tombstone(open_store):
    db = open_store(background=False)
    db.bulk_load(((name, n), n) for name in "abc" for n in range(3000))
    with db.transaction() as tx:
        tx.namespace("b").clear()
        assert len(tx._writes.keys) == 1
    assert [len(db.namespace(name)) for name in "abc"] == [3000, 0, 3000]


def test_expiry_and_bulk_loads_work_as_on_the_store(db, clock):
    space = db.namespace(7)
    assert space.bulk_load({"loaded": 0}) == 1
    space.put("a", 1, ttl=10)
    space.update({"b": 2}, ttl=20)
    space.put_if_absent("c", 3, ttl=30)
    assert [space.expires_at(key) for key in space] == [
        *(clock.now + n for n in (10, 20, 30)),
        None,
    ]
    clock.advance(20)
    assert dict(db) == {(7, "c"): 3, (7, "loaded"): 0}


def test_incr_and_touch_act_on_its_own_keys(db, clock):
    db["hits"], space = "the store's", db.namespace("n")
    assert (space.incr("hits"), space.touch("hits", 10), space.touch("absent", 10)) == (
        1,
        True,
        False,
    )
    with db.transaction() as tx:
        assert tx.namespace("n").incr("hits", 2) == 3
        assert tx.namespace("n").expires_at("hits") == clock.now + 10
        assert tx.namespace("n").touch("hits", None)
    clock.advance(60)
    assert dict(db) == {"hits": "the store's", ("n", "hits"): 3}


def test_it_is_as_read_only_as_its_store_and_pickles_with_it(db, open_store):
    db["n", "a"] = 1
    with pytest.raises(TypeError, match="readonly=True"):
        pickle.dumps(db.namespace("n"))
    space = pickle.loads(pickle.dumps(open_store(readonly=True).namespace("n")))
    assert dict(space) == {"a": 1}
    for name in WRITES.keys() - {"flush", "compact"}:
        with pytest.raises(lsmkv.ReadOnlyError):
            WRITES[name](space)
