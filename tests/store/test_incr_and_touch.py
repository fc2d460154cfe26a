"""`incr` and `touch`, on a store, a transaction and their namespaces."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import lsmkv

pytestmark = pytest.mark.twins


@pytest.fixture(params=["store", "transaction", "namespace", "namespace of a transaction"])
def target(request, db):
    def view_of(parent):
        return parent.namespace("n") if "namespace" in request.param else parent

    if "transaction" in request.param:
        with db.transaction() as tx:
            yield view_of(tx)
    else:
        yield view_of(db)


def test_incr_starts_at_zero_and_returns_the_sum(target):
    sums = [target.incr("n"), target.incr("n", 2**70), target.incr("n", -(2**70))]
    assert [*sums, target.incr("n", 0.5)] == [1, 2**70 + 1, 1, 1.5]
    assert target["n"] == 1.5


def test_only_a_new_counter_takes_the_ttl(target, clock):
    deadline = clock.now + 10
    target.incr("hits", ttl=10)
    clock.advance(9)
    assert (target.incr("hits", ttl=99), target.incr("hits")) == (2, 3)
    assert target.expires_at("hits") == deadline
    clock.advance(1)
    assert (target.incr("hits"), target.expires_at("hits")) == (1, None)
    assert (target.incr("hits", ttl=5), target.expires_at("hits")) == (2, None)


@pytest.mark.parametrize("value", ["1", None, True, [1]])
def test_incr_takes_only_numbers(target, value):
    target["n"] = value
    for call in lambda: target.incr("n"), lambda: target.incr("new", value):
        with pytest.raises(TypeError, match="an int or a float"):
            call()
    assert dict(target) == {"n": value}


def test_touch_sets_or_clears_the_expiry_of_a_key_that_is_there(target, clock):
    target.put("a", [1], ttl=5)
    assert target.touch("a", 50) is True
    assert target.expires_at("a") == clock.now + 50
    assert target.touch("a", None) is True
    assert (target.expires_at("a"), target["a"]) == (None, [1])
    assert target.touch("a", 0) is True
    assert (target.touch("a", 50), target.touch("never", 50)) == (False, False)
    assert not target


def test_threads_lose_no_increment(open_in_memory):
    db = open_in_memory(background=True)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: db.incr("n"), range(800))) == list(range(1, 801))


@pytest.mark.skipif(lsmkv.compiled, reason="steps in C cannot be counted")
def test_a_snapshot_does_not_step_through_the_newer_rows_of_a_key(open_store):
    def steps_after(writes):
        db, steps = open_store(f"db{writes}"), []
        db["count"] = 0
        with db.snapshot() as snapshot:
            for _ in range(writes):
                db.incr("count")

            def trace(*event):
                steps.append(event)
                return trace

            before = sys.gettrace()
            sys.settrace(trace)
            try:
                assert snapshot["count"] == 0
            finally:
                sys.settrace(before)
        return len(steps)

    assert 0 < steps_after(3000) < 2 * steps_after(30)
