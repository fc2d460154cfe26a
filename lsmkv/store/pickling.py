"""A read-only or shared store pickles as its place and its options, and opens again there."""

import copy
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

from lsmkv.engine.engine import Engine
from lsmkv.engine.options import Options
from lsmkv.fs import Folder
from lsmkv.sharing.opening import open_engine
from lsmkv.table.filters.user import UserFilter

T = TypeVar("T")


def reduce_store(kind: type, engine: Engine, serializer: Any) -> tuple[Any, ...]:
    if not engine.options.readonly and not engine.options.shared:
        raise TypeError(
            "a writable store cannot be pickled or copied, as it has one writer at a time: "
            "open it with shared=True or readonly=True, or pass its path"
        )
    engine.status.check_readable()
    portable = _Import(serializer) if isinstance(serializer, ModuleType) else serializer
    if engine.options.shared:  # its callback is for that one handle, and the settings are saved
        own = engine.options.for_reopening()._replace(on_event=None)
        return rejoin, (kind, engine.folder, own, portable)
    options = engine.options
    return reopen, (kind, engine.folder, options.cache_bytes, portable, options.user_filter)


def reopen(
    kind: Callable[[Engine, Any], T],
    folder: Folder,
    cache_bytes: int,
    serializer: Any,
    user_filter: UserFilter | None,
) -> T:
    options = Options(readonly=True, cache_bytes=cache_bytes, user_filter=user_filter)
    return kind(Engine(folder, options), _imported(serializer))


def rejoin(
    kind: Callable[[Engine, Any], T], folder: Folder, options: Options, serializer: Any
) -> T:
    return kind(open_engine(copy.copy(folder), options), _imported(serializer))


def _imported(serializer: Any) -> Any:
    is_module = isinstance(serializer, _Import)
    return importlib.import_module(serializer.name) if is_module else serializer


class _Import:
    """A module cannot be pickled, so it travels by its name."""

    def __init__(self, module: ModuleType) -> None:
        self.name = module.__name__
