"""`Store.memoize`: keeps a function's results under the keys `("memoize", name, digest)`."""

import functools
import hashlib
import inspect
import os
import secrets
import sys
import types
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from lsmkv.codec.keys import MAX_DEPTH
from lsmkv.codec.values import Serializer, encode_value
from lsmkv.store.expiry import TimeToLive, deadline_after

PREFIX = "memoize"
CONSTANTS = (type(None), type(...), bool, int, float, complex, str, bytes)

_MISSING = object()

# For each function's name: the data that it captured when it was last memoized, with their digests.
_captured: dict[str, tuple[list[Any], list[bytes]]] = {}


def memoizer(store: Any, ttl: TimeToLive, name: str | None) -> Callable[[Any], Any]:
    deadline_after(ttl)  # a wrong one is an error here, and not at the first call
    if not isinstance(name, str | None):
        raise TypeError(f"name must be a str, not {type(name).__name__}")
    return lambda function: _memoized(store, function, ttl, name)


def _memoized(store: Any, function: Any, ttl: TimeToLive, name: str | None) -> Any:
    prefix = PREFIX, _own_name(store, function) if name is None else name
    signature = inspect.signature(function)

    def key_of(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
        return *prefix, _call_digest(signature, args, kwargs, store._serializer)

    def call(*args: Any, **kwargs: Any) -> Any:
        if (result := store.get(key := key_of(*args, **kwargs), _MISSING)) is _MISSING:
            store.put(key, result := function(*args, **kwargs), ttl=ttl)
        return result

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        if (result := store.get(key := key_of(*args, **kwargs), _MISSING)) is _MISSING:
            store.put(key, result := await function(*args, **kwargs), ttl=ttl)
        return result

    wrapper: Any = call_async if inspect.iscoroutinefunction(function) else call
    functools.update_wrapper(wrapper, function)
    wrapper.forget = lambda *args, **kwargs: store.delete(key_of(*args, **kwargs))
    wrapper.clear = lambda: store.delete_range(prefix=prefix)
    return wrapper


# Which call it is


def _call_digest(
    signature: inspect.Signature, args: Any, kwargs: Any, serializer: Serializer | None
) -> bytes:
    """The same for each way to spell one call."""
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    parts = []
    for name, value in bound.arguments.items():
        try:
            parts.append(_digest_of(value, serializer))
        except TypeError as error:
            if value is not signature.parameters[name].default:
                raise TypeError(f"memoize cannot use the argument {name!r}: {error}") from error
            parts.append(_digest(b"default"))
    return _digest(b"call", *parts)


def _digest_of(value: Any, serializer: Serializer | None, depth: int = 0) -> bytes:
    """Types count, so 1 is not 1.0. The order of a dict or a set does not."""
    kind = type(value)
    if kind not in (tuple, list, set, frozenset, dict, Counter):
        return _leaf_digest(value, serializer)
    if depth > MAX_DEPTH:
        raise ValueError(f"an argument can nest at most {MAX_DEPTH} deep, and cannot hold itself")
    members = value.items() if isinstance(value, dict) else value
    parts = [_digest_of(member, serializer, depth + 1) for member in members]
    return _digest(kind.__name__.encode(), *(parts if kind in (tuple, list) else sorted(parts)))


def _leaf_digest(value: Any, serializer: Serializer | None) -> bytes:
    """The type goes in too, as an encoding may drop it: to JSON, all named tuples are lists."""
    kind = type(value).__qualname__
    if type(value) is memoryview:
        kind += f" {value.format} {value.shape}"
    try:
        encoded = encode_value(value, None)  # unlike a pickle, the same for equal values
    except TypeError:
        encoded = encode_value(value, serializer)
    return _digest(b"value", kind.encode(), b"\x00", encoded)


def _digest(kind: bytes, *parts: bytes) -> bytes:
    return hashlib.blake2b(b"".join(parts), digest_size=20, person=kind).digest()


# Which function it is


def _own_name(store: Any, function: Any) -> str:
    """Where it is defined, and a digest of its code and of the values that it has captured.

    The place alone is not enough: lambdas share one, as do the functions that one factory makes.
    """
    if not _is_plain_function(function):
        raise TypeError(f"memoize needs a name= for {function!r}, which is not a plain function")
    objects: list[Any] = []
    text = "\n".join(_describe(function, objects, set()))
    digest = _digest(b"function", text.encode("utf-8", "surrogatepass"))
    name = f"{_home_of(function)}:{function.__qualname__}:{digest[:8].hex()}"
    name += _captured_digest(name, objects)[:8].hex()
    root = getattr(store, "_root", store)
    objects = [each for each in objects if each is not store and each is not root]  # no cycle
    first = vars(root).setdefault("_memoized", {}).setdefault((store._space.names, name), objects)
    if list(map(id, first)) == list(map(id, objects)):
        return name
    warnings.warn(
        f"{function.__qualname__} differs from another memoized function only in the objects that "
        "it has captured, so its results will not be found by a later run: give each a name=",
        RuntimeWarning,
        stacklevel=4,
    )
    return f"{name}:{secrets.token_hex(8)}"


def _is_plain_function(thing: Any) -> bool:
    """A bound method and a `partial` are not: they carry arguments that their names leave out."""
    owner = getattr(thing, "__self__", None)
    is_bound = isinstance(thing, functools.partial) or not isinstance(
        owner, types.ModuleType | None
    )
    return inspect.isroutine(thing) and hasattr(thing, "__qualname__") and not is_bound


def _captured_digest(name: str, objects: list[Any]) -> bytes:
    """Of the objects that a store could hold, such as a dict of settings.

    A function may fill a list that it has captured. So the same objects keep their first digest.
    """
    data, parts = [], []
    known, digests = _captured.get(name, ([], []))
    first_digests = dict(zip(map(id, known), digests, strict=True))
    for each in objects:
        with suppress(TypeError, ValueError):
            parts.append(first_digests.get(id(each)) or _digest_of(each, None))
            data.append(each)
    _captured[name] = data, parts
    return _digest(b"captured", *parts)


def _home_of(function: Any) -> str:
    """Every script is the module `__main__`, and in a spawned process `__mp_main__`."""
    module = str(function.__module__)
    if module not in ("__main__", "__mp_main__"):
        return module
    path = getattr(function, "__globals__", vars(sys.modules["__main__"])).get("__file__")
    return os.path.realpath(path) if path else "__main__"


def _describe(thing: Any, objects: list[Any], seen: set[int]) -> Iterator[str]:
    """What is the same in every run. Other objects are only added to `objects`."""
    if type(thing) in CONSTANTS:
        yield hex(thing) if type(thing) is int else repr(thing)
    elif type(thing) is frozenset:
        yield repr(sorted(list(_describe(member, objects, seen)) for member in thing))
    elif isinstance(thing, type | types.ModuleType | types.BuiltinFunctionType):
        yield thing.__name__
        objects.append(thing)
    elif (parts := _parts_of(thing)) is None:
        objects.append(thing)
    elif id(thing) not in seen:  # a function can capture itself
        yield "("
        for part in parts:
            yield from _describe(part, objects, seen | {id(thing)})
        yield ")"


def _parts_of(thing: Any) -> tuple[Any, ...] | None:
    if isinstance(thing, types.CodeType):
        return thing.co_code, thing.co_consts, thing.co_names
    if isinstance(thing, types.FunctionType):
        defaults = thing.__defaults__, tuple((thing.__kwdefaults__ or {}).values())
        return thing.__code__, defaults, *map(_content_of, thing.__closure__ or ())
    return thing if type(thing) is tuple else None


def _content_of(cell: types.CellType) -> Any:
    with suppress(ValueError):  # the variable is not set yet
        return cell.cell_contents
    return None
