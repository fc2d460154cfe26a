"""What commands share: opening the STORE argument, and reading a KEY as it was typed."""

import ast
import warnings
from typing import Any

import click

import lsmkv
from lsmkv._text import short_repr
from lsmkv.codec.keys import Key

# Long enough for commands that a script runs side by side to take turns, and short enough to
# tell soon of a program that keeps the store open.
LOCK_TIMEOUT_SECONDS = 10

# A plain string, since a Path would spoil a URL.
store_argument = click.argument("path", metavar="STORE")

literal_option = click.option(
    "--literal",
    is_flag=True,
    help="Keys and values are Python literals, such as 42 or \"('order', 7)\", and not text.",
)


def open_to_look(path: str) -> lsmkv.Store:
    """Open read-only, which changes no file and works beside a writer."""
    return lsmkv.open(path, readonly=True)


def open_to_write(path: str, *, create: bool = False) -> lsmkv.Store:
    """Open for writing. Only a command that adds data should turn a mistyped name into a store."""
    try:
        return lsmkv.open(path, create=create, lock_timeout=LOCK_TIMEOUT_SECONDS)
    except lsmkv.LockedError:  # its own advice names arguments that a command does not have
        raise lsmkv.LockedError(
            f"{path} is open for writing elsewhere, and was not closed "
            f"within {LOCK_TIMEOUT_SECONDS} seconds"
        ) from None


def read_key(text: str, literal: bool) -> Key:
    """The key that an argument stands for.

    >>> read_key("42", literal=False), read_key("42", literal=True)
    ('42', 42)
    """
    key: Key = read_literal(text) if literal else text
    return key


def read_literal(text: str) -> Any:
    """The value of a Python literal. Nothing in it is run."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of escapes that Python does not know
            return ast.literal_eval(text.strip())
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise ValueError(
            f"{short_repr(text, 40)} is not a Python literal: "
            "with --literal, text needs quotes of its own, as in \"'text'\""
        ) from None
