"""The user's code and values that a function can reach, though its code does not name them.

A library calls what it holds (libraries.py). It also looks up names that it is given in strings:
`df.query("a > @K")` finds a global, and `load("shop.rules.tax")` a module. So each word of each
string counts as a name, and where the string cannot be known, all globals count.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pickletools import genops
from types import FunctionType
from typing import Any

from lsmkv.memoize.context import FINDS_CODE, Context, Leads, Namespace
from lsmkv.memoize.description import Description
from lsmkv.memoize.homes import Homes, is_own_class, is_own_file, module_of, names_of, own_at
from lsmkv.memoize.libraries import HOSTS, Survey, surveys_of
from lsmkv.memoize.setup import set_up_of

WORD = re.compile(r"[^\W\d]\w*")
PICKLE = b"\x80"  # the start of one, which names the classes in it

# The standard library looks no name up, but for the few modules that are known to.
READ_NO_NAMES = (sys.stdlib_module_names - FINDS_CODE.keys()) | {"builtins", "sys"} | HOSTS
READ_NO_NAMES -= {"_pickle", "timeit", "unittest"}

# With these, any global can be found by a string that is built at run time.
SEES_GLOBALS = {"f_globals", "__globals__", "get_type_hints"}
PANDAS_EVALUATES = {"query", "eval"}
EVALUATORS = {"numexpr", "patsy", "formulaic", "statsmodels", "duckdb"}

Found = Iterator[tuple[tuple[str, ...], Any]]  # a module's name and a global's, and the value


@dataclass
class Reach:
    """The leads of a description, and how far they have been followed."""

    leads: Leads
    surveyed: set[str] = field(default_factory=set)
    is_followed: bool = False  # whether its words have been looked up in its namespaces

    @cached_property
    def words(self) -> set[str]:
        return words_in(self.leads.texts)

    def may_be_named_by(self, arguments: tuple[Any, ...]) -> bool:
        """Whether a word of theirs is the name of one of its globals, or of any module."""
        if not self.is_followed:
            return False
        if not (texts := [each for each in arguments if type(each) in (str, bytes)]):
            return False
        words, spaces = words_in(texts), (sys.modules, *self.leads.spaces.values())
        return any(not names.keys().isdisjoint(words) for names in spaces)


def words_in(texts: list[Any]) -> set[str]:
    strings = [each for each in texts if type(each) is str]
    for pickled in texts if len(strings) < len(texts) else ():
        with suppress(ValueError):  # it is no pickle after all
            steps = genops(pickled) if type(pickled) is bytes and pickled[:1] == PICKLE else ()
            strings += (value for _, value, _ in steps if type(value) is str)
    return set(WORD.findall(" ".join(strings)))


def add_all(description: Description, surveyed: set[str] | None) -> Reach:
    """Its globals, and all they lead to. With no `surveyed`, the call sees to libraries."""
    context, added = description.context, set[tuple[str, ...]]()
    leads, count = context.leads, -1
    earlier = set(surveyed or ())
    while count < (count := len(description.places) + len(added)):  # each may lead to more
        description.add_globals()
        found = [*between([Reach(leads)], context)]
        found += family(leads, context.homes)
        if surveyed is not None:
            surveys = surveys_of(leads.libraries, surveyed, context.homes)
            found += sorted((each for it in surveys for each in _held(it, context)), key=_order)
        for label, value in found:
            if (key := (*label, str(id(value)))) not in added:
                added.add(key)
                description.add(*label)
                description.add_parts(context.named(label[-1], value))
    if surveyed and surveyed - earlier - {"builtins", "lsmkv"}:
        description.add(set_up_of(surveyed, context))
    return Reach(leads, surveyed or set(), _reads_names([leads]))


def between(reaches: list[Reach], context: Context) -> Found:
    """What the strings of any of them may name among the globals of any of them."""
    leads = [each.leads for each in reaches]
    spaces = {key: names for each in leads for key, names in each.spaces.items()}
    if _sees_globals(leads):
        for key, names in spaces.items():
            if not any(_has_seen(each, key) for each in reaches):
                inner = f"{names.get('__name__')}."
                chosen = [name for name in [*names] if inner + name not in sys.modules]
                yield from _members(names, chosen, context)
    for reach in reaches if _reads_names(leads) else ():
        done = reach.leads.spaces if reach.is_followed else {}
        others = [names for key, names in spaces.items() if key not in done]
        if others or not reach.is_followed:
            yield from _named(reach.words, others, spaces, context)


def _reads_names(leads: list[Leads]) -> bool:
    return any(not each.libraries <= READ_NO_NAMES for each in leads) or _sees_globals(leads)


def _sees_globals(leads: list[Leads]) -> bool:
    has_pandas = "pandas" in sys.modules or any("pandas" in each.libraries for each in leads)
    attributes = SEES_GLOBALS | PANDAS_EVALUATES if has_pandas else SEES_GLOBALS
    return any(each.attributes & attributes or each.libraries & EVALUATORS for each in leads)


def _has_seen(reach: Reach, space: int) -> bool:
    return reach.is_followed and space in reach.leads.spaces and _sees_globals([reach.leads])


def _named(
    words: set[str], queue: list[Namespace], spaces: dict[int, Namespace], context: Context
) -> Found:
    """A module that is named counts whole, unless the function's code is in it."""
    named = sorted(sys.modules.keys() & words - context.ignored)
    queue += [names_of(sys.modules[name]) for name in named if is_own_file(name, context.homes)]
    seen = set[int]()
    for names in queue:
        if id(names) in seen:
            continue
        seen.add(id(names))
        chosen = sorted(names.keys() & words) if id(names) in spaces else names
        for label, value in _members(names, chosen, context):
            if not is_own_file(str(names_of(value).get("__name__")), context.homes):
                yield label, value
            elif label[-1] in words:
                queue.append(names_of(value))


