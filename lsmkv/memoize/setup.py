"""The user's set-up of libraries, such as `random.seed(SEED)` or `getcontext().prec = 9`.

A library's state cannot be described: some lies in C, and much is caches. So the code that made
it counts instead. That is each step so far that calls or assigns into a library, itself or through
a helper, with the values that it names and the steps that gave those their values.
"""

import ast
import builtins
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from inspect import getattr_static
from itertools import islice
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from lsmkv.memoize.bytecode import Global, Import, names_in
from lsmkv.memoize.context import Context, Namespace, Parts
from lsmkv.memoize.description import ATOMS, Description
from lsmkv.memoize.homes import Homes, is_own_class, is_own_code, names_of
from lsmkv.memoize.libraries import PASSING, home_of, is_held
from lsmkv.memoize.steps import InProgress, Scope, scopes

# Ways to the outside, on which a result must not depend. They are called with times and paths.
OUTSIDE = PASSING | {"builtins", "sys", "os", "posix", "nt", "posixpath", "ntpath", "genericpath"}
OUTSIDE |= {"io", "pathlib", "shutil", "tempfile", "time", "thread", "argparse", "warnings"}
CHANGES_ITS_ARGUMENT = {"setattr", "delattr", "next"}
RUN_UNNAMED = {"__new__", "__init__", "__post_init__", "__call__", "__enter__", "__setitem__"}
PLAIN = dict, list, set
CHANGES = ast.Call, ast.AugAssign
PASS_ON = ast.Expr, ast.Call, ast.keyword, ast.JoinedStr, ast.FormattedValue  # all parts always run
MOST_MEMBERS = 100  # of a container, that are searched for a library's object

Path = tuple[str, ...]  # `np.random.seed` is `("np", "random", "seed")`


def can_be_set_up(packages: set[str]) -> bool:
    return any(each.lstrip("_") not in OUTSIDE for each in packages)


def set_up_of(packages: set[str], outer: Context) -> bytes:
    """A digest. It is described apart, so that the libraries of helpers are not the function's."""
    context = Context(outer.homes, outer.store, outer.ignored)
    description, libraries = Description(context), Libraries(packages, outer.homes)
    for scope in scopes(outer.homes):
        if scope.module not in context.ignored:
            description.add_parts(_parts(scope, libraries, context))
            if scope.is_edited:
                what = f"the set-up in {scope.module!r}, which was edited while the program ran"
                outer.doubts[scope.module] = what
    description.add_globals()
    # Set-up code that loads a pickle or a plugin is reading a file, which does not count.
    outer.doubts |= {name: it for name, it in context.doubts.items() if "by a string" not in it}
    return description.digest()


def _parts(scope: Scope, libraries: "Libraries", context: Context) -> Parts:
    """Last step first, so that it is known which names the later ones need."""
    needed = set[str]()
    for step in reversed(scope.steps):
        outline = _outline(step)
        filled = (type(scope.names.get(name)) in PLAIN for name in needed & outline.changed)
        is_needed = not needed.isdisjoint(outline.bound) or any(filled)
        for node in [step] if is_needed else _set_up_in(step, scope.names, libraries):
            yield from (scope.module, ast.dump(node))
            for path in _paths(node):
                if context.ignored.isdisjoint(path):
                    needed.add(path[0])
                    for value in _value_of(path, scope.names, libraries):
                        yield from context.named(path[0], value)


def _set_up_in(node: ast.AST, names: Namespace, libraries: "Libraries") -> Iterator[ast.AST]:
    """The whole step, if any of it reaches a library. Of a `print` or the like, only that part."""
    changes = _outline(node).changes
    if any(_reaches(each, names, libraries) for each in changes):
        if isinstance(node, PASS_ON) and not (node in changes and _reaches(node, names, libraries)):
            for child in ast.iter_child_nodes(node):
                yield from _set_up_in(child, names, libraries)
        else:
            yield node


def _reaches(change: Any, names: Namespace, libraries: "Libraries") -> bool:
    """Whether that call or assignment may change a library."""
    if isinstance(change, ast.Call):
        callee = [each for path in _paths(change.func) for each in _along(path, names)[-1:]]
        is_helper = any(is_own_code(each, libraries.homes) for each in callee)
        if is_helper and isinstance(change, InProgress):  # what it has run is a scope of its own
            return False
        hands_on = is_helper or getattr(change.func, "id", None) in CHANGES_ITS_ARGUMENT
        target = change if hands_on else change.func
    else:
        target = change
    return any(libraries.are_behind(path, names) for path in _paths(target))


class Outline(NamedTuple):
    bound: set[str]  # the names that a step assigns
    changes: list[ast.AST]  # its calls, and its assignments into objects
    changed: set[str]  # the names of those objects, as `rows` is in `rows.clear()`


