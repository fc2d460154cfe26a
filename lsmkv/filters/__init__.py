"""Bloom filters and their relatives: sets that answer "no" or "maybe", in a few bits an item.

The five classes below are public. The modules of this package are private; start reading at
probe.py, then bloom.py.
"""

from lsmkv.filters.bloom import BloomFilter
from lsmkv.filters.core import adopt_add as _adopt_add
from lsmkv.filters.counting import CountingBloomFilter
from lsmkv.filters.cuckoo import CuckooFilter
from lsmkv.filters.fuse import FuseFilter
from lsmkv.filters.scalable import ScalableBloomFilter

__all__ = [
    "BloomFilter",
    "CountingBloomFilter",
    "CuckooFilter",
    "FuseFilter",
    "ScalableBloomFilter",
]

for _class in BloomFilter, CountingBloomFilter, CuckooFilter, FuseFilter, ScalableBloomFilter:
    _class.__module__ = __name__  # pickles name a class by its module, so give the public one
    _adopt_add(_class)
