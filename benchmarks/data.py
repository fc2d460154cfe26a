"""The pairs that the jobs write, the clock that times them, and the checks of what comes back."""

import gc
import multiprocessing
import os
import random
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

import psutil

KEY_BYTES, VALUE_BYTES, BATCH = 16, 100, 1000
PAIR_BYTES = KEY_BYTES + VALUE_BYTES
CHUNK = 10_000  # the pairs that are made at once

_NOISE = random.Random(0).randbytes(1 << 17)
REST_SECONDS = 1.2  # longer than the nap of any engine's workers


def random_keys(count, seed=1):
    stream = random.Random(seed).randbytes
    return [stream(KEY_BYTES) for _ in range(count)]


def value_of(key, size=VALUE_BYTES):
    """A value that its key decides, so that any answer can be checked. It compresses by half."""
    start = key[-2] << 8 | key[-1]
    return (key + _NOISE[start : start + size // 2 - KEY_BYTES]) * 2


def values_of(keys):
    """The `value_of` each key, several times as fast."""
    import numpy as np  # here, so that the jobs that measure memory can do without it

    noise = np.frombuffer(_NOISE, np.uint8)
    tails = np.lib.stride_tricks.sliding_window_view(noise, VALUE_BYTES // 2 - KEY_BYTES)
    values = []
    for first in range(0, len(keys), CHUNK):
        heads = np.frombuffer(b"".join(keys[first : first + CHUNK]), np.uint8)
        heads = heads.reshape(-1, KEY_BYTES)
        halves = [heads, tails[heads.view(">u2")[:, -1]]]
        values += np.hstack(halves * 2).view(f"V{VALUE_BYTES}").ravel().tolist()
    return values


def copies(keys):
    """They lie in memory in this order, so a job does not time the cache misses of its own list."""
    return [bytes(bytearray(key)) for key in keys]


def sample(keys, count):
    return copies(random.Random(3).choices(keys, k=count))


def put_each(db, keys, values):
    put = db.put
    for key, value in zip(keys, values, strict=True):
        put(key, value)


def put_batches(db, keys, values):
    for first in range(0, len(keys), BATCH):
        db.put_batch(keys[first : first + BATCH], values[first : first + BATCH])


def in_new_process(job, *arguments, **options):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(job, *arguments, **options).result()


@contextmanager
def timed(results, name, operations):
    """Put the nanoseconds of one operation into `results`, under the name and " (ns)"."""
    gc.freeze()  # or else each collection would walk the benchmark's own lists
    started = time.perf_counter_ns()
    yield
    results[f"{name} (ns)"] = (time.perf_counter_ns() - started) / operations


def time_gets(results, name, db, keys, expected):
    get = db.get
    time_chunks(results, name, lambda chunk: [get(key) for key in chunk], keys, expected)


def time_chunks(results, name, look_up, keys, expected):
    """To keep every answer would time the system's search for fresh memory."""
    taken = 0
    gc.freeze()
    for first in range(0, len(keys), CHUNK):
        chunk = keys[first : first + CHUNK]
        started = time.perf_counter_ns()
        found = look_up(chunk)
        taken += time.perf_counter_ns() - started
        assert found == expected[first : first + CHUNK], f"{name}: wrong answer"
    results[f"{name} (ns)"] = taken / len(keys)


def check_rows(rows, first=b""):
    """Count rows, which must rise from `first` and hold the right values."""
    count = 0
    for key, value in rows:
        assert (key > first if count else key >= first) and value == value_of(key), "wrong row"
        count, first = count + 1, key
    return count


def bytes_written():
    """The bytes of the file pages that this process has made dirty: Linux's `write_bytes`.

    That is what the disk would get if no file were deleted first. It counts writes through a
    mapping, which `write_chars` misses. A page counts once until the system writes it out, however
    often it changes, so a log that is filled with zeros and then with records counts once,
    and so does a page that a B-tree writes again and again between two of the system's sweeps.

    `cancelled_write_bytes` is not taken off: whether a file is deleted before it reaches the disk
    depends on the machine's memory. A folder that is in memory, such as /dev/shm, counts nothing.
    """
    return psutil.Process().io_counters().write_bytes


def folder_bytes(path):
    return sum(entry.stat().st_size for entry in os.scandir(path))


def sync_files(path):
    """Make every file of a closed store durable. Not every engine's `close` does."""
    for name in [*(entry.path for entry in os.scandir(path)), path]:
        fd = os.open(name, os.O_RDONLY)
        os.fsync(fd)
        os.close(fd)


def cache_files(path):
    """Have the system read each file. Some machines drop idle pages, at random, in a long load."""
    for entry in os.scandir(path):
        with open(entry.path, "rb", buffering=0) as file:
            while file.read(1 << 22):
                pass


def wait_for_rest():
    """Return when this process has used next to no CPU for a while: its compactions are done."""
    while True:
        before = time.process_time()
        time.sleep(REST_SECONDS)
        if time.process_time() - before < REST_SECONDS / 20:
            return
