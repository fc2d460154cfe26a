"""A second engine on the parts of an open one, which raises where that one would wait.

A call through it either is done at once, or has changed nothing and can be made again. So every
call of the store can run on an event loop as it is. What follows a write, such as its sync, is left
to the caller.
"""

from __future__ import annotations

from copy import copy

from lsmkv.concurrency.locks import InTransaction
from lsmkv.engine.engine import Engine
from lsmkv.engine.events import Events
from lsmkv.engine.parts import Parts
from lsmkv.engine.writer import Writer
from lsmkv.errors import BusyError


class NeedsThread(Exception):
    """Slow work must come first: a new log file, a stall, joining other processes, a request."""


LOCK_IS_TAKEN = BusyError, InTransaction
NOT_NOW = NeedsThread, *LOCK_IS_TAKEN


class ImpatientEngine(Engine):
    def __init__(self, patient: Engine) -> None:
        options = patient.options._replace(write_timeout=0, sync=False, background=True)
        super().__init__(patient.folder, options, lambda *_: Guest(patient))

    def check_may_write(self) -> None:
        """A batch may begin while another task of this thread has a transaction."""
        self.status.check_writable()


class ImpatientWriter(Writer):
    def __init__(self, parts: Parts) -> None:
        super().__init__(
            parts.status, parts.coordinator, parts.log, parts.versions, parts.scheduler
        )

    def _prepare(self) -> None:
        self._status.check_writable()
        if self._coordinator.has_failed_rotation():
            raise NeedsThread
        super()._prepare()

    def make_room(self) -> None:
        if not self._has_room():
            raise NeedsThread


class Guest:
    """The `Lifecycle` of the impatient engine. Its host opens, joins and closes the store."""

    def __init__(self, host: Engine) -> None:
        self._host, self.parts = host, copy(host.parts)
        self.parts.writer = ImpatientWriter(host.parts)
        self.parts.events = Events(host.status, host.folder.path, None)  # a callback may be slow

    def join(self, to_write: bool) -> bool:
        host = self._host
        if host.folder.is_remote or (host.options.shared and not host._is_joined):
            raise NeedsThread
        return True

    def _nothing(self) -> None:
        pass

    open = close = abandon = _nothing

    def in_child(self) -> Guest:
        return Guest(self._host)  # which is older, and so has been told of the fork already


def make_room(engine: Engine) -> None:
    """With the write lock held: do now what would make the next write wait."""
    engine.parts.writer._prepare()
    engine.parts.writer.make_room()
