"""What each kind of value is made of.

An object is taken apart by `__reduce_ex__`, as `copy` and `pickle` do. That shows state that lies
in C, and it fails for an object that has no such state to show, such as a lock. Nothing is rebuilt.
"""

import copyreg
import gc
import struct
import sys
import types
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property
from itertools import chain
from json import JSONDecoder
from pickle import whichmodule  # type: ignore[attr-defined]
from threading import local
from typing import Any

from lsmkv.memoize import code_parts
from lsmkv.memoize.context import Context, Parts, StandIn
from lsmkv.memoize.homes import is_found_as, is_own_class, is_own_code, module_of, package_of

STATE_METHODS = "__reduce_ex__", "__reduce__", "__getstate__"

# Python's own types that `__reduce_ex__` refuses or only names, and the attributes that they are.
ATTRIBUTES: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    property: ("fget", "fset", "fdel"),
    cached_property: ("func",),
    classmethod: ("__func__",),
    staticmethod: ("__func__",),
    memoryview: ("format", "shape", "readonly"),
    struct.Struct: ("format",),
    type(JSONDecoder().scan_once): (  # type: ignore[attr-defined]
        *("strict", "object_hook", "object_pairs_hook"),
        *("parse_float", "parse_int", "parse_constant"),
    ),
}

# An object with one of these is a handle: a lock, a thread, or a way to the world outside.
HANDLE_METHODS = {"close", "aclose", "fileno", "acquire", "dispose", "shutdown", "put_nowait"}
HANDLE_METHODS |= {"is_alive", "add_done_callback", "wrap_socket"}
# What these libraries pickle, though it follows from the rest: a cache, and a class's address.
NOTES_IN_STATE = {
    ("pandas", f"{each}Array"): "_cache" for each in ("Datetime", "Timedelta", "Period")
}
NOTES_IN_STATE["pydantic", "Decorator"] = "cls_ref"
WORD = struct.calcsize("P")


class Unordered(list[Any]):
    """A set's members, which the walk puts in an order of its own."""


def parts_of(value: Any, context: Context) -> Parts:
    kind = type(value)  # and never `isinstance`, which a proxy can answer as it likes
    if kind is tuple or kind is list:
        context.leads.hear(value)
        return chain([kind.__name__], value)
    if value is sys.modules:
        context.uses("sys", "modules")
        return iter(["modules"])
    if kind is dict:
        context.leads.hear((pairs := value.copy()).values())
        context.leads.hear(key for key in pairs if type(key) is str and not key.isidentifier())
        return chain(["dict"], chain.from_iterable(pairs.items()))
    if kind is set or kind is frozenset:
        context.leads.hear(value)
        return iter([kind.__name__, Unordered(value)])
    for base, parts in BY_BASE:
        if issubclass(kind, base):
            return parts(value, context)
    return _object_parts(value, context)


def _object_parts(value: Any, context: Context) -> Parts:
    kind = type(value)
    if context.classes is not None:
        context.classes[id(kind)] = kind
    yield from ("object", kind)
    try:
        state = [*_state_of(value, context)]
    except Exception:  # classes refuse with all kinds of errors
        context.undescribed.append((context.variable, kind))
        state = ["undescribed", *_what_shows(value)]
        if not (context.is_in_handle or is_handle(kind) or _shows_all(value)):
            context.doubts[context.variable] = f"the {kind.__name__} in {context.variable!r}"
    outer = context.is_in_handle
    context.is_in_handle = not is_own_class(kind, context.homes) and (outer or is_handle(kind))
    yield from state
    context.is_in_handle = outer


