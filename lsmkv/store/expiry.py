"""Turns the `ttl` of a write into a deadline."""

import numbers
import time
from datetime import timedelta
from typing import Any, TypeAlias

from lsmkv.codec.entries import NEVER

TimeToLive: TypeAlias = float | timedelta | None


def deadline_after(ttl: TimeToLive) -> float:
    """The Unix time at which something that is written now expires."""
    if ttl is None:
        return NEVER
    seconds: Any = ttl.total_seconds() if isinstance(ttl, timedelta) else ttl
    # NumPy's timedelta passes for a number, though it may count days or nanoseconds.
    if type(ttl).__name__ in ("bool", "timedelta64") or not isinstance(seconds, numbers.Real):
        raise TypeError(f"ttl must be seconds or a timedelta, not {type(ttl).__name__}")
    if not seconds >= 0:  # type: ignore[operator]  # NaN fails too
        raise ValueError(f"ttl must be zero or more, not {ttl}")
    try:
        return time.time() + float(seconds)
    except OverflowError:
        return NEVER
