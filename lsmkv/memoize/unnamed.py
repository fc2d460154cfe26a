"""The user's code and values that a function can reach, though its code does not name them.

A library calls what it holds (libraries.py). It also looks up names that it is given in strings:
`df.query("a > @K")` finds a global, and `load("shop.rules.tax")` a module. So each word of each
string counts as a name. Where such a function (lookups.py) may get a string that is built at run
time, all that it could find counts.
"""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pickletools import genops
from types import FunctionType
from typing import Any

from lsmkv.memoize.context import FINDS_CODE, Context, Leads, Namespace
from lsmkv.memoize.description import Description
from lsmkv.memoize.homes import Homes, is_own_class, is_own_file, module_of, names_of, own_at
from lsmkv.memoize.libraries import HOSTS, Survey, surveys_of
from lsmkv.memoize.setup import set_up_of
from lsmkv.memoize.steps import Program

WORD = re.compile(r"[^\W\d]\w*")
PICKLE = b"\x80"  # the start of one, which names the classes in it

# The standard library looks no name up, but for the few modules that are known to.
READ_NO_NAMES = (sys.stdlib_module_names - FINDS_CODE.keys()) | {"builtins", "sys"} | HOSTS
READ_NO_NAMES -= {"_pickle", "timeit", "unittest"}

# With these, any global can be found by a string that is built at run time.
SEES_GLOBALS = {".f_globals", ".__globals__", ".get_type_hints", "typing.get_type_hints"}
PANDAS_EVALUATES = {".query", ".eval"}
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
        words, spaces = words_in(texts), self.leads.spaces.values()
        return bool(_modules_in(words)) or any(_matching(names, words) for names in spaces)


def words_in(texts: list[Any]) -> set[str]:
    strings = [each for each in texts if type(each) is str]
    for pickled in texts if len(strings) < len(texts) else ():
        with suppress(ValueError):  # it is no pickle after all
            steps = genops(pickled) if type(pickled) is bytes and pickled[:1] == PICKLE else ()
            strings += (value for _, value, _ in steps if type(value) is str)
    return set(WORD.findall(" ".join(strings)))


def _modules_in(words: set[str]) -> set[str]:
    """Their names are in lower case, so programs often make them with `lower`."""
    return _matching(sys.modules, words | {word.lower() for word in words})


def _matching(names: Namespace, words: set[str]) -> set[str]:
    """A word such as the "rate_" of `f"rate_{region}"` may be only a part of the name."""
    found = names.keys() & words
    if parts := [word for word in words if "_" in (word[0], word[-1]) and word.strip("_")]:
        starts, ends = (tuple(it for it in parts if it[at] == "_") for at in (-1, 0))
        found |= {name for name in [*names] if name.startswith(starts) or name.endswith(ends)}
    return found


def add_all(description: Description, surveyed: set[str] | None) -> Reach:
    """Its globals, and all they lead to. With no `surveyed`, the call sees to libraries."""
    context, added = description.context, set[tuple[str, ...]]()
    leads, count = context.leads, -1
    earlier = set(surveyed or ())
    while count < (count := len(description.places) + len(added)):  # each may lead to more
        description.add_globals()
        surveys = (
            [] if surveyed is None else _survey(leads, leads.libraries, surveyed, context.homes)
        )
        found = [*between([Reach(leads)], context)]
        found += family(leads, context.homes)
        found += sorted((each for it in surveys for each in _held(it, context)), key=_order)
        for label, value in found:
            if (key := (*label, str(id(value)))) not in added:
                added.add(key)
                description.add(*label)
                description.add_parts(context.named(label[-1], value))
    if surveyed and surveyed - earlier - {"builtins", "lsmkv"}:
        description.add(set_up_of(surveyed, context))
    return Reach(leads, surveyed or set(), _reads_names([leads]))


def _survey(leads: Leads, packages: set[str], done: set[str], homes: Homes) -> list[Survey]:
    surveys = [*surveys_of(packages, done, homes)]
    for survey in surveys:
        leads.lookups |= survey.lookups
    return surveys


def reaches_further(reach: Reach, modules: set[str], homes: Homes) -> bool:
    """Whether a library that it uses, and that was loaded only now, looks up any name for it."""
    leads, packages = replace(reach.leads), reach.surveyed & modules
    _survey(leads, packages, reach.surveyed - packages, homes)
    return any(sees([leads]) > sees([reach.leads]) for sees in (_sees_globals, _sees_modules))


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
    if _sees_modules(leads) and not any(
        it.is_followed and _sees_modules([it.leads]) for it in reaches
    ):
        yield (Program(context.homes).digest(context, with_data=True), "the program"), None
    for reach in reaches if _reads_names(leads) else ():
        done = reach.leads.spaces if reach.is_followed else {}
        others = [names for key, names in spaces.items() if key not in done]
        if others or not reach.is_followed:
            yield from _named(reach.words, others, spaces, context)


def _reads_names(leads: list[Leads]) -> bool:
    return any(not each.libraries <= READ_NO_NAMES for each in leads) or _sees_globals(leads)


def _sees_globals(leads: list[Leads]) -> bool:
    has_pandas = "pandas" in sys.modules or any("pandas" in each.libraries for each in leads)
    known = [SEES_GLOBALS, *[PANDAS_EVALUATES] * has_pandas]
    if any(each.libraries & EVALUATORS for each in leads):
        return True
    return _gives_any_name(leads, known + [each.lookups.in_globals for each in leads])


def _sees_modules(leads: list[Leads]) -> bool:
    return _gives_any_name(leads, [each.lookups.in_modules for each in leads])


def _gives_any_name(leads: list[Leads], finders: Sequence[Set[str]]) -> bool:
    return any(not each.with_any_name.isdisjoint(these) for each in leads for these in finders)


def _has_seen(reach: Reach, space: int) -> bool:
    return reach.is_followed and space in reach.leads.spaces and _sees_globals([reach.leads])


def _named(
    words: set[str], queue: list[Namespace], spaces: dict[int, Namespace], context: Context
) -> Found:
    """A module that is named counts whole, unless the function's code is in it."""
    named = sorted(_modules_in(words) - context.ignored)
    queue += [names_of(sys.modules[name]) for name in named if is_own_file(name, context.homes)]
    seen = set[int]()
    for names in queue:
        if id(names) in seen:
            continue
        seen.add(id(names))
        chosen = sorted(_matching(names, words)) if id(names) in spaces else names
        for label, value in _members(names, chosen, context):
            if not is_own_file(str(names_of(value).get("__name__")), context.homes):
                yield label, value
            elif _matching({label[-1]: value}, words):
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
    if ".__subclasses__" not in leads.members:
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
