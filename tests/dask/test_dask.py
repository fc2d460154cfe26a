"""`lsmkv.dask`: first in this process, then on a cluster of worker processes with an S3 server."""

import ast
import gc
import inspect
import os
import pickle
import random
import shutil
import signal
import subprocess
import sys
from fractions import Fraction

import pytest
from s3server import BUCKET, SECRET, dask_cluster, storage_options

import lsmkv
from lsmkv.codec.keys import encode_key

pytest.importorskip("distributed", reason="needs Dask: pip install '.[dask]'")

import dask
import dask.bag

from lsmkv.dask import _building, _reading, build, read


def mixed_pairs(count):
    """Keys of every type. Many repeat, and one is a third of them all."""
    rng = random.Random(3)
    kinds = [
        int,
        str,
        lambda n: b"%d" % n,
        lambda n: ("user", n),
        lambda n: -n,
        *[lambda _: ""] * 2,
    ]
    return [(rng.choice(kinds)(rng.randrange(count // 5)), place) for place in range(count)]


def in_key_order(pairs):
    return sorted(dict(pairs).items(), key=lambda pair: encode_key(pair[0]))


def contents(path, **options):
    with lsmkv.open(path, readonly=True, **options) as db:
        return list(db.items())


def table_sizes(folder):
    return [table.stat().st_size for table in folder.glob("*.sst")]


@pytest.fixture
def here():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def out(memory_path, here):
    return memory_path / "built"


@pytest.mark.parametrize("partitions", [1, 7, 40])
def test_the_last_of_equal_keys_wins_in_any_partitioning(out, partitions, monkeypatch):
    monkeypatch.setattr(_building, "CHUNK_BYTES", 10_000)
    pairs = mixed_pairs(4000)
    bag = dask.bag.from_sequence(pairs, npartitions=partitions)
    assert build(bag, out, memtable_bytes=12_000) == len(pairs)
    assert contents(out) == in_key_order(pairs)
    assert len(table_sizes(out)) > 3
    assert lsmkv.verify(out).ok


def test_skewed_keys_and_values_give_tables_of_like_size(out):
    rng = random.Random(1)
    pairs = [(int(rng.paretovariate(0.2)) * 10**4 + i, b"") for i in range(8000)]
    pairs += [(f"large {i}", bytes(1000)) for i in range(400)]
    rng.shuffle(pairs)
    build(dask.bag.from_sequence(pairs, npartitions=8), out, memtable_bytes=100_000)
    sizes = table_sizes(out)
    assert len(sizes) > 8
    assert max(sizes) < 2 * min(sizes)


def test_a_built_store_keeps_its_options_and_can_be_written(out):
    bag = dask.bag.range(500, 3).map(lambda n: [n, Fraction(n, 7)])
    build(bag, out, bits_per_key=16, compression="lz4", serializer=pickle)
    with lsmkv.open(out, serializer=pickle) as db:
        db[500] = Fraction(500, 7)
        db.compact()
        assert db.stats().levels[-1].bits_per_key == pytest.approx(16, abs=0.1)
    assert read(out, serializer=pickle).compute() == [(n, Fraction(n, 7)) for n in range(501)]


@pytest.mark.parametrize("kept", [0, 1])
def test_empty_partitions_and_empty_bags_are_built(out, kept):
    bag = dask.bag.range(40, 4).filter(lambda n: n < kept).map(lambda n: (n, n))
    assert build(bag, out) == kept
    assert contents(out) == read(out).compute() == [(0, 0)] * kept


def test_the_bag_is_computed_once(out):
    calls = []
    build(dask.bag.range(100, 4).map(lambda n: (n, calls.append(n))), out)
    assert sorted(calls) == list(range(100))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ((1j, "x"), "not complex"),
        ((1, object()), "type object"),
        ({"id": 1, "name": "x"}, "not a dict"),
        ("ab", "not a str"),
        ((1, 2, 3), "not a tuple of 3"),
    ],
)
def test_a_failed_build_leaves_no_store_and_can_be_run_again(out, bad, message):
    with pytest.raises(TypeError, match=message):
        build(dask.bag.from_sequence([(1, 1), bad], npartitions=2), out)
    for readonly in (True, False):
        with pytest.raises(lsmkv.FormatError, match="UNFINISHED"):
            lsmkv.open(out, readonly=readonly)
    build(dask.bag.from_sequence([(1, 1)]), out)
    assert contents(out) == [(1, 1)]


def test_wrong_arguments_are_refused_before_anything_is_written(out):
    with pytest.raises(TypeError, match="Dask bag"):
        build([(1, 1)], out)
    with pytest.raises(ValueError, match="compression"):
        build(dask.bag.from_sequence([(1, 1)]), out, compression="gzip")
    with pytest.raises(FileNotFoundError):
        read(out)
    assert not out.exists()


def test_a_store_is_not_built_over(out):
    build(dask.bag.from_sequence([(1, 1)]), out)
    with pytest.raises(FileExistsError, match="already holds a store"):
        build(dask.bag.from_sequence([(2, 2)]), out)
    assert contents(out) == [(1, 1)]


def test_a_task_that_runs_twice_does_no_harm(out, monkeypatch):
    write = _building.write_range
    monkeypatch.setattr(_building, "write_range", lambda *given: [write(*given), write(*given)][0])
    pairs = mixed_pairs(2000)
    build(dask.bag.from_sequence(pairs, npartitions=3), out, memtable_bytes=8000)
    assert contents(out) == in_key_order(pairs)
    assert len(table_sizes(out)) == lsmkv.verify(out).tables


def test_a_table_that_the_client_cannot_see_fails_the_build(out, monkeypatch):
    write = _building.write_range

    def elsewhere(_, *rest):
        return write(lsmkv.location.open_folder(out.parent), *rest)

    monkeypatch.setattr(_building, "write_range", elsewhere)
    with pytest.raises(OSError, match="do all workers share"):
        build(dask.bag.from_sequence([(1, 1)]), out)
    assert not (out / "MANIFEST").exists()


@pytest.fixture
def deep(open_in_memory, here, monkeypatch):
    """A store with many runs, deletes of both kinds and a log, to be read in many partitions."""
    monkeypatch.setattr(_reading, "PARTITION_BYTES", 20_000)
    db = open_in_memory(memtable_bytes=11_000)
    for key, place in mixed_pairs(5000):
        db.put(key, place, ttl=0 if place % 13 == 0 else None)
        if place % 9 == 0:
            db.delete(place // 5)
        if place % 1000 == 995:
            db.delete_range(start=place // 6, stop=place // 6 + 50)
    db.flush()
    db.update(dict.fromkeys(range(0, 1000, 40), "newer"))
    db.flush()
    db.update(dict.fromkeys(range(0, 1000, 60), "newest"))
    db.delete_range(start=100, stop=400)
    db[200] = "back"
    db.delete(600)
    assert db.stats().memtable_entries
    assert db.stats().read_amplification > 1
    return db


def test_read_gives_what_a_scan_gives(deep, memory_path):
    assert read(memory_path / "db").npartitions > 10
    for bounds in [
        {},
        {"start": 100, "stop": 900},
        {"start": "5"},
        {"prefix": ("user",)},
        {"prefix": "1", "stop": "15"},
        {"start": 9, "stop": 3},
        {"prefix": "absent"},
    ]:
        assert read(memory_path / "db", **bounds).compute() == list(deep.scan(**bounds))


def test_one_large_table_is_read_in_even_partitions(out, monkeypatch):
    monkeypatch.setattr(_reading, "PARTITION_BYTES", 200_000)
    build(dask.bag.range(10_000, 1).map(lambda n: (n, n)), out)
    assert len(table_sizes(out)) == 1
    sizes = read(out).map_partitions(lambda pairs: [len(pairs)]).compute()
    assert sum(sizes) == 10_000
    assert len(sizes) > 5
    assert max(sizes) < 1.5 * min(sizes)


def test_read_keeps_to_one_state_or_says_that_it_is_gone(deep, memory_path):
    deep.compact()
    deep["only in the log"] = 1
    bag, then = read(memory_path / "db"), list(deep.items())
    deep["only in the log"] = 2
    deep.flush()
    assert bag.compute() == then
    deep.compact()
    with pytest.raises(lsmkv.Error, match="that state is gone"):
        bag.compute()


def test_a_store_made_anew_under_the_same_names_is_another_state(out):
    def make(value):
        shutil.rmtree(out, ignore_errors=True)
        with lsmkv.open(out) as db:
            db["key"] = value

    make(1)
    bag = read(out)
    make(2)
    with pytest.raises(lsmkv.Error, match="that state is gone"):
        bag.compute()


def test_a_lost_table_is_damage_and_no_change_of_state(out):
    build(dask.bag.from_sequence([(1, 1)]), out)
    bag = read(out)
    next(out.glob("*.sst")).unlink()
    with pytest.raises(lsmkv.CorruptionError, match="missing"):
        bag.compute()
    gc.collect()  # the error is in a cycle, and on Windows its frames keep the folder from going


def test_the_extras_are_imported_only_when_used_and_named_when_missing():
    program = """if True:
        import sys, lsmkv
        assert not {"dask", "fsspec"} & set(sys.modules)
        sys.modules["dask"] = None
        import lsmkv.dask"""
    failed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install 'lsmkv[dask]'" in failed.stderr.splitlines()[-1]


@pytest.fixture(scope="module")
def cluster(s3_port):
    """A client, and the options for an S3 server that its workers can reach."""
    with dask_cluster(workers=2) as client:
        yield client, storage_options(s3_port)


def test_a_cluster_builds_into_s3_and_reads_back(cluster):
    (_, options), pairs, url = cluster, mixed_pairs(6000), f"s3://{BUCKET}/built"
    bag = dask.bag.from_sequence(pairs, npartitions=4)
    assert build(bag, url, memtable_bytes=30_000, storage_options=options) == len(pairs)
    assert lsmkv.verify(url, storage_options=options).ok
    back = read(url, storage_options=options)
    assert back.compute() == in_key_order(pairs)
    assert SECRET not in repr(dict(back.dask))


def test_no_value_comes_from_a_cluster_to_the_client(cluster, tmp_path, monkeypatch):
    (client, _), gathered = cluster, []
    gather = client.gather

    def noting(*arguments, **named):
        gathered.append(gather(*arguments, **named))
        return gathered[-1]

    monkeypatch.setattr(client, "gather", noting)
    build(dask.bag.range(20_000, 2).map(lambda n: (n, "payload" * 9)), tmp_path / "built")
    assert gathered
    assert b"payload" not in pickle.dumps(gathered)
    assert len(pickle.dumps(gathered)) < 5000


def test_a_build_that_is_run_again_on_a_cluster_does_not_get_the_old_failure(cluster, tmp_path):
    source, out = tmp_path / "source", tmp_path / "built"
    bag = dask.bag.range(1, 1).map(lambda n: (n, source.read_text()))
    with pytest.raises(FileNotFoundError) as kept:  # as a notebook keeps it, with its futures
        build(bag, out)
    source.write_text("there now")
    build(bag, out)
    assert contents(out) == [(0, "there now")]
    assert "source" in str(kept.value)


def test_a_cluster_worker_killed_while_it_writes_changes_nothing(cluster, tmp_path, monkeypatch):
    (_, options), pairs, url = cluster, mixed_pairs(6000), f"s3://{BUCKET}/survived"
    write, grave = _building.write_range, tmp_path / "killed"

    def write_and_die_once(*arguments):
        tables = write(*arguments)
        if tables and not grave.exists():
            grave.write_text(tables[0].name)
            os.kill(os.getpid(), signal.SIGKILL)
        return tables

    monkeypatch.setattr(_building, "write_range", write_and_die_once)
    bag = dask.bag.from_sequence(pairs, npartitions=4)
    assert build(bag, url, memtable_bytes=30_000, storage_options=options) == len(pairs)
    assert contents(url, storage_options=options) == in_key_order(pairs)
    names = lsmkv.location.open_folder(url, storage_options=options).names()
    assert grave.read_text() not in names
    assert len(names) == lsmkv.verify(url, storage_options=options).tables + 2


@pytest.mark.parametrize("partitions", [1, 11])
def test_a_shuffle_in_several_rounds_gives_each_task_one_range(out, monkeypatch, partitions):
    monkeypatch.setattr(_building, "FAN_OUT", 3)
    write, ranges = _building.write_range, []

    def noting(*given):
        ranges.append({number for number, _, _ in given[-1]})
        return write(*given)

    monkeypatch.setattr(_building, "write_range", noting)
    pairs = mixed_pairs(4000)
    build(dask.bag.from_sequence(pairs, npartitions=partitions), out, memtable_bytes=4096)
    assert contents(out) == in_key_order(pairs)
    assert len(ranges) > 3 * 3
    assert sorted(map(list, ranges)) == [[number] for number in range(len(ranges))]


def test_only_what_dask_documents_is_imported():
    public = {"dask.bag.Bag", "dask.delayed.delayed", "dask.delayed.Delayed"}
    for module in _building, _reading:
        for node in ast.walk(ast.parse(inspect.getsource(module))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("dask"):
                assert {f"{node.module}.{alias.name}" for alias in node.names} <= public


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_large_values_are_built_outside_the_tables_and_read_back(out, compression, monkeypatch):
    rng = random.Random(1)
    pairs = [(n % 150, rng.randbytes(rng.choice([9, 2047, 2048, 9000]))) for n in range(200)]
    build(dask.bag.from_sequence(pairs, 3), out, compression=compression, memtable_bytes=200_000)
    assert list(out.glob("*.blob")) and lsmkv.verify(out).problems == []
    assert contents(out) == in_key_order(pairs)
    monkeypatch.setattr(_reading, "PARTITION_BYTES", 50_000)
    with lsmkv.open(out, background=False) as db:
        db.update({"only in the log": rng.randbytes(5000)})
        for key in range(20):
            db.touch(key, ttl=1e6)
        for path in out, out.as_uri():
            bag = read(path)
            assert bag.npartitions > 5 and bag.compute() == list(db.items())
