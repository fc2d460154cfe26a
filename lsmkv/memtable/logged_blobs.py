"""What a memtable knows of the large values in its log. It holds only pointers to them."""

from typing import Any

from lsmkv.fs import ReadableFile


class LoggedBlobs:
    __slots__ = ("borrowed", "log", "newest_files", "put_bytes", "reader", "record_bytes")

    def __init__(self) -> None:
        self.log: ReadableFile | None = None  # open only if it has any
        self.reader: Any = None  # `log` as a `BlobFile`, from the first read on
        self.record_bytes = 0
        self.put_bytes = 0  # by how much the values, as put, are larger than their pointers
        # Older files that this handle has tried to log a pointer into. The record of a failed write
        # may be in the log and not in the memtable, and a crash could bring it back.
        self.borrowed: set[int] = set()
        # The store's open blob files, as of the newest row. A reader's version may lack some.
        self.newest_files: dict[int, Any] = {}
