"""The cache for blocks that had to be decompressed or fetched. Mapped blocks need none."""

import threading
from collections import OrderedDict
from collections.abc import Hashable

ENTRY_OVERHEAD_BYTES = 256  # what Python spends on one more item


class BlockCache:
    """Forgets the least recently used blocks once it holds more than `capacity_bytes`."""

    def __init__(self, capacity_bytes: int) -> None:
        self.capacity_bytes = capacity_bytes
        self.reset()

    def reset(self) -> None:
        self.size_bytes = 0
        self._blocks: OrderedDict[Hashable, bytes] = OrderedDict()
        self._lock = threading.RLock()

    def get(self, key: Hashable) -> bytes | None:
        if key not in self._blocks:
            return None
        with self._lock:
            block = self._blocks.get(key)
            if block is not None:
                self._blocks.move_to_end(key)
            return block

    def put(self, key: Hashable, block: bytes) -> None:
        size = len(block) + ENTRY_OVERHEAD_BYTES
        with self._lock:
            if size > self.capacity_bytes or key in self._blocks:
                return
            self.size_bytes += size
            self._blocks[key] = block
            while self.size_bytes > self.capacity_bytes and self._blocks:
                _, oldest = self._blocks.popitem(last=False)
                self.size_bytes -= len(oldest) + ENTRY_OVERHEAD_BYTES
