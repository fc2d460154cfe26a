"""Whether a name in the user's code leads to a library whose state it may change."""

import builtins
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from inspect import getattr_static
from itertools import islice
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from lsmkv.memoize.bytecode import Global, Import, names_in
from lsmkv.memoize.context import Namespace
from lsmkv.memoize.description import ATOMS
from lsmkv.memoize.homes import Homes, is_own_class, is_own_code, names_of
from lsmkv.memoize.libraries import PASSING, home_of, is_held, place_of

# Their functions keep no state, and their objects count by value.
STATELESS = {"builtins", "math", "cmath", "statistics", "fractions", "datetime", "re", "string"}
STATELESS |= {"collections", "itertools", "functools", "operator", "contextlib", "heapq", "bisect"}
STATELESS |= {"dataclasses", "enum", "typing", "types", "copy", "json", "hashlib", "struct"}
STATELESS |= {"textwrap", "base64", "pprint", "copyreg", "future__", "lsmkv"}
# Ways to the outside, on which a result must not depend. They are called with times and paths.
OUTSIDE = PASSING | {"sys", "os", "posix", "nt", "posixpath", "ntpath", "genericpath", "io"}
OUTSIDE |= {"pathlib", "shutil", "tempfile", "time", "thread", "argparse", "warnings"}
# Only an assignment sets one of these up, or a call with a name like `tzset` or `simplefilter`.
QUIET = {each.lstrip("_") for each in STATELESS | OUTSIDE}
SETTER = re.compile("^(un|tz)?set|^update|^pop|^pickle|putenv|chdir|filter|Config|Level|disable")
READ_FROM_C = {"os", "sys", "warnings", "locale"}  # so no import shows that they are used

RUN_UNNAMED = {"__new__", "__init__", "__post_init__", "__call__", "__enter__", "__setitem__"}
PLAIN = dict, list, set
SETS = object()  # among what a helper names, if it sets a quiet module up
MOST_MEMBERS = 100  # of a container, that are searched for a library's object

Path = tuple[str, ...]  # `np.random.seed` is `("np", "random", "seed")`


def along(path: Path, names: Namespace) -> list[Any]:
    """The value of each name in turn, as far as it can be found without running code."""
    values = [names[path[0]]] if path[0] in names else []
    with suppress(AttributeError):
        for attribute in path[1:] if values else ():
            values.append(getattr_static(values[-1], attribute))
    return values


class Libraries:
    """Those that a function uses, and any that may set those up, as `seaborn` does Matplotlib."""

    def __init__(self, named: set[str], used: set[str], homes: Homes) -> None:
        """`used` has those that the function names, and all that those import."""
        self.homes, self._used = homes, used
        self.keep_state = any(each.lstrip("_") not in QUIET for each in named)
        self._standard = {each.lstrip("_") for each in used} | {"unittest"}  # for `mock.patch`
        if self.keep_state or not self._standard.isdisjoint(("time", "datetime", "sre")):
            self._standard |= READ_FROM_C
        self._dead_ends: dict[int, Any] = {}

    def include(self, module: str) -> bool:
        """Whether any call into that module is set-up."""
        package = module.partition(".")[0]
        if package in self.homes or package.lstrip("_") in QUIET:
            return False
        is_installed = package not in sys.stdlib_module_names
        return package.lstrip("_") in self._standard or (is_installed and self.keep_state)

    def are_set_by(self, path: Path, names: Namespace, is_assigned: bool) -> bool:
        """Whether it changes a quiet module, one of its classes, the environment or a logger."""
        if path[0] not in names or not (is_assigned or SETTER.search(path[-1])):
            return False
        package = home_of(root := names[path[0]]).partition(".")[0].lstrip("_")
        is_shared = names_of(root) or callable(root) or package in ("os", "logging")
        return bool(is_shared) and package in self._standard - {"builtins", "lsmkv"}

    def may_call(self, path: Path, names: Namespace) -> bool:
        """Whether a library may call a function with that decorator, or a method of that base."""
        if not (values := along(path, names)):
            return not hasattr(builtins, path[0])
        kinds = values[-1].__mro__ if issubclass(type(values[-1]), type) else values[-1:]
        packages = {place_of(each).partition(".")[0] for each in kinds} - STATELESS - {"abc"}
        return any(each not in self.homes for each in packages) or self.are_behind(path, names)

    def own(self, value: Any) -> bool:
        if type(value) in PLAIN:
            return is_held(value, self._used, self.homes)
        if type(value) is MethodType or type(value) is BuiltinFunctionType:
            return self.own(value.__self__) or self.include(str(value.__module__))
        return self.include(place_of(value))

    def are_behind(self, path: Path, names: Namespace) -> bool:
        """Whether code that uses that name may reach one. A name that is gone may have."""
        if path[0] not in names:
            return self.keep_state and not hasattr(builtins, path[0])
        seen = list[Any]()
        for value in self.behind(path, names):
            if value is SETS or self.own(value):
                return True
            seen.append(value)
        self._dead_ends |= {id(each): each for each in seen}
        return False

    def behind(self, path: Path, names: Namespace) -> Iterator[Any]:
        """What code that uses that name may reach, but for what is known to lead to no library."""
        seen, queue = set[int](), self._ends(path, names)
        for value in queue:
            if not (type(value) in ATOMS or id(value) in seen or id(value) in self._dead_ends):
                seen.add(id(value))
                yield value
                queue += self._next_to(value)

    def _ends(self, path: Path, names: Namespace) -> list[Any]:
        """A memoized function is a dead end, since a hit repeats none of its side effects."""
        values = along(path, names)
        if values and place_of(values[-1]).startswith("lsmkv."):
            return []
        return [each for each in values[:-1] if not names_of(each) or self.own(each)] + values[-1:]

    def _next_to(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind in (dict, list, tuple, set):
            return [*islice(value.values() if kind is dict else value, MOST_MEMBERS)]
        if kind is MethodType:
            return [value.__func__, value.__self__]
        if kind is partial:
            return [value.func, *value.args, *value.keywords.values()]
        if kind in (staticmethod, classmethod):
            return [value.__func__]
        if place_of(value).startswith("lsmkv."):
            return []
        if kind is FunctionType and is_own_code(value, self.homes):
            return self._named_by(value)
        if issubclass(kind, type):
            bases = [cls for cls in value.__mro__ if is_own_class(cls, self.homes)]
            members = [pair for cls in bases for pair in vars(cls).items()]
            return [each for name, each in members if name in RUN_UNNAMED or _is_method(name, each)]
        if is_own_class(kind, self.homes):
            with suppress(Exception):  # a proxy may have nothing to stand for yet
                return [kind, *vars(value).values()]
            return [kind]
        if issubclass(kind, ModuleType):
            return [*names_of(value).values()] if home_of(value) in self.homes else []
        return [getattr_static(value, "__wrapped__", None)]

    def _named_by(self, function: FunctionType) -> list[Any]:
        found = [*(function.__defaults__ or ())]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # the variable is not set yet
                found.append(cell.cell_contents)
        for name in names_in(function.__code__):
            if isinstance(name, Global):
                found += self._ends(name.path, function.__globals__)
                found += [SETS] * self.are_set_by(name.path, function.__globals__, name.is_assigned)
            elif isinstance(name, Import):
                package = function.__globals__.get("__package__")
                found.append(sys.modules.get(str(package) if name.level else name.module))
        return found


def _is_method(name: str, member: Any) -> bool:
    return name[:2] != "__" and type(member) in (FunctionType, staticmethod, classmethod)
