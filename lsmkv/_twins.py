"""The one place that chooses between plain Python and its compiled twins.

Plain Python is the specification. A function or class marked `@twin` has a Cython version of the
same name in the `.pxi` file beside it, which gives the same results faster. A class marked
`@hot_methods` has such versions of a few of its methods. When you read the source, ignore these
marks, and `@used_by_twins` too.
"""

import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar, cast

T = TypeVar("T", bound=Callable[..., Any])
C = TypeVar("C", bound=type[Any])

# The plain versions by name. Kernels hand them the rare cases, and tests compare the two.
PLAIN: dict[str, Any] = {}

# What else the kernels make or call. They cannot import it: at their own import it does not exist
# yet, and a first use may come from a finalizer at exit, when imports fail.
USED: dict[str, Any] = {}


def _load_kernels() -> ModuleType | None:
    if os.environ.get("LSMKV_PURE_PYTHON", "") not in ("", "0"):
        return None
    if not getattr(sys, "_is_gil_enabled", lambda: True)():
        return None  # the kernels rely on the GIL, and to import them would turn it on for everyone
    try:
        # An import statement, since that is what PyInstaller and its like look for.
        import lsmkv._kernels as kernels  # type: ignore[import-not-found, import-untyped, unused-ignore]
    except ModuleNotFoundError:  # installed without a compiler
        return None
    return cast(ModuleType, kernels)


_kernels = _load_kernels()
compiled: bool = _kernels is not None


def twin(plain: T) -> T:
    """Stand the compiled version in for `plain`, where the kernels are in use."""
    PLAIN[plain.__name__] = plain
    return plain if _kernels is None else getattr(_kernels, plain.__name__)


def used_by_twins(definition: T) -> T:
    USED[definition.__name__] = definition
    return definition


def hot_methods(plain: C) -> C:
    """Let the kernel class `Hot<name>` override some methods of `plain`, and hold some fields."""
    PLAIN[plain.__name__] = plain
    if _kernels is None:
        return plain
    bases = getattr(_kernels, f"Hot{plain.__name__}"), plain
    names = {name: getattr(plain, name) for name in ("__module__", "__qualname__", "__doc__")}
    metaclass: Any = type(plain)
    return cast(C, used_by_twins(metaclass(plain.__name__, bases, names)))
