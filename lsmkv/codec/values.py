"""Values as entries: bytes and text as they are, other built-in types through msgpack."""

from datetime import date, datetime
from decimal import Decimal
from functools import partial
from typing import Any, Protocol
from uuid import UUID

import msgpack

from lsmkv._twins import twin
from lsmkv.codec.entries import DEADLINE, EXPIRING
from lsmkv.codec.keys import MAX_DEPTH
from lsmkv.errors import CorruptionError, SerializerError

MAX_VALUE_BYTES = 1 << 30

BYTES = b"\x10"
TEXT = b"\x11"
PACKED = b"\x12"  # only types that msgpack knows, so it is read with no call back into Python
EXTENDED = b"\x13"  # msgpack with the extension types below
SERIALIZED = b"\x14"

# A tuple or a set is an array that starts with a mark. The others hold their value themselves.
TUPLE, SET, LONG_INT, DATETIME, DATE, DECIMAL, UNIQUE_ID = range(1, 8)
TUPLE_MARK, SET_MARK = msgpack.ExtType(TUPLE, b""), msgpack.ExtType(SET, b"")

SCALARS = {type(None), bool, float, datetime, date, Decimal, UUID}
CONTAINERS = {list, tuple, set, dict}


class Serializer(Protocol):
    """Such as the `pickle` module."""

    def dumps(self, value: Any, /) -> bytes: ...

    def loads(self, data: bytes, /) -> Any: ...


@twin
def encode_value(value: Any, serializer: Serializer | None) -> bytes:
    """The entry for `value`, in time linear in its size."""
    try:
        _check_size(_least_size(value, depth=1, known={}))
    except TypeError:
        if serializer is None:
            raise
    else:
        return _entry(*_encode_builtin(value))
    payload = serializer.dumps(value)
    if not isinstance(payload, bytes):
        raise TypeError(f"the serializer's dumps must return bytes, not {type(payload).__name__}")
    return _entry(SERIALIZED, payload)


def _entry(tag: bytes, payload: bytes) -> bytes:
    _check_size(len(payload))
    return tag + payload


def _check_size(size: int) -> None:
    if size > MAX_VALUE_BYTES:
        raise ValueError("a value can take at most 1 GiB when encoded")


def _least_size(value: Any, depth: int, known: dict[tuple[int, int], int]) -> int:
    """A lower bound on the encoded size. Refuses whatever would come back as another type.

    `known` measures a shared container once: a list that holds another twice, at each of 50
    depths, is small in memory and astronomical when encoded.
    """
    kind = type(value)
    if kind is str or kind is bytes:
        return len(value) or 1
    if kind is int:
        return int(value.bit_length()) // 8 or 1
    if kind in SCALARS:
        return 1
    if kind not in CONTAINERS:
        raise TypeError(
            f"cannot store a value of type {kind.__name__}: convert it to a built-in type, "
            "or open the store with a serializer, such as serializer=pickle"
        )
    if depth > MAX_DEPTH:
        raise ValueError(f"a value can nest at most {MAX_DEPTH} deep, and cannot hold itself")
    place = id(value), depth
    if place not in known:
        members = [*value, *value.values()] if kind is dict else value
        known[place] = 1 + sum(_least_size(member, depth + 1, known) for member in members)
    return known[place]


def _encode_builtin(value: Any) -> tuple[bytes, bytes]:
    if type(value) is bytes:
        return BYTES, value
    if type(value) is str:
        return TEXT, value.encode("utf-8", "surrogatepass")
    try:
        return PACKED, msgpack.packb(value, strict_types=True, unicode_errors="surrogatepass")
    except (TypeError, OverflowError):
        return EXTENDED, _pack_extended(value)


def _pack_extended(value: Any) -> bytes:
    return msgpack.packb(value, default=_extend, strict_types=True, unicode_errors="surrogatepass")


def _extend(value: Any) -> Any:
    """What msgpack should write in place of a value that it does not know."""
    match value:
        case tuple():
            return [TUPLE_MARK, *value]
        case set():  # sorted, so that equal sets are equal bytes in every process
            return [SET_MARK, *sorted(value, key=_pack_extended)]
        case int():
            size = value.bit_length() // 8 + 1
            return msgpack.ExtType(LONG_INT, value.to_bytes(size, signed=True))
        case datetime():
            return msgpack.ExtType(DATETIME, bytes([value.fold]) + value.isoformat().encode())
        case date():
            return msgpack.ExtType(DATE, value.isoformat().encode())
        case Decimal():
            return msgpack.ExtType(DECIMAL, str(value).encode())
        case _:
            return msgpack.ExtType(UNIQUE_ID, value.bytes)


@twin
def decode_value(entry: bytes, serializer: Serializer | None) -> Any:
    """The inverse of `encode_value`. Each call builds a new object."""
    start = DEADLINE.size if entry[:1] == EXPIRING else 0
    tag, payload = entry[start : start + 1], entry[start + 1 :]
    if tag == BYTES:
        return payload
    if tag == SERIALIZED:
        return _deserialize(payload, serializer)
    try:
        return _decode_builtin(tag, payload)
    except (ValueError, TypeError, IndexError, ArithmeticError) as error:
        raise CorruptionError("malformed value") from error


def _deserialize(payload: bytes, serializer: Serializer | None) -> Any:
    if serializer is None:
        raise SerializerError(
            "this value was written with a serializer: open the store with the same one to read it"
        )
    try:
        return serializer.loads(payload)
    except Exception as error:
        raise SerializerError(f"the serializer cannot read this value: {error!r}") from error


def _decode_builtin(tag: bytes, payload: bytes) -> Any:
    if tag == TEXT:
        return payload.decode("utf-8", "surrogatepass")
    if tag == PACKED:
        return _unpack(payload, ext_hook=_refuse_extension, max_ext_len=0)
    if tag != EXTENDED:
        raise ValueError(f"unknown tag {tag!r}")
    marks: list[Any] = []  # those that were read, and have not been found at the start of an array
    value = _unpack(
        payload,
        ext_hook=partial(_restore_scalar, marks),
        list_hook=partial(_restore_container, marks),
        timestamp=3,  # msgpack's own extension is never written. It would pass by the hook.
    )
    if marks:
        raise ValueError("a mark is out of place")
    return value


def _unpack(payload: bytes, **options: Any) -> Any:
    return msgpack.unpackb(payload, strict_map_key=False, unicode_errors="surrogatepass", **options)


def _refuse_extension(code: int, data: bytes) -> Any:
    raise ValueError(f"unexpected extension type {code}")


def _restore_container(marks: list[Any], members: list[Any]) -> Any:
    if members and (members[0] is TUPLE_MARK or members[0] is SET_MARK):
        marks.pop()
        return tuple(members[1:]) if members[0] is TUPLE_MARK else set(members[1:])
    return members


def _restore_scalar(marks: list[Any], code: int, data: bytes) -> Any:
    if code in (TUPLE, SET):
        marks.append(code)
        return TUPLE_MARK if code == TUPLE else SET_MARK
    if code == LONG_INT:
        return int.from_bytes(data, signed=True)
    if code == DATETIME:
        return datetime.fromisoformat(data[1:].decode()).replace(fold=data[0])
    if code == DATE:
        return date.fromisoformat(data.decode())
    if code == DECIMAL:
        return Decimal(data.decode())
    if code == UNIQUE_ID:
        return UUID(bytes=data)
    raise ValueError(f"unknown extension type {code}")
