"""Filters beside their peers, and measured error rates beside the formula.

python -m benchmarks.filters [speed] [rates] [plot] [memory] [fuse] [tables] [prefixes]
"""

import argparse
import gc
import platform
import random
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import lsmkv
from lsmkv.filters import (
    BloomFilter,
    CountingBloomFilter,
    CuckooFilter,
    FuseFilter,
    ScalableBloomFilter,
)
from lsmkv.filters.probe import best_hashes, error_rate

PLOT = Path(__file__).parent.parent / "docs" / "images" / "filter-error-rate.svg"
RATE = 0.01
OURS = "lsmkv `BloomFilter`"
COLUMNS = ("add", "present", "absent", "bulk add", "bulk present", "bulk absent")


class Contender(NamedTuple):
    name: str
    saves: bool
    create: Callable[[], Any]
    bits: Callable[[Any], int]


def contenders(count: int) -> list[Contender]:
    import abloom
    import mmh3
    import pybloom_live
    import rbloom

    def stable_hash(item: str, murmur3: Any = mmh3.hash128) -> int:
        # rbloom saves only with a hash function of the caller's. Its README shows SHA-256 of a
        # pickle; this one is several times faster.
        return murmur3(item, 0, True, True)

    def ours(name: str, create: Callable[[], Any]) -> Contender:
        return Contender(name, True, create, lambda made: 8 * made.nbytes)

    return [
        ours(OURS, lambda: BloomFilter(count, RATE)),
        Contender("abloom", False, lambda: abloom.BloomFilter(count, RATE), lambda f: f.bit_count),
        Contender(
            "abloom, serializable",
            True,
            lambda: abloom.BloomFilter(count, RATE, serializable=True),
            lambda f: f.bit_count,
        ),
        Contender("rbloom", False, lambda: rbloom.Bloom(count, RATE), lambda f: f.size_in_bits),
        Contender(
            "rbloom, stable hash",
            True,
            lambda: rbloom.Bloom(count, RATE, stable_hash),
            lambda f: f.size_in_bits,
        ),
        Contender(
            "pybloom-live",
            True,
            lambda: pybloom_live.BloomFilter(count, RATE),
            lambda f: f.num_bits,
        ),
        ours("lsmkv `ScalableBloomFilter`", lambda: ScalableBloomFilter(RATE)),
        ours("lsmkv `CountingBloomFilter`", lambda: CountingBloomFilter(count, RATE)),
        ours("lsmkv `CuckooFilter`", lambda: CuckooFilter(count, RATE)),
    ]


def names(start: int, count: int) -> list[str]:
    """Distinct strings of 16 characters."""
    return [f"user:{number:011}" for number in range(start, start + count)]


def add_each(target: Any, items: list[str]) -> None:
    for item in items:
        target.add(item)


def ask_each(target: Any, items: list[str]) -> None:
    for item in items:
        item in target  # noqa: B015


def add_all(target: Any, items: list[str]) -> None:
    if hasattr(target, "update"):
        target.update(items)
    else:
        add_each(target, items)


def ask_all(target: Any, items: list[str]) -> list[bool]:
    if hasattr(target, "contains_many"):
        return target.contains_many(items)
    return [item in target for item in items]


def nanoseconds(operation: Callable[..., Any], target: Any, items: list[str]) -> float:
    # The interpreter tunes a loop to the types it meets, so each contender gets its own copy.
    fresh = type(operation)(operation.__code__.replace(), globals())
    start = time.perf_counter_ns()
    fresh(target, items)
    return (time.perf_counter_ns() - start) / len(items)


def one_round(contender: Contender, present: list[str], absent: list[str]) -> list[float]:
    singly, bulk = contender.create(), contender.create()
    return [
        nanoseconds(add_each, singly, present),
        nanoseconds(ask_each, singly, present),
        nanoseconds(ask_each, singly, absent),
        nanoseconds(add_all, bulk, present),
        nanoseconds(ask_all, bulk, present),
        nanoseconds(ask_all, bulk, absent),
    ]


def speed(count: int, rounds: int) -> None:
    """Nanoseconds an item, loop included: the best of several rounds, taken in turns."""
    present, absent = names(0, count), names(count, count)
    for item in present + absent:
        hash(item)  # a str keeps its hash, which is the best case for the peers that use it
    field = contenders(count)
    best = {contender.name: [float("inf")] * len(COLUMNS) for contender in field}
    gc.disable()
    for turn in range(rounds):
        for contender in field:
            if turn < 2 or max(best[contender.name]) < 1000:  # the slowest take seconds a round
                times = one_round(contender, present, absent)
                best[contender.name] = list(map(min, best[contender.name], times))
    gc.enable()

    rows = []
    for name, saves, create, bits in field:
        filled = create()
        add_all(filled, present)
        assert all(ask_all(filled, present)), f"{name} lost an item"
        size, rate = bits(filled) / count, sum(ask_all(filled, absent)) / count
        times = [f"{each:,.0f}" for each in best[name]]
        rows.append([name, "yes" if saves else "no", *times, f"{size:.1f}", f"{rate:.2%}"])
    print_table(["ns an item", "saves", *COLUMNS, "bits an item", "measured rate"], rows)
    print_table(
        [f"time as a multiple of {OURS}", *COLUMNS],
        (
            [name, *(f"{theirs / own:.2f}" for theirs, own in zip(times, best[OURS], strict=True))]
            for name, times in best.items()
            if not name.startswith("lsmkv")
        ),
    )
    print(", ".join(f"{peer} {version(peer)}" for peer in ("abloom", "rbloom", "pybloom-live")))


