"""The growth benchmark checks its own answers. Here it runs small, and its times are ignored."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EACH_CASE = """
import tempfile, pathlib
from benchmarks.growth import CASES
for name, (size, _, measure) in CASES.items():
    with tempfile.TemporaryDirectory() as folder:
        measure(pathlib.Path(folder), size // 10)
    print(name)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc")
def test_each_row_of_the_growth_table_can_be_measured():
    command = [sys.executable, "-c", EACH_CASE]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    page = (ROOT / "docs/benchmarks.md").read_text(encoding="utf-8")
    table = page.split("## Growth")[1].split("| --: |\n")[1].split("\n\n")[0]
    assert done.stdout.splitlines() == [row.split("|")[1].strip() for row in table.splitlines()]
