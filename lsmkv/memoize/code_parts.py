"""What functions, classes and modules are made of."""

import os
import re
import sys
from functools import partial
from importlib import import_module
from importlib.util import resolve_name
from types import CodeType, FunctionType, ModuleType
from typing import Any

from lsmkv.memoize.bytecode import (
    COMMAND_LINE,
    ENVIRONMENT,
    Attribute,
    Global,
    Import,
    Text,
    Variable,
    names_in,
)
from lsmkv.memoize.context import Context, Namespace, Parts, StandIn
from lsmkv.memoize.homes import IMMUTABLE_TYPE, is_found_as, module_of, names_of
from lsmkv.memoize.process import command_line_parts, environment, values_of

# Python's own notes in a class or a module: places, and caches that fill as the program runs.
NOTES = {"__module__", "__dict__", "__weakref__", "__firstlineno__", "__static_attributes__"}
NOTES |= {"__slotnames__", "__annotations_cache__", "_abc_impl", "_value2member_map_"}
NOTES |= {"__classdictcell__"}  # in a named tuple, since Python 3.14
NOTES |= {"__builtins__", "__cached__", "__loader__", "__spec__", "__warningregistry__"}
# pydantic derives these from a model's fields and methods, which count, and puts addresses in them.
NOTES |= {f"__pydantic_{each}__" for each in ("core_schema", "validator", "serializer")}
NOTES |= {"__pydantic_parent_namespace__"}


def code_parts(code: CodeType, context: Context) -> Parts:
    """All but its file and its line numbers."""
    heard = len(context.leads.texts)
    yield from ("code", sys.implementation.cache_tag, code.co_name, code.co_flags, code.co_code)
    yield from (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount)
    yield from (code.co_exceptiontable, code.co_names, code.co_varnames, code.co_freevars)
    yield from (code.co_cellvars, *code.co_consts)
    del context.leads.texts[heard:]  # its variables, keywords and docstring lead nowhere


def function_parts(function: FunctionType, context: Context) -> Parts:
    module, name = module_of(function), function.__qualname__
    yield from ("function", module, name)
    is_users = module in context.homes or _is_own(function, context)
    context.uses(module, name)
    context.uses(str(function.__globals__.get("__name__")))  # which differs in a library's wrapper
    if not is_users and is_found_as(function, module, name):
        return
    if context.adopts:
        context.homes.add(module)
    ignored_here = context.ignored_by.get(id(function), frozenset())
    ignored = ignored_here | context.ignored
    yield from (function.__name__, function.__doc__, function.__code__)
    for parameter, value in _defaults_of(function):
        if parameter not in ignored_here:
            context.watch(value)
            yield from context.named(parameter, value)
    for variable, value, cell in _captured_by(function):
        if variable not in ignored:
            context.watch(cell)
            yield from context.named(variable, value)
    yield vars(function)
    if _is_own(function, context):
        context.later.append(partial(_named_by, function, ignored))


def _is_own(function: FunctionType, context: Context) -> bool:
    """By where its code is. `__module__` may be another's, as `functools.wraps` copies it."""
    return str(function.__globals__.get("__name__")) in context.homes


def _defaults_of(function: FunctionType) -> list[tuple[str, Any]]:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    last_first = zip(reversed(names), reversed(function.__defaults__ or ()), strict=False)
    return [*last_first, *(function.__kwdefaults__ or {}).items()]


def _captured_by(function: FunctionType) -> Parts:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            if name != "__classdict__":  # which only annotations see
                yield name, cell.cell_contents, cell
        except ValueError:  # the variable is not set yet
            continue


def _named_by(function: FunctionType, ignored: frozenset[str], context: Context) -> Parts:
    # From Python 3.14 annotations are a function, which may fail if it is called.
    yield from ("names", getattr(function, "__annotate__", None) or function.__annotations__)
    names, used = function.__globals__, names_in(function.__code__)
    package = names_of(sys.modules.get(str(names.get("__package__"))))  # for f"{__package__}.x"
    context.leads.spaces |= {id(each): each for each in (names, package) if each}
    attributes = [each.name for each in used if isinstance(each, Attribute)]
    texts = [str(each.value) for each in used if isinstance(each, Text)]
    if not COMMAND_LINE.isdisjoint([*attributes, *function.__code__.co_names]):
        yield from command_line_parts(ignored)
    for text in texts if "getattr" in function.__code__.co_names else ():
        context.leads.use(f".{text}")
    built_in = getattr(function, "__builtins__", {})
    for name in used:
        if isinstance(name, Import):
            yield from _imported(name, attributes, names.get("__package__"), ignored, context)
        elif isinstance(name, Variable):
            yield from (
                environment_parts(name.name, context) if ENVIRONMENT.isdisjoint(ignored) else ()
            )
        elif isinstance(name, Text):
            context.leads.hear([name.value])
        elif isinstance(name, Attribute):
            context.leads.use(f".{name.name}", name.is_literal)
        elif (first := name.path[0]) in names:
            yield from _followed(name, names, ignored, context)
            if len(name.path) == 1 and first not in ignored:  # as in `getattr(sys, "modules")`
                _may_use(names[first], [*attributes, *texts], ignored, context)
        elif first == "globals":
            yield from members(names, ignored, context)
        elif not callable(built_in.get(first)):  # the program put it there
            yield from _followed(name, built_in, ignored, context)
        elif first not in ignored:
            context.uses("builtins", first)


