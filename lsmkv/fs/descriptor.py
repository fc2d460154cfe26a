"""Who closes an open file, and which numbers it may have."""

import ctypes
import os
from collections.abc import Callable
from functools import partial

STANDARD_STREAMS = (0, 1, 2)

_hide_from_collector = ctypes.PYFUNCTYPE(None, ctypes.py_object)(
    ("PyObject_GC_UnTrack", ctypes.pythonapi)
)


class Descriptor:
    """A file descriptor that closes with its last reference, so never under a thread's feet.

    Python drops any exception that a finalizer raises, and that includes a Ctrl-C which happens to
    arrive while one runs. So `__del__` is made of C functions alone, where no signal is handled.

    The cycle collector calls finalizers in no set order, and would close a store's files before
    the `__del__` of its owner could close the store. So a descriptor is hidden from it, and must
    never refer to anything that refers back.
    """

    __slots__ = ("__del__", "__weakref__", "fd", "path")
    __del__: Callable[[], None]

    def __init__(self, fd: int, path: str) -> None:
        self.__del__ = partial(next, map(os.close, [fd]), None)  # a second call does nothing
        self.fd, self.path = fd, path
        _hide_from_collector(self)

    def close(self) -> None:
        self.fd = -1
        self.__del__()


def fill_standard_streams() -> None:
    """Open the null device on any of descriptors 0, 1 and 2 that is closed, as in a daemon.

    The next file would get that number, and with it whatever the program prints.
    """
    for fd in STANDARD_STREAMS:
        try:
            os.get_inheritable(fd)
        except OSError:
            null = os.open(os.devnull, os.O_RDWR)
            if null not in STANDARD_STREAMS:  # another thread was faster
                os.close(null)
