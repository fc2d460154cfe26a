"""A key with a time to live is absent from its deadline on."""

import math
from datetime import timedelta
from fractions import Fraction

import numpy as np
import pytest
from reference import tables_of

pytestmark = pytest.mark.twins


@pytest.mark.parametrize(
    "ttl", [90, 90.0, timedelta(minutes=1.5), np.int8(90), np.float32(90), Fraction(90)], ids=repr
)
@pytest.mark.filterwarnings("error")
def test_each_kind_of_write_takes_seconds_or_a_timedelta(db, clock, ttl):
    db.put(0, "", ttl=ttl)
    db.put_if_absent(1, "", ttl=ttl)
    db.update({2: ""}, ttl=ttl)
    for key, writes in (3, db.batch()), (4, db.transaction()):
        with writes:
            writes.put(key, "", ttl=ttl)
    assert list(map(db.expires_at, range(5))) == [clock.now + 90] * 5
    clock.advance(89.5)
    assert len(db) == 5
    clock.advance(0.5)
    assert not db


@pytest.mark.parametrize(
    ("ttl", "error"),
    [
        *((ttl, ValueError) for ttl in (-1, -1e-9, math.nan, -math.inf, timedelta(seconds=-1))),
        *((ttl, TypeError) for ttl in ("5", True, 1j, np.timedelta64(5, "m"))),
    ],
    ids=repr,
)
def test_a_wrong_ttl_is_refused_and_nothing_is_written(db, ttl, error):
    for write in (
        lambda: db.put("a", 1, ttl=ttl),
        lambda: db.put_if_absent("a", 1, ttl=ttl),
        lambda: db.update({"a": 1}, ttl=ttl),
        lambda: db.update({}, ttl=ttl),
    ):
        with pytest.raises(error, match="ttl"):
            write()
    assert not db


def test_a_ttl_of_zero_is_at_once_and_an_endless_one_never(db, clock):
    for key, ttl in enumerate([0, math.inf, 10**400]):
        db.put(key, "", ttl=ttl)
    assert {key: db.expires_at(key) for key in db} == {1: None, 2: None}


def test_a_put_without_ttl_clears_the_expiry(db, clock):
    db.put("a", 1, ttl=5)
    db["a"] = 2
    clock.advance(10)
    assert (db["a"], db.expires_at("a")) == (2, None)


@pytest.mark.parametrize("flushed", [False, True])
def test_an_expired_key_is_absent_everywhere_and_the_older_value_stays_gone(db, clock, flushed):
    db.update(dict.fromkeys(["a", *range(100)], "old"))
    db.compact()
    db.put("a", "new", ttl=5)
    if flushed:
        db.flush()
    clock.advance(5)
    for step in lambda: None, db.flush, db.compact:
        step()
        with db.snapshot() as snapshot, db.transaction() as tx:
            for reader in db, snapshot, tx:
                assert (reader.get("a"), reader.get_many(["a"]), len(reader)) == (None, [None], 100)
                assert "a" not in reader
                assert list(reader.scan(prefix="")) == list(reader.scan("", 0, reverse=True)) == []
        for call in db.__getitem__, db.expires_at, db.pop, db.__delitem__:
            with pytest.raises(KeyError):
                call("a")
    assert sum(table.entries for table in tables_of(db)) == 100


def test_an_expired_key_counts_as_absent_for_conditional_writes(db, clock):
    db.update(dict.fromkeys("abc", "old"), ttl=5)
    clock.advance(5)
    assert db.put_if_absent("b", "new")
    assert db.setdefault("c", "new") == "new"
    assert db.popitem() == ("b", "new")


def test_the_deadline_survives_a_reopen(open_store, clock):
    with open_store() as db:
        db.put("a", 1, ttl=5)
    db = open_store()
    assert db.expires_at("a") == clock.now + 5
    clock.advance(5)
    assert "a" not in db


def test_the_clock_stands_still_for_a_snapshot_and_a_scan(db, clock):
    db.put("a", 1, ttl=5)
    scan = db.scan()
    with db.snapshot() as snapshot:
        clock.advance(5)
        db.compact()
        assert (snapshot["a"], snapshot.get_many(["a"]), list(snapshot)) == (1, [1], ["a"])
    assert list(scan) == [("a", 1)]


def test_scans_and_lookups_agree_after_the_clock_is_set_back(open_store, clock):
    db = open_store()
    db.update(dict.fromkeys(range(100), "brief"), ttl=5)
    clock.advance(5)
    assert not db
    clock.advance(-1)
    assert (db[0], len(db)) == ("brief", 100)
