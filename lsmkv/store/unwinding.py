"""Makes a `with` block let go of its lock even when Ctrl-C keeps its `__exit__` from running.

Python looks for signals as a function starts, before any `try` in it can take effect. But `with`
fetches `__exit__` before the block and drops it after, however the block ends. That can be watched.
"""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., object])


def watched(exit_method: Method) -> Method:
    """For an `__exit__`. Its object has `_used`, and a `_let_go` that can be repeated."""
    return cast(Method, _Watched(exit_method))


class _Watched:
    def __init__(self, exit_method: Callable[..., object]) -> None:
        self._exit_method = exit_method

    def __get__(self, block: Any, owner: object = None) -> Callable[..., object]:
        if block is None:
            return self._exit_method
        bound = partial(self._exit_method, block)  # a bound method would be dropped as it is called
        if not block._used:
            block._watch = weakref.ref(bound, lambda _: block._let_go())
        return bound
