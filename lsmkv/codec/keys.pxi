# Twins of keys.py and scalars.py for the common keys. Subclasses, long ints, infinities, escapes,
# zones other than UTC and every error go to the plain version.

from libc.math cimport fabs, floor

from datetime import UTC
from uuid import UUID

# Not Cython's own declarations: those look the types up by name, and may find fakes (see dates.py).
cdef extern from "datetime.h":
    """
    static int import_dates(void) { PyDateTime_IMPORT; return PyDateTimeAPI ? 0 : -1; }
    """
    int import_dates() except -1
    bint PyDate_CheckExact(value)
    bint PyDateTime_CheckExact(value)
    object PyDate_FromDate(int year, int month, int day)
    object PyDateTime_FromDateAndTime(int year, int month, int day, int, int, int, int)
    object PyDelta_FromDSU(int days, int seconds, int microseconds)
    PyObject* PyDateTime_DATE_GET_TZINFO(moment)
    int PyDateTime_DELTA_GET_DAYS(span)
    int PyDateTime_DELTA_GET_SECONDS(span)
    int PyDateTime_DELTA_GET_MICROSECONDS(span)

import_dates()
cdef object utc = UTC, uuid_type = UUID
cdef object first_day = PyDate_FromDate(1, 1, 1)
cdef object first_moment = PyDateTime_FromDateAndTime(1, 1, 1, 0, 0, 0, 0)
cdef object first_instant = first_moment.replace(tzinfo=utc)
cdef object UNCOMMON = object()  # stands for a key that is left to the plain version

cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object text)
    void* PyUnicode_DATA(object text)
    Py_ssize_t PyUnicode_GET_LENGTH(object text)

cdef enum:
    KEY_NONE = 0x08
    KEY_BYTES = 0x10
    KEY_STR = 0x20
    KEY_ZERO = 0x40
    KEY_LONG = 9
    KEY_DATE = 0x50
    KEY_NAIVE_DATETIME = 0x51
    KEY_AWARE_DATETIME = 0x52
    KEY_UUID = 0x58
    KEY_TUPLE = 0x60
    KEY_GOES_ON = 0xFF  # an escape after a string's end, and a fraction after an int
    LONGEST_SCALAR_BYTES = 18
    LAST_DAY = 3652059
    MAX_KEY_BYTES = 1 << 20
    MAX_DEPTH = 100
    SHORT_KEY_BYTES = 256


cdef inline Slice ascii_of(text) noexcept:
    return slice_at(<const uint8_t*>PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text))


cdef inline str text_of(Slice utf8):
    return PyUnicode_DecodeUTF8(<const char*>utf8.data, utf8.size, "surrogatepass")


cdef inline uint8_t* put_string(uint8_t tag, Slice string, uint8_t* out, uint8_t* end) noexcept:
    cdef bint has_end = memchr(string.data, 0, string.size) != NULL
    cdef size_t i
    if (string.size << has_end) + 2 > <size_t>(end - out):
        return NULL
    out[0] = tag
    if has_end:
        for i in range(string.size):  # each END is escaped
            out[1], out[2] = string.data[i], 0xFF
            out += 1 if string.data[i] else 2
    else:
        memcpy(out + 1, string.data, string.size)
        out += string.size
    out[1] = 0
    return out + 2


cdef inline uint8_t* put_word(uint8_t tag, uint64_t word, int size, uint8_t* out) noexcept:
    """A tag, and the last `size` bytes of `word`, big-endian."""
    cdef int i
    out[0] = tag
    for i in range(size):
        out[size - i] = <uint8_t>(word >> (8 * i))
    return out + size + 1


cdef inline uint8_t* put_int(int64_t number, uint8_t* out) noexcept:
    cdef uint64_t magnitude = -<uint64_t>number if number < 0 else <uint64_t>number
    cdef int size = 0
    while size < 8 and magnitude >> (8 * size):
        size += 1
    if number < 0:
        return put_word(KEY_ZERO - size, ~magnitude, size, out)
    return put_word(KEY_ZERO + size, magnitude, size, out)


cdef uint8_t* put_float(double number, uint8_t* out) noexcept:
    cdef uint64_t word
    if not fabs(number) < 9e18:  # NaN fails too
        return NULL
    out = put_int(<int64_t>floor(number), out)
    if floor(number) == number:
        return out
    memcpy(&word, &number, 8)
    return put_word(KEY_GOES_ON, ~word if number < 0 else word, 8, out)


