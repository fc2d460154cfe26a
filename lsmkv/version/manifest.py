"""The manifest: which tables make up the store, in what order, and where the logs start.

It is written whole and renamed into place. Nothing else knows the order of the tables, so there
are two copies, and the newer of those that are sound counts.
"""

import math
import re
from collections.abc import Iterable
from contextlib import closing, suppress
from itertools import pairwise
from typing import Any, NamedTuple, get_type_hints

import msgpack

from lsmkv.blobs.format import BlobInfo
from lsmkv.codec.envelope import unwrap, wrap
from lsmkv.codec.hashing import Buffer
from lsmkv.errors import CorruptionError, FormatError
from lsmkv.fs import Folder
from lsmkv.table.frame import CODECS
from lsmkv.table.layout import TableInfo
from lsmkv.version.settings import Settings
from lsmkv.wal.format import Position

MANIFEST_MAGIC = b"lsmkvMAN"
COPIES = ("MANIFEST", "MANIFEST.copy")
DRAFT = "MANIFEST.new"
LOCK = "LOCK"
SHARED = "SHARED"  # how the names start of the files for `shared=True`, which hold no data
NUMBERED = re.compile(r"([0-9]{6}|[1-9][0-9]{6,17})\.(sst|wal|blob)")

MAX_LEVEL = 64
TABLE_FIELD_TYPES = list(get_type_hints(TableInfo).values())
TABLE_FIELD_COUNTS = 20, 19, 15  # in formats 3, 2 and 1


class RunInfo(NamedTuple):
    """Tables in key order that do not overlap. A level has any number of runs."""

    level: int
    tables: tuple[TableInfo, ...]


class Manifest(NamedTuple):
    settings: Settings = Settings()
    runs: tuple[RunInfo, ...] = ()  # newest first
    generation: int = 0
    next_table: int = 1
    first_log: int = 1  # all that was in earlier logs is in tables
    has_log: bool = False  # whether that log exists, so that its loss can be noticed
    log_synced_bytes: int = 0
    ingested_bytes: int = 0  # over the store's life: what callers wrote,
    written_bytes: int = 0  # and what reached logs and tables for it
    blobs: tuple[BlobInfo, ...] = ()  # the files of large values

    @property
    def tables(self) -> list[TableInfo]:
        return [table for run in self.runs for table in run.tables]

    @property
    def file_names(self) -> set[str]:
        """Those of its tables and its blob files, none of which ever changes."""
        return {table.name for table in self.tables} | {info.name for info in self.blobs}

    @property
    def log_start(self) -> Position:
        """The oldest log that counts, and how far it is known to have been synced."""
        return Position(self.first_log, self.log_synced_bytes)


def encode_manifest(manifest: Manifest) -> bytes:
    fields = {**manifest._asdict(), "settings": manifest.settings._asdict()}
    return wrap(MANIFEST_MAGIC, msgpack.packb(fields))


def decode_manifest(data: Buffer, path: str) -> Manifest:
    payload = unwrap(MANIFEST_MAGIC, data, path)
    try:
        fields: dict[str, Any] = msgpack.unpackb(payload, use_list=False)
        # Names and fields that a later version added are hints, and can be done without.
        saved = dict(fields["settings"])  # an earlier version saved fewer
        settings = Settings(**{name: saved[name] for name in Settings._fields if name in saved})
        settings.check()
        runs = _decode_runs(fields["runs"])
        defaults = Manifest()._asdict()
        counts = {name: fields[name] for name in defaults if isinstance(defaults[name], int)}
        _require(all(isinstance(count, int) and 0 <= count < 2**62 for count in counts.values()))
        return Manifest(settings, runs, blobs=_decode_blobs(fields.get("blobs", ())), **counts)
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        raise CorruptionError("malformed manifest", path) from error


def _decode_runs(encoded: Any) -> tuple[RunInfo, ...]:
    runs = tuple(RunInfo(level, tuple(map(_decode_table, tables))) for level, tables in encoded)
    for run in runs:
        _require(type(run.level) is int and 0 <= run.level <= MAX_LEVEL and len(run.tables) > 0)
        _require(all(left.limit <= right.smallest for left, right in pairwise(run.tables)))
    _require(all(a.level <= b.level for a, b in pairwise(runs)))
    numbers = [table.number for run in runs for table in run.tables]
    _require(len(set(numbers)) == len(numbers))
    return runs


