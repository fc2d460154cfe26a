"""Arbitrary keys and values, rich in the edges of their encodings."""

import math
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

from hypothesis import strategies as st

ints = st.integers() | st.builds(
    lambda size, step, sign: sign * (2**size + step),
    st.sampled_from([7, 8, 16, 32, 56, 63, 64, 72, 200]),
    st.integers(-1, 1),
    st.sampled_from([-1, 1]),
)
texts = st.text(st.characters(), max_size=8) | st.text("\x00a\xff\ud800\udc00\uffff", max_size=4)
blobs = st.binary(max_size=12) | st.lists(st.sampled_from(b"\x00\x01\xff"), max_size=4).map(bytes)


def tuples_of(members):
    return st.lists(members, max_size=4).map(tuple)


# Floats that lie next to ints, and on both sides of where floats stop having fractions.
floats = st.floats(allow_nan=False) | st.one_of(
    st.integers(-12, 12).map(lambda quarters: quarters / 4),
    st.builds(math.nextafter, ints.map(float), st.sampled_from([-math.inf, math.inf])),
    st.builds(lambda whole, part: whole + part, ints, st.sampled_from([0.0, 0.5])),
)
numbers = st.integers(-3, 3) | ints | floats | st.booleans()

offsets = st.integers(-86399, 86399).map(lambda seconds: timezone(timedelta(seconds=seconds)))
zones = st.sampled_from([UTC, ZoneInfo("Europe/Berlin"), ZoneInfo("America/St_Johns")]) | offsets
moments = st.datetimes() | st.datetimes(datetime(1, 1, 2), datetime(9999, 12, 30), timezones=zones)
keys = st.recursive(
    st.one_of(ints, texts, blobs, numbers, st.one_of(st.none(), st.dates(), moments, st.uuids())),
    tuples_of,
    max_leaves=6,
)

scalars = st.one_of(
    st.none(),
    st.booleans(),
    ints,
    texts,
    blobs,
    st.floats(),
    st.dates(),
    st.datetimes(timezones=st.none() | zones),
    st.times(timezones=st.none() | zones),
    st.timedeltas(),
    st.decimals(),
    st.uuids(),
)
# A NaN hashes by its address, so two equal sets that hold one would be listed in different orders.
hashables = st.recursive(
    scalars.filter(lambda v: "nan" not in repr(v).lower()), tuples_of, max_leaves=3
)
values = st.recursive(
    scalars | st.sets(hashables, max_size=3) | st.frozensets(hashables, max_size=3),
    lambda inner: (
        st.lists(inner, max_size=4)
        | tuples_of(inner)
        | st.dictionaries(hashables, inner, max_size=3)
    ),
    max_leaves=8,
)
