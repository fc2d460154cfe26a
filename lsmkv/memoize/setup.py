"""The user's set-up of libraries, such as `random.seed(SEED)` or `getcontext().prec = 9`.

A library's state cannot be described: some lies in C, and much is caches. So the code that made
it counts instead. That is each step so far that calls or assigns into a library, itself or through
a helper, with the values that it names and the steps that gave those their values.
"""

import ast
import os
import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from lsmkv.memoize.bytecode import ENVIRONMENT
from lsmkv.memoize.code_parts import command_line_parts, environment_parts
from lsmkv.memoize.context import Context, Namespace, Parts
from lsmkv.memoize.description import Description
from lsmkv.memoize.homes import is_own_code, names_of, own_at
from lsmkv.memoize.installed import releases_of
from lsmkv.memoize.libraries import PASSING, home_of
from lsmkv.memoize.routes import PLAIN, Libraries, Path, along
from lsmkv.memoize.sources import EDITED, IMPORTS
from lsmkv.memoize.steps import InProgress, Program, Scope

READ_THE_COMMAND_LINE = {
    "click",
    "typer",
    "fire",
    "cyclopts",
    "absl",
    "hydra",
    "pytest",
    "unittest",
}
CHANGES_ITS_ARGUMENT = {"setattr", "delattr", "next"}
CHANGES = ast.Call, ast.AugAssign, *IMPORTS
NAMES = ast.Name, ast.Attribute
PASS_ON = ast.Expr, ast.Call, ast.keyword, ast.JoinedStr, ast.FormattedValue  # all parts always run


def set_up_of(used: set[str], outer: Context) -> bytes:
    """A digest. It is described apart, so that the libraries of helpers are not the function's."""
    context, program = Context(outer.homes, outer.store, outer.ignored), Program(outer.homes)
    libraries = Libraries(outer.leads.libraries, used, outer.homes)
    scopes = [each for each in program.scopes() if each.module not in context.ignored]
    scopes = [each for each in scopes if _may_have_run(each, libraries)]
    description = Description(context)
    description.add(*map(releases_of, sorted(outer.leads.libraries)), *_start_of_worker(libraries))
    description.add_parts(part for each in scopes for part in _parts(each, libraries, context))
    if not program.imported.isdisjoint(READ_THE_COMMAND_LINE):
        description.add_parts(_choice_of_callbacks(scopes, libraries, context))
    description.add_globals()
    description.add_parts(_named_in_strings(context))
    description.add_globals()
    for scope in scopes:
        if scope.doubt and _may_hide_set_up(scope, libraries):
            outer.doubts[scope.module] = f"the set-up in {scope.module!r}, {scope.doubt}"
    # Set-up code that loads a pickle or a plugin is reading a file, which does not count.
    outer.doubts |= {name: it for name, it in context.doubts.items() if "by a string" not in it}
    return description.digest()


def _choice_of_callbacks(scopes: list[Scope], libraries: Libraries, context: Context) -> Parts:
    """Which commands or fixtures have run, and with what, follows from these."""
    callbacks = [each for each in scopes if each.head]
    if any(_sets_up(each, libraries) for each in callbacks):
        yield from command_line_parts(context.ignored)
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
    return any(each for step in scope.steps for each in _set_up_in(step, scope.names, libraries))


def _may_have_run(scope: Scope, libraries: Libraries) -> bool:
    paths = (path for node in scope.given_to or () for path in _paths(getattr(node, "func", node)))
    return scope.given_to is None or any(libraries.may_call(each, scope.names) for each in paths)


def _may_hide_set_up(scope: Scope, libraries: Libraries) -> bool:
    """Its steps are not known, so all that shows is which libraries it has at hand."""
    if libraries.keep_state and scope.doubt == EDITED:
        return True
    if _sets_up(scope, libraries):
        return True
    names = (name for name in [*scope.names] if name[:2] != "__")
    return libraries.keep_state and any(libraries.are_behind((it,), scope.names) for it in names)


def _start_of_worker(libraries: Libraries) -> list[Any]:
    """A spawned process does not run the step that gave it its target, or its initializer."""
    process = getattr(sys.modules.get("multiprocessing.process"), "_current_process", None)
    given = [getattr(process, "_target", None), *getattr(process, "_args", ())]
    given = [each for each in given if home_of(each).partition(".")[0] not in PASSING]
    helpers = [each for each in given if is_own_code(each, libraries.homes)]
    if libraries.are_behind(("helpers",), {"helpers": helpers}):
        return [given, getattr(process, "_kwargs", None)]
    return []


def _parts(scope: Scope, libraries: Libraries, context: Context) -> Parts:
    """Last step first, so that it is known which names the later ones need."""
    needed, imports = set[str](), set[str]()
    for step in reversed(scope.steps):
        outline = _outline(step)
        filled = (type(scope.names.get(name)) in PLAIN for name in needed & outline.changed)
        is_needed = not needed.isdisjoint(outline.bound) or any(filled)
        for node in [step] if is_needed else _set_up_in(step, scope.names, libraries):
            if isinstance(node, IMPORTS):
                if (text := ast.dump(node)) in imports:  # to import again does nothing
                    continue
                imports.add(text)
            yield from _step_parts(node, scope, libraries, context)
            needed.update(path[0] for path in _paths(node) if context.ignored.isdisjoint(path))


