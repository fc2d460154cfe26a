"""Four processes on one store, beside diskcache and lmdb. All survive a killed process.

python -m benchmarks.shared [--rounds N] [--seconds S] [--folder FOLDER] [--only PART]
"""

import argparse
import multiprocessing
import random
import statistics
import tempfile
import time
from functools import partial

import psutil

from benchmarks import data, report

PROCESSES, KEYS, STEP = 4, 100_000, 100
SECONDS_OF_JOINING, SECONDS_OF_WRITING = 6, (3, 12)


class Lsmkv:
    def __init__(self, path, shared=True):
        import lsmkv

        self.db = lsmkv.open(path, shared=shared)
        self.put, self.get, self.incr = self.db.put, self.db.get, self.db.incr
        self.close = self.db.close

    def fill(self, pairs):
        self.db.update(pairs)

    def count(self, key):
        return self.get(key)


class Diskcache:
    def __init__(self, path):
        import diskcache

        self.db = diskcache.Cache(path, eviction_policy="none", sqlite_synchronous=0)
        self.put, self.incr = partial(self.db.set, retry=True), partial(self.db.incr, retry=True)
        self.count = self.get = self.db.get
        self.close = self.db.close

    def fill(self, pairs):
        with self.db.transact():
            for key, value in pairs:
                self.db.set(key, value)


class Lmdb:
    """A transaction for each call, as it needs in order to see what the others write."""

    def __init__(self, path):
        import lmdb

        env = lmdb.open(path, map_size=16 << 30, sync=False, metasync=False)
        self.begin, self.close = env.begin, env.close

    def fill(self, pairs):
        with self.begin(write=True) as writer:
            writer.cursor().putmulti(pairs)

    def put(self, key, value):
        with self.begin(write=True) as writer:
            writer.put(key, value)

    def get(self, key):
        with self.begin() as reader:
            return reader.get(key)

    def incr(self, key):
        with self.begin(write=True) as writer:
            writer.put(key, b"%d" % (int(writer.get(key, b"0")) + 1))

    def count(self, key):
        return int(self.get(key))


def put(db, keys, values, start):
    for i in range(start, start + STEP):
        db.put(keys[i], values[i])


def incr(db, keys, values, start):
    for _ in range(STEP):
        db.incr(b"counter")


def get(db, keys, values, start):
    for i in range(start, start + STEP):
        assert db.get(keys[i]) == values[i]


def mostly_gets(db, keys, values, start):
    for i in range(start, start + STEP):
        if i % 20:
            assert db.get(keys[i]) == values[i]
        else:
            db.put(keys[i], values[i])


JOBS = {"put": put, "incr of one key": incr, "95% gets, 5% puts": mostly_gets}


def work(engine, path, job, seconds, seed, barrier, results):
    """Repeat `job` for `seconds`, and report the operations, the time and the private memory."""
    keys = data.random_keys(KEYS)
    random.Random(seed).shuffle(keys)
    values, process = list(map(data.value_of, keys)), psutil.Process()
    idle_bytes, db, done = process.memory_full_info().uss, engine(path), 0
    barrier.wait()
    started = time.perf_counter()
    while time.perf_counter() - started < seconds:
        job(db, keys, values, done % KEYS)
        done += STEP
    taken = time.perf_counter() - started
    barrier.wait()
    results.put((done, taken, max(process.memory_full_info().uss - idle_bytes, 0)))
    barrier.wait()
    db.close()


def race(engine, job, seconds, folder, processes=PROCESSES, meanwhile=lambda path: None):
    """What each process reported, on a new store that holds all the keys."""
    context, keys = multiprocessing.get_context("fork"), data.random_keys(KEYS)
    barrier, results = context.Barrier(processes), context.Queue()
    with tempfile.TemporaryDirectory(dir=folder) as path:
        db = engine(path)
        db.fill(zip(keys, map(data.value_of, keys), strict=True))
        db.close()
        common = engine, path, job, seconds
        workers = [
            context.Process(target=work, args=(*common, seed, barrier, results))
            for seed in range(processes)
        ]
        for worker in workers:
            worker.start()
        meanwhile(path)
        reports = [results.get(timeout=seconds + 120) for _ in workers]
        for worker in workers:
            worker.join()
        if job is incr:
            db = engine(path)
            assert db.count(b"counter") == sum(done for done, *_ in reports), "a count was lost"
            db.close()
    return reports


def nanoseconds(reports):
    """For one operation, of all processes together."""
    return 1e9 / sum(done / taken for done, taken, *_ in reports)


def compare(engines, jobs, arguments, processes):
    rounds = {name: [{} for _ in range(arguments.rounds)] for name in engines}
    for turn in range(arguments.rounds):
        for title, job in jobs.items():
            for name, engine in engines.items():
                reports = race(engine, job, arguments.seconds, arguments.folder, processes)
                rounds[name][turn][f"{title} (ns)"] = nanoseconds(reports)
    print(f"\n## {processes} at once\n\n{report.table(rounds)}", flush=True)


def peers(arguments):
    compare({"lsmkv": Lsmkv, "diskcache": Diskcache, "lmdb": Lmdb}, JOBS, arguments, PROCESSES)


def alone(arguments):
    engines = {"shared": Lsmkv, "unshared": partial(Lsmkv, shared=False)}
    compare(engines, {"get": get, "put": put}, arguments, 1)


def joining(arguments):
    def join_often(path):
        time.sleep(SECONDS_OF_JOINING / 4)
        for _ in range(20):
            started = time.perf_counter()
            db = Lsmkv(path)
            db.get(b"key")
            times.append(1000 * (time.perf_counter() - started))
            db.close()
            time.sleep(SECONDS_OF_JOINING / 120)

    times = []
    race(Lsmkv, put, SECONDS_OF_JOINING, arguments.folder, meanwhile=join_often)
    middle, worst = statistics.median(times), max(times)
    print(f"\nOpen and one get beside {PROCESSES} writers: {middle:.0f} ms, at worst {worst:.0f}")


def memory(arguments):
    for seconds in SECONDS_OF_WRITING:
        reports = race(Lsmkv, put, seconds, arguments.folder, processes=16)
        puts, sizes = sum(done for done, *_ in reports), sorted(r[2] >> 20 for r in reports)
        print(f"\nPrivate MiB that each of 16 writers has gained, after {puts:,} puts: {sizes}")


PARTS = {part.__name__: part for part in (peers, alone, joining, memory)}


def main():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.shared", description=__doc__.split("\n")[0]
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="of each job")
    parser.add_argument("--folder", help="where the stores go: it should be on a real disk")
    parser.add_argument("--only", action="append", choices=PARTS)
    arguments = parser.parse_args()
    print(report.versions())
    for name in arguments.only or PARTS:
        PARTS[name](arguments)


if __name__ == "__main__":
    main()