def _followed(name: Global, names: Namespace, ignored: frozenset[str], context: Context) -> Parts:
    """Of `pkg.config.RATE` only `RATE` counts. A module that is used otherwise counts whole."""
    last, *attributes = name.path
    value: Any = names.get(last)
    while attributes and last not in ignored and _is_own_module(value, context):
        if not hasattr(value, attributes[0]):
            break
        names, value = names_of(value), getattr(value, last := attributes.pop(0))
    if last in ignored:
        return
    context.variables.append((names, last))
    yield ".".join(name.path)
    yield from context.named(last, value)
    _may_use(value, attributes, ignored, context)
    if issubclass(type(value), type):
        context.uses(module_of(value), value.__qualname__)
    if ignored.isdisjoint(attributes):
        yield from _data_at(value, attributes)
    is_reader = value is os.getenv or value is os.path.expandvars
    if is_reader and last not in ENVIRONMENT:  # under another name, so no `Variable` shows it
        yield from environment_parts(None, context)


def _may_use(module: Any, members: list[str], ignored: frozenset[str], context: Context) -> None:
    for member in members if names_of(module) else ():
        if member not in ignored:
            context.uses(str(names_of(module).get("__name__")), member)


def _data_at(module: Any, attributes: list[str]) -> Parts:
    """A library's number or text, such as `sys.platform`, counts by value."""
    for attribute in attributes:
        module = names_of(module).get(attribute)
        if type(module) in (bool, int, float, str, bytes):
            yield module


def environment_parts(text: str | None, context: Context) -> Parts:
    """Of the variable with that name, of those in a text for `expandvars`, or with None of all."""
    if text is None:
        yield from ("environment", repr(environment(context.ignored)))
        return
    for name in sorted({text, *re.findall(r"[$%]\{?(\w+)", text)} - context.ignored):
        context.leads.hear([os.environ.get(name)])  # it may name a module of settings
        yield from ("variable", *values_of(name))


def _imported(
    statement: Import,
    attributes: list[str],
    package: str | None,
    ignored: frozenset[str],
    context: Context,
) -> Parts:
    """The user's modules are imported now. On a hit the function will not do it."""
    try:
        name = resolve_name("." * statement.level + statement.module, package)
        if name not in context.homes:
            for member in sorted({"", *statement.members, *attributes} - ignored):
                context.uses(name, member)
            return
        module = __import__(name, fromlist=statement.members)
    except (Exception, SystemExit) as error:  # the function may expect that, or not get there
        yield from (statement.module, type(error))
        return
    if not statement.members and name not in ignored:
        yield from (name, module, import_module(name))
    for member in statement.members:
        yield from _followed(Global((name, member)), {name: module}, ignored, context)


def _is_own_module(value: Any, context: Context) -> bool:
    if not issubclass(type(value), ModuleType):
        return False
    name = str(getattr(value, "__name__", None))
    return name in context.homes or sys.modules.get(name) is not value


def module_parts(module: ModuleType, context: Context) -> Parts:
    yield from ("module", name := getattr(module, "__name__", None))
    if _is_own_module(module, context):
        context.later.append(partial(members, vars(module), context.ignored))
    else:
        context.uses(str(name))


def members(names: Any, ignored: frozenset[str], context: Context) -> Parts:
    yield "members"
    for name, value in list(names.items()):
        if name not in NOTES and name not in ignored:
            context.variables.append((names, name))
            yield from context.named(str(name), value)


def class_parts(cls: type, context: Context) -> Parts:
    module, name = module_of(cls), cls.__qualname__
    yield from ("class", module, name)
    context.uses(module, name, is_literal=True)  # it may be only a base or a metaclass
    if cls.__flags__ & IMMUTABLE_TYPE or id(cls) in (context.classes or ()):
        return
    if module not in context.homes and is_found_as(cls, module, name):
        return
    yield from (type(cls), *cls.__bases__)
    names = dict(vars(cls))
    context.later.append(partial(members, names, frozenset()))
    if "<locals>" in name:  # a function made it, so what it holds is captured, and no global
        for member, value in names.items():
            if member not in NOTES and (type(value) is FunctionType or member[:2] != "__"):
                yield value


def stand_in_parts(memo: StandIn, context: Context) -> Parts:
    context.ignore_in(memo.function, memo.ignored)
    yield from ("memoized", memo.function)
