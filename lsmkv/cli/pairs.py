"""`lsmkv get`, `put`, `delete` and `scan`."""

import sys
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import click

from lsmkv._text import printable, short_repr
from lsmkv.cli.arguments import (
    literal_option,
    open_to_look,
    open_to_write,
    read_key,
    read_literal,
    store_argument,
)
from lsmkv.codec.keys import Key, decode_key, encode_key, key_range
from lsmkv.codec.values import decode_value, encode_value
from lsmkv.errors import SerializerError
from lsmkv.store.store import Store


@click.command()
@store_argument
@click.argument("text", metavar="KEY")
@literal_option
def get(path: str, text: str, literal: bool) -> None:
    """Print the value of KEY.

    A pipe or a file gets text exactly, with a line end added, and bytes with nothing added.
    """
    key = read_key(text, literal)
    with open_to_look(path) as db:
        try:
            value = db[key]
        except KeyError:
            raise _not_found(db, key) from None
        except SerializerError:
            raise SerializerError(
                "this value was written with a serializer, which the command line never runs"
            ) from None
    if literal or not isinstance(value, str | bytes):
        print(_shown(value, literal))
    elif sys.stdout.isatty():
        lines = value.split("\n") if isinstance(value, str) else [repr(value)]
        print(*map(printable, lines), sep="\n")
    elif isinstance(value, str):
        print(value)
    else:
        sys.stdout.buffer.write(value)


@click.command()
@store_argument
@click.argument("key_text", metavar="KEY")
@click.argument("value_text", metavar="VALUE")
@literal_option
def put(path: str, key_text: str, value_text: str, literal: bool) -> None:
    """Set KEY to VALUE. A missing STORE is created."""
    key = read_key(key_text, literal)
    value = read_literal(value_text) if literal else value_text
    encode_key(key), encode_value(value, None)  # so that a wrong one creates no store
    with open_to_write(path, create=True) as db:
        db[key] = value


@click.command()
@store_argument
@click.argument("text", metavar="KEY")
@literal_option
def delete(path: str, text: str, literal: bool) -> None:
    """Delete KEY. The exit status is 1 if it was not there."""
    key = read_key(text, literal)
    with open_to_write(path) as db:
        try:
            del db[key]
        except KeyError:
            raise _not_found(db, key) from None


@click.command()
@store_argument
@click.option("--start", metavar="KEY", help="The lowest key to show.")
@click.option("--stop", metavar="KEY", help="Show only keys below this one.")
@click.option("--prefix", metavar="KEY", help="Show only keys that begin with this.")
@click.option("--reverse", is_flag=True, help="Highest key first.")
@click.option("--limit", type=click.IntRange(0, sys.maxsize), metavar="N", help="At most N pairs.")
@literal_option
def scan(
    path: str,
    start: str | None,
    stop: str | None,
    prefix: str | None,
    reverse: bool,
    limit: int | None,
    literal: bool,
) -> None:
    """Print the pairs in key order, one a line.

    A tab follows the key. This is for reading: for a program, use export.
    """
    bounds = [None if text is None else read_key(text, literal) for text in (start, stop, prefix)]
    low, high = key_range(*bounds)
    with open_to_look(path) as db:
        # Encoded rows, so that one value that needs a serializer does not end the listing.
        rows = chain.from_iterable(db._view().mergers(low, high, reverse))
        for key, entry in islice(rows, limit):
            try:
                value = _shown(decode_value(entry, None), literal)
            except SerializerError:
                value = "<written with a serializer>"
            print(f"{_shown(decode_key(key), literal)}\t{value}")


def _shown(value: Any, literal: bool) -> str:
    if isinstance(value, str) and not literal:
        return printable(value)
    return short_repr(value, width=sys.maxsize)


def _not_found(db: Store, key: Key) -> click.ClickException:
    """The likeliest cause is a key that reads the same and has another type, so look for one."""
    message = f"no key {short_repr(key)}"
    if isinstance(key, str):
        for convert in (read_literal, str.encode):
            with suppress(ValueError, TypeError):
                if (other := convert(key)) in db:
                    message += f", but there is {short_repr(other)}: name it with --literal"
                    break
    return click.ClickException(message)
