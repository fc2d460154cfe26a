"""Small servers on loopback that fail on request: a web or S3 host, and an SFTP host."""

import os
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from s3server import HOST, only_this_endpoint, storage_options

S3_CODES = {
    403: "AccessDenied",
    404: "NoSuchKey",
    412: "PreconditionFailed",
    500: "InternalError",
    501: "NotImplemented",
    503: "ServiceUnavailable",
}


class Objects(BaseHTTPRequestHandler):
    """Serves `server.files` as the folder /bucket/store, with as much of S3 as a store needs.

    `server.fault(method, name, request)` may give a status to answer with instead, or "hang up".
    A listing has the method "LIST".
    """

    protocol_version = "HTTP/1.1"  # an upload waits for "100 Continue"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # a client drops a reply that it does not need
            super().handle()

    def answer(self):
        address, files = urlsplit(self.path), self.server.files
        name = address.path.rpartition("/")[2]
        method = "LIST" if "list-type" in address.query else self.command
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if status := self.server.fault(method, name, self):
            self.close_connection = status == "hang up"
            return None if self.close_connection else self.refuse(status)
        if method == "LIST":
            return self.reply(200, listing(files))
        if method == "PUT":
            if name in files and "If-None-Match" in self.headers:
                return self.refuse(412)
            files[name] = self.body
            return self.reply(200, b"")
        if name not in files:
            return self.refuse(self.server.absent)
        if method == "DELETE":
            del files[name]
            return self.reply(204, b"")
        if "Range" not in self.headers:
            return self.reply(200, files[name])
        first, _, last = self.headers["Range"].removeprefix("bytes=").partition("-")
        part = files[name][int(first) : int(last or len(files[name])) + 1]
        return self.reply(206, part) if part else self.refuse(416)

    do_GET = do_HEAD = do_PUT = do_DELETE = answer

    def refuse(self, status):
        code = S3_CODES.get(status, status)
        detail = f"<Code>{code}</Code><Message>{code}</Message><Condition>If-None-Match</Condition>"
        self.reply(status, f"<Error>{detail}</Error>".encode())

    def reply(self, status, data):
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        if data and self.command != "HEAD":
            self.wfile.write(data)

    def log_message(self, *_):
        pass


def listing(files):
    rows = [f"<Key>store/{name}</Key><Size>{len(data)}</Size>" for name, data in files.items()]
    contents = "".join(f"<Contents>{row}</Contents>" for row in rows)
    return f"<ListBucketResult>{contents}</ListBucketResult>".encode()


@contextmanager
def object_host():
    """Gives the server. Its `web` and `s3` are each a URL with the options to reach it."""
    pytest.importorskip("s3fs", reason="needs s3fs: pip install '.[s3]'")
    with ThreadingHTTPServer((HOST, 0), Objects) as server, only_this_endpoint(server.server_port):
        config = {"retries": {"max_attempts": 0}}
        server.s3 = "s3://bucket/store", storage_options(server.server_port, config_kwargs=config)
        server.web = f"http://{HOST}:{server.server_port}/bucket/store", {}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def sftp_host(folder):
    """Serves `folder` to be read. Gives its URL, the options, and the connections made so far."""
    paramiko = pytest.importorskip("paramiko", reason="needs paramiko: pip install '.[test]'")

    class Door(paramiko.ServerInterface):
        def check_auth_password(self, username, password):
            return paramiko.AUTH_SUCCESSFUL

        def check_channel_request(self, kind, chanid):
            return paramiko.OPEN_SUCCEEDED

    class Files(paramiko.SFTPServerInterface):
        def list_folder(self, path):
            names = os.listdir(f"{folder}{path}")
            return [self.stat(f"{path}/{name}") for name in names]

        def stat(self, path):
            found = os.stat(f"{folder}{path}")
            return paramiko.SFTPAttributes.from_stat(found, os.path.basename(path))

        def open(self, path, flags, attr):
            if not os.path.exists(f"{folder}{path}"):
                return paramiko.SFTP_NO_SUCH_FILE
            handle = paramiko.SFTPHandle()
            handle.readfile = open(f"{folder}{path}", "rb")  # noqa: SIM115  # the handle closes it
            handle.stat = lambda: self.stat(path)
            return handle

    def accept():
        with suppress(OSError):
            while True:
                connections.append(transport := paramiko.Transport(listener.accept()[0]))
                transport.add_server_key(key)
                transport.set_subsystem_handler("sftp", paramiko.SFTPServer, Files)
                transport.start_server(threading.Event(), Door())

    key, connections = paramiko.ECDSAKey.generate(), []
    options = {"username": "ann", "password": "made-up", "look_for_keys": False}
    with socket.create_server((HOST, 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        url = f"sftp://{HOST}:{listener.getsockname()[1]}"
        try:
            yield url, options | {"allow_agent": False}, connections
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
            for transport in connections:
                transport.close()
