"""Forked processes for the trials: they start at once, where a new interpreter takes a while."""

import mmap
import os
import signal
import traceback
from contextlib import suppress


class Child:
    """Runs `work` and ends with no cleanup. The `with` block kills it if it is still there."""

    def __init__(self, work):
        self.status = None
        self.pid = os.fork()
        if self.pid == 0:
            status = 1
            try:
                work()
                status = 0
            except BaseException:
                os.write(2, traceback.format_exc().encode())
            finally:
                os._exit(status)

    def wait(self):
        """Its exit status, or minus the signal that ended it."""
        if self.status is None:
            self.status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.status

    def is_alive(self):
        if self.status is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if pid:
                self.status = os.waitstatus_to_exitcode(status)
        return self.status is None

    def kill(self):
        if self.status is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        return self.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


def in_child(work):
    with Child(work) as child:
        assert child.wait() == 0, "the child failed"


def shared_number():
    """A list of one int, which a child that is forked later shares."""
    return memoryview(mmap.mmap(-1, 8)).cast("q")
