"""A filter's array, slot by slot. A slot is a bit, a counter or a fingerprint."""

from collections.abc import Sequence
from typing import NamedTuple

from lsmkv.codec.hashing import Buffer
from lsmkv.drawing.svg import INK, INNER, ONE, QUIET, ZERO, Picture

MAX_SLOTS = 512  # of a larger filter only the first are drawn, so a picture costs O(1)
LABEL_WIDTH = 30
LARGEST_CELL = 40


class Array(NamedTuple):
    slots: int
    slot_bits: int
    data: Buffer

    def value(self, slot: int) -> int:
        start, shift = divmod(slot * self.slot_bits, 8)
        word = int.from_bytes(self.data[start : start + 9], "little")
        return word >> shift & (1 << self.slot_bits) - 1


def draw_slots(title: str, arrays: Sequence[Array]) -> str:
    picture, y = Picture(title), 0.0
    for array in arrays:
        y = _draw_array(picture, y, array, min(array.slots, max(MAX_SLOTS // len(arrays), 64)))
    return picture.svg(y - 12)


def _draw_array(picture: Picture, y: float, array: Array, count: int) -> float:
    """Draws the first `count` slots from `y` down, and returns where they end."""
    values = [array.value(slot) for slot in range(count)]
    in_row = 64 if count > 128 else max(min(count, 32), 1)
    cell = min((INNER - LABEL_WIDTH) / in_row, LARGEST_CELL)
    for start in range(0, count, in_row):
        picture.text(LABEL_WIDTH - 6, y + cell / 2, str(start), QUIET, size=9, anchor="end")
        for column, value in enumerate(values[start : start + in_row]):
            x = LABEL_WIDTH + column * cell
            picture.box(x, y, cell - 1, cell - 1, ONE if value else ZERO)
            if in_row < 64 and array.slot_bits <= 4:  # there is room for the number
                colour = INK if value else QUIET
                picture.text(x + cell / 2, y + cell / 2, str(value), colour, anchor="middle")
        y += cell
    noun = "bits" if array.slot_bits == 1 else f"slots of {array.slot_bits} bits"
    which = f"The first {count:,} of {array.slots:,}" if count < array.slots else f"All {count:,}"
    note = f"{which} {noun}. The {sum(map(bool, values)):,} dark ones are not 0."
    picture.text(LABEL_WIDTH, y + 12, note, QUIET)
    return y + 32
