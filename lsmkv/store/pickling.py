"""A read-only store pickles as its place and its options, never its data, and opens again there.

Saved pickles name `reopen` and `_Import`, so both must stay in this module, with their arguments.
"""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

from lsmkv.engine.engine import Engine
from lsmkv.engine.options import Options
from lsmkv.fs import Folder

T = TypeVar("T")


def reduce_store(kind: type, engine: Engine, serializer: Any) -> tuple[Any, ...]:
    if not engine.options.readonly:
        raise TypeError(
            "a writable store cannot be pickled or copied, as it has one writer at a time: "
            "open it with readonly=True, or pass its path"
        )
    engine.status.check_readable()
    portable = _Import(serializer) if isinstance(serializer, ModuleType) else serializer
    return reopen, (kind, engine.folder, engine.options.cache_bytes, portable)


def reopen(
    kind: Callable[[Engine, Any], T], folder: Folder, cache_bytes: int, serializer: Any
) -> T:
    if isinstance(serializer, _Import):
        serializer = importlib.import_module(serializer.name)
    return kind(Engine(folder, Options(readonly=True, cache_bytes=cache_bytes)), serializer)


class _Import:
    """A module cannot be pickled, so it travels by its name."""

    def __init__(self, module: ModuleType) -> None:
        self.name = module.__name__
