"""`on_event` and the log tell all that happens to the tree, and no callback can do harm."""

import contextlib
import logging
import threading

import pytest
from trials.policies import Erratic

import lsmkv

WAYS = {name: {"compaction": name} for name in ("leveled", "tiered", "lazy")}
WAYS |= {"a user's": {"compaction": Erratic()}, "a cap": {"max_bytes": 30_000}}
KEYS = [n * 7919 % 300 for n in range(300)]


def fill(db):
    for key in KEYS:
        db[key] = bytes(100)


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("way", WAYS)
def test_the_events_add_up_to_the_stats(open_in_memory, way, background):
    events, tables = [], set()
    with open_in_memory(on_event=events.append, background=background, **WAYS[way]) as db:
        fill(db)
        db.bulk_load((key, bytes(100)) for key in KEYS)
        db.delete_range(stop=100)
        db.compact()
        fill(db)
    for event in events:
        assert tables >= set(event.removed)
        tables = tables - set(event.removed) | set(event.added)
        assert tables == set(event.tree.tables)
        if event.kind == "compaction":
            moved = {t.number for t in event.removed} == {t.number for t in event.added}
            assert event.read_bytes == (0 if moved else sum(t.file_bytes for t in event.removed))
    stats = open_in_memory(readonly=True).stats()
    written = sum(event.written_bytes + event.log_bytes for event in events)
    assert stats.write_amplification == written / sum(event.ingested_bytes for event in events)
    for level in stats.levels:
        assert level.bytes == sum(t.file_bytes for t in tables if t.level == level.level)
    kinds = {"flush", "compaction", *["eviction"] * (way == "a cap")}
    assert {event.kind for event in events} - {"stall"} == kinds
    assert all(event.reason for event in events)


@pytest.mark.parametrize(
    "call",
    [
        lambda db: db.put(1, 1),
        lambda db: db.put_if_absent("new", 1),
        lambda db: db.flush(),
        lambda db: db.compact(),
        lambda db: db.bulk_load({1: 1}),
        lambda db: db.close(),
    ],
)
def test_with_no_threads_an_event_comes_before_its_call_returns(open_in_memory, call):
    events = []
    db = open_in_memory(on_event=events.append)
    db[0] = bytes(5000)
    call(db)
    assert events[0].kind == "flush"


def test_an_event_waits_for_the_end_of_a_transaction(open_in_memory):
    db = open_in_memory(on_event=lambda event: db.put("seen", event.kind))
    db[0] = bytes(5000)
    with db.transaction() as transaction:
        transaction[1] = 1
    assert db["seen"] == "flush"


def test_a_writer_that_waits_is_a_stall(open_in_memory, monkeypatch):
    events = []
    db = open_in_memory(on_event=events.append)
    monkeypatch.setattr("lsmkv.engine.scheduler.Scheduler.wake", lambda self: None)  # jobs lag
    fill(db)
    fill(db)
    stalls = [event for event in events if event.kind == "stall"]
    assert {e.reason for e in stalls} == {"flushes are behind", "level 0 has too many runs"}
    assert all(event.seconds > 0 and "waited" in str(event) for event in stalls)


def test_the_logger_is_told_the_same_at_debug_level(open_in_memory, caplog):
    fill(open_in_memory("quiet"))
    assert not caplog.records
    events = []
    caplog.set_level(logging.DEBUG, "lsmkv")
    fill(open_in_memory("logged"))
    fill(open_in_memory("both", on_event=events.append))
    assert [record.event for record in caplog.records] == events * 2
    assert {record.levelno for record in caplog.records} == {logging.DEBUG}
    assert "logged: flush (memtable is full): removed none, added 1 in level 0" in caplog.text


def test_the_last_shared_handle_logs_its_closing_flush_once(tmp_path, caplog):
    events = []
    caplog.set_level(logging.DEBUG, "lsmkv")
    with lsmkv.open(tmp_path / "db", shared=True, on_event=events.append) as db:
        fill(db)
    assert [event.kind for event in events] == ["flush"]
    assert [record.event for record in caplog.records] == events


def write_and_flush(db):
    db["from the callback"] = 1
    db.flush()


def write_from_another_thread(db):
    def write():
        with contextlib.suppress(lsmkv.ClosedError):
            db["from the callback"] = 1

    thread = threading.Thread(target=write)
    thread.start()
    thread.join()


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize(
    "use",
    [
        lambda db: (db.stats(), db.get(0), next(db.scan())),
        lambda db: db.put("from the callback", 1),
        write_and_flush,
        write_from_another_thread,
        lambda db: db.compact(),
    ],
)
def test_a_callback_may_use_the_store(open_in_memory, use, background):
    used, errors = [], []

    def callback(event):
        try:
            used.append(use(db))
        except lsmkv.ClosedError:
            pass
        except Exception as error:
            errors.append(error)

    db = open_in_memory(on_event=callback, background=background, memtable_bytes=16384)
    db.update(dict.fromkeys(range(200), bytes(100)))
    for key in range(200, 300):
        db[key] = bytes(100)
    db.flush()
    db.close()
    assert used
    assert not errors
    assert open_in_memory().get_many(range(300)) == [bytes(100)] * 300


@pytest.mark.parametrize("background", [False, True])
def test_a_callback_may_close_the_store(open_in_memory, background):
    events, written = [], []
    db = open_in_memory(on_event=lambda e: (events.append(e), db.close()), background=background)
    with pytest.raises(lsmkv.ClosedError):
        for key in range(10**6):
            db[key] = bytes(100)
            written.append(key)
    db.close()
    assert list(open_in_memory()) == written
    assert set(events[-1].tree.tables) == {t for e in events for t in e.added} - {
        t for e in events for t in e.removed
    }


@pytest.mark.parametrize("background", [False, True])
def test_a_callback_that_raises_is_logged_and_called_again(open_in_memory, caplog, background):
    with open_in_memory(on_event=lambda event: 1 / 0, background=background) as db:
        fill(db)
    assert sum(record.exc_info[0] is ZeroDivisionError for record in caplog.records) > 10
    assert len(open_in_memory()) == len(KEYS)
