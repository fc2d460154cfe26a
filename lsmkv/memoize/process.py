"""What this process was given: its environment, command line and working directory."""

import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from lsmkv.memoize.context import Leads

# All that the standard library's quiet modules read by themselves, and the modules for paths.
ZONE_AND_LANGUAGE = re.compile(r"TZ|LANG|LANGUAGE|LC_(?!TERMINAL).*")
PLACES = re.compile(r"HOME.*|USERPROFILE|PATH|PATHEXT|TMPDIR|TE?MP|COLUMNS|LINES")
FOR_PATHS = {"os", "posix", "nt", "posixpath", "ntpath", "pathlib", "shutil", "tempfile"}

# Like a process id, these say which run it is, and set nothing. With them no rerun would hit.
WHICH_RUN = re.compile(
    # shells and their prompts
    r"_|SHLVL|(OLD)?PWD|PYTHONHASHSEED|(STARSHIP|ATUIN|MCFLY|POSH|_?P9K|DIRENV|__MISE)_.*"
    # terminals
    r"|(I?TERM|SHELL|XDG)_SESSION_ID|WT_SESSION|WINDOWID|GPG_TTY|TMUX(_PANE)?|STY|WINDOW"
    r"|(GNOME_TERMINAL|KONSOLE|KITTY|ALACRITTY|WEZTERM|ZELLIJ|VSCODE)_.*|SSH_.*"
    # logins, service managers and containers
    r"|DBUS_SESSION_BUS_ADDRESS|XAUTHORITY|SESSION_MANAGER|SECURITYSESSIONID|WSL_INTEROP|HOSTNAME"
    r"|INVOCATION_ID|JOURNAL_STREAM|(SYSTEMD_EXEC_|MANAGER|LISTEN_|WATCHDOG_)PID"
    r"|SUPERVISOR_PROCESS_NAME"
    # notebooks, test runners and the reloaders of servers
    r"|JPY_.*|IPY_INTERRUPT_EVENT|PYTEST_(CURRENT_TEST|XDIST_.*)|WERKZEUG_SERVER_FD"
    # the parents of workers
    r"|DASK_PARENT|__KMP_REGISTERED_LIB_.*"
)


def command_line_parts(ignored: frozenset[str]) -> Iterator[Any]:
    yield from () if "argv" in ignored else ("command line", *sys.argv[1:])


def values_of(variable: str) -> tuple[str | None, str | None]:
    """At the start, and now. It may have been read before the program changed it."""
    return INHERITED.get(variable), os.environ.get(variable)


def environment(ignored: frozenset[str]) -> dict[str, Any]:
    names = {*INHERITED, *os.environ} - ignored if "environ" not in ignored else ()
    return {name: values_of(name) for name in sorted(names)}


def read_by_libraries(leads: Leads, are_quiet: bool, ignored: frozenset[str]) -> Iterator[Any]:
    """Unless all are quiet, they may read any variable: by a computed name, or in C."""
    has_paths = not are_quiet or not FOR_PATHS.isdisjoint(leads.libraries)
    for name, values in environment(ignored).items():
        is_known = ZONE_AND_LANGUAGE.fullmatch(name) or (has_paths and PLACES.fullmatch(name))
        is_field = f".{name.lower()}" in leads.members  # as of pydantic's `settings.hostname`
        if is_known or (not are_quiet and (is_field or not WHICH_RUN.fullmatch(name))):
            yield name, values
    if not are_quiet or "warnings" in leads.libraries:
        yield sys.warnoptions, sys.flags.optimize, sys.flags.utf8_mode
    if has_paths and "cwd" not in ignored:
        with suppress(OSError):  # it was deleted
            yield os.getcwd()


def _at_start() -> tuple[float, dict[str, str]]:
    """The time, and the environment."""
    if sys.platform != "linux":
        import psutil

        process, inherited = psutil.Process(), dict(os.environ)
        with suppress(psutil.Error, OSError):
            inherited = process.environ()
        return float(process.create_time()), inherited
    # On Linux psutil is up to a second early, which would doubt each script that was just saved.
    try:
        status = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
        pairs = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    except OSError:
        return time.time(), dict(os.environ)
    boot = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    started = boot + (int(status[19]) + 1) / os.sysconf("SC_CLK_TCK")
    return started, dict(each.split("=", 1) for each in pairs if "=" in each)


STARTED, INHERITED = _at_start()  # now, since a forked child has its parent's modules
