"""Keeps results under the keys `("memoize", name, arguments, circumstances)`.

A call that misses first writes a claim: a random token, beside the key of its result. It keeps its
result only if that token is still there. `forget` and `clear` delete claims with the results, so
they reach a running call in any process. A claim that is evicted costs a miss, and no more.
"""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from datetime import timedelta
from enum import Enum, auto
from pickle import PicklingError
from typing import Any, Protocol

from lsmkv.errors import CorruptionError, SerializerError
from lsmkv.memoize.calls import Call
from lsmkv.memoize.copies import UnfaithfulCopy, check_copy

PREFIX = "memoize"
CLAIM_LASTS = timedelta(days=30)  # if its process is killed, and the call is never made again


class _Missing(Enum):
    """Not an `object()`, which cloudpickle would copy when it sends a memoized function."""

    RESULT = auto()


MISSING: Any = _Missing.RESULT


class Keys(Protocol):
    """The calls that a store and its transactions share."""

    def get(self, key: Any, default: Any = None) -> Any: ...

    def put(self, key: Any, value: Any, *, ttl: Any = None) -> None: ...

    def delete(self, key: Any) -> None: ...

    def delete_range(self, *, start: Any = None, stop: Any = None) -> None: ...

    def scan_keys(self, *, prefix: Any = None) -> Iterable[Any]: ...


class Storage(Keys, Protocol):
    """A store or a namespace."""

    @property
    def aio(self) -> Any: ...

    def transaction(self) -> AbstractContextManager[Keys]: ...


class Results:
    """Those under one name."""

    def __init__(self, storage: Storage, name: str, ttl: Any) -> None:
        self._storage, self._name, self.ttl = storage, name, ttl

    @property
    def aio(self) -> Any:
        return self._storage.aio

    def find(self, call: Call, storage: Storage | None = None) -> Any:
        """The result, or MISSING. One lookup, in `storage` if that is another handle."""
        return _read(self._storage if storage is None else storage, (PREFIX, self._name, *call))

    def through(self, storage: Storage) -> "Results":
        """The same results, by way of another handle."""
        return Results(storage, self._name, self.ttl)

    def token_of(self, call: Call) -> bytes | None:
        """That of the call's claim, if it has one."""
        token: bytes = _read(self._storage, self._claim_key(call))
        return None if token is MISSING else token

    def claim(self, call: Call, token: bytes) -> bytes:
        """Claim it with `token`, unless it has a claim. Returns the token that counts."""
        with self._storage.transaction() as tx:
            found: bytes = _read(tx, key := self._claim_key(call))
            token = token if found is MISSING else found
            tx.put(key, token, ttl=CLAIM_LASTS)
        return token

    def renew(self, call: Call, token: bytes) -> bool:
        """Take over a claim that another call made. Returns whether it is still there."""
        with self._storage.transaction() as tx:
            if is_there := self._take_claim(tx, call, token):
                tx.put(self._claim_key(call), token, ttl=CLAIM_LASTS)
        return is_there

    def keep(self, call: Call, token: bytes, result: Any) -> None:
        """Swap the claim for the result. Raises `UnfaithfulCopy` if a hit would give another."""
        with self._storage.transaction() as tx:
            if self._take_claim(tx, call, token):
                try:
                    tx.put(key := (PREFIX, self._name, *call), result, ttl=self.ttl)
                    check_copy(result, lambda: tx.get(key, result))  # with `ttl=0` it is gone
                # pickle raises the last two for a class that it cannot find, as in a joblib worker.
                except (SerializerError, PicklingError, AttributeError) as error:
                    raise UnfaithfulCopy(str(error)) from error

    def give_up(self, call: Call, token: bytes) -> None:
        with self._storage.transaction() as tx:
            self._take_claim(tx, call, token)

    def _take_claim(self, tx: Keys, call: Call, token: bytes) -> bool:
        if is_ours := _read(tx, key := self._claim_key(call)) == token:
            tx.delete(key)
        return bool(is_ours)

    def _claim_key(self, call: Call) -> tuple[Any, ...]:
        return PREFIX, self._name, *call, "claim"

    def forget(self, arguments: bytes) -> None:
        """One short scan. A range tombstone for each call would slow the reads that follow."""
        with self._storage.transaction() as tx:
            for key in list(tx.scan_keys(prefix=(PREFIX, self._name, arguments))):
                tx.delete(key)

    def clear(self, longer_names_too: bool) -> None:
        """Before 0.3, a function's version was the end of its name."""
        stop = self._name + ("\U0010ffff" if longer_names_too else "\x00")
        self._storage.delete_range(start=(PREFIX, self._name), stop=(PREFIX, stop))


def _read(keys: Keys, key: tuple[Any, ...]) -> Any:
    try:
        return keys.get(key, MISSING)
    except (SerializerError, CorruptionError):
        return MISSING
