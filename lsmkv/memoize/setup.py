"""The user's set-up of libraries, such as `random.seed(SEED)` or `getcontext().prec = 9`.

A library's state cannot be described: some lies in C, and much is caches. So the code that made
it counts instead. That is each step so far that calls or assigns into a library, itself or through
a helper, with the values that it names and the steps that gave those their values.
"""

import ast
import os
import re
import sys
from collections.abc import Iterable
from types import FunctionType
from typing import Any

from lsmkv.memoize import workers
from lsmkv.memoize.bytecode import ENVIRONMENT
from lsmkv.memoize.changes import outline_of, packages_in, paths_in, set_up_in
from lsmkv.memoize.code_parts import environment_parts
from lsmkv.memoize.context import Context, Namespace, Parts
from lsmkv.memoize.description import Description
from lsmkv.memoize.effects import COMMAND, effects_in, hands_over, parameters_of
from lsmkv.memoize.homes import module_of, names_of, own_at
from lsmkv.memoize.installed import releases_of
from lsmkv.memoize.libraries import home_of, is_passing_object, place_of
from lsmkv.memoize.parts import is_handle
from lsmkv.memoize.process import command_line_parts, read_by_libraries
from lsmkv.memoize.routes import PLAIN, Libraries, Path, along
from lsmkv.memoize.sources import EDITED, IMPORTS
from lsmkv.memoize.steps import InProgress, Program, Scope

# These choose among the user's functions by the command line, and hand its words to them.
COMMANDERS = {"click", "typer", "fire", "cyclopts", "absl", "hydra", "pytest", "unittest"}
SETTING = re.compile(f"{COMMAND.pattern}|context|state|options|mode$|grad$")


def set_up_of(used: set[str], outer: Context) -> bytes:
    """A digest. The search meets all kinds of objects, and none may make the call fail."""
    try:
        return _digest_of_set_up(used, outer)
    except Exception as error:
        outer.doubts["set-up"] = f"the 'set-up' of its libraries, which raised {error!r}"
        return b""


def _digest_of_set_up(used: set[str], outer: Context) -> bytes:
    """It is described apart, so that the libraries of helpers are not the function's."""
    context, program = Context(outer.homes, outer.store, outer.ignored), Program(outer.homes)
    libraries = Libraries(outer.leads.libraries, used, outer.homes)
    scopes = [each for each in program.scopes() if each.module not in context.ignored]
    scopes = [each for each in scopes if _may_have_run(each, libraries)]
    description = Description(context)
    description.add(*map(releases_of, sorted(outer.leads.libraries)))
    description.add(*_from_parent(program, libraries, outer))
    description.add_parts(
        part for each in scopes for part in _parts(each, program, libraries, context)
    )
    callbacks = [each for each in scopes if each.head]
    if _is_commanded(callbacks, program, libraries, outer):
        description.add_parts(_choice_of_callbacks(callbacks, libraries, context))
    description.add_globals()
    description.add_parts(_named_in_strings(context))
    description.add_globals()
    if outer.leads.lookups.in_command_line & (outer.leads.members | context.leads.members):
        description.add_parts(command_line_parts(context.ignored))
    given = read_by_libraries(outer.leads, not libraries.keep_state, context.ignored)
    description.add(repr([*given]))
    names = (member.rpartition(".")[2] for member in context.leads.members)
    outer.leads.has_settings = libraries.keep_state and any(map(SETTING.search, names))
    outer.doubts |= _doubts(scopes, libraries, context)
    return description.digest()


def _doubts(scopes: list[Scope], libraries: Libraries, context: Context) -> dict[str | None, str]:
    doubts: dict[str | None, str] = {
        scope.module: f"the set-up in {scope.module!r}, {scope.doubt}"
        for scope in scopes
        if scope.doubt and _may_hide_set_up(scope, libraries)
    }
    # The other doubts are of an object that a library made, so in a step that counts, and of code
    # that is found by a string, which set-up reads from a file.
    unknown = {name for name, kind in context.undescribed if not libraries.include(module_of(kind))}
    return doubts | {name: it for name, it in context.doubts.items() if name in unknown}


def _is_commanded(
    callbacks: list[Scope], program: Program, libraries: Libraries, outer: Context
) -> bool:
    """Whether a command may have set a library up, or the function may ask for one's context."""
    if COMMANDERS & program.imported and any(_sets_up(each, libraries) for each in callbacks):
        return True
    return bool(COMMANDERS & outer.leads.libraries)


def _choice_of_callbacks(callbacks: list[Scope], libraries: Libraries, context: Context) -> Parts:
    """Which commands or fixtures have run, and with what, follows from these."""
    yield from command_line_parts(context.ignored)
    yield from environment_parts("PYTEST_CURRENT_TEST", context)  # with its parameters' ids
    for scope in callbacks:
        yield from _step_parts(scope.head, scope, libraries, context)


def _named_in_strings(context: Context) -> Parts:
    """As by `config.from_object("conf.Prod")`, or an option's `envvar="SEED"`."""
    for text in sorted({each for each in context.leads.texts if type(each) is str}):
        if text.isidentifier() and text in os.environ and text not in context.ignored:
            yield from (text, *environment_parts(text, context))
        for value in own_at(text, context.homes) if text not in context.ignored else ():
            yield from context.named(text, value)


