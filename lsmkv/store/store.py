"""`Store`: the persistent ordered dict."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from contextlib import suppress
from typing import Any, Self, TypeVar

from lsmkv import location
from lsmkv.backup.copying import back_up
from lsmkv.codec.entries import RANGE_DELETE, TOMBSTONE, expiring
from lsmkv.codec.keys import AFTER_ALL, BEFORE_ALL, Key, decode_key, encode_key
from lsmkv.codec.values import Serializer, decode_value, encode_value
from lsmkv.engine.bulk import bulk_load
from lsmkv.engine.handle import Handle
from lsmkv.engine.writer import Writer
from lsmkv.errors import ReadOnlyError
from lsmkv.store.batch import Batch, Transaction
from lsmkv.store.explain import Explanation, explain
from lsmkv.store.hot import HotCalls
from lsmkv.store.pickling import reduce_store
from lsmkv.store.reading import Reading
from lsmkv.store.rows import TimeToLive, deadline_after
from lsmkv.store.snapshot import Snapshot
from lsmkv.store.stats import Stats, collect_stats
from lsmkv.tree.view import View

T = TypeVar("T")
Pairs = Mapping[Any, Any] | Iterable[tuple[Any, Any]]

_REQUIRED: Any = object()


class Store(HotCalls, Reading, MutableMapping[Key, Any]):
    """A persistent mapping in key order, safe to share between threads. Made by `lsmkv.open`."""

    def __init__(self, handle: Handle, serializer: Serializer | None) -> None:
        self._handle, self._serializer = handle, serializer
        self._present, self._gate = handle.present, handle.present.gate

    def __repr__(self) -> str:
        return f"<lsmkv.Store {self._handle.folder.path!r}{' closed' if self._gate.refuse else ''}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_store(self)

    # Reading

    def _view(self) -> View:
        return self._present.view()

    def _find(self, key: bytes) -> bytes | None:
        return self._present.state.lookup.find(key)

    def snapshot(self) -> Snapshot:
        """The store frozen at this moment, for a `with` block. O(1)."""
        return Snapshot(self._view(), self._serializer, self._gate)

    def refresh(self) -> None:
        """Bring a read-only handle up to the writer's latest state. Replays its log."""
        self._handle.refresh()

    def explain(self, key: Key) -> Explanation:
        """Look `key` up, and tell what each memtable and table said. It changes no counter."""
        return explain(self._view(), key, lambda entry: decode_value(entry, self._serializer))

    def stats(self) -> Stats:
        """The tree level by level, and what lookups have cost. O(tables), and it reads none."""
        return collect_stats(self._handle)

    # Writing

    def delete(self, key: Key) -> None:
        """Write a tombstone for `key`, without looking whether it is there."""
        self._handle.writer.write([encode_key(key)], [TOMBSTONE])

    def delete_range(
        self, *, start: Key | None = None, stop: Key | None = None, prefix: Key | None = None
    ) -> None:
        """Delete all that a scan with these bounds would give, with one range tombstone."""
        with self.batch() as batch:
            batch.delete_range(start=start, stop=stop, prefix=prefix)

    def clear(self) -> None:
        """Delete every key, with one range tombstone."""
        with self.batch() as batch:
            batch._add_range(BEFORE_ALL, RANGE_DELETE + AFTER_ALL)

    def batch(self) -> Batch:
        """Writes that take effect together when the `with` block ends, or not at all."""
        self._handle.writer.check_not_nested()
        return Batch(self)

    def transaction(self) -> Transaction:
        """A batch that can also read. It holds the write lock, so it never conflicts."""
        self._handle.writer.check_not_nested()
        return Transaction(self)

    def update(  # type: ignore[override]  # a dict's takes keyword arguments as pairs
        self, pairs: Pairs = (), /, *, ttl: TimeToLive = None
    ) -> None:
        """Put a mapping or an iterable of pairs, as one batch."""
        deadline_after(ttl)  # a wrong one is an error even with no pairs
        with self.batch() as batch:
            for key, value in pairs_of(pairs):
                batch.put(key, value, ttl=ttl)

    def bulk_load(self, pairs: Pairs) -> int:
        """Put pairs in any order and number, all or none, and return how many were read.

        The last of equal keys wins. They are sorted on disk, which needs twice their size free.
        """
        serializer = self._serializer
        return self._load_rows(
            (encode_key(key), encode_value(value, serializer)) for key, value in pairs_of(pairs)
        )

    def _load_rows(self, rows: Iterable[tuple[bytes, bytes]]) -> int:
        return bulk_load(self._handle.writer, rows)

    # Reading and writing in one step

    def _atomically(self, work: Callable[[Writer], T]) -> T:
        writer = self._handle.writer
        result = writer.exclusively(lambda: work(writer))
        writer.sync_if_asked()
        return result

    def _put_if_absent(self, key: Key, make_entry: Callable[[], bytes]) -> bytes | None:
        encoded = encode_key(key)

        def work(writer: Writer) -> bytes | None:
            found = self._find(encoded)
            if found is None:
                writer.append([encoded], [make_entry()])
            return found

        return self._atomically(work)

    def put_if_absent(self, key: Key, value: Any, *, ttl: TimeToLive = None) -> bool:
        """Put, unless `key` is there. True if it wrote."""
        entry = expiring(encode_value(value, self._serializer), deadline_after(ttl))
        return self._put_if_absent(key, lambda: entry) is None

    def setdefault(self, key: Key, default: Any = None) -> Any:
        """The value of `key`, which is first set to `default` if it is absent."""
        found = self._put_if_absent(key, lambda: encode_value(default, self._serializer))
        return default if found is None else decode_value(found, self._serializer)

    def __delitem__(self, key: Key) -> None:
        encoded = encode_key(key)

        def work(writer: Writer) -> None:
            if self._find(encoded) is None:
                raise KeyError(key)
            writer.append([encoded], [TOMBSTONE])

        self._atomically(work)

    def pop(self, key: Key, default: Any = _REQUIRED) -> Any:
        """Delete `key` and return its value. A value that cannot be read is not deleted."""

        def work(writer: Writer) -> Any:
            value = self.get(key, _REQUIRED)
            if value is not _REQUIRED:
                writer.append([encode_key(key)], [TOMBSTONE])
            elif default is _REQUIRED:
                raise KeyError(key)
            return default if value is _REQUIRED else value

        return self._atomically(work)

    def popitem(self) -> tuple[Any, Any]:
        """Delete the smallest key, and return it with its value."""

        def work(writer: Writer) -> tuple[Any, Any]:
            for key, entry in self._view().rows(BEFORE_ALL, AFTER_ALL):
                pair = decode_key(key), decode_value(entry, self._serializer)
                writer.append([key], [TOMBSTONE])
                return pair
            raise KeyError("popitem(): the store is empty")

        return self._atomically(work)

    # Upkeep

    def sync(self) -> None:
        """Make every write so far survive a power cut."""
        # A read-only handle has none, but `shelve.Shelf` syncs whatever it closes.
        with suppress(ReadOnlyError):
            self._handle.writer.sync()

    def flush(self) -> None:
        """Write the memtable to a table, and return when that is durable."""
        self._handle.writer.flush()

    def compact(self) -> None:
        """Rewrite the whole store as one run, with no dead entry left. Writes can go on."""
        self._handle.writer.compact()

    def backup(
        self, path: str | os.PathLike[str], *, storage_options: Mapping[str, Any] | None = None
    ) -> None:
        """Write the store as it is now, compacted, to a new or empty folder or URL.

        Writes can go on. `storage_options` are for fsspec, where `path` is a URL.
        """
        back_up(self._handle, location.open_folder(path, storage_options=storage_options))

    def close(self) -> None:
        """Make every write durable, and let the next writer in. It can be repeated."""
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def pairs_of(pairs: Pairs) -> Iterable[tuple[Any, Any]]:
    """The pairs of whatever `dict` would accept."""
    if isinstance(pairs, Mapping):
        return pairs.items()
    source: Any = pairs
    return ((key, source[key]) for key in source.keys()) if hasattr(source, "keys") else source  # noqa: SIM118
