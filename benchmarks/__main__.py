"""Races lsmkv against its peers, prints the tables and draws the charts.

python -m benchmarks [SUITE...] [--keys N] [--rounds N] [--only NAME]... [--charts FOLDER]

`--save FILE` adds each job's figures to a file as they come, and `--show FILE` prints their tables
again. Rounds that several commands saved to one file are shown as one run.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import churn, cold, everyday, jobs, large, own_jobs, report, scale, threads
from benchmarks.data import in_new_process
from benchmarks.engines import ENGINES, PLAIN

PEERS = ("lsmkv", "plyvel", "rocksdict", "lmdb")
WITH_BLOB_FILES = "rocksdict, blob files", "rocksdict", 1, {"blobs": True}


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
    "synced": (jobs.synced, each(*PEERS)),
    "churn": (churn.churn, each(*PEERS)),
    "calls": (churn.calls, each("lsmkv")),
    "script": (churn.script, [(name, "lsmkv", 1, {"package": name}) for name in churn.SCRIPTS]),
    "large": (large.puts, [*each(*PEERS), WITH_BLOB_FILES]),
    "overwrites": (large.overwrites, [*each("lsmkv"), WITH_BLOB_FILES]),
    "images": (large.images, each("lsmkv", "lmdb")),
    "latency": (jobs.latency, each(*PEERS)),
    "threads": (threads.beside_readers, each(*PEERS)),
    "cold": (
        cold.reads,
        [
            *each("lsmkv", "plyvel"),
            ("rocksdict", "rocksdict", 1, {"setups": [{"mapped": True}, {"mapped": False}]}),
            ("lmdb", "lmdb", 1, {"setups": [{"readahead": True}, {"readahead": False}]}),
        ],
    ),
    "scale": (
        scale.load_and_read,
        [
            ("a hundredth", "lsmkv", 0.01, {}),
            ("a tenth", "lsmkv", 0.1, {}),
            ("all the keys", "lsmkv", 1, {}),
        ],
    ),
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
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or NumPy starts threads that spin for a while
    with tempfile.TemporaryDirectory(dir=folder) as path:
        return in_new_process(job, ENGINES[engine], path, count, **options)


def run_suite(name, arguments):
    """Yield a record of each job. The columns take turns, so that a slow spell falls on all."""
    job, columns = SUITES[name]
    for _ in range(arguments.rounds):
        for title, engine, share, options in columns:
            if not arguments.only or title in arguments.only:
                count = int(arguments.keys * share)
                figures = run_alone(job, engine, count, options, arguments.folder)
                print(name, title, {k: round(v, 2) for k, v in figures.items()}, file=sys.stderr)
                record = {"suite": name, "keys": arguments.keys, "column": title}
                record |= {"figures": figures, "versions": report.versions()}
                if arguments.save:
                    with arguments.save.open("a", encoding="utf-8") as file:
                        print(json.dumps(record), file=file)
                yield record


def show(records, arguments):
    """Print a table for each suite and number of keys."""
    tables = {}
    for record in records:
        if not arguments.only or record["column"] in arguments.only:
            rounds = tables.setdefault((record["suite"], record["keys"]), {})
            rounds.setdefault(record["column"], []).append(record["figures"])
    for (name, keys), rounds in tables.items():
        heading = f"{name}, {keys:,} keys"
        print(f"\n## {heading}\n\n{report.table(rounds, arguments.spread)}", flush=True)
        if arguments.charts and name in ("core", "ycsb"):
            report.chart(rounds, heading, arguments.charts / f"{name}-{keys}.svg")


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
    parser.add_argument("--save", type=Path, metavar="FILE", help="add a JSON line for each job")
    parser.add_argument(
        "--show", type=Path, metavar="FILE", help="print what was saved; run nothing"
    )
    parser.add_argument("--no-spread", dest="spread", action="store_false", help="of the ratios")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    names = arguments.suites or SUITES
    if arguments.show:
        records = list(map(json.loads, arguments.show.read_text(encoding="utf-8").splitlines()))
        print(*{record["versions"] for record in records}, sep="\n")
        show((record for record in records if record["suite"] in names), arguments)
    else:
        print(report.versions())
        for name in names:
            show(run_suite(name, arguments), arguments)


if __name__ == "__main__":
    main()
