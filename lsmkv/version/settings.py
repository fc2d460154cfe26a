"""The options that are saved with a store."""

from typing import NamedTuple

from lsmkv.codec.keys import MAX_KEY_BYTES
from lsmkv.table.filters import BUILT_IN, FilterChoice
from lsmkv.table.filters.user import UserFilter
from lsmkv.table.frame import CODECS

NO_LIMIT = 1 << 62
MAX_BITS_PER_KEY = 64
MAX_MEMTABLE_BYTES = 1 << 30
ALLOCATIONS = ("monkey", "uniform")
POLICIES = ("leveled", "tiered", "lazy")
FLUSHES_PER_CAP = 15  # ages are known by flush, so each is small. Eight fill just over half a cap.


class Settings(NamedTuple):
    bits_per_key: float = 10
    filter_allocation: str = "monkey"
    compression: str = "none"
    memtable_bytes: int = 32 << 20
    compaction: str = "leveled"
    max_bytes: int = 0  # 0 is no cap
    filter: str = "bloom"
    prefix_filter: int = 0
    blob_bytes: int = 2048  # 0 keeps every value in the tables

    def check(self) -> None:
        """For settings that come from a caller or from a file."""
        check_number("bits_per_key", self.bits_per_key, 0, MAX_BITS_PER_KEY)
        check_number("memtable_bytes", self.memtable_bytes, 1, MAX_MEMTABLE_BYTES, whole=True)
        _check_choice("filter_allocation", self.filter_allocation, ALLOCATIONS)
        _check_choice("compression", self.compression, CODECS)
        _check_choice("compaction", self.compaction, POLICIES)
        check_number("max_bytes", self.max_bytes, 0, NO_LIMIT, whole=True)
        _check_choice("filter", self.filter, BUILT_IN)
        check_number("prefix_filter", self.prefix_filter, 0, MAX_KEY_BYTES, whole=True)
        check_number("blob_bytes", self.blob_bytes, 0, NO_LIMIT, whole=True)

    def filters(self, user_filter: UserFilter | None = None) -> FilterChoice:
        """The filters of new tables. A user's is code, and so belongs to one handle."""
        return FilterChoice(user_filter or self.filter, self.prefix_filter)

    @property
    def least_blob_bytes(self) -> int:
        """The size from which a value is kept outside the tables."""
        return self.blob_bytes or NO_LIMIT

    @property
    def flush_bytes(self) -> int:
        """The memory at which a memtable is flushed."""
        share = max(self.max_bytes // FLUSHES_PER_CAP, 1)
        return min(self.memtable_bytes, share) if self.max_bytes else self.memtable_bytes


DEFAULTS = Settings()


def check_number(name: str, value: object, low: float, high: float, whole: bool = False) -> None:
    if isinstance(value, bool) or not isinstance(value, int if whole else int | float):
        wanted = "an int" if whole else "a number"
        raise TypeError(f"{name} must be {wanted}, not {type(value).__name__}")
    if not low <= value <= high:  # NaN fails too
        raise ValueError(f"{name} must be from {low} to {high}, not {value}")


def _check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
