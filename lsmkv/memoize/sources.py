"""The user's modules as syntax trees. Python does not keep a module's own code once it has run."""

import ast
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from lsmkv.memoize.context import Namespace
from lsmkv.memoize.description import digest_of
from lsmkv.memoize.homes import names_of
from lsmkv.memoize.process import STARTED

FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef
IMPORTS = ast.Import, ast.ImportFrom
MAGICS = {"run_line_magic", "run_cell_magic"}
EDITED, UNREADABLE = "which was edited while the program ran", "which has no source file"


class Function(NamedTuple):
    body: list[ast.stmt]
    head: ast.FunctionDef  # with no body
    given_to: list[ast.expr]  # its decorators, and the bases of its class


class Source(NamedTuple):
    body: list[ast.stmt]  # with the bodies of functions left out: defining one does not run it
    functions: dict[int, Function]  # by their first lines
    imported: set[str]  # each word of its import statements
    digest: bytes  # of its text
    doubt: str = ""  # why this may not be what was run


_sources = WeakKeyDictionary[ModuleType, tuple[Any, Source]]()


def source_of(names: Namespace, running: CodeType | None = None) -> Source:
    """As it was when it was first asked for, or first since a reload.

    `running` is the module's own code, if it has not finished.
    """
    if "_ih" in names:
        return _of_cells(names["_ih"])
    if hasattr(sys, "ps1") and names.get("__name__") == "__main__":  # at Python's own prompt
        return _parsed("")._replace(doubt=UNREADABLE)
    module = sys.modules.get(str(names.get("__name__")))
    if module is None or names_of(module) is not names:  # as under `exec` or a profiler
        return _read(names, running)
    if module not in _sources or _sources[module][0] is not names.get("__spec__"):
        _sources[module] = names.get("__spec__"), _read(names, running)
    return _sources[module][1]


def function_of(code: CodeType, names: Namespace) -> Function | None:
    """A lambda has none, and nor has a function in a cell."""
    function = source_of(names).functions.get(code.co_firstlineno)
    return function if function and function.head.name == code.co_name else None


def _read(names: Namespace, running: CodeType | None) -> Source:
    if (text := _text_of(names, running)) is None:
        return _parsed("")._replace(doubt=UNREADABLE)
    if running and names.get("__name__") == "__main__":
        is_edited = not _compiles_to(text, running)
    else:
        is_edited = _is_newer_than_its_import(names)
    return _parsed(text)._replace(doubt=EDITED * is_edited)


def _text_of(names: Namespace, running: CodeType | None) -> str | bytes | None:
    if running and running.co_filename == "<string>":  # as with `python -c`
        return next((each for each in sys.orig_argv if _compiles_to(each, running)), None)
    with suppress(Exception):
        if not (spec := names.get("__spec__")):
            return Path(names["__file__"]).read_bytes()
        if not str(spec.origin).endswith((".py", ".pyw", ".pyc")):  # an extension, or a folder
            return ""
        if spec.origin.endswith(".pyc"):
            return None
        return bytes(spec.loader.get_data(spec.origin))  # which reads in an archive too
    return None


def _of_cells(cells: list[str]) -> Source:
    """IPython's, as often as each was run. A magic such as `%%time` has its code in a string."""
    body = list[ast.stmt]()
    for statement in (each for cell in cells for each in _parsed(cell).body):
        call = getattr(statement, "value", None)
        if isinstance(call, ast.Call) and getattr(call.func, "attr", "") in MAGICS:
            body += [
                it
                for each in call.args[-1:]
                for it in _parsed(str(getattr(each, "value", ""))).body
            ]
        body.append(statement)
    return Source(body, {}, _words_of_imports(ast.Module(body, [])), _digest_of(cells))


@lru_cache(maxsize=1 << 12)
def _parsed(text: str | bytes) -> Source:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        tree = ast.Module([], [])
    imported, digest, functions = _words_of_imports(tree), _digest_of(text), {}
    for node, bases in [*_functions_in(tree)]:
        first_line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
        functions[first_line] = Function(node.body, node, node.decorator_list + bases)
        node.body = []
    return Source(tree.body, functions, imported, digest)


def _digest_of(text: object) -> bytes:
    return digest_of(ascii(text).encode())


def _functions_in(tree: ast.AST) -> Iterator[tuple[Any, list[ast.expr]]]:
    for parent in ast.walk(tree):
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, FUNCTIONS):
                yield node, getattr(parent, "bases", [])


def _words_of_imports(tree: ast.AST) -> set[str]:
    imports = [node for node in ast.walk(tree) if isinstance(node, IMPORTS)]
    return set(" ".join(map(ast.unparse, imports)).replace(".", " ").replace(",", " ").split())


def _compiles_to(text: str | bytes, code: CodeType) -> bool:
    with suppress(SyntaxError, ValueError):
        return compile(text, code.co_filename, "exec", dont_inherit=True) == code
    return False


def _is_newer_than_its_import(names: Namespace) -> bool:
    """Python does not record when that was, so the start of the process stands for it."""
    with suppress(OSError, KeyError, TypeError):
        return STARTED < os.path.getmtime(names["__file__"]) <= time.time()
    return False
