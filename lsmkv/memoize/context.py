"""What the parts of one description share."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from lsmkv.memoize.homes import Homes
from lsmkv.memoize.lookups import Lookups

# What a value is made of: a word for its kind, and then the values that it holds.
Parts: TypeAlias = Iterator[Any]


# These can return or run any code, so a function that uses one cannot be described.
FINDS_CODE = {
    "builtins": {"__import__", "eval", "exec"},
    "importlib": {"import_module", "__import__", "module_from_spec", "entry_points", "EntryPoint"},
    "importlib_metadata": {"entry_points", "EntryPoint"},
    "frozen_importlib": {"__import__", "module_from_spec"},
    "frozen_importlib_external": {"SourceFileLoader"},
    "inspect": {"getmodule"},
    "pickle": {"load", "loads", "Unpickler"},
    "pkgutil": {"resolve_name"},
    "pydoc": {"locate"},
    "runpy": {"run_module", "run_path"},
    "shelve": {"open"},
    "sys": {"modules"},
}
FINDS_CODE["importlib"] |= FINDS_CODE["frozen_importlib_external"]

Namespace: TypeAlias = dict[str, Any]  # a module's globals


@dataclass
class Leads:
    """What a description met that may lead to more of the user's code. See unnamed.py."""

    libraries: set[str] = field(default_factory=set)
    spaces: dict[int, Namespace] = field(default_factory=dict)  # of the user's functions, by id
    texts: list[str | bytes] = field(default_factory=list)

    # Libraries' functions, as "numpy.bmat", and attributes, as ".query".
    members: set[str] = field(default_factory=set)
    with_any_name: set[str] = field(default_factory=set)  # those that may get more than constants
    lookups: Lookups = field(default_factory=Lookups)  # of the libraries
    has_settings: bool = False  # whether the set-up changes any: one may hold for one thread alone

    def use(self, member: str, is_literal: bool = False) -> None:
        self.members.add(member)
        if not is_literal:
            self.with_any_name.add(member)

    def hear(self, values: Iterable[Any]) -> None:
        self.texts += [each for each in values if type(each) is str or type(each) is bytes]


@dataclass
class Context:
    homes: Homes
    store: object  # it never counts
    ignored: frozenset[str] = frozenset()  # captured variables and globals that do not count
    adopts: bool = False  # whether each function that is met makes its package a home

    # Not None in a call: there an instance's class is only named, and is collected here by its id.
    classes: dict[int, type] | None = None

    # Globals wait here until the rest is described, so that no captured value passes for one.
    # They are not yet generators, whose cycle with this context would keep a dropped store open.
    later: deque[Callable[["Context"], Parts]] = field(default_factory=deque)

    # What could not be described: the variable that it is in, and its type.
    undescribed: list[tuple[str | None, type]] = field(default_factory=list)
    variable: str | None = None

    # What no description can vouch for, even in a global: by name, a phrase for the warning.
    doubts: dict[str | None, str] = field(default_factory=dict)
    is_in_handle: bool = False  # inside a library's connection, say

    leads: Leads = field(default_factory=Leads)

    # Where each of the user's variables can be read again. See watch.py.
    variables: list[tuple[Namespace, str]] = field(default_factory=list)

    # What is ignored in one function alone, by its id.
    ignored_by: dict[int, frozenset[str]] = field(default_factory=dict)

    def ignore_in(self, function: Any, names: frozenset[str]) -> None:
        """In that function, and in those that it decorates."""
        while names and function is not None and id(function) not in self.ignored_by:
            self.ignored_by[id(function)] = names
            function = getattr(function, "__func__", None) or getattr(function, "__wrapped__", None)

    def uses(self, module: str, name: str = "", is_literal: bool = False) -> None:
        """Notes a library, or that member of it."""
        if module in self.homes:
            return
        self.leads.libraries.add(package := module.partition(".")[0])
        member = f".{name.rpartition('.')[2]}" if "." in name else f"{package}.{name}"
        self.leads.use(member, is_literal)
        if name in FINDS_CODE.get(package.lstrip("_"), ()) or name == "import_string":
            self.doubts[name] = f"the code that {name!r} finds by a string"

    def watch(self, value: Any) -> None:
        """A default or a cell, which has no namespace."""
        self.variables.append(({"": value}, ""))

    def named(self, variable: str, value: Any) -> Parts:
        """The walk finishes with each part before it asks for the next, so this spans `value`."""
        outer, self.variable = self.variable, variable
        self.leads.hear([] if variable[:2] == "__" else [value])
        yield from (variable, value)
        self.variable = outer


class StandIn:
    """What a memoized function captures. It counts as the function that was decorated."""

    function: Any
    ignored: frozenset[str]
