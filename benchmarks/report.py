"""Results as Markdown tables and as charts.

`rounds[column]` is a list with a dict of figures for each round. A figure whose name ends in one
of the `UNITS`, such as "single put (ns)", is shown in the multiple of that unit that fits it.
"""

import os
import platform
import sqlite3
import statistics
from importlib.metadata import version

PACKAGES = ("plyvel", "rocksdict", "lmdb", "diskcache", "sqlitedict")
UNITS = {
    " (ns)": ("ns", "µs", "ms", "s"),
    " (bytes)": ("bytes", "KB", "MB", "GB"),
    " (a second)": ("a second", "thousands a second", "millions a second"),
}


def versions():
    machine = f"Python {platform.python_version()}, {platform.system()}, {os.cpu_count()} cores"
    peers = [f"{name} {version(name)}" for name in PACKAGES]
    return ", ".join([machine, *peers, f"SQLite {sqlite3.sqlite_version}"])


def number(value):
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def fitting_unit(figure, value):
    """The label of a figure, and what to divide by so that `value` lies from 1 to 1,000."""
    for ending, units in UNITS.items():
        if figure.endswith(ending):
            power = sum(value >= 1000**power for power in range(1, len(units)))
            return f"{figure.removesuffix(ending)} ({units[power]})", 1000**power
    return figure, 1


def ratio(value):
    return f"{value:.2f}" if 0.01 <= value < 10 else number(value)


def cell(theirs, ours, scale, spread):
    """A median, its ratio to our median, and the least and greatest ratio within one round."""
    if not theirs:
        return ""
    median = statistics.median(theirs)
    if theirs is ours or not all(ours):
        return number(median / scale)
    note = ratio(median / statistics.median(ours))
    ratios = [their / our for their, our in zip(theirs, ours, strict=False)]
    if spread and ratio(min(ratios)) != ratio(max(ratios)):
        note = f"**{note}**, {ratio(min(ratios))}\N{EN DASH}{ratio(max(ratios))}"
    return f"{number(median / scale)} ({note})"


def table(rounds, spread=True):
    """A row for each figure of the first column, to which the other columns are compared."""
    lines = [["", *rounds], ["---", *["--:"] * len(rounds)]]
    for figure in next(iter(rounds.values()))[0]:
        row = [[run[figure] for run in runs if figure in run] for runs in rounds.values()]
        label, scale = fitting_unit(figure, statistics.median(row[0]))
        lines.append([label, *(cell(values, row[0], scale, spread) for values in row)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def chart(rounds, title, path):
    """One small bar chart for each of six timed jobs."""
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "lsmkv", "font.size": 9})
    names = list(rounds)
    jobs = [job for job in rounds[names[0]][0] if job.endswith("(ns)") and "open" not in job][:6]
    figure = Figure(figsize=(9, 1.6 + 0.45 * len(names)), layout="constrained", facecolor="white")
    figure.suptitle(f"{title}: the time of an operation (shorter is faster)")
    for axes, job in zip(figure.subplots(2, 3, sharey=True).flat, jobs, strict=True):
        medians = [statistics.median(run[job] for run in rounds[name]) for name in names]
        label, scale = fitting_unit(job, medians[0])
        times = [median / scale for median in medians]
        colours = ["#1f6feb" if name.startswith("lsmkv") else "#afb8c1" for name in names]
        axes.bar_label(axes.barh(names, times, color=colours), list(map(number, times)), padding=2)
        axes.set(title=label, xlim=(0, max(times) * 1.3), xticks=[], ylim=(len(names) - 0.4, -0.6))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
