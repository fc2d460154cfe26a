"""A store frozen at one moment."""

from typing import Self

from lsmkv.codec.values import Serializer
from lsmkv.errors import ClosedError
from lsmkv.store.reading import Reading
from lsmkv.tree.lookup import Lookup
from lsmkv.tree.view import Gate, View


class Snapshot(Reading):
    """A read-only mapping that never changes: even its clock stands still.

    It copies nothing, but until it is closed the tables that it sees keep their disk space.
    """

    def __init__(self, view: View, serializer: Serializer | None, gate: Gate) -> None:
        self._pinned: tuple[View, Lookup] | None = view, view.lookup()
        self._serializer, self._gate = serializer, gate

    def close(self) -> None:
        self._pinned = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> tuple[View, Lookup]:
        if self._gate.refuse is not None:
            self.close()
            self._gate.refuse()
        if (pinned := self._pinned) is None:
            raise ClosedError("the snapshot is closed")
        return pinned

    def _view(self) -> View:
        return self._open()[0]

    def _find(self, key: bytes) -> bytes | None:
        view, lookup = self._open()
        return lookup.find(key, view.now)
