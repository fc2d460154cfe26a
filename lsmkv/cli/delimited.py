"""CSV and TSV as people save them. The `csv` module parses; this finds the table in the file."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple
from unicodedata import normalize

from lsmkv._text import short_repr
from lsmkv.cli.exported_csv import HEADER_LINE
from lsmkv.cli.source import LINE_ENDS, Source

MAX_CELL_CHARS = 2**31 - 1  # the csv module keeps its limit in a C long: 32 bits on Windows
MAX_ROW_LINES = 1 << 20  # short lines would take long to reach the limit in characters
SEPARATORS = "\t,;|"
SEPARATOR_LINE = re.compile(f"sep=([{SEPARATORS}])[\r\n]+")  # a first line, meant for Excel
NO_NEED_TO_QUOTE = re.compile(r'[^\t,;"]+\Z')
QUOTES_AS_TEXT = "--no-quoting reads quotes as text"
NO_LINE_END = "the export was cut short, as its last row has no line end: if it is whole, add one"


class Row(NamedTuple):
    number: int  # of the line that it starts on
    cells: list[str]
    separator: str

    @property
    def width(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


def matching(names: Iterable[str], wanted: str) -> list[str]:
    """The names that `wanted` may mean: itself, or else any that differ only in letter case."""
    alike = [name for name in names if _folded(name) == _folded(wanted)]
    return [name for name in alike if name.strip() == wanted.strip()] or alike


def _folded(name: str) -> str:
    return normalize("NFC", name.strip().casefold())


def records(
    source: Source, columns: Sequence[str], is_export: bool
) -> Iterator[tuple[int, list[str], dict[str, str]]]:
    """The line number, the cells under `columns` and the dict of each row under the header."""
    header = _find_header(source, columns[0])
    names = _column_names(source, header)
    key_names = _key_names(source, header, columns)
    rows = _rows(source, header.separator, header.number, is_export)
    header_cells = next(rows)[1]
    is_regular = all(names) and len(names) > 1
    is_short = is_ended = False
    for number, cells, line in rows:
        is_short, is_ended = len(cells) < len(names), line.endswith(LINE_ENDS)
        if cells == header_cells and len(names) > 1:
            source.note(number, "skipped a repeat of the header")
            continue
        if is_regular and len(cells) == len(names):
            record = dict(zip(names, cells, strict=True))
        else:
            record = _irregular_record(source, number, names, cells)
        key_cells = []
        for name in key_names:
            if not record[name].strip():
                raise source.error(number, f"the row has no key: its {short_repr(name)} is empty")
            key_cells.append(record[name])
        yield number, key_cells, record
    # Spreadsheets leave out empty last cells too, but they end their rows, and with \r\n.
    if is_short and (not is_ended or source.start == f"{HEADER_LINE}\n"):
        cause = f"the last row has {len(cells)} of {len(names)} cells, so the file seems cut short"
        raise source.error(number, f"{cause}: if it is whole, add the empty cells")


def _key_names(source: Source, header: Row, columns: Sequence[str]) -> list[str]:
    names: list[str] = []
    for column in columns:
        fitting = matching(filter(None, map(str.strip, header.cells)), column)
        if not fitting:
            raise _no_such_column(source, header, column)
        if len(fitting) > 1:
            raise source.error(header.number, f"--key could mean {_listed(fitting)}")
        if fitting[0] in names:
            raise source.error(header.number, f"--key names {_listed(fitting)} twice")
        names += fitting
    return names


def has_header(source: Source, names: Sequence[str]) -> bool:
    """Whether one of the first rows is just `names`, in any order and letter case."""
    rows = (row for separator in SEPARATORS for row in _first_rows(source, separator))
    return any(sorted(filter(None, map(_folded, row.cells))) == sorted(names) for row in rows)


def pairs(source: Source) -> Iterator[tuple[int, list[str], str]]:
    """The line number, the key's cell and the value of each row of two columns with no header."""
    named = SEPARATOR_LINE.fullmatch("".join(source.head[:1]))
    fitting = [named[1]] if named else separators_in(source)
    if len(fitting) > 1 and "\t" not in fitting:  # a tab is hardly ever part of a cell
        number = next(source.filled_lines())[0]
        raise source.error(number, f"the separator could be {_listed(fitting)}: quote the cells")
    for number, cells, _ in _rows(source, fitting[0] if fitting else "\t", 2 if named else 1):
        if len(cells) < 2 or any(cells[2:]):
            raise source.error(number, f"expected 2 cells, a key and a value, not {len(cells)}")
        if not cells[0].strip():
            raise source.error(number, "the row has no key")
        yield number, cells[:1], cells[1]


