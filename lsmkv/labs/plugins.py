"""What the labs share whose code the engine calls."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from lsmkv.labs.results import Failed
from lsmkv.labs.student import Student


class PlugIn:
    """Stands between the engine and a student's functions.

    The engine turns whatever a plug-in raises into an error of its own, which has no hint. So the
    first failure is kept here, and raised again at the end of the plug-in's `with` block.
    """

    def __init__(self, student: Student) -> None:
        self.student = student
        self._failed: Failed | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._failed:
            raise self._failed

    @contextmanager
    def remembering(self) -> Iterator[None]:
        try:
            yield
        except Failed as failed:
            self._failed = self._failed or failed
            raise
