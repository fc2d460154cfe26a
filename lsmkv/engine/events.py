"""Events: tells the `on_event` callback and the "lsmkv" logger of what happens to the tree.

An event arises under the engine's locks, where foreign code must not run: it might use the store.
So it waits in a queue, until a thread that holds none of them delivers it.

Most programs never listen. `logging` and event.py are slow to import, so they wait until one does.
"""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from lsmkv._lazy import importing
from lsmkv.concurrency.status import Status
from lsmkv.version.edit import VersionEdit
from lsmkv.version.manifest import Manifest

if TYPE_CHECKING:
    from logging import Logger

    from lsmkv.engine.event import Event

# How long `flush` and the like wait for a callback on another thread. Not for ever, as that
# callback may be waiting for them.
PATIENCE_SECONDS = 1.0

# A callback that flushes causes an event, and is called again. That must end. So events that a
# callback causes are delivered one level deep, and deeper ones are only logged.
MAX_DEPTH = 1


@cache
def _event_module() -> Any:
    with importing:
        from lsmkv.engine import event
    return event


@cache
def _logger() -> Logger:
    import logging  # not under `importing`: a fork takes logging's own lock first

    return logging.getLogger("lsmkv")


def _is_logging() -> bool:
    """A program that has not imported `logging`, or is halfway through it, has set no level."""
    logging: Any = sys.modules.get("logging")
    return hasattr(logging, "getLogger") and _logger().getEffectiveLevel() <= logging.DEBUG


class Events:
    """Delivers events in the order in which they were posted, and one at a time."""

    def __init__(self, status: Status, path: str, callback: Callable[[Event], object] | None):
        self._status, self._path, self._callback = status, path, callback
        # Each with its depth, and whether it has been logged.
        self.pending: deque[tuple[Callable[[], Event], int, bool]] = deque()
        self._depth = 0  # of the event that is being delivered
        self.reset()
        if self._has_listener():  # load now: the first event may come at exit, when imports fail
            _event_module()
            _logger()

    def _has_listener(self) -> bool:
        return self._callback is not None or _is_logging()

    def reset(self) -> None:
        """Start empty and free, as a forked child must."""
        self.pending.clear()
        self._turn = threading.Lock()
        self._deliverer: threading.Thread | None = None

    def post(self, make_event: Callable[[], Event], is_logged: bool = False) -> None:
        """Safe under any lock. The event is made on delivery, and only if someone listens."""
        if self._callback is not None or "logging" in sys.modules:
            is_nested = self._deliverer is threading.current_thread()
            self.pending.append((make_event, self._depth + 1 if is_nested else 0, is_logged))

    def note_edit(self, edit: VersionEdit, old: Manifest, new: Manifest) -> None:
        if edit.kind:
            self.post(lambda: _event_module().edit_event(edit, old, new))

    def note_stall(self, reason: str, seconds: float, manifest: Manifest) -> None:
        self.post(lambda: _event_module().stall_event(reason, seconds, manifest))

    def relay(self, event: Event) -> None:
        """Post an event of another engine that works for this one."""
        self.post(lambda: event, is_logged=True)

    def deliver(self, patience_seconds: float = PATIENCE_SECONDS) -> None:
        """For a thread that holds no lock of the engine. Inside the callback it does nothing."""
        if self._deliverer is threading.current_thread():
            return
        turn = self._turn
        taken: list[bool] = []
        try:
            taken += map(turn.acquire, [True], [patience_seconds])  # one step, as in `Lock.run`
            if taken[0]:
                self._deliverer = threading.current_thread()
                self._deliver_pending()
        finally:
            if taken and taken[0]:
                self._deliverer = None
                turn.release()

    def _deliver_pending(self) -> None:
        # Later events wait for a later turn, or other threads could keep this one here for ever.
        # A closed store has no later turn, and no more events.
        due = len(self.pending)
        while self.pending and (due > 0 or not self._status.can_write):
            due -= 1
            make_event, self._depth, is_logged = self.pending.popleft()
            if self._has_listener():
                self._tell(make_event(), is_logged)

    def _tell(self, event: Event, is_logged: bool) -> None:
        if not is_logged:
            _logger().debug("%s: %s", self._path, event, extra={"event": event})
        try:
            if self._callback is not None and self._depth <= MAX_DEPTH:
                self._callback(event)
        except Exception:
            _logger().exception("%s: on_event raised, and the store goes on", self._path)