def _sets_up(scope: Scope, libraries: Libraries) -> bool:
    return any(each for step in scope.steps for each in set_up_in(step, scope.names, libraries))


def _may_have_run(scope: Scope, libraries: Libraries) -> bool:
    paths = (
        path for node in scope.given_to or () for path in paths_in(getattr(node, "func", node))
    )
    return scope.given_to is None or any(libraries.may_call(each, scope.names) for each in paths)


def _may_hide_set_up(scope: Scope, libraries: Libraries) -> bool:
    """Its steps are not known, so all that shows is which libraries it has at hand."""
    if libraries.keep_state and scope.doubt == EDITED:
        return True
    if _sets_up(scope, libraries):
        return True
    names = (name for name in [*scope.names] if name[:2] != "__")
    return libraries.keep_state and any(libraries.are_behind((it,), scope.names) for it in names)


def _from_parent(program: Program, libraries: Libraries, outer: Context) -> list[Any]:
    if not workers.is_in_worker():
        return []
    whole = [program.digest(outer)] if workers.may_have_done_jobs(program, libraries) else []
    return [*whole, *workers.start_of_worker(libraries), *workers.carried_settings(libraries)]


def _counting(
    step: ast.AST, scope: Scope, program: Program, libraries: Libraries
) -> Iterable[ast.AST]:
    """Those of its parts that are set-up."""
    jobs = hands_over(step, scope.names, libraries) if isinstance(step, InProgress) else ()
    if not all(map(program.is_in_first_run, jobs)):
        return [step]
    if scope.running:
        return effects_in(step, scope.running, scope.names, libraries)
    return set_up_in(step, scope.names, libraries)


def _parts(scope: Scope, program: Program, libraries: Libraries, context: Context) -> Parts:
    """Last step first, so that it is known which names the later ones need."""
    needed, imports = set[str](), set[str]()
    for step in reversed(scope.steps):
        outline = outline_of(step)
        filled = (type(scope.names.get(name)) in PLAIN for name in needed & outline.changed)
        is_needed = not needed.isdisjoint(outline.bound) or any(filled)
        for node in [step] if is_needed else _counting(step, scope, program, libraries):
            if isinstance(node, IMPORTS):
                if (text := ast.dump(node)) in imports:  # to import again does nothing
                    continue
                imports.add(text)
            yield from _step_parts(node, scope, libraries, context)
            needed.update(path[0] for path in paths_in(node) if context.ignored.isdisjoint(path))


def _step_parts(step: Any, scope: Scope, libraries: Libraries, context: Context) -> Parts:
    """Its text, and all that it names."""
    yield from (scope.module, ast.dump(step), *_read_by(step, libraries, context))
    constants = (each.value for each in ast.walk(step) if isinstance(each, ast.Constant))
    context.leads.hear(each for each in constants if each != scope.module)  # as in `Flask("app")`
    for path in paths_in(step):
        if context.ignored.isdisjoint(path):
            context.leads.members.update(_members_at(path, scope.names))
            for value in _value_of(path, scope, libraries):
                yield from context.named(path[0], value)


def _members_at(path: Path, names: Namespace) -> list[str]:
    """How the end of that path may be listed among a library's lookups."""
    values = along(path, names)
    packages = {place_of(each).partition(".")[0] for each in values}
    name = values[-1].__name__ if values and type(values[-1]) is FunctionType else path[-1]
    return [f"{package}.{name}" for package in (*packages, *[""] * (len(path) > 1))]


def _read_by(step: ast.AST, libraries: Libraries, context: Context) -> Parts:
    """The releases that it imports, and the environment variables that it names."""
    for node in ast.walk(step):
        yield from (releases_of(each) for each in packages_in(node) if libraries.include(each))
        if isinstance(node, ast.Call | ast.Subscript):
            source, key, *_ = *ast.iter_child_nodes(node), None
            ending = getattr(source, "value", source), source  # `environ.get`, or `environ`
            words = {getattr(each, "attr", None) or getattr(each, "id", None) for each in ending}
            if words & (ENVIRONMENT - context.ignored):
                name = str(key.value) if isinstance(key, ast.Constant) else None
                yield from environment_parts(name, context)


def _value_of(path: Path, scope: Scope, libraries: Libraries) -> list[Any]:
    """Of `args.seed` only `seed` counts. A library's object counts by the steps that made it."""
    values = along(path, scope.names)
    while len(values) > 1 and hasattr(type(values[-1]), "__get__") and not names_of(values[-2]):
        values.pop()  # a method or a property, which may read all of its object
    if values and values[-1] is sys.argv:
        return [sys.argv]
    if values and is_passing_object(values[-1]) and is_handle(type(values[-1])):  # a pool, say
        return []
    if scope.running and path[0] in parameters_of(scope.running.head):  # which no step made
        return [each for each in values[-1:] if not is_handle(type(each))]
    is_from_library = any(
        names_of(each) and home_of(each) not in libraries.homes for each in values
    )
    return [] if is_from_library else [each for each in values[-1:] if not libraries.own(each)]
