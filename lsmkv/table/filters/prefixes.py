"""A second filter for a table, of its keys' prefixes, so that a scan under one can skip the table.

The prefix of a key is `key[:length]`: elements of a tuple, bytes of bytes, characters of a str. A
shorter key has none, and neither has a key of another type: no scan under such a prefix gives it.
"""

from __future__ import annotations

from array import array
from bisect import bisect_left
from typing import Any, NamedTuple

from lsmkv._twins import used_by_twins
from lsmkv.codec.hashing import Buffer, hash_key
from lsmkv.codec.keys import MAX_KEY_BYTES, decode_key, key_range
from lsmkv.errors import CorruptionError
from lsmkv.table.block import keys_of
from lsmkv.table.filters import head
from lsmkv.table.filters.bloom import Bloom

LEAST_BYTES = 16  # many tables have only a few prefixes, and a tiny array errs above its formula


class PrefixFilter(NamedTuple):
    """Always a Bloom filter: of a few keys, a fuse filter would be the larger."""

    length: int
    bloom: Bloom

    def may_contain(self, prefix: bytes) -> bool:
        """False only if no key of the table has this encoded prefix."""
        return self.bloom.may_contain(prefix, hash_key(prefix))

    @classmethod
    def build(cls, length: int, prefix_hashes: Buffer, bits_per_prefix: float) -> PrefixFilter:
        return cls(length, Bloom.build(prefix_hashes, bits_per_prefix, LEAST_BYTES))

    def encode(self) -> tuple[int, int, bytes]:
        return self.length, self.bloom.hashes, bytes(self.bloom.array)

    @classmethod
    def decode(cls, fields: Any) -> PrefixFilter:
        head.require(type(fields) is tuple and tuple(map(type, fields)) == (int, int, bytes))
        length, hashes, bits = fields
        head.require(0 < length <= MAX_KEY_BYTES)
        return cls(length, Bloom.decode(hashes, bits))


def prefix_span(key: bytes, length: int) -> tuple[bytes, bytes] | None:
    """The encoded prefix of a key, and the bound where the keys under that prefix end."""
    decoded = decode_key(key)
    if isinstance(decoded, bytes | str | tuple) and len(decoded) >= length:
        return key_range(None, None, decoded[:length])
    return None


def hash_prefixes(rows: bytes, length: int) -> bytes:
    """The hashes of a block's prefixes, as native 64-bit words. It decodes one key for each."""
    keys, row, hashes = keys_of(rows), 0, array("Q")
    while row < len(keys):
        span, row = prefix_span(keys[row], length), row + 1
        if span is not None:
            hashes.append(hash_key(span[0]))
            row = bisect_left(keys, span[1], row)
    return hashes.tobytes()


@used_by_twins
def shared_prefix(start: bytes, stop: bytes, length: int) -> bytes | None:
    """The encoded prefix that all keys from `start` up to `stop` have, if the bounds show one."""
    for key in start, start[:-1]:  # a bound is mostly a key, or the place just after one
        try:
            span = prefix_span(key, length)
        except (CorruptionError, ValueError):
            continue
        return span[0] if span and span[0] <= start and stop <= span[1] else None
    return None
