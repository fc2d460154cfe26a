"""The compiled twins give the answers and the bytes of plain Python."""

from array import array

import mmh3
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lsmkv
from lsmkv._twins import PLAIN
from lsmkv.filters import bloom, core, counting, cuckoo, probe, scalable
from lsmkv.filters.sizing import Shape

pytestmark = pytest.mark.skipif(not lsmkv.compiled, reason="there are no twins in the plain build")

scalars = st.binary() | st.text() | st.text("abc", max_size=300) | st.integers()
items = st.recursive(scalars, lambda inner: st.lists(inner, max_size=4).map(tuple), max_leaves=8)
hashes = st.integers(0, 2**64 - 1)
steps = st.lists(
    st.tuples(
        st.sampled_from(["add", "update", "remove", "ask"]),
        st.lists(st.integers(0, 60), min_size=1, max_size=80) | st.lists(items, max_size=3),
    ),
    max_size=12,
)


def plain_hash(item):
    return mmh3.hash64(PLAIN["encode_key"](item), signed=False)[0]


@given(items)
def test_items_hash_alike(item):
    assert core.hash_item(item) == plain_hash(item)


def test_every_short_length_and_width_hashes_alike():
    strings = [bytes(range(255, 255 - size, -1)) for size in range(100)]
    texts = [bytes(range(1, size)).decode() for size in range(100)]
    numbers = [sign * 2**bits + by for bits in range(70) for by in (-1, 0) for sign in (1, -1)]
    for item in strings + texts + numbers:
        assert core.hash_item(item) == plain_hash(item)


@given(st.integers(1, 500), st.integers(1, 64), st.lists(hashes), st.lists(hashes))
def test_the_probes_agree(bits, count, added, asked):
    plain, fast = bytearray((bits + 7) // 8), bytearray((bits + 7) // 8)
    PLAIN["set_bits"](plain, bits, count, array("Q", added).tobytes())
    probe.set_bits(fast, bits, count, array("Q", added).tobytes())
    assert plain == fast
    for each in added + asked:
        expected = PLAIN["may_contain"](plain, bits, count, each)
        assert probe.may_contain(fast, bits, count, each) is expected


def history(kind, shape, steps, *limit):
    """All that can be seen of a core as it goes through `steps`."""
    seen = []

    class Watched(kind):
        def _overfull(self):
            seen.append(("no room", self._filled))

        _full = _overfull

    table = Watched(shape, bytearray(shape.nbytes), 0, *limit)
    for action, batch in steps:
        if action == "update":
            table.update(batch)
        elif action == "add":
            seen += map(table.add, batch)
        elif action == "remove" and hasattr(table, "_delete"):
            seen += (table._delete(core.hash_item(item)) for item in batch)
        seen += table.contains_many(batch), [item in table for item in range(0, 90, 7)]
        seen += bytes(table._array), table._filled
    return seen


@pytest.mark.parametrize(("kind", "slot_bits"), [(bloom.BloomCore, 1), (counting.CountingCore, 4)])
@given(slots=st.integers(1, 600), count=st.integers(1, 9), limit=st.integers(0, 600), steps=steps)
def test_bloom_cores_agree(kind, slot_bits, slots, count, limit, steps):
    case = Shape(slots, slot_bits, count, 0), steps, limit
    assert history(kind, *case) == history(PLAIN[kind.__name__], *case)


@pytest.mark.parametrize("slot_bits", [8, 9, 13, 31, 55, 56])
@pytest.mark.parametrize("slots", [8, 24, 400])
def test_cuckoo_cores_agree_until_they_are_full(slots, slot_bits):
    filling = [("add", range(slots // 2)), ("update", [0, 1, 1]), ("remove", range(0, slots, 3))]
    case = Shape(slots, slot_bits, 2, 0), [*filling, ("update", range(slots, slots * 17 // 10 + 3))]
    assert history(cuckoo.CuckooCore, *case) == history(PLAIN["CuckooCore"], *case)


@given(pairs=st.integers(1, 40), slot_bits=st.integers(8, 56), steps=steps)
def test_cuckoo_cores_agree(pairs, slot_bits, steps):
    case = Shape(8 * pairs, slot_bits, 2, 0), [(action, batch[:4]) for action, batch in steps]
    assert history(cuckoo.CuckooCore, *case) == history(PLAIN["CuckooCore"], *case)


@given(st.lists(items | st.integers(0, 40), max_size=60), st.integers(0, 30))
def test_scalable_cores_agree(added, limit):
    def grown(kind, stage):
        class Growing(kind):
            def _grow(self):
                self._stages.append(stage(Shape(70, 1, 3, 1), bytearray(9), 0, 70))

        table = Growing([], limit)
        table._grow()
        table.update(added)
        return [each._array for each in table._stages], table.contains_many(range(80))

    plain = grown(PLAIN["ScalableCore"], PLAIN["BloomCore"])
    assert grown(scalable.ScalableCore, bloom.BloomCore) == plain


def test_a_twin_refuses_an_array_that_is_shorter_than_its_shape():
    with pytest.raises(IndexError):
        bloom.BloomCore(Shape(65, 1, 1, 0), bytearray(8), 0, 0)
    with pytest.raises(IndexError):
        counting.CountingCore(Shape(17, 4, 1, 0), bytearray(8), 0, 0)
    with pytest.raises(IndexError):
        cuckoo.CuckooCore(Shape(8, 9, 2, 0), bytearray(8), 0)
