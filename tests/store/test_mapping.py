"""The store and a namespace as ordered dicts: lookups, single writes, views and scans."""

import shelve
from collections.abc import Mapping, MutableMapping
from itertools import product

import pytest
from reference import scan_of

import lsmkv

pytestmark = pytest.mark.twins


@pytest.fixture
def store(open_store):
    return open_store(memtable_bytes=4096, background=False)


@pytest.fixture(params=["store", "namespace", "namespace in a namespace"])
def db(request, store):
    """Each behaves as the others do, whatever lies around a namespace and among its keys."""
    if request.param == "store":
        yield store
        return
    around = [("m", 1), ("n",), ("n", "a", 1), ("n", 1, None), ("n\0", 1), "n"]
    if inner := request.param != "namespace":
        around = [*(("n", key) for key in around), ("n", ("n", 1), "longer")]
    store.update(dict.fromkeys(around, "not its own"))
    yield store.namespace("n").namespace("n") if inner else store.namespace("n")
    assert store.get_many(around) == ["not its own"] * len(around)


@pytest.fixture(params=["memtable", "table"])
def settle(request, store):
    """Leaves what was written in the memtable, or moves it to a table."""
    return store.flush if request.param == "table" else lambda: None


def test_a_store_is_a_mutable_mapping_compared_by_identity(open_store):
    first, second = open_store("first"), open_store("second")
    assert isinstance(first, MutableMapping)
    assert first == first and first != second and first != {}
    assert len({first, second}) == 2


def test_the_protocol_of_collections_abc_holds(db, settle):
    """What its mixins work out from the five basic calls is what our own methods say."""
    assert isinstance(db, MutableMapping)
    db.update(expected := {None: 0, "a": [1], 2.5: None, ("t", 1): b""})
    settle()
    for name in "keys", "items", "values":
        ours, theirs = getattr(db, name)(), getattr(Mapping, name)(db)
        assert isinstance(ours, type(theirs)) and len(ours) == len(theirs) == 4
        assert list(ours) == list(theirs) == list(getattr(expected, name)())
        assert all(each in ours for each in theirs) and ("a", 2) not in ours
    assert db.keys() == expected.keys() and dict(db) == {**db} == expected
    for key in [*expected, "absent"]:
        assert db.get(key, 7) == Mapping.get(db, key, 7) == expected.get(key, 7)
        assert (key in db) == Mapping.__contains__(db, key) == (key in expected)
    assert (MutableMapping.pop(db, "a"), MutableMapping.setdefault(db, "b", 3)) == ([1], 3)
    assert MutableMapping.popitem(db) == (None, 0)
    for call in db.__getitem__, db.__delitem__, db.pop:
        with pytest.raises(KeyError) as caught:
            call("a")
        assert caught.value.args == ("a",)
    db.clear()
    assert (len(db), list(db), bool(db)) == (0, [], False)


def test_none_is_a_key_like_any_other(db):
    db[None] = None
    assert db and (len(db), list(db), db.first()) == (1, [None], (None, None))
    assert db.popitem() == (None, None) and not db


def test_lookups_tell_present_from_missing(db, settle):
    db["a"] = 1
    db.put("b", 2)
    settle()
    assert (db["a"], db.get("b"), "a" in db) == (1, 2, True)
    assert (db.get("c"), db.get("c", 3), db.get("c", default=3), "c" in db) == (None, 3, 3, False)
    assert db.get_many(iter(["b", "c", "a", "b"]), default=0) == [2, 0, 1, 2]
    with pytest.raises(KeyError) as caught:
        db[("c", 1)]
    assert caught.value.args == (("c", 1),)


def test_get_many_does_not_take_a_string_for_its_letters(db):
    with pytest.raises(TypeError, match="use get"):
        db.get_many("abc")


def test_get_many_reads_one_moment(db):
    def keys():
        yield "a"
        db.update({"a": 2, "b": 2})
        yield "b"

    db.update({"a": 1, "b": 1})
    assert db.get_many(keys()) in ([1, 1], [2, 2])


def test_delete_is_blind_and_del_is_not(db, settle):
    db.update({"a": 1, "b": 2})
    settle()
    del db["a"]
    db.delete("b")
    db.delete("b")
    with pytest.raises(KeyError):
        del db["a"]
    assert not db


def test_put_if_absent_and_setdefault_keep_what_is_there(db, settle):
    assert db.put_if_absent("a", None) is True
    assert db.setdefault("b", [1]) == [1]
    settle()
    assert db.put_if_absent("a", 2) is False
    assert (db.setdefault("a", 2), db.setdefault("b", 2), db.setdefault("c")) == (None, [1], None)
    assert dict(db.items()) == {"a": None, "b": [1], "c": None}


def test_pop_and_popitem_return_what_they_delete(db, settle):
    db.update({3: "c", 1: "a", 2: None})
    settle()
    assert (db.pop(2), db.pop(2, None), db.pop(2, "gone")) == (None, None, "gone")
    assert [db.popitem(), db.popitem()] == [(1, "a"), (3, "c")]
    for call in db.popitem, lambda: db.pop(2):
        with pytest.raises(KeyError):
            call()


