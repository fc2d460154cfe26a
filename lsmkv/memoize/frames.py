"""What Python's stack says about the user's running code."""

import sys
import threading
from contextlib import suppress
from itertools import islice
from traceback import walk_stack
from types import CodeType, FrameType

from lsmkv.memoize.context import Namespace
from lsmkv.memoize.homes import Homes

INSIDE = "lsmkv.", "contextlib"  # the modules whose frames lie between a call and its function

Position = tuple[int, int, int, int]


def running_code(names: Namespace, stack: list[FrameType]) -> CodeType | None:
    """The module's own, if it has not finished."""
    return frame.f_code if (frame := top_frame(names, stack)) else None


def position_of(frame: FrameType) -> Position:
    """Its instruction's first and last lines and columns. Python may be told to keep no columns."""
    first, last, start, end = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    return first or 0, last or sys.maxsize, start or 0, end or sys.maxsize


def user_stack() -> list[FrameType]:
    """Of the main thread and of this one, outermost first, with none of lsmkv's."""
    frames = [frame for frame, _ in walk_stack(sys._getframe(1))]
    if (main := threading.main_thread().ident) != threading.get_ident():
        with suppress(KeyError):  # it has ended
            frames += [frame for frame, _ in walk_stack(sys._current_frames()[main or 0])]
    return [each for each in reversed(frames) if not name_in(each.f_globals).startswith(INSIDE)]


def top_frame(names: Namespace, stack: list[FrameType]) -> FrameType | None:
    """The one that runs the module's file. A cell's or an `eval`'s has other line numbers."""
    for frame in stack if "_ih" not in names else ():
        if frame.f_globals is names and is_top(frame):
            is_typed = frame.f_code.co_filename.startswith("<")
            return None if is_typed and "__file__" in names else frame
    return None


def is_run_for_user(frame: FrameType, homes: Homes) -> bool:
    """It may belong to no module: a profiler runs a script by `exec`, and joblib sends copies."""
    runner = name_in(frame.f_back.f_globals) if frame.f_back else ""
    return name_in(frame.f_globals) == "__main__" or (is_top(frame) and runner in homes)


def is_top(frame: FrameType) -> bool:
    return frame.f_code.co_name == "<module>"


def is_in_function(frame: FrameType) -> bool:
    return not frame.f_code.co_name.startswith("<")  # as a lambda's and a comprehension's do


def name_in(names: Namespace) -> str:
    return str(names.get("__name__")).replace("__mp_main__", "__main__")
