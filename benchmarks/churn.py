"""The jobs beside plain loading: deletes, a sliding window, small batches and short programs."""

import os
import subprocess
import sys

from benchmarks import data
from benchmarks.data import (
    put_batches,
    put_each,
    random_keys,
    time_chunks,
    time_gets,
    timed,
    values_of,
)
from benchmarks.jobs import check_kept, time_writes


def churn(open_db, path, count):
    results, keys = {}, random_keys(count)
    values = values_of(keys)
    _delete_half(results, open_db, path, keys[: count // 2], values[: count // 2])
    for name, write, some in [
        ("sliding window", _slide, keys),
        ("sorted puts", put_each, data.copies(sorted(keys))),
        ("batches of 4", _put_fours, keys),
    ]:
        own, before = values_of(some), data.bytes_written()
        time_writes(results, name, open_db, path, write, some, own)
        results[f"{name}, bytes written a byte"] = (
            (data.bytes_written() - before) / count / data.PAIR_BYTES
        )
        check_kept(open_db, path, some[-count // 20 :], own[-count // 20 :])
    few = keys[: max(count // 10_000, 2)]
    time_writes(
        {}, "load", open_db, path, put_batches, keys[: count // 100], values[: count // 100]
    )
    with timed(results, "open, put, close", len(few)):
        for key in few:
            db = open_db(path)
            db.put(key, b"again")
            db.close()
            data.sync_files(path)
    return results


def _delete_half(results, open_db, path, keys, values):
    time_writes({}, "load", open_db, path, put_batches, keys, values)
    db, doomed, before = open_db(path), keys[::2], data.bytes_written()
    with timed(results, "delete half", len(doomed)):
        delete = db.delete
        for key in doomed:
            delete(key)
        db.close()
        data.sync_files(path)
    written = data.bytes_written() - before
    results["delete half, bytes written a byte deleted"] = written / len(doomed) / data.PAIR_BYTES
    results["delete half, folder over live data"] = (
        data.folder_bytes(path) / len(doomed) / data.PAIR_BYTES
    )
    check_kept(open_db, path, keys[:2], [None, values[1]])


def _slide(db, keys, values):
    put, delete, window = db.put, db.delete, len(keys) // 10
    put_each(db, keys[:window], values[:window])
    for key, value, old in zip(keys[window:], values[window:], keys, strict=False):
        put(key, value)
        delete(old)


def _put_fours(db, keys, values):
    for first in range(0, len(keys), 4):
        db.put_batch(keys[first : first + 4], values[first : first + 4])


def calls(open_db, path, count):
    """What each other call costs, on a store of a tenth of the keys."""
    results, db, keys = {}, open_db(path).db, random_keys(count // 10)
    value = bytes(data.VALUE_BYTES)

    def in_a_transaction(key):
        with db.transaction() as tx:
            tx[key] = value

    def time_each(name, call, keys):
        db.flush()  # so that each starts with an empty memtable, and none pays for a flush
        with timed(results, name, len(keys)):
            for key in keys:
                call(key)

    time_each("put", lambda key: db.put(key, value), keys)
    _time_reads(results, "in the memtable", db, data.sample(keys, len(keys)), value)
    time_each("put with a ttl", lambda key: db.put(key, value, ttl=3600), keys)
    time_each("transaction of one key", in_a_transaction, keys)
    time_each("popitem", lambda key: db.popitem(), keys[::2])
    time_each("delete", lambda key: db.delete(key), keys)
    assert not db
    keys = random_keys(count)
    db.bulk_load((key, value) for key in keys)
    _time_reads(results, "in tables", db, data.sample(keys, len(keys) // 10), value)
    db.close()
    return results


def _time_reads(results, where, db, keys, value):
    expected = [value] * len(keys)
    for _ in range(2):  # the first round checks the blocks, and the second counts
        time_gets(results, f"get, {where}", db, keys, expected)
        time_chunks(results, f"get_many, a key {where}", db.get_many, keys, expected)


_USE = "import {0}\nwith {0}.{1}(sys.argv[1]) as db: db['key'] = 1"
SCRIPTS = {
    "lsmkv": _USE.format("lsmkv", "open"),
    # diskcache imports Django wherever that is installed.
    "diskcache": "sys.modules['django'] = None\n" + _USE.format("diskcache", "Cache"),
    "diskcache, beside Django": _USE.format("diskcache", "Cache"),
}


def script(open_db, path, count, package):
    """A whole process that imports, opens, puts and exits. The first run caches the bytecode."""
    results, runs = {}, max(count // 50_000, 1)
    command = [sys.executable, "-c", f"import sys\n{SCRIPTS[package]}", os.path.join(path, "store")]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    subprocess.run(command, check=True, env=environment)
    with timed(results, "a whole script", runs):
        for _ in range(runs):
            subprocess.run(command, check=True, env=environment)
    return results
