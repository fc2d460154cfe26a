"""What a listener is told of a flush, a compaction, an eviction or a stall."""

from dataclasses import dataclass, field

from lsmkv._text import printable
from lsmkv.compaction import Table, Tree
from lsmkv.compaction.plan import tree_of
from lsmkv.version.edit import VersionEdit
from lsmkv.version.manifest import Manifest


@dataclass(frozen=True)
class Event:
    """One flush, compaction, eviction or stall."""

    kind: str  # "flush", "compaction", "eviction" or "stall"
    reason: str
    tree: Tree = field(repr=False)  # just after the event
    removed: tuple[Table, ...] = ()
    added: tuple[Table, ...] = ()  # a table that only moved is in both
    read_bytes: int = 0  # of tables
    written_bytes: int = 0
    ingested_bytes: int = 0  # for a flush: the keys and values that were put,
    log_bytes: int = 0  # and what the log took for it
    seconds: float = 0.0  # for a stall: how long the writer waited
    blob_file_bytes: int = 0  # of all the files of large values, just after an edit

    def __str__(self) -> str:
        start = f"{self.kind} ({printable(self.reason)})"
        if self.kind == "stall":
            return f"{start}: a writer waited {self.seconds:.3f} s"
        return (
            f"{start}: removed {_listed(self.removed)}, added {_listed(self.added)};"
            f" read {self.read_bytes:,} bytes, wrote {self.written_bytes:,}"
        )


def _listed(tables: tuple[Table, ...]) -> str:
    levels = " and ".join(map(str, sorted({table.level for table in tables})))
    return f"{len(tables)} in level {levels}" if tables else "none"


def edit_event(edit: VersionEdit, old: Manifest, new: Manifest) -> Event:
    """O(tables)."""
    before, after = tree_of(old.runs, old.settings), tree_of(new.runs, new.settings)
    went, came = ({table.number for table in part} for part in (edit.removed, edit.added))
    removed = tuple(table for table in before.tables if table.number in went)
    was_read = went != came and (edit.kind == "compaction" or bool(came))
    log_bytes = 0 if edit.is_ingest else edit.written_bytes
    return Event(
        edit.kind,
        edit.reason,
        after,
        removed,
        added=tuple(table for table in after.tables if table.number in came),
        read_bytes=sum(table.file_bytes for table in removed) if was_read else 0,
        written_bytes=new.written_bytes - old.written_bytes - log_bytes,
        ingested_bytes=edit.ingested_bytes,
        log_bytes=log_bytes,
        blob_file_bytes=sum(info.file_bytes for info in new.blobs),
    )


def stall_event(reason: str, seconds: float, manifest: Manifest) -> Event:
    return Event("stall", reason, tree_of(manifest.runs, manifest.settings), seconds=seconds)