def _decode_blobs(encoded: Any) -> tuple[BlobInfo, ...]:
    blobs = tuple(BlobInfo._make(fields[: len(BlobInfo._fields)]) for fields in encoded)
    _require(all(type(count) is int and count >= 0 for info in blobs for count in info))
    _require(all(info.file_bytes > 0 for info in blobs))
    _require(len({info.file for info in blobs}) == len(blobs))
    return blobs


def table_of(fields: Any) -> TableInfo | None:
    """Earlier formats have fewer fields."""
    for count in TABLE_FIELD_COUNTS:
        if list(map(type, fields[:count])) == TABLE_FIELD_TYPES[:count]:
            return TableInfo(*fields[:count])
    return None


def _decode_table(fields: Any) -> TableInfo:
    table = table_of(fields)
    if table is None:
        raise ValueError("a field is of the wrong type")
    _require(min(count for count in table if type(count) is int) >= 0)
    _require(table.smallest < table.limit and table.tail_offset < table.file_bytes)
    _require(table.compression in CODECS and not math.isnan(table.stale_at))
    _require(0 <= table.filter_rate <= 1)
    return table


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("a field is out of its range")


def write_manifest(folder: Folder, manifest: Manifest) -> None:
    """Make `manifest` the durable truth. After an error, either it or the old one may be."""
    data = encode_manifest(manifest)
    folder.sync()  # the files that it names must have their names first
    for name in COPIES:
        with closing(folder.create(DRAFT)) as draft:
            draft.append(data)
            draft.sync()
        folder.rename(DRAFT, name)
    folder.sync()


def read_copies(folder: Folder) -> dict[str, bytes]:
    """The bytes of each copy that is there."""
    copies = {}
    for name in COPIES:
        with suppress(FileNotFoundError):
            copies[name] = folder.read(name)
    return copies


def find_manifest(folder: Folder) -> tuple[Manifest | None, dict[str, bytes]]:
    """The manifest and the copies that it was chosen from, or None where no store is yet.

    A folder that holds anything else is an error. It is never taken for an empty store.
    """
    try:
        copies = read_copies(folder)
        if any(data.startswith(MANIFEST_MAGIC) for data in copies.values()):
            return _newest(folder, copies), copies
        names = {name for name in folder.names() if name.split(".")[0] != SHARED} - {LOCK, DRAFT}
    except FileNotFoundError:
        return None, {}
    except (NotADirectoryError, IsADirectoryError):
        raise FormatError(f"{folder.path} is not an lsmkv store, which is a folder") from None
    if not names:
        return None, {}
    if read_copies(folder) != copies:  # another process has just created it
        return find_manifest(folder)
    strangers = sorted(
        name for name in names if name not in COPIES and not NUMBERED.fullmatch(name)
    )
    if strangers and len(copies) < len(COPIES):
        raise FormatError(f"{folder.path} is not an lsmkv store: it holds {strangers[0]!r}")
    return _newest(folder, copies), copies


def _newest(folder: Folder, copies: dict[str, bytes]) -> Manifest:
    sound = []
    problem: tuple[Any, ...] = ("the file is missing", folder.path_of(COPIES[0]))
    for data, name in {data: name for name, data in reversed(copies.items())}.items():
        try:
            sound.append(decode_manifest(data, folder.path_of(name)))
        except CorruptionError as error:
            problem = error.args  # not the error, whose traceback would keep callers' files open
    if sound:
        return max(sound, key=lambda manifest: manifest.generation)
    raise CorruptionError(*problem)


def numbers_of(names: Iterable[str], suffix: str) -> list[int]:
    """The numbers of the files among `names` that end in "sst", "wal" or "blob", in order."""
    matches = filter(None, map(NUMBERED.fullmatch, names))
    return sorted(int(match[1]) for match in matches if match[2] == suffix)
