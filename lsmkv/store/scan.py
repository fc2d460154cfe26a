"""The iterator that a scan returns."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, Self

from lsmkv._twins import twin
from lsmkv.codec.keys import decode_key
from lsmkv.codec.values import Serializer, decode_value
from lsmkv.engine.status import Status
from lsmkv.tree.merge import Merger

KEYS, VALUES, PAIRS = 1, 2, 3


@twin
class Scan:
    """Decodes the rows of one merger after another.

    It is not a generator. After an error a generator acts as if it had ended, and a caller could
    take that for a whole scan. This raises the same error again.
    """

    def __init__(
        self, mergers: Iterator[Merger], part: int, serializer: Serializer | None, status: Status
    ) -> None:
        self._rows: Iterator[tuple[bytes, bytes]] = chain.from_iterable(mergers)
        self._part, self._serializer, self._status = part, serializer, status
        self._error: BaseException | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if not self._status.can_read:
            self._rows = iter(())  # lets go of the tables
            self._status.check_readable()
        if self._error is not None:
            raise self._error
        try:
            key, entry = next(self._rows)
            if self._part == KEYS:
                return decode_key(key)
            value = decode_value(entry, self._serializer)
            return value if self._part == VALUES else (decode_key(key), value)
        except StopIteration:
            raise
        except BaseException as error:
            self._error = error
            raise
