"""Tells the user's code, which counts by what it says, from a library's, which counts by name."""

import os
import sys
from contextlib import suppress
from functools import reduce
from importlib.util import find_spec
from pathlib import PurePath
from types import FunctionType, ModuleType
from typing import Any

INSTALLED = {"site-packages", "dist-packages"}
IMMUTABLE_TYPE = 1 << 8  # in `__flags__`: the class is written in C


def module_of(thing: Any) -> str:
    """A script is the module `__main__`, and in a process that it spawns `__mp_main__`."""
    name = str(getattr(thing, "__module__", None))
    return "__main__" if name == "__mp_main__" else name


def package_of(thing: Any) -> str:
    return module_of(thing).partition(".")[0]


def names_of(module: Any) -> dict[str, Any]:
    """A module's globals. `vars` would load a lazy one, and `sys.modules` may hold anything."""
    is_module = issubclass(type(module), ModuleType)
    return object.__getattribute__(module, "__dict__") if is_module else {}


def is_found_as(thing: Any, module: str, name: str) -> bool:
    """Whether that name leads to this very object. A lambda's or a closure's does not."""
    with suppress(Exception):
        return reduce(getattr, name.split("."), sys.modules[module]) is thing
    return False


class Homes:
    """The user's code: the memoized function's package, and every module that is not installed."""

    def __init__(self) -> None:
        self._is_own = {"__main__": True, "__mp_main__": True, "lsmkv": False}
        self.adopted = frozenset[str]()  # the installed packages among them

    def add(self, module: str) -> None:
        package = module.partition(".")[0]
        if package != "lsmkv" and package not in sys.stdlib_module_names:
            self.adopted |= set() if package in self else {package}
            self._is_own[package] = True

    def __contains__(self, module: str) -> bool:
        package = module.partition(".")[0]
        if package not in self._is_own:
            self._is_own[package] = not _is_library(package)
        return self._is_own[package]


def is_own_class(cls: type, homes: Homes) -> bool:
    return not cls.__flags__ & IMMUTABLE_TYPE and module_of(cls) in homes


def is_own_code(value: Any, homes: Homes) -> bool:
    """A function or a class. Code that a library generates names no module that exists."""
    if type(value) is FunctionType:
        module = str(value.__globals__.get("__name__"))
        return module in homes and module in sys.modules
    return (
        issubclass(type(value), type)
        and is_own_class(value, homes)
        and is_own_file(module_of(value), homes)
    )


def is_own_file(module: str, homes: Homes) -> bool:
    """Whether it is loaded and the user's. Extensions make modules that have no file or folder."""
    names = names_of(sys.modules.get(module))
    return (module == "__main__" or "__file__" in names or "__path__" in names) and module in homes


def own_at(path: str, homes: Homes) -> list[Any]:
    """What a string such as "shop.auth.Backend" or "conf:Prod" names in a module of the user's."""
    first, *rest = path.replace(":", ".").split(".")
    if first not in ("__main__", "__mp_main__") or rest:
        with suppress(KeyError):
            found = reduce(lambda at, name: names_of(at)[name], rest, sys.modules[first])
            return [found] if is_own_file(first, homes) else []
    return []


def _is_library(package: str) -> bool:
    place = _place_of(package)
    is_standard = package in sys.stdlib_module_names or package.startswith("_sysconfigdata")
    if is_standard:  # unless a file of the user's hides it
        standard = sys.base_prefix, sys.base_exec_prefix, os.path.dirname(os.__file__)
        return not os.path.isabs(place) or place.startswith(standard)
    return not INSTALLED.isdisjoint(PurePath(place).parts)


def _place_of(package: str) -> str:
    """Its file or folder, if it has one. This imports nothing."""
    with suppress(ImportError, ValueError):
        if spec := find_spec(package):
            return spec.origin or next(iter(spec.submodule_search_locations or ()), "")
    return ""
