"""One miss, from its claim to its result. Callers that come together share one computation.

They share the claim's token (results.py), and take turns at a lock that is named after it. The
first computes, and the others find its result. `forget` deletes the claim, so a call that comes
after it does not wait for an outdated computation, and those that were waiting keep nothing. A call
that fails leaves the claim to those that wait, who show themselves by a mark of length 0.

Calls can wait for each other in a circle, in any processes. So one that waits inside other memoized
calls marks those with the length of its chain: 1 if it waits for a call that runs, and otherwise
one more than that call's mark. In a circle the marks rise without end, so at `LONGEST_CHAIN` one
stops waiting and computes for itself. The marks are locks too, so they die with their process.
"""

import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CoroutineType, GeneratorType
from typing import Any

from lsmkv._clock import steady_seconds
from lsmkv.concurrency.locks import InTransaction
from lsmkv.errors import BusyError, Error, ReadOnlyError
from lsmkv.memoize.calls import Call
from lsmkv.memoize.results import MISSING, Results
from lsmkv.waiting.impatient import NeedsThread
from lsmkv.waiting.tickets import Ticket, held_here

NO_GENERATORS = "memoize cannot keep a generator, which can be read only once: return a list"

CANNOT_WRITE = ReadOnlyError, BusyError, InTransaction  # then a result is computed, and not kept

LONGEST_CHAIN = 12
MARKING_SECONDS = 0.04  # between two looks at the marks

WAIT = None
Step = Callable[[Results], None] | None  # a write, or WAIT


class Flight:
    """After `begin`, either `result` is there or the caller sets `computed`. Always call `end`."""

    def __init__(self, results: Results, engine: Any, call: Call) -> None:
        self._results, self._engine, self._call = results, engine, call
        self.result = self.computed = MISSING  # another caller's, and this one's
        self._token, self._ticket = b"", Ticket(b"")
        self._chain = Chain(engine)
        self._has_claim = self._is_kept = False

    def begin(self) -> None:
        with suppress(*CANNOT_WRITE):
            for step in self._steps(lambda: self._ticket.would_block_itself()):
                if step is WAIT:
                    self._engine.parts.locks.check_may_write()  # the holder will have to write
                    self._ticket.sleep()
                else:
                    step(self._results)

    async def begin_async(self, aio: Any) -> None:
        with suppress(*CANNOT_WRITE):
            await aio._turns.read(lambda: None)  # after a fork, it joins the others on a thread
            for step in self._steps(lambda: False):
                if step is WAIT:
                    aio._turns.check_may_wait()
                    await self._ticket.nap()
                else:
                    await aio._turns.write(partial(step, self._results.through(aio._now)))

    def _steps(self, would_block_itself: Callable[[], bool]) -> Iterator[Step]:
        self._engine.status.check_writable()
        own = secrets.token_bytes(16)
        self._token = self._results.token_of(self._call) or own
        while self._ticket.name != self._token:  # it changes if another's claim came first
            self._ticket.leave()
            ticket = self._ticket = Ticket(self._token)
            ticket.enter(self._engine)
            while not ticket.try_take():
                is_own = ticket.is_inside_holder() or would_block_itself()
                if is_own or self._chain.is_endless(ticket.name):
                    self._leave()  # it computes for itself, and keeps nothing
                    return
                self._chain.mark(_mark_name(ticket.name, 0))
                yield WAIT
                if self._finds_result():
                    return
            ticket.open_block()
            self._chain.unmark()
            if self._finds_result():
                return
            yield self._claim if self._token == own else self._renew
        self._finds_result()  # a whole flight with another token may have come before this claim

    def _finds_result(self) -> bool:
        self.result = self._results.find(self._call)
        return self.result is not MISSING

    def _claim(self, results: Results) -> None:
        self._token = results.claim(self._call, self._token)
        self._has_claim = self._token == self._ticket.name

    def _renew(self, results: Results) -> None:
        self._has_claim = results.renew(self._call, self._token)

    @property
    def outcome(self) -> Any:
        return self.computed if self.result is MISSING else self.result

    @property
    def may_keep(self) -> bool:
        return self._has_claim and self.result is MISSING

    def keep(self, results: Results) -> None:
        if type(self.computed) is GeneratorType:
            raise TypeError(NO_GENERATORS)
        if type(self.computed) is CoroutineType:
            raise TypeError(
                "memoize cannot keep a coroutine: put it directly above the `async def`"
            )
        results.keep(self._call, self._token, self.computed)
        self._has_claim, self._is_kept = False, True

    def end(self, results: Results) -> None:
        """A failure here must not hide the function's. The claim would serve the next call."""
        try:
            if self._has_claim:
                with suppress(Error, OSError, RuntimeError, NeedsThread):
                    is_awaited = self._chain.is_marked(_mark_name(self._token, 0))
                    if self.result is not MISSING or not is_awaited:
                        results.give_up(self._call, self._token)
        finally:
            self._leave()

    def _leave(self) -> None:
        self._chain.unmark()
        has_news = self._is_kept or self.result is not MISSING
        self._ticket.leave(wake_all=self._ticket.is_held and has_news)


class Chain:
    """The marks of one waiting call."""

    def __init__(self, engine: Any) -> None:
        self._engine, self._length, self._next_look = engine, 0, 0.0
        self._marks: dict[bytes, Ticket] = {}

    def is_endless(self, awaited: bytes) -> bool:
        if not self._next_look:  # most waits are over before the first look
            self._next_look = steady_seconds() + MARKING_SECONDS
        if steady_seconds() < self._next_look or not (own := [t.name for t in held_here()]):
            return False
        self._next_look = steady_seconds() + MARKING_SECONDS
        if not self._length or self.is_marked(_mark_name(awaited, self._length)):
            self._length += 1
        for name in own:
            for length in range(1, self._length + 1):
                self.mark(_mark_name(name, length))
        return self._length >= LONGEST_CHAIN

    def mark(self, name: bytes) -> None:
        if name not in self._marks:
            self._marks[name] = Ticket(name)
            self._marks[name].enter(self._engine)
        self._marks[name].try_take()

    def is_marked(self, name: bytes) -> bool:
        probe = Ticket(name)
        try:
            probe.enter(self._engine)
            return not probe.try_take()
        finally:
            probe.leave()

    def unmark(self) -> None:
        while self._marks:
            self._marks.popitem()[1].leave()
        self._length, self._next_look = 0, 0.0


def _mark_name(name: bytes, length: int) -> bytes:
    return b"mark%c%b" % (length, name)
