"""The only way that a store touches the file system.

folder.py      `Folder`: all that the engine may ask. To follow the engine, read just this.
local.py       the folder on a local disk, with files.py, mapped.py, preallocated.py and locks.py
descriptor.py  who closes an open file, and when
posix.py       every call that differs between systems. windows.py has the same names.
mounts.py      what kind of file system a folder is on
"""

from lsmkv.fs.files import LocalWriter, is_disk_full
from lsmkv.fs.folder import (
    HUGE_PAGE_BYTES,
    UNFINISHED,
    ByteLocks,
    Folder,
    FolderLock,
    Mutex,
    ReadableFile,
    SharedWords,
    WritableFile,
    WritableLog,
)
from lsmkv.fs.local import LocalFolder

__all__ = [
    "HUGE_PAGE_BYTES",
    "UNFINISHED",
    "ByteLocks",
    "Folder",
    "FolderLock",
    "LocalFolder",
    "LocalWriter",
    "Mutex",
    "ReadableFile",
    "SharedWords",
    "WritableFile",
    "WritableLog",
    "is_disk_full",
]
