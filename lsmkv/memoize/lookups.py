"""Which of a library's functions look outside it for a name, as pandas's `query` does.

Their bytecode shows it. So does that of their callers, which are matched by name.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from types import CodeType
from typing import NamedTuple

from lsmkv.memoize.bytecode import calls, passes_parameter_to, reads, takes_whole

CALLERS = [calls] * 3  # in a row, as there are between `query` and its `f_globals`
MOST_NAMESAKES = 2  # a name that more functions have does not say which is meant
COMMON = {f".{name}" for kind in (dict, list, set, str) for name in dir(kind)}

Uses = Callable[[CodeType, str], bool]


class Lookups(NamedTuple):
    """A function or a class is there as "numpy.bmat", and a method as ".query"."""

    in_globals: frozenset[str] = frozenset()  # those of their caller
    in_modules: frozenset[str] = frozenset()  # they import what a string names
    in_command_line: frozenset[str] = frozenset()

    def __or__(self, other: "Lookups") -> "Lookups":
        return Lookups(*map(frozenset.union, self, other))


def lookups_of(package: str, functions: list[CodeType]) -> Lookups:
    """Linear in their number. Only those that have one of the names are disassembled."""
    index = _Index(package, functions)
    return Lookups(
        index.leading_to({"f_globals", "f_locals"}, takes_whole, *CALLERS),
        # Further up, nearly all imports are of a library's own backends.
        index.leading_to({"import_module", "__import__"}, *[passes_parameter_to] * 2),
        index.leading_to({"argv"}, reads, *CALLERS, calls),
    )


class _Index:
    def __init__(self, package: str, functions: list[CodeType]) -> None:
        self._package, self._users = package, defaultdict[str, list[CodeType]](list)
        self._namesakes = Counter(map(self._name_of, functions))
        for code in functions:
            for name in code.co_names:
                self._users[name].append(code)

    def leading_to(self, words: set[str], *chain: Uses) -> frozenset[str]:
        """Those that use a word in the first way, those that use these in the next, and so on."""
        found = set[str]()
        for uses in chain:
            users = {
                self._name_of(it) for word in words for it in self._users[word] if uses(it, word)
            }
            new = {
                name for name in users - found - COMMON if self._namesakes[name] <= MOST_NAMESAKES
            }
            found, words = found | new, {name.partition(".")[2] for name in new}
        return frozenset(found)

    def _name_of(self, code: CodeType) -> str:
        *outer, name = code.co_qualname.split(".")
        if outer and name in ("__init__", "__new__"):
            return f"{self._package}.{outer[-1]}"
        return f"{'' if outer else self._package}.{name}"
