"""Building on a Dask cluster, and looking keys up in an S3 server. All of it runs on loopback.

python -m benchmarks.cluster          build times, and remote lookups with filters and without
python -m benchmarks.cluster check    a large build, verified and read back; --kill kills a worker
"""

import argparse
import hashlib
import os
import resource
import signal
import statistics
import sys
import tempfile
import threading
import time
from itertools import chain, count, pairwise

import dask.bag

import lsmkv
import lsmkv.dask
from benchmarks.data import random_keys, value_of
from benchmarks.filters import print_table
from tests.s3server import BUCKET, dask_cluster, s3_server, storage_options, why_no_server

PARTITION_PAIRS = 250_000
LOOKUPS = 1000


def partition(number):
    """Random 16-byte keys with 100-byte values."""
    return [(key, value_of(key)) for key in random_keys(PARTITION_PAIRS, seed=number)]


def bag_of(partitions):
    numbers = dask.bag.from_sequence(range(partitions), partition_size=1)
    return numbers.map_partitions(lambda place: partition(*place))


def seconds(work, *arguments, **named):
    started = time.perf_counter()
    work(*arguments, **named)
    return time.perf_counter() - started


def bulk_load_and_publish(partitions, url, options):
    """The time for each. Every way of building includes making the pairs."""
    with tempfile.TemporaryDirectory() as folder, lsmkv.open(folder) as db:
        loading = seconds(db.bulk_load, chain.from_iterable(map(partition, range(partitions))))
        return loading, loading + seconds(db.backup, url, storage_options=options)


def build_on(bag, url, options):
    with tempfile.TemporaryDirectory() as folder:
        local = seconds(lsmkv.dask.build, bag, folder)
    return local, seconds(lsmkv.dask.build, bag, url, storage_options=options)


def build_times(partitions, rounds, options):
    urls = (f"s3://{BUCKET}/timed-{number}" for number in count())
    times = {
        "`bulk_load` (then `backup`)": [
            bulk_load_and_publish(partitions, next(urls), options) for _ in range(rounds)
        ]
    }
    for workers, name in [(1, "`build`, one worker"), (2, "`build`, two workers")]:
        with dask_cluster(workers):
            build_on(bag_of(workers), next(urls), options)  # the workers' imports are not timed
            times[name] = [build_on(bag_of(partitions), next(urls), options) for _ in range(rounds)]
    print_table(
        [f"{partitions * PARTITION_PAIRS:,} pairs", "to a folder (s)", "to S3 (s)"],
        ([name, *map(spread, zip(*runs, strict=True))] for name, runs in times.items()),
    )


def spread(times):
    return f"{statistics.median(times):.1f} ({min(times):.1f} to {max(times):.1f})"


def lookup_costs(url, options):
    """Requests and time for each kind of lookup, with the filters fetched and no block cached."""
    present = random_keys(LOOKUPS, seed=0)
    absent = random_keys(LOOKUPS, seed=10**9)
    with lsmkv.open(url, readonly=True, storage_options=options, cache_bytes=0) as db:

        def one_by_one(keys):
            return [db.get(key) for key in keys]

        db.get_many(absent)
        for name, look_up in [("`get`", one_by_one), ("`get_many`", db.get_many)]:
            for kind, keys in [("present", present), ("absent", absent)]:
                before, started = db.stats().requests, time.perf_counter()
                found = look_up(keys)
                spent = time.perf_counter() - started
                assert found == [value_of(key) if keys is present else None for key in keys]
                yield f"{name}, {kind}", f"{db.stats().requests - before:,}", f"{spent * 1e3:,.0f}"


def lookup_times(partitions, options):
    urls = {bits: f"s3://{BUCKET}/bits-{bits}" for bits in (10, 0)}
    with dask_cluster(2):
        for bits, url in urls.items():
            lsmkv.dask.build(bag_of(partitions), url, bits_per_key=bits, storage_options=options)
    filtered, unfiltered = (list(lookup_costs(url, options)) for url in urls.values())
    print_table(
        [f"{LOOKUPS:,} keys", "requests, filters", "ms", "requests, no filters", "ms"],
        ([*left, *right[1:]] for left, right in zip(filtered, unfiltered, strict=True)),
    )


def summary(pairs):
    """A count and a sum of hashes, which the same pairs give in any order and partitioning."""
    hashes = [int.from_bytes(hashlib.sha256(key + value).digest()) for key, value in pairs]
    return len(hashes), sum(hashes)


def summary_of(bag):
    parts = bag.map_partitions(lambda pairs: [summary(pairs)]).compute()
    return tuple(map(sum, zip(*parts, strict=True)))


def in_order(pairs):
    assert all(left[0] < right[0] for left, right in pairwise(pairs))
    return pairs


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def kill_once_tables_arrive(pid, url, options):
    folder = lsmkv.location.open_folder(url, storage_options=options)
    while True:
        time.sleep(0.2)
        try:
            if len(folder.sizes()) > 2:
                return os.kill(pid, signal.SIGKILL)
        except FileNotFoundError:
            continue


def check(partitions, kill, options):
    url = f"s3://{BUCKET}/checked"
    with dask_cluster(2, memory_limit="1GB") as client:
        pids = set(client.run(os.getpid).values())
        if kill:
            arguments = min(pids), url, options
            threading.Thread(target=kill_once_tables_arrive, args=arguments, daemon=True).start()
        print(f"built {lsmkv.dask.build(bag_of(partitions), url, storage_options=options):,} pairs")
        print(f"peak memory of the client: {peak_bytes() / 1e6:.0f} MB")
        back = lsmkv.dask.read(url, storage_options=options)
        assert summary_of(back.map_partitions(in_order)) == summary_of(bag_of(partitions))
        print(f"read gave the same pairs, in {back.npartitions} partitions")
        lost = len(pids - set(client.run(os.getpid).values()))
        peak = max(client.run(peak_bytes).values())
        print(f"workers lost: {lost}; peak memory of a worker: {peak / 1e6:.0f} MB")
        assert lost == kill
    print(report := lsmkv.verify(url, storage_options=options))
    assert report.ok
    with lsmkv.open(url, readonly=True, storage_options=options) as db:
        db.get_many(random_keys(LOOKUPS, seed=10**9))  # fetches every filter and index
        print(db.stats())


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("job", nargs="?", choices=["time", "check"], default="time")
    parser.add_argument("--millions", type=float, help="of pairs: 2 to time, and 10 to check")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--kill", action="store_true")
    given = parser.parse_args()
    if reason := why_no_server():
        parser.error(reason)
    millions = given.millions or {"time": 2, "check": 10}[given.job]
    partitions = round(millions * 1_000_000 / PARTITION_PAIRS)
    with s3_server() as port:
        if given.job == "check":
            check(partitions, given.kill, storage_options(port))
        else:
            build_times(partitions, given.rounds, storage_options(port))
            lookup_times(partitions, storage_options(port))


if __name__ == "__main__":
    main()
