"""A reader beside a writer that moves large values."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import lsmkv
from lsmkv.codec.keys import encode_key
from lsmkv.codec.values import decode_value
from lsmkv.engine import recovery
from lsmkv.runs.writer import no_progress
from lsmkv.sharing.follower import Follower


def put_and_grow_the_log(writer, value):
    writer["key"] = value
    writer.compact()
    for number in range(400):  # so that the log is grown ahead, and a reader sees later writes
        writer[number] = bytes(100)


def test_a_reader_that_replays_a_pointer_into_a_newer_file_opens_that_too(tmp_path, monkeypatch):
    value, replay = os.urandom(5000), recovery.replay
    with lsmkv.open(tmp_path / "db", background=False) as writer:
        put_and_grow_the_log(writer, value)

        def overtaken(*arguments):
            monkeypatch.setattr(recovery, "replay", replay)
            move_and_touch(writer)
            return replay(*arguments)

        monkeypatch.setattr(recovery, "replay", overtaken)
        with lsmkv.open(tmp_path / "db", readonly=True) as reader:
            assert reader["key"] == value


def move_and_touch(db):
    """The value goes to a new blob file, and the memtable gets a pointer into that."""
    db._engine.parts.scheduler.compact_all(no_progress)
    db.touch("key", ttl=1000)


@pytest.mark.twins
def test_a_thread_that_holds_an_older_version_can_follow_a_newer_pointer(tmp_path):
    value = os.urandom(5000)
    with lsmkv.open(tmp_path / "db", background=False) as db:
        db["key"] = value
        db.compact()
        version = db._engine.version()  # as a get does first
        move_and_touch(db)
        entry = version.memtable.get(encode_key("key"))
        assert decode_value(version.blobs.value(entry), None) == value


@pytest.mark.twins
@pytest.mark.skipif(lsmkv.compiled, reason="nothing can come between the steps of a twin")
def test_a_shared_reader_replays_no_pointer_before_it_knows_its_file(tmp_path, monkeypatch):
    value, has_new_shape = os.urandom(5000), Follower._has_new_shape
    options = {"shared": True, "background": False}
    with lsmkv.open(tmp_path / "db", **options) as writer:
        writer["key"] = value
        writer.compact()
        writer["first"] = 1
        with lsmkv.open(tmp_path / "db", **options) as reader:
            writer["second"] = 2

            def overtaken(follower):
                monkeypatch.setattr(Follower, "_has_new_shape", has_new_shape)
                answer = has_new_shape(follower)
                with ThreadPoolExecutor() as other:
                    other.submit(move_and_touch, writer).result()
                return answer

            monkeypatch.setattr(Follower, "_has_new_shape", overtaken)
            assert reader["key"] == value
            assert reader.expires_at("key") is not None


@pytest.mark.twins
def test_a_read_during_a_refresh_meets_no_pointer_into_an_unknown_file(tmp_path, monkeypatch):
    value, replay, seen = os.urandom(5000), recovery.replay, []
    with lsmkv.open(tmp_path / "db", background=False) as writer:
        put_and_grow_the_log(writer, value)

        def overtaken(*arguments):
            monkeypatch.setattr(recovery, "replay", replay)
            move_and_touch(writer)
            try:
                return replay(*arguments)
            finally:
                with ThreadPoolExecutor() as other:
                    seen.append(other.submit(reader.get, "key").result())

        with lsmkv.open(tmp_path / "db", readonly=True) as reader:
            monkeypatch.setattr(recovery, "replay", overtaken)
            reader.refresh()
            assert seen == [value] and reader.expires_at("key") is not None


@pytest.mark.twins
def test_a_snapshot_taken_during_a_refresh_keeps_the_newer_file(tmp_path, monkeypatch):
    value, replay, taken = os.urandom(5000), recovery.replay, []

    def replay_and_look(*arguments):
        memtables = replay(*arguments)
        taken.append(reader.snapshot())
        return memtables

    with lsmkv.open(tmp_path / "db", background=False) as writer:
        writer["key"] = value
        writer.compact()
        writer["first"] = 1
        with lsmkv.open(tmp_path / "db", readonly=True) as reader:
            move_and_touch(writer)
            monkeypatch.setattr(recovery, "replay", replay_and_look)
            reader.refresh()
            writer.compact()
            reader.refresh()
            assert taken[0]["key"] == value
