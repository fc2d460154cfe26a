"""A store's most frequent calls. They stand apart so that they can have a compiled twin."""

from typing import Any

from lsmkv._twins import twin
from lsmkv.codec.entries import expiring
from lsmkv.codec.keys import Key, encode_key
from lsmkv.codec.values import Serializer, decode_value, encode_value
from lsmkv.engine.handle import Handle
from lsmkv.store.rows import TimeToLive, deadline_after
from lsmkv.tree.view import Present


@twin
class HotCalls:
    _handle: Handle
    _present: Present
    _serializer: Serializer | None

    def get(self, key: Key, default: Any = None) -> Any:
        """The value of `key`, or `default`. One filter check for each run, and about one block."""
        entry = self._present.state.lookup.find(encode_key(key))
        return default if entry is None else decode_value(entry, self._serializer)

    def __getitem__(self, key: Key) -> Any:
        entry = self._present.state.lookup.find(encode_key(key))
        if entry is None:
            raise KeyError(key)
        return decode_value(entry, self._serializer)

    def __contains__(self, key: Any) -> bool:
        return self._present.state.lookup.find(encode_key(key)) is not None

    def put(self, key: Key, value: Any, *, ttl: TimeToLive = None) -> None:
        """Set `key`, to expire after `ttl` seconds or else never. One append to the log."""
        write = self._handle.writer.write  # raises if the store is closed or read-only
        entry = encode_value(value, self._serializer)
        if ttl is not None:
            entry = expiring(entry, deadline_after(ttl))
        write([encode_key(key)], [entry])

    def __setitem__(self, key: Key, value: Any) -> None:
        self.put(key, value)