cdef uint8_t* put_datetime(uint8_t tag, since, uint8_t* out) noexcept:
    cdef uint64_t seconds = PyDateTime_DELTA_GET_DAYS(since) * 86400ULL + PyDateTime_DELTA_GET_SECONDS(since)
    return put_word(tag, seconds * 1000000 + PyDateTime_DELTA_GET_MICROSECONDS(since), 8, out)


cdef uint8_t* put_scalar(element, uint8_t* out) except? NULL:
    if type(element) is float:
        return put_float(element, out)
    if element is None:
        return put_word(KEY_NONE, 0, 0, out)
    if type(element) is bool:
        return put_int(element is True, out)
    if PyDateTime_CheckExact(element):
        if <object>PyDateTime_DATE_GET_TZINFO(element) is None:
            return put_datetime(KEY_NAIVE_DATETIME, element - first_moment, out)
        if <object>PyDateTime_DATE_GET_TZINFO(element) is utc:
            return put_datetime(KEY_AWARE_DATETIME, element - first_instant, out)
    elif PyDate_CheckExact(element):
        return put_word(KEY_DATE, element.toordinal(), 4, out)
    elif type(element) is uuid_type:
        body = int.to_bytes(element.int, 16)
        out[0] = KEY_UUID
        memcpy(out + 1, slice_of(body).data, 16)
        return out + 17
    return NULL


cdef uint8_t* put_element(element, uint8_t* out, uint8_t* end, int depth) except? NULL:
    """Encode at `out` and return the new end, or NULL to leave the key to the plain version."""
    cdef int overflow = 0
    cdef int64_t number
    if end - out < LONGEST_SCALAR_BYTES:
        return NULL
    if type(element) is int:
        number = PyLong_AsLongLongAndOverflow(element, &overflow)
        return NULL if overflow else put_int(number, out)
    if type(element) is str:
        if PyUnicode_IS_COMPACT_ASCII(element):
            return put_string(KEY_STR, ascii_of(element), out, end)
        utf8 = (<str>element).encode("utf-8", "surrogatepass")
        return put_string(KEY_STR, slice_of(utf8), out, end)
    if type(element) is bytes:
        return put_string(KEY_BYTES, slice_of(<bytes>element), out, end)
    if type(element) is not tuple:
        return put_scalar(element, out)
    if depth > MAX_DEPTH:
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


cdef inline uint64_t big_endian(const uint8_t* body, size_t size, bint inverted) noexcept nogil:
    cdef uint64_t word = 0
    cdef size_t i
    for i in range(size):
        word = word << 8 | (body[i] ^ 0xFF if inverted else body[i])
    return word


cdef size_t end_of_leaf(Slice data, size_t at) noexcept nogil:
    """`_leaf_end`, or 0 if the key is malformed. `at` must lie inside `data`."""
    cdef uint8_t tag = data.data[at]
    cdef size_t size = KEY_ZERO - tag if tag < KEY_ZERO else tag - KEY_ZERO
    cdef const uint8_t* found
    at += 1
    if tag == KEY_BYTES or tag == KEY_STR:
        while True:
            found = <const uint8_t*>memchr(data.data + at, 0, data.size - at)
            if found == NULL:
                return 0
            at = found - data.data + 1
            if at == data.size or data.data[at] != KEY_GOES_ON:
                return at
    if size <= KEY_LONG:
        if size == KEY_LONG and at + 4 <= data.size:
            size = 4 + big_endian(data.data + at, 4, tag < KEY_ZERO)
        at += size
        if at < data.size and data.data[at] == KEY_GOES_ON:
            at += 9
    elif tag == KEY_DATE:
        at += 4
    elif tag == KEY_NAIVE_DATETIME or tag == KEY_AWARE_DATETIME:
        at += 8
    elif tag == KEY_UUID:
        at += 16
    elif tag != KEY_NONE and size != KEY_LONG + 1:
        return 0
    return at if at <= data.size else 0


cdef size_t end_of_element(Slice data, size_t at) noexcept nogil:
    """`element_end`, or 0 if the key is malformed."""
    cdef size_t open_tuples = 0
    while at < data.size:
        if data.data[at] == KEY_TUPLE:
            open_tuples, at = open_tuples + 1, at + 1
        elif data.data[at] == 0 and open_tuples:
            open_tuples, at = open_tuples - 1, at + 1
        else:
            at = end_of_leaf(data, at)
        if at == 0 or not open_tuples:
            return at
    return 0


