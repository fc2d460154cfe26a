"""The simulated disk of `lsmkv.simulated`, with what only the trials need.

It notes where each sync was asked for, so that a test can take them out one at a time. And it
grows every other log ahead with zeros, as a file system may allow that or not.
"""

import os
import sys

from lsmkv.simulated import folder
from lsmkv.simulated.disk import Directory, File

__all__ = ["Directory", "Disk", "File", "Folder"]

AHEAD_BYTES = 300  # room for a few records and marks


class Disk(folder.Disk):
    def __init__(self, directories=()):
        super().__init__(directories)
        self.sync_sites = set()  # the file and line of each sync that was asked for
        self.ignored_sync_site = None

    def _with(self, directories):
        disk = super()._with(directories)
        disk.sync_sites, disk.ignored_sync_site = self.sync_sites, self.ignored_sync_site
        return disk

    def open_folder(self, path, *_, **__):
        return Folder(self, os.fspath(path))

    def sync(self, name, *effects):
        caller = sys._getframe(2)
        site = os.path.basename(caller.f_code.co_filename), caller.f_lineno
        self.sync_sites.add(site)
        if site != self.ignored_sync_site:
            super().sync(name, *effects)


class Folder(folder.Folder):
    def create_log(self, name):
        return grown_ahead(super().create_log(name))

    def open_log(self, name):
        return grown_ahead(super().open_log(name))


def grown_ahead(writer):
    if int(writer.name.split(".")[0]) % 2 == 0:
        writer.ahead_bytes = AHEAD_BYTES
    return writer
