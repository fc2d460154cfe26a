"""A store's point reads. They stand apart so that they can have a compiled twin."""

from typing import Any

from lsmkv._twins import twin
from lsmkv.codec.keys import Key, encode_key
from lsmkv.codec.values import Serializer, decode_value
from lsmkv.engine.view import Present


@twin
class Getting:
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
