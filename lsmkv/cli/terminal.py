"""How commands print. Progress and messages go to standard error, and results alone to output."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from lsmkv._text import printable

if TYPE_CHECKING:
    from tqdm import tqdm

T = TypeVar("T")


def tell(message: str) -> None:
    """Write one line to standard error. Users' text in it is shown, never obeyed."""
    click.echo(printable(message), err=True)


def print_json(result: object) -> None:
    """One line of strict JSON. It is ASCII, so it reads the same in any locale."""
    print(json.dumps(result, allow_nan=False))


def progress(
    items: Iterable[T] | None, label: str, *, total: int | None = None, unit: str = "items"
) -> tqdm[T]:
    """A progress bar that shows only on a terminal, and is wiped when it ends.

    Use it in a `with`, so that an error starts on a clean line. Loop over it, or pass `None` as
    `items` and call its `update(count)`.
    """
    from tqdm import tqdm  # slow to import, and most commands are over too soon to need it

    bar: tqdm[Any] = tqdm(
        items,
        desc=label,
        total=total,
        unit=unit if unit == "B" else f" {unit}",
        unit_scale=True,
        leave=False,
        disable=None,  # tqdm's way to say "unless this is a terminal"
    )
    return bar
