"""The options of one handle. Those that are saved with the store are in version/settings.py."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from lsmkv.compaction import Policy
from lsmkv.table.filters.user import UserFilter

if TYPE_CHECKING:
    from lsmkv.engine.event import Event


class Options(NamedTuple):
    """`lsmkv.open` says what each one means."""

    readonly: bool = False
    create: bool = True
    sync: bool = False
    lock_timeout: float | None = 0
    background: bool = True
    cache_bytes: int = 0
    settings: Mapping[str, Any] = {}  # those of `Settings` that are to change
    policy: Policy | None = None  # a user's, in place of the saved one
    shared: bool = False
    on_event: Callable[["Event"], object] | None = None
    user_filter: UserFilter | None = None
    write_timeout: float | None = None

    def for_reopening(self) -> "Options":
        """Only `open` creates a store or saves settings. Others may have changed them since."""
        return self._replace(create=False, settings={})
