"""What the four filters promise, apart from their error rates and files."""

import copy
import enum
import math
import pickle
import random
import signal
import sys
import threading
import tracemalloc
import warnings
from datetime import date
from uuid import UUID

import numpy
import pytest

import lsmkv
from lsmkv.filters import (
    BloomFilter,
    CountingBloomFilter,
    CuckooFilter,
    ScalableBloomFilter,
    sizing,
)

SIZED = [BloomFilter, CountingBloomFilter, CuckooFilter]
REMOVING = [CountingBloomFilter, CuckooFilter]
ITEMS = [b"", "", 0, (), b"\0", "é\ud800", -1, 2**64, -(10**40), ("a", (1, b"\0")), "x" * 70_000]


@pytest.fixture(params=[*SIZED, ScalableBloomFilter])
def make(request):
    if request.param is ScalableBloomFilter:
        return lambda capacity=1000, error_rate=1e-6: ScalableBloomFilter(error_rate)
    return lambda capacity=1000, error_rate=1e-6: request.param(capacity, error_rate)


@pytest.fixture
def eager_threads():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(before)


def run_together(*jobs):
    threads = [threading.Thread(target=job) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def test_any_key_is_an_item(make):
    seen = make()
    for item in ITEMS:
        assert item not in seen
        assert seen.add(item) is None
        assert item in seen


def test_items_of_different_types_are_different(make):
    seen = make()
    seen.add("1")
    assert seen.contains_many(["1", b"1", 1, ("1",)]) == [True, False, False, False]


def test_subclasses_and_numpy_integers_count_as_their_base(make):
    seen = make()
    seen.update(numpy.array([5, 6]))
    seen.update([enum.IntEnum("Size", {"LARGE": 7}).LARGE, numpy.str_("a")])
    assert seen.contains_many([5, 6, 7, "a", 8]) == [True, True, True, True, False]


def test_items_are_one_where_keys_are(make):
    seen = make()
    seen.update([1.0, 2.5, None, (date(2026, 1, 2), UUID(int=3))])
    assert all(seen.contains_many([1, True, 2.5, None, (date(2026, 1, 2), UUID(int=3))]))
    assert not any(seen.contains_many([2, 0, (date(2026, 1, 2), 3)]))


@pytest.mark.parametrize("item", [1j, ["a"], bytearray(b"a"), ("a", [])])
def test_what_is_no_key_is_refused(make, item):
    seen = make()
    for call in seen.add, seen.__contains__, lambda item: seen.contains_many([item]):
        with pytest.raises(TypeError, match="a key is bytes, str"):
            call(item)


@pytest.mark.parametrize("unit", ["x", b"x"])
def test_an_item_has_the_size_limit_of_a_key(make, unit):
    seen = make()
    seen.add(unit * (2**20 - 1))
    with pytest.raises(ValueError, match="1 MiB"):
        seen.add(unit * 2**20)


@pytest.mark.parametrize("lone", ["abc", b"abc", bytearray(b"abc"), memoryview(b"abc")])
def test_a_lone_string_is_not_taken_for_its_letters(make, lone):
    for call in make().update, make().contains_many:
        with pytest.raises(TypeError, match="several items"):
            call(lone)


@pytest.mark.parametrize("container", [list, iter])
def test_update_keeps_the_items_before_a_bad_one(make, container):
    seen = make()
    with pytest.raises(TypeError):
        seen.update(container([*range(100), 1j, 100]))
    assert seen.contains_many(range(101)) == [True] * 100 + [False]


def test_update_adds_each_item_before_it_asks_for_the_next(make):
    seen, fresh = make(), []
    seen.update(fresh.append(item) or item for item in "abab" if item not in seen)
    assert fresh == ["a", "b"]


def test_copies_answer_alike_and_are_independent(make):
    seen = make()
    seen.update(ITEMS)
    for twin in pickle.loads(pickle.dumps(seen)), copy.copy(seen), copy.deepcopy(seen):
        assert type(twin) is type(seen)
        assert all(twin.contains_many(ITEMS))
        twin.add("only here")
        assert "only here" not in seen


def test_threads_that_add_at_once_lose_nothing(make, eager_threads):
    seen = make(8000, 0.01)

    def adder(start):
        return lambda: [seen.add(item) for item in range(start, 8000, 4)]

    run_together(adder(0), adder(1), adder(2), lambda: seen.update(range(3, 8000, 4)))
    assert all(seen.contains_many(range(8000)))
    recounted = type(seen).from_bytes(seen.to_bytes())
    assert seen.expected_error_rate == recounted.expected_error_rate


@pytest.mark.parametrize("kind", REMOVING)
def test_a_reader_misses_nothing_while_others_add_and_remove(kind, eager_threads):
    seen, missed = kind(200), []
    seen.update(range(180))

    def churn(name):
        for turn in range(1500):
            seen.add((name, turn))
            seen.remove((name, turn))

    def read():
        missed.extend(item for _ in range(30) for item in range(180) if item not in seen)

    run_together(lambda: churn("a"), lambda: churn("b"), read)
    assert missed == []


@pytest.mark.parametrize("rate", [0, 1, 2, -1, math.nan, math.inf, 1e-300, 10**400])
def test_an_impossible_rate_is_refused(make, rate):
    with pytest.raises(ValueError, match="error_rate"):
        make(100, rate)


@pytest.mark.parametrize("rate", [0.99, 0.5, 1e-15])
def test_extreme_rates_work(make, rate):
    seen = make(3000, rate)
    seen.update(range(3000))
    assert all(seen.contains_many(range(3000)))
    assert seen.expected_error_rate <= rate


@pytest.mark.parametrize("kind", SIZED)
@pytest.mark.parametrize("capacity", [0, -1, 10**10, 10**18, 10**400])
def test_an_impossible_capacity_is_refused_before_memory_is_taken(kind, capacity):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="capacity"):
            kind(capacity)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("arguments", [(1.5,), ("10",), (True,), (10, "0.01"), (10, None)])
