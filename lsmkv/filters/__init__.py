"""Bloom filters and their relatives: sets that answer "no" or "maybe", in a few bits an item.

The five classes below are public. The modules of this package are private; start reading at
probe.py, then bloom.py.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lsmkv.filters.bloom import BloomFilter
    from lsmkv.filters.counting import CountingBloomFilter
    from lsmkv.filters.cuckoo import CuckooFilter
    from lsmkv.filters.fuse import FuseFilter
    from lsmkv.filters.scalable import ScalableBloomFilter
else:
    # A store needs probe.py and peeling.py but no class, so those are imported when asked for.
    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'lsmkv.filters' has no attribute {name!r}")
        from lsmkv.filters import public

        globals().update({each: getattr(public, each) for each in __all__})
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "BloomFilter",
    "CountingBloomFilter",
    "CuckooFilter",
    "FuseFilter",
    "ScalableBloomFilter",
]