def test_update_takes_what_dict_takes(db, open_store):
    class HasKeys:
        def keys(self):
            return ["c"]

        def __getitem__(self, key):
            return 3

    other = open_store("other")
    other["d"] = 4
    for pairs in {"a": 1}, iter([["b", 0], ["b", 2]]), HasKeys(), other, db, ():
        db.update(pairs)
    assert dict(db.items()) == {"a": 1, "b": 2, "c": 3, "d": 4}


@pytest.mark.parametrize("bad", [(1j, "key"), ("value", object()), ("no pair",)])
def test_update_with_one_bad_pair_writes_nothing(db, bad):
    with pytest.raises((TypeError, ValueError)):
        db.update([("a", 1), bad, ("b", 2)])
    assert not db


def test_empty_keys_bounds_and_values_do_not_mean_missing(db, settle):
    pairs = {b"": b"", b"x": None, "": None, "x": b"", -1: 0, 0: None, (): b"", (0,): ""}
    db.update(pairs)
    settle()
    assert db.get_many(pairs, "missing") == list(pairs.values())
    assert all(key in db and db[key] == value for key, value in pairs.items())
    empties = [None, b"", "", 0, ()]
    for start, stop, prefix in product(empties, empties, [None, b"", "", ()]):
        expected = scan_of(pairs, start=start, stop=stop, prefix=prefix)
        assert list(db.scan(start, stop, prefix=prefix)) == expected
    db.delete_range(stop=b"")
    db.delete_range(prefix="")
    db.delete_range(start=0)
    db.delete(b"x")
    assert db
    assert list(db) == [b"", -1]


def test_reverse_is_forward_reversed_at_any_bounds(open_in_memory):
    db = open_in_memory()
    keys = [bytes([a, b]) for a in (0, 1, 254, 255) for b in (*range(0, 256, 8), 255)]
    pairs = dict.fromkeys([*keys, b"\xff", b"\xff\xff\xff", ""], b"v" * 100)
    for key in sorted(pairs, key=lambda key: repr(key[::-1])):
        db[key] = pairs[key]
    bounds = [None, b"", b"\x00\x00", b"\x01\x07", b"\x01\x08", b"\xff\xff", b"\xff" * 9, 0]
    for start, stop, prefix in product(bounds, bounds, [None, b"\x01", b"\x00\xff", b"\xff"]):
        expected = scan_of(pairs, start=start, stop=stop, prefix=prefix)
        assert list(db.scan(start, stop, prefix=prefix)) == expected
        assert list(db.scan(start, stop, prefix=prefix, reverse=True)) == expected[::-1]


def test_a_prefix_matches_its_own_type_and_whole_elements(db):
    others = [b"cpu", "cpu", "cpu2", ("cp",), ("cpu2", 1), ("cpu\x00", 1), (b"cpu", 1)]
    db.update(dict.fromkeys([*others, ("cpu",), ("cpu", 1), ("cpu", 2, "a")]))
    assert list(dict(db.scan(prefix=("cpu",)))) == [("cpu",), ("cpu", 1), ("cpu", 2, "a")]
    assert list(dict(db.scan(("cpu", 2), prefix=("cpu",)))) == [("cpu", 2, "a")]
    assert list(dict(db.scan(prefix="cpu"))) == ["cpu", "cpu2"]


def test_a_scan_sees_the_store_as_it_was_at_the_call(open_in_memory):
    db = open_in_memory()
    db.update(before := dict.fromkeys(range(0, 400, 2), "old"))
    scan, seen = db.scan(), {}
    db[-1] = "before the first row was asked for"
    for key, value in scan:
        seen[key] = value
        db[key + 1] = "new"
        db.delete(key + 2)
        if key == 100:
            db.clear()
            db.compact()
    assert seen == before


def test_views_are_live_ordered_and_reversible(db, settle):
    keys, values, items = db.keys(), db.values(), db.items()
    assert not keys and not values and not items
    db.update({2: "b", 1: "a"})
    settle()
    for view, expected in [
        (db, [1, 2]),
        (keys, [1, 2]),
        (values, ["a", "b"]),
        (items, [(1, "a"), (2, "b")]),
    ]:
        assert (list(view), list(reversed(view)), len(view)) == (expected, expected[::-1], 2)
        assert expected[0] in view
    assert (keys & {2, 3}, "c" in values, (1, "b") in items) == ({2}, False, False)


def test_bool_and_views_read_only_what_is_asked_for(open_store, file_reads):
    db = open_store(mmap=False, cache_bytes=0)
    db.bulk_load((n, bytes(100)) for n in range(20_000))
    file_reads.clear()
    assert db and db.keys() and next(iter(db.items())) and next(reversed(db.values()))
    assert sum(file_reads) < 100_000
    assert len(db) == 20_000
    assert sum(file_reads) > 2_000_000


def test_a_shelf_works_over_a_store(tmp_path):
    with shelve.Shelf(lsmkv.open(tmp_path), writeback=True) as shelf:
        shelf.update(b=range(3), a=[1j], gone=0)
        shelf["a"].append(2)
        del shelf["gone"]
    with shelve.Shelf(lsmkv.open(tmp_path, readonly=True)) as shelf:
        assert list(shelf.items()) == [("a", [1j, 2]), ("b", range(3))]
        assert (len(shelf), "a" in shelf, shelf.get("gone")) == (2, True, None)
    with shelve.Shelf(lsmkv.open(tmp_path)) as shelf:
        shelf.clear()
        assert not shelf
