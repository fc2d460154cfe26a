"""What each compaction policy costs, and how well a cap holds. These count, and time nothing.

python -m benchmarks.policies [--keys N] [--only NAME]... [--folder FOLDER]
"""

import argparse
import contextlib
import re
import statistics
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import rocksdict

import lsmkv
from benchmarks import data, report
from benchmarks.data import PAIR_BYTES, random_keys, value_of

MEMTABLE_BYTES = 64 << 10  # small, so that few keys make a deep tree
SAMPLES, LOOKUPS = 20, 2000  # runs come and go, so reads and space are sampled as the store fills


class Lsmkv:
    def __init__(self, path, style):
        self.written = 0
        options = {"memtable_bytes": MEMTABLE_BYTES, "background": False}
        self.db = lsmkv.open(path, compaction=style, on_event=self.note, **options)

    def note(self, event):
        self.written += event.written_bytes + event.log_bytes

    def written_bytes(self):
        """To logs and tables. Manifests are left out, as a tiny memtable inflates their share."""
        return self.written

    def compact(self):
        self.db.compact()

    def levels(self):
        return len(self.db.stats().levels)

    def settle(self):
        """Each put has done its flushes and compactions."""

    def runs(self):
        return self.db.stats().read_amplification

    def block_reads(self):
        return self.db.stats().block_reads


class Rocksdict:
    """With lsmkv's memtable, filter bits, block size and level ratio, and no block cache."""

    def __init__(self, path, style):
        tables = rocksdict.BlockBasedOptions()
        tables.set_bloom_filter(10, False)
        tables.set_block_size(2048)
        tables.disable_cache()
        self.options = options = rocksdict.Options(raw_mode=True)
        options.set_block_based_table_factory(tables)
        options.set_compression_type(rocksdict.DBCompressionType.none())
        options.set_compaction_style(getattr(rocksdict.DBCompactionStyle, style)())
        options.set_write_buffer_size(MEMTABLE_BYTES)
        options.set_max_bytes_for_level_base(4 * MEMTABLE_BYTES)  # its defaults, to scale
        options.set_target_file_size_base(MEMTABLE_BYTES if style == "level" else 64 << 20)
        if style == "universal":  # by default it keeps to 4 runs, and then writes more than leveled
            options.set_level_zero_file_num_compaction_trigger(12)
        options.enable_statistics()
        self.db = rocksdict.Rdict(path, options)

    def settle(self):
        """Wait for its threads. A backlog would save it writes, and cost it reads."""
        busy = "mem-table-flush-pending", "num-running-flushes", "num-running-compactions"
        idle = 0
        while idle < 3:
            idle = 0 if any(self.db.property_int_value(f"rocksdb.{n}") for n in busy) else idle + 1
            time.sleep(0.0005)

    def runs(self):
        levels = [file["level"] for file in self.db.live_files()]
        return levels.count(0) + len(set(levels) - {0})

    def block_reads(self):
        """Each filter that says "maybe" is followed by one."""
        return self.count("bloom.filter.full.positive")

    def written_bytes(self):
        return sum(self.count(f"{job}.bytes") for job in ("wal", "flush.write", "compact.write"))

    def compact(self):
        self.db.compact_range(None, None)

    def levels(self):
        return len({0, *(file["level"] for file in self.db.live_files())})

    def count(self, name):
        return int(re.search(rf"rocksdb\.{name} COUNT : (\d+)", self.options.get_statistics())[1])


COLUMNS = {
    **{style: (Lsmkv, style) for style in ("leveled", "tiered", "lazy")},
    "RocksDB, leveled": (Rocksdict, "level"),
    "RocksDB, universal": (Rocksdict, "universal"),
}


def bytes_of(files):
    total = 0
    for file in files:
        with contextlib.suppress(FileNotFoundError):  # a compaction has just deleted it
            total += file.stat().st_size
    return total


def put_all(engine, keys):
    """Returns the bytes written for each byte put."""
    before = engine.written_bytes()
    for first in range(0, len(keys), 100):
        for key in keys[first : first + 100]:
            engine.db[key] = value_of(key)
        engine.settle()
    return (engine.written_bytes() - before) / (len(keys) * PAIR_BYTES)


def reads_for(engine, keys, expected):
    before = engine.block_reads()
    assert [engine.db.get(key) for key in keys] == expected, "wrong answer"
    return (engine.block_reads() - before) / len(keys)


def trade(engine, path, count):
    """Put `count` new keys, then overwrite twice as many at random."""
    keys, absent = random_keys(count), random_keys(LOOKUPS, seed=2)
    results = {"write amplification, new keys": put_all(engine, keys), "levels": engine.levels()}
    again, samples = data.sample(keys, 2 * count), []
    present = keys[:LOOKUPS]
    for part in range(SAMPLES):
        written = put_all(engine, again[part::SAMPLES])
        hit = reads_for(engine, present, list(map(value_of, present)))
        miss = reads_for(engine, absent, [None] * LOOKUPS)
        samples.append((written, bytes_of(path.glob("*.sst")), engine.runs(), hit, miss))
    engine.compact()
    least = bytes_of(path.glob("*.sst"))
    engine.db.close()
    written, size, runs, hit, miss = map(statistics.mean, zip(*samples, strict=True))
    return results | {
        "write amplification, overwrites": written,
        "space amplification, mean": size / least,
        "space amplification, worst": max(sample[1] for sample in samples) / least,
        "runs that a scan reads": runs,
        "block reads for a hit": hit,
        "block reads for 1,000 misses": 1000 * miss,
    }


def capped(path, max_bytes, bulk):
    """Write twenty times the cap at full speed, while another thread watches the folder."""
    keys, done, seen = random_keys(20 * max_bytes // PAIR_BYTES), threading.Event(), []

    def folder_bytes():
        return bytes_of(file for file in path.iterdir() if file.suffix != ".wal")

    def watch():
        while not done.wait(0.001):
            seen.append(folder_bytes())

    with lsmkv.open(path, max_bytes=max_bytes) as db:
        watcher = threading.Thread(target=watch)
        watcher.start()
        if bulk:
            db.bulk_load((key, value_of(key)) for key in keys)
        else:
            data.put_each(db, keys, map(value_of, keys))
        done.set()
        watcher.join()
    with lsmkv.open(path, readonly=True) as db:
        kept = next(n for n, key in enumerate(reversed(keys)) if db.get(key) != value_of(key))
        stats = db.stats()
    return {
        "the folder at its largest, in caps": max(seen) / max_bytes,
        "the folder at the end, in caps": folder_bytes() / max_bytes,
        "the newest pairs with none missing, in caps": kept * PAIR_BYTES / max_bytes,
        "write amplification": stats.write_amplification,
        "runs": stats.read_amplification,
    }


def main():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.policies", description=__doc__.split("\n")[0]
    )
    parser.add_argument("--keys", type=int, default=200_000)
    parser.add_argument("--only", action="append", metavar="NAME", help="a column to run")
    parser.add_argument("--folder", help="where the stores go")
    arguments = parser.parse_args()

    def run(jobs):
        results = {}
        for title, job in jobs.items():
            if not arguments.only or title in arguments.only:
                with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
                    results[title] = [job(Path(folder))]
        if results:
            print(f"\n{report.table(results)}", flush=True)

    def policy(engine, style, path):
        return trade(engine(str(path), style), path, arguments.keys)

    print(report.versions())
    run({title: partial(policy, *column) for title, column in COLUMNS.items()})
    cap = arguments.keys * 20
    run({way: partial(capped, max_bytes=cap, bulk=way != "put") for way in ("put", "bulk_load")})


if __name__ == "__main__":
    main()
