"""Finds the user's code that a library holds, and so may call: a patch, a hook, a plugin.

A survey follows the references from a library's modules, as the garbage collector does. It is made
again only if one of those references has changed.
"""

import codecs
import encodings
import gc
import sys
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, partial, partialmethod
from itertools import repeat
from operator import is_
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from lsmkv.memoize.homes import Homes, is_found_as, is_own_code, module_of, names_of, package_of
from lsmkv.memoize.lookups import lookups_of

# These run the user's code, and are not called by it.
HOSTS = {"lsmkv", "pytest", "_pytest", "IPython", "ipykernel"}
# What their objects hold is work in progress, a log or a cache. It differs from run to run.
PASSING = HOSTS | {"threading", "queue", "asyncio", "concurrent", "multiprocessing", "logging"}
PASSING_TYPES = {"frame", "generator", "coroutine", "async_generator", "BaseException", "Future"}
PASSING_TYPES |= {"_abc_data", "finalize", "_Info", "SimpleQueue", "code"}
LRU_CACHE = type(cache(abs))
PLAIN = dict, list, tuple
LONGEST_NAME = 200

Place = tuple[Any, ...]  # the holder's place, and the key under which it holds the value


class Survey:
    """Of one package. Time and memory are linear in the number of objects that it holds."""

    def __init__(self, package: str, modules: dict[str, Any], homes: Homes) -> None:
        self.held: list[tuple[str, Any]] = []  # the user's code, each with its place
        self.paths = set[str]()  # its modules, and settings such as "shop.auth.Backend"
        self.imports: set[str] = set()  # the packages that it may use, among other names
        self._package, self._homes = package, homes
        self._objects: list[Any] = []
        self._walk(modules)
        self.ids = set(map(id, self._objects))  # which it holds, so no other object gets one
        self.imports = {name.partition(".")[0] for name in self.imports}
        # It may find its plugins as the subclasses of one of its classes.
        asks = "__subclasses__" in self.imports and package not in sys.stdlib_module_names
        self.bases = [each for each in self._objects if asks and issubclass(type(each), type)]
        self._variables = [each for each in self._objects if type(each) is ContextVar]
        self._snapshot = self._references(modules)
        self.lookups = lookups_of(package, self._own_code())

    def _own_code(self) -> list[CodeType]:
        """What the standard library looks up is known, and is listed in context.py."""
        if self._package in sys.stdlib_module_names:
            return []
        functions = (each for each in self._objects if type(each) is FunctionType)
        own = (each for each in functions if place_of(each).partition(".")[0] == self._package)
        return [*{id(each.__code__): each.__code__ for each in own}.values()]

    def is_current(self, modules: dict[str, Any]) -> bool:
        now = self._references(modules)
        return len(now) == len(self._snapshot) and all(map(is_, now, self._snapshot))

    def _references(self, modules: dict[str, Any]) -> list[Any]:
        values = [each.get(None) for each in self._variables]
        return [*modules.values(), *values, *gc.get_referents(*self._objects)]

    def _walk(self, modules: dict[str, Any]) -> None:
        seen = {id(sys.modules), *(id(names_of(each)) for each in [*sys.modules.values()])}
        queue: list[tuple[Any, Place]] = [(each, ((), name)) for name, each in modules.items()]
        for name, module in modules.items():
            queue.append((names := names_of(module), ((), name)))
            self.imports.update(map(home_of, [*names.values()]))
        if self._package == "builtins":
            queue += [(each, ((), "codecs")) for each in _codec_registries()]
        is_passing = cache(_is_passing)
        for holder, place in queue:
            self._objects.append(holder)
            if type(holder) is FunctionType:
                self.imports.update(holder.__code__.co_names)
            for key, value in _contents(holder):
                if (kind := type(value)) is str:
                    if type(holder) in PLAIN and _may_be_path(key, value):
                        self.paths.add(value)
                elif kind is ModuleType and self._package != "sys":
                    self.paths.add(home_of(value))
                elif id(value) in seen or not (kind in PLAIN or gc.is_tracked(value)):
                    continue
                elif kind not in PLAIN and is_passing(kind.__mro__):
                    seen.add(id(value))
                elif kind not in PLAIN and _is_users(value, self._homes):
                    self.held.append((_label((place, key)), value))
                elif self._may_enter(value):
                    seen.add(id(value))
                    queue.append((value, (place, key)))

    def _may_enter(self, value: Any) -> bool:
        """Another package has a survey of its own. The streams and hooks of `sys` lead anywhere."""
        if self._package == "sys" or issubclass(type(value), ModuleType):
            return False
        if issubclass(type(value), type) and package_of(value) != self._package:
            return not is_found_as(value, module_of(value), value.__qualname__)
        return True


