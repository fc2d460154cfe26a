"""The file that `load` reads: its lines of text, and errors that say where."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from typing import TextIO

from lsmkv.cli.files import open_text, shown_name

MAX_LINE_CHARS = 16 << 20
PIECE_CHARS = 1 << 16  # the most in one read, so that a file with no line ends can stream too
HEAD_LINES, HEAD_CHARS = 100, 1 << 20
BYTE_ORDER_MARK = "\ufeff"
UNDECODED = re.compile("[\ud800-\udfff]")


class Source:
    """Text that can be read once, as a pipe's can: by `pieces`, or else by `lines`.

    To look ahead there are `start`, the first text that is not blank, and `head`, the first lines.
    """

    def __init__(self, file: TextIO, name: str, quoting: bool = True) -> None:
        self.name, self.quoting = name, quoting
        self.notes: dict[str, str] = {}
        self.max_line_chars = MAX_LINE_CHARS
        rest, ahead, self.start = self._read(file), [], ""
        for piece in rest:
            ahead.append(piece)
            if piece.strip() or len(ahead) >= HEAD_CHARS:
                self.start = piece
                break
        self.pieces: Iterator[str] = chain(ahead, rest)  # each is a line, or a part of a long one
        self._lines = self._joined()

    def allow_any_length(self) -> None:
        """For the formats that have to carry the largest values."""
        self.max_line_chars = sys.maxsize

    @cached_property
    def head(self) -> list[str]:
        head, chars, filled = [], 0, 0
        for line in self._lines:
            head.append(line)
            chars += len(line)
            filled += not line.isspace()
            if filled == HEAD_LINES or chars >= HEAD_CHARS:
                break
        return head

    def lines(self) -> Iterator[str]:
        return chain(self.head, self._lines)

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

    def _joined(self) -> Iterator[str]:
        for number, line in enumerate(self.pieces, 1):
            yield line if line.endswith("\n") else self._completed(number, line)

    def _completed(self, number: int, start: str) -> str:
        parts, chars = [start], len(start)
        while not parts[-1].endswith("\n") and (part := next(self.pieces, "")):
            parts.append(part)
            chars += len(part.removesuffix("\n"))
            if chars > self.max_line_chars:
                raise self.error(number, f"longer than {self.max_line_chars:,} characters")
        return "".join(parts)

    def _read(self, file: TextIO) -> Iterator[str]:
        number, starts_line = 1, True
        try:
            while piece := file.readline(PIECE_CHARS):
                if not piece.isascii() and UNDECODED.search(piece):
                    raise UnicodeError
                if "\0" in piece:  # UTF-16 can pass for UTF-8, with zeros between its letters
                    break
                # On any line, as files get joined.
                yield piece.removeprefix(BYTE_ORDER_MARK) if starts_line else piece
                number += (starts_line := piece.endswith("\n"))
            else:
                return
            cause = "a zero byte: remove it, or try --encoding utf-16"
        except UnicodeError:
            cause = f"not {file.encoding} text: name the encoding, "
            cause += "such as --encoding cp1252 or --encoding utf-16"
        raise UnicodeError(str(self.error(number, cause)))


@contextmanager
def open_source(name: str, encoding: str, quoting: bool) -> Iterator[Source]:
    """Bytes that do not decode come through, so that the error can name their line."""
    with open_text(name, encoding, "surrogateescape") as file:
        yield Source(file, shown_name(name), quoting)