def _members(names: Namespace, chosen: Iterable[str], context: Context) -> Found:
    for name in [*chosen]:
        if name[:2] != "__" and name not in context.ignored:
            yield (str(names.get("__name__")), name), names.get(name)


def _held(survey: Survey, context: Context) -> Found:
    heirs = [(base.__qualname__, cls) for base in survey.bases for cls in _subclasses_of(base)]
    heirs = [(place, cls) for place, cls in heirs if is_own_class(cls, context.homes)]
    for place, value in *survey.held, *heirs:
        is_code = issubclass(type(value), type | FunctionType)
        if (name := (value if is_code else type(value)).__name__) not in context.ignored:
            yield (place, name), value
    for path in survey.paths:
        for value in own_at(path, context.homes):
            if (name := re.split("[.:]", path)[-1]) not in context.ignored:
                yield (path, name), value


def _order(found: tuple[tuple[str, ...], Any]) -> tuple[str, ...]:
    return found[0]


def family(leads: Leads, homes: Homes) -> Found:
    """Each of the user's classes, under its base. Which base will be asked cannot be known."""
    if "__subclasses__" not in leads.attributes:
        return
    for base in sorted(_all_classes(), key=lambda cls: (module_of(cls), cls.__qualname__)):
        is_own, subclasses = is_own_class(base, homes), _subclasses_of(base)
        heirs = [cls for cls in subclasses if is_own or is_own_class(cls, homes)]
        for at, cls in enumerate(heirs):
            yield (module_of(base), base.__qualname__, str(at), cls.__name__), cls


def _all_classes() -> list[type]:
    classes, seen = list[type]([object]), set()
    for base in classes:
        for cls in _subclasses_of(base):
            if id(cls) not in seen:
                seen.add(id(cls))
                classes.append(cls)
    return classes


def _subclasses_of(base: type) -> list[type]:
    return type.__subclasses__(base)  # `base.__subclasses__()` fails for a metaclass