def _state_of(value: Any, context: Context) -> Parts:
    kind = type(value)
    if kind in weakref.ProxyTypes:
        target = value.__reduce_ex__.__self__  # a proxy hands out its object's methods
        yield next(target for each in weakref.getweakrefs(target) if each is value)
    elif name := _library_name(value, context):
        context.uses(*name)
        yield "named " + ".".join(name)
    elif base := next((each for each in kind.__mro__ if each in ATTRIBUTES), None):
        yield from (getattr(value, attribute) for attribute in ATTRIBUTES[base])
        yield bytes(value) if base is memoryview else None
        yield from () if kind is base else _attributes(value, context)
    elif kind is types.MappingProxyType or kind in VIEWS:
        yield list(value.items() if kind is types.MappingProxyType else value)
    elif _is_hash_of_its_name(value):
        yield vars(value)
    elif issubclass(kind, weakref.ref):
        yield value()
    elif issubclass(kind, set | frozenset):
        context.leads.hear(value)
        yield from (Unordered(value), *_attributes(value, context))
    else:
        if _may_hide_state(kind, context):  # first, as asking for a `__dict__` can create it
            yield from (*_content(value), *_attributes(value, context))
        yield from _reduced(value, context)


def _is_hash_of_its_name(value: Any) -> bool:
    """As a symbol of SQLAlchemy's is. A string's hash differs from run to run."""
    name = getattr(value, "__dict__", {}).get("name") if issubclass(type(value), int) else None
    return type(name) is str and int.__index__(value) == hash(name)


def _library_name(value: Any, context: Context) -> tuple[str, str] | None:
    """Of a library's function that is some other object, such as `random.randint`."""
    if not callable(value) or not isinstance(name := getattr(value, "__name__", None), str):
        return None
    module = module_of(value)
    return (
        (module, name) if is_found_as(value, module, name) and module not in context.homes else None
    )


def _reduced(value: Any, context: Context) -> Parts:
    kind: Any = type(value)
    reducer = copyreg.dispatch_table.get(kind)
    if is_own_code(reducer, context.homes):  # it may leave out what a function can still see
        reducer = None
    if not reducer and _skips_its_base(kind, context):
        raise TypeError("its state leaves out that of its base")
    recipe: Any = reducer(value) if reducer else kind.__reduce_ex__(value, 4)
    if not isinstance(recipe, str):
        maker, arguments, state, members, pairs, setter = [*recipe, *[None] * 4][:6]
        if note := NOTES_IN_STATE.get((package_of(kind), kind.__name__)):
            state = _without(note, state)
        yield from ("made", maker, arguments, state, list(members or ()), list(pairs or ()), setter)
        if state is None and _is_looked_up(value, maker, arguments):
            yield from _attributes(value, context)
    elif hasattr(value, "__wrapped__") or is_own_class(kind, context.homes):
        yield from ("wrapper", recipe, *_attributes(value, context))  # such as an `lru_cache`
    elif is_found_as(value, module := whichmodule(value, recipe), recipe):
        context.uses(module, recipe)
        yield from ("named", module, recipe)
    else:
        raise TypeError("it has only a name, which does not lead to it")


def _without(note: str, state: Any) -> Any:
    """A state is a dict of attributes, or a tuple that holds one."""
    if type(state) is tuple:
        return tuple(_without(note, each) if type(each) is dict else each for each in state)
    if type(state) is dict and note in state:
        return {name: value for name, value in state.items() if name != note}
    return state


def _is_looked_up(value: Any, maker: Any, arguments: Any) -> bool:
    """Whether its pickle says only where to find it, as that of a Django model's field does.

    A logger is found by name too, but what it holds is the way to the log.
    """
    is_by_name = all(issubclass(type(each), str | type) for each in arguments)
    is_logger = any(package_of(cls) == "logging" for cls in type(value).__mro__)
    return is_by_name and not isinstance(maker, type) and not is_logger


def _may_hide_state(kind: type, context: Context) -> bool:
    """A class may leave out of its pickle what a function can still see.

    A library that says what the state of its own class is, is believed: it leaves out caches.
    """
    author = next(cls for cls in kind.__mro__ if not vars(cls).keys().isdisjoint(STATE_METHODS))
    if _builtin_base(kind):
        return True
    if author is object:
        return False
    return is_own_class(kind, context.homes) or package_of(author) != package_of(kind)


