"""The iterator that a scan returns."""

import operator
import sys
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, Self

from lsmkv._twins import twin
from lsmkv.codec.spaces import ALL_KEYS, KeySpace
from lsmkv.codec.values import Serializer, decode_value
from lsmkv.engine.status import Status
from lsmkv.errors import ClosedError
from lsmkv.tree.merge import Merger, Row

KEYS, VALUES, PAIRS = 1, 2, 3


def most_rows(limit: int | None) -> int:
    """A caller's `limit`, checked."""
    if limit is None:
        return sys.maxsize
    if not hasattr(limit, "__index__"):
        raise TypeError(f"limit must be an int or None, not {type(limit).__name__}")
    if limit < 0:
        raise ValueError(f"limit must be zero or more, not {limit}")
    return min(operator.index(limit), sys.maxsize)


@twin
class Scan:
    """Decodes the rows of one merger after another.

    It is not a generator. After an error a generator acts as if it had ended, and a caller could
    take that for a whole scan. This raises the same error again.
    """

    def __init__(
        self,
        mergers: Iterator[Merger],
        part: int,
        serializer: Serializer | None,
        status: Status,
        space: KeySpace | None = None,
        limit: int = sys.maxsize,
    ) -> None:
        self._part, self._serializer, self._status = part, serializer, status
        self._space = space or ALL_KEYS
        self._error: BaseException | None = None
        rows: Iterator[Row] = chain.from_iterable(mergers)
        if space is not None:
            rows = filter(lambda row: space.holds(row[0]), rows)
        self._rows: Iterator[Row] = islice(rows, limit)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        self._check()
        try:
            key, entry = next(self._rows)
            if self._part == KEYS:
                return self._space.decode(key)
            value = decode_value(entry, self._serializer)
            return value if self._part == VALUES else (self._space.decode(key), value)
        except StopIteration:
            raise
        except BaseException as error:
            self._error = error
            raise

    def _count(self) -> int:
        """Use up the rows, and decode none."""
        self._check()
        return sum(1 for _ in self._rows)

    def _check(self) -> None:
        if not self._status.can_read:
            self._rows = iter(())  # lets go of the tables
            self._status.check_readable()
        if self._error is not None:
            raise self._error

    def close(self) -> None:
        """Let go of the tables that it sees, so that compaction can free their disk space."""
        self._rows, self._error = iter(()), ClosedError("the scan is closed")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
