"""A read-only store pickles as its place and its options, never its data, and opens again there."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from lsmkv.engine.handle import ReadOnlyHandle
from lsmkv.fs import Folder

if TYPE_CHECKING:
    from lsmkv.store.store import Store


def reduce_store(store: Store) -> tuple[Callable[..., Store], tuple[Any, ...]]:
    handle, serializer = store._handle, store._serializer
    if not isinstance(handle, ReadOnlyHandle):
        raise TypeError(
            "a writable store cannot be pickled or copied, as it has one writer at a time: "
            "open it with readonly=True, or pass its path"
        )
    if store._gate.refuse:
        store._gate.refuse()
    portable = _Import(serializer) if isinstance(serializer, ModuleType) else serializer
    return reopen, (type(store), handle.folder, handle.cache.capacity_bytes, portable)


def reopen(kind: type[Store], folder: Folder, cache_bytes: int, serializer: Any) -> Store:
    if isinstance(serializer, _Import):
        serializer = importlib.import_module(serializer.name)
    return kind(ReadOnlyHandle(folder, cache_bytes), serializer)


class _Import:
    """A module cannot be pickled, so it travels by its name."""

    def __init__(self, module: ModuleType) -> None:
        self.name = module.__name__
