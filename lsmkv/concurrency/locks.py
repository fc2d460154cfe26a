"""Every lock of the engine, the order in which they are taken, and what can interrupt them.

A thread may only take a lock that comes later in `Rank` than all that it holds. Two threads then
never wait for each other, so there is no deadlock. A read takes a lock only to catch up with other
processes.

Python can run foreign code in the middle of ours: a signal handler, or a finalizer that the garbage
collector calls. If that code calls the store, it starts again at the top of the order. So the order
is checked at every use, and such a call gets a RuntimeError where it would have hung.

Ctrl-C raises wherever Python looks for signals: as a function starts, and after a call returns. On
Python 3.14 that can even leave `with lock:` holding the lock. So locks are used through `Lock.run`,
which has no such place between taking a lock and the `finally` that frees it.

A forked child inherits each lock as it was, but not the thread that would free it: see `reset`.
"""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from enum import IntEnum
from functools import partial
from itertools import count, cycle
from typing import Any, Protocol, TypeVar

from lsmkv._clock import steady_seconds
from lsmkv._twins import hot_methods, twin, used_by_twins
from lsmkv.errors import BusyError

T = TypeVar("T")

INTERRUPTED = (
    "cannot write to or close the store inside its own write, flush or compaction, "
    "as a signal handler or a finalizer does when it interrupts one"
)
IN_TRANSACTION = (
    "cannot write through the store inside its own transaction: write through the transaction. "
    "If it belongs to another task of this thread, that task has an `await` inside it: make "
    "this write through db.aio, which waits its turn"
)
BUSY = "another writer kept its turn for longer than the timeout, so nothing was written"


class InTransaction(RuntimeError):
    """This thread would wait for a transaction that cannot end without it."""


class Rank(IntEnum):
    """The locks, in the order in which they are taken."""

    GROUP = 1  # for the threads that will share the next fsync of the log
    SYNC = 2  # for making the log durable, and marking that in it
    WRITE = 3  # for the log and the newest memtable
    FLUSH = 4  # for a whole flush
    COMPACTION = 5  # for a whole compaction
    SUBCOMPACTION = 6  # for the half of one that another thread may do
    MANIFEST = 7  # for the manifest, and for creating and deleting tables
    FSYNC = 8  # for one fsync of the log, so that whoever gets its error can note it
    VERSION = 9  # for replacing the current version. It is held only briefly.


class Holders:
    """Who holds the locks of one engine, or waits for them."""

    def __init__(self) -> None:
        # gevent replaces both `get_ident` and `Lock`. Keep the one that goes with these locks.
        self.thread_id = threading.get_ident
        self.ranks: dict[int, int] = {}  # by thread: the rank of its latest lock
        self.holds: dict[Hold, None] = {}

    def check_order(self, rank: Rank) -> None:
        """Raise if this thread may not take the lock of this rank."""
        if self.ranks.get(self.thread_id(), 0) >= rank:
            raise RuntimeError(INTERRUPTED)
        # Other threads change `holds`. With no GIL, `copy` is one step, and `tuple` is not.
        if self.holds and rank <= Rank.WRITE and any(map(Hold.is_here, self.holds.copy())):
            raise InTransaction(IN_TRANSACTION)


class OuterLock(Protocol):
    """A lock between processes. It does not keep the threads of one process apart."""

    def acquire(self, timeout: float | None = None) -> bool: ...

    def release(self) -> None:
        """Harmless when it is not held."""


def holding(
    lock: OuterLock, work: Callable[..., T], *arguments: Any, timeout: float | None = None
) -> T:
    """Call `work` with `lock` held."""
    try:
        if not lock.acquire(timeout):
            raise BusyError(BUSY)
        return work(*arguments)
    finally:
        try:
            lock.release()
        except BaseException:  # Ctrl-C may have come before the release, which is safe to repeat
            lock.release()
            raise


