"""A merge that is cut in two gives the same store, whichever thread does the upper half."""

import errno
import random
import threading

import pytest

import lsmkv
from lsmkv.codec.keys import AFTER_ALL, BEFORE_ALL, decode_key
from lsmkv.compaction import job
from lsmkv.compaction.halves import Halves, middle_key
from lsmkv.compaction.planner import full_compaction
from lsmkv.runs.writer import no_progress


class Never:
    def choose(self, tree):
        return None


@pytest.fixture
def filled(open_store):
    """Overlapping runs with large values, deletes and range deletes, and what they hold."""
    db = open_store(compaction=Never(), background=False, blob_bytes=100)
    model, rng = {}, random.Random(1)
    for run in range(5):
        pairs = {key: rng.randbytes(9 if key % 50 else 150) for key in rng.sample(range(3000), 900)}
        db.update(pairs)
        start, stop = 1450 - 9 * run, 1550 + 9 * run  # across the middle
        db.delete_range(start=start, stop=stop)
        db[1500] = pairs[1500] = b"%d" % run
        model = {k: v for k, v in (model | pairs).items() if k == 1500 or not start <= k < stop}
        db.flush()
    return db, model


def merge_in_halves(db, start_worker, runs=5):
    """Merge the newest `runs`, and call `start_worker(help)` where the worker would be woken."""
    versions = db._engine.parts.versions
    [task] = full_compaction(versions.manifest)
    task = task._replace(merge=lsmkv.compaction.Merge(task.merge.inputs[:runs], 0))
    halves = Halves(db._engine.parts.locks.subcompaction, lambda: start_worker(halves.help))
    job.carry_out(versions, versions.current, [task], no_progress, halves.in_two_pieces)


def on_a_thread(work):
    (thread := threading.Thread(target=work)).start()
    return thread


def check(db, model, runs):
    manifest, folder = db._engine.version().manifest, db._engine.folder
    assert dict(db.items()) == model and len(manifest.runs) == runs
    assert {n for n in folder.names() if n.endswith((".sst", ".blob"))} <= manifest.file_names
    assert lsmkv.verify(folder.path).ok


@pytest.mark.parametrize("runs", [3, 5])
@pytest.mark.parametrize(
    "start_worker",
    [lambda work: None, lambda work: on_a_thread(work).join(), on_a_thread],
    ids=["never", "first", "beside"],
)
def test_the_halves_make_one_run(filled, start_worker, runs):
    db, model = filled
    merge_in_halves(db, start_worker, runs)
    check(db, model, 6 - runs)
    assert len(db._engine.version().manifest.runs[0].tables) == 2


def test_the_cut_is_near_the_middle(filled):
    assert 1200 < decode_key(middle_key(filled[0]._engine.version().runs)) < 1800


@pytest.mark.parametrize("failing", [BEFORE_ALL, AFTER_ALL], ids=["lower", "upper"])
def test_a_half_that_fails_once_leaves_no_file(filled, monkeypatch, failing):
    (db, model), write_run, failures = filled, job.write_run, [OSError(errno.ENOSPC, "full")]

    def fail_once(*arguments, span, **options):
        tables = write_run(*arguments, span=span, **options)
        if failing in span and failures:
            raise failures.pop()
        return tables

    monkeypatch.setattr(job, "write_run", fail_once)
    if failing == BEFORE_ALL:
        with pytest.raises(OSError, match="full"):
            merge_in_halves(db, lambda work: on_a_thread(work).join())
    else:  # the worker's half is done again
        merge_in_halves(db, lambda work: on_a_thread(work).join())
    assert not failures
    check(db, model, 5 if failing == BEFORE_ALL else 1)


def test_a_store_that_is_far_behind_merges_in_halves(open_store, monkeypatch):
    with open_store(compaction=Never(), background=False, memtable_bytes=8192) as db:
        for _ in range(11):
            db.update(dict.fromkeys(range(100), bytes(70)))
            db.flush()
    spans, write_run = [], job.write_run
    monkeypatch.setattr(
        job, "write_run", lambda *a, **k: spans.append(k["span"]) or write_run(*a, **k)
    )
    db = open_store()
    db._engine.parts.scheduler.compact_once()
    assert len(spans) == 2 and dict(db.items()) == dict.fromkeys(range(100), bytes(70))