_surveys: dict[tuple[str, frozenset[str]], Survey] = {}


def surveys_of(packages: set[str], done: set[str], homes: Homes) -> Iterator[Survey]:
    """Of those libraries, and of the loaded ones that they import. Each is added to `done`."""
    if not (queue := sorted(packages - done)):
        return
    loaded: dict[str, dict[str, Any]] = {}
    for name, module in sorted(sys.modules.copy().items()):
        loaded.setdefault(name.partition(".")[0], {})[name] = module
    for package in queue:
        if package in done:
            continue
        done.add(package)
        if package in HOSTS or package not in loaded or package in homes:
            continue
        survey = _surveys.get(key := (package, homes.adopted))
        if not survey or not survey.is_current(loaded[package]):
            survey = _surveys[key] = Survey(package, loaded[package], homes)
        yield survey
        if package not in ("builtins", "sys"):
            queue += sorted(survey.imports & loaded.keys())


def is_held(value: Any, packages: set[str], homes: Homes) -> bool:
    """Whether the last survey of any of them met it."""
    surveys = (_surveys.get((package, homes.adopted)) for package in packages)
    return any(id(value) in survey.ids for survey in surveys if survey)


def _is_users(value: Any, homes: Homes) -> bool:
    if type(value) in (partial, partialmethod):  # its arguments count too
        return _is_users(value.func, homes)
    value = value.__func__ if type(value) is MethodType else value
    return is_own_code(value, homes) or is_own_code(type(value), homes)


def _contents(holder: Any) -> Iterable[tuple[Any, Any]]:
    kind = type(holder)
    if kind is dict:
        pairs = holder.copy()
        return [*pairs.items(), *[(None, key) for key in pairs if type(key) is not str]]
    if kind is list or kind is tuple:
        return enumerate(holder)
    if kind is FunctionType:  # a memoized function leads to the user's by `__wrapped__`
        is_ours = holder.__globals__.get("__package__") == __package__
        return enumerate([vars(holder)] if is_ours else gc.get_referents(holder))
    if kind is LRU_CACHE:
        return [(None, vars(holder))]
    if kind is ContextVar:
        return [(None, holder.get(None))]
    if issubclass(kind, weakref.ref):
        return [(None, weakref.ref.__call__(holder)), *enumerate(gc.get_referents(holder))]
    named = [*dict.items(holder)] if issubclass(kind, dict) else []
    if kind.__dictoffset__ and not issubclass(kind, type):
        with suppress(Exception):  # for the names of its attributes, which the collector omits
            named.append((None, object.__getattribute__(holder, "__dict__")))
    return [*named, *zip(repeat(None), gc.get_referents(holder))]


def _may_be_path(key: Any, text: str) -> bool:
    """A single word must be the value of a setting. Lists of words would match by chance."""
    is_setting = type(key) is str and key.isidentifier() and key[:2] != "__" and key != text
    return len(text) < LONGEST_NAME and ("." in text or is_setting)


def _is_passing(bases: tuple[type, ...]) -> bool:
    return any(cls.__name__ in PASSING_TYPES or package_of(cls) in PASSING for cls in bases)


def is_passing_object(value: Any) -> bool:
    return home_of(value).partition(".")[0] in PASSING


def home_of(value: Any) -> str:
    """An instance is asked nothing, as a proxy would go and fetch its object."""
    if issubclass(kind := type(value), ModuleType):
        return str(names_of(value).get("__name__"))
    return module_of(value if issubclass(kind, type | FunctionType | BuiltinFunctionType) else kind)


def place_of(value: Any) -> str:
    """A function's is where its code is. Its `__module__` may be that of what it wraps."""
    return str(value.__globals__.get("__name__")) if type(value) is FunctionType else home_of(value)


def _label(value: Any) -> str:
    """Of a place or a key. It is the same in every process."""
    if type(value) is tuple:
        return "/".join(map(_label, value))
    if issubclass(type(value), weakref.ref):
        return _label(value())
    if issubclass(type(value), type):
        return f"{module_of(value)}.{value.__qualname__}"
    return repr(value) if type(value) in (str, bytes, int, float) else type(value).__name__


@cache
def _codec_registries() -> list[Any]:
    """Of `codecs.register` and `register_error`. No module leads to them, only the interpreter."""
    search, strict = encodings.search_function, codecs.lookup_error("strict")
    holders = gc.get_referrers(search, strict)
    return [
        *(each for each in holders if type(each) is list and each[0] is search),
        *(each for each in holders if type(each) is dict and each.get("strict") is strict),
    ]
