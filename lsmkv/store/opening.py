"""`lsmkv.open`: checks the options, and opens the engine."""

import math
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from lsmkv import location
from lsmkv.codec.values import Serializer
from lsmkv.compaction import Policy
from lsmkv.engine.engine import Engine
from lsmkv.engine.options import Options
from lsmkv.errors import FormatError
from lsmkv.fs import Folder
from lsmkv.maintenance.backup.identity import ensure_identity
from lsmkv.sharing.opening import open_engine
from lsmkv.store.arguments import checked_timeout
from lsmkv.store.store import Store
from lsmkv.table.filters.user import FilterPlugin, UserFilter
from lsmkv.version.manifest import LOCK
from lsmkv.version.settings import Settings, check_number

if TYPE_CHECKING:
    from lsmkv.engine.event import Event


def open(
    path: str | os.PathLike[str],
    *,
    bits_per_key: float | None = None,
    filter_allocation: str | None = None,
    compression: str | None = None,
    memtable_bytes: int | None = None,
    compaction: str | Policy | None = None,
    max_bytes: int | None = None,
    filter: str | FilterPlugin | None = None,
    prefix_filter: int | None = None,
    blob_bytes: int | None = None,
    readonly: bool = False,
    backup: int | None = None,
    shared: bool = False,
    create: bool = True,
    sync: bool = False,
    lock_timeout: float | None = 0,
    write_timeout: float | None = None,
    cache_bytes: int = 32 << 20,
    mmap: bool = True,
    background: bool = True,
    serializer: Serializer | None = None,
    storage_options: Mapping[str, Any] | None = None,
    on_event: Callable[["Event"], object] | None = None,
) -> Store:
    """Open the store in the folder `path`, and create it if it is not there.

    Saved with the store, and kept when left out:
        bits_per_key: the mean filter memory for a key, at first 10. With 0 there are no filters.
        filter_allocation: "monkey" gives small levels more bits; "uniform" does not.
        compression: "none", "lz4" or "zstd".
        memtable_bytes: the memory at which a memtable is flushed, at first 32 MiB.
        compaction: "leveled", "tiered" (writes least) or "lazy". Or a policy object, which is
            not saved: see `lsmkv.compaction`.
        max_bytes: keep the folder near this size, by dropping old keys that are seldom read.
            0 lifts the cap.
        filter: "bloom", or "fuse", which errs less and takes longer to build. Or, for this handle
            only, an object with a `name`, `build` and `may_contain`: see docs/table-filters.md.
        prefix_filter: with n, a scan under a prefix at least n long skips the tables that lack it.
        blob_bytes: values of at least this size, at first 2 KiB, are kept outside the tables, and
            so are not rewritten by merges. 0 keeps all inside.

    For this handle only:
        readonly: write nothing, and take no lock.
        backup: where `path` holds backups, the number of the one to read. None follows the newest.
        shared: let any number of processes on this machine read and write at once.
        create: with False, a missing store is a FileNotFoundError.
        sync: make each write survive a power cut, and not only a killed process.
        lock_timeout: seconds to wait for another writer. None waits for ever.
        write_timeout: seconds that a write waits for its turn, before `BusyError`.
        cache_bytes: memory for blocks that had to be decompressed or fetched.
        mmap: with False, read with ordinary calls.
        background: with False, flush and compact in the caller's thread.
        serializer: has `dumps` and `loads`, for values that the built-in encoding refuses.
        storage_options: for fsspec, where `path` is a URL. A URL needs `readonly`.
        on_event: called with an `Event` after each flush, compaction, eviction and stall.
    """
    policy = _user_policy(compaction)
    user_filter = None if filter is None or isinstance(filter, str) else UserFilter(filter)
    given: dict[str, object] = {
        "bits_per_key": bits_per_key,
        "filter_allocation": filter_allocation,
        "compression": compression,
        "memtable_bytes": memtable_bytes,
        "compaction": compaction if policy is None else None,
        "max_bytes": max_bytes,
        "filter": None if user_filter else filter,
        "prefix_filter": prefix_filter,
        "blob_bytes": blob_bytes,
    }
    settings = {name: value for name, value in given.items() if value is not None}
    Settings(**settings).check()  # type: ignore[arg-type]  # before the folder is touched
    check_number("cache_bytes", cache_bytes, 0, math.inf, whole=True)
    if lock_timeout is not None:
        check_number("lock_timeout", lock_timeout, 0, math.inf)
    if backup is not None:
        check_number("backup", backup, 1, math.inf, whole=True)
    write_timeout = checked_timeout(write_timeout, "write_timeout")
    check_serializer(serializer)
    if on_event is not None and not callable(on_event):
        raise TypeError(f"on_event must be callable, not {type(on_event).__name__}")

    folder = location.open_folder(path, mmap, storage_options)
    if folder.is_remote and not readonly:
        folder.lock(LOCK, 0)  # a URL has none to give, and its error says what to do
    if lock_timeout is not None:
        lock_timeout = max(lock_timeout, folder.late_unlock_seconds)
    options = Options(
        readonly,
        create,
        sync,
        lock_timeout,
        background,
        cache_bytes,
        settings,
        policy=policy,
        shared=bool(shared) and not readonly,
        on_event=on_event,
        user_filter=user_filter,
        write_timeout=write_timeout,
    )
    return Store(_open_engine(folder, options, backup), serializer)


def _open_engine(folder: Folder, options: Options, backup: int | None) -> Engine:
    """A store is tried first, so that it pays nothing for the look for backups."""
    if backup is not None:
        return _open_backup(folder, options, backup, None)
    try:
        engine = open_engine(folder, options)
    except FormatError as error:
        return _open_backup(folder, options, None, error)
    try:
        if not options.readonly:
            ensure_identity(folder)
    except BaseException:
        engine.abandon()
        raise
    return engine


def _open_backup(
    folder: Folder, options: Options, number: int | None, no_store: FormatError | None
) -> Engine:
    from lsmkv.maintenance.backup import following, place

    listing = following.place_listing(folder) if no_store else place.list_place(folder)
    if listing is None:
        assert no_store is not None
        raise no_store
    if not options.readonly:
        following.refuse_writer(listing)
    return open_engine(following.backup_folder(listing, number), options)


def _user_policy(compaction: str | Policy | None) -> Policy | None:
    if compaction is None or isinstance(compaction, str):
        return None
    if isinstance(compaction, type):
        raise TypeError(f"compaction takes an object, not a class: pass {compaction.__name__}()")
    if not callable(getattr(compaction, "choose", None)):
        raise TypeError("compaction must be a policy's name, or an object with choose(tree)")
    return compaction


def check_serializer(serializer: Serializer | None) -> None:
    if serializer is not None and not all(hasattr(serializer, f) for f in ("dumps", "loads")):
        raise TypeError("a serializer needs dumps and loads, as the pickle module has")
