"""The jobs that any engine can do. Each gets `open_db`, an empty folder and a number of keys."""

import gc
import os
import random
import shutil
import statistics
import threading
import time
from bisect import bisect_left
from itertools import accumulate, pairwise

import psutil

from benchmarks import data
from benchmarks.data import (
    put_batches,
    put_each,
    random_keys,
    time_gets,
    timed,
    value_of,
    values_of,
)

READS, SEEKS, SEEK_ROWS = 500_000, 50_000, 20


def time_writes(results, name, open_db, path, write, keys, values, **options):
    """Time writes into a new store, through `close` and a sync of all its files."""
    shutil.rmtree(path)
    os.mkdir(path)
    os.sync()  # what an earlier job left unwritten is not this one's to pay for
    db = open_db(path, **options)
    with timed(results, name, len(keys)):
        write(db, keys, values)
        db.close()
        data.sync_files(path)


def check_kept(open_db, path, keys, values, **options):
    db = open_db(path, **options)
    step = max(len(keys) // 20_000, 1)
    assert [db.get(key) for key in keys[::step]] == values[::step], "a write was lost"
    db.close()


def core(open_db, path, count):
    """The six jobs, then what the single puts cost on disk."""
    results, keys = {}, random_keys(count)
    values = values_of(keys)
    time_writes(results, "batches of 1,000", open_db, path, put_batches, keys, values)
    check_kept(open_db, path, keys, values)
    dirtied, passed = data.bytes_written(), psutil.Process().io_counters().write_chars
    time_writes(results, "single put", open_db, path, put_each, keys, values)
    user_bytes = count * data.PAIR_BYTES
    costs = {
        "write amplification": (data.bytes_written() - dirtied) / user_bytes,
        "the same, by calls of write": (psutil.Process().io_counters().write_chars - passed)
        / user_bytes,
        "disk use": data.folder_bytes(path) / user_bytes,
    }
    if hasattr(open_db, "runs"):
        costs["runs that close leaves"] = open_db.runs(path)
        costs |= _read_as_left(open_db, path, keys)
    os.sync()

    with timed(results, "open and one get", 1):
        db = open_db(path)
        assert db.get(keys[0]) == values[0]
    data.wait_for_rest()
    costs["write amplification, at rest"] = (data.bytes_written() - dirtied) / user_bytes
    data.cache_files(path)
    _read(results, db, keys)
    db.close()
    return results | costs


def _read_as_left(open_db, path, keys):
    """A read-only handle cannot do the merges that `close` has left."""
    data.cache_files(path)
    results, db = {}, open_db(path, readonly=True)
    present, absent = data.sample(keys, min(READS, len(keys))), random_keys(READS, seed=2)
    time_gets(results, "read-only: get, present", db, present, values_of(present))
    time_gets(results, "read-only: get, absent", db, absent, [None] * READS)
    with timed(results, "read-only: seek, then 20 rows", SEEKS):
        for start in absent[:SEEKS]:
            db.seek(start, SEEK_ROWS)
    db.close()
    return results


def _read(results, db, keys):
    present, absent = data.sample(keys, min(READS, len(keys))), random_keys(READS, seed=2)
    time_gets(results, "get, present", db, present, values_of(present))
    time_gets(results, "get, absent", db, absent, [None] * READS)
    with timed(results, "full scan", len(keys)):
        for _key, _value in db.scan():
            pass
    in_order = [key if value == value_of(key) else None for key, value in db.scan()]
    assert len(in_order) == len(keys) and all(in_order), "wrong row"
    assert all(key < after for key, after in pairwise(in_order)), "wrong order"

    starts, seek = absent[:SEEKS], db.seek
    with timed(results, "seek, then 20 rows", SEEKS):
        for start in starts:
            seek(start, SEEK_ROWS)
    for start in starts:
        first = bisect_left(in_order, start)
        wanted = in_order[first : first + SEEK_ROWS]
        assert seek(start, SEEK_ROWS) == [(key, value_of(key)) for key in wanted]


# YCSB's core workloads: the share of the first operation, and the two operations.
MIXES = {
    "A: half updates": (0.5, "read", "update"),
    "B: 5% updates": (0.95, "read", "update"),
    "C: reads only": (1.0, "read", "read"),
    "F: half read-modify-write": (0.5, "read", "modify"),
    "D: 5% inserts, reads of the latest": (0.95, "latest", "insert"),
    "E: 5% inserts, scans": (0.95, "scan", "insert"),
}


def ycsb(open_db, path, count):
    """The mixes one after another on one store, with Zipfian keys (exponent 0.99)."""
    results, keys, rng = {}, random_keys(count), random.Random(4)
    time_writes({}, "load", open_db, path, put_batches, keys, values_of(keys))
    db, weights = open_db(path), list(accumulate(rank**-0.99 for rank in range(1, count + 1)))
    data.wait_for_rest()
    for name, (share, common, rare) in MIXES.items():
        ranks = rng.choices(
            range(count), cum_weights=weights, k=count // (20 if "E" in name else 4)
        )
        steps = [_step(common if rng.random() < share else rare, r, keys, rng) for r in ranks]
        gc.disable()  # the answers are kept to be checked, and would keep the collector busy
        with timed(results, name, len(steps)):
            answers = [_perform(db, *step) for step in steps]
        gc.enable()
        for (kind, key, argument), answer in zip(steps, answers, strict=True):
            if kind == "scan":
                assert answer[0][0] == key and data.check_rows(answer, key) <= argument
            else:
                assert answer == (None if kind in ("update", "insert") else argument)
    db.close()
    return dict(sorted(results.items()))


def _step(kind, rank, keys, rng):
    if kind == "insert":
        keys.append(rng.randbytes(data.KEY_BYTES))
    key = keys[-1] if kind == "insert" else keys[-1 - rank] if kind == "latest" else keys[rank]
    return kind, key, rng.randint(1, 100) if kind == "scan" else value_of(key)


def _perform(db, kind, key, argument):
    if kind == "read" or kind == "latest":
        return db.get(key)
    if kind == "scan":
        return db.seek(key, argument)
    found = db.get(key) if kind == "modify" else None
    db.put(key, argument)
    return found


def objects(open_db, path, count, tuples=True, **options):
    """Str and tuple keys with dict values. An engine with no tuple keys gets them joined."""
    results, numbers = {}, random.Random(5).sample(range(10 * count), count)
    values = [
        {"id": n, "name": f"user {n}", "score": n / 7, "active": True, "tags": ["new", "trial"]}
        for n in numbers
    ]
    kinds = {
        "str": [f"user:{n}" for n in numbers],
        "tuple": [("order", n % 997, n) if tuples else f"order:{n % 997}:{n}" for n in numbers],
    }
    picks = random.Random(6).choices(range(count), k=count)
    for kind, keys in kinds.items():
        time_writes(results, f"put, {kind} key", open_db, path, put_each, keys, values, **options)
        db = open_db(path, **options)
        asked, expected = [keys[i] for i in picks], [values[i] for i in picks]
        time_gets(results, f"get, {kind} key", db, asked, expected)
        db.close()
    return results


def synced(open_db, path, count):
    results, some = {}, random_keys(count // 200)
    for name, write in ("sync=True", put_each), ("sync=True, 8 threads", _put_from_threads):
        values = values_of(some)
        time_writes(results, name, open_db, path, write, some, values, sync=True)
        check_kept(open_db, path, some, values)
    return results


def _put_from_threads(db, keys, values, count=8):
    shares = [(db, keys[i::count], values[i::count]) for i in range(count)]
    threads = [threading.Thread(target=put_each, args=share) for share in shares]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def latency(open_db, path, count):
    """Each put of a sustained load, and a get of an earlier key after every tenth."""
    keys, clock = random_keys(count), time.perf_counter_ns
    values, times = values_of(keys), {"put": [], "get": []}
    db = open_db(path)
    gc.disable()
    for number, key in enumerate(keys):
        started = clock()
        db.put(key, values[number])
        times["put"].append(clock() - started)
        if number % 10 == 0:
            started = clock()
            found = db.get(keys[number // 2])
            times["get"].append(clock() - started)
            assert found == values[number // 2]
    db.close()
    results = {}
    for name, taken in times.items():
        cuts = statistics.quantiles(taken, n=1000)
        marks = {"p50": cuts[499], "p99": cuts[989], "p99.9": cuts[998], "worst": max(taken)}
        results |= {f"{name}, {mark} (ns)": value for mark, value in marks.items()}
    return results


def compressed(open_db, path, count, compression):
    results, keys = {}, random_keys(count)
    values, options = values_of(keys), {"compression": compression}
    time_writes(results, "batches of 1,000", open_db, path, put_batches, keys, values, **options)
    results["bytes a pair"] = data.folder_bytes(path) / count
    db, present = open_db(path, **options), data.sample(keys, count // 5)
    time_gets(results, "get, present", db, present, values_of(present))
    with timed(results, "full scan", count):
        for _key, _value in db.scan():
            pass
    assert data.check_rows(db.scan()) == count
    db.close()
    return results
