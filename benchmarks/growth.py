"""Loops whose cost could grow faster than their size, each at one size and at ten times it.

It uses only the store's basic calls, so that it can measure earlier releases too. It reads the
bytes written and the peak memory from /proc, and so needs Linux.
"""

import argparse
import gc
import multiprocessing
import random
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import lsmkv
from benchmarks.report import number

MOST_GROWTH = 20  # at ten times the size
MB = 1_000_000
LIKE_A_SYNC_MARK = bytes.fromhex("1000000002")
UNLIKE_A_SYNC_MARK = bytes.fromhex("1100000003")


@contextmanager
def cpu_time():
    """The milliseconds that the block takes on all threads, in a list that is filled at its end."""
    gc.collect()
    spent, started = [], time.process_time()
    yield spent
    spent.append(1000 * (time.process_time() - started))


def from_proc(file, field):
    lines = Path("/proc/self", file).read_text(encoding="ascii", errors="replace").splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def timed(loop, path, size, loaded=False):
    """The time of `loop` on a new store, in which the keys below `size` may be loaded first."""
    with lsmkv.open(path) as db:
        if loaded:
            db.bulk_load((key, None) for key in range(size))
        with cpu_time() as spent:
            loop(db, size)
    return spent[0]


def due_jobs(db, size):
    for now in range(size):
        key, _ = next(db.scan(stop=now + 1))
        assert key == now
        db.delete(key)


def short_lives(db, size):
    db[-1] = None  # it stays, so the expired rows are not the first that a scan meets
    for key in random.Random(1).sample(range(size), size):
        db.put(key, None, ttl=1e-4)
        assert len(db) >= 1


def range_deletes(db, size):
    for first in range(0, 20 * size, 20):
        keys = list(range(first, first + 10))
        db.update(dict.fromkeys(keys))
        assert [key for key, _ in db.scan(stop=first + 10)] == keys
        db.delete_range(start=first, stop=first + 10)


def a_transaction_for_each_pop(db, size):
    for job in range(size):
        with db.transaction() as tx:
            tx["done"] = job
            assert list(islice(tx, 2)) == ["done", job]
            del tx[job]


def an_old_snapshot(db, size):
    db[-1] = None
    with db.snapshot() as snapshot:
        for key in range(size):
            db[key] = None
            assert list(snapshot) == [-1]


def a_counter_under_a_snapshot(db, size):
    db["count"] = 0
    with db.snapshot() as snapshot:
        for count in range(1, size + 1):
            assert db.incr("count") == count and snapshot["count"] == 0


def ranges_in_one_transaction(db, size):
    with db.transaction() as tx:
        for key in range(0, 2 * size, 2):
            tx[key] = tx[key + 1] = None
            tx.delete_range(start=key, stop=key + 1)
            assert key not in tx and next(tx.scan(key))[0] == key + 1


def a_snapshot_after_each_range(db, size):
    db.update(dict.fromkeys(range(2 * size)))
    snapshots = {}
    for key in range(0, 2 * size, 2):
        db.delete_range(start=key, stop=key + 1)
        snapshots[key] = db.snapshot()
    for key, snapshot in snapshots.items():
        assert key not in snapshot and next(snapshot.scan(key))[0] == key + 1


