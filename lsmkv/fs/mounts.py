"""What kind of file system an open folder is on, under Linux and macOS."""

import ctypes
import os
import struct
import sys
from contextlib import suppress

# Linux gives the kind as a number.
EXT4, TMPFS = 0xEF53, 0x01021994
FOREIGN_NUMBERS = {
    0x6969: "NFS",
    0x517B: "SMB",
    0xFF534D42: "SMB",
    0xFE534D42: "SMB",
    0x01021997: "9p",  # the drives of Windows, as WSL and Docker Desktop see them
    0x786F4256: "vboxsf",
    0x00C36400: "Ceph",
    0x0BD00BD0: "Lustre",
    0x47504653: "GPFS",
    0x5346414F: "AFS",
    0x6B414653: "AFS",
}
# All that are built on FUSE have one number, and many of those are local. So these go by name.
FOREIGN_NAMES = {
    *("fakeowner", "grpcfuse", "osxfs", "virtiofs", "prl_fs", "vmhgfs-fuse"),  # a host's folders
    *("sshfs", "rclone", "s3fs", "gcsfuse", "glusterfs", "ceph-fuse", "juicefs", "beegfs"),
}
MOUNT_TABLE = "/proc/self/mountinfo"

MACOS_STATUS = struct.Struct("=64xI4x16s")  # of its `struct statfs`: the flags, and the kind's name
MNT_LOCAL = 0x1000

_libc = ctypes.CDLL(None)


def kind_number(fd: int) -> int:
    """Linux's number for the file system of `fd`, or 0."""
    status = (ctypes.c_ulong * 32)()  # room for a `struct statfs`, which starts with the kind
    return status[0] if sys.platform == "linux" and _libc.fstatfs(fd, status) == 0 else 0


def foreign_kind(fd: int) -> str | None:
    """The name of the file system of `fd`, if it is known to be another machine's."""
    if sys.platform == "darwin":
        return _foreign_kind_on_macos(fd)
    name = _name_in_mount_table(os.fstat(fd).st_dev)
    return name if name in FOREIGN_NAMES else FOREIGN_NUMBERS.get(kind_number(fd))


def _name_in_mount_table(device: int) -> str | None:
    """A line is like `36 25 0:44 / /data rw - fuse.sshfs host:/data rw`."""
    wanted = f"{os.major(device)}:{os.minor(device)}".encode()
    with suppress(OSError), open(MOUNT_TABLE, "rb") as table:  # there may be no /proc
        for line in table.read().split(b"\n")[:-1]:
            if (fields := line.split(b" "))[2] == wanted:
                return os.fsdecode(fields[fields.index(b"-") + 1]).removeprefix("fuse.")
    return None


def _foreign_kind_on_macos(fd: int) -> str | None:
    status = ctypes.create_string_buffer(4096)
    # On Intel, the plain name is that of a call with an older structure.
    if getattr(_libc, "fstatfs$INODE64", _libc.fstatfs)(fd, status) != 0:
        return None
    flags, name = MACOS_STATUS.unpack_from(status)
    return None if flags & MNT_LOCAL else os.fsdecode(name.partition(b"\0")[0])
