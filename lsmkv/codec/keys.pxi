# Twins of keys.py for the common keys. Subclasses, long ints, escapes and every error go to the
# plain version.

cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object text)
    void* PyUnicode_DATA(object text)
    Py_ssize_t PyUnicode_GET_LENGTH(object text)

cdef enum:
    KEY_BYTES = 0x10
    KEY_STR = 0x20
    KEY_ZERO = 0x40
    KEY_TUPLE = 0x60
    MAX_KEY_BYTES = 1 << 20
    MAX_DEPTH = 100
    SHORT_KEY_BYTES = 256


cdef inline Slice ascii_of(text) noexcept:
    return slice_at(<const uint8_t*>PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text))


cdef inline str text_of(Slice utf8):
    return PyUnicode_DecodeUTF8(<const char*>utf8.data, utf8.size, "surrogatepass")


cdef inline uint8_t* put_string(uint8_t tag, Slice string, uint8_t* out, uint8_t* end) noexcept:
    if string.size + 2 > <size_t>(end - out) or memchr(string.data, 0, string.size):
        return NULL
    out[0] = tag
    memcpy(out + 1, string.data, string.size)
    out[string.size + 1] = 0
    return out + string.size + 2


cdef uint8_t* put_element(element, uint8_t* out, uint8_t* end, int depth) except? NULL:
    """Encode at `out` and return the new end, or NULL to leave the key to the plain version."""
    cdef int overflow = 0, size = 0, i
    cdef int64_t number
    cdef uint64_t magnitude
    if end - out < 10:
        return NULL
    if type(element) is int:
        number = PyLong_AsLongLongAndOverflow(element, &overflow)
        if overflow:
            return NULL
        magnitude = -<uint64_t>number if number < 0 else <uint64_t>number
        while size < 8 and magnitude >> (8 * size):
            size += 1
        out[0] = KEY_ZERO - size if number < 0 else KEY_ZERO + size
        if number < 0:
            magnitude = ~magnitude
        for i in range(size):
            out[size - i] = <uint8_t>(magnitude >> (8 * i))
        return out + size + 1
    if type(element) is str:
        if PyUnicode_IS_COMPACT_ASCII(element):
            return put_string(KEY_STR, ascii_of(element), out, end)
        utf8 = (<str>element).encode("utf-8", "surrogatepass")
        return put_string(KEY_STR, slice_of(utf8), out, end)
    if type(element) is bytes:
        return put_string(KEY_BYTES, slice_of(<bytes>element), out, end)
    if type(element) is not tuple or depth > MAX_DEPTH:
        return NULL
    out[0] = KEY_TUPLE
    out += 1
    for inner in <tuple>element:
        out = put_element(inner, out, end, depth + 1)
        if out == NULL or out == end:
            return NULL
    out[0] = 0
    return out + 1


cpdef bytes encode_key(key):
    cdef uint8_t[SHORT_KEY_BYTES] short
    cdef uint8_t* end
    if type(key) is bytes:
        if PyBytes_GET_SIZE(key) < MAX_KEY_BYTES:
            return tagged(KEY_BYTES, slice_of(<bytes>key))
    elif type(key) is str:
        if PyUnicode_GET_LENGTH(key) < MAX_KEY_BYTES // 4:
            if PyUnicode_IS_COMPACT_ASCII(key):
                return tagged(KEY_STR, ascii_of(key))
            utf8 = (<str>key).encode("utf-8", "surrogatepass")
            return tagged(KEY_STR, slice_of(utf8))
    else:
        end = put_element(key, short, &short[0] + SHORT_KEY_BYTES, 1)
        if end != NULL:
            return bytes_of(slice_at(short, end - &short[0] - (type(key) is tuple)))
    return PLAIN["encode_key"](key)


cdef object take_scalar(Slice* rest):
    """Decode the string or int that `rest` starts with and step past it, or return None."""
    cdef uint8_t tag = rest.data[0]
    cdef const uint8_t* body = rest.data + 1
    cdef const uint8_t* end
    cdef size_t size, i
    cdef uint64_t magnitude = 0
    if tag == KEY_BYTES or tag == KEY_STR:
        end = <const uint8_t*>memchr(body, 0, rest.size - 1)
        if end == NULL:
            return None
        size = end - body  # an escape leaves 0xFF as the next tag, which is refused below
        rest[0] = slice_at(end + 1, rest.size - size - 2)
        return bytes_of(slice_at(body, size)) if tag == KEY_BYTES else text_of(slice_at(body, size))
    size = KEY_ZERO - tag if tag < KEY_ZERO else tag - KEY_ZERO
    if size > 8 or size >= rest.size:
        return None
    for i in range(size):
        magnitude = magnitude << 8 | (body[i] ^ 0xFF if tag < KEY_ZERO else body[i])
    rest[0] = slice_at(body + size, rest.size - size - 1)
    return -<object>magnitude if tag < KEY_ZERO else <object>magnitude


cdef object common_key(Slice data):
    """Decode a str, an int or a flat tuple, or return None."""
    cdef Slice rest = slice_at(data.data + 1, data.size - 1)
    if data.data[0] == KEY_STR:
        return text_of(rest)
    if data.data[0] != KEY_TUPLE:
        key = take_scalar(&data)
        return key if data.size == 0 else None
    cdef list elements = []
    while rest.size:
        element = take_scalar(&rest)
        if element is None:
            return None
        elements.append(element)
    return tuple(elements)


cdef inline object key_from(Slice data):
    if data.size and data.data[0] == KEY_BYTES:
        return bytes_of(slice_at(data.data + 1, data.size - 1))
    try:
        key = common_key(data) if data.size else None
    except UnicodeDecodeError:
        key = None
    return PLAIN["decode_key"](bytes_of(data)) if key is None else key


def decode_key(bytes data not None):
    return key_from(slice_of(data))


cpdef tuple key_range(start, stop, prefix):
    if prefix is not None:
        return PLAIN["key_range"](start, stop, prefix)
    return b"" if start is None else encode_key(start), b"\xff" if stop is None else encode_key(stop)
