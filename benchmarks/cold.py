"""Reads from a store that has no page in the system's cache. It needs Linux and a real disk.

Each figure includes the open, as one engine reads its indexes and filters then, and another at
the first lookup. Under a virtual machine, the host may still hold the pages in a cache of its own.
"""

import gc
import os
import time

import psutil

from benchmarks import data
from benchmarks.data import put_batches, random_keys, values_of
from benchmarks.jobs import time_writes

LOOKUPS = 1000


def reads(open_db, path, count, setups=({},)):
    """Hits, misses and a scan, each from cold. Each takes the fastest of the engine's `setups`."""
    results, keys = {}, random_keys(count)
    time_writes({}, "load", open_db, path, put_batches, keys, values_of(keys))
    open_db(path).close()  # LevelDB turns its log into a table at the next open
    present, absent = data.sample(keys, LOOKUPS), random_keys(LOOKUPS, seed=2)
    for name, job, expected in [
        (f"{LOOKUPS:,} hits", lambda db: list(map(db.get, present)), values_of(present)),
        (f"{LOOKUPS:,} misses", lambda db: list(map(db.get, absent)), [None] * LOOKUPS),
        ("a full scan", lambda db: sum(1 for _ in db.scan()), count),
    ]:
        taken, read = min(_from_cold(open_db, path, setup, job, expected) for setup in setups)
        results |= {f"open and {name} (ns)": taken, f"read for {name} (bytes)": read}
    return results


def _from_cold(open_db, path, setup, job, expected):
    """The nanoseconds that the open and the job take, and the bytes read from the disk."""
    process = psutil.Process()
    drop_pages(path)
    before, started = process.io_counters().read_bytes, time.perf_counter_ns()
    db = open_db(path, **setup)
    answer = job(db)
    taken, read = time.perf_counter_ns() - started, process.io_counters().read_bytes - before
    db.close()
    assert answer == expected, "wrong answer"
    assert read, "nothing was read from a disk: is the folder in memory?"
    return taken, read


def drop_pages(path):
    """The system drops only pages that are clean, and that no process has mapped."""
    gc.collect()
    gc.freeze()
    mapped = [each.path for each in psutil.Process().memory_maps()]
    assert not any(file.startswith(os.path.realpath(path)) for file in mapped), "still mapped"
    os.sync()
    for entry in os.scandir(path):
        with open(entry, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