@hot_methods
class Lock:
    """A lock between threads. With an `outer` lock, taken second, between processes too."""

    def __init__(self, rank: Rank, holders: Holders, outer: OuterLock | None = None) -> None:
        self.rank, self._outer = rank, outer
        self.reset(holders)

    def reset(self, holders: Holders) -> None:
        """Start free, whoever held it."""
        lock = threading.Lock()
        self._acquire, self._release = lock.acquire, lock.release
        self._holders = holders

    def run(
        self,
        work: Callable[..., T],
        *arguments: Any,
        timeout: float | None = None,
        in_process: bool = False,
    ) -> T:
        """Take the lock, call `work(*arguments)`, and free the lock however that ends.

        `in_process` is for work that no other process could disturb, and so need not wait for them.
        """
        holders, release = self._holders, self._release
        holders.check_order(self.rank)
        thread = holders.thread_id()
        earlier_rank = holders.ranks.get(thread)
        wait, started = (-1, 0.0) if timeout is None else (timeout, steady_seconds())
        taken: list[bool] = []
        try:
            holders.ranks[thread] = self.rank
            # `map` calls `acquire` and `+=` stores its result, both in C. Python handles no signal
            # in between, so `taken` always tells whether the lock is held.
            taken += map(self._acquire, [True], [wait])
            if not taken[0]:
                raise BusyError(BUSY)
            if self._outer is None or in_process:
                return work(*arguments)
            return holding(self._outer, work, *arguments, timeout=_left_of(timeout, started))
        finally:
            if earlier_rank:
                holders.ranks[thread] = earlier_rank
            else:
                del holders.ranks[thread]
            if taken and taken[0]:
                release()

    def take_for(self, hold: Hold, timeout: float | None = None) -> None:
        """Take the lock until `hold.release()`, which must be called even if this raises."""
        self._holders.check_order(self.rank)
        started = steady_seconds()
        hold.take(self._holders, self._acquire, self._release, -1 if timeout is None else timeout)
        if hold.is_held and self._outer is not None:
            hold.before_release = self._outer.release
            if not self._outer.acquire(_left_of(timeout, started)):
                hold.release()
        if not hold.is_held:
            raise BusyError(BUSY)


def _left_of(timeout: float | None, started: float) -> float | None:
    return timeout and max(timeout - (steady_seconds() - started), 0)


class Locks:
    """The locks of one engine."""

    def __init__(
        self, holders: Holders | None = None, outer: Mapping[Rank, OuterLock] | None = None
    ) -> None:
        self._holders, self._outer = holders or Holders(), outer or {}
        self._all: list[Lock] = []
        # While one group is synced, the one before it is leaving and the next one gathers.
        self.groups = cycle([self._add(Rank.GROUP) for _ in range(3)])
        self.sync = self._add(Rank.SYNC)
        self.write = self._add(Rank.WRITE)
        self.flush = self._add(Rank.FLUSH)
        self.compaction = self._add(Rank.COMPACTION)
        self.subcompaction = self._add(Rank.SUBCOMPACTION)
        self.manifest = self._add(Rank.MANIFEST)
        self.fsync = self._add(Rank.FSYNC)
        self.version = self._add(Rank.VERSION)

    def _add(self, rank: Rank) -> Lock:
        self._all.append(Lock(rank, self._holders, self._outer.get(rank)))
        return self._all[-1]

    def check_may_write(self) -> None:
        """Raise now what a write on this thread would raise later."""
        self._holders.check_order(Rank.WRITE)

    def check_may_sync(self) -> None:
        self._holders.check_order(Rank.GROUP)

    def held_by_this_thread(self) -> bool:
        return self._holders.thread_id() in self._holders.ranks

    def is_held_by_this_task(self) -> bool:
        """Whether the running asyncio task has a transaction open."""
        task = running_task()
        return any(hold.task and hold.task() is task for hold in self._holders.holds.copy())

    def is_held_here(self, rank: Rank) -> bool:
        """Whether that is the latest lock that this thread has taken. For sharing/."""
        return self._holders.ranks.get(self._holders.thread_id()) == rank

    def held_for_ever(self) -> bool:
        """Whether the interpreter is ending, and so has stopped a thread that holds a lock."""
        return sys.is_finalizing() and bool(self._holders.ranks or self._holders.holds)

    def reset(self) -> None:
        """Free them all. A forked child has only one thread: the others never free theirs."""
        for hold in self._holders.holds:
            hold.forget()
        self._holders = Holders()
        for lock in self._all:
            lock.reset(self._holders)


