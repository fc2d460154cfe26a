"""The formats that `load` reads, each as a stream of encoded rows."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import PurePath
from typing import Any

from lsmkv._text import short_repr
from lsmkv.cli import delimited, exported
from lsmkv.cli.source import Source
from lsmkv.codec.keys import encode_key
from lsmkv.codec.values import encode_value

Rows = Iterator[tuple[bytes, bytes]]

FORMATS = ("csv", "jsonl", "lines", "pairs")
SUFFIXES = {".csv": "csv", ".tsv": "csv", ".json": "jsonl", ".jsonl": "jsonl", ".ndjson": "jsonl"}
JSON_START = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*([\[{"]|$))')


def read_rows(source: Source, format: str | None, column: str | None) -> Rows:
    """The rows of `source`. A line that cannot be one raises, with its number and the cause."""
    if column is not None and format in ("lines", "pairs"):
        raise ValueError(f"--format {format} has no header, so it takes no --key")
    match format or _format_of(source, column):
        case "jsonl":
            parse = exported.row_of if column is None else partial(_row_of_object, column)
            return _json_rows(source, parse)
        case "lines":
            return _encoded(source, ((n, line, "") for n, line in source.filled_lines()))
        case "pairs":
            return _encoded(source, delimited.pairs(source))
        case _ if column is not None:
            return _encoded(source, delimited.records(source, column))
    raise source.error(
        next((number for number, _ in source.filled_lines()), 1),
        "this looks like a table: name its key column with --key, or pass --format pairs "
        "for keys and values with no header, or --format lines to make each line a key",
    )


def _format_of(source: Source, column: str | None) -> str:
    if (suffix := PurePath(source.name).suffix.lower()) in SUFFIXES:
        return SUFFIXES[suffix]
    if JSON_START.match(next(filter(str.strip, source.head), "x")):
        return "jsonl"
    return "csv" if column is not None or delimited.separators_in(source) else "lines"


def _encoded(source: Source, pairs: Iterable[tuple[int, str, Any]]) -> Rows:
    for number, key, value in pairs:
        if key != key.strip():
            source.note(number, "kept the spaces around a key")
        try:
            row = encode_key(key), encode_value(value, None)
        except ValueError as error:
            raise source.error(number, error) from None
        yield row


def _json_rows(source: Source, parse: Callable[[str], tuple[bytes, bytes]]) -> Rows:
    for number, line in source.filled_lines():
        try:
            if line.lstrip().startswith("["):
                raise ValueError("expected one JSON object on each line, not an array")
            row = parse(line)
        except json.JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
            raise source.error(number, f"expected one JSON object on each line: {cause}") from None
        except RecursionError:
            raise source.error(number, "a key or a value can nest at most 100 deep") from None
        except (ValueError, TypeError) as error:
            raise source.error(number, error) from None
        yield row


def _row_of_object(member: str, line: str) -> tuple[bytes, bytes]:
    """Somebody else's JSON, so nothing in it is a type mark."""
    record = json.loads(line)
    if not isinstance(record, dict):
        raise ValueError(f"expected one JSON object on each line, not {short_repr(record, 40)}")
    names = [member] if member in record else delimited.matching(record, member)
    if not names:
        raise ValueError(f"no member {short_repr(member)} among {short_repr(list(record))}")
    if len(names) > 1:
        raise ValueError(f"--key could mean any of {short_repr(names)}")
    key = record[names[0]]
    if type(key) not in (str, int) or key == "":
        raise ValueError(
            f"the row has no key: its {short_repr(names[0])} is {short_repr(key, 40)}, "
            "where text or a whole number is needed"
        )
    return encode_key(key), encode_value(record, None)
