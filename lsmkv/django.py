"""A cache back end for Django: `"BACKEND": "lsmkv.django.Cache"`. See docs/cache.md."""

import os
import pickle
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from django.core.cache.backends.base import DEFAULT_TIMEOUT, MEMCACHE_MAX_KEY_LENGTH, BaseCache
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed

import lsmkv
from lsmkv import location
from lsmkv._forks import RenewedLock
from lsmkv.engine.options import Options
from lsmkv.sharing.opening import open_engine
from lsmkv.version.manifest import find_manifest
from lsmkv.waiting import threads

__all__ = ["Cache"]

# Pages are read soon after they are set, and until its flush a large value is read from the log
# and checked each time. That takes over twice as long as to read it from the memtable.
DEFAULTS = {"shared": True, "max_bytes": 1 << 30, "blob_bytes": 64 << 10}

# Django makes a `Cache` for each thread, and under ASGI for each request. They share one handle.
_stores: dict[str, lsmkv.Store] = {}
_opening = RenewedLock()

Version = int | None


class Cache(BaseCache):  # type: ignore[misc]
    """Each value is pickled whole, as with Django's own back ends. Each write is atomic."""

    def __init__(self, folder: str | os.PathLike[str], params: dict[str, Any]) -> None:
        super().__init__(params)
        if not folder:
            raise ImproperlyConfigured("lsmkv.django.Cache needs a folder as its LOCATION")
        self._options: dict[str, Any] = DEFAULTS | params.get("OPTIONS", {})
        serializer = self._options.get("serializer") or pickle
        self._dumps, self._loads = serializer.dumps, serializer.loads
        self._path = os.fspath(folder)
        self._which = repr((self._path, self._options))

    @property
    def store(self) -> lsmkv.Store:
        """The open store, as for `cache.store.lock(name)`."""
        if (store := _stores.get(self._which)) is None:
            with _opening.lock:
                if (store := _stores.get(self._which)) is None:
                    store = _stores[self._which] = _open(self._path, self._options)
        return store

    async def _aio(self) -> Any:
        if (store := _stores.get(self._which)) is None:
            store = await threads.result_of(threads.start(lambda: self.store))
        return store.aio

    def validate_key(self, key: Any) -> None:
        """Django's check takes longer than a lookup, so it gets only keys that it may warn of."""
        if len(key) > MEMCACHE_MAX_KEY_LENGTH or " " in key or not key.isprintable():
            super().validate_key(key)

    def _ttl(self, timeout: Any) -> Any:
        seconds = self.default_timeout if timeout is DEFAULT_TIMEOUT else timeout
        return None if seconds is None else max(seconds, 0)

    def _keys(self, keys: Iterable[Any], version: Version) -> dict[Any, str]:
        return {key: self.make_and_validate_key(key, version) for key in keys}

    # Reading

    def get(self, key: Any, default: Any = None, version: Version = None) -> Any:
        found = self.store.get(self.make_and_validate_key(key, version))
        return default if found is None else self._loads(found)

    async def aget(self, key: Any, default: Any = None, version: Version = None) -> Any:
        found = await (await self._aio()).get(self.make_and_validate_key(key, version))
        return default if found is None else self._loads(found)

    def has_key(self, key: Any, version: Version = None) -> bool:
        return self.make_and_validate_key(key, version) in self.store

    async def ahas_key(self, key: Any, version: Version = None) -> bool:
        return bool(await (await self._aio()).contains(self.make_and_validate_key(key, version)))

    def get_many(self, keys: Iterable[Any], version: Version = None) -> dict[Any, Any]:
        made = self._keys(keys, version)
        return self._loaded(made, self.store.get_many(made.values()))

    async def aget_many(self, keys: Iterable[Any], version: Version = None) -> dict[Any, Any]:
        made = self._keys(keys, version)
        return self._loaded(made, await (await self._aio()).get_many(made.values()))

    def _loaded(self, keys: Iterable[Any], found: list[Any]) -> dict[Any, Any]:
        pairs = zip(keys, found, strict=True)
        return {key: self._loads(data) for key, data in pairs if data is not None}

    # Writing

    def set(
        self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: Version = None
    ) -> None:
        key = self.make_and_validate_key(key, version)
        self.store.put(key, self._dumps(value), ttl=self._ttl(timeout))

    async def aset(
        self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: Version = None
    ) -> None:
        key, data = self.make_and_validate_key(key, version), self._dumps(value)
        await (await self._aio()).put(key, data, ttl=self._ttl(timeout))

    def add(
        self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: Version = None
    ) -> bool:
        key = self.make_and_validate_key(key, version)
        return self.store.put_if_absent(key, self._dumps(value), ttl=self._ttl(timeout))

    async def aadd(
        self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: Version = None
    ) -> bool:
        key, data = self.make_and_validate_key(key, version), self._dumps(value)
        return bool(await (await self._aio()).put_if_absent(key, data, ttl=self._ttl(timeout)))

    def set_many(
        self, data: Mapping[Any, Any], timeout: Any = DEFAULT_TIMEOUT, version: Version = None
    ) -> list[Any]:
        self.store.update(self._dumped(data, version), ttl=self._ttl(timeout))
        return []  # the keys that failed

    async def aset_many(
        self, data: Mapping[Any, Any], timeout: Any = DEFAULT_TIMEOUT, version: Version = None
    ) -> list[Any]:
        pairs = self._dumped(data, version)
        await (await self._aio()).update(pairs, ttl=self._ttl(timeout))
        return []

    def _dumped(self, data: Mapping[Any, Any], version: Version) -> dict[str, Any]:
        return {made: self._dumps(data[key]) for key, made in self._keys(data, version).items()}

    def touch(self, key: Any, timeout: Any = DEFAULT_TIMEOUT, version: Version = None) -> bool:
        return self.store.touch(self.make_and_validate_key(key, version), self._ttl(timeout))

    async def atouch(
        self, key: Any, timeout: Any = DEFAULT_TIMEOUT, version: Version = None
    ) -> bool:
        key = self.make_and_validate_key(key, version)
        return bool(await (await self._aio()).touch(key, self._ttl(timeout)))

    def incr(self, key: Any, delta: Any = 1, version: Version = None) -> Any:
        with self.store.transaction() as tx:
            return self._add_to(tx, key, delta, version)

    async def aincr(self, key: Any, delta: Any = 1, version: Version = None) -> Any:
        async with (await self._aio()).transaction() as tx:
            return self._add_to(tx, key, delta, version)

    def _add_to(self, tx: lsmkv.Transaction, key: Any, delta: Any, version: Version) -> Any:
        if (found := tx.get(made := self.make_and_validate_key(key, version))) is None:
            raise ValueError(f"Key '{key}' not found")
        tx.put(made, self._dumps(total := self._loads(found) + delta), ttl=lsmkv.KEEP)
        return total

    # Deleting

    def delete(self, key: Any, version: Version = None) -> bool:
        return self.store.pop(self.make_and_validate_key(key, version), None) is not None

    async def adelete(self, key: Any, version: Version = None) -> bool:
        key = self.make_and_validate_key(key, version)
        return await (await self._aio()).pop(key, None) is not None

    def delete_many(self, keys: Iterable[Any], version: Version = None) -> None:
        with self.store.batch() as batch:
            for key in self._keys(keys, version).values():
                batch.delete(key)

    async def adelete_many(self, keys: Iterable[Any], version: Version = None) -> None:
        async with (await self._aio()).batch() as batch:
            for key in self._keys(keys, version).values():
                batch.delete(key)

    def clear(self) -> None:
        self.store.clear()

    async def aclear(self) -> None:
        await (await self._aio()).clear()


def _open(path: str, options: dict[str, Any]) -> lsmkv.Store:
    if options.get("create", True) and not options.get("readonly"):
        _create_privately(path, bool(options["shared"]))
    return lsmkv.open(path, **options)


def _create_privately(path: str, is_shared: bool) -> None:
    """Sessions are secrets, and unpickling runs code. Later files take the mode of the first."""
    folder = location.open_folder(path)
    if not folder.is_remote and find_manifest(folder)[0] is None:
        os.makedirs(folder.path, 0o700, exist_ok=True)
        with suppress(PermissionError):  # a volume's root may be another user's
            os.chmod(folder.path, 0o700)
        folder.keep_as_private_as(folder)  # one that holds no store counts as private
        open_engine(folder, Options(shared=is_shared, background=False)).close()


def _forget_stores(setting: str, **_: object) -> None:
    """A test that overrides CACHES may go on to delete the folder."""
    while setting == "CACHES" and _stores:
        _stores.popitem()[1].close()


setting_changed.connect(_forget_stores)
