"""Which parts of a statement may change a library's state."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from lsmkv.memoize.context import Namespace
from lsmkv.memoize.homes import is_own_code
from lsmkv.memoize.routes import Libraries, Path, along
from lsmkv.memoize.sources import IMPORTS
from lsmkv.memoize.steps import InProgress

CHANGES_ITS_ARGUMENT = {"setattr", "delattr", "next"}
CHANGES = ast.Call, ast.AugAssign, *IMPORTS
NAMES = ast.Name, ast.Attribute
PASS_ON = ast.Expr, ast.Call, ast.keyword, ast.JoinedStr, ast.FormattedValue  # all parts always run


def set_up_in(node: ast.AST, names: Namespace, libraries: Libraries) -> Iterator[ast.AST]:
    """The whole step, if any of it reaches a library. Of a `print` or the like, only that part."""
    changes = outline_of(node).changes
    if any(reaches(each, names, libraries) for each in changes):
        if isinstance(node, PASS_ON) and not (node in changes and reaches(node, names, libraries)):
            for child in ast.iter_child_nodes(node):
                yield from set_up_in(child, names, libraries)
        else:
            yield node


def reaches(change: Any, names: Namespace, libraries: Libraries) -> bool:
    """Whether that import, call or assignment may change a library."""
    if isinstance(change, IMPORTS):  # a plugin needs no more than that
        return any(map(libraries.include, packages_in(change)))
    is_call = isinstance(change, ast.Call)
    paths = [*paths_in(change.func if is_call else change)]
    if any(libraries.are_set_by(path, names, not is_call) for path in paths[:1]):
        return True
    if is_call:
        calls_helper = any(is_helper(path, names, libraries) for path in paths)
        if calls_helper and isinstance(change, InProgress):  # what it has run is a scope of its own
            return False
        if calls_helper or getattr(change.func, "id", None) in CHANGES_ITS_ARGUMENT:
            paths = [*paths_in(change)]
        elif not isinstance(change, InProgress):  # it may call a helper, as a thread does
            paths += [path for path in given_to(change) if is_helper(path, names, libraries)]
    return any(libraries.are_behind(path, names) for path in paths)


def given_to(call: ast.Call) -> list[Path]:
    """The arguments that are bare names."""
    arguments = [each.value for each in call.keywords] + call.args
    return [path for each in arguments if isinstance(each, NAMES) for path in paths_in(each)]


def is_helper(path: Path, names: Namespace, libraries: Libraries) -> bool:
    return any(is_own_code(each, libraries.homes) for each in along(path, names)[-1:])


class Outline(NamedTuple):
    bound: set[str]  # the names that a step assigns
    changes: list[ast.AST]  # its calls, and its assignments into objects
    changed: set[str]  # the names of those objects, as `rows` is in `rows.clear()`


@lru_cache(maxsize=1 << 16)
def outline_of(step: ast.AST) -> Outline:
    outline = Outline(set(), [], set())
    for node in ast.walk(step):
        is_stored = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        if is_stored and isinstance(node, ast.Name):
            outline.bound.add(node.id)
        elif isinstance(node, (ast.Attribute, ast.Subscript) if is_stored else CHANGES):
            outline.changes.append(node)
            outline.changed.update(path[0] for path in paths_in(getattr(node, "func", node)))
    return outline


def paths_in(node: ast.AST) -> Iterator[Path]:
    attributes = list[str]()
    while isinstance(node, ast.Attribute):
        attributes, node = [node.attr, *attributes], node.value
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        yield (node.id, *attributes)
    elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        yield (node.target.id,)
    for child in ast.iter_child_nodes(node):
        yield from paths_in(child)


def packages_in(node: ast.AST) -> list[str]:
    modules = [each.name for each in node.names] if isinstance(node, ast.Import) else []
    if isinstance(node, ast.ImportFrom) and not node.level:
        modules = [str(node.module)]
    return [each.partition(".")[0] for each in modules]
