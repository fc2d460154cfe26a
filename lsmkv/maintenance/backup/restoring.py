"""Makes one of a place's backups a store again, file for file.

Nothing is merged, so the store's next backup to that place finds its tables there already.
"""

from contextlib import closing

from lsmkv.engine.engine import Engine
from lsmkv.engine.options import Options
from lsmkv.errors import PrunedError
from lsmkv.fs import Folder
from lsmkv.maintenance.backup.copying import claimed
from lsmkv.maintenance.backup.files import immutable_files, write_file
from lsmkv.maintenance.backup.following import BackupFolder, Shown, chosen_record
from lsmkv.maintenance.backup.place import Content, Listing, list_place
from lsmkv.maintenance.meter import Meter, no_meter
from lsmkv.version.manifest import write_manifest


def restore(listing: Listing, number: int | None, folder: Folder, meter: Meter = no_meter) -> int:
    """Restore backup `number`, or the newest, to a new local folder. Returns its number.

    If the newest is pruned meanwhile, it goes on with what is newest then, and keeps what it has.
    """
    source = _as_it_was(listing, number)
    copied: dict[str, Content] = {}
    with claimed(folder, source):
        while True:
            try:
                _copy(source, folder, copied, meter)
                break
            except PrunedError:
                if number is not None:
                    raise
            source = _as_it_was(list_place(listing.folder), None)
        record = source.shown.record
        for name in copied.keys() - record.files.keys():
            folder.remove(name)
        write_manifest(folder, record.manifest)
    return record.number


def _as_it_was(listing: Listing, number: int | None) -> BackupFolder:
    return BackupFolder(listing, Shown.as_it_was(chosen_record(listing, number)))


def _copy(source: Folder, folder: Folder, copied: dict[str, Content], meter: Meter) -> None:
    """The newest files go first, as they are the first to be pruned."""
    with closing(Engine(source, Options(readonly=True))) as engine:
        files = [f for f in immutable_files(engine.view()) if copied.get(f.name) != f.content]
        with meter(sum(file.content.size for file in files)) as progress:
            for file in files:
                copied[file.name] = file.content._replace(size=0)  # there, and not yet whole
                write_file(folder, file.name, file.chunks(), progress)
                copied[file.name] = file.content
