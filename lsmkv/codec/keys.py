"""Keys as bytes that sort as the keys do, so that the engine only ever compares bytes.

Each key starts with a tag for its type, and the tags rise: bytes < str < int < tuple. The gaps
between them are room for later types.
"""

import operator
from contextlib import suppress
from typing import Any, TypeAlias

from lsmkv._twins import twin
from lsmkv.errors import CorruptionError

Key: TypeAlias = bytes | str | int | tuple[Any, ...]

MAX_KEY_BYTES = 1 << 20
MAX_DEPTH = 100

BYTES, STR, ZERO, TUPLE = 0x10, 0x20, 0x40, 0x60
# An int's tag is ZERO plus or minus its size in bytes. From LONG bytes up, the size follows.
LONG = 9

# Inside a tuple, END closes a string or a tuple. It sorts below every tag, so "a" < "ab".
END = b"\x00"
ESCAPED_END = b"\x00\xff"

# Every encoded key lies strictly between these, so "no bound" needs no special case.
BEFORE_ALL = b""
AFTER_ALL = b"\xff"

_ADVICE = {
    "bool": "use int(key)",
    "float": "scale it to an int, such as round(seconds * 1_000_000)",
    "NoneType": 'use an empty key, such as () or ""',
    "list": "use tuple(key)",
    "bytearray": "use bytes(key)",
    "memoryview": "use bytes(key)",
    "datetime": "use key.isoformat(), in UTC",
    "date": "use key.isoformat()",
    "UUID": "use key.bytes",
}


@twin
def encode_key(key: Key) -> bytes:
    """Encode a key, in time linear in its size.

    >>> encode_key("b") < encode_key(-1) < encode_key(2) < encode_key(("a", 1))
    True
    """
    # A string that is the whole key ends where the key does, so it needs no END and no escapes.
    if isinstance(key, bytes):
        encoded = b"\x10" + key
    elif isinstance(key, str):
        encoded = b"\x20" + _utf8(key)
    else:
        out = bytearray()
        _encode_element(key, out, depth=1)
        encoded = bytes(out[:-1] if isinstance(key, tuple) else out)
    if len(encoded) > MAX_KEY_BYTES:
        raise _too_long()
    return encoded


def _encode_element(element: object, out: bytearray, depth: int) -> None:
    if len(out) > MAX_KEY_BYTES:
        raise _too_long()
    if isinstance(element, bytes):
        out += b"\x10" + bytes.replace(element, END, ESCAPED_END) + END
    elif isinstance(element, str):
        out += b"\x20" + _utf8(element).replace(END, ESCAPED_END) + END
    elif isinstance(element, tuple):
        if depth > MAX_DEPTH:
            raise ValueError(f"a key can nest at most {MAX_DEPTH} deep")
        out.append(TUPLE)
        for inner in element:
            _encode_element(inner, out, depth + 1)
        out += END
    else:
        out += _encode_int(_as_int(element))


def _utf8(text: str) -> bytes:
    # UTF-8 sorts by code point, as str does. Lone surrogates occur in file names, so they pass.
    return str.encode(text, "utf-8", "surrogatepass")


def _as_int(element: Any) -> int:
    if type(element) is int:
        return element
    name = type(element).__name__
    if name not in ("bool", "bool_"):  # NumPy's bools too
        with suppress(TypeError):
            return operator.index(element)
    kind = name.rstrip("_0123456789")  # NumPy's float32 needs the advice for a float
    advice = _ADVICE.get(kind, "encode it as one of those, such as str(key)")
    raise TypeError(f"a key is bytes, str, int or a tuple of these, not {name}: {advice}")


def _encode_int(number: int) -> bytes:
    """Longer numbers lie further from ZERO. Negative ones are inverted, so they sort backwards."""
    size = (number.bit_length() + 7) // 8
    body = abs(number).to_bytes(size)
    if size >= LONG:
        body = size.to_bytes(4) + body
    if number < 0:
        return bytes([ZERO - min(size, LONG)]) + _invert(body)
    return bytes([ZERO + min(size, LONG)]) + body


def _invert(data: bytes) -> bytes:
    return data.translate(_INVERTED)


_INVERTED = bytes(reversed(range(256)))


def _too_long() -> ValueError:
    return ValueError("a key can take at most 1 MiB when encoded")


@twin
def decode_key(data: bytes) -> Key:
    """The inverse of `encode_key`."""
    try:
        if data[0] == BYTES:
            return data[1:]
        if data[0] == STR:
            return data[1:].decode("utf-8", "surrogatepass")
        closed = data + END if data[0] == TUPLE else data
        key, end = _decode_element(closed, 0, depth=1)
    except (IndexError, ValueError) as error:
        raise CorruptionError("malformed key") from error
    if end != len(closed):
        raise CorruptionError("malformed key")
    return key


def _decode_element(data: bytes, at: int, depth: int) -> tuple[Key, int]:
    """The element that starts at `at`, and where the next one starts."""
    tag, at = data[at], at + 1
    if tag in (BYTES, STR):
        end = data.index(END, at)
        while data.startswith(ESCAPED_END, end):
            end = data.index(END, end + 2)
        string = data[at:end].replace(ESCAPED_END, END)
        return string if tag == BYTES else string.decode("utf-8", "surrogatepass"), end + 1
    if tag == TUPLE and depth <= MAX_DEPTH:
        elements = []
        while data[at] != END[0]:
            element, at = _decode_element(data, at, depth + 1)
            elements.append(element)
        return tuple(elements), at + 1
    if abs(tag - ZERO) <= LONG:
        return _decode_int(data, at, tag)
    raise ValueError(f"unknown tag {tag}")


def _decode_int(data: bytes, at: int, tag: int) -> tuple[int, int]:
    def read(start: int, size: int) -> int:
        piece = data[start : start + size]
        return int.from_bytes(_invert(piece) if tag < ZERO else piece)

    size = abs(tag - ZERO)
    if size == LONG:
        size, at = read(at, 4), at + 4
    return (-read(at, size) if tag < ZERO else read(at, size)), at + size


@twin
def key_range(start: Key | None, stop: Key | None, prefix: Key | None) -> tuple[bytes, bytes]:
    """The encoded bounds `low <= key < high` that all three conditions allow."""
    low = BEFORE_ALL if start is None else encode_key(start)
    high = AFTER_ALL if stop is None else encode_key(stop)
    if prefix is None:
        return low, high
    first = encode_key(prefix)
    if isinstance(prefix, tuple):
        beyond = first + AFTER_ALL  # a further element starts with a tag, and tags are lower
    elif isinstance(prefix, bytes | str):
        stem = first.rstrip(b"\xff")
        beyond = stem[:-1] + bytes([stem[-1] + 1])
    else:
        raise TypeError("a prefix is bytes, str or a tuple: for ints, use start and stop")
    return max(low, first), min(high, beyond)


def just_after(key: bytes) -> bytes:
    """The lowest bound that is above the encoded `key`."""
    return key + b"\x00"
