"""`timeline`: a workload on the real engine, as a web page that plays it."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from lsmkv._text import printable
from lsmkv.cli.formats import FORMATS
from lsmkv.cli.pages import page_options, write_page
from lsmkv.cli.policies import Choice, policy_of, read_choices
from lsmkv.cli.terminal import progress
from lsmkv.cli.workload_file import read_workload
from lsmkv.pages.timeline import POLICIES, Recording, render_timeline
from lsmkv.pages.timeline.recording import record
from lsmkv.pages.timeline.workloads import BUILT_IN, MAX_WRITES, Workload, built_in
from lsmkv.version.settings import DEFAULTS, NO_LIMIT

USUAL_WRITES, USUAL_FLUSHES = 10_000, 100
MAX_FLUSHES = 1000  # the page holds a tree for each flush, and for each compaction after it


@click.command()
@click.option(
    "--workload",
    type=click.Choice(list(BUILT_IN), case_sensitive=False),
    help="A built-in workload.  [default: random]",
)
@click.option(
    "--writes",
    type=click.IntRange(10, MAX_WRITES),
    help=f"How many writes that makes.  [default: {USUAL_WRITES}]",
)
@click.option(
    "--policy",
    "policies",
    multiple=True,
    metavar="NAME|FILE",
    help=f"A compaction policy to show: {', '.join(POLICIES)}, or your file of the policy lab, "
    "whose code is run. Repeatable.  [default: the built-in ones]",
)
@click.option(
    "--memtable-bytes",
    type=click.IntRange(1, 1 << 30),
    help=f"[default: what gives about {USUAL_FLUSHES} flushes]",
)
@click.option(
    "--blob-bytes",
    type=click.IntRange(0, NO_LIMIT),
    default=DEFAULTS.blob_bytes,
    show_default=True,
    help="Values of this size or more are kept outside the tables. With 0, none are.",
)
@click.option("--file", metavar="FILE", help="Your own workload, with a write in each row.")
@click.option("--key", multiple=True, metavar="COLUMN", help="As for load.")
@click.option("--format", type=click.Choice(FORMATS), help="As for load.")
@click.option("--encoding", help="As for load.")
@click.option("--no-quoting", is_flag=True, help="As for load.")
@click.option("--delete-if", metavar="COLUMN=TEXT", help="The rows of FILE that are deletes.")
@click.option(
    "--keep",
    metavar="FOLDER",
    type=click.Path(file_okay=False, path_type=Path),
    help="Leave the stores in this new folder, one for each policy.",
)
@page_options("timeline.html")
def timeline(
    policies: tuple[str, ...],
    memtable_bytes: int | None,
    blob_bytes: int,
    keep: Path | None,
    output: Path,
    launch: bool,
    **choice: Any,
) -> None:
    """Run a workload on real stores, and write a page that plays their flushes and compactions.

    The policies are shown side by side. FILE is any file that load reads, or - for standard
    input. The page needs no network, and holds some of the workload's keys.
    """
    if keep and keep.exists() and any(keep.iterdir()):
        raise ValueError(f"{keep} is not empty: --keep needs a new folder")
    choices = read_choices(policies)
    for file in (each.student.path for each in choices if each.student):
        if output.exists() and output.samefile(file):
            raise ValueError(f"{output} is the policy: write the page somewhere else")
    workload = _chosen_workload(output, **choice)
    memtable_bytes = _memtable_size(workload, memtable_bytes)
    sizes = {"memtable_bytes": memtable_bytes, "blob_bytes": blob_bytes}
    with nullcontext(keep) if keep else tempfile.TemporaryDirectory(prefix="lsmkv-") as folder:
        recordings = list(_record_each(workload, choices, Path(folder), sizes))
    write_page(render_timeline(workload, recordings, memtable_bytes), output, launch)


def _chosen_workload(
    output: Path, workload: str | None, writes: int | None, file: str | None, **reading: Any
) -> Workload:
    if file is None:
        if given := [name for name, value in reading.items() if value]:
            raise click.UsageError(f"--{given[0].replace('_', '-')} needs --file")
        return built_in(workload or "random", writes or USUAL_WRITES)
    if workload or writes:
        raise click.UsageError("--file is the workload, so it takes no --workload or --writes")
    if output.exists() and Path(file).exists() and output.samefile(file):
        raise ValueError(f"{output} is the workload: write the page somewhere else")
    return read_workload(file, **reading)


def _memtable_size(workload: Workload, given: int | None) -> int:
    memory = workload.memory_bytes()
    if given is None:
        return 1024 * math.ceil(memory / USUAL_FLUSHES / 1024)
    if min(memory / given, len(workload.writes)) > MAX_FLUSHES:
        raise ValueError(
            f"a page can play about {MAX_FLUSHES:,} flushes: "
            f"for this workload, --memtable-bytes must be {math.ceil(memory / MAX_FLUSHES)} or more"
        )
    return given


def _record_each(
    workload: Workload, choices: list[Choice], folder: Path, sizes: dict[str, int]
) -> Iterator[Recording]:
    for each in choices:
        label = printable(each.name)
        with progress(workload.writes, label, unit="writes") as writes, policy_of(each) as policy:
            moments = record(writes, folder / each.name, policy, **sizes)
        yield Recording(each.name, each.about, moments)
