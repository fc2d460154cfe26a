"""A huge row takes a path of its own into a table, with no copy, and comes out as any other."""

import tracemalloc

import pytest
from reference import tables_of
from second_reader import read_store

import lsmkv
from lsmkv import location
from lsmkv.table.block import HUGE_ENTRY_BYTES, pack_block
from lsmkv.table.filters import FilterChoice
from lsmkv.table.writer import TableWriter

pytestmark = pytest.mark.twins

HUGE = b"x" * HUGE_ENTRY_BYTES


@pytest.mark.parametrize("compression", ["none", "lz4", "zstd"])
def test_huge_rows_keep_their_places_among_small_ones(open_store, tmp_path, clock, compression):
    pairs = [("a", HUGE), ("b", 1), ("c", HUGE), ("d", HUGE), ("e", 2), ("f", 3), ("g", HUGE)]
    with open_store(compression=compression, prefix_filter=1) as db:
        db.update(pairs, ttl=50)
        db.flush()
        assert [table.stale_at for table in tables_of(db)] == [clock.now + 50]
        db["e"] = 2
        db.compact()
        assert [(key, db[key]) for key, _ in pairs] == pairs
    assert lsmkv.verify(tmp_path / "db")
    assert read_store(tmp_path / "db", clock.now) == pairs


def test_the_writer_makes_no_copy_of_a_huge_row(tmp_path):
    row = pack_block([b" key"], [b"\x10" + HUGE])
    writer = TableWriter(location.open_folder(tmp_path), 1, "none", filters=FilterChoice("fuse", 1))
    tracemalloc.start()
    try:
        writer.add(row)
        writer.finish(10, [])
        assert tracemalloc.get_traced_memory()[1] < len(row) / 10
    finally:
        tracemalloc.stop()
