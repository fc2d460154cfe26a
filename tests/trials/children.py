"""Other processes for the trials.

They are forked, and so start at once. Windows has no fork: there the work is pickled, and a new
interpreter runs it.
"""

import ctypes
import mmap
import os
import pickle
import signal
import subprocess
import sys
import traceback
import uuid
from contextlib import suppress

KILLED = -9  # the status of a child that `kill` has ended


def run_and_exit(work):
    status = 1
    try:
        work()
        status = 0
    except BaseException:
        os.write(2, traceback.format_exc().encode())
    finally:
        os._exit(status)


class ForkedChild:
    """Runs `work` and ends with no cleanup. The `with` block kills it if it is still there."""

    def __init__(self, work):
        self.status = None
        self.pid = os.fork()
        if self.pid == 0:
            run_and_exit(work)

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

    def stop(self):
        """Stop it, as a debugger would. False if it has ended."""
        if self.status is None:
            os.kill(self.pid, signal.SIGSTOP)
        return self.wait_for_a_stop()

    def wait_for_a_stop(self):
        if self.status is None:
            status = os.waitpid(self.pid, os.WUNTRACED)[1]
            if not os.WIFSTOPPED(status):
                self.status = os.waitstatus_to_exitcode(status)
        return self.status is None

    def resume(self):
        os.kill(self.pid, signal.SIGCONT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class SpawnedChild(ForkedChild):
    PROGRAM = (
        "import pickle, sys; sys.path[:], job = pickle.load(sys.stdin.buffer); "
        "run, work = pickle.loads(job); run(work)"
    )

    def __init__(self, work):
        import cloudpickle

        self.status, self._work = None, work  # which keeps its shared numbers alive
        job = cloudpickle.dumps((run_and_exit, work))
        self._process = subprocess.Popen(
            [sys.executable, "-c", self.PROGRAM], stdin=subprocess.PIPE
        )
        self.pid = self._process.pid
        with self._process.stdin as pipe:
            pickle.dump((sys.path, job), pipe)

    def wait(self):
        if self.status is None:
            self.status = self._process.wait()
        return self.status

    def is_alive(self):
        return self._process.poll() is None

    def kill(self):
        if self.is_alive():
            self._process.kill()  # TerminateProcess
            self._process.wait()
            self.status = KILLED
        return self.wait()

    def stop(self):
        ctypes.windll.ntdll.NtSuspendProcess(ctypes.c_void_p(int(self._process._handle)))
        return self.is_alive()

    def resume(self):
        ctypes.windll.ntdll.NtResumeProcess(ctypes.c_void_p(int(self._process._handle)))


class NamedNumbers:
    """Memory that Windows shares by name, so that it can be pickled."""

    def __init__(self, name, count):
        memory = mmap.mmap(-1, 8 * count, tagname=name)
        self._name, self._words = name, memoryview(memory).cast("q")

    def __getitem__(self, index):
        return self._words[index]

    def __setitem__(self, index, value):
        self._words[index] = value

    def __reduce__(self):
        return NamedNumbers, (self._name, len(self._words))


Child = ForkedChild if hasattr(os, "fork") else SpawnedChild


def in_child(work):
    with Child(work) as child:
        assert child.wait() == 0, "the child failed"


def shared_number(count=1):
    """A list of `count` ints, which a child that is started later shares."""
    if Child is SpawnedChild:
        return NamedNumbers(f"lsmkv-{uuid.uuid4()}", count)
    return memoryview(mmap.mmap(-1, 8 * count)).cast("q")
