"""The file that `load` reads: its lines of text, and errors that say where."""

import io
import re
import sys
from collections.abc import Iterator
from itertools import chain
from typing import TextIO

from lsmkv._text import short_repr

MAX_LINE_CHARS = 16 << 20
HEAD_LINES, HEAD_CHARS = 100, 1 << 20
BYTE_ORDER_MARK = "\ufeff"
UNDECODED = re.compile("[\ud800-\udfff]")


class Source:
    """Lines that can be read once, as a pipe's can. The first few are in `head`, to look at."""

    def __init__(self, file: TextIO, name: str) -> None:
        self.name = name
        self.notes: dict[str, str] = {}
        self._rest = self._read(file)
        self.head: list[str] = []
        chars = filled = 0
        for line in self._rest:
            self.head.append(line)
            chars += len(line)
            filled += not line.isspace()
            if filled == HEAD_LINES or chars >= HEAD_CHARS:
                break

    def lines(self) -> Iterator[str]:
        return chain(self.head, self._rest)

    def filled_lines(self) -> Iterator[tuple[int, str]]:
        """The lines that are not empty, each with its number and without its line end."""
        for number, line in enumerate(self.lines(), 1):
            if line.strip():
                yield number, line.removesuffix("\n")

    def error(self, number: int, cause: object) -> ValueError:
        return ValueError(f"{self.name}, line {number}: {cause}")

    def note(self, number: int, remark: str) -> None:
        """Keep a remark for the summary, with the first line that it applies to."""
        if remark not in self.notes:
            self.notes[remark] = f"{self.name}, line {number}: {remark}"

    def _read(self, file: TextIO) -> Iterator[str]:
        number = 1
        try:
            # A limit on each read, so that a file with no line ends is not taken into memory.
            while line := file.readline(MAX_LINE_CHARS + 1):
                if len(line) > MAX_LINE_CHARS and not line.endswith("\n"):
                    if not line[:100].lstrip(BYTE_ORDER_MARK + " ").startswith("{"):
                        raise self.error(number, f"longer than {MAX_LINE_CHARS:,} characters")
                    line += file.readline()  # JSON, which has to carry the largest values
                if not line.isascii() and UNDECODED.search(line):
                    raise UnicodeError
                if "\0" in line:  # UTF-16 can pass for UTF-8, with zeros between its letters
                    raise self.error(number, "a zero byte: remove it, or try --encoding utf-16")
                yield line.removeprefix(BYTE_ORDER_MARK)  # on any line, as files get joined
                number += 1
        except UnicodeError:
            raise self.error(
                number,
                f"not {file.encoding} text: name the encoding, "
                "such as --encoding cp1252 or --encoding utf-16",
            ) from None


def open_text(name: str, encoding: str) -> TextIO:
    """Open a file, or "-". Bytes that do not decode come through, so that their line is known."""
    try:
        if name == "-":
            return io.TextIOWrapper(sys.stdin.buffer, encoding, "surrogateescape")
        return open(name, encoding=encoding, errors="surrogateescape")
    except LookupError:
        raise ValueError(f"--encoding {short_repr(encoding)} is not a text encoding") from None