@lru_cache(maxsize=1 << 16)
def _outline(step: ast.AST) -> Outline:
    outline = Outline(set(), [], set())
    for node in ast.walk(step):
        is_stored = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        if is_stored and isinstance(node, ast.Name):
            outline.bound.add(node.id)
        elif isinstance(node, (ast.Attribute, ast.Subscript) if is_stored else CHANGES):
            outline.changes.append(node)
            outline.changed.update(path[0] for path in _paths(getattr(node, "func", node)))
    return outline


def _paths(node: ast.AST) -> Iterator[Path]:
    attributes = list[str]()
    while isinstance(node, ast.Attribute):
        attributes, node = [node.attr, *attributes], node.value
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        yield (node.id, *attributes)
    elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        yield (node.target.id,)
    for child in ast.iter_child_nodes(node):
        yield from _paths(child)


def _along(path: Path, names: Namespace) -> list[Any]:
    """The value of each name in turn, as far as it can be found without running code."""
    values = [names[path[0]]] if path[0] in names else []
    with suppress(AttributeError):
        for attribute in path[1:] if values else ():
            values.append(getattr_static(values[-1], attribute))
    return values


def _value_of(path: Path, names: Namespace, libraries: "Libraries") -> list[Any]:
    """Of `args.seed` only `seed` counts. A library's object counts by the steps that made it."""
    values = _along(path, names)
    while len(values) > 1 and hasattr(type(values[-1]), "__get__") and not names_of(values[-2]):
        values.pop()  # a method or a property, which may read all of its object
    if values and values[-1] is sys.argv:
        return [sys.argv]
    is_from_library = any(
        names_of(each) and home_of(each) not in libraries.homes for each in values
    )
    return [] if is_from_library else [each for each in values[-1:] if not libraries.own(each)]


class Libraries:
    """Those that a function uses, and any that may set those up, as `seaborn` does Matplotlib."""

    def __init__(self, used: set[str], homes: Homes) -> None:
        self.homes, self._used = homes, used
        self._standard = {each.lstrip("_") for each in used} | {"unittest"}  # for `mock.patch`
        self._dead_ends: dict[int, Any] = {}

    def include(self, module: str) -> bool:
        package = module.partition(".")[0]
        if package in self.homes or package.lstrip("_") in OUTSIDE:
            return False
        return package.lstrip("_") in self._standard or package not in sys.stdlib_module_names

    def own(self, value: Any) -> bool:
        if type(value) in PLAIN:
            return is_held(value, self._used, self.homes)
        if type(value) is MethodType or type(value) is BuiltinFunctionType:
            return self.own(value.__self__) or self.include(str(value.__module__))
        return self.include(_place_of(value))

    def are_behind(self, path: Path, names: Namespace) -> bool:
        """Whether code that uses that name may reach one. A name that is gone may have."""
        if path[0] not in names:
            return not hasattr(builtins, path[0])
        seen = dict[int, Any]()
        queue = self._ends(path, names)
        for value in queue:
            if (
                type(value) not in ATOMS
                and id(value) not in seen
                and id(value) not in self._dead_ends
            ):
                if self.own(value):
                    return True
                seen[id(value)] = value
                queue += self._next_to(value)
        self._dead_ends |= seen
        return False

    def _ends(self, path: Path, names: Namespace) -> list[Any]:
        """A memoized function is a dead end, since a hit repeats none of its side effects."""
        values = _along(path, names)
        if values and _place_of(values[-1]).startswith("lsmkv."):
            return []
        return [each for each in values[:-1] if not names_of(each) or self.own(each)] + values[-1:]

    def _next_to(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind in (dict, list, tuple, set):
            return [*islice(value.values() if kind is dict else value, MOST_MEMBERS)]
        if kind is MethodType:
            return [value.__func__, value.__self__]
        if kind in (staticmethod, classmethod):
            return [value.__func__]
        if _place_of(value).startswith("lsmkv."):
            return []
        if kind is FunctionType and is_own_code(value, self.homes):
            return self._named_by(value)
        if issubclass(kind, type):
            bases = [cls for cls in value.__mro__ if is_own_class(cls, self.homes)]
            members = [pair for cls in bases for pair in vars(cls).items()]
            return [each for name, each in members if name in RUN_UNNAMED or _is_method(name, each)]
        if is_own_class(kind, self.homes):
            return [kind, *getattr(value, "__dict__", {}).values()]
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
            elif isinstance(name, Import):
                package = function.__globals__.get("__package__")
                found.append(sys.modules.get(str(package) if name.level else name.module))
        return found


def _is_method(name: str, member: Any) -> bool:
    return name[:2] != "__" and type(member) in (FunctionType, staticmethod, classmethod)


def _place_of(value: Any) -> str:
    """A function's is where its code is. Its `__module__` may be that of what it wraps."""
    return str(value.__globals__.get("__name__")) if type(value) is FunctionType else home_of(value)
