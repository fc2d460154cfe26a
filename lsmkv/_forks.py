"""Tells objects that they are now in the child of a `fork`, where only one thread lives on."""

import os
import threading
import weakref
from functools import partial
from typing import Protocol


class Inherited(Protocol):
    def _after_fork(self) -> None: ...


# Not a WeakSet: that runs Python code as each member dies, and a Ctrl-C there would be lost.
_watched: dict[int, weakref.ref[Inherited]] = {}


def watch_forks(inherited: Inherited) -> None:
    """Call its `_after_fork` in each child, for as long as it lives."""
    key = id(inherited)
    _watched[key] = weakref.ref(inherited, partial(_watched.pop, key))


def watched() -> list[Inherited]:
    """Those that are alive, oldest first."""
    return [found for ref in _watched.copy().values() if (found := ref()) is not None]


class RenewedLock:
    """Has a `lock` that is new in each child, where the thread that held the old one is gone."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        watch_forks(self)

    def _after_fork(self) -> None:
        self.lock = threading.Lock()


def _tell_all() -> None:
    for inherited in watched():
        inherited._after_fork()


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_tell_all)
