"""A tree's levels, and a lookup's way down them."""

from collections.abc import Sequence
from typing import NamedTuple

from lsmkv.drawing.svg import (
    FOUND,
    GONE,
    INK,
    INNER,
    ONE,
    PAPER,
    PROBE,
    QUIET,
    SKIP,
    WASTED,
    Picture,
)

LABEL_WIDTH = 64
TONES = {
    "filter_skip": SKIP,
    "found": FOUND,
    "false_positive": WASTED,
    "no_filter": WASTED,
    "deleted": GONE,
    "range_deleted": GONE,
    "expired": GONE,
}
RANGE_X, FILTER_X, BLOCK_X = 170, 270, 580
MAX_PROBES = 14


class Level(NamedTuple):
    bytes: int
    note: str


class Stop(NamedTuple):
    """A memtable or a table that a lookup asked."""

    place: str
    outcome: str
    meaning: str
    is_table: bool
    has_filter: bool
    probes: Sequence[bool]  # the values of the bits that were looked at
    block: int | None


def draw_levels(title: str, levels: Sequence[Level], costs: Sequence[str]) -> str:
    """A bar for each level, as long as the level is large."""
    picture, y = Picture(title), 0
    scale = (INNER - LABEL_WIDTH) / max([1, *(level.bytes for level in levels)])
    for number, level in enumerate(levels):
        picture.text(0, y + 8, f"Level {number}", bold=True)
        if level.bytes:
            picture.box(LABEL_WIDTH, y, max(level.bytes * scale, 2), 16, ONE)
        picture.text(LABEL_WIDTH, y + (26 if level.bytes else 8), level.note, QUIET)
        y += 42 if level.bytes else 24
    picture.line((0, y), (INNER, y))
    for cost in costs:
        name, _, figure = cost.partition("  ")
        y += 18
        picture.text(0, y, name)
        picture.text(140, y, figure.strip(), QUIET)
    return picture.svg(y + 6)


def draw_lookup(title: str, stops: Sequence[Stop]) -> str:
    """A row for each stop, with its answers to the three questions that a table is asked."""
    picture = Picture(title)
    picture.text(0, 4, "From newest to oldest", QUIET)
    picture.text(RANGE_X, 4, "In key range?", QUIET)
    picture.text(FILTER_X, 4, "Might the filter hold it?", QUIET)
    picture.text(BLOCK_X, 4, "In the block?", QUIET)
    for number, stop in enumerate(stops):
        y, tone = 18 + 46 * number, TONES.get(stop.outcome, QUIET)
        picture.line((0, y), (INNER, y))
        picture.box(0, y + 6, 4, 34, tone)
        picture.text(12, y + 15, stop.place, bold=True)
        picture.text(12, y + 33, f"{stop.outcome}: {stop.meaning}", tone)
        if stop.is_table and stop.outcome != "range_deleted":
            _draw_answers(picture, y + 15, stop, tone)
    return picture.svg(14 + 46 * len(stops))


def _draw_answers(picture: Picture, y: float, stop: Stop, tone: str) -> None:
    if stop.outcome == "out_of_range":
        picture.text(RANGE_X, y, "no", bold=True)
        return
    picture.text(RANGE_X, y, "yes")
    if stop.outcome == "filter_skip":
        picture.text(FILTER_X, y, "no", tone, bold=True)
    else:
        picture.text(FILTER_X, y, "maybe" if stop.has_filter else "no filter")
    if len(stop.probes) > MAX_PROBES:
        picture.text(FILTER_X + 42, y, "…")
    for place, is_one in enumerate(stop.probes[-MAX_PROBES:]):
        x = FILTER_X + 56 + 17 * place
        picture.box(x, y - 7, 14, 14, PROBE if is_one else PAPER, PROBE if is_one else SKIP)
        picture.text(x + 7, y, str(int(is_one)), INK if is_one else SKIP, size=11, anchor="middle")
    if stop.block is not None:
        answer = "no" if stop.outcome in ("false_positive", "no_filter") else "yes"
        picture.text(BLOCK_X, y, f"{answer}, block {stop.block:,}", tone, bold=True)
