"""Lab: a Bloom filter.

A store keeps its data in files called tables. To look for a key in a table, it must read from the
disk, which is slow. Often the key is not there, and the read was wasted. So each table has a
filter: a small summary of its keys, kept in memory. Asked about a key, the filter says either
"no, it is not here" or "maybe". The store reads the table only after a "maybe".

A filter can be wrong in two ways.

- A false positive is "maybe" for a key that is absent. It costs one wasted read, so a few are fine.
- A false negative is "no" for a key that is present. It would lose data, so it must never happen.

A Bloom filter is an array of bits, all 0 at first. Each key is given a few positions in the array.
To add a key, set the bits at its positions to 1. To ask about a key, look at the same bits. If one
of them is 0, the key was never added. If all are 1, it may have been, or other keys set those bits.

You will build one in five steps, and then the real store will use it.

How to work: replace each `raise NotImplementedError` with your code, from the top down. After each
task, run `lsmkv lab check` in this folder. You may import from Python's standard library. To try
a function by hand, run `python -i filter_lab.py`. The lines that start with >>> are examples.
"""

# A hash function turns a key into a number that looks random, but is the same every time.
# `hash_of(key, seed)` gives such a number, from 0 up to 2**64. The seed is 0, 1, 2 and so on, and
# each seed acts as a different hash function. Keys are `bytes`, such as b"cat".
from lsmkv.labs.given import hash_of  # noqa: F401


def positions(key: bytes, bits: int, hashes: int) -> list[int]:
    """Task 1. Return the positions of `key` in an array of `bits` bits.

    `hashes` is the number of positions that each key gets. The first comes from seed 0, the second
    from seed 1, and so on. A hash is far too large to be a position, so take its remainder after
    dividing by `bits`. Two positions may happen to be equal. Keep both.

    >>> positions(b"cat", 16, 3)
    [6, 0, 1]
    """
    raise NotImplementedError


def set_bit(array: bytearray, position: int) -> None:
    """Task 2, first half. Set one bit of `array` to 1, and leave all the others as they are.

    Python has no array of bits, so we use a `bytearray`: a list of bytes that can be changed. Each
    byte is a number from 0 to 255, and holds 8 bits. Positions 0 to 7 are in byte 0, positions 8
    to 15 in byte 1, and so on. Within a byte, the first position is the bit worth 1, the next is
    worth 2, and the last is worth 128.

    Three operators help. `1 << n` is a number in which only bit n is 1. `a | b` has the bits that
    are 1 in a or in b. `a & b` has the bits that are 1 in both.

    >>> array = bytearray(2)
    >>> set_bit(array, 10)
    >>> list(array)
    [0, 4]
    """
    raise NotImplementedError


def get_bit(array: bytes, position: int) -> bool:
    """Task 2, second half. Return True if the bit at `position` is 1, and False if it is 0.

    >>> get_bit(bytes([0, 4]), 10), get_bit(bytes([0, 4]), 11)
    (True, False)
    """
    raise NotImplementedError


def choose_size(key_count: int, bits_per_key: float) -> tuple[int, int]:
    """Task 3. Return the number of bytes for the array, and the number of hashes.

    The store tells a filter how much memory it may use: `bits_per_key` bits for each key. This
    need not be a whole number. Work out the bits for all the keys, and round up to whole bytes.
    There is always at least one key.

    With few hashes, an absent key has few bits to test, and may find them all 1 by luck. With many
    hashes, the keys set nearly every bit. The best number lies between: `bits_per_key` times the
    natural logarithm of 2, which is `math.log(2)`. Round it to the nearest whole number, but use
    at least 1.

    >>> choose_size(3, 10.0)
    (4, 7)
    """
    raise NotImplementedError


def build(keys: list[bytes], bits_per_key: float) -> bytes:
    """Task 4. Return a filter that holds all of `keys`.

    The store saves the bytes that you return, and may ask about them in another program, days
    later. So the bytes must hold all that is needed to answer, and that includes the number of
    hashes. Return one byte with the number of hashes, followed by the array. Use every bit of the
    array: one of 4 bytes has 32 positions.

    `bytes([7])` makes a single byte, `bytes(array)` turns a bytearray into bytes, and + joins them.

    >>> list(build([b"cat"], 16.0))
    [11, 115, 26]
    """
    raise NotImplementedError


def may_contain(data: bytes, key: bytes) -> bool:
    """Task 5. `data` is what `build` returned. Return False for "no", and True for "maybe".

    >>> data = build([b"cat"], 16.0)
    >>> may_contain(data, b"cat"), may_contain(data, b"dog")
    (True, False)
    """
    raise NotImplementedError


# Task 6 needs no more code. The check opens a real store that calls your `build` for each table it
# writes, and your `may_contain` for each lookup. It looks for keys that are absent, and counts the
# wasted reads. The store has three tables, so one lookup can waste three reads. Then the check does
# the same with the store's own filter, and with none.
#
# Compare the reads, more than the times. These tables are so small that they stay in memory, where
# a read costs less than a call of your Python code. On a disk, a read costs far more.
#
# Before you run it, predict: at 10 bits for each key, what share of the reads will be saved?
