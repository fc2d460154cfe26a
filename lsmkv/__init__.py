"""A persistent ordered dict: an embedded LSM key-value store with Bloom filters."""

from lsmkv._twins import compiled
from lsmkv.errors import (
    ClosedError,
    CorruptionError,
    Error,
    FilterFullError,
    FormatError,
    LockedError,
    ReadOnlyError,
    SerializerError,
)

__version__ = "0.1.0"

__all__ = [
    "ClosedError",
    "CorruptionError",
    "Error",
    "FilterFullError",
    "FormatError",
    "LockedError",
    "ReadOnlyError",
    "SerializerError",
    "compiled",
]
