"""The cache for blocks that had to be decompressed or fetched. Mapped blocks need none."""

from collections.abc import Hashable

ENTRY_OVERHEAD_BYTES = 256  # what Python spends on one more item


class BlockCache:
    """Forgets the blocks that were used least recently, half of `capacity_bytes` at a time.

    Blocks go into the young half. When that is full it becomes the old half, and what was in the
    old half and not used again is dropped. Unlike an exact order, this needs no lock.
    """

    def __init__(self, capacity_bytes: int) -> None:
        self.capacity_bytes = capacity_bytes
        self.reset()

    def reset(self) -> None:
        self._young: dict[Hashable, bytes] = {}
        self._old: dict[Hashable, bytes] = {}
        self._room_bytes = self.capacity_bytes // 2

    def get(self, key: Hashable) -> bytes | None:
        block = self._young.get(key)
        if block is None and (block := self._old.pop(key, None)) is not None:
            self.put(key, block)
        return block

    def put(self, key: Hashable, block: bytes) -> None:
        size = len(block) + ENTRY_OVERHEAD_BYTES
        if size > self._room_bytes:
            if size > self.capacity_bytes // 2:
                return
            self._old, self._young, self._room_bytes = self._young, {}, self.capacity_bytes // 2
        self._room_bytes -= size
        self._young[key] = block
