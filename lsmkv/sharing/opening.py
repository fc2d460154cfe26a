"""Opens an engine, shared or not. Only a shared one imports the rest of this package."""

from lsmkv.engine.engine import Engine
from lsmkv.engine.options import Options
from lsmkv.fs import Folder


def open_engine(folder: Folder, options: Options) -> Engine:
    if not options.shared:
        return Engine(folder, options)
    from lsmkv.sharing.member import Member

    return Engine(folder, options, Member)
