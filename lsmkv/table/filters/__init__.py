"""A table's filter: it says that a key is certainly not in the table, or that it may be.

A lookup needs only `TableFilter`, and the default kind is in bloom.py. The rest can be skipped:
fuse.py is a smaller kind, user.py runs a user's own, and prefixes.py lets scans skip tables.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from lsmkv.codec.hashing import Buffer
from lsmkv.table.block import keys_of
from lsmkv.table.filters import head
from lsmkv.table.filters.bloom import NO_FILTER, Bloom
from lsmkv.table.filters.fuse import Fuse
from lsmkv.table.filters.prefixes import PrefixFilter, hash_prefixes
from lsmkv.table.filters.user import Supervised, UserFilter, Written

BUILT_IN = ("bloom", "fuse")


class TableFilter(Protocol):
    @property
    def bits(self) -> int:
        """Its size. With 0, there is no filter to ask."""

    def may_contain(self, key: bytes, key_hash: int) -> bool:
        """False only if the table has no entry for `key`, whose `hash_key` is `key_hash`."""


def decode_filter(payload: Buffer) -> Bloom | Fuse | Written:
    """The filter in a table's file. Doing without one of an unknown kind is slow, never wrong."""
    kind, detail, body = head.unpack(payload)
    if kind == head.BLOOM:
        return Bloom.decode(detail, body)
    if kind == head.FUSE:
        return Fuse.decode(detail, body)
    return Written.decode(detail, body) if kind == head.USER else NO_FILTER


def open_filter(
    payload: Buffer, user_filter: UserFilter | None, table_has: Callable[[bytes], bool]
) -> TableFilter:
    """The filter to ask. One that a user's object wrote needs an object of that name."""
    found = decode_filter(payload)
    if not isinstance(found, Written):
        return found
    if user_filter is None or user_filter.name != found.name:
        return NO_FILTER
    return Supervised(user_filter, found, table_has)


class FilterChoice(NamedTuple):
    """The filters that new tables get."""

    kind: str | UserFilter = "bloom"
    prefix_length: int = 0


BLOOM_ONLY = FilterChoice()


class BuiltFilters(NamedTuple):
    """The filters of a new table, and what the manifest keeps of them: see `TableInfo`."""

    payload: bytes
    kind: str
    bits: int
    hashes: int
    error_rate: float
    prefixes: PrefixFilter | None


class FilterBuilder:
    """Collects the keys of one table: 8 bytes for each, and for a user's filter the key itself."""

    def __init__(self, choice: FilterChoice) -> None:
        self._choice = choice
        self._key_hashes = bytearray()
        self._keys: list[bytes] = []
        self._prefix_hashes = bytearray()

    def add(self, rows: bytes, key_hashes: bytes) -> None:
        """Take a block's keys. Those of tombstones count too: a lookup must find them, to stop."""
        kind, prefix_length = self._choice
        self._key_hashes += key_hashes
        if isinstance(kind, UserFilter):
            self._keys += keys_of(rows)
        if prefix_length:
            self._prefix_hashes += hash_prefixes(rows, prefix_length)

    def finish(self, bits_per_key: float) -> BuiltFilters:
        kind, prefix_length = self._choice
        prefixes = None
        if prefix_length and bits_per_key:
            prefixes = PrefixFilter.build(prefix_length, self._prefix_hashes, bits_per_key)
        if kind == "bloom" or not (bits_per_key and self._key_hashes):
            bloom = Bloom.build(self._key_hashes, bits_per_key)
            return BuiltFilters(bloom.encode(), "bloom", bloom.bits, bloom.hashes, 0.0, prefixes)
        if isinstance(kind, UserFilter):
            written, rate = Written.build(kind, self._keys, self._key_hashes, bits_per_key)
            return BuiltFilters(written.encode(), kind.kind, written.bits, 0, rate, prefixes)
        fuse = Fuse.build(self._key_hashes, bits_per_key)
        return BuiltFilters(fuse.encode(), "fuse", fuse.bits, 3, fuse.error_rate, prefixes)