def separators_in(source: Source) -> list[str]:
    """The separators that split most of the first rows. Those that split the most come first."""
    shares = {}
    for separator in SEPARATORS:
        splits = [len(row.cells) > 1 for row in _first_rows(source, separator)]
        shares[separator] = sum(splits) / max(len(splits), 1)
    return [mark for mark, share in shares.items() if 0.5 < share == max(shares.values())]


def _reader(source: Source, lines: Iterable[str], separator: str, **options: bool) -> Any:
    quoting: Any = csv.QUOTE_NONE if source.quoting is False else csv.QUOTE_MINIMAL
    csv.field_size_limit(MAX_CELL_CHARS)  # the limit is on the row
    return csv.reader(lines, delimiter=separator, quoting=quoting, **options)  # type: ignore[arg-type]


def _first_rows(source: Source, separator: str) -> Iterator[Row]:
    """The filled rows of the file's head, read leniently, as the separator may be a wrong one."""
    reader = _reader(source, source.head, separator, skipinitialspace=True)
    number = 1
    for cells in reader:
        if (row := Row(number, cells, separator)).width:
            yield row
        number = reader.line_num + 1


def _find_header(source: Source, column: str) -> Row:
    """The first row that has `column` as a cell. Only the right separator cuts that cell out."""
    rows = [row for separator in SEPARATORS for row in _first_rows(source, separator)]
    fitting = [row for row in rows if matching(filter(str.strip, row.cells), column)]
    if not fitting:
        if not rows:
            raise source.error(1, f"found no header with the column {short_repr(column)}")
        raise _no_such_column(source, max(rows, key=lambda row: (row.width, -row.number)), column)
    # A title can be the column's name too. A file of one column is taken to use commas.
    header = min(fitting, key=lambda r: (r.width == 1, r.number, -len(r.cells), r.separator != ","))
    above = [r for r in rows if r.separator == header.separator and r.number < header.number]
    for row in above:
        if row.width >= header.width and not row.cells[0].startswith("#"):
            cause = f"line {header.number} has it, so remove what is above if that is the header"
            raise ValueError(f"{_no_such_column(source, row, column)}; {cause}")
    if above:
        source.note(header.number, "took this for the header, and skipped what is above it")
    return header


def _no_such_column(source: Source, row: Row, column: str) -> ValueError:
    names = _listed([cell.strip() for cell in row.cells])
    return source.error(row.number, f"no column {short_repr(column)} among {names}")


def _listed(names: list[str]) -> str:
    shown = ", ".join(short_repr(name, 30) for name in names[:20])
    return shown + (", ..." if len(names) > 20 else "")


def _column_names(source: Source, header: Row) -> list[str]:
    names = [cell.strip() for cell in header.cells]
    while not names[-1]:
        names.pop()
    for name, count in Counter(names).items():
        if name and count > 1:
            raise source.error(header.number, f"{count} columns are named {short_repr(name)}")
    return names


