"""Chooses the module for this system. The two have the same names in them."""

import sys

if sys.platform == "win32":
    from lsmkv.fs import windows as system
else:
    from lsmkv.fs import posix as system

__all__ = ["system"]
