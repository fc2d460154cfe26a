"""The reads that a store, a snapshot and a transaction share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any

from lsmkv.codec.entries import NEVER, deadline_of
from lsmkv.codec.keys import AFTER_ALL, BEFORE_ALL, Key, encode_key, key_range
from lsmkv.codec.values import Serializer, decode_value
from lsmkv.engine.status import Status
from lsmkv.store.scan import KEYS, PAIRS, VALUES, Scan
from lsmkv.tree.prefetch import find_many
from lsmkv.tree.view import View


class Reading(Mapping[Key, Any]):
    """A mapping in key order, compared by identity."""

    _serializer: Serializer | None
    _status: Status

    __eq__ = object.__eq__  # Mapping's own would read both sides whole
    __hash__ = object.__hash__

    @abstractmethod
    def _view(self) -> View:
        """The moment that a read should see."""

    def _find(self, key: bytes) -> bytes | None:
        """The live entry of an encoded key."""
        return self._view().find(key)

    def get(self, key: Key, default: Any = None) -> Any:
        """The value of `key`, or `default`. One filter check for each run, and about one block."""
        entry = self._find(encode_key(key))
        return default if entry is None else decode_value(entry, self._serializer)

    def __getitem__(self, key: Key) -> Any:
        entry = self._find(encode_key(key))
        if entry is None:
            raise KeyError(key)
        return decode_value(entry, self._serializer)

    def __contains__(self, key: Any) -> bool:
        return self._find(encode_key(key)) is not None

    def get_many(self, keys: Iterable[Key], default: Any = None) -> list[Any]:
        """The values of `keys`, in the order asked, all from one moment."""
        if isinstance(keys, str | bytes):
            raise TypeError("get_many takes an iterable of keys: for one key, use get")
        encoded = list(map(encode_key, keys))
        entries = find_many(self._view(), encoded)
        return [default if e is None else decode_value(e, self._serializer) for e in entries]

    def expires_at(self, key: Key) -> float | None:
        """The Unix time at which `key` expires, or None if it never does."""
        entry = self._find(encode_key(key))
        if entry is None:
            raise KeyError(key)
        deadline = deadline_of(entry)
        return None if deadline == NEVER else deadline

    def scan(
        self,
        start: Key | None = None,
        stop: Key | None = None,
        *,
        prefix: Key | None = None,
        reverse: bool = False,
    ) -> Iterator[tuple[Any, Any]]:
        """The pairs with `start <= key < stop` that have `prefix`, as they are at this call.

        The loop may write. It costs one block of each run to begin, then O(log runs) a pair.
        """
        return self._scan(PAIRS, *key_range(start, stop, prefix), reverse)

    def _scan(self, part: int, low: bytes, high: bytes, reverse: bool) -> Iterator[Any]:
        mergers = self._view().mergers(low, high, bool(reverse))
        return Scan(mergers, part, self._serializer, self._status)

    def _scan_all(self, part: int, reverse: bool = False) -> Iterator[Any]:
        return self._scan(part, BEFORE_ALL, AFTER_ALL, reverse)

    def __iter__(self) -> Iterator[Any]:
        return self._scan_all(KEYS)

    def __reversed__(self) -> Iterator[Any]:
        return self._scan_all(KEYS, reverse=True)

    def __len__(self) -> int:
        """Exact, and so it costs a scan: only a merge can tell which entries are live."""
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return next(iter(self), None) is not None

    def keys(self) -> Keys:
        return Keys(self)

    def values(self) -> Values:
        return Values(self)

    def items(self) -> Items:
        return Items(self)


class _Streaming:
    """A view that scans. The standard ones would look each key up, and could miss it by then."""

    _mapping: Reading
    _part: int

    def __iter__(self) -> Iterator[Any]:
        return self._mapping._scan_all(self._part)

    def __reversed__(self) -> Iterator[Any]:
        return self._mapping._scan_all(self._part, reverse=True)

    def __bool__(self) -> bool:
        return bool(self._mapping)


class Keys(_Streaming, KeysView[Any]):
    _part = KEYS


class Values(_Streaming, ValuesView[Any]):
    _part = VALUES

    def __contains__(self, value: object) -> bool:
        return any(found == value for found in self)


class Items(_Streaming, ItemsView[Any, Any]):
    _part = PAIRS
