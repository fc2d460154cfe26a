"""The rows of a memtable: a hash table, because a put or a get needs no order.

Only here are old versions of a key kept. Each row has a sequence number, and a reader sees the
numbers below the one that it started with, so a batch appears whole and a snapshot copies nothing.
"""

from __future__ import annotations

from typing import TypeAlias

from lsmkv._twins import twin
from lsmkv.codec.entries import RANGE_DELETE, TOMBSTONE
from lsmkv.table.block import pack_block

# A sequence number, an entry, and the version that it replaced.
Version: TypeAlias = "tuple[int, bytes, Version | None]"


@twin
class Versions:
    """One thread adds, and any number read."""

    def __init__(self) -> None:
        self._newest: dict[bytes, Version] = {}
        self._journal: list[bytes] = []  # the key of each sequence number

    def __len__(self) -> int:
        """The number of distinct keys."""
        return len(self._newest)

    def add(self, keys: list[bytes], entries: list[bytes]) -> int:
        """Put each row in front of its key's older versions. Returns how many are deletes."""
        deletes = 0
        for key, entry in zip(keys, entries, strict=True):
            is_range = entry.startswith(RANGE_DELETE)  # it takes a number, and is no version
            if not is_range:
                self._newest[key] = len(self._journal), entry, self._newest.get(key)
            self._journal.append(key)
            deletes += is_range or entry == TOMBSTONE
        return deletes

    def get(self, key: bytes, sequence: int) -> tuple[int, bytes] | None:
        """The number and the entry of the newest version below `sequence`."""
        version = self._newest.get(key)
        while version is not None and version[0] >= sequence:
            version = version[2]
        return None if version is None else version[:2]

    def journal(self, first: int, end: int) -> list[bytes]:
        """The keys of the sequence numbers from `first` up to `end`."""
        return self._journal[first:end]

    def block(self, keys: list[bytes], sequence: int) -> bytes:
        """Those of the distinct `keys` that have a version below `sequence`, with its entry."""
        rows = {key: version[1] for key in keys if (version := self.get(key, sequence))}
        return pack_block(list(rows), list(rows.values()))

    def sorted_block(self, sequence: int) -> bytes:
        """The same for all keys, in order. O(n log n)."""
        return self.block(sorted(self._newest), sequence)
