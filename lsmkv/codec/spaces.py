"""Which keys a mapping has: all of the store's, or those of one namespace."""

from typing import Protocol

from lsmkv.codec.keys import (
    AFTER_ALL,
    Key,
    decode_key,
    element_end,
    encode_key,
    key_range,
    prefix_end,
)
from lsmkv.errors import CorruptionError


class KeySpace(Protocol):
    """How a mapping's keys become the engine's, and back."""

    names: tuple[Key, ...]

    def encode(self, key: Key, /) -> bytes: ...

    def decode(self, encoded: bytes, /) -> Key: ...

    def bounds(self, start: Key, stop: Key, prefix: Key, /) -> tuple[bytes, bytes]: ...

    def holds(self, encoded: bytes, /) -> bool: ...


class AllKeys:
    """Each key stands for itself."""

    names: tuple[Key, ...] = ()
    encode = staticmethod(encode_key)
    decode = staticmethod(decode_key)
    bounds = staticmethod(key_range)

    def holds(self, encoded: bytes) -> bool:
        return True


ALL_KEYS = AllKeys()


class NamedSpace:
    """The keys `(name, k)`, each known as `k`. Inside another namespace, `(outer, (name, k))`.

    >>> users = NamedSpace(ALL_KEYS, "users")
    >>> users.decode(encode_key(("users", 7))), users.holds(encode_key(("users", 7, "email")))
    (7, False)
    """

    def __init__(self, outer: KeySpace, name: Key) -> None:
        self.names: tuple[Key, ...] = (*outer.names, name)
        # Each key is the same head, then `k` as an element, then the ends of the inner tuples.
        self.tail_bytes = len(outer.names)
        self.head = self.encode(0)[: -1 - self.tail_bytes]  # 0 takes one byte

    def encode(self, key: Key) -> bytes:
        for name in reversed(self.names):
            key = name, key
        return encode_key(key)

    def decode(self, encoded: bytes) -> Key:
        key = decode_key(encoded)
        for _ in self.names:
            assert isinstance(key, tuple)
            key = key[1]
        return key

    def bounds(self, start: Key, stop: Key, prefix: Key) -> tuple[bytes, bytes]:
        # Every tag is above 1, so this leaves out `(name,)`, which ends with the head.
        low = self.head + b"\x01" if start is None else self.encode(start)
        high = self.head + AFTER_ALL if stop is None else self.encode(stop)
        if prefix is None:
            return low, high
        stem = self.encode(prefix)[: -1 - self.tail_bytes]  # left open, so that it can go on
        return max(low, stem), min(high, prefix_end(stem, prefix))

    def holds(self, encoded: bytes) -> bool:
        """Whether a key within its bounds is its own. `(name, k, more)` lies there, and is not."""
        try:
            return element_end(encoded, len(self.head)) + self.tail_bytes == len(encoded)
        except (IndexError, ValueError) as error:
            raise CorruptionError("malformed key") from error