def measured_rate(bits_per_key: int, hashes: int, present: list[str], absent: list[str]) -> float:
    bloom = BloomFilter.with_size(bits=bits_per_key * len(present), hashes=hashes)
    bloom.update(present)
    return sum(bloom.contains_many(absent)) / len(absent)


def rates(count: int, rounds: int) -> None:
    present, absent = names(0, count), names(count, count)
    rows = []
    for bits in 5, 10, 15, 20:
        hashes = best_hashes(bits)
        predicted, measured = (
            error_rate(bits, hashes, 1),
            measured_rate(bits, hashes, present, absent),
        )
        rows.append([str(bits), str(hashes), f"{predicted:.4%}", f"{measured:.4%}"])
    print_table(["bits per key", "hashes", "predicted", "measured"], rows)


def plot(count: int, rounds: int) -> None:
    """Draw the formula as lines and the measurements as dots."""
    import matplotlib
    from matplotlib.figure import Figure

    present, absent = names(0, count), names(count, count)
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    by_bits, by_hashes = figure.subplots(1, 2, sharey=True)

    def draw(axes: Any, xs: range, shapes: list[tuple[int, int]], label: str) -> None:
        (line,) = axes.plot(xs, [error_rate(*shape, 1) for shape in shapes], label=label)
        measured = [measured_rate(*shape, present, absent) for shape in shapes]
        axes.plot(xs, measured, "o", color=line.get_color(), markersize=4)

    sizes, hash_counts = range(2, 21), range(1, 17)
    draw(by_bits, sizes, [(bits, 1) for bits in sizes], "1 hash")
    draw(by_bits, sizes, [(bits, 3) for bits in sizes], "3 hashes")
    draw(by_bits, sizes, [(bits, best_hashes(bits)) for bits in sizes], "the best number")
    for bits in 5, 10, 15:
        draw(by_hashes, hash_counts, [(bits, k) for k in hash_counts], f"{bits} bits per key")
    by_bits.set(xlabel="bits per key", xticks=sizes[::2], ylabel="false positives", yscale="log")
    by_bits.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    by_hashes.set(xlabel="hashes", xticks=hash_counts)
    for axes in by_bits, by_hashes:
        axes.grid(alpha=0.3)
        axes.legend(loc="lower left", frameon=False)
    figure.suptitle(f"Predicted (lines) and measured over {count:,} absent items (dots)")
    PLOT.parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context({"svg.hashsalt": "lsmkv"}):  # the same file from the same figures
        figure.savefig(PLOT, metadata={"Date": None, "Creator": None})
    print(f"drew {PLOT.name}\n")


def memory(count: int, rounds: int) -> None:
    """What a stream of URLs leaves allocated, in a set and in a scalable filter."""

    def retained(create: Callable[[], Any], length: int) -> int:
        tracemalloc.start()
        seen = create()
        seen.update(f"https://example.org/page/{number}" for number in range(length))
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return size

    rows = []
    for length in count // 100, count // 10, count:
        exact, filtered = retained(set, length), retained(ScalableBloomFilter, length)
        rows.append([f"{length:,}", f"{exact:,}", f"{filtered:,}", f"{exact / filtered:.0f}"])
    print_table(["URLs", "`set`, bytes", "`ScalableBloomFilter`, bytes", "ratio"], rows)


def fuse(count: int, rounds: int) -> None:
    """The fuse filter beside a Bloom filter of the same error rate."""
    present, absent, rate = names(0, count), names(count, count), 2**-8

    def bloom_of(items: list[str]) -> BloomFilter:
        made = BloomFilter(count, rate)
        made.update(items)
        return made

    rows = []
    for build in bloom_of, lambda items: FuseFilter(items, rate):
        made, times = build(present), []
        for _ in range(rounds):
            start = time.perf_counter_ns()
            build(present)
            built = (time.perf_counter_ns() - start) / count
            times.append([built, *(nanoseconds(ask_each, made, x) for x in (present, absent))])
        best = [f"{min(column):,.0f}" for column in zip(*times, strict=True)]
        size, measured = 8 * made.nbytes / count, sum(made.contains_many(absent)) / count
        rows.append([f"`{type(made).__name__}`", *best, f"{size:.1f}", f"{measured:.2%}"])
    print_table(["ns an item", "build", "present", "absent", "bits an item", "measured rate"], rows)


