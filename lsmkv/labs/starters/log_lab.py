r"""Lab: log replay, with a torn tail.

A store keeps its newest writes in memory, and memory is lost in a crash. So before the store
accepts a write, it appends it to a file called the log. After a crash it reads the log from the
start and makes the same writes again. This is called replay.

A crash can come in the middle of an append. The log then ends in half a write, or in zeros, or in
rubbish. Such an end is called a torn tail. Replay must keep all that comes before it, and use
nothing of the tail itself.

You will write the replay, and then run it on the log of a real store.

An offset is a place in a file, counted in bytes from 0. A log starts with a header of 36 bytes,
which you can skip. Records follow, one straight after another. Each record has four parts:

    8 bytes   a checksum (task 2 explains it)
    4 bytes   the length of the payload, as a number
    1 byte    the kind of record: BATCH or SYNC_MARK
    the rest  the payload, which is the record's content

Numbers are stored with their lowest byte first. `int.from_bytes(some_bytes, "little")` reads one.

How to work: replace each `raise NotImplementedError` with your code, from the top down. After each
task, run `lsmkv lab check` in this folder. You may import from Python's standard library. To try
a function by hand, run `python -i log_lab.py`. The lines that start with >>> are examples.

The examples and the checks make their logs with three helpers:

    make_log([(b"a", b"1")], [(b"b", b"2")])   a log of two records, each with one write
    make_log([(b"a", b"1")], MARK)             a log whose second record is a sync mark (task 5)
    flip(log, 40)                              a copy of log, with one bit changed at offset 40
"""

from lsmkv.labs.given import MARK, flip, make_log, record_checksum, writes_in  # noqa: F401

HEADER_BYTES = 36
BATCH, SYNC_MARK = 1, 2


def read_record(log: bytes, offset: int) -> tuple[int, bytes, int]:
    """Task 1. A record starts at `offset`. Return its kind, its payload, and its end.

    Its end is the offset just past its last byte, where the next record starts. In this task the
    record is always complete.

    >>> kind, payload, end = read_record(make_log([(b"a", b"1")]), 36)
    >>> kind, len(payload), end
    (1, 16, 65)
    """
    raise NotImplementedError


def is_sound(log: bytes, offset: int) -> bool:
    """Task 2. Return True if a complete, unchanged record starts at `offset`, and else False.

    A checksum is a few bytes that are computed from some data. If the data changes, its checksum
    all but certainly changes too. The writer computed the checksum of the record's length, kind
    and payload together, and stored it in front of them. To test the record, compute it again and
    compare. `record_checksum(log, offset, data)` gives the 8 bytes for `data`.

    The log may end anywhere, even at `offset` itself. Do not raise an error.

    >>> log = make_log([(b"a", b"1")])
    >>> is_sound(log, 36), is_sound(log[:-1], 36), is_sound(flip(log, 64), 36)
    (True, False, False)
    """
    raise NotImplementedError


def sound_records(log: bytes) -> list[tuple[int, bytes, int]]:
    """Task 3. Return the log's records in order, each as `read_record` gives it.

    A disk may save the parts of a file in any order, so a sound record can follow a torn one. To
    use it would keep a later write while losing an earlier one, and the store would be in a state
    that it never had. So stop at the first record that is not sound.

    >>> log = make_log([(b"a", b"1")], [(b"b", b"2")])
    >>> len(sound_records(log)), len(sound_records(log[:-1])), len(sound_records(flip(log, 64)))
    (2, 1, 0)
    """
    raise NotImplementedError


def replay(log: bytes) -> dict[bytes, bytes]:
    """Task 4. Start from an empty dict, make the writes of the sound records, and return it.

    A record of kind BATCH holds writes that belong together, such as both halves of a bank
    transfer. `writes_in(payload)` gives them in order, as (key, value) pairs. A value of None
    means that the key was deleted. A program may delete a key that is not there. Records of the
    other kind hold no writes.

    >>> replay(make_log([(b"a", b"1"), (b"b", b"2")], [(b"a", None)]))
    {b'b': b'2'}
    """
    raise NotImplementedError


def is_damaged(log: bytes) -> bool:
    r"""Task 5. Return True if the log has lost a record that a crash cannot have torn.

    To sync a file is to wait until the disk really holds it. A crash cannot tear what was synced.
    After a sync, the store appends a record of kind SYNC_MARK. Its payload is 16 bytes, and the
    last 8 are a number: the log was synced up to that offset.

    Suppose that replay stops at offset 65, and a sound mark says that the log was synced up to 94.
    Then no crash is to blame. The disk has spoiled saved data, and the user must be told. So the
    log is damaged if any sound mark states an offset greater than the one where replay stops.

    Such a mark lies beyond the bad record. That record's length may be wrong, so you cannot step
    over it. Search instead: the length and kind of every mark are the five bytes
    b"\x10\x00\x00\x00\x02". A user's value may hold the same bytes, so test each find.

    >>> log = make_log([(b"a", b"1")], MARK, [(b"b", b"2")])
    >>> is_damaged(log), is_damaged(log[:-1]), is_damaged(flip(log, 64))
    (False, False, True)
    """
    raise NotImplementedError


# Task 6 needs no more code. The check makes bank transfers in a real store, and takes its log. It
# cuts copies of that log short, as crashes would, and spoils others. Then your code and the store
# each recover every copy, and the results must agree.
#
# Before you run it, predict: a transfer is two writes in one batch. Can a crash lose money?