def _step_parts(step: Any, scope: Scope, libraries: Libraries, context: Context) -> Parts:
    """Its text, and all that it names."""
    yield from (scope.module, ast.dump(step), *_read_by(step, libraries, context))
    context.leads.hear(each.value for each in ast.walk(step) if isinstance(each, ast.Constant))
    for path in _paths(step):
        if context.ignored.isdisjoint(path):
            for value in _value_of(path, scope.names, libraries):
                yield from context.named(path[0], value)


def _read_by(step: ast.AST, libraries: Libraries, context: Context) -> Parts:
    """The releases that it imports, and the environment variables that it names."""
    for node in ast.walk(step):
        yield from (releases_of(each) for each in _packages_in(node) if libraries.include(each))
        if isinstance(node, ast.Call | ast.Subscript):
            source, *keys = [*ast.iter_child_nodes(node)]
            if any(ENVIRONMENT.intersection(path) - context.ignored for path in _paths(source)):
                is_constant = keys and isinstance(keys[0], ast.Constant)
                yield from environment_parts(str(keys[0].value) if is_constant else None, context)  # type: ignore[attr-defined]


def _packages_in(node: ast.AST) -> list[str]:
    modules = [each.name for each in node.names] if isinstance(node, ast.Import) else []
    if isinstance(node, ast.ImportFrom) and not node.level:
        modules = [str(node.module)]
    return [each.partition(".")[0] for each in modules]


def _set_up_in(node: ast.AST, names: Namespace, libraries: Libraries) -> Iterator[ast.AST]:
    """The whole step, if any of it reaches a library. Of a `print` or the like, only that part."""
    changes = _outline(node).changes
    if any(_reaches(each, names, libraries) for each in changes):
        if isinstance(node, PASS_ON) and not (node in changes and _reaches(node, names, libraries)):
            for child in ast.iter_child_nodes(node):
                yield from _set_up_in(child, names, libraries)
        else:
            yield node


def _reaches(change: Any, names: Namespace, libraries: Libraries) -> bool:
    """Whether that import, call or assignment may change a library."""
    if isinstance(change, IMPORTS):  # a plugin needs no more than that
        return any(map(libraries.include, _packages_in(change)))
    is_call = isinstance(change, ast.Call)
    paths = [*_paths(change.func if is_call else change)]
    if any(libraries.are_set_by(path, names, not is_call) for path in paths[:1]):
        return True
    if is_call:
        is_helper = any(_is_helper(path, names, libraries) for path in paths)
        if is_helper and isinstance(change, InProgress):  # what it has run is a scope of its own
            return False
        if is_helper or getattr(change.func, "id", None) in CHANGES_ITS_ARGUMENT:
            paths = [*_paths(change)]
        elif not isinstance(change, InProgress):  # it may call a helper, as a thread does
            arguments = [each.value for each in change.keywords] + change.args
            given = [path for it in arguments if isinstance(it, NAMES) for path in _paths(it)]
            paths += [path for path in given if _is_helper(path, names, libraries)]
    return any(libraries.are_behind(path, names) for path in paths)


def _is_helper(path: Path, names: Namespace, libraries: Libraries) -> bool:
    return any(is_own_code(each, libraries.homes) for each in along(path, names)[-1:])


class Outline(NamedTuple):
    bound: set[str]  # the names that a step assigns
    changes: list[ast.AST]  # its calls, and its assignments into objects
    changed: set[str]  # the names of those objects, as `rows` is in `rows.clear()`


@lru_cache(maxsize=1 << 16)
def _outline(step: ast.AST) -> Outline:
    outline = Outline(set(), [], set())
    for node in ast.walk(step):
        is_stored = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        if is_stored and isinstance(node, ast.Name):
            outline.bound.add(node.id)
        elif isinstance(node, (ast.Attribute, ast.Subscript) if is_stored else CHANGES):
            outline.changes.append(node)
            outline.changed.update(path[0] for path in _paths(getattr(node, "func", node)))
    return outline


def _paths(node: ast.AST) -> Iterator[Path]:
    attributes = list[str]()
    while isinstance(node, ast.Attribute):
        attributes, node = [node.attr, *attributes], node.value
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        yield (node.id, *attributes)
    elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        yield (node.target.id,)
    for child in ast.iter_child_nodes(node):
        yield from _paths(child)


def _value_of(path: Path, names: Namespace, libraries: Libraries) -> list[Any]:
    """Of `args.seed` only `seed` counts. A library's object counts by the steps that made it."""
    values = along(path, names)
    while len(values) > 1 and hasattr(type(values[-1]), "__get__") and not names_of(values[-2]):
        values.pop()  # a method or a property, which may read all of its object
    if values and values[-1] is sys.argv:
        return [sys.argv]
    is_from_library = any(
        names_of(each) and home_of(each) not in libraries.homes for each in values
    )
    return [] if is_from_library else [each for each in values[-1:] if not libraries.own(each)]