cdef object scalar_from(Slice data):
    """Decode one whole scalar that is no int, or return UNCOMMON."""
    cdef uint8_t tag = data.data[0]
    cdef uint8_t[LONGEST_SCALAR_BYTES] again
    cdef uint64_t word
    cdef double number
    if tag == KEY_NONE:
        return None
    if tag == KEY_UUID:
        return uuid_type(bytes=bytes_of(slice_at(data.data + 1, 16)))
    if tag == KEY_DATE:
        word = big_endian(data.data + 1, 4, False)
        return first_day.fromordinal(word) if 1 <= word <= LAST_DAY else UNCOMMON
    if data.size < 9:
        return UNCOMMON
    word = big_endian(data.data + data.size - 8, 8, tag < KEY_ZERO)
    if tag == KEY_NAIVE_DATETIME or tag == KEY_AWARE_DATETIME:
        if word // 86400000000ULL >= LAST_DAY:
            return UNCOMMON
        since = PyDelta_FromDSU(word // 86400000000ULL, word // 1000000 % 86400, word % 1000000)
        return (first_moment if tag == KEY_NAIVE_DATETIME else first_instant) + since
    memcpy(&number, &word, 8)
    if floor(number) == number or put_float(number, again) != &again[0] + data.size:
        return UNCOMMON
    return UNCOMMON if memcmp(again, data.data, data.size) else number


cdef object take_leaf(Slice* rest):
    """Decode the string or scalar that `rest` starts with and step past it, or return UNCOMMON."""
    cdef uint8_t tag = rest.data[0]
    cdef const uint8_t* body = rest.data + 1
    cdef const uint8_t* end
    cdef size_t size
    if tag == KEY_BYTES or tag == KEY_STR:
        end = <const uint8_t*>memchr(body, 0, rest.size - 1)
        if end == NULL:
            return UNCOMMON
        size = end - body  # an escape leaves 0xFF as the next tag, which is refused below
        rest[0] = slice_at(end + 1, rest.size - size - 2)
        return bytes_of(slice_at(body, size)) if tag == KEY_BYTES else text_of(slice_at(body, size))
    size = KEY_ZERO - tag if tag < KEY_ZERO else tag - KEY_ZERO
    if size <= 8 and size < rest.size and (size + 1 == rest.size or body[size] != KEY_GOES_ON):
        rest[0] = slice_at(body + size, rest.size - size - 1)
        magnitude = <object>big_endian(body, size, tag < KEY_ZERO)
        return -magnitude if tag < KEY_ZERO else magnitude
    size = end_of_leaf(rest[0], 0)
    if size == 0 or size > LONGEST_SCALAR_BYTES:
        return UNCOMMON
    rest[0] = slice_at(rest.data + size, rest.size - size)
    return scalar_from(slice_at(body - 1, size))


cdef object common_key(Slice data):
    """Decode a str, a scalar or a flat tuple, or return UNCOMMON."""
    cdef Slice rest = slice_at(data.data + 1, data.size - 1)
    if data.data[0] == KEY_STR:
        return text_of(rest)
    if data.data[0] != KEY_TUPLE:
        key = take_leaf(&data)
        return key if data.size == 0 else UNCOMMON
    cdef list elements = []
    while rest.size:
        element = take_leaf(&rest)
        if element is UNCOMMON:
            return UNCOMMON
        elements.append(element)
    return tuple(elements)


cdef inline object key_from(Slice data):
    if data.size and data.data[0] == KEY_BYTES:
        return bytes_of(slice_at(data.data + 1, data.size - 1))
    try:
        key = common_key(data) if data.size else UNCOMMON
    except UnicodeDecodeError:
        key = UNCOMMON
    return PLAIN["decode_key"](bytes_of(data)) if key is UNCOMMON else key


def decode_key(bytes data not None):
    return key_from(slice_of(data))


cpdef tuple key_range(start, stop, prefix):
    if prefix is not None:
        return PLAIN["key_range"](start, stop, prefix)
    return b"" if start is None else encode_key(start), b"\xff" if stop is None else encode_key(stop)
