"""Values as entries: bytes and text as they are, other built-in types through msgpack."""

from datetime import time, timedelta
from decimal import Decimal
from typing import Any, Protocol
from uuid import UUID

from lsmkv._twins import twin, used_by_twins
from lsmkv.codec import arrays
from lsmkv.codec.dates import Real, is_stand_in
from lsmkv.codec.entries import ARRAY
from lsmkv.codec.extensions import pack_extended, pack_plain, unpack_extended, unpack_plain
from lsmkv.codec.hashing import Buffer
from lsmkv.codec.keys import MAX_DEPTH
from lsmkv.codec.pointers import value_start
from lsmkv.errors import CorruptionError, SerializerError

MAX_VALUE_BYTES = 1 << 30

BYTES = b"\x10"
TEXT = b"\x11"
PACKED = b"\x12"  # only types that msgpack knows, so it is read with no call back into Python
EXTENDED = b"\x13"  # msgpack with the types of extensions.py
SERIALIZED = b"\x14"
SERIALIZED_TEXT = b"\x15"  # from a serializer that gives str, and so wants str back
# ARRAY is a NumPy array on its own, which would be copied thrice on its way through msgpack.

SCALARS = {type(None), bool, float, Real.datetime, Real.date, Decimal, UUID}
CONTAINERS = {list, tuple, set, dict}


class Serializer(Protocol):
    """Such as the `pickle` or the `json` module. `loads` is given what `dumps` returned."""

    def dumps(self, value: Any, /) -> bytes | str: ...

    def loads(self, data: Any, /) -> Any: ...


@twin
def encode_value(value: Any, serializer: Serializer | None) -> bytes:
    """The entry for `value`, in time linear in its size."""
    if type(value) is bytes:  # the commonest, and with nothing inside to look through
        _check_size(len(value))
        return BYTES + value
    survey = _Survey(has_serializer=serializer is not None)
    try:
        size = survey.least_size(value)
    except (TypeError, ValueError):  # it has another type in it, is too deep, or holds itself
        if serializer is None:
            raise
    else:
        _check_size(size)
        return _encode_builtin(_with_views_copied(value) if survey.found_view else value)
    return _serialize(value, serializer)


def _serialize(value: Any, serializer: Serializer) -> bytes:
    try:
        payload = serializer.dumps(value)
    except RecursionError:
        raise ValueError("the value nests too deep for the serializer") from None
    if isinstance(payload, bytes):
        return _entry(SERIALIZED, payload)
    if isinstance(payload, str):
        return _entry(SERIALIZED_TEXT, payload.encode("utf-8", "surrogatepass"))
    raise TypeError(
        f"the serializer's dumps must return bytes or str, not {type(payload).__name__}"
    )


def _entry(tag: bytes, *pieces: Buffer) -> bytes:
    _check_size(sum(map(len, pieces)))
    return b"".join([tag, *pieces])


def _check_size(size: int) -> None:
    if size > MAX_VALUE_BYTES:
        raise ValueError("a value can take at most 1 GiB when encoded")


class _Survey:
    """Walks through a value before it is encoded, and refuses the types that cannot be stored."""

    def __init__(self, has_serializer: bool) -> None:
        self.has_serializer = has_serializer
        self.found_view = False
        # A shared container is measured once. A list that holds another twice, at each of 50
        # depths, is small in memory and astronomical when encoded.
        self._known: dict[tuple[int, int], int] = {}

    def least_size(self, value: Any, depth: int = 1) -> int:
        """A lower bound on the encoded size."""
        kind = type(value)
        if kind is str or kind is bytes:
            return len(value) or 1
        if kind is int:
            return int(value.bit_length()) // 8 or 1
        if kind in SCALARS:
            return 1
        if kind not in CONTAINERS:
            if is_stand_in(kind):
                return 1
            if self.has_serializer:  # it gets all the rest: pickle keeps a bytearray a bytearray
                raise TypeError
            if kind is not frozenset:
                return self._size_of_other(value)
        if depth > MAX_DEPTH:
            raise ValueError(
                f"a value can nest at most {MAX_DEPTH} deep, and cannot hold itself, "
                "unless the store is opened with a serializer, such as serializer=pickle"
            )
        place = id(value), depth
        if place not in self._known:
            members = [*value, *value.values()] if kind is dict else value
            self._known[place] = 1 + sum(self.least_size(each, depth + 1) for each in members)
        return self._known[place]

    def _size_of_other(self, value: Any) -> int:
        kind = type(value)
        if kind is time or kind is timedelta:
            return 1
        if kind is bytearray or kind is memoryview:
            self.found_view |= kind is memoryview
            return memoryview(value).nbytes or 1
        name = kind.__name__
        if arrays.is_numpy(value):
            if arrays.is_plain(value):
                return int(value.nbytes) or 1
            name += f" with dtype {value.dtype}"
        raise TypeError(
            f"cannot store a value of type {name}: convert it to a built-in type, "
            "or open the store with a serializer, such as serializer=pickle"
        )


