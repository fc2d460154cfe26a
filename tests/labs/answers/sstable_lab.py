"""A right answer to the SSTable lab."""

import struct
from bisect import bisect_left
from itertools import pairwise

from lsmkv.labs.given import checksum

HEADER_BYTES, FOOTER_BYTES = 20, 52


def read_footer(table):
    return struct.unpack_from("<3Q", table, len(table) - FOOTER_BYTES + 12)


def read_frame(table, start, end):
    if checksum(table[start : end - 8], start) != table[end - 8 : end]:
        raise ValueError("the checksum is wrong")
    return table[start : end - 9]


def read_block(block):
    count = int.from_bytes(block[:4], "little") // 4
    pieces = [block[a:b] for a, b in pairwise(struct.unpack_from(f"<{count}I", block))]
    return list(zip(pieces[: count // 2], pieces[count // 2 :], strict=True))


def read_index(table):
    _, index_at, properties_at = read_footer(table)
    index, start = [], HEADER_BYTES
    for last_key, entry in read_block(read_frame(table, index_at, properties_at)):
        end = int.from_bytes(entry, "little")
        index.append((last_key, start, end))
        start = end
    return index


def find(table, index, key):
    number = bisect_left(index, key, key=lambda row: row[0])
    if number == len(index):
        return None
    _, start, end = index[number]
    return dict(read_block(read_frame(table, start, end))).get(key)
