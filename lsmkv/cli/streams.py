"""Makes standard output behave alike on every system."""

import errno
import io
import os
import sys

ON_WINDOWS = sys.platform == "win32"


def set_up() -> None:
    """Windows would write cp1252 to a pipe or a file, and turn each \\n of a value into \\r\\n."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            if ON_WINDOWS and not stream.isatty():
                chosen = os.environ.get("PYTHONIOENCODING")
                stream.reconfigure(encoding=stream.encoding if chosen else "utf-8", newline="\n")
            stream.reconfigure(errors="backslashreplace")  # not every terminal has every letter


def command_line(*words: str) -> str:
    """A command as the user would type it. Windows' shells do not take single quotes."""
    import shlex
    import subprocess  # slow to import, and few commands get here

    return subprocess.list2cmdline(words) if ON_WINDOWS else shlex.join(words)


def is_broken_pipe(error: Exception) -> bool:
    """Windows reports a write to a pipe that nobody reads as an invalid argument."""
    if ON_WINDOWS and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return error.filename is None and getattr(error, "winerror", None) is None
    return isinstance(error, BrokenPipeError)


def drop_unwritable_output() -> None:
    """Python flushes once more as it exits, and would complain of the same fault again."""
    try:
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