def test_arguments_of_the_wrong_type_are_refused(arguments):
    with pytest.raises(TypeError, match="must be"):
        BloomFilter(*arguments)


def test_a_rate_that_hash_collisions_alone_would_break_is_refused():
    with pytest.raises(ValueError, match="64-bit hash"):
        BloomFilter(10**8, 1e-12)


@pytest.mark.parametrize(("bits", "hashes"), [(0, 1), (8, 0), (8, 65), (2**36 + 1, 1), (-8, 1)])
def test_an_impossible_shape_is_refused(bits, hashes):
    with pytest.raises(ValueError, match="must be from 1"):
        BloomFilter.with_size(bits=bits, hashes=hashes)


def test_positions_are_the_bits_that_an_item_sets():
    bloom = BloomFilter.with_size(bits=1001, hashes=5)
    bloom.add("ada")
    assert (bloom.bits, bloom.hashes, bloom.nbytes) == (1001, 5, 126)
    array = int.from_bytes(bloom._array, "little")
    assert array == sum(1 << position for position in set(bloom.positions("ada")))


@pytest.mark.slow
def test_positions_span_a_filter_of_2_to_the_33_bits():
    bloom = BloomFilter.with_size(bits=2**33, hashes=7)
    bloom.update(range(1000))
    positions = [position for item in range(1000) for position in bloom.positions(item)]
    assert {position >> 27 for position in positions} == set(range(64))
    assert {position % 64 for position in positions} == set(range(64))
    assert all(bloom._array[position >> 3] >> (position & 7) & 1 for position in positions)
    assert bloom.contains_many(range(2000)) == [True] * 1000 + [False] * 1000


def test_estimated_count_ignores_repeats():
    bloom = BloomFilter(10_000)
    assert bloom.estimated_count == 0
    bloom.update([*range(5000)] * 3)
    assert bloom.estimated_count == pytest.approx(5000, rel=0.02)


def test_a_filter_with_every_bit_set_still_has_a_count():
    bloom = BloomFilter.with_size(bits=8, hashes=2)
    bloom.update(range(100))
    assert (bloom.expected_error_rate, bloom.estimated_count) == (1, 11)


def test_a_union_is_the_filter_of_all_the_items():
    left, right, both = (BloomFilter(100_000) for _ in range(3))
    left.update(range(600))
    right.update(range(400, 1000))
    both.update(range(1000))
    assert (left | right).to_bytes() == both.to_bytes()
    assert (left | right).estimated_count == both.estimated_count
    assert 999 not in left


def test_a_union_needs_one_shape():
    bloom = BloomFilter.with_size(bits=64, hashes=2)
    for bits, hashes in (63, 2), (64, 3):
        with pytest.raises(ValueError, match="one shape"):
            bloom | BloomFilter.with_size(bits=bits, hashes=hashes)
    with pytest.raises(TypeError):
        bloom | {"a"}