def written_for_keys(path, megabytes, key_bytes):
    before, noise = from_proc("io", "wchar"), random.Random(1).randbytes
    with lsmkv.open(path, memtable_bytes=4 << 20, background=False) as db:
        for _ in range(megabytes * MB // key_bytes):
            db[noise(key_bytes // 2).hex()] = None
    return from_proc("io", "wchar") - before


def large_keys(path, size):
    """A deeper tree writes any keys more often. Small keys show that factor, which is taken out."""
    large, small = (written_for_keys(path / str(each), size, each) for each in (MB, 1000))
    return size * large / small


def put_and_flush(path, megabytes):
    with lsmkv.open(path) as db:
        value = b"x" * (megabytes * MB)
        db["large"] = value
        db.flush()
        return from_proc("status", "VmHWM") * 1024 / MB


def large_value(path, megabytes):
    """The peak of a new process: the interpreter and the caller's own copy count too."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(put_and_flush, path, megabytes).result()


def recovery(pattern, cut_bytes, path, size):
    """Open a copy of a live store, whose log has `size` values of 10 KB, less `cut_bytes`.

    A log may be grown ahead of its records, so the bytes are cut from before its last zeros.
    """
    with lsmkv.open(path / "live", memtable_bytes=1 << 30) as db:
        for key in range(size):
            db[key] = pattern * 2000
        shutil.copytree(path / "live", path / "crashed")
    (log,) = (path / "crashed").glob("*.wal")
    whole = log.read_bytes()
    end = len(whole.rstrip(b"\0"))
    log.write_bytes(whole[: end - cut_bytes] + whole[end:])
    with cpu_time() as spent:
        db = lsmkv.open(path / "crashed", readonly=True)
    with db:
        assert len(db) == size - bool(cut_bytes)
    return spent[0]


# The smaller size, the unit of the cost, and what measures it.
CASES = {
    "pop the jobs that are due": (2000, "ms", partial(timed, due_jobs, loaded=True)),
    "put with a short ttl, then len": (1000, "ms", partial(timed, short_lives)),
    "put ten rows, scan, delete_range": (400, "ms", partial(timed, range_deletes)),
    "a transaction for each pop": (
        1000,
        "ms",
        partial(timed, a_transaction_for_each_pop, loaded=True),
    ),
    "put, then scan an old snapshot": (3000, "ms", partial(timed, an_old_snapshot)),
    "incr, then get from an old snapshot": (5000, "ms", partial(timed, a_counter_under_a_snapshot)),
    "range deletes and reads in one transaction": (
        1500,
        "ms",
        partial(timed, ranges_in_one_transaction),
    ),
    "a snapshot after each range delete": (400, "ms", partial(timed, a_snapshot_after_each_range)),
    "keys of 1 MB": (20, "MB, scaled", large_keys),
    "one value of so many MB, put and flushed": (10, "MB at the peak", large_value),
    "recover values like sync marks": (300, "ms", partial(recovery, LIKE_A_SYNC_MARK, 0)),
    "recover other values": (300, "ms", partial(recovery, UNLIKE_A_SYNC_MARK, 0)),
    "recover values like sync marks, torn": (300, "ms", partial(recovery, LIKE_A_SYNC_MARK, 1)),
    "recover other values, torn": (300, "ms", partial(recovery, UNLIKE_A_SYNC_MARK, 1)),
}


def main():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.growth", description=__doc__.split("\n")[0]
    )
    parser.add_argument("--only", default="", metavar="TEXT", help="the rows with this in the name")
    parser.add_argument("--scale", type=float, default=1, help="what to multiply the sizes by")
    parser.add_argument("--rounds", type=int, default=2, help="a time is the least of so many")
    parser.add_argument("--folder", help="where the stores go")
    arguments = parser.parse_args()
    chosen = {name: case for name, case in CASES.items() if arguments.only in name}
    if not chosen:
        parser.error(f"no row has {arguments.only!r} in its name")

    def once(measure, size):
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            return measure(Path(folder), size)

    print("|  | size | unit | at that size | at ten times it | ratio |")
    print("| --- | --: | --- | --: | --: | --: |")
    too_steep = []
    for name, (usual_size, unit, measure) in chosen.items():
        size = max(1, round(usual_size * arguments.scale))
        rounds = range(max(1, arguments.rounds) if unit == "ms" else 1)
        small, large = (min(once(measure, n) for _ in rounds) for n in (size, 10 * size))
        cells = [name, f"{size:,}", unit, number(small), number(large), f"{large / small:.1f}"]
        print(f"| {' | '.join(cells)} |", flush=True)
        if large > MOST_GROWTH * small:
            too_steep.append(name)
    if too_steep:
        sys.exit(f"over {MOST_GROWTH} times the cost: {'; '.join(too_steep)}")


if __name__ == "__main__":
    main()
