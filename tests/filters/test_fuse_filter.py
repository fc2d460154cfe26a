"""The binary fuse filter on its own, and its twin."""

import pickle
import random
from array import array

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lsmkv
from lsmkv import cli
from lsmkv._twins import PLAIN
from lsmkv.codec.envelope import wrap
from lsmkv.filters import BloomFilter, FuseFilter, peeling
from lsmkv.filters.file import HEADER, MAGIC, SHAPE, Kind

pytestmark = pytest.mark.twins
needs_twins = pytest.mark.skipif(not lsmkv.compiled, reason="the plain build has no twins")


def words(numbers):
    return array("Q", numbers).tobytes()


def test_a_set_of_any_size_is_all_there():
    for count in [*range(1, 70), peeling.FEW_KEYS - 1, peeling.FEW_KEYS]:
        items = [("item", count, number) for number in range(count)]
        assert all(FuseFilter(iter(items)).contains_many(items))


@pytest.mark.parametrize(("asked", "expected"), [(0.9, 1 / 2), (0.01, 2**-7), (2**-8, 2**-8)])
def test_it_errs_at_the_power_of_two_that_holds_the_rate(asked, expected):
    made = FuseFilter(range(2000), error_rate=asked)
    assert made.expected_error_rate == expected
    measured = sum(made.contains_many(range(2000, 42_000))) / 40_000
    assert measured == pytest.approx(expected, rel=0.25)


def test_it_is_smaller_than_a_bloom_filter_of_the_same_rate():
    assert FuseFilter(range(20_000), 2**-8).nbytes < 0.85 * BloomFilter(20_000, 2**-8).nbytes


def test_order_and_repeats_change_nothing():
    assert (
        FuseFilter([3, "a", 3, 3, b"b"] * 500).to_bytes() == FuseFilter([b"b", "a", 3]).to_bytes()
    )


def test_a_filter_of_nothing_claims_nothing():
    empty = FuseFilter.from_bytes(FuseFilter([], 0.5).to_bytes())
    assert not any(empty.contains_many(range(100)))
    assert empty.expected_error_rate == 0


def test_it_is_saved_loaded_and_pickled(tmp_path):
    made = FuseFilter(range(500), 1e-12)
    made.save(tmp_path / "fuse")
    for copy in FuseFilter.load(tmp_path / "fuse"), pickle.loads(pickle.dumps(made)):
        assert copy.contains_many(range(1000)) == [True] * 500 + [False] * 500
    with pytest.raises(lsmkv.FormatError, match="holds a FuseFilter, not a BloomFilter"):
        BloomFilter.load(tmp_path / "fuse")


def test_wrong_calls_say_what_to_do():
    with pytest.raises(TypeError, match="built once"):
        FuseFilter([1]).add(2)
    with pytest.raises(TypeError, match="built once"):
        FuseFilter([1]).update([2])
    with pytest.raises(TypeError, match="put it in a list"):
        FuseFilter("abc")
    items = iter([1])
    with pytest.raises(ValueError, match="error_rate"):
        FuseFilter(items, 1)
    assert list(items) == [1]


@pytest.mark.parametrize(
    "shape", [(6, 8, 2), (6, 8, 0), (7, 8, 3), (3, 8, 6), (3, 64, 3), (3, 0, 3)]
)
def test_a_file_with_an_impossible_shape_is_refused(shape):
    slots = bytes(shape[0] * shape[1] // 8)
    data = wrap(MAGIC, HEADER.pack(Kind.FuseFilter, 1, 0) + SHAPE.pack(*shape, 1) + slots)
    with pytest.raises(lsmkv.CorruptionError, match="impossible filter shape"):
        FuseFilter.from_bytes(data)


def test_hashes_that_are_alike_still_peel():
    for hashes in [0] * 9, range(3000), range(0, 2**64, 2**53):
        shape, slots = peeling.build_fuse(words(hashes), 8)
        assert shape.slots < 1.4 * shape.capacity + 9
        assert all(peeling.fuse_matches(slots, *shape[:3], each) for each in hashes)


@needs_twins
@given(
    st.lists(st.integers(0, 2**64 - 1)), st.integers(1, 56), st.integers(3, 9), st.integers(1, 20)
)
def test_the_twins_agree_on_any_shape(hashes, slot_bits, segments, length):
    distinct = peeling.distinct_hashes(words(hashes * 2))
    assert distinct == PLAIN["distinct_hashes"](words(hashes * 2))
    shape = segments * length, slot_bits, segments
    solved = peeling.solve_fuse(distinct, *shape)
    assert solved == PLAIN["solve_fuse"](distinct, *shape)
    for each in [*hashes, *range(20)] if solved else []:
        answer = peeling.fuse_matches(solved, *shape, each)
        assert answer is PLAIN["fuse_matches"](solved, *shape, each)
        assert answer or each not in hashes


@needs_twins
def test_the_twins_write_the_same_bytes_for_a_large_set():
    hashes = peeling.distinct_hashes(random.Random(1).randbytes(8 * 12_000))
    shape, solved = peeling.build_fuse(hashes, 9)
    assert solved == PLAIN["solve_fuse"](hashes, *shape[:3])


def test_the_command_line_checks_and_dumps_it(tmp_path, capsys):
    FuseFilter(["ada"], 1e-6).save(tmp_path / "fuse")
    assert cli.main(["filter", "check", str(tmp_path / "fuse"), "ada", "bob"]) == 1
    assert capsys.readouterr().out == "maybe\tada\nno\tbob\n"
    assert cli.main(["dump", str(tmp_path / "fuse")]) == 0
    assert "slot_bits 20, segments 3" in capsys.readouterr().out
