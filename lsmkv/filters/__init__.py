"""Bloom filters and their relatives: sets that answer "no" or "maybe", in a few bits an item.

The four classes below are public. The modules of this package are private; start reading at
probe.py, then bloom.py.
"""

from lsmkv.filters.bloom import BloomFilter
from lsmkv.filters.counting import CountingBloomFilter
from lsmkv.filters.cuckoo import CuckooFilter
from lsmkv.filters.scalable import ScalableBloomFilter

__all__ = ["BloomFilter", "CountingBloomFilter", "CuckooFilter", "ScalableBloomFilter"]

for _name in __all__:  # pickles name a class by its module, so give them the public one
    globals()[_name].__module__ = __name__
