"""Turns what a user gave, a path or a URL, into the folder that the engine works with."""

import os
import re
from collections.abc import Mapping
from typing import Any

from lsmkv.fs import Folder, LocalFolder

URL_SCHEME = re.compile(r"([A-Za-z][\w+.-]*::)*[A-Za-z][\w+.-]+://")  # C:// is a drive
URL_AS_PATH = re.compile(r"[A-Za-z][A-Za-z0-9]+:(?=[/\\])")


def open_folder(
    path: str | os.PathLike[str],
    mapped: bool = True,
    storage_options: Mapping[str, Any] | None = None,
) -> Folder:
    """The folder at `path`, which need not exist. A later `chdir` does not move it."""
    if not os.fspath(path):
        raise ValueError("the path of a store cannot be empty")
    if not isinstance(storage_options, Mapping | None):
        raise TypeError(f"storage_options must be a dict, not {type(storage_options).__name__}")
    text = os.fsdecode(path)
    if scheme := URL_SCHEME.match(text):
        from lsmkv.remote.folder import RemoteFolder

        return RemoteFolder(scheme[0].lower() + text[scheme.end() :], storage_options or {})
    if (scheme := URL_AS_PATH.match(text)) and not os.path.isdir(scheme[0]):
        raise ValueError(f"give a URL as a str that starts {scheme[0]}//: a Path drops one slash")
    if storage_options:
        raise ValueError(f"storage_options are for a URL, and {text} is a local path")
    return LocalFolder(os.path.realpath(os.path.expanduser(text)), mapped)
