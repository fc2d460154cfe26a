"""What a function's bytecode says about the names that it uses."""

import dis
from collections.abc import Container, Iterator
from functools import lru_cache
from itertools import dropwhile, groupby, takewhile
from types import CodeType
from typing import NamedTuple

LOADS_A_GLOBAL = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
LOADS_AN_ATTRIBUTE = {"LOAD_ATTR", "LOAD_METHOD"}
LOADS_BY_NAME = LOADS_A_GLOBAL | LOADS_AN_ATTRIBUTE | {"IMPORT_FROM"}
PADDING = {"EXTENDED_ARG", "PUSH_NULL", "NOP"}
TAKES_NAMES = {"CALL_KW", "IMPORT_NAME"}  # the constant before it holds keywords or members
CALLS = {"KW_NAMES", "PRECALL", "CALL", "CALL_KW"}
LOADS_A_CONSTANT = {"LOAD_CONST", "LOAD_SMALL_INT"}
ASSIGNS_INTO = {"STORE_ATTR", "DELETE_ATTR", "COPY"}  # the last for `+=`
ENVIRONMENT = {"environ", "environb", "getenv", "getenvb", "expandvars"}
COMMAND_LINE = {"argv", "parse_args", "parse_known_args", "getopt", "docopt"}


class Global(NamedTuple):
    """`pkg.config.RATE` has the path `("pkg", "config", "RATE")`."""

    path: tuple[str, ...]
    is_assigned: bool = False  # into, as `math` is in `math.tau = 6`


class Variable(NamedTuple):
    """Of the environment. The name is None if it is computed, or if the code takes them all."""

    name: str | None


class Text(NamedTuple):
    """A string in the code. It may name a global, as `df.query("a > @K")` does."""

    value: object


class Attribute(NamedTuple):
    """Of any object. It is literal in `df.query("a > 1")`, where constants are all that it gets."""

    name: str
    is_literal: bool


class Import(NamedTuple):
    """`from ..a import b` is `Import("a", ("b",), 2)`."""

    module: str
    members: tuple[str, ...]
    level: int


Name = Global | Variable | Text | Attribute | Import


@lru_cache(maxsize=1024)
def names_in(code: CodeType) -> tuple[Name, ...]:
    """Those of `code` and of the code nested in it, once, in order."""
    return tuple(dict.fromkeys(_names_in(code)))


def _names_in(code: CodeType) -> Iterator[Name]:
    steps = _steps(code)
    for at, step in enumerate(steps):
        following = (steps[later] for later in range(at + 1, len(steps)))
        if step.opcode in dis.hasname and step.argval in ENVIRONMENT:
            yield Variable(_key_in([*dropwhile(_is_attribute, steps[at + 1 : at + 5])]))
        if step.opname in LOADS_A_GLOBAL:
            path = (step.argval, *(each.argval for each in takewhile(_is_attribute, following)))
            yield Global(path, _assigns_into(steps[at + len(path) : at + len(path) + 2]))
        elif step.opname in LOADS_AN_ATTRIBUTE:
            after = next(each for each in following if each.opname not in LOADS_A_CONSTANT)
            is_called = step.opname == "LOAD_METHOD" or "NULL" in step.argrepr
            yield Attribute(step.argval, is_called and after.opname in CALLS)
        elif step.opname == "IMPORT_NAME":
            yield Import(step.argval, steps[at - 1].argval or (), steps[at - 2].argval)
        elif step.opname == "RETURN_CONST" or (
            step.opname == "LOAD_CONST" and steps[at + 1].opname not in TAKES_NAMES
        ):
            values = step.argval if type(step.argval) in (tuple, frozenset) else [step.argval]
            yield from (Text(each) for each in values if type(each) is str)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)


def _is_attribute(step: dis.Instruction) -> bool:
    return step.opname in LOADS_AN_ATTRIBUTE


def _assigns_into(after: list[dis.Instruction]) -> bool:
    into_item = after[-1].opname in ("STORE_SUBSCR", "DELETE_SUBSCR")
    return after[0].opname in ASSIGNS_INTO or into_item


def _key_in(after: list[dis.Instruction]) -> str | None:
    """The "A" of `["A"]`, `("A")` or `("A", default)`."""
    if len(after) < 3 or after[0].opname != "LOAD_CONST" or _is_attribute(after[1]):
        return None
    is_item = after[1].opname.endswith("_SUBSCR") or after[1].argrepr == "[]"
    is_argument = after[1 + after[1].opname.startswith("LOAD_")].opname in CALLS
    return str(after[0].argval) if is_item or is_argument else None


def reads(code: CodeType, name: str) -> bool:
    return any(_loads_of(code, name))


def calls(code: CodeType, name: str) -> bool:
    """With more than `self`, which holds no name. To read such an attribute is not to call it."""
    has_stars = any(step.opname == "CALL_FUNCTION_EX" for step in _steps(code))  # they hide which
    for before, step, first, *rest in _loads_of(code, name):
        is_read = step.opname == "LOAD_ATTR" and "NULL" not in step.argrepr
        is_called = not is_read or has_stars or before.opname == "LOAD_GLOBAL"
        if is_called and not (first.argval == "self" and rest[0].opname in CALLS):
            return True
    return False


def takes_whole(code: CodeType, name: str) -> bool:
    """Whether it does more with that table than look a constant up in it."""
    return any(not _key_in([*dropwhile(_is_attribute, it[2:])]) for it in _loads_of(code, name))


def passes_parameter_to(code: CodeType, name: str) -> bool:
    """Whether the first argument is a parameter, or a variable that was made from one."""
    given = {*code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]} - {"self", "cls"}
    for _, line in groupby(_steps(code), lambda step: step.positions and step.positions.lineno):
        steps = [step for step in line if step.opcode in dis.haslocal]
        if any(_uses(step, given) for step in steps):
            given |= {name for step in steps for name in _variables_of(step)} - {"self", "cls"}
    firsts = (it[2] for it in _loads_of(code, name) if it[3:] and not _is_attribute(it[3]))
    return any(step.opcode in dis.haslocal and _uses(step, given) for step in firsts)


def _loads_of(code: CodeType, name: str) -> Iterator[list[dis.Instruction]]:
    """Each with one step before it, and four after."""
    steps = _steps(code)
    for at, step in enumerate(steps):
        if step.argval == name and step.opname in LOADS_BY_NAME:
            yield steps[at - 1 : at + 5]


def passes_args_on(code: CodeType, callee: str) -> bool:
    """Whether it takes `*args` and no other position, and calls only `callee(*args, ...)`."""
    steps, args = _steps(code), code.co_varnames[code.co_kwonlyargcount :][:1]
    if code.co_argcount or any(step.opname[:5] == "STORE" and _uses(step, args) for step in steps):
        return False
    calls = [
        steps[at + 1 : at + 3]
        for at, step in enumerate(steps)
        if step.opname == "LOAD_DEREF" and step.argval == callee
        if steps[at + 1].opname not in LOADS_AN_ATTRIBUTE  # such as its `__name__`, for a log
    ]
    return bool(calls) and all(
        (first.argval,) == args and rest[0].opname in ("BUILD_MAP", "CALL_FUNCTION_EX")
        for first, *rest in calls
    )


def _uses(step: dis.Instruction, names: Container[str]) -> bool:
    return any(name in names for name in _variables_of(step))


def _variables_of(step: dis.Instruction) -> tuple[str, ...]:
    """From Python 3.13, one step may have two."""
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)


def _steps(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname not in PADDING]
