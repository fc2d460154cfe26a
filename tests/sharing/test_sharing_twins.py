"""The rules that the twins of the write path repeat, compared with plain Python's one by one."""

from functools import partial

import pytest

import lsmkv
from lsmkv._twins import PLAIN
from lsmkv.memtable.memtable import Memtable
from lsmkv.sharing.state import ProcessLock, Word
from lsmkv.wal.write_batch import WriteBatch

pytestmark = pytest.mark.skipif(not lsmkv.compiled, reason="there are no twins in the plain build")


def test_a_memtable_has_the_same_size():
    memtable = Memtable()
    memtable.apply([b"a", b"b", b"a"], [b"\x10"] * 3, 777)
    assert memtable.size_bytes == PLAIN["Memtable"].size_bytes.fget(memtable)


def test_a_memtable_is_full_at_the_same_write(db):
    writer, answers = db._engine._writer, []
    for key in range(200):
        answers.append(writer._has_room())
        assert answers[-1] == PLAIN["Writer"]._has_room(writer)
        db[key] = key
    assert 2 < answers.count(False) < 20


@pytest.mark.parametrize("torn", [b"", b"half a record"])
@pytest.mark.parametrize("is_under_way", [False, True])
def test_a_put_and_a_read_leave_the_same_counters(open_in_memory, memory_path, torn, is_under_way):
    def history(name, append, catch_up):
        first, second = (open_in_memory(name, shared=True)._engine for _ in range(2))
        state, seen = first._coordinator._state, []

        def note():
            follower = second._coordinator._follower
            rows = catch_up(second._coordinator, second._versions).memtable.sequence
            words = state.words[Word.APPEND], state.words[Word.SEALED_LOG]
            seen.append((*words, follower.appends, rows))

        for turn, engine in enumerate([first, second, first, first, second, first]):
            engine.check_may_write()
            engine._writer._write_lock.run(
                partial(append, engine._writer), WriteBatch(b"k", b"\x10")
            )
            note()
            if turn == 3:
                state.begin(Word.APPEND)
                with open(max((memory_path / name).glob("*.wal")), "ab") as log:
                    log.write(torn)
                if not is_under_way:
                    state.end(Word.APPEND)
                note()
        return seen

    compiled = history("a", lambda w, batch: w.append(batch), lambda c, v: c.catch_up(v))
    assert compiled == history("b", PLAIN["Writer"].append, PLAIN["ProcessCoordinator"].catch_up)


def test_either_version_of_a_process_lock_keeps_the_other_out(tmp_path):
    folder = lsmkv.location.open_folder(tmp_path)
    locks = ProcessLock(folder, "write"), PLAIN["ProcessLock"](folder, "write")
    for first, second in [locks, locks[::-1]] * 2:  # the twin acts from its second use on
        assert first.acquire() and not second.acquire(timeout=0)
        first.release()
        assert second.acquire(timeout=0)
        second.release()
