"""`lsmkv load` and `lsmkv export`."""

import os
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import click

from lsmkv import fs
from lsmkv._text import printable
from lsmkv.cli.arguments import open_to_look, open_to_write, store_argument
from lsmkv.cli.exported import line_of
from lsmkv.cli.formats import FORMATS, Rows, read_rows
from lsmkv.cli.source import Source, open_text
from lsmkv.cli.terminal import progress, tell
from lsmkv.codec.entries import EXPIRING, deadline_of
from lsmkv.codec.keys import AFTER_ALL, BEFORE_ALL


@click.command()
@store_argument
@click.argument("name", metavar="[FILE]", default="-")
@click.option("--key", "column", metavar="COLUMN", help="The column or member that is the key.")
@click.option("--format", type=click.Choice(FORMATS), help="Where the file does not show it.")
@click.option("--encoding", default="utf-8", show_default=True, help="How the text is encoded.")
def load(path: str, name: str, column: str | None, format: str | None, encoding: str) -> None:
    """Load FILE, or standard input, into STORE: all of it or nothing.

    \b
    csv    CSV or TSV with a header. Needs --key. Each row becomes a dict of text.
    jsonl  What export writes. With --key, any JSON objects, one a line.
    lines  Each line is a key, and its value is empty text.
    pairs  CSV or TSV of a key and a value, with no header.

    A missing STORE is created. The last of equal keys wins.
    """
    if name != "-" and os.path.isdir(name):
        raise click.UsageError(f"{name} is a folder: the store comes first, then the file to load")
    with open_text(name, encoding) as file:
        source = Source(file, "standard input" if name == "-" else name)
        tally = Tally()
        with progress(read_rows(source, format, column), "loading", unit="rows") as rows:
            (_load_new if _is_vacant(path) else _load_into)(path, tally.counted(rows))
    for note in source.notes.values():
        tell(f"lsmkv: {note}")
    expired = f", of which {tally.expired:,} had expired" if tally.expired else ""
    print(f"{printable(path)}: read {tally.rows:,} row{'s' * (tally.rows != 1)}{expired}")


@click.command()
@store_argument
def export(path: str) -> None:
    """Print the store as JSON Lines, which load reads back exactly."""
    write = sys.stdout.buffer.write  # UTF-8, whatever the locale
    with open_to_look(path) as db:
        rows = db._view().rows(BEFORE_ALL, AFTER_ALL)
        with progress(rows, "exporting", unit="rows") as shown:
            # On a terminal the lines show the progress, and a bar would be drawn through them.
            if sys.stdout.isatty():
                shown.close()
            for key, entry in shown:
                write(f"{line_of(key, entry)}\n".encode())


class Tally:
    """Counts the rows that pass, for the summary."""

    def __init__(self) -> None:
        self.rows = self.expired = 0

    def counted(self, rows: Iterable[tuple[bytes, bytes]]) -> Rows:
        for row in rows:
            self.rows += 1
            if row[1][:1] == EXPIRING and deadline_of(row[1]) <= time.time():
                self.expired += 1
            yield row


def _is_vacant(path: str) -> bool:
    if not path or "://" in path:  # not for this to judge
        return False
    return not os.listdir(path) if os.path.isdir(path) else not os.path.exists(path)


def _load_into(path: str, rows: Rows) -> None:
    with open_to_write(path, create=True) as db:
        db._load_rows(rows)


def _load_new(path: str, rows: Rows) -> None:
    """Build the store under another name, and move it into place when it is whole.

    To create it in place and remove it after a failure could remove another process's writes.
    """
    target = Path(os.path.realpath(path))
    # A folder that is there already may be a mount point, in a parent that we cannot write to.
    beside = None if target.exists() else next(filter(Path.exists, target.parents))
    try:
        workshop = tempfile.TemporaryDirectory(prefix="lsmkv-loading-", dir=beside)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    with workshop:
        draft = os.path.join(workshop.name, "store")
        _load_into(draft, rows)
        if not _move(draft, target):
            with open_to_look(draft) as db:
                _load_into(path, db._view().rows(BEFORE_ALL, AFTER_ALL))


def _move(draft: str, target: Path) -> bool:
    """Rename durably, unless something has the name, as another load may by now."""
    if target.exists():
        return False
    parent = fs.Folder(str(target.parent))
    parent.make()
    try:
        os.rename(draft, target)
    except OSError:
        return False
    parent.sync()
    return True
