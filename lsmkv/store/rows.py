"""The rows of one atomic write, gathered and encoded before anything is written."""

import numbers
import time
from datetime import timedelta
from typing import Any, TypeAlias

from lsmkv._twins import twin
from lsmkv.codec.entries import NEVER, RANGE_DELETE, TOMBSTONE, expiring
from lsmkv.codec.keys import Key, encode_key, key_range
from lsmkv.codec.values import Serializer, encode_value
from lsmkv.errors import ClosedError
from lsmkv.table.block import ROW_OVERHEAD_BYTES

TimeToLive: TypeAlias = float | timedelta | None

MAX_BATCH_BYTES = 1 << 30


def deadline_after(ttl: TimeToLive) -> float:
    """The Unix time at which something that is written now expires."""
    if ttl is None:
        return NEVER
    seconds: Any = ttl.total_seconds() if isinstance(ttl, timedelta) else ttl
    # NumPy's timedelta passes for a number, though it may count days or nanoseconds.
    if type(ttl).__name__ in ("bool", "timedelta64") or not isinstance(seconds, numbers.Real):
        raise TypeError(f"ttl must be seconds or a timedelta, not {type(ttl).__name__}")
    if not seconds >= 0:  # type: ignore[operator]  # NaN fails too
        raise ValueError(f"ttl must be zero or more, not {ttl}")
    try:
        return time.time() + float(seconds)
    except OverflowError:
        return NEVER


def range_row(start: Key | None, stop: Key | None, prefix: Key | None) -> tuple[bytes, bytes]:
    """The key and the entry of a range delete."""
    if start is None and stop is None and prefix is None:
        raise ValueError("delete_range needs a start, a stop or a prefix: to delete all, use clear")
    low, high = key_range(start, stop, prefix)
    return low, RANGE_DELETE + high


@twin
class Rows:
    """What a batch has gathered. `_keys` is None while it takes no rows."""

    def __init__(self, serializer: Serializer | None) -> None:
        self._serializer = serializer
        self._keys: list[bytes] | None = None
        self._entries: list[bytes] = []
        self._size_bytes = 0

    def put(self, key: Key, value: Any, *, ttl: TimeToLive = None) -> None:
        """Set `key`. `ttl` counts from this call."""
        entry = encode_value(value, self._serializer)
        self._add(encode_key(key), entry if ttl is None else expiring(entry, deadline_after(ttl)))

    def __setitem__(self, key: Key, value: Any) -> None:
        self.put(key, value)

    def delete(self, key: Key) -> None:
        """Delete `key`, whether or not it is there."""
        self._add(encode_key(key), TOMBSTONE)

    def _add(self, key: bytes, entry: bytes) -> None:
        if self._keys is None:
            raise ClosedError("a batch or transaction can be used only inside its `with` block")
        size_bytes = self._size_bytes + ROW_OVERHEAD_BYTES + len(key) + len(entry)
        if size_bytes > MAX_BATCH_BYTES:
            raise ValueError("a batch can take at most 1 GiB: for more, use bulk_load")
        self._size_bytes = size_bytes
        # No call lies between these, so Ctrl-C cannot part them.
        self._keys += (key,)
        self._entries += (entry,)