def _with_views_copied(value: Any) -> Any:
    """msgpack takes a memoryview, but fails on one with gaps, such as `view[::2]`."""
    kind = type(value)
    if kind is dict:
        return dict(map(_with_views_copied, value.items()))
    if kind in CONTAINERS or kind is frozenset:
        return kind(map(_with_views_copied, value))
    return value.tobytes() if kind is memoryview else value


def _encode_builtin(value: Any) -> bytes:
    kind = type(value)
    if kind is bytes or kind is bytearray:
        return _entry(BYTES, value)
    if kind is str:
        return _entry(TEXT, value.encode("utf-8", "surrogatepass"))
    if arrays.is_numpy(value):
        return _entry(ARRAY, *arrays.pack(value))
    try:
        return _entry(PACKED, pack_plain(value))
    except (TypeError, OverflowError):
        return _entry(EXTENDED, pack_extended(value))


@twin
def decode_value(entry: Buffer, serializer: Serializer | None) -> Any:
    """The inverse of `encode_value`. Each call builds a new object."""
    start = value_start(entry)
    tag = entry[start : start + 1]
    if tag == BYTES:
        return bytes(entry[start + 1 :])
    try:
        return _decode(bytes(tag), memoryview(entry)[start + 1 :], serializer)
    except (ValueError, TypeError, IndexError, ArithmeticError) as error:
        raise CorruptionError("malformed value") from error


@used_by_twins
def buffer_of(entry: Buffer) -> memoryview:
    """The `bytes` value in `entry`, as a read-only view of it."""
    start = value_start(entry)
    if entry[start : start + 1] != BYTES:
        raise TypeError("get_buffer reads only a value of type bytes: for any other, use get")
    return memoryview(entry).toreadonly()[start + 1 :]


def array_of(entry: Buffer, serializer: Serializer | None) -> Any:
    """The NumPy value in `entry`, as a read-only and aligned array. No copy where it is aligned."""
    start = value_start(entry)
    if entry[start : start + 1] == ARRAY:
        try:
            return arrays.view(memoryview(entry).toreadonly()[start + 1 :])
        except (ValueError, TypeError, IndexError, ArithmeticError) as error:
            raise CorruptionError("malformed value") from error
    if entry[start : start + 1] == SERIALIZED and arrays.is_numpy(
        value := decode_value(entry, serializer)
    ):
        return arrays.read_only(value)
    raise TypeError("get_array reads only a NumPy value: for any other, use get")


def _decode(tag: bytes, payload: memoryview, serializer: Serializer | None) -> Any:
    if tag == TEXT:
        return str(payload, "utf-8", "surrogatepass")
    if tag == PACKED:
        return unpack_plain(payload)
    if tag == EXTENDED:
        return unpack_extended(payload)
    if tag == ARRAY:
        return arrays.unpack(payload)
    if tag == SERIALIZED:
        return _deserialize(bytes(payload), serializer)
    if tag == SERIALIZED_TEXT:
        return _deserialize(str(payload, "utf-8", "surrogatepass"), serializer)
    raise ValueError(f"unknown tag {tag!r}")


def _deserialize(payload: bytes | str, serializer: Serializer | None) -> Any:
    if serializer is None:
        raise SerializerError(
            "this value was written with a serializer: open the store with the same one to read it"
        )
    try:
        return serializer.loads(payload)
    except Exception as error:
        raise SerializerError(f"the serializer cannot read this value: {error!r}") from error
