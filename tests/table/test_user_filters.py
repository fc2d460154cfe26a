"""Whatever a user's filter does, no data is lost and no answer is wrong."""

from contextlib import suppress

import pytest
from user_filters import Checksums, Turncoat

import lsmkv
from lsmkv.codec.keys import encode_key

pytestmark = pytest.mark.twins

PAIRS = {number: f"value {number}" for number in range(0, 400, 2)}


def fail(*_):
    raise ZeroDivisionError("by a slip")


def written(open_store, **options):
    db = open_store(**options)
    db.update(PAIRS)
    db.flush()
    return db


def test_it_is_given_the_encoded_keys_in_order_and_then_its_own_bytes(open_store):
    seen = []
    plugin = Turncoat(
        build=lambda *given: seen.append(given) or bytearray(b"mine"),
        may_contain=lambda data, key: int(type(data) is type(key) is bytes and data == b"mine"),
    )
    db = open_store(filter=plugin, bits_per_key=7, filter_allocation="uniform")
    db.update({"b": 1, "a": 2})
    db.flush()
    assert seen == [([encode_key("a"), encode_key("b")], 7)]
    assert db["a"] == 2


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize(
    ("instead", "rule"),
    [
        ({"build": lambda keys, bits: Checksums().build(keys[1:], bits)}, "denies the key 0,"),
        ({"build": lambda keys, bits: keys.clear() or b""}, "denies the key 0,"),
        ({"build": lambda keys, bits: "text"}, "build must return bytes, not str"),
        ({"build": fail}, "build raised ZeroDivisionError"),
        ({"may_contain": lambda data, key: None}, "must return a bool, not NoneType"),
        ({"may_contain": fail}, "may_contain raised ZeroDivisionError"),
    ],
)
def test_a_broken_build_is_refused_and_the_store_goes_on_without_it(
    open_store, tmp_path, instead, rule, background
):
    db = open_store(filter=Turncoat(**instead), background=background)
    db.update(PAIRS)
    with pytest.raises(lsmkv.PluginError, match=f"the filter 'checksums' broke a rule: .*{rule}"):
        db.flush()
    assert dict(db.items()) == PAIRS
    with suppress(lsmkv.PluginError):
        db.close()
    with open_store() as db:
        db[1] = "more"
        db.compact()
        assert dict(db.items()) == {**PAIRS, 1: "more"}
    assert lsmkv.verify(tmp_path / "db")


def test_a_broken_compaction_leaves_the_old_tables(open_store):
    plugin = Turncoat()
    db = written(open_store, filter=plugin)
    db[0] = "newer"
    db.flush()
    plugin.build = fail
    with pytest.raises(lsmkv.PluginError) as caught:
        db.compact()
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert db.get_many([0, 2]) == ["newer", "value 2"]


@pytest.mark.parametrize("lie", [lambda data, key: False, lambda data, key: "no", fail])
def test_a_filter_that_turns_after_its_build_hides_no_key(open_store, lie):
    plugin = Turncoat()
    db = written(open_store, filter=plugin)
    plugin.may_contain = lie
    asks = db.get, db.__contains__, db.explain, db.pop, lambda key: db.put_if_absent(key, "over")
    for ask in asks:
        for key in PAIRS:
            with pytest.raises(lsmkv.PluginError, match="broke a rule"):
                ask(key)
    assert dict(db.items()) == PAIRS


def test_a_denied_tombstone_uncovers_no_older_value(open_store):
    written(open_store).close()
    plugin = Turncoat()
    db = open_store(filter=plugin)
    del db[10]
    db.flush()
    plugin.may_contain = lambda data, key: False
    with pytest.raises(lsmkv.PluginError, match="denies the key 10"):
        db.get(10)


def test_another_filter_under_the_same_name_is_caught(open_store):
    written(open_store, filter=Checksums()).close()
    db = open_store(filter=Turncoat(short=lambda key: b"other"), readonly=True)
    with pytest.raises(lsmkv.PluginError, match="give it a new name"):
        db.get(10)
    assert db.get(11) is None


@pytest.mark.parametrize("plugin", [None, Turncoat(name="other", may_contain=fail)])
def test_without_its_object_a_table_is_read_with_no_filter(open_store, plugin):
    written(open_store, filter=Checksums()).close()
    db = open_store(filter=plugin, readonly=True)
    assert db.get_many(range(399)) == list(map(PAIRS.get, range(399)))
    stats = db.stats()
    assert (stats.filter_checks, stats.block_reads, stats.expected_false_positives) == (0, 399, 1)
    assert db.explain(11).steps[-1].outcome == "no_filter"


def test_a_filter_may_be_named_like_a_built_in_one(open_store):
    written(open_store, filter=Turncoat(name="fuse")).close()
    assert open_store(filter="fuse")[10] == "value 10"


def test_a_filter_with_no_bytes_is_still_asked(open_store):
    def is_no_odd_int(data, key):
        return key not in map(encode_key, (1, 3))

    db = written(open_store, filter=Turncoat(build=lambda *_: b"", may_contain=is_no_odd_int))
    assert db.get_many([1, 2, 3]) == [None, "value 2", None]
    assert db.stats().filter_skips == 2
