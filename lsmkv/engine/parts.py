"""`Parts`: the objects that make up an engine, and how they are wired together."""

from lsmkv.compaction.planner import Planner
from lsmkv.concurrency.coordinator import Coordinator
from lsmkv.concurrency.status import State, Status
from lsmkv.engine.early_flush import EarlyFlush
from lsmkv.engine.events import Events
from lsmkv.engine.options import Options
from lsmkv.engine.scheduler import Scheduler
from lsmkv.engine.syncer import Syncer
from lsmkv.engine.writer import Writer
from lsmkv.eviction.uses import UseFile
from lsmkv.fs import Folder
from lsmkv.table.cache import BlockCache
from lsmkv.version.table_files import TableFiles
from lsmkv.version.version_set import VersionSet
from lsmkv.wal.writer import WriteAheadLog


class Parts:
    """Each part is given only parts that are made before it. To make them touches no file."""

    def __init__(self, folder: Folder, options: Options, coordinator: Coordinator) -> None:
        self.folder, self.options = folder, options
        self.coordinator, self.locks = coordinator, coordinator.locks
        self.status = status = Status(State.READ_ONLY if options.readonly else State.WRITABLE)
        self.cache = BlockCache(options.cache_bytes)
        self.events = events = Events(status, folder.path, options.on_event)
        files = TableFiles(folder, self.cache, coordinator, options.user_filter)
        watchers = events.note_edit, UseFile(folder, status).follow
        self.versions = versions = VersionSet(status, coordinator, files, *watchers)
        self.log = log = WriteAheadLog(folder)
        self.planner = planner = Planner(options.policy)
        self.scheduler = scheduler = Scheduler(status, coordinator, log, versions, planner, events)
        self.writer = writer = Writer(status, coordinator, log, versions, scheduler)
        self.syncer = Syncer(status, coordinator, log, versions, scheduler, writer)
        self.early_flush = EarlyFlush(status, versions, writer, scheduler)

    def start_workers(self) -> None:
        if self.options.background:
            self.scheduler.start_workers(self._each_second)

    def _each_second(self) -> None:
        self.coordinator.poll()
        self.scheduler.note_quiet_second()
        self.early_flush.each_second()

    def end(self, state: State) -> None:
        """Refuse all writes from now on, and let go of the files. It waits for no other process."""
        self.status.end(state)
        self.scheduler.cancel_jobs()
        self.versions.close()  # from here on, no thread changes the folder
        self.log.close()
        self.cache.reset()
        self.status.take_failure()  # its traceback would keep the job's files open

    def after_fork(self, state: State) -> None:
        """For a forked child. A writer's parts end: the child must not even tidy its files up."""
        self.locks.reset()
        self.events.reset()
        self.cache.reset()
        self.scheduler.forget_workers()
        if self.status.can_write:
            self.status.end(state)
            self.versions.forget()
            self.log.close()
