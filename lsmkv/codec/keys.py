"""Keys as bytes that sort as the keys do, so that the engine only ever compares bytes.

Each key starts with a tag for its type, and the tags rise: None < bytes < str < number < date <
datetime < UUID < tuple. Strings and tuples are encoded here, and the rest in scalars.py.
"""

from typing import Any, TypeAlias

from lsmkv._twins import twin
from lsmkv.codec.scalars import Scalar, decode_scalar, encode_scalar, scalar_end
from lsmkv.errors import CorruptionError

Key: TypeAlias = bytes | str | Scalar | tuple[Any, ...]

MAX_KEY_BYTES = 1 << 20
MAX_DEPTH = 100

BYTES, STR, TUPLE = 0x10, 0x20, 0x60

# Inside a tuple, END closes a string or a tuple. It sorts below every tag, so "a" < "ab".
END = b"\x00"
ESCAPED_END = b"\x00\xff"

# Every encoded key lies strictly between these, so "no bound" needs no special case.
BEFORE_ALL = b""
AFTER_ALL = b"\xff"


@twin
def encode_key(key: Key) -> bytes:
    """Encode a key, in time linear in its size.

    >>> encode_key("b") < encode_key(-1) < encode_key(1.5) < encode_key(2) < encode_key(("a", 1))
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
        out += encode_scalar(element)


def _utf8(text: str) -> bytes:
    # UTF-8 sorts by code point, as str does. Lone surrogates occur in file names, so they pass.
    return str.encode(text, "utf-8", "surrogatepass")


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
    except (IndexError, ValueError, OverflowError) as error:
        raise CorruptionError("malformed key") from error
    if end != len(closed):
        raise CorruptionError("malformed key")
    return key


def _decode_element(data: bytes, at: int, depth: int) -> tuple[Key, int]:
    """The element that starts at `at`, and where the next one starts."""
    tag = data[at]
    if tag == TUPLE and depth <= MAX_DEPTH:
        elements, at = [], at + 1
        while data[at] != END[0]:
            element, at = _decode_element(data, at, depth + 1)
            elements.append(element)
        return tuple(elements), at + 1
    end = _leaf_end(data, at)
    if tag not in (BYTES, STR):
        return decode_scalar(data[at:end]), end
    string = data[at + 1 : end - 1].replace(ESCAPED_END, END)
    return string if tag == BYTES else string.decode("utf-8", "surrogatepass"), end


def _leaf_end(data: bytes, at: int) -> int:
    """Where the string or the scalar that starts at `at` ends."""
    if data[at] in (BYTES, STR):
        end = data.index(END, at)
        while data.startswith(ESCAPED_END, end):
            end = data.index(END, end + 2)
        return end + 1
    if (end := scalar_end(data, at)) > len(data):
        raise ValueError("the key is cut short")
    return end


def element_end(data: bytes, at: int) -> int:
    """Where the tuple's element that starts at `at` ends. It decodes nothing."""
    open_tuples = 0
    while True:
        if data[at] == TUPLE:
            open_tuples, at = open_tuples + 1, at + 1
        elif data[at] == END[0] and open_tuples:
            open_tuples, at = open_tuples - 1, at + 1
        else:
            at = _leaf_end(data, at)
        if not open_tuples:
            return at


@twin
def key_range(start: Key, stop: Key, prefix: Key) -> tuple[bytes, bytes]:
    """The encoded bounds `low <= key < high` that all three allow. None is no condition."""
    low = BEFORE_ALL if start is None else encode_key(start)
    high = AFTER_ALL if stop is None else encode_key(stop)
    if prefix is None:
        return low, high
    first = encode_key(prefix)
    return max(low, first), min(high, prefix_end(first, prefix))


def prefix_end(stem: bytes, prefix: Key) -> bytes:
    """The lowest bound above all keys under `prefix`, whose encoding starts them as `stem`."""
    if isinstance(prefix, tuple):
        # A further element starts with a tag, and tags are lower. A longer last element, such as
        # "a\0" for "a" or 1.5 for 1, goes on with this very byte, and so is left out.
        return stem + AFTER_ALL
    if isinstance(prefix, bytes | str):
        stem = stem.rstrip(b"\xff")
        return stem[:-1] + bytes([stem[-1] + 1])
    raise TypeError("a prefix is bytes, str or a tuple: for other keys, use start and stop")


def just_after(key: bytes) -> bytes:
    """The lowest bound that is above the encoded `key`."""
    return key + b"\x00"
