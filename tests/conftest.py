"""What many tests share: repeatable examples, stores that close themselves, and a clock."""

import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from s3server import s3_server, why_no_server
from systems import ON_WINDOWS

import lsmkv
from lsmkv.fs.host import system

pytest.register_assert_rewrite("reference")

# The same examples on every run. `pytest --hypothesis-profile=long` tries many new ones.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.register_profile(
    "long", settings.get_profile("seeded"), derandomize=False, max_examples=3000
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before tests are chosen by their marks
def pytest_collection_modifyitems(items):
    for item in items:
        if {"s3_port", "browser"} & set(item.fixturenames):  # each starts a large program
            item.add_marker(pytest.mark.slow)
        if ON_WINDOWS and (mark := item.get_closest_marker("posix")):
            item.add_marker(pytest.mark.skip(reason=f"Windows has no {mark.args[0]}"))


@pytest.fixture
def open_store(tmp_path):
    """`open_store(name="db", **options)` opens `tmp_path / name`, until the test ends."""
    with ExitStack() as stores:
        yield lambda name="db", **options: stores.enter_context(
            lsmkv.open(tmp_path / name, **options)
        )


@pytest.fixture
def db(open_store):
    """A new store that grows deep quickly, and does its jobs in the caller's thread."""
    return open_store(memtable_bytes=4096, background=False)


@pytest.fixture
def memory_path(tmp_path):
    """For tests that write thousands of tiny tables, and would mostly wait for a disk."""
    memory = os.path.abspath("/dev/shm")  # under Wine it needs its drive
    parent = memory if os.access(memory, os.W_OK) else tmp_path
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        yield Path(folder)


@pytest.fixture
def open_in_memory(memory_path):
    """`open_store` in `memory_path`, with the options of `db` unless others are given."""
    usual = {"memtable_bytes": 4096, "background": False}
    with ExitStack() as stores:
        yield lambda name="db", **options: stores.enter_context(
            lsmkv.open(memory_path / name, **usual | options)
        )


@pytest.fixture(scope="session")
def s3_port():
    """The port of an S3 server on loopback. It is slow to start, so all tests share one."""
    if reason := why_no_server():
        pytest.skip(reason)
    with s3_server() as port:
        yield port


class Clock:
    """A wall clock that moves only when it is told to."""

    now = 2_000_000_000.0

    def advance(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    """Stops `time.time()` at `clock.now`."""
    clock = Clock()
    monkeypatch.setattr(time, "time", lambda: clock.now)
    return clock


@pytest.fixture
def file_reads(monkeypatch):
    """The size of each read from a file, for stores that are opened with `mmap=False`."""
    sizes, read_at = [], system.read_at

    def counted(fd, size, at):
        data = read_at(fd, size, at)
        sizes.append(len(data))
        return data

    monkeypatch.setattr(system, "read_at", counted)
    return sizes
