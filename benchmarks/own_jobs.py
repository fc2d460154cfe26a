"""The jobs that compare lsmkv with itself."""

import random
import statistics
import threading
from contextlib import contextmanager
from itertools import islice

import psutil

from benchmarks import data
from benchmarks.data import put_batches, random_keys, time_gets, timed, value_of


def misses(open_db, path, count, **options):
    """Absent keys, in a tree that a small memtable has made deep."""
    results, keys = {}, random_keys(count)
    db = open_db(path, memtable_bytes=1 << 20, background=False, **options)
    put_batches(db, keys, list(map(value_of, keys)))
    db.close()
    db, absent = open_db(path), random_keys(count // 2, seed=2)
    time_gets(results, "get, absent", db, absent, [None] * len(absent))
    stats = db.db.stats()
    db.close()
    results["block reads for 1,000 misses"] = 1000 * stats.block_reads / len(absent)
    results["filter bits a key"] = 8 * sum(level.filter_bytes for level in stats.levels) / count
    return results


@contextmanager
def peak_memory(results, name):
    """The most that the process held at once. The system can take mapped pages back."""
    process, done, samples = psutil.Process(), threading.Event(), []

    def watch():
        while not done.wait(0.02) or not samples:
            memory = process.memory_info()
            samples.append((memory.rss - memory.shared, memory.shared))

    watcher = threading.Thread(target=watch)
    watcher.start()
    yield
    done.set()
    watcher.join()
    heaps, mapped = zip(*samples, strict=True)
    results[f"heap, {name} (bytes)"] = max(heaps)
    results[f"mapped pages, {name} (bytes)"] = max(mapped)


def stream(count):
    """The pairs of `random_keys`, made on the way, so that they take no memory."""
    randbytes = random.Random(1).randbytes
    for _ in range(count):
        key = randbytes(data.KEY_BYTES)
        yield key, value_of(key)


def load(open_db, path, count, bulk):
    """Fill a store and leave it as one run, then read it. The time includes making the pairs."""
    results, pairs, db = {}, stream(count), open_db(path)
    with peak_memory(results, "writing"), timed(results, "load, a pair", count):
        if bulk:
            db.db.bulk_load(pairs)
        else:
            while batch := list(islice(pairs, data.BATCH)):
                db.put_batch(*zip(*batch, strict=True))
            db.db.compact()
        db.close()
    db = open_db(path)
    with peak_memory(results, "reading"):
        assert all(db.get(key) == value for key, value in stream(count // 20))
        assert sum(1 for _ in db.scan()) == count
    db.close()
    return results


def range_delete(open_db, path, count):
    """Each fifth of the keys in turn."""
    results, db = {}, open_db(path)
    db.db.bulk_load(stream(count))
    db.close()
    for part in range(5):
        db = open_db(path)
        db.put(b"", b"")  # the first write of a handle also starts its log
        with timed(results, part, 1):
            db.db.delete_range(start=bytes([part * 51]), stop=bytes([part * 51 + 51]))
        assert not db.seek(b"\0", 1) or db.seek(b"\0", 1)[0][0][0] >= part * 51 + 51
        db.close()
    return {"delete_range of a fifth of the keys (ns)": statistics.median(results.values())}
