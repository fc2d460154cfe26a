"""A huge value is copied once on its way to a table. With the caller's own, that makes two."""

import subprocess
import sys
import tracemalloc

import pytest

pytestmark = pytest.mark.twins

VALUE_BYTES = 16 << 20
MOST_COPIES = 1.5  # beside the caller's


def put(db, value):
    db["m"] = value


def put_among_small_rows(db, value):
    db.update({"a": 1, "m": value, "z": 2})


def put_among_range_deletes(db, value):
    db.update({"a": 1, "m": 2, "z": 3})
    db.delete_range(start="b", stop="n")
    db["m"] = value
    db.delete_range(start="x")


def put_in_a_transaction(db, value):
    with db.transaction() as tx:
        tx["m"] = value
        assert "m" in tx


@pytest.mark.parametrize(
    "write",
    [put, put_among_small_rows, put_among_range_deletes, put_in_a_transaction],
)
def test_a_write_and_a_flush_allocate_one_copy(open_store, write):
    db, value = open_store(background=False), b"x" * VALUE_BYTES
    tracemalloc.start()
    try:
        write(db, value)
        db.flush()
        copies = tracemalloc.get_traced_memory()[1] / VALUE_BYTES
    finally:
        tracemalloc.stop()
    assert copies < MOST_COPIES
    assert db["m"] == value


PEAK_OF_A_PUT = """
import pathlib, re, sys, lsmkv

def memory(field):
    status = pathlib.Path("/proc/self/status").read_text()
    return 1024 * int(re.search(field + r":\\s*(\\d+)", status)[1])

with lsmkv.open(sys.argv[1]) as db:
    value = b"x" * int(sys.argv[2])
    before = memory("VmRSS")
    db["m"] = value
    db.flush()
    print(memory("VmHWM") - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc")
def test_the_process_grows_by_one_copy(tmp_path):
    """tracemalloc does not see what a kernel takes with malloc."""
    command = [sys.executable, "-c", PEAK_OF_A_PUT, str(tmp_path), str(VALUE_BYTES)]
    copies = int(subprocess.check_output(command, timeout=60)) / VALUE_BYTES
    assert 0.5 < copies < MOST_COPIES
