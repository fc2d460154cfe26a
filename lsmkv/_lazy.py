"""Work that is put off until it is first needed."""

import os
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

# Held around an import that one of the store's own threads may make. A fork waits for it: a child
# that inherited a module half imported would wait for ever for the thread that was importing it.
importing = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=importing.acquire,
        after_in_parent=importing.release,
        after_in_child=importing.release,
    )


class lazy(Generic[T]):
    """`functools.cached_property`, without the lock that it has in Python 3.11.

    That one lock serves all instances, and a child of `fork` can inherit it held, and hang.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value
