"""Which function it is: its name, which outlasts edits, and its version, which does not."""

import os
import secrets
import sys
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from types import MethodType
from typing import Any, NamedTuple

from lsmkv.memoize import unnamed
from lsmkv.memoize.context import Context, Leads
from lsmkv.memoize.description import Description, Places, digest_of
from lsmkv.memoize.frames import INSIDE, running_code, user_stack
from lsmkv.memoize.homes import Homes, is_own_file, module_of
from lsmkv.memoize.sources import source_of
from lsmkv.memoize.watch import Watch

MOST_VERSIONS = 1024  # that are remembered: a program may make classes without end


class Version(NamedTuple):
    digest: bytes
    places: Places
    reach: unnamed.Reach
    watch: Watch
    is_private: bool = False  # it holds what cannot be described, so it is this process's alone


def name_of(function: Any) -> str:
    """Where it is defined. The lambdas of a module share one, as do the closures of a factory."""
    function = _definition_of(function)
    home = module_of(function)
    if home == "__main__":
        names = getattr(function, "__globals__", vars(sys.modules["__main__"]))
        home = os.path.realpath(path) if (path := names.get("__file__")) else home
    return f"{home}:{function.__qualname__}:"


def _definition_of(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    return function if hasattr(function, "__qualname__") else type(function)


def warn(message: str) -> None:
    """At the line of the user's that led here."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(INSIDE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)


class Versions:
    """Of one memoized function, and of what its arguments bring: classes, libraries and names."""

    def __init__(
        self,
        function: Any,
        store: object,
        ignore: frozenset[str],
        parameters: list[str],
        is_named: bool,
        ttl: Any,
    ) -> None:
        self.homes, self.store = Homes(), store
        # A parameter's name means that parameter, and no helper's variable that is called the same.
        self._ignore, self.ignored_anywhere = ignore, ignore.difference(parameters)
        self.homes.add(module_of(_definition_of(function)))
        self._function, self.is_named = function, is_named
        self._ttl = str(ttl)  # or a result could be older than a new one allows
        self._found: dict[str, Version] = {}
        self._brought: dict[Hashable, Version] = {}
        self._modules: set[str] = set()  # the loaded ones that have been accounted for
        self._latest = 0, ""  # how many there were, and the last
        self._misses: list[None] = []  # one for each that is running
        self._secret = secrets.token_bytes()
        self._has_warned = False
        script = vars(sys.modules["__main__"])
        source_of(script, running_code(script, user_stack()))  # now, as it may be edited later
        self._at_decoration = b"" if is_named else self._describe_function(adopts=True).digest()

    def __getstate__(self) -> dict[str, Any]:
        """cloudpickle may send the function to another process, where ids mean nothing."""
        return vars(self) | {"_found": {}, "_brought": {}, "_misses": [], "_secret": os.urandom(32)}

    def of_function(self) -> Version:
        """As it was at its first call. Of threads that come together, the first one settles it."""
        return self._found.get("first") or self._found.setdefault("first", self._at_first_call())

    def _at_first_call(self) -> Version:
        """What it captured is described again, as a variable may have been set or filled since."""
        if self.is_named:
            return Version(b"", {}, unnamed.Reach(Leads()), Watch(self.new_context()))
        description = self._describe_function(adopts=False)
        description.add(self._at_decoration, self._ttl)
        description.add(sys.getrecursionlimit(), sys.get_int_max_str_digits())
        description.context.uses("builtins")
        version = self._finished(description, {}, set())
        self._modules = set(sys.modules)
        return version

    def _describe_function(self, adopts: bool) -> Description:
        context = Context(self.homes, self.store, self.ignored_anywhere, adopts)
        context.ignore_in(self._function, self._ignore)
        context.watch(parts := _taken_apart(self._function, self._ignore))
        (description := Description(context)).add(*parts)
        for variable, kind in context.undescribed[:1]:
            self._warn(f"the {kind.__name__}{f' in {variable!r}' if variable else ''}")
        return description

    def _warn(self, what: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(
                f"memoize cannot describe {what}, so the results of "
                f"{_definition_of(self._function).__qualname__} last for this process only. "
                "If they do not depend on it, name it in ignore=, or give a name="
            )

    def new_context(self) -> Context:
        return Context(self.homes, self.store, self.ignored_anywhere)

    def of_value(self, key: Hashable, value: Any) -> Version:
        """Of a class or a global, as it was when an argument first led to it."""
        if not (found := self._brought.get(key)):
            (description := Description(self.new_context())).add(value)
            description.context.leads.hear([value])
            if not isinstance(value, type):  # a global, where a lock counts by its type
                description.context.undescribed.clear()
            found = self._remember(key, description, None)
        return found

    def of_library(self, package: str) -> Version:
        """Of the user's code that it held when an argument first led to it."""
        if not (found := self._brought.get(package)):
            (description := Description(self.new_context())).context.uses(package)
            found = self._remember(package, description, set(self.of_function().reach.surveyed))
        return found

    def _remember(self, key: Hashable, description: Description, done: set[str] | None) -> Version:
        if len(self._brought) >= MOST_VERSIONS:
            self._brought.clear()
        version = self._finished(description, self.of_function().places, done)
        return self._brought.setdefault(key, version)

    def _finished(self, description: Description, others: Places, done: set[str] | None) -> Version:
        is_private = bool(description.context.undescribed)
        description.add_globals()
        watch = Watch(description.context)  # before the guesses: a word may match a loop's variable
        reach = unnamed.add_all(description, done)
        if is_private := self.add_doubts(description) or is_private:
            description.add(secrets.token_bytes())
        description.add_shared_with(others)
        return Version(description.digest(), description.places, reach, watch, is_private)

    def add_doubts(self, description: Description) -> bool:
        """Makes a description that is in doubt this process's own. Returns whether it was."""
        for name, what in description.context.doubts.items():
            if name not in self.ignored_anywhere:
                self._warn(what)
                description.add(self._secret, os.getpid())
                return True
        return False

    def mark_of_changes(self) -> bytes:
        """Once a variable has changed, what is computed is for this process alone."""
        if any(each.has_changed(self._misses) for each in self._watches()):
            return digest_of(b"%b%d" % (self._secret, os.getpid()))
        return b""

    def _watches(self) -> list[Watch]:
        brought = [] if self.is_named else [*self._brought.values()]
        return [each.watch for each in (self.of_function(), *brought)]

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Spans a miss. A module of the user's that is loaded meanwhile was found by a string."""
        self._misses.append(None)
        try:
            yield
        finally:
            self.add_new_modules()
            for watch in self._watches():
                watch.accept_changes()
            self._misses.pop()

    def add_new_modules(self) -> bool:
        """They count from now on, so a result that used one is not kept under the old version.

        One that was loaded between misses counts only if a string names it. Returns whether any do.
        """
        version, loaded = self.of_function(), sys.modules.copy()
        latest = len(loaded), next(reversed(loaded))
        if latest == self._latest or self.is_named or version.is_private:
            return False
        new = loaded.keys() - self._modules
        if is_wider := unnamed.reaches_further(version.reach, new, self.homes):
            version = self._found["first"] = self._at_first_call()
        own = [name for name in sorted(new - {"__mp_main__"}) if is_own_file(name, self.homes)]
        if not self._misses:
            own = [name for name in own if not version.reach.words.isdisjoint(name.split("."))]
        if own := [name for name in own if name not in self.ignored_anywhere]:
            added = self.of_value((*own,), [sys.modules.get(name) for name in own])
            digest = digest_of(version.digest + added.digest)
            is_private = version.is_private or added.is_private
            self._found["first"] = version._replace(digest=digest, is_private=is_private)
        self._modules, self._latest = self._modules | new, latest
        return bool(own) or is_wider


def _taken_apart(function: Callable[..., Any], ignore: frozenset[str]) -> list[Any]:
    """A `partial` and a bound method carry arguments, and `ignore` can name those too."""
    if type(function) is partial:
        keywords = {k: v for k, v in function.keywords.items() if k not in ignore}
        return ["partial", function.args, keywords, *_taken_apart(function.func, ignore)]
    if type(function) is MethodType and "self" in ignore:
        return ["method", type(function.__self__), function.__func__]
    return [function]
