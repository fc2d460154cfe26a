"""The one description of a value, for arguments, defaults, captured values and globals.

It is a stream of tokens, like a pickle that nobody will load, and only its digest is kept. Two
values with one description cannot be told apart by their types, their state or what they share.
"""

import hashlib
import struct
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from itertools import chain, islice
from pathlib import PosixPath, WindowsPath
from types import CodeType
from typing import Any, TypeAlias
from uuid import UUID

from lsmkv.memoize.context import Context, Parts
from lsmkv.memoize.parts import Unordered, parts_of

DIGEST_BYTES = 20
SKETCH_TOKENS = 200  # a set's members are sorted by this much of their descriptions

# Whether two of these are one object does not count, if they are short. A long one is described
# once, since a tuple that holds another twice, at each of 50 depths, would never end.
IMMUTABLE = {tuple, frozenset, date, datetime, time, timedelta, timezone, Decimal, UUID}
IMMUTABLE |= {PosixPath, WindowsPath, CodeType, range, slice}
SHORT_TOKENS = 200

# For the id of each object that was met: where in the stream, and the object, to keep the id taken.
Places: TypeAlias = dict[int, tuple[int, Any]]


def _text(value: str) -> bytes:
    return b"s%d:%b" % (len(value), value.encode("utf-8", "surrogatepass"))


# No token is the start of another, so a stream can be read in only one way.
ATOMS: dict[type, Callable[[Any], bytes]] = {
    int: lambda value: b"i%x;" % value,
    str: _text,
    bytes: lambda value: b"b%d:%b" % (len(value), value),
    float: lambda value: struct.pack("<cd", b"f", value),  # by its bits: 0.0 is not -0.0
    complex: lambda value: struct.pack("<cdd", b"c", value.real, value.imag),
    bool: lambda value: b"T" if value else b"F",
    type(None): lambda _: b"N",
    type(...): lambda _: b"E",
    type(NotImplemented): lambda _: b"X",
}


def digest_of(data: bytes) -> bytes:
    """A key escapes zero bytes, which slows a hit. Doing without costs under 1 bit of the 160."""
    return hashlib.blake2b(data, digest_size=DIGEST_BYTES).digest().replace(b"\0", b"\1")


class Description:
    """Of the values that are added, together. Time and memory are linear in their size."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.places: Places = {}
        self._hash = hashlib.blake2b(digest_size=DIGEST_BYTES)
        self._length = 0

    def add(self, *values: Any) -> None:
        self.add_parts(iter(values))

    def add_parts(self, parts: Parts) -> None:
        for token in self._tokens(parts):
            self._hash.update(token)

    def add_globals(self) -> None:
        """What the functions and classes so far name, and what that names in turn."""
        while self.context.later:
            self.add_parts(chain(self.context.later.popleft()(self.context), ["end"]))

    def add_shared_with(self, others: Places) -> None:
        """Which of its objects are also another description's, as `mode is FAST` can tell."""
        shared = [(at, others[key][0]) for key, (at, _) in self.places.items() if key in others]
        self.add(repr(shared))

    def digest(self) -> bytes:
        return self._hash.digest().replace(b"\0", b"\1")  # as in `digest_of`

    def _tokens(self, values: Parts) -> Iterator[bytes]:
        """Depth first, on a stack of its own: a linked list can be deeper than Python's."""
        stack: list[tuple[Any, Parts]] = [(None, values)]
        while stack:
            for value in stack[-1][1]:
                self._length += 1
                if atom := ATOMS.get(type(value)):
                    yield atom(value)
                elif value is self.context.store:
                    yield b"S"
                elif id(value) in self.places:
                    yield b"@%d;" % self.places[id(value)][0]
                else:
                    self.places[id(value)] = self._length, value
                    stack.append((value, self._parts_of(value)))
                    yield b"("
                    break
            else:
                whole, _ = stack.pop()
                if type(whole) in IMMUTABLE and self._is_short(whole):
                    del self.places[id(whole)]
                yield b")"

    def _is_short(self, whole: Any) -> bool:
        return self._length - self.places[id(whole)][0] < SHORT_TOKENS

    def _parts_of(self, value: Any) -> Parts:
        if type(value) is Unordered:
            return chain(["members"], self._in_order(value))
        return parts_of(value, self.context)

    def _in_order(self, members: Unordered) -> list[Any]:
        """Any order would be right. One that is the same in every process gives more hits."""
        return sorted(members, key=self._sketch)

    def _sketch(self, value: Any) -> bytes:
        if atom := ATOMS.get(type(value)):
            return atom(value)
        sketch = _Sketch(Context(self.context.homes, self.context.store, classes={}))
        return b"".join(islice(sketch._tokens(iter([value])), SKETCH_TOKENS))


class _Sketch(Description):
    """Leaves out the objects in inner sets, which may lead back to the set that is being sorted."""

    def _in_order(self, members: Unordered) -> list[Any]:
        return sorted((each for each in members if type(each) in ATOMS), key=self._sketch)
