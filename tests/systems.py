"""What tests need of the system, in a form that Windows has too."""

import os
import sys
from contextlib import suppress

ON_WINDOWS = sys.platform == "win32"


def open_descriptors():
    count = 0
    for fd in range(1024):
        with suppress(OSError):
            os.get_inheritable(fd)
            count += 1
    return count
