"""One hash function for filters and checksums: the first 64 bits of MurmurHash3 x64 128."""

from typing import TypeAlias

from mmh3 import mmh3_x64_128
from mmh3 import mmh3_x64_128_utupledigest as murmur3

from lsmkv._twins import twin

Buffer: TypeAlias = bytes | bytearray | memoryview

# With seed 0 no bytes hash to 0, and a stretch of zeros could pass for checksummed data.
CHECKSUM_SEED = 0x6C736D6B


@twin
def hash_key(key: bytes) -> int:
    """The hash that filters are probed with. It is the same in every process."""
    return murmur3(key)[0]


@twin
def checksum(data: Buffer, offset: int = 0) -> int:
    """The checksum of `data` at `offset` of a file: sound bytes in the wrong place fail it."""
    return murmur3(data, (CHECKSUM_SEED ^ offset) & 0xFFFFFFFF)[0]


def checksummer(offset: int = 0) -> mmh3_x64_128:
    """`checksum`, a piece at a time. Its digest starts with the checksum's 8 stored bytes."""
    return mmh3_x64_128(seed=(CHECKSUM_SEED ^ offset) & 0xFFFFFFFF)
