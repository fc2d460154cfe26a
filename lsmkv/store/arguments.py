"""Arguments that a store, a batch and a namespace all take."""

from collections.abc import Iterable, Mapping
from typing import Any

from lsmkv.codec.keys import Key

Pairs = Mapping[Any, Any] | Iterable[tuple[Any, Any]]


def pairs_of(pairs: Pairs) -> Iterable[tuple[Any, Any]]:
    """The pairs of whatever `dict` would accept."""
    if isinstance(pairs, Mapping):
        return pairs.items()
    source: Any = pairs
    return ((key, source[key]) for key in source.keys()) if hasattr(source, "keys") else source  # noqa: SIM118


def check_has_bound(start: Key, stop: Key, prefix: Key) -> None:
    if start is None and stop is None and prefix is None:
        raise ValueError("delete_range needs a start, a stop or a prefix: to delete all, use clear")
