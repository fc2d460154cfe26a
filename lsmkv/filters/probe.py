"""The Bloom filter itself: which bits a key sets, and whether they are all set.

A filter is an array of `bits` bits, of which each key sets `hashes`. Tables and the public
`BloomFilter` both use these functions.
"""

import math
from collections.abc import Iterator

from lsmkv._twins import twin
from lsmkv.codec.hashing import Buffer

MAX_HASHES = 64

MASK_64 = 2**64 - 1
MULTIPLIER = 0xF1357AEA2E62A9C5  # odd, so that remixing loses no bit of the hash


def positions(key_hash: int, bits: int, hashes: int) -> Iterator[int]:
    """The bits that stand for a key.

    One 64-bit hash is remixed for each position and scaled to the array. The textbook's shortcut,
    `h1 + i * h2`, repeats positions so often in a small array that it misses the error rate.
    """
    for _ in range(hashes):
        key_hash = key_hash * MULTIPLIER & MASK_64
        yield key_hash * bits >> 64


@twin
def set_bits(array: bytearray, bits: int, hashes: int, key_hashes: Buffer) -> None:
    """Add keys, given their hashes as an array of native 64-bit words. O(hashes) a key."""
    for key_hash in memoryview(key_hashes).cast("Q"):
        for position in positions(key_hash, bits, hashes):
            array[position >> 3] |= 1 << (position & 7)


@twin
def may_contain(array: Buffer, bits: int, hashes: int, key_hash: int) -> bool:
    """False if the key was never added. Half the bits are 0, so that takes about two probes."""
    for _ in range(hashes):  # `positions`, spelled out: a generator would double the cost
        key_hash = key_hash * MULTIPLIER & MASK_64
        position = key_hash * bits >> 64
        if not array[position >> 3] >> (position & 7) & 1:
            return False
    return True


def best_hashes(bits_per_key: float) -> int:
    """The number of hashes that leaves half the bits 0, which gives the fewest false positives."""
    return min(max(round(bits_per_key * math.log(2)), 1), MAX_HASHES)


def error_rate(bits: int, hashes: int, keys: float) -> float:
    """The textbook's chance that an absent key finds all of its bits set: (1 - e^(-kn/m))^k."""
    return (-math.expm1(-hashes * keys / bits)) ** hashes