def _skips_its_base(kind: Any, context: Context) -> bool:
    """A `__getstate__` of the user's makes `object` take apart what only C can see into."""
    is_plain = kind.__reduce_ex__ is object.__reduce_ex__ and kind.__reduce__ is object.__reduce__
    if not is_plain or not is_own_class(kind, context.homes) or _builtin_base(kind):
        return False
    base = next(cls for cls in kind.__mro__ if type(vars(cls).get("__new__")) is type(len))
    says_its_state = hasattr(base, "__getnewargs__") or "__getstate__" in vars(base)
    return not says_its_state and _has_fields(base)


def _has_fields(kind: type) -> bool:
    """Whether an instance has room for more than its `__dict__`."""
    pointers = (kind.__dictoffset__ > 0) + (kind.__weakrefoffset__ > 0)
    return kind.__basicsize__ > object.__basicsize__ + WORD * pointers


def _builtin_base(kind: type) -> Any:
    bases = dict, list, tuple, str, bytes, int, float
    return next((base for base in bases if issubclass(kind, base)), None)


def _content(value: Any) -> Iterable[Any]:
    """What a subclass of a built-in type holds, whatever its methods say."""
    base = _builtin_base(type(value))
    if base is dict:
        return [[*dict.items(value)]]
    if base is list:
        return [list.copy(value)]
    return [base.__getnewargs__(value)] if base else ()


def _attributes(value: Any, context: Context) -> Parts:
    """Its `__dict__`, and the slots that the user's classes gave it."""
    yield getattr(value, "__dict__", None)
    for cls in type(value).__mro__:
        if is_own_class(cls, context.homes):
            for name, slot in list(vars(cls).items()):
                if type(slot) is types.MemberDescriptorType:
                    with suppress(AttributeError):  # it is not set
                        yield {name: slot.__get__(value)}


def _what_shows(value: Any) -> Parts:
    """As little as can be is left to count by its type."""
    if package_of(type(value)) == "lsmkv":  # another store, which is as much a file as any
        return
    with suppress(Exception):
        yield vars(value)
    for name in "__wrapped__", "_self_wrapper":  # a `wrapt` decorator's
        with suppress(Exception):
            yield name, object.__getattribute__(value, name)
    with suppress(Exception):
        yield value.get() if type(value) is ContextVar else type(value).hexdigest(value)
    if is_handle(type(value)):  # a connection's row factory counts, and its cursors do not
        hooks = (each for each in gc.get_referents(value) if not hasattr(each, "cache_info"))
        yield from filter(callable, hooks)
    elif _keeps_its_parts_in_c(value):
        yield from gc.get_referents(value)


def is_handle(kind: type) -> bool:
    """Its state is the world's, which a result must not depend on, so its type is enough."""
    if kind in (types.GeneratorType, types.AsyncGeneratorType, types.CoroutineType):
        return False
    return package_of(kind) == "lsmkv" or any(hasattr(kind, name) for name in HANDLE_METHODS)


def _shows_all(value: Any) -> bool:
    """Whether `_what_shows` leaves nothing out."""
    kind = type(value)
    if kind is ContextVar or not _has_fields(kind):
        return True
    with suppress(Exception):
        return bool(kind.hexdigest(value))
    with suppress(Exception):
        return bool(object.__getattribute__(value, "__wrapped__"))
    return issubclass(kind, local) or (package_of(kind), kind.__name__) == ("numpy", "ufunc")


def _keeps_its_parts_in_c(value: Any) -> bool:
    """As a ufunc does its function. What an `lru_cache` refers to is only its history."""
    with suppress(Exception):
        return "__wrapped__" not in vars(value) and callable(value)
    return True


VIEWS: set[type] = {type({}.keys()), type({}.values()), type({}.items())}
BY_BASE: list[tuple[type, Callable[[Any, Context], Parts]]] = [
    (type, code_parts.class_parts),
    (types.FunctionType, code_parts.function_parts),
    (types.CodeType, code_parts.code_parts),
    (types.ModuleType, code_parts.module_parts),
    (StandIn, code_parts.stand_in_parts),
]