def fill(db: Any, keys: list[bytes]) -> None:
    for first in range(0, len(keys), 100):
        db.update(dict.fromkeys(keys[first : first + 100], bytes(100)))
    db.flush()


def put_time(keys: list[bytes], options: dict[str, Any]) -> float:
    """The ns a key with the default memtable. A tiny one would hide the filter's cost."""
    times = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder, lsmkv.open(folder, **options) as db:
            times.append(nanoseconds(fill, db, keys))
    return statistics.median(times)


@contextmanager
def deep_stores(keys: list[bytes], choices: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """For each set of options, a store of `keys` with at least four levels, and its `put_time`."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        stores = {}
        for number, (name, options) in enumerate(choices.items()):
            path, memtable_bytes = Path(folder, str(number)), len(keys) // 5
            db = lsmkv.open(path, memtable_bytes=memtable_bytes, background=False, **options)
            fill(stack.enter_context(db), keys)
            stores[name] = db, put_time(keys, options)
            levels = [level.level for level in db.stats().levels if level.tables]
            assert len(levels) >= 4, f"only the levels {levels} are in use"
        print(f"{db.stats().read_amplification} runs, in the levels {levels}\n")
        yield stores


def in_turns(stores: dict[str, Any], job: Callable[..., Any], items: list[Any], rounds: int) -> Any:
    """The median ns an item, by the store's name."""
    times = [[nanoseconds(job, db, items) for db, _ in stores.values()] for _ in range(rounds)]
    return dict(zip(stores, map(statistics.median, zip(*times, strict=True)), strict=True))


def tables(count: int, rounds: int) -> None:
    """What absent keys cost in a deep tree, under each kind of filter at 10 bits a key."""
    dice = random.Random(1)
    present, absent = ([dice.randbytes(16) for _ in range(count)] for _ in range(2))
    with deep_stores(present, {kind: {"filter": kind} for kind in ("bloom", "fuse")}) as stores:
        misses, figures = in_turns(stores, ask_each, absent, rounds), {}
        for name, (db, put) in stores.items():
            stats = db.stats()
            bits = sum(8 * level.filter_bytes for level in stats.levels) / count
            figures[name] = 1000 * stats.block_reads / (count * rounds), misses[name], bits, put
            assert all(key in db for key in present)
    print_ratios(
        ["block reads for 1,000 misses", "get, absent", "filter bits a key", "put"], figures
    )


def scan_each(db: Any, wanted: list[bytes]) -> None:
    for prefix in wanted:
        list(db.scan(prefix=prefix))


def prefixes(count: int, rounds: int) -> None:
    """Scans under 8-byte prefixes in a deep tree. A prefix that is there has ten keys."""
    dice = random.Random(1)
    present, absent = ([dice.randbytes(8) for _ in range(count // 10)] for _ in range(2))
    keys = [prefix + dice.randbytes(8) for prefix in present for _ in range(10)]
    dice.shuffle(keys)
    choices = {"no prefix filter": {}, "`prefix_filter=8`": {"prefix_filter": 8}}
    figures: dict[str, Any] = {name: [] for name in choices}
    with deep_stores(keys, choices) as stores:
        for wanted in absent[:10_000], present[:10_000]:
            before = {name: db.stats().scan_block_reads for name, (db, _) in stores.items()}
            times = in_turns(stores, scan_each, wanted, rounds)
            for name, (db, _) in stores.items():
                reads = db.stats().scan_block_reads - before[name]
                figures[name] += 1000 * reads / (len(wanted) * rounds), times[name]
        for name, (db, put) in stores.items():
            figures[name].append(put)
            assert all(len(list(db.scan(prefix=prefix))) == 10 for prefix in present[:10_000])
    rows = ["block reads for 1,000 scans, absent", "scan, absent"]
    print_ratios([*rows, *(row.replace("absent", "present") for row in rows), "put"], figures)


def print_ratios(names: list[str], figures: dict[str, Any]) -> None:
    """Two columns of figures, the second also as a multiple of the first."""

    def text(figure: float) -> str:
        return f"{float(f'{figure:.3g}'):,g}"

    rows = zip(names, *figures.values(), strict=True)
    print_table(["", *figures], ([n, text(a), f"{text(b)} ({b / a:.3f})"] for n, a, b in rows))


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    for cells in header, ["---"] + ["---:"] * (len(header) - 1), *rows:
        print("|", " | ".join(cells), "|")
    print()


def main() -> None:
    parts = {part.__name__: part for part in (speed, rates, plot, memory, fuse, tables, prefixes)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.filters")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all if left out")
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    if not set(options.parts) <= set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    if options.items < 100 or options.rounds < 1:
        parser.error("it takes at least 100 items and one round")
    build = "compiled" if lsmkv.compiled else "plain"
    print(f"Python {platform.python_version()}, {build} build, {options.items:,} items\n")
    for name in options.parts or parts:
        parts[name](options.items, options.rounds)


if __name__ == "__main__":
    main()
