"""Measured error rates. The hash is fixed, so each count is the same in every run."""

import math

import pytest

from lsmkv.filters import (
    BloomFilter,
    CountingBloomFilter,
    CuckooFilter,
    ScalableBloomFilter,
    probe,
    sizing,
)

SIZED = [BloomFilter, CountingBloomFilter, CuckooFilter]
PATTERNS = {
    "sequential": lambda number: number,
    "multiples of 2**32": lambda number: number << 32,
    "shared prefix": lambda number: f"{'https://example.org/a/long/path' * 8}/{number}",
}

pytestmark = pytest.mark.filterwarnings("error")  # no filter here is past its capacity


def measured(seen, absent):
    answers = seen.contains_many(absent)
    return sum(answers) / len(answers)


@pytest.mark.parametrize(
    ("bits", "hashes", "most"), [(10, 7, 1e-2), (15, 10, 1e-3), (20, 14, 1e-4)]
)
def test_the_rate_over_a_million_absent_items_is_the_textbooks(bits, hashes, most):
    bloom = BloomFilter.with_size(bits=bits * 50_000, hashes=hashes)
    bloom.update(range(50_000))
    rate = measured(bloom, range(50_000, 1_050_000))
    assert rate < most
    assert rate == pytest.approx(probe.error_rate(bits, hashes, 1), rel=0.3)


@pytest.mark.parametrize("kind", SIZED)
@pytest.mark.parametrize("rate", [0.3, 0.03, 0.01])
def test_a_filter_at_its_capacity_holds_its_rate_and_knows_it(kind, rate):
    seen = kind(20_000, rate)
    seen.update(range(20_000))
    found = measured(seen, range(20_000, 120_000))
    assert found <= rate
    assert found == pytest.approx(seen.expected_error_rate, rel=0.12)


@pytest.mark.parametrize("kind", SIZED)
@pytest.mark.parametrize("pattern", PATTERNS)
def test_regular_items_are_near_the_target(kind, pattern):
    item, seen = PATTERNS[pattern], kind(10_000, 0.01)
    seen.update(map(item, range(10_000)))
    assert 0.005 < measured(seen, map(item, range(10_000, 60_000))) < 0.0105


@pytest.mark.parametrize("kind", SIZED)
@pytest.mark.parametrize("capacity", [1, 2, 10, 100])
def test_tiny_filters_hold_their_rate_on_average(kind, capacity):
    rates, expected = [], []
    for start in range(0, 250 * 10_000, 10_000):
        seen = kind(capacity, 0.0001)
        seen.update(range(start, start + capacity))
        rates.append(measured(seen, range(start + 1000, start + 1600)))
        expected.append(seen.expected_error_rate)
    assert sum(expected) / len(expected) <= 0.0001
    assert sum(rates) / len(rates) <= 0.0001


@pytest.mark.parametrize("capacity", [1, 2, 3, 10, 30])
@pytest.mark.parametrize("rate", [0.9, 0.1, 1e-4, 1e-9])
def test_the_exact_mean_rate_of_a_tiny_filter_is_within_its_target(capacity, rate):
    bits, _, hashes, _ = sizing.bloom_shape(capacity, rate)
    chance_of = [1.0]  # by the number of bits that are set
    for _ in range(capacity * hashes):
        stays = [chance * ones / bits for ones, chance in enumerate(chance_of)]
        rises = [chance * (1 - ones / bits) for ones, chance in enumerate(chance_of)]
        chance_of = [a + b for a, b in zip([*stays, 0], [0, *rises], strict=True)]
    assert sum(chance * (ones / bits) ** hashes for ones, chance in enumerate(chance_of)) <= rate


@pytest.mark.parametrize("rate", [0.01, 0.001, 1e-6])
def test_a_large_filter_is_within_three_percent_of_the_textbooks_size(rate):
    textbook = -(10**6) * math.log(rate) / math.log(2) ** 2
    assert textbook < BloomFilter(10**6, rate).bits < 1.03 * textbook


def test_a_scalable_filter_holds_its_rate_as_it_grows():
    seen, added = ScalableBloomFilter(0.02), 0
    for count in 1000, 10_000, 60_000:
        seen.update(range(added, count))
        added = count
        found = measured(seen, range(-30_000, 0))
        assert found <= 0.02
        assert found == pytest.approx(seen.expected_error_rate, abs=0.0015)
    assert all(seen.contains_many(range(added)))
    assert 8 * seen.nbytes / added < 30
