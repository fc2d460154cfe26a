"""How lsmkv's costs grow with the store. The pairs are made a chunk at a time, and never kept.

python -m benchmarks scale --keys 100000000 --rounds 1    a million, ten million and a hundred
"""

import gc
import os
import time
from itertools import islice

import numpy as np
import psutil

from benchmarks import data
from benchmarks.data import CHUNK, put_batches, timed, values_of
from benchmarks.jobs import READS, SEEK_ROWS, SEEKS
from benchmarks.own_jobs import peak_memory

CHECKED_ROWS = 1_000_000


def keys_at(numbers):
    """The key with each number. Every step can be undone, so no two numbers share a key."""
    words = (2 * numbers[:, None] + (1, 2)).astype(np.uint64)
    for odd in 0x9E3779B97F4A7C15, 0xD1B54A32D192ED03, 0x9E3779B97F4A7C15:
        words *= np.uint64(odd)
        words ^= words >> np.uint64(32)
    return words.view(f"V{data.KEY_BYTES}").ravel().tolist()


def load_and_read(open_db, path, count):
    results = {"keys (millions)": count / 1e6} | _load(open_db, path, count)
    return results | data.in_new_process(_read, open_db, path, count)  # with a heap of its own


def _load(open_db, path, count):
    """Compaction goes on while pairs are made, so the true cost lies between the two times."""
    results, making, written, db = {}, 0, data.bytes_written(), open_db(path)
    with peak_memory(results, "writing"):
        started = time.perf_counter_ns()
        for first in range(0, count, CHUNK):
            paused = time.perf_counter_ns()
            keys = keys_at(np.arange(first, min(first + CHUNK, count)))
            values = values_of(keys)
            making += time.perf_counter_ns() - paused
            put_batches(db, keys, values)
        db.close()
        taken = time.perf_counter_ns() - started
    return {
        "batches of 1,000 (ns)": (taken - making) / count,
        "the same, with making the pairs (ns)": taken / count,
        "write amplification": (data.bytes_written() - written) / (count * data.PAIR_BYTES),
        "disk use": data.folder_bytes(path) / (count * data.PAIR_BYTES),
        "runs that close leaves": open_db.runs(path),
    } | results


def _read(open_db, path, count):
    results, process, dice = {}, psutil.Process(), np.random.default_rng(3)
    reads, files = min(READS, count), process.num_fds()

    def each_chunk(name, operations, numbers, call, check):
        """The mean time of `call`, for random keys with numbers in the range `numbers`."""
        times, last = [], {}
        for _ in range(max(operations // data.BATCH, 1)):
            keys = keys_at(dice.integers(*numbers, data.BATCH))
            with timed(last, name, len(keys)):
                answers = [call(key) for key in keys]
            assert check(keys, answers), f"{name}: wrong answer"
            times += last.values()
        results[f"{name} (ns)"] = sum(times) / len(times)

    def seek(key):
        return db.seek(key, SEEK_ROWS)

    def hits(name):
        each_chunk(name, reads, (0, count), db.get, lambda keys, found: found == values_of(keys))

    def all_start_there(keys, answers):
        return all(
            data.check_rows(rows, key) and rows[0][0] == key
            for key, rows in zip(keys, answers, strict=True)
        )

    db = open_db(path)
    gc.disable()  # the answers are kept to be checked, and would keep the collector busy
    with peak_memory(results, "reading"):
        before = process.io_counters().read_bytes  # a system may drop idle pages in a long load
        hits("get, present")
        results["read from the disk for them (bytes)"] = process.io_counters().read_bytes - before
        each_chunk(
            "get, absent", reads, (count, 2 * count), db.get, lambda _, found: not any(found)
        )
        with timed(results, "full scan", count):
            rows = sum(1 for _ in db.scan())
        assert rows == count
        assert data.check_rows(islice(db.scan(), CHECKED_ROWS)) == min(count, CHECKED_ROWS)
        hits("get, present, after the scan")
        each_chunk("seek, then 20 rows", SEEKS, (0, count), seek, all_start_there)
    results["open files"] = process.num_fds() - files
    mapped = [each.path for each in process.memory_maps()]
    results["mapped files"] = sum(file.startswith(os.path.realpath(path)) for file in mapped)
    db.close()
    return results
