"""Notices that a function's variables have changed since they were described.

A result that is computed after that must not be kept under the description. To describe them again
would cost each miss the size of all their data, so this only compares which objects they hold.
"""

import gc
from argparse import Namespace
from collections import deque
from functools import partial
from operator import is_
from types import CellType, MethodType, SimpleNamespace
from typing import Any

from lsmkv.memoize.code_parts import NOTES
from lsmkv.memoize.context import Context
from lsmkv.memoize.description import ATOMS
from lsmkv.memoize.homes import is_own_class

MOST_OBJECTS = 1000  # inside the variables, the nearest first

COLLECTIONS = dict, list, tuple, set, frozenset, deque
HOLDERS = CellType, MethodType, partial, SimpleNamespace, Namespace


class Watch:
    """Each look is linear in the number of variables, plus `MOST_OBJECTS`."""

    def __init__(self, context: Context) -> None:
        self._variables, self._homes = [*context.variables], context.homes
        self._seen = self._objects()
        self._has_changed = False

    def has_changed(self, running: list[None]) -> bool:
        """What changes while the function is `running` is taken for its own work, as a count is."""
        if not self._has_changed and not running:
            before, now = self._seen, self._objects()
            is_same = len(now) == len(before) and all(map(is_, now, before))
            # Another thread may have begun a call meanwhile, or even ended it.
            if not is_same and not running and self._seen is before:
                self._has_changed = True
        return self._has_changed

    def accept_changes(self) -> None:
        if not self._has_changed:
            self._seen = self._objects()

    def _objects(self) -> list[Any]:
        found = [names.get(name) for names, name in self._variables]
        room, entered = MOST_OBJECTS, set[int]()
        for value in found:
            if room and type(value) not in ATOMS and id(value) not in entered:
                entered.add(id(value))
                if contents := self._contents(value, room):
                    found += *contents, None  # which marks their end
                    room -= len(contents)
        return found

    def _contents(self, value: Any, room: int) -> list[Any]:
        """A library's other objects are not entered, since their caches change as they are read."""
        kind = type(value)
        if issubclass(kind, COLLECTIONS):
            base: Any = next(each for each in COLLECTIONS if issubclass(kind, each))
            if base.__len__(value) > room:
                return []
            # The collector leaves out keys that are strings.
            keys = [*dict.keys(value)] if base is dict else []
            return [*gc.get_referents(value), *keys][:room]
        if issubclass(kind, type):
            names = vars(value).copy() if is_own_class(value, self._homes) else {}
            members = [each for name, each in names.items() if name not in NOTES]
            return [*value.__bases__, *members][:room] if names else []
        if issubclass(kind, HOLDERS) or is_own_class(kind, self._homes):
            return gc.get_referents(value)[:room]
        return []
