"""What an engine does as it opens for writing: make the store, or recover from any crash."""

import errno
from dataclasses import replace

from lsmkv.engine.options import Options
from lsmkv.engine.recovery import no_store
from lsmkv.engine.scheduler import Scheduler
from lsmkv.engine.version_edit import VersionEdit
from lsmkv.engine.version_set import VersionSet
from lsmkv.fs import Folder
from lsmkv.tree.manifest import Manifest, find_manifest, write_manifest
from lsmkv.tree.settings import Settings


def make_folder(folder: Folder, options: Options) -> None:
    """Call this before the folder is locked: that leaves a file, even among a stranger's."""
    if find_manifest(folder)[0] is None:
        if not options.create:
            raise no_store(folder)
        folder.make()


def recover_as_writer(
    folder: Folder, options: Options, versions: VersionSet, scheduler: Scheduler
) -> bool:
    """Replay what the last writer left in the log, and flush it, which makes it durable.

    The folder must be locked. Returns whether it has flushed such a log.
    """
    if find_manifest(folder)[0] is None:
        write_manifest(folder, Manifest(Settings(**options.settings)))
    versions.take_over()
    has_crashed = bool(versions.current.frozen)
    has_new_cap = save_settings(options, versions)
    try:
        versions.settle()
        scheduler.flush_up_to(versions.memtable.number)
        if has_new_cap:
            scheduler.finish_jobs()  # so that the store is within the cap when `open` returns
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        return False  # the store opens all the same, and each write tries the flush again
    return has_crashed


def save_settings(options: Options, versions: VersionSet) -> bool:
    """Save the settings that `options` change. Returns whether they set a new `max_bytes`."""
    saved = versions.manifest.settings
    if (settings := replace(saved, **options.settings)) != saved:
        versions.commit(VersionEdit(settings=settings))
    return settings.max_bytes not in (0, saved.max_bytes)
