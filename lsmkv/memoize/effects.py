"""Which statements of a callback, such as a view or a pool's job, are run for their effect.

Its variables differ from worker to worker. If `row = table.get(id)` counted, no two workers would
share a result. So only what a command such as `random.seed(seed)` is given counts.
"""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache
from types import FunctionType

from lsmkv.memoize.changes import given_to, is_helper, outline_of, paths_in, reaches
from lsmkv.memoize.context import Namespace
from lsmkv.memoize.homes import is_own_code
from lsmkv.memoize.routes import Libraries, Path
from lsmkv.memoize.sources import Function, function_of

# These are commands even if they return something, such as the old setting.
VERBS = "(re|un|tz)?set|seed|config|activate|register|init|enable|disable|push|enter|patch|override"
COMMAND = re.compile(f"(^|_)({VERBS})")

ASSIGNMENTS = ast.Assign, ast.AnnAssign
BLOCKS = ast.If, ast.For, ast.AsyncFor, ast.While, ast.Match, ast.match_case
CHOICES = ast.IfExp, ast.BoolOp, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp


def effects_in(
    step: ast.AST, function: Function, names: Namespace, libraries: Libraries
) -> list[ast.AST]:
    """Its commands for a library, and its calls of helpers that have one."""
    commands, found = _commands_of(function.head, *function.body), list[ast.AST]()
    for change in outline_of(step).changes:
        callees = paths_in(change.func) if isinstance(change, ast.Call) else ()
        by_helper = (_gives_commands(path, names, libraries) for path in callees)
        if reaches(change, names, libraries) and (change in commands or any(by_helper)):
            found.append(change)
    return [*_around(step, found)] if found else []


def _around(node: ast.AST, changes: list[ast.AST]) -> Iterator[ast.AST]:
    """Those changes, with the conditions above them and the assignments beside them."""
    has_one = any(change in changes for change in outline_of(node).changes)
    if node in changes or isinstance(node, ASSIGNMENTS) or (has_one and isinstance(node, CHOICES)):
        yield node
    elif has_one:
        for child in ast.iter_child_nodes(node):
            is_head = isinstance(node, BLOCKS) and isinstance(child, ast.expr)
            yield from [child] if is_head else _around(child, changes)


def hands_over(node: ast.AST, names: Namespace, libraries: Libraries) -> Iterator[str]:
    """The names of the helpers with commands that it gives to a pool, to `map` or the like."""
    for each in ast.walk(node):
        for path in given_to(each) if isinstance(each, ast.Call) else ():
            if _gives_commands(path, names, libraries):
                yield path[-1]
        for path in paths_in(each) if isinstance(each, ast.Lambda) else ():
            is_command = COMMAND.search(path[-1]) and libraries.are_behind(path, names)
            if is_command or _gives_commands(path, names, libraries):
                yield path[-1]


def _gives_commands(path: Path, names: Namespace, libraries: Libraries) -> bool:
    """Whether it names a helper of the user's that may give a library one, however deep."""
    for value in libraries.behind(path, names) if is_helper(path, names, libraries) else ():
        if type(value) is FunctionType and is_own_code(value, libraries.homes):
            if not (function := function_of(value.__code__, value.__globals__)):
                return libraries.are_behind(path, names)
            commands = _commands_of(function.head, *function.body)
            if any(reaches(each, value.__globals__, libraries) for each in commands):
                return True
    return False


@lru_cache(maxsize=1 << 12)
def _commands_of(head: ast.FunctionDef, *body: ast.stmt) -> set[ast.AST]:
    """Calls and assignments into objects, but for those that work on the function's own data."""
    nodes = [node for statement in body for node in ast.walk(statement)]
    dropped, data = {*_dropped(nodes)}, _data_of(head, nodes)
    undone = {ast.dump(each.func) for each in dropped if isinstance(each, ast.Call)}

    def is_command(change: ast.AST) -> bool:
        target = getattr(change, "func", change)
        if not (path := next(paths_in(target), None)) or path[0] in data:
            return False
        is_named = COMMAND.search(getattr(target, "attr", path[-1]))
        return bool(target is change or change in dropped or is_named or ast.dump(target) in undone)

    return {it for statement in body for it in outline_of(statement).changes if is_command(it)}


def _dropped(nodes: list[ast.AST]) -> Iterator[ast.AST]:
    """The expressions whose values are not used, or are entered by `with`."""
    read = {it.id for it in nodes if isinstance(it, ast.Name) and isinstance(it.ctx, ast.Load)}
    for node in nodes:
        if isinstance(node, ast.withitem):
            yield node.context_expr
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "").startswith("enter_"):
            yield from node.args  # as by an `ExitStack`
        elif isinstance(node, ast.Expr | ast.Assign):
            targets = getattr(node, "targets", ())
            if all(isinstance(it, ast.Name) and it.id not in read for it in targets):
                yield node.value.value if isinstance(node.value, ast.Await) else node.value


def _data_of(head: ast.FunctionDef, nodes: list[ast.AST]) -> set[str]:
    """Its parameters, and the variables that it makes from those or from nothing."""
    data = parameters_of(head) - {"self", "cls"}
    for node in nodes:
        if isinstance(node, (*ASSIGNMENTS, ast.withitem)):
            sources = {path[0] for path in paths_in(node)}
            data |= outline_of(node).bound if not sources or sources & data else set()
    return data


def parameters_of(head: ast.FunctionDef) -> set[str]:
    return {each.arg for each in ast.walk(head.args) if isinstance(each, ast.arg)}
