"""What the user's program may have run so far: in its modules, in `main()` and in callbacks."""

import ast
import marshal
import os
import sys
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from types import FrameType
from typing import Any, NamedTuple, cast

from lsmkv.memoize.context import Context, Namespace
from lsmkv.memoize.description import digest_of
from lsmkv.memoize.frames import (
    Position,
    is_in_function,
    is_run_for_user,
    is_top,
    name_in,
    position_of,
    running_code,
    top_frame,
    user_stack,
)
from lsmkv.memoize.homes import Homes, is_own_file, names_of, package_of
from lsmkv.memoize.process import STARTED, command_line_parts
from lsmkv.memoize.sources import FUNCTIONS, Function, Source, function_of, source_of

LOOPS = ast.For, ast.AsyncFor, ast.While
BRANCHES = ast.If, ast.IfExp, ast.BoolOp, ast.While, ast.Try, ast.TryStar, ast.Match
IS_SCRIPT = ast.dump(ast.parse("__name__ == '__main__'", mode="eval").body)


class Scope(NamedTuple):
    """A module or a function."""

    module: str
    names: Namespace
    steps: list[ast.AST]
    doubt: str = ""
    head: ast.AST | None = None  # a callback's decorators and parameters
    given_to: list[ast.expr] | None = None  # it counts only if one of these is a library's
    running: Function | None = None  # a callback that is running, of which only commands count


class InProgress(ast.Call):
    """A call that has not returned."""


class Program:
    """The user's code, and how far the main thread and this one have got in it."""

    def __init__(self, homes: Homes) -> None:
        self._stack = user_stack()
        spaces = [
            names_of(it) for name, it in sys.modules.copy().items() if is_own_file(name, homes)
        ]
        spaces += [each.f_globals for each in self._stack if is_run_for_user(each, homes)]
        self._modules = {
            id(names): (names, source_of(names, running_code(names, self._stack)))
            for names in spaces
            if _name_on_path(names) in homes and not self._is_other_test(names)
        }
        self.imported = set[str]().union(*(it.imported for _, it in self._modules.values()))
        self.imported |= {"pytest" for names, _ in self._modules.values() if _is_test(names)}
        self._mains = [*self._main_frames()]

    def scopes(self) -> Iterator[Scope]:
        for names, source in self._modules.values():
            is_script = names.get("__name__") == "__main__"
            steps: Iterable[ast.AST] = (
                it for it in source.body if is_script or not _for_script(it)
            )
            if frame := top_frame(names, self._stack):
                steps = self._run_by(frame)
            yield Scope(name_in(names), names, [*steps], source.doubt)
            yield from self._callbacks(names, source)
        for frame in self._stack:
            is_callback = id(frame.f_globals) in self._modules and not _is_test_case(frame)
            if frame in self._mains:
                yield self._scope_of(frame)
            elif is_callback and (function := function_of(frame.f_code, frame.f_globals)):
                yield self._scope_of(frame)._replace(running=function)

    def _scope_of(self, frame: FrameType) -> Scope:
        names = frame.f_globals | dict(frame.f_locals)
        return Scope(name_in(frame.f_globals), names, [*self._run_by(frame)])

    def bodies(self) -> Iterator[tuple[ast.stmt, Namespace]]:
        """Every statement, whether or not it has run."""
        for names, source in self._modules.values():
            for body in source.body, *(each.body for each in source.functions.values()):
                yield from ((statement, names) for statement in body)

    def digest(self, context: Context, with_data: bool = False) -> str:
        """Of all of its text and its command line, and on request of its modules' plain data."""
        parts = [*command_line_parts(context.ignored)]
        for names, source in sorted(self._modules.values(), key=lambda it: name_in(it[0])):
            if (name := name_in(names)) not in context.ignored:
                parts += name, source.digest
                parts += _data_in(names, context.ignored) if with_data else ()
                if source.doubt:
                    context.doubts[name] = f"the module {name!r}, {source.doubt}"
                    parts += os.getpid(), STARTED
        return digest_of(marshal.dumps(parts, 2)).hex()

    def is_in_first_run(self, name: str) -> bool:
        """Whether that function is running, and so cannot have run before without this call."""
        running = [at for at, frame in enumerate(self._stack) if frame.f_code.co_name == name]
        return bool(running) and not self._may_have_skipped(self._stack[running[0] :])

    def _callbacks(self, names: Namespace, source: Source) -> Iterator[Scope]:
        """Functions that a library may call, as a server does views. They may have run whole."""
        # In a module that a library has loaded, it may find any function by its name.
        last_word = name_in(names).rpartition(".")[2]
        is_imported = last_word == "__main__" or last_word in self.imported
        has_hooks = _is_test(names) or not (is_imported or top_frame(names, self._stack))
        running, mains = (
            {each.f_code.co_firstlineno for each in frames if each.f_globals is names}
            for frames in (filter(is_in_function, self._stack), self._mains)
        )
        for line, (body, head, given_to) in source.functions.items():
            is_sure = line in running or (has_hooks and not head.name.startswith("test"))
            if line not in mains and (is_sure or given_to):
                yield Scope(name_in(names), names, [*body], "", head, None if is_sure else given_to)

    def _main_frames(self) -> Iterator[FrameType]:
        """`main()` and what it calls, whose variables count too."""
        caller = None
        for frame in self._stack:
            if id(frame.f_globals) not in self._modules:
                continue
            if is_top(frame):
                caller = frame
            elif caller and (frame.f_back is caller or self._calls(caller, frame)):
                yield (caller := frame)

    def _calls(self, caller: FrameType, callee: FrameType) -> bool:
        """Through a library, as in `asyncio.run(main())`, or under a decorator such as Click's."""
        first, last, *_ = position_of(caller)
        return any(
            isinstance(node, ast.Call)
            and first <= node.lineno <= last
            and ast.unparse(node.func).rpartition(".")[2] == callee.f_code.co_name
            for node in _nodes_in(self._body_of(caller))
        )

    def _body_of(self, frame: FrameType) -> list[ast.stmt]:
        names, source = self._modules[id(frame.f_globals)]
        if not is_in_function(frame):
            return source.body if frame is top_frame(names, self._stack) else []
        function = source.functions.get(frame.f_code.co_firstlineno)
        return function.body if function else []

    def _run_by(self, frame: FrameType) -> Iterator[ast.AST]:
        """The statements before the call that it is in, and that call or its finished parts."""
        position = position_of(frame)
        for statement in self._body_of(frame):
            yield from self._finished(statement, frame, position)

    def _finished(self, node: Any, frame: FrameType, position: Position) -> Iterator[ast.AST]:
        first, last, start, end = position
        if hasattr(node, "lineno") and not isinstance(node, ast.Expr):
            begins, ends = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
            if begins >= (last, end):
                return
            if isinstance(node, ast.Call) and ends == (last, end):
                yield from (*node.args, *node.keywords, node.func)
                yield InProgress(node.func, node.args, node.keywords)
                return
            if ends <= (first, start) or (begins >= (first, start) and ends <= (last, end)):
                yield node
                return
            if isinstance(node, LOOPS) and self._may_have_gone_round(node, frame):
                yield _with_its_turn(node)
                return
        for child in ast.iter_child_nodes(node):
            if _is_written_later(child, node, position):
                yield child
            else:
                yield from self._finished(child, frame, position)

    def _may_have_gone_round(self, loop: Any, frame: FrameType) -> bool:
        """This is the first call, so a loop is in its first turn if each turn makes the call."""
        callees = self._stack[self._stack.index(frame) + 1 :]
        return _may_skip(loop.body, frame, _bound_in(loop)) or self._may_have_skipped(callees)

    def _may_have_skipped(self, callees: list[FrameType]) -> bool:
        return any(
            id(each.f_globals) not in self._modules
            or _may_skip(self._body_of(each), each, each.f_code.co_varnames)
            for each in callees
        )

    def _is_other_test(self, names: Namespace) -> bool:
        """pytest loads every test module, and no test should depend on which others were chosen."""
        is_running = any(frame.f_globals is names for frame in self._stack)
        return _is_test(names) and not is_running and not name_in(names).endswith("conftest")