def _rows(
    source: Source, separator: str, first_line: int, is_export: bool = False
) -> Iterator[tuple[int, list[str], str]]:
    """The line number, the cells and the last line of each filled row, from `first_line` on."""
    spaced = _is_typed_with_spaces(_reader(source, source.head[first_line - 1 :], separator))
    number, quotes_all = first_line, None
    line, row_chars = "", 0  # the last that the reader took, and how much it has of this row

    def lines() -> Iterator[str]:
        nonlocal line, row_chars
        for place, line in islice(enumerate(source.lines(), 1), first_line - 1, None):
            if place - number >= MAX_ROW_LINES:
                cause = f"the row is longer than the limit of {MAX_ROW_LINES:,} lines"
                raise source.error(number, f"{cause}, or a quote is not closed: {QUOTES_AS_TEXT}")
            if row_chars and row_chars + len(line) > source.max_line_chars:
                cause = f"{source.too_long('the row')}, or a quote is not closed"
                raise source.error(number, f"{cause}: {QUOTES_AS_TEXT}")
            if is_export and not line.endswith(LINE_ENDS) and line.strip():
                raise source.error(number, NO_LINE_END)
            row_chars += len(line)
            yield line

    reader = _reader(source, lines(), separator, skipinitialspace=spaced, strict=True)
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                if quotes_all is None:  # as R does, and then the first row shows it
                    quotes_all = all(f'"{cell}"' in line for cell in cells if cell)
                if source.quoting is not False and '"' in line:
                    _check_doubtful_quotes(source, Row(number, cells, separator), line, quotes_all)
                yield number, cells, line
            number, row_chars = first_line + reader.line_num, 0
    except csv.Error as error:
        cause = f"a quote is not closed, or is misplaced ({error}): {QUOTES_AS_TEXT}"
        raise source.error(number, cause) from None


def _check_doubtful_quotes(source: Source, row: Row, last_line: str, quotes_all: bool) -> None:
    """Many programs write TSV with no quoting, so that a quote in it is text like any other."""
    is_tsv = row.separator == "\t"
    expects_none = is_tsv and not quotes_all
    for cell in row.cells:
        if line_ends := cell.count("\n") or cell.count("\r"):
            # A quote that swallows rows takes their separators in too.
            swallowed = 1 if is_tsv else line_ends * (len(row.cells) - 1)
            if cell.count(row.separator) >= swallowed > 0:
                remark = "a quote joined lines that look like rows into one cell"
                if expects_none and source.quoting is None:
                    cause = f"{remark}: {QUOTES_AS_TEXT}, and --quoting keeps the cell"
                    raise source.error(row.number, cause)
                source.note(row.number, f"{remark}; {QUOTES_AS_TEXT}")
        elif expects_none and f'"{cell}"' in last_line and NO_NEED_TO_QUOTE.match(cell):
            source.note(row.number, f"dropped the quotes around a cell; {QUOTES_AS_TEXT}")


def _is_typed_with_spaces(head: Iterable[list[str]]) -> bool:
    """Whether every row reads `a, b, c`. Then the spaces belong to the separator.

    Below the first row, a cell that needs quotes may lack its space, as many readers demand.
    """
    seconds = [cells[1] for cells in head if len(cells) > 1 and cells[1]]
    telling = seconds[:1] + [cell for cell in seconds if NO_NEED_TO_QUOTE.match(cell)]
    return bool(telling) and all(cell.startswith(" ") for cell in telling)


def _irregular_record(
    source: Source, number: int, names: list[str], cells: list[str]
) -> dict[str, str]:
    """Some programs leave out empty cells at the end of a row, and others add empty columns."""
    if len(cells) == 1 < len(names) or any(map(str.strip, cells[len(names) :])):
        counted = "1 cell" if len(cells) == 1 else f"{len(cells)} cells"
        cause = f"the row has {counted}, and the header has {len(names)}"
        if any("\n" in cell or "\r" in cell for cell in cells):
            cause += f", after a quote joined several lines: {QUOTES_AS_TEXT}"
        raise source.error(number, cause)
    if len(cells) < len(names):
        source.note(number, "took the cells that short rows lack to be empty")
        cells = cells + [""] * (len(names) - len(cells))
    record = {}
    for place, (name, cell) in enumerate(zip(names, cells, strict=False)):
        if name or (place == 0 and cell):  # pandas and R give their first column no name
            record[name] = cell
        elif cell.strip():
            raise source.error(number, f"column {place + 1} has a cell, and no name in the header")
    return record
