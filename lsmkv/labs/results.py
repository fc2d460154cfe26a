"""What a check finds. The fields of these classes are those of `lsmkv lab check --json`."""

from dataclasses import dataclass, field
from typing import Literal

Status = Literal["passed", "failed", "unwritten"]

# One row of a table. Its first field, "who", says whose code it was, and the rest are figures.
Measurement = dict[str, str | float]


@dataclass(frozen=True)
class Failure:
    input: str  # the call that failed, as Python
    expected: str
    got: str
    hint: str
    printed: str = ""  # the end of what the student's code printed during that call


@dataclass(frozen=True)
class Outcome:
    status: Status
    failure: Failure | None = None
    measured: list[Measurement] = field(default_factory=list)


class Failed(Exception):
    """Ends a check at the first wrong answer."""

    def __init__(self, failure: Failure, status: Status = "failed") -> None:
        super().__init__(failure.got)
        self.outcome = Outcome(status, failure)
