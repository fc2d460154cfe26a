"""Imports point one way."""

import ast
import os
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import lsmkv

PACKAGE = Path(__file__).parent.parent / "lsmkv"
TOP_DOWN = ["cli", "labs", "django", "simulated"]
TOP_DOWN += ["dask", "pages", "store", "memoize", "waiting"]
TOP_DOWN += ["inspect", "maintenance", "sharing", "engine", "eviction"]
TOP_DOWN += ["compaction", "read", "version", "blobs", "wal", "memtable", "runs", "concurrency"]
TOP_DOWN += ["formatting", "table", "filters", "drawing", "codec", "location", "remote", "fs"]


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def modules_of(layer):
    return sorted([*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")])


@pytest.mark.parametrize("layer", TOP_DOWN[1:])
def test_no_layer_imports_one_above_it(layer):
    above = tuple(f"lsmkv.{name}." for name in TOP_DOWN[: TOP_DOWN.index(layer)])
    found = [(path.name, name) for path in modules_of(layer) for name in imports_of(path)]
    assert found
    assert [(file, name) for file, name in found if f"{name}.".startswith(above)] == []


def test_no_kernel_imports_inside_a_function():
    """A finalizer may make the first call as the interpreter exits, when imports fail."""
    sources = {path.name: path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.pxi")}
    assert "writer.pxi" in sources
    late = re.compile(r"^ +(from \S+ )?import ", re.MULTILINE)
    assert [name for name, source in sources.items() if late.search(source)] == []


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


def test_no_modules_import_each_other_in_a_circle():
    paths = {module_name(path): path for path in PACKAGE.rglob("*.py")}

    def module_of(name):
        return name if name in paths or name == "lsmkv._kernels" else name.rpartition(".")[0]

    graph = {
        name: {module_of(imported) for imported in imports_of(path)} & paths.keys() - {name}
        for name, path in paths.items()
    }
    assert "lsmkv.engine.writer" in graph["lsmkv.engine.parts"]
    TopologicalSorter(graph).prepare()  # raises, and names the circle


def test_the_first_route_through_the_source_stays_short():
    page = (PACKAGE.parent / "docs" / "architecture.md").read_text(encoding="utf-8")
    route = page.split("### The first route")[1].split("\n#")[0]
    files = set(re.findall(r"\]\(\.\./lsmkv/(\S+\.py)\)", route))
    assert {"store/store.py", "engine/writer.py", "engine/flush.py", "read/lookup.py"} <= files
    assert sum((PACKAGE / file).read_text(encoding="utf-8").count("\n") for file in files) < 1200


def test_a_short_program_loads_no_tool_and_no_slow_module_that_it_can_do_without(tmp_path):
    program = """if True:
        import sys, lsmkv
        for _ in "create", "reopen":
            with lsmkv.open(sys.argv[1]) as db:
                db["key"] = db.get("key", 0) + 1
        print(*sys.modules)"""
    path = os.pathsep.join([str(PACKAGE.parent), *sys.path])
    command = [sys.executable, "-S", "-c", program, tmp_path]  # -S, as .pth files import much
    loaded = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}, text=True)
    tools = ["inspect", "remote", "memoize", "cli", "maintenance.repair"]
    tools += ["engine.event", "filters.bloom", "sharing.member"]
    unwanted = {f"lsmkv.{name}" for name in tools} | {"click", "fsspec", "numpy", "tqdm"}
    unwanted |= {"asyncio", "dataclasses", "hashlib", "inspect", "json", "logging", "pathlib"}
    unwanted |= {"pickle", "shutil", "subprocess", "tempfile"}
    if lsmkv.compiled:
        unwanted.add("sortedcontainers")
    assert "lsmkv.engine.engine" in loaded.split()
    assert unwanted.intersection(loaded.split()) == set()
