"""What the user's program has run so far, as syntax trees. Python keeps no module's own code."""

import ast
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from traceback import walk_stack
from types import FrameType, ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from lsmkv.memoize.homes import Homes, is_own_file, names_of, package_of

STARTED = time.time()  # at the first use of `memoize`
FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef
LOOPS = ast.For, ast.AsyncFor, ast.While
BRANCHES = ast.If, ast.IfExp, ast.BoolOp, ast.Try, ast.Match
IS_SCRIPT = ast.dump(ast.parse("__name__ == '__main__'", mode="eval").body)


class Source(NamedTuple):
    body: list[ast.stmt]  # with the bodies of functions left out: defining one does not run it
    functions: dict[int, list[ast.stmt]]  # those bodies, by their function's first line
    is_edited: bool = False  # the file may no longer be what was run


class Scope(NamedTuple):
    """A module, or a function that is running."""

    module: str
    names: dict[str, Any]
    steps: list[ast.AST]
    is_edited: bool = False


_sources = WeakKeyDictionary[ModuleType, tuple[Any, Source]]()


def scopes(homes: Homes) -> Iterator[Scope]:
    """Of all of the user's modules. Each file is parsed once."""
    stack = _stack()
    own = [module for name, module in sys.modules.copy().items() if is_own_file(name, homes)]
    for module in dict.fromkeys(own):
        name = str((names := names_of(module)).get("__name__"))
        if _is_other_test(names, stack):
            continue
        source = source_of(module)
        body = [each for each in source.body if name == "__main__" or not _is_for_script(each)]
        name = name.replace("__mp_main__", "__main__")
        if (at := _top_frame(names, stack)) is None or "_ih" in names:
            yield Scope(name, names, [*body], source.is_edited)
        else:
            yield Scope(name, names, [*_up_to(stack[at], body)], source.is_edited)
            yield from _running(stack[at:], body, homes)


def _running(stack: list[FrameType], body: list[ast.stmt], homes: Homes) -> Iterator[Scope]:
    """`main()`, and what it calls. A view that a server calls is no part of the set-up."""
    caller = stack[0]
    for frame in stack[1:]:
        name, code = str(frame.f_globals.get("__name__")), frame.f_code
        if name == "lsmkv.memoize.decorator" or code.co_name == "<module>":
            return
        if is_own_file(name, homes) and (frame.f_back is caller or _calls(caller, body, frame)):
            body = source_of(sys.modules[name]).functions.get(code.co_firstlineno, [])
            yield Scope(name, frame.f_globals | dict(frame.f_locals), [*_up_to(frame, body)])
            caller = frame


def _calls(caller: FrameType, body: list[ast.stmt], callee: FrameType) -> bool:
    """Through a library, as in `asyncio.run(main())`, or under a decorator such as Click's."""
    first, last, *_ = _position(caller)
    return any(
        isinstance(node, ast.Call)
        and first <= node.lineno <= last
        and ast.unparse(node.func).rpartition(".")[2] == callee.f_code.co_name
        for statement in body
        for node in ast.walk(statement)
    )


def _up_to(frame: FrameType, body: list[ast.stmt]) -> Iterator[ast.AST]:
    """The statements before the call that the frame is in, and that call or its finished parts."""
    first, last, start, end = _position(frame)

    def finished(node: Any) -> Iterator[ast.AST]:
        if hasattr(node, "lineno") and not isinstance(node, ast.Expr):
            begins, ends = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
            if begins >= (last, end):
                return
            if isinstance(node, ast.Call) and ends == (last, end):
                yield from (*node.args, *node.keywords, node.func)
                yield InProgress(node.func, node.args, node.keywords)
                return
            is_within = begins >= (first, start) and ends <= (last, end)
            if ends <= (first, start) or is_within or may_have_gone_round(node):
                yield node
                return
        for child in ast.iter_child_nodes(node):
            yield from finished(child)

    def may_have_gone_round(node: ast.AST) -> bool:
        inside = ast.walk(node) if isinstance(node, LOOPS) else ()
        return any(isinstance(each, BRANCHES) and each.lineno <= first for each in inside)

    for statement in body:
        yield from finished(statement)


class InProgress(ast.Call):
    """A call that has not returned."""


def _position(frame: FrameType) -> tuple[int, int, int, int]:
    """Its instruction's first and last lines and columns. Python may be told to keep no columns."""
    first, last, start, end = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    return first or 0, last or sys.maxsize, start or 0, end or sys.maxsize


def _stack() -> list[FrameType]:
    """Of the main thread and of this one, outermost first."""
    tops, threads = sys._current_frames(), [threading.get_ident(), threading.main_thread().ident]
    running = [tops[each] for each in dict.fromkeys(threads) if each in tops]
    return [frame for top in running for frame, _ in walk_stack(top)][::-1]


def _top_frame(names: dict[str, Any], stack: list[FrameType]) -> int | None:
    for at, frame in enumerate(stack):
        if frame.f_globals is names and frame.f_code.co_name == "<module>":
            return at
    return None


def _is_other_test(names: dict[str, Any], stack: list[FrameType]) -> bool:
    """pytest loads every test module, and no test should depend on which others were chosen."""
    is_test = package_of(type(names.get("__loader__"))) == "_pytest"
    is_shared = str(names.get("__name__")).endswith("conftest")
    return is_test and not is_shared and all(frame.f_globals is not names for frame in stack)


def _is_for_script(statement: ast.stmt) -> bool:
    is_plain_if = isinstance(statement, ast.If) and not statement.orelse
    return is_plain_if and ast.dump(statement.test) == IS_SCRIPT  # type: ignore[attr-defined]


def source_of(module: ModuleType) -> Source:
    """As it was when it was first asked for, or first since a reload."""
    names = names_of(module)
    if "_ih" in names:  # IPython's cells. One that was run again counts once, in its last place.
        cells = [*dict.fromkeys(reversed(names["_ih"]))][::-1]
        return Source([each for cell in cells for each in _parsed(cell).body], {})
    path = str(names.get("__file__"))
    if not path.endswith((".py", ".pyw")) and (names.get("__spec__") or "__file__" not in names):
        return Source([], {})  # only a script may have any name
    if module not in _sources or _sources[module][0] is not names.get("__spec__"):
        try:
            text = Path(path).read_bytes()
            source = _parsed(text)._replace(is_edited=_is_edited(names, text))
        except OSError:  # it is in an archive, or was typed in
            source = Source([], {})
        _sources[module] = names.get("__spec__"), source
    return _sources[module][1]


def _parsed(text: str | bytes) -> Source:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return Source([], {})
    functions = {}
    for node in [each for each in ast.walk(tree) if isinstance(each, FUNCTIONS)]:
        first_line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
        functions[first_line], node.body = node.body, []
    return Source(tree.body, functions)


def _is_edited(names: dict[str, Any], text: bytes) -> bool:
    """Since it was run. Results of the old set-up must not be kept as those of the new."""
    path, stack = names["__file__"], _stack()
    if names.get("__name__") == "__main__" and (at := _top_frame(names, stack)) is not None:
        with suppress(SyntaxError, ValueError):
            return compile(text, path, "exec", dont_inherit=True) != stack[at].f_code
        return True
    loaded = STARTED
    if not sys.dont_write_bytecode:
        with suppress(OSError):  # importing the edited file would have written this anew
            loaded = min(loaded, os.path.getmtime(names.get("__cached__") or ""))
    return loaded < os.path.getmtime(path) <= time.time()
