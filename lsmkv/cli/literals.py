"""What `--literal` reads: Python literals, and any key as `scan --literal` prints it."""

import ast
import datetime
import math
import warnings
from collections.abc import Callable
from typing import Any
from uuid import UUID

from lsmkv._text import short_repr

# Python has no literals for these kinds of key. Each name may also start with "datetime.".
CALLS: dict[str, Callable[..., Any]] = {
    "date": datetime.date,
    "datetime": datetime.datetime,
    "UUID": UUID,
}
CONSTANTS = {"inf": math.inf, "-inf": -math.inf, "timezone.utc": datetime.UTC, "UTC": datetime.UTC}


def read_literal(text: str) -> Any:
    """The value of a Python literal. Nothing in it is run.

    >>> read_literal("('day', date(2026, 1, 2))")
    ('day', datetime.date(2026, 1, 2))
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # of escapes that Python does not know
            return _value_of(ast.parse(text.strip(), mode="eval").body)
    except (
        SyntaxError,
        ValueError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
        MemoryError,
    ):
        raise ValueError(
            f"{short_repr(text, 40)} is not a Python literal: "
            "with --literal, text needs quotes of its own, as in \"'text'\""
        ) from None


def _value_of(node: ast.expr) -> Any:
    match node:
        case ast.Tuple(elements):
            return tuple(map(_value_of, elements))
        case ast.Call(function, arguments, keywords) if _name_of(function) in CALLS:
            named = {str(keyword.arg): _value_of(keyword.value) for keyword in keywords}
            return CALLS[_name_of(function)](*map(_value_of, arguments), **named)
        case ast.Name() | ast.Attribute() | ast.UnaryOp(operand=ast.Name()) if (
            _name_of(node) in CONSTANTS
        ):
            return CONSTANTS[_name_of(node)]
    return ast.literal_eval(node)


def _name_of(node: ast.expr) -> str:
    return ast.unparse(node).removeprefix("datetime.")
