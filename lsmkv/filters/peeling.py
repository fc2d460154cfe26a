"""The binary fuse filter itself (Graf and Lemire, 2022): how it is asked, and how it is built.

A key stands for three slots of an array. The slots are filled so that, for each key of the set,
the XOR of its three is the key's fingerprint. For any other key that holds by chance alone: once in
2^f, with slots of f bits. Tables and the public `FuseFilter` both use these functions.

The array is cut into segments, and a key's slots lie in three segments in a row. That leaves the
two ends thinly used, so the build can start there and burn inward, like a fuse.
"""

import math
from array import array as typed_array

from lsmkv._twins import twin
from lsmkv.codec.hashing import Buffer
from lsmkv.filters.probe import MASK_64, MULTIPLIER
from lsmkv.filters.sizing import MAX_FINGERPRINT_BITS, Shape, within_limit

MIN_SEGMENTS, MAX_SEGMENTS = 3, 255
FEW_KEYS = 7000  # below this, the thin ends waste more slots than they save
MAX_KEYS = 2**31  # so that the number of a slot fits 32 bits


def slots_of(key_hash: int, slots: int, segments: int) -> list[int]:
    """The three slots of a key. The size of the array is the seed, so each size deals anew."""
    length = slots // segments
    mixed = (key_hash + slots) * MULTIPLIER & MASK_64
    mixed = (mixed ^ mixed >> 32) * MULTIPLIER & MASK_64
    first = mixed * (segments - 2) >> 64
    found = []
    for segment in first, first + 1, first + 2:
        mixed = mixed * MULTIPLIER & MASK_64
        found.append(segment * length + (mixed * length >> 64))
    return found


def read_slot(array: Buffer, slot: int, slot_bits: int) -> int:
    """Slots are packed bit to bit, so one can start anywhere in a byte."""
    byte, bit = divmod(slot * slot_bits, 8)
    return int.from_bytes(array[byte : byte + 8], "little") >> bit & (1 << slot_bits) - 1


@twin
def fuse_matches(array: Buffer, slots: int, slot_bits: int, segments: int, key_hash: int) -> bool:
    """False if the key is not of the set. Its fingerprint is the low bits of its hash. O(1)."""
    difference = key_hash & (1 << slot_bits) - 1
    for slot in slots_of(key_hash, slots, segments):
        difference ^= read_slot(array, slot, slot_bits)
    return difference == 0


def build_fuse(key_hashes: Buffer, slot_bits: int) -> tuple[Shape, bytes]:
    """The filter of some keys, given their hashes as native 64-bit words. O(keys).

    The first size that is tried works more often than not. Each failure adds half a percent.
    """
    key_hashes = distinct_hashes(key_hashes)  # two equal hashes could never be peeled
    keys = len(key_hashes) // 8
    if keys > MAX_KEYS:
        raise ValueError(f"a fuse filter holds at most {MAX_KEYS:,} items")
    segments = MIN_SEGMENTS if keys < FEW_KEYS else min(round(keys**0.38), MAX_SEGMENTS)
    length = int(keys * slots_per_key(keys) / segments) + 1
    while True:
        shape = within_limit(Shape(segments * length, slot_bits, segments, keys))
        if array := solve_fuse(key_hashes, shape.slots, slot_bits, segments):
            return shape, array
        length += length // 200 + 1


def slots_per_key(keys: int) -> float:
    """About the fewest slots with which peeling works. These curves are fitted to trials.

    >>> [round(slots_per_key(keys), 2) for keys in (100, 10_000, 1_000_000)]
    [1.3, 1.22, 1.13]
    """
    if keys < FEW_KEYS:
        return 1.222 + 0.8 / math.sqrt(max(keys, 100))
    return 1.092 + 1.25 / math.sqrt(math.sqrt(keys))


def is_fuse_shape(shape: Shape) -> bool:
    """Whether a shape from a file can be asked. In its `hashes`, a fuse filter keeps segments."""
    slots, slot_bits, segments, _ = shape
    return (
        MIN_SEGMENTS <= segments <= slots
        and slots % segments == 0
        and 1 <= slot_bits <= MAX_FINGERPRINT_BITS
    )


@twin
def distinct_hashes(key_hashes: Buffer) -> bytes:
    """Native 64-bit words in order, each once."""
    return typed_array("Q", sorted(set(memoryview(key_hashes).cast("Q")))).tobytes()


@twin
def solve_fuse(key_hashes: Buffer, slots: int, slot_bits: int, segments: int) -> bytes | None:
    """The array that matches each of the distinct `key_hashes`, or None if peeling gets stuck."""
    hashes = memoryview(key_hashes).cast("Q")
    peeled = _peel(hashes, slots, segments)
    if len(peeled) < len(hashes):
        return None
    # Backwards, each key finds its own slot still 0, and no later key changes any of its three.
    values = [0] * slots
    for key_hash, own_slot in reversed(peeled):
        a, b, c = slots_of(key_hash, slots, segments)
        values[own_slot] = key_hash & (1 << slot_bits) - 1 ^ values[a] ^ values[b] ^ values[c]
    return _packed(values, slot_bits)


def _peel(hashes: memoryview, slots: int, segments: int) -> list[tuple[int, int]]:
    """Take away a key that is alone in one of its slots, over and over. Lists each with that slot.

    A slot keeps only the count of its keys and the XOR of their hashes. When one key is left, that
    XOR is its hash.
    """
    counts, xors = [0] * slots, [0] * slots
    for key_hash in hashes:
        for slot in slots_of(key_hash, slots, segments):
            counts[slot] += 1
            xors[slot] ^= key_hash
    peeled = []
    lonely = [slot for slot in range(slots) if counts[slot] == 1]
    for own_slot in lonely:  # which grows as it is walked
        if counts[own_slot] == 1:  # or else its key has left by another slot
            key_hash = xors[own_slot]
            peeled.append((key_hash, own_slot))
            for slot in slots_of(key_hash, slots, segments):
                counts[slot] -= 1
                xors[slot] ^= key_hash
                if counts[slot] == 1:
                    lonely.append(slot)
    return peeled


def _packed(values: list[int], slot_bits: int) -> bytes:
    array = bytearray()
    for first in range(0, len(values), 8):  # eight slots fill a whole number of bytes
        group = sum(value << i * slot_bits for i, value in enumerate(values[first : first + 8]))
        array += group.to_bytes(slot_bits, "little")
    return bytes(array[: (len(values) * slot_bits + 7) // 8])
