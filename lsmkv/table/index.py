"""A table's index: the last key of each data block, and where that block ends."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import pairwise

from lsmkv._twins import twin
from lsmkv.codec.hashing import Buffer
from lsmkv.errors import CorruptionError
from lsmkv.table.block import pack_block, unpack_block
from lsmkv.table.frame import FRAME_BYTES, NONE
from lsmkv.table.layout import BLOCK_END, HEADER_BYTES


@twin
class Index:
    """Finds and reads the one block that can hold a key.

    `fetch(start, end)` returns the checked payload of a block. One that lies uncompressed in
    `mapping` is checked the first time, and read in place from then on.
    """

    def __init__(
        self,
        payload: Buffer,
        data_end: int,
        mapping: Buffer | None,
        fetch: Callable[[int, int], Buffer],
    ) -> None:
        self._last_keys, ends = unpack_block(payload)
        if any(len(end) != BLOCK_END.size for end in ends):
            raise CorruptionError("malformed index")
        self._bounds = [HEADER_BYTES, *(int.from_bytes(end, "little") for end in ends)]
        too_short = any(end - start < FRAME_BYTES for start, end in pairwise(self._bounds))
        if too_short or self._bounds[-1] != data_end:
            raise CorruptionError("malformed index")
        self._mapping, self._fetch = mapping, fetch
        self._checked = bytearray(len(ends))

    def __len__(self) -> int:
        return len(self._last_keys)

    def locate(self, key: bytes) -> int:
        """The number of the first block that reaches `key`, or `len(self)`. O(log blocks)."""
        return bisect_left(self._last_keys, key)

    def span(self, number: int) -> tuple[int, int]:
        """Where a block starts and ends in the file."""
        return self._bounds[number], self._bounds[number + 1]

    def block_for(self, key: bytes) -> Buffer:
        """The block that `locate` names, or else the last. With no blocks, one with no rows."""
        if not self._last_keys:
            return pack_block([], [])
        return self.block(bisect_left(self._last_keys, key, 0, len(self._last_keys) - 1))

    def block(self, number: int) -> Buffer:
        start, end = self._bounds[number], self._bounds[number + 1]
        if self._mapping is None or self._mapping[end - FRAME_BYTES] != NONE:
            return self._fetch(start, end)
        if not self._checked[number]:
            self._fetch(start, end)
            self._checked[number] = True
        return self._mapping[start : end - FRAME_BYTES]
