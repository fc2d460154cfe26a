"""Locks with names, for `db.lock` and `memoize`. They are not data: nothing of them is stored.

The threads and tasks of a process queue for a name, each with a ticket. The first in the queue then
locks one byte of the empty file SHARED.locks, at a place that is 62 bits of the name's hash. So
there is one file however many names there are, and the system frees the lock of a process that
dies. Among a million names that are held at once, the chance that two share a byte is 1 in 10**7.
"""

from __future__ import annotations

import math
import queue as queues
import threading
import weakref
from _blake2 import blake2b  # hashlib's own, without the OpenSSL that hashlib is slow to load
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from itertools import takewhile
from typing import Any

from lsmkv._forks import check_for_fork, watch_forks
from lsmkv.concurrency.locks import may_run_tasks, running_task
from lsmkv.engine.engine import Engine
from lsmkv.fs import ByteLocks
from lsmkv.version.manifest import SHARED

# Another process cannot wake a waiter, who therefore asks again, and ever less often.
FIRST_POLL_SECONDS, LAST_POLL_SECONDS = 0.0005, 0.01
NAP_SECONDS = 0.05  # further back in the queue: to notice that the store has been closed
CROWD = 1000  # each so many waiters lengthen that by a second, so their naps cost little in all
MANY_NAMES = 10_000  # the same for polls, by the names that are in use


class Names:
    """The queues of one store in this process. It lasts, with its file, while any has a ticket."""

    def __init__(self, file: ByteLocks | None) -> None:
        self.file = file
        self.queues = weakref.WeakValueDictionary[int, deque["Ticket"]]()


class Register:
    """The `Names` of each store. All of a process's handles on one store share them."""

    def __init__(self) -> None:
        self._after_fork()
        watch_forks(self)

    def _after_fork(self) -> None:
        self._lock = threading.RLock()  # a signal handler may interrupt its holder
        self._stores = weakref.WeakValueDictionary[tuple[str, bool], Names]()

    def queue_for(self, engine: Engine, place: int) -> tuple[Names, deque[Ticket]]:
        folder, is_shared = engine.folder, engine.options.shared
        with self._lock:
            if (names := self._stores.get((folder.path, is_shared))) is None:
                names = Names(folder.byte_locks(f"{SHARED}.locks") if is_shared else None)
                self._stores[folder.path, is_shared] = names
            return names, names.queues.setdefault(place, deque())


NO_NAMES = Names(None)
_register = Register()
_innermost: ContextVar[Ticket | None] = ContextVar("the latest ticket to hold", default=None)


def held_here() -> Iterator[Ticket]:
    """The held tickets whose blocks this code runs in, or was started from. Innermost first."""
    ticket = _innermost.get()
    while ticket is not None:
        if ticket.is_held:
            yield ticket
        ticket = ticket.outer


class Ticket:
    """One caller's place in the queue for a name. After `enter`, call `leave`, however it goes."""

    def __init__(self, name: bytes) -> None:
        self.name, self.is_held, self.outer = name, False, next(held_here(), None)
        self._place = int.from_bytes(blake2b(name, digest_size=8).digest()) >> 2
        self._thread, self._task = threading.get_ident(), id(running_task())
        self._names, self._queue = NO_NAMES, deque[Ticket]()
        self._wake: Callable[[], object] = lambda: None
        self._alarm: Any = None  # what it waits on,
        self._loop: Any = None  # and for a task, where
        self._poll_seconds = FIRST_POLL_SECONDS

    def enter(self, engine: Engine) -> None:
        check_for_fork()
        engine.status.check_writable()
        self._names, self._queue = _register.queue_for(engine, self._place)
        self._queue.append(self)

    def try_take(self) -> bool:
        """Take the lock if it is this ticket's turn, and no other process has it."""
        while (first := self._queue[0])._is_orphan():
            with suppress(ValueError):  # another waiter was faster
                self._queue.remove(first)
        if not self.is_held and first is self:
            self.is_held = self._names.file is None or self._names.file.try_lock(self._place)
        return self.is_held

    def _is_orphan(self) -> bool:
        """Whether it waits on a loop that was closed, and so will never take its turn."""
        return self._loop is not None and self._loop.is_closed() and not self.is_held

    def open_block(self) -> None:
        """What this thread or task does from now on is inside the lock."""
        _innermost.set(self)

    def leave(self, wake_all: bool = False) -> None:
        """Free the lock, or give up waiting. It takes no lock, so a finalizer may call it."""
        queue, file = self._queue, self._names.file
        if file is not None and queue and queue[0] is self:
            file.unlock(self._place)
        self.is_held = False
        with suppress(ValueError):  # it has left before
            queue.remove(self)
        self._names, self._queue = NO_NAMES, deque()
        self._wake, self._alarm, self._loop = lambda: None, None, None
        for ticket in queue.copy() if wake_all else ():
            ticket._wake()
        with suppress(IndexError):
            queue[0]._wake()

    # Whether waiting could never end

    def is_inside_holder(self) -> bool:
        return any(ticket._queue is self._queue for ticket in held_here())

    def would_block_itself(self) -> bool:
        """Whether one who is ahead in the queue cannot go on while this thread sleeps."""
        ahead = takewhile(lambda ticket: ticket is not self, self._queue.copy())
        # A pool's thread may have entered the block for one request, and now serve another.
        return any(ticket._thread == self._thread for ticket in ahead) and (
            may_run_tasks() or self.is_inside_holder()
        )

    def would_await_itself(self) -> bool:
        return self._queue[0]._task == self._task and self.is_inside_holder()

    # Waiting. Each may return early: then ask `try_take` again.

    def sleep(self, most_seconds: float = math.inf) -> None:
        if self._alarm is None:  # the first call only sets it, so that no wake is missed
            alarm = self._alarm = queues.SimpleQueue()  # gevent may have replaced it by now
            self._wake = partial(alarm.put, None)
        else:
            with suppress(queues.Empty):
                self._alarm.get(timeout=min(self._nap_seconds(), most_seconds))

    async def nap(self, most_seconds: float = math.inf) -> None:
        from lsmkv.waiting import threads

        if self._alarm is None:
            self._alarm = threads.Alarm()
            self._wake, self._loop = self._alarm.ring_from_any_thread, self._alarm.loop
        else:
            await self._alarm.wait(min(self._nap_seconds(), most_seconds))

    def _nap_seconds(self) -> float:
        if self._queue[0] is not self:
            return NAP_SECONDS + len(self._queue) / CROWD
        self._poll_seconds = min(self._poll_seconds * 1.5, LAST_POLL_SECONDS)
        return self._poll_seconds + len(self._names.queues) / MANY_NAMES