def _is_written_later(part: Any, whole: Any, position: Position) -> bool:
    """And yet has run, as the `b` of `a = b`, of `a if b else c` and of `[a for _ in b]` has."""
    is_first = isinstance(whole, ast.Assign) and part is whole.value
    is_first |= isinstance(whole, ast.IfExp) and part is whole.test
    is_first |= isinstance(part, ast.comprehension)
    start = getattr(part, "iter", part)
    return is_first and (start.lineno, start.col_offset) >= (position[1], position[3])


def _data_in(names: Namespace, ignored: frozenset[str]) -> Iterator[Any]:
    """A script's globals have its times and its results so far."""
    for name, value in names.copy().items() if name_in(names) != "__main__" else ():
        if name[:2] != "__" and name not in ignored:
            with suppress(ValueError):  # it is no plain data
                yield name, marshal.dumps(value, 2)  # later versions show reference counts


def _may_skip(body: list[ast.stmt], frame: FrameType, turning: Container[str]) -> bool:
    """Whether it may have missed this function before, when the names in `turning` differed."""
    first, last, *_ = position_of(frame)
    for node in _nodes_in(body):
        chooser = getattr(node, "iter", None)  # an inner loop may have been empty
        if getattr(chooser or node, "lineno", last + 1) > last:
            continue
        if isinstance(node, BRANCHES) or getattr(node, "ifs", None):
            return True
        if isinstance(node, ast.Call) and (node.end_lineno or 0) >= first:
            chooser = node.func
            if isinstance(chooser, ast.Call):  # it may memoize anew in each turn
                return True
        if chooser and any(getattr(each, "id", "") in turning for each in ast.walk(chooser)):
            return True
    return False


def _with_its_turn(loop: ast.AST) -> ast.AST:
    """The loop as a step that also reads its own variables, so that their values count."""
    turn: list[ast.expr] = [
        ast.Name(it, ast.Load()) for it in _bound_in(getattr(loop, "target", loop))
    ]
    return ast.If(ast.Tuple(turn, ast.Load()), [cast(ast.stmt, loop)], [])


def _bound_in(node: ast.AST) -> list[str]:
    nodes: list[Any] = [*ast.walk(node)]
    stored = {it.id for it in nodes if type(it) is ast.Name and type(it.ctx) is ast.Store}
    return sorted(stored | {it.name for it in nodes if isinstance(it, (*FUNCTIONS, ast.ClassDef))})


def _nodes_in(body: list[ast.stmt]) -> Iterator[ast.AST]:
    return (node for statement in body for node in ast.walk(statement))


def _for_script(statement: ast.stmt) -> bool:
    is_plain_if = isinstance(statement, ast.If) and not statement.orelse
    return is_plain_if and ast.dump(statement.test) == IS_SCRIPT  # type: ignore[attr-defined]


def _is_test(names: Namespace) -> bool:
    return package_of(type(names.get("__loader__"))) == "_pytest"


def _is_test_case(frame: FrameType) -> bool:
    """What pytest gives it follows from its id, which counts in place of its variables."""
    return frame.f_code.co_name.startswith("test") and _is_test(frame.f_globals)


def _name_on_path(names: Namespace) -> str:
    """Under `python -m`, `__main__` may be a library."""
    return str(getattr(names.get("__spec__"), "name", None) or names.get("__name__"))
