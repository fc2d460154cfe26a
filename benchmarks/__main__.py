"""Races lsmkv against its peers, prints the tables and draws the charts.

python -m benchmarks [SUITE...] [--keys N] [--rounds N] [--only NAME]... [--charts FOLDER]
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import everyday, jobs, own_jobs, report
from benchmarks.engines import ENGINES, PLAIN

PEERS = ("lsmkv", "plyvel", "rocksdict", "lmdb")


def each(*engines):
    return [(engine, engine, 1, {}) for engine in engines]


# A suite is a job and its columns: a title, an engine, a share of the keys, and options.
SUITES = {
    "core": (jobs.core, each(*PEERS, "sqlite3", PLAIN)),
    "ycsb": (jobs.ycsb, each(*PEERS)),
    "objects": (
        jobs.objects,
        [
            ("lsmkv", "lsmkv", 0.05, {}),
            ("rocksdict", "rocksdict", 0.05, {"raw": False, "tuples": False}),
            ("diskcache", "diskcache", 0.05, {}),
            ("sqlitedict", "sqlitedict", 0.05, {"tuples": False}),
        ],
    ),
    "writes": (jobs.writes, each(*PEERS)),
    "latency": (jobs.latency, each(*PEERS)),
    "compression": (
        jobs.compressed,
        [
            (f"{engine}, {codec}", engine, 1, {"compression": codec})
            for codec in ("none", "lz4", "zstd")
            for engine in ("lsmkv", "rocksdict")
        ],
    ),
    "misses": (
        own_jobs.misses,
        [
            ("Monkey", "lsmkv", 1, {}),
            ("uniform", "lsmkv", 1, {"filter_allocation": "uniform"}),
            ("no filters", "lsmkv", 1, {"bits_per_key": 0}),
        ],
    ),
    "load": (
        own_jobs.load,
        [
            ("bulk_load", "lsmkv", 1, {"bulk": True}),
            ("batches, then compact", "lsmkv", 1, {"bulk": False}),
        ],
    ),
    "count": (
        everyday.count,
        [(how, "lsmkv", 0.2, {"how": how}) for how in ("count", "scan_keys", "scan")],
    ),
    "buffers": (
        everyday.buffers,
        [
            ("get_buffer", "lsmkv", 0.001, {"how": "get_buffer"}),
            ("lmdb, buffers=True", "lmdb", 0.001, {"how": "buffers"}),
            ("get", "lsmkv", 0.001, {"how": "get"}),
        ],
    ),
    "namespace": (
        everyday.namespace,
        [
            ("tuple key", "lsmkv", 0.1, {"named": False}),
            ("namespace", "lsmkv", 0.1, {"named": True}),
        ],
    ),
    "ranges": (
        own_jobs.range_delete,
        [("all the keys", "lsmkv", 1, {}), ("a tenth as many", "lsmkv", 0.1, {})],
    ),
}


def run_alone(job, engine, count, options, folder):
    """Do one job in a new process, on a new store."""
    os.environ["LSMKV_PURE_PYTHON"] = "1" if engine == PLAIN else ""
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory(dir=folder) as path, ProcessPoolExecutor(1, spawn) as process:
        return process.submit(job, ENGINES[engine], path, count, **options).result()


def run_suite(name, arguments):
    """The median of each figure. The columns take turns, so that a slow spell falls on all."""
    job, columns = SUITES[name]
    rounds = {}
    for _ in range(arguments.rounds):
        for title, engine, share, options in columns:
            if not arguments.only or title in arguments.only:
                count = int(arguments.keys * share)
                results = run_alone(job, engine, count, options, arguments.folder)
                rounds.setdefault(title, []).append(results)
                print(name, title, {k: round(v, 2) for k, v in results.items()}, file=sys.stderr)
    return {
        title: {figure: statistics.median(run[figure] for run in runs) for figure in runs[0]}
        for title, runs in rounds.items()
    }


def main():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description=__doc__.split("\n")[0]
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}")
    parser.add_argument("--keys", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", action="append", metavar="NAME", help="a column to run")
    parser.add_argument("--folder", help="where the stores go: it should be on a real disk")
    parser.add_argument("--charts", type=Path, metavar="FOLDER", help="where to draw the charts")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    print(report.versions())
    for name in arguments.suites or SUITES:
        results = run_suite(name, arguments)
        heading = f"{name}, {arguments.keys:,} keys"
        print(f"\n## {heading}\n\n{report.table(results)}", flush=True)
        if arguments.charts and name in ("core", "ycsb"):
            report.chart(results, heading, arguments.charts / f"{name}-{arguments.keys}.svg")


if __name__ == "__main__":
    main()
