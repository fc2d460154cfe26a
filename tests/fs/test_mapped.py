"""How much the system reads ahead in a mapped table."""

import os
import random
import sys

import pytest

import lsmkv
from lsmkv.fs import HUGE_PAGE_BYTES, LocalWriter

pytestmark = [pytest.mark.twins, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]
KEYS = range(8000)


@pytest.fixture
def cold(open_store):
    """A store of one table of 8 MB, of which the handle has read nothing."""
    with open_store() as db:
        db.update(dict.fromkeys(KEYS, bytes(1000)))
    return open_store(readonly=True)


def reads_ahead(tmp_path):
    (table,) = tmp_path.glob("db/*.sst")
    with open("/proc/self/smaps") as mappings:
        _, rest = mappings.read().split(os.path.realpath(table))
    return "rr" not in rest.split("VmFlags:")[1].split("\n")[0].split()


def test_a_few_gets_and_short_scans_read_only_their_pages(cold, tmp_path):
    for key in KEYS[::400]:
        assert cold[key] == bytes(1000)
    assert len(list(cold.scan(5000, limit=5))) == 5
    assert not reads_ahead(tmp_path)


def test_many_gets_turn_read_ahead_on(cold, tmp_path):
    for key in random.Random(0).sample(KEYS, 200):
        assert cold[key] == bytes(1000)
    assert reads_ahead(tmp_path)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_long_scan_turns_read_ahead_on(cold, tmp_path, reverse):
    assert len(list(cold.scan(reverse=reverse, limit=3000))) == 3000
    assert reads_ahead(tmp_path)


def test_a_table_is_written_in_whole_huge_pages(tmp_path, monkeypatch):
    ends, append_all = [0], LocalWriter.append_all

    def noted(file, parts):
        ends.append(ends[-1] + sum(map(len, parts)))
        append_all(file, parts)

    monkeypatch.setattr(LocalWriter, "append_all", noted)
    pairs = {key: b"%01000d" % key for key in range(7000)}
    with lsmkv.open(tmp_path) as db:
        db.update(pairs)
        db.flush()
        assert dict(db.items()) == pairs
    [table] = tmp_path.glob("*.sst")
    assert ends == [n * HUGE_PAGE_BYTES for n in range(4)] + [table.stat().st_size]
