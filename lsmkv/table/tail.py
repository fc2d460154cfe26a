"""A table's tail: its filter, its index and its range tombstones, which stay in memory."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from lsmkv.codec.envelope import unwrap
from lsmkv.codec.hashing import Buffer
from lsmkv.errors import CorruptionError
from lsmkv.table.block import search_block
from lsmkv.table.block_source import BlockSource
from lsmkv.table.filters import TableFilter, open_filter
from lsmkv.table.filters.prefixes import PrefixFilter
from lsmkv.table.filters.user import UserFilter
from lsmkv.table.frame import unframe
from lsmkv.table.index import Index
from lsmkv.table.layout import (
    FOOTER_BYTES,
    HEADER_BYTES,
    HEADER_MAGIC,
    Footer,
    decode_properties,
)
from lsmkv.table.pointers import NO_POINTERS, Pointers
from lsmkv.table.ranges import Ranges

T = TypeVar("T")


class Tail:
    __slots__ = ("filter", "footer", "index", "pointers", "prefixes", "ranges")

    def __init__(
        self,
        footer: Footer,
        filter: TableFilter,
        index: Index,
        ranges: Ranges,
        prefixes: PrefixFilter | None,
        pointers: Pointers,
    ) -> None:
        self.footer, self.filter, self.index = footer, filter, index
        self.ranges, self.prefixes, self.pointers = ranges, prefixes, pointers


def read_tail(
    source: BlockSource, offset: int, fetched: Buffer | None, user_filter: UserFilter | None
) -> Tail:
    """Read and check all of a table from `offset`, where its data blocks end."""
    file = source.file
    footer_offset = file.size - FOOTER_BYTES
    data = memoryview(fetched or file.read(offset, file.size))
    try:
        footer = Footer.decode(data[-FOOTER_BYTES:], file.path, footer_offset)
    except CorruptionError:
        # A newer format may end in another way. Its header says so, with a FormatError.
        with suppress(CorruptionError):
            unwrap(HEADER_MAGIC, file.read(0, HEADER_BYTES), file.path)
        raise
    if footer.filter_offset != offset:
        raise CorruptionError("the footer disagrees with the manifest", file.path, footer_offset)

    def part(start: int, end: int, decode: Callable[[Buffer], T]) -> T:
        try:
            return decode(unframe(data[start - offset : end - offset], start))
        except CorruptionError as error:
            raise error._at(file.path, start) from None

    decode_index = partial(Index, data_end=offset, mapping=file.mapping, fetch=source.fetch)
    index = part(footer.index_offset, footer.properties_offset, decode_index)
    properties = part(footer.properties_offset, footer_offset, decode_properties)

    def has(key: bytes) -> bool:
        return search_block(index.block_for(key), key) is not None

    keys = part(offset, footer.index_offset, lambda payload: open_filter(payload, user_filter, has))
    ranges, pointers = Ranges(properties["deleted"]), properties.get("pointers", NO_POINTERS)
    return Tail(footer, keys, index, ranges, properties.get("prefixes"), pointers)
