"""Takes the programs out of docs/several-writers.md, and serves them on loopback."""

import http.client
import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PAGE = (ROOT / "docs" / "several-writers.md").read_text(encoding="utf-8")
PROGRAMS = {name: code for code, name in re.findall(r"(?s)```python\n(# (\S+)\n.*?)```", PAGE)}
COMMANDS = re.findall(r"(?m)^(?:gunicorn|uvicorn) --.*", PAGE)
PATIENCE_SECONDS = 60

# The socket is bound here and handed down, so no other program can have the port.
LISTEN_ON = {
    "gunicorn": "--bind fd://{} --no-control-socket --log-level warning",
    "uvicorn": "--fd {} --log-level warning",
}


class Reply(NamedTuple):
    status: int
    value: Any
    cookie: str


class Server(NamedTuple):
    port: int
    pid: int

    def ask(self, method, path, cookie=""):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, PATIENCE_SECONDS)) as link:
            link.request(method, path, headers={"Cookie": cookie})
            reply = link.getresponse()
            body = reply.read()
        value = json.loads(body) if reply.status == 200 else None
        return Reply(reply.status, value, reply.getheader("Set-Cookie", "").split(";")[0])


@contextmanager
def serving(command, folder, **environment):
    """Run `command` in `folder`. Requests wait in the socket's queue until a worker is ready."""
    program, *arguments = command.split()
    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
        port, fd = listener.getsockname()[1], listener.fileno()
        process = subprocess.Popen(
            [sys.executable, "-m", program, *LISTEN_ON[program].format(fd).split(), *arguments],
            cwd=folder,
            env=os.environ | environment,
            pass_fds=[fd],
            start_new_session=True,
        )
    try:
        yield Server(port, process.pid)
        process.terminate()
        process.wait(PATIENCE_SECONDS)
    finally:
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
