"""Filters beside their peers, and measured error rates beside the formula.

python -m benchmarks.filters [speed] [rates] [plot] [memory]
"""

import argparse
import gc
import platform
import time
import tracemalloc
from collections.abc import Callable, Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import lsmkv
from lsmkv.filters import BloomFilter, CountingBloomFilter, CuckooFilter, ScalableBloomFilter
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


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    for cells in header, ["---"] + ["---:"] * (len(header) - 1), *rows:
        print("|", " | ".join(cells), "|")
    print()


def main() -> None:
    parts = {part.__name__: part for part in (speed, rates, plot, memory)}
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
