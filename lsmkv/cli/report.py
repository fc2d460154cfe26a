"""`report`: the inside of a store as one web page."""

from contextlib import suppress
from pathlib import Path

import click

from lsmkv.cli.arguments import literal_option, open_to_look, read_key, store_argument
from lsmkv.cli.terminal import tell
from lsmkv.fs import Folder
from lsmkv.store.wording import size_text
from lsmkv.tree.manifest import MANIFEST_MAGIC, read_copies
from lsmkv.xray.report import render_report


@click.command()
@store_argument
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="PAGE.html",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The page to write.",
)
@click.option("--key", "keys", multiple=True, metavar="KEY", help="A key to trace. Repeatable.")
@literal_option
def report(path: str, output: Path, keys: tuple[str, ...], literal: bool) -> None:
    """Draw the tree, its tables, its filters and some lookups, on a page that needs no network.

    With no --key it picks a hit, a skip and, if it finds one, a false positive. The page holds a
    sample of the store's keys and values.
    """
    wanted = [read_key(key, literal) for key in keys]
    if _holds_a_store(output.resolve().parent):
        raise ValueError(f"{output} is inside a store: write the page somewhere else")
    with open_to_look(path) as db:
        page = render_report(db, wanted).encode()
    output.write_bytes(page)
    tell(f"Wrote {output} ({size_text(len(page))}). Open it in a browser.")


def _holds_a_store(folder: Path) -> bool:
    """Told by what is in it, since a link or a URL can give one folder many names."""
    with suppress(OSError):
        copies = read_copies(Folder(str(folder)))
        return any(data.startswith(MANIFEST_MAGIC) for data in copies.values())
    return False
