"""What a worker process was given by its parent, whose steps it has not run."""

import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from lsmkv.memoize.effects import COMMAND, hands_over
from lsmkv.memoize.frames import name_in, user_stack
from lsmkv.memoize.homes import is_own_code
from lsmkv.memoize.libraries import home_of, is_passing_object
from lsmkv.memoize.routes import Libraries
from lsmkv.memoize.steps import Program


def is_in_worker() -> bool:
    return bool(getattr(sys.modules.get("multiprocessing.process"), "_parent_process", None))


def start_of_worker(libraries: Libraries) -> list[Any]:
    """Its target or its initializer, with their arguments, if they may set a library up."""
    process = getattr(sys.modules["multiprocessing.process"], "_current_process", None)
    target, args = getattr(process, "_target", None), getattr(process, "_args", ())
    helpers = [each for each in (target, *args) if is_own_code(each, libraries.homes)]
    if not libraries.are_behind(("helpers",), {"helpers": helpers}):
        return []
    if home_of(target) not in libraries.homes and type(target) is FunctionType:
        # It is a pool's loop, which also gets queues, locks and process ids.
        return [helpers, [each for each in args if type(each) in (tuple, list, dict)]]
    given = [each for each in (target, *args) if not is_passing_object(each)]
    return [given, getattr(process, "_kwargs", None)]


def carried_settings(libraries: Libraries) -> Iterator[str]:
    """Those that a library sends along with each job, as scikit-learn does its `config`."""
    for frame in user_stack():
        if libraries.include(name_in(frame.f_globals)):
            for name, value in frame.f_locals.items():
                if type(value) is dict and COMMAND.search(name):
                    yield repr(value)


def may_have_done_jobs(program: Program, libraries: Libraries) -> bool:
    """With commands for a library. It keeps no trace of them, or of their arguments."""
    jobs = (job for step, names in program.bodies() for job in hands_over(step, names, libraries))
    return not all(map(program.is_in_first_run, jobs))
