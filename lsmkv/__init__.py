"""A persistent ordered dict: an embedded LSM key-value store with Bloom filters."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lsmkv._twins import compiled
from lsmkv.errors import (
    BusyError,
    ClosedError,
    CorruptionError,
    Error,
    FilterFullError,
    FormatError,
    LockedError,
    PluginError,
    PrunedError,
    ReadOnlyError,
    SerializerError,
)
from lsmkv.store.batch import Batch
from lsmkv.store.expiry import KEEP
from lsmkv.store.namespace import Namespace
from lsmkv.store.opening import open
from lsmkv.store.scan import Scan
from lsmkv.store.snapshot import Snapshot
from lsmkv.store.store import Store
from lsmkv.store.transaction import Transaction

# Most programs use none of these, so each is imported when it is first asked for.
_TOOLS = {
    "engine.event": ("Event",),
    "inspect.explain": ("Explanation", "Step"),
    "inspect.stats": ("LevelStats", "Stats"),
    "maintenance.backup.following": ("backups",),
    "maintenance.backup.place": ("Backup",),
    "maintenance.repair": ("KeyRange", "RepairReport", "repair"),
    "maintenance.verify": ("VerifyReport", "verify"),
}

if TYPE_CHECKING:
    from lsmkv.engine.event import Event
    from lsmkv.inspect.explain import Explanation, Step
    from lsmkv.inspect.stats import LevelStats, Stats
    from lsmkv.maintenance.backup.following import backups
    from lsmkv.maintenance.backup.place import Backup
    from lsmkv.maintenance.repair import KeyRange, RepairReport, repair
    from lsmkv.maintenance.verify import VerifyReport, verify
else:

    def __getattr__(name: str) -> Any:
        for module, names in _TOOLS.items():
            if name in names:
                return getattr(import_module(f"lsmkv.{module}"), name)
        raise AttributeError(f"module 'lsmkv' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__version__ = "0.3.0"

__all__ = [
    "KEEP",
    "Backup",
    "Batch",
    "BusyError",
    "ClosedError",
    "CorruptionError",
    "Error",
    "Event",
    "Explanation",
    "FilterFullError",
    "FormatError",
    "KeyRange",
    "LevelStats",
    "LockedError",
    "Namespace",
    "PluginError",
    "PrunedError",
    "ReadOnlyError",
    "RepairReport",
    "Scan",
    "SerializerError",
    "Snapshot",
    "Stats",
    "Step",
    "Store",
    "Transaction",
    "VerifyReport",
    "backups",
    "compiled",
    "open",
    "repair",
    "verify",
]