@pytest.mark.parametrize("kind", [BloomFilter, CountingBloomFilter])
@pytest.mark.parametrize("singly", [True, False])
def test_overfilling_warns_once_at_the_callers_line(kind, singly):
    seen = kind(1000)
    with warnings.catch_warnings(record=True, action="always") as caught:
        seen.update([*range(1000)] * 2)
        assert caught == []
        if singly:
            for item in range(1000, 1100):
                seen.add(item)
        else:
            seen.update(range(1000, 1100))
        assert len(caught) == 1
        seen.update(range(3000))
    assert [(each.category, each.filename) for each in caught] == [(RuntimeWarning, __file__)]
    assert all(seen.contains_many(range(3000)))


@pytest.mark.parametrize("kind", REMOVING)
def test_removing_items_leaves_the_others(kind):
    seen, held, chance = kind(300, 0.05), [], random.Random(1)
    empty = seen.to_bytes()
    for turn in range(3000):
        held.append(turn)
        seen.add(turn)
        if len(held) == 300:
            seen.remove(held.pop(chance.randrange(300)))
    while held:
        assert all(seen.contains_many(held))
        seen.remove(held.pop())
    assert (seen.to_bytes(), seen.expected_error_rate) == (empty, 0)


@pytest.mark.parametrize("kind", REMOVING)
def test_an_item_can_be_removed_as_often_as_it_was_added(kind):
    seen = kind(100)
    seen.update(["a", "a"])
    seen.remove("a")
    assert "a" in seen
    seen.remove("a")
    with pytest.raises(KeyError, match="a"):
        seen.remove("a")


def test_a_saturated_counter_stays_saturated():
    seen = CountingBloomFilter(10)
    seen.update(["hot"] * 40 + ["cold"])
    for _ in range(39):
        seen.remove("hot")
    assert seen.contains_many(["hot", "cold"]) == [True, True]


@pytest.mark.parametrize("capacity", [1, 2, 10, 100, 5000])
def test_a_full_cuckoo_filter_raises_and_forgets_nothing(capacity):
    seen, held, refused = CuckooFilter(capacity), [], 0
    for item in range(2 * capacity + 100):
        before = bytes(seen._array)
        try:
            seen.add(item)
            held.append(item)
        except lsmkv.FilterFullError:
            assert seen._array == before
            if (refused := refused + 1) == 10:
                break
    assert refused == 10
    assert held[:capacity] == list(range(capacity))
    assert all(seen.contains_many(held))


def test_a_cuckoo_filter_says_when_repeats_are_the_cause():
    seen = CuckooFilter(1000)
    seen.update(["a"] * 8)
    with pytest.raises(lsmkv.FilterFullError, match="added repeatedly"):
        seen.add("a")


def test_a_cuckoo_filter_takes_a_third_of_the_space_of_a_counting_one():
    assert CuckooFilter(10_000).nbytes < CountingBloomFilter(10_000).nbytes / 3


def test_a_scalable_filter_does_not_grow_on_repeats():
    seen = ScalableBloomFilter()
    seen.update(range(5000))
    before = seen.to_bytes()
    seen.update(range(5000))
    assert seen.to_bytes() == before


def test_a_scalable_filter_stops_at_the_size_limit_and_forgets_nothing(monkeypatch):
    monkeypatch.setattr(sizing, "MAX_BYTES", 8000)
    seen, offered = ScalableBloomFilter(), []
    with pytest.raises(lsmkv.FilterFullError):
        seen.update(offered.append(item) or item for item in range(10_000))
    assert len(offered) > 2000
    assert all(seen.contains_many(offered[:-1]))
    assert seen.nbytes <= 8000


def test_a_subclass_can_replace_add():
    class Caseless(BloomFilter):
        def add(self, item):
            super().add(item.lower())

    seen = Caseless(10)
    seen.add("Ada")
    assert "ada" in seen


def test_a_filter_that_was_never_set_up_raises(make):
    kind = type(make())
    for call in kind.add, kind.__contains__:
        with pytest.raises(AttributeError):
            call(kind.__new__(kind), "a")


@pytest.mark.posix("timers that send signals")
def test_a_signal_interrupts_an_update_that_runs_no_bytecode():
    def interrupt(*_):
        raise InterruptedError

    bloom = BloomFilter.with_size(bits=64, hashes=1)
    numbers = iter(range(10**8))
    before = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        with pytest.raises(InterruptedError):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
            bloom.update(numbers)
    finally:
        signal.signal(signal.SIGVTALRM, before)
    assert next(numbers, None) is not None
