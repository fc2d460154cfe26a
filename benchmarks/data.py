"""The pairs that the jobs write, the clock that times them, and the checks of what comes back."""

import gc
import os
import random
import time
from contextlib import contextmanager

KEY_BYTES, VALUE_BYTES, BATCH = 16, 100, 1000

_NOISE = random.Random(0).randbytes(1 << 17)


def random_keys(count, seed=1):
    stream = random.Random(seed).randbytes
    return [stream(KEY_BYTES) for _ in range(count)]


def value_of(key, size=VALUE_BYTES):
    """A value that its key decides, so that any answer can be checked. It compresses by half."""
    start = key[-2] << 8 | key[-1]
    return (key + _NOISE[start : start + size // 2 - KEY_BYTES]) * 2


def sample(keys, count):
    return [bytes(bytearray(key)) for key in random.Random(3).choices(keys, k=count)]


def put_each(db, keys, values):
    put = db.put
    for key, value in zip(keys, values, strict=True):
        put(key, value)


def put_batches(db, keys, values):
    for first in range(0, len(keys), BATCH):
        db.put_batch(keys[first : first + BATCH], values[first : first + BATCH])


@contextmanager
def timed(results, name, operations):
    """Put the nanoseconds of one operation into `results`."""
    gc.freeze()  # or else each collection would walk the benchmark's own lists
    started = time.perf_counter_ns()
    yield
    results[name] = (time.perf_counter_ns() - started) / operations


def time_gets(results, name, db, keys, expected):
    get = db.get
    with timed(results, name, len(keys)):
        found = [get(key) for key in keys]
    assert found == expected, f"{name}: wrong answer"


def check_rows(rows, first=b""):
    """Count rows, which must rise from `first` and hold the right values."""
    count = 0
    for key, value in rows:
        assert (key > first if count else key >= first) and value == value_of(key), "wrong row"
        count, first = count + 1, key
    return count


def folder_bytes(path):
    return sum(entry.stat().st_size for entry in os.scandir(path))
