"""The five classes that `lsmkv.filters` gives."""

from lsmkv.filters.bloom import BloomFilter
from lsmkv.filters.core import adopt_add as _adopt_add
from lsmkv.filters.counting import CountingBloomFilter
from lsmkv.filters.cuckoo import CuckooFilter
from lsmkv.filters.fuse import FuseFilter
from lsmkv.filters.scalable import ScalableBloomFilter

for _class in BloomFilter, CountingBloomFilter, CuckooFilter, FuseFilter, ScalableBloomFilter:
    _class.__module__ = "lsmkv.filters"  # pickles name a class by its module: the public one
    _adopt_add(_class)
