"""Arbitrary keys and values, rich in the edges of their encodings."""

from datetime import timedelta, timezone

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


keys = st.recursive(ints | texts | blobs, tuples_of, max_leaves=6)

offsets = st.integers(-86399, 86399).map(lambda seconds: timezone(timedelta(seconds=seconds)))
scalars = st.one_of(
    st.none(),
    st.booleans(),
    ints,
    texts,
    blobs,
    st.floats(),
    st.dates(),
    st.datetimes(timezones=st.none() | offsets),
    st.decimals(),
    st.uuids(),
)
hashables = st.recursive(scalars.filter(lambda v: "sNaN" not in repr(v)), tuples_of, max_leaves=3)
values = st.recursive(
    scalars | st.sets(hashables, max_size=3),
    lambda inner: (
        st.lists(inner, max_size=4)
        | tuples_of(inner)
        | st.dictionaries(hashables, inner, max_size=3)
    ),
    max_leaves=8,
)