# Transactions. On a first reading, stop here.


@hot_methods
class Hold:
    """Holds the write lock for a transaction's `with` block, on whatever threads that runs."""

    numbers = count(1)
    latest: ContextVar[int] = ContextVar("the latest hold of this context", default=0)

    def __init__(self) -> None:
        self._number = next(self.numbers)
        self._holders: Holders | None = None
        self._threads: set[int] = set()
        self.task: weakref.ref[Any] | None = None  # the asyncio task that took it
        self._taken: list[bool] = []
        self.before_release: Callable[[], None] | None = None  # it may be called twice
        self._watches: dict[str, weakref.ref[Any]] = {}

    def take(
        self,
        holders: Holders,
        acquire: Callable[[bool, float], bool],
        release: Callable[[], None],
        timeout: float,
    ) -> None:
        self._holders, self._release = holders, release
        self.task = (task := running_task()) and weakref.ref(task)
        self.note_thread()
        holders.holds[self] = None
        self._taken += filter(None, map(acquire, [True], [timeout]))

    def release(self) -> None:
        """Free the lock, from any thread. Releasing it twice is harmless."""
        if self._taken and self.before_release:
            self.before_release()
        if self._holders and self in self._holders.holds:
            del self._holders.holds[self]
        if self._taken:
            self._taken = []
            self._release()
        self._watches = {}

    def forget(self) -> None:
        """In a forked child, the transaction is over. It goes on in the parent."""
        self._taken = []

    @property
    def is_held(self) -> bool:
        return bool(self._taken)

    def note_thread(self) -> None:
        """Note that the block runs on this thread, where a write would now wait for itself."""
        assert self._holders is not None
        self._threads.add(self._holders.thread_id())
        self.latest.set(max(self._number, self.latest.get()))

    def is_here(self) -> bool:
        """True if waiting for this transaction would deadlock this thread."""
        if self._holders is None or self._holders.thread_id() not in self._threads:
            return False
        # A web framework may enter the block on a pool's thread, and then give that thread another
        # request, with a context of its own. Such a request can wait like any other writer.
        return self.latest.get() >= self._number or may_run_tasks()

    def release_when_dropped(self, role: str, watched: object) -> None:
        """Release the lock if it is still held when `watched` is destroyed."""
        self._watches[role] = weakref.ref(watched, self._dropped)

    def _dropped(self, _: object) -> None:
        self.release()


@used_by_twins
def running_task() -> Any:
    """The asyncio task that calls, or None. It does not import asyncio."""
    asyncio = sys.modules.get("asyncio")
    try:
        return asyncio and asyncio.current_task()
    except (RuntimeError, AttributeError):  # no loop runs, or another thread is importing it
        return None


def may_run_tasks() -> bool:
    """Whether this thread may be that of an event loop, whose tasks all stop when one waits."""
    with suppress(KeyError, RuntimeError):
        return sys.modules["asyncio"].get_running_loop() is not None
    return threading.current_thread() is threading.main_thread()


@twin
class releases_hold:
    """Decorates the `__exit__` of an object that has a `_hold`, in case Ctrl-C cuts it off.

    Python looks for signals as `__exit__` starts, before any `try` in it can take effect. But
    `with` fetches `__exit__` before the block, and drops it after, however the block ends.
    """

    def __init__(self, exit_method: Callable[..., None]) -> None:
        self._exit_method = exit_method

    def __get__(self, block: Any, owner: object = None) -> Callable[..., None]:
        if block is None:
            return self._exit_method
        bound = partial(self._exit_method, block)  # a bound method would be dropped as it is called
        if not block._hold.is_held:
            block._hold.release_when_dropped("__exit__", bound)
        return bound
