"""Results as Markdown tables and as charts. `results[column][figure]` is a number."""

import os
import platform
import sqlite3
from importlib.metadata import version

PACKAGES = ("plyvel", "rocksdict", "lmdb", "diskcache", "sqlitedict")
NOT_CHARTED = ("amplification", "disk use", "open")


def versions():
    machine = f"Python {platform.python_version()}, {platform.system()}, {os.cpu_count()} cores"
    peers = [f"{name} {version(name)}" for name in PACKAGES]
    return ", ".join([machine, *peers, f"SQLite {sqlite3.sqlite_version}"])


def number(value):
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def table(results):
    """Each figure, and after the first column its ratio to that one's."""
    first, *others = results.values()
    lines = [["", *results], ["---", *["--:"] * len(results)]]
    for figure, ours in first.items():
        cells = [f"{number(other[figure])} ({other[figure] / ours:.2f})" for other in others]
        lines.append([figure, number(ours), *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def chart(results, title, path):
    """One small bar chart for each job."""
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "lsmkv", "font.size": 9})
    names = list(results)
    jobs = [job for job in results[names[0]] if not any(word in job for word in NOT_CHARTED)]
    figure = Figure(figsize=(9, 1.6 + 0.45 * len(names)), layout="constrained", facecolor="white")
    figure.suptitle(f"{title}: nanoseconds an operation (shorter is faster)")
    for axes, job in zip(figure.subplots(2, 3, sharey=True).flat, jobs, strict=True):
        times = [results[name][job] for name in names]
        colours = ["#1f6feb" if name.startswith("lsmkv") else "#afb8c1" for name in names]
        axes.bar_label(axes.barh(names, times, color=colours), list(map(number, times)), padding=2)
        axes.set(title=job, xlim=(0, max(times) * 1.3), xticks=[], ylim=(len(names) - 0.4, -0.6))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
