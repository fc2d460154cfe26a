"""Each benchmark still runs. It runs small, and its times are ignored."""

import subprocess
import sys
from pathlib import Path

import pytest
from s3server import why_no_server

import lsmkv

ROOT = Path(__file__).parents[2]
EACH_SUITE = """
import tempfile
from benchmarks import data, jobs, scale, threads
from benchmarks.__main__ import ENGINES, SUITES
jobs.READS, jobs.SEEKS, scale.SEEKS, threads.SECONDS, data.REST_SECONDS = 1000, 100, 100, 0.1, 0.1
for name, (job, columns) in SUITES.items():
    _, engine, share, options = columns[0]
    with tempfile.TemporaryDirectory() as folder:
        assert job(ENGINES[engine], folder, max(int(8000 * share), 100), **options), name
"""
# A module, the sizes that it is given, its arguments, and a row from each table that it prints.
PROGRAMS = [
    (
        "shared",
        "KEYS, m.SECONDS_OF_JOINING, m.SECONDS_OF_WRITING = 1000, 0.3, [0.1]",
        "--rounds 1 --seconds 0.05",
        ["incr of one key", "unshared", "Open and one get", "Private MiB"],
    ),
    ("policies", "", "--keys 3000", ["space amplification", "in caps"]),
    ("web", "", "--visits 2 --rounds 1", ["lsmkv", "diskcache", "no store"]),
    (
        "filters",
        "PLOT = m.Path(sys.argv[0], 'plot.svg')",
        "--items 5000 --rounds 1",
        ["bulk add", "drew", "measured rate", "1,000 misses", "1,000 scans"],
    ),
    (
        "cluster",
        "PARTITION_PAIRS, m.LOOKUPS = 2000, 20",
        "time --millions 0.004 --rounds 1",
        ["two workers", "absent"],
    ),
    (
        "cluster",
        "PARTITION_PAIRS, m.LOOKUPS = 2000, 20",
        "check --millions 0.004",
        ["the same pairs"],
    ),
]

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        sys.platform != "linux" or not lsmkv.compiled, reason="needs Linux and the kernels"
    ),
]


def run(*arguments):
    done = subprocess.run([sys.executable, "-c", *arguments], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def test_each_suite_runs_on_lsmkv():
    run(EACH_SUITE)


@pytest.mark.parametrize(("name", "sizes", "arguments", "rows"), PROGRAMS)
def test_each_program_prints_its_tables(tmp_path, name, sizes, arguments, rows):
    pytest.importorskip("rocksdict", reason="needs the extra `bench`")
    if name == "cluster" and (reason := why_no_server()):
        pytest.skip(reason)
    script = (
        f"import sys, benchmarks.{name} as m\ndel sys.argv[0]\n{sizes and 'm.' + sizes}\nm.main()"
    )
    output = run(script, tmp_path, *arguments.split())
    assert [row for row in rows if row not in output] == []
