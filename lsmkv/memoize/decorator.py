"""The decorator: look the call up, and on a miss compute it and keep the result."""

import functools
import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

from lsmkv.concurrency.locks import running_task
from lsmkv.memoize.calls import Call, arguments_of, call_of
from lsmkv.memoize.context import StandIn
from lsmkv.memoize.copies import UnfaithfulCopy
from lsmkv.memoize.flights import CANNOT_WRITE, NO_GENERATORS, Flight
from lsmkv.memoize.methods import Carrier, Method, carries_an_object, may_be_method
from lsmkv.memoize.results import MISSING, Results, Storage
from lsmkv.memoize.signatures import Parameters
from lsmkv.memoize.versions import Versions, name_of, warn
from lsmkv.waiting.impatient import NeedsThread


def memoizer(
    storage: Storage, store: object, ttl: Any, name: str | None, ignore: Iterable[str]
) -> Callable[[Any], Any]:
    """`storage` is `store`, or a namespace of it."""
    if not isinstance(name, str | None):
        raise TypeError(f"name must be a str, not {type(name).__name__}")
    ignored = frozenset([ignore] if isinstance(ignore, str) else ignore)
    if not all(isinstance(each, str) for each in ignored):
        raise TypeError('ignore must hold names, such as ("self", "session")')
    wrap = functools.partial(_memoized, storage, store, ttl, name, ignored)

    def decorate(function: Any) -> Any:
        if isinstance(function, staticmethod):
            return staticmethod(wrap(function.__func__))
        if isinstance(function, classmethod):
            return Method.of(wrap(function.__func__), binds_class=True)
        return Method.of(wrap(function)) if may_be_method(function) else wrap(function)

    return decorate


def _memoized(
    storage: Storage,
    store: object,
    ttl: Any,
    name: str | None,
    ignore: frozenset[str],
    function: Any,
) -> Any:
    if not callable(function):
        raise TypeError(f"memoize needs a function, not {type(function).__name__}")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(NO_GENERATORS)
    results = Results(storage, name_of(function) if name is None else name, ttl)
    wrapper = _wrapper_of(Memo(function, results, store, ignore, name is not None))
    if carries_an_object(function):
        return Carrier.of(wrapper, functools.partial(_memoized, storage, store, ttl, name, ignore))
    return wrapper


def _wrapper_of(memo: "Memo") -> Any:
    def memoized(*args: Any, **kwargs: Any) -> Any:
        if (result := memo.results.find(call := memo.call_of(args, kwargs))) is MISSING:
            with memo.computing(call, args, kwargs) as flight:
                if flight.result is MISSING:
                    flight.computed = memo.function(*args, **kwargs)
            return flight.outcome
        return result

    async def memoized_async(*args: Any, **kwargs: Any) -> Any:
        call, aio = memo.call_of(args, kwargs), memo.results.aio
        try:
            result = memo.results.find(call, aio._now)
        except NeedsThread:
            find = functools.partial(memo.results.find, call)
            result = await aio._turns.read(find) if running_task() else find()
        if result is MISSING:
            async with memo.computing_async(call, args, kwargs) as flight:
                if flight.result is MISSING:
                    flight.computed = await memo.function(*args, **kwargs)
            return flight.outcome
        return result

    function = memo.function
    is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
    wrapper: Any = memoized_async if is_async else memoized
    # A callable object's attributes are its state, and a copy of them would go stale.
    functools.update_wrapper(wrapper, function, updated=["__dict__"] * inspect.isroutine(function))
    wrapper.forget, wrapper.clear = memo.forget, memo.clear
    return wrapper


class Memo(StandIn):
    """One memoized function."""

    def __init__(
        self, function: Any, results: Results, store: object, ignore: frozenset[str], is_named: bool
    ) -> None:
        self.function, self.results, self.ignored = function, results, ignore
        self._store: Any = store
        self._parameters = Parameters(function, ignore)
        names = self._parameters.names
        self._versions = Versions(function, store, ignore, names, is_named, results.ttl)

    def call_of(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        return call_of(self._parameters, self._versions, args, kwargs)

    @contextmanager
    def computing(
        self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Iterator[Flight]:
        """Spans each miss. Callers that are to share one computation take turns here."""
        call = self._with_new_modules(call, args, kwargs)
        flight = self._flight_of(call)
        try:
            flight.begin()
            with self._versions.watching():
                yield flight
            if flight.may_keep and self._is_unchanged(call, args, kwargs):
                with _unless_it_cannot_be_kept():
                    flight.keep(self.results)
        finally:
            flight.end(self.results)

    @asynccontextmanager
    async def computing_async(
        self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> AsyncIterator[Flight]:
        """The same, with no wait on the loop."""
        if running_task() is None:  # it is not asyncio that runs this coroutine
            with self.computing(call, args, kwargs) as flight:
                yield flight
            return
        call = self._with_new_modules(call, args, kwargs)
        aio, flight = self.results.aio, self._flight_of(call)
        at_once = self.results.through(aio._now)
        try:
            await flight.begin_async(aio)
            with self._versions.watching():
                yield flight
            if flight.may_keep and self._is_unchanged(call, args, kwargs):
                with _unless_it_cannot_be_kept():
                    await aio._turns.write(functools.partial(flight.keep, at_once))
        finally:
            flight.end(at_once)

    def _flight_of(self, call: Call) -> Flight:
        marked = Call(call.arguments, call.circumstances + self._versions.mark_of_changes())
        return Flight(self.results, self._store._engine, marked)

    def _with_new_modules(self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        return self.call_of(args, kwargs) if self._versions.add_new_modules() else call

    def _is_unchanged(self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """A hit would not advance an iterator or a random generator, as this call may have."""
        with suppress(TypeError):
            return self.call_of(args, kwargs) == call
        return False

    def forget(self, /, *args: Any, **kwargs: Any) -> None:
        """Drop the result of this call. If it is running, it will not keep its result."""
        self.results.forget(arguments_of(self._parameters, self._versions, args, kwargs))

    def clear(self) -> None:
        """Drop every result, of earlier versions of the function too."""
        self.results.clear(longer_names_too=not self._versions.is_named)


@contextmanager
def _unless_it_cannot_be_kept() -> Iterator[None]:
    """The caller gets the result all the same."""
    try:
        with suppress(*CANNOT_WRITE):
            yield
    except UnfaithfulCopy as difference:
        warn(f"memoize did not keep a result, as {difference}")
