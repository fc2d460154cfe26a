"""The manifest, and the edits that change it."""

import pytest
from trials.disk import Disk

import lsmkv
from lsmkv.version.edit import FirstLog, VersionEdit
from lsmkv.version.manifest import (
    COPIES,
    Manifest,
    decode_manifest,
    encode_manifest,
    find_manifest,
    write_manifest,
)


@pytest.fixture
def history(db):
    """The manifests after a flush, a second flush, and a compaction."""
    manifests = []
    for step in db.flush, db.flush, db.compact:
        if step == db.flush:
            db["key"] = len(manifests)
        step()
        manifests.append(db._engine.version().manifest)
    return manifests


def test_it_is_read_back_as_it_was_written(history):
    assert [decode_manifest(encode_manifest(each), "path") for each in history] == history


@pytest.mark.parametrize("name", COPIES)
def test_the_newer_sound_copy_counts(name):
    folder = Disk().open_folder("/store")
    folder.make()
    write_manifest(folder, old := Manifest(generation=1))
    newer = encode_manifest(old._replace(generation=2))
    for data, generation in (newer, 2), (newer[:-1], 1):
        folder.create(name).append(data)
        assert find_manifest(folder)[0].generation == generation


def test_tables_that_overlap_in_one_run_are_damage(history):
    first, second = history[1].runs
    broken = history[1]._replace(runs=(first._replace(tables=first.tables + second.tables),))
    with pytest.raises(lsmkv.CorruptionError):
        decode_manifest(encode_manifest(broken), "path")


def test_a_compaction_is_overtaken_by_another_and_not_by_a_flush(history):
    edit = VersionEdit(removed=history[0].tables, based_on=history[0])
    assert [edit.is_overtaken(now) for now in history] == [False, False, True]


def test_a_flush_is_overtaken_by_another_and_not_by_a_compaction(history):
    flushes = [VersionEdit(first_log=FirstLog(9, True, 0), based_on=then) for then in history]
    assert [edit.is_overtaken(history[2]) for edit in flushes] == [True, False, False]
