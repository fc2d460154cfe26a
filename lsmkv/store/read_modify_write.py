"""The calls that read an entry and then write, with no other write between the two."""

import numbers
from typing import Any

from lsmkv.blobs.reader import Blobs
from lsmkv.codec.entries import DEADLINE, EXPIRING, TOMBSTONE, deadline_of, expiring
from lsmkv.codec.keys import Key
from lsmkv.codec.values import decode_value, encode_value
from lsmkv.engine.engine import Change
from lsmkv.read.front import lowest_row
from lsmkv.store.expiry import KEEP, Moment, TimeToLive
from lsmkv.store.reading import Reading
from lsmkv.store.writing import Write, Writing
from lsmkv.wal.write_batch import WriteBatch

_REQUIRED: Any = object()


class ReadModifyWrite(Writing, Reading):
    """For a store, a transaction, and their namespaces. Each call costs a lookup and a put."""

    def _change(self, key: Key, change: Change) -> Any:
        """Call `change` with the live entry of `key`, and write the entry that it gives, if any."""
        return self._destination()._adjust(self._space.encode(key), change)

    def _find_to_keep(self, key: bytes) -> bytes | None:
        """The entry whose deadline `ttl=KEEP` keeps."""
        return self._find(key)

    def put_if_absent(
        self, key: Key, value: Any, *, ttl: TimeToLive = None, expires_at: Moment = None
    ) -> bool:
        """Put, unless `key` is there. True if it wrote."""
        entry = expiring(encode_value(value, self._serializer), self._deadline(ttl, expires_at))
        return bool(self._change(key, lambda found, _: (None, False) if found else (entry, True)))

    def setdefault(self, key: Key, default: Any = None) -> Any:
        """The value of `key`, which is first set to `default` if it is absent."""

        def change(found: bytes | None, blobs: Blobs) -> tuple[bytes | None, Any]:
            if found is None:
                return encode_value(default, self._serializer), default
            return None, decode_value(blobs.value(found), self._serializer)

        return self._change(key, change)

    def __delitem__(self, key: Key) -> None:
        if not self._change(key, lambda found, _: (TOMBSTONE, True) if found else (None, False)):
            raise KeyError(key)

    def pop(self, key: Key, default: Any = _REQUIRED) -> Any:
        """Delete `key` and return its value. A value that cannot be read is not deleted."""

        def change(found: bytes | None, blobs: Blobs) -> tuple[bytes | None, Any]:
            return (
                (TOMBSTONE, decode_value(blobs.value(found), self._serializer))
                if found
                else (None, default)
            )

        if (value := self._change(key, change)) is _REQUIRED:
            raise KeyError(key)
        return value

    def popitem(self) -> tuple[Any, Any]:
        """Delete the smallest key, and return it with its value. One in a series needs no seek."""

        def work(write: Write) -> tuple[Any, Any]:
            view = self._view()
            if (row := lowest_row(view, self._space)) is None:
                raise KeyError("popitem(): it is empty")
            key, entry = row
            value = decode_value(view.version.blobs.value(entry), self._serializer)
            pair = self._space.decode(key), value
            write(WriteBatch(key, TOMBSTONE))
            return pair

        popped: tuple[Any, Any] = self._destination()._atomically(work)
        return popped

    def incr(self, key: Key, by: float = 1, *, ttl: TimeToLive = None) -> Any:
        """Add `by` to the number under `key`, and return the sum. One lookup and one put.

        An absent key counts as 0, and only then does `ttl` apply: a live key keeps its expiry.
        """
        step, deadline = _as_number(by), self._deadline(ttl)

        def add(entry: bytes | None, blobs: Blobs) -> tuple[bytes, Any]:
            if entry is None:
                return expiring(encode_value(step, None), deadline), step
            old = decode_value(blobs.value(entry), self._serializer)
            if type(old) not in (int, float):
                raise TypeError(f"incr needs an int or a float, and found a {type(old).__name__}")
            return expiring(encode_value(old + step, None), deadline_of(entry)), old + step

        return self._change(key, add)

    def touch(self, key: Key, ttl: TimeToLive) -> bool:
        """Make `key` expire after `ttl` seconds, or with None never. False if it is absent.

        It writes a small value again, and of a large one only the pointer.
        """
        deadline = self._deadline(ttl)

        def renew(entry: bytes | None, _: Blobs) -> tuple[bytes | None, bool]:
            if entry is None or ttl is KEEP:
                return None, entry is not None
            value = entry[DEADLINE.size :] if entry.startswith(EXPIRING) else entry
            return expiring(value, deadline), True

        return bool(self._change(key, renew))


def _as_number(by: Any) -> float:
    if type(by) is int:
        return by
    if type(by) is bool or not isinstance(by, numbers.Integral | float):
        raise TypeError(f"by must be an int or a float, not {type(by).__name__}")
    return float(by) if isinstance(by, float) else int(by)
