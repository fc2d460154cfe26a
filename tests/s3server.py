"""A real S3 server and a real Dask cluster, both on loopback, for tests and benchmarks."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

HOST = "127.0.0.1"
KEY, SECRET = "made-up-key-4471", "made-up-secret-9d27c1"
ADMIN_KEY = "made-up-admin"
BUCKET = "stores"
START_SECONDS = 90


def why_no_server():
    """The reason why the server cannot be used here, or None."""
    from importlib.util import find_spec

    if not find_spec("s3fs"):
        return "needs s3fs: pip install '.[s3]'"
    if not shutil.which("weed"):
        return "needs an S3 server: `weed`, of the conda-forge package seaweedfs, on PATH"
    return None


def storage_options(port, **changes):
    return {"key": KEY, "secret": SECRET, "endpoint_url": f"http://{HOST}:{port}", **changes}


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [taken.getsockname()[1] for taken in sockets]


@contextmanager
def only_this_endpoint(port):
    """An environment in which botocore knows no other server, and no real credentials."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    ours = {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_ENDPOINT_URL": f"http://{HOST}:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "NO_PROXY": HOST,
        "no_proxy": HOST,
    }
    with mock.patch.dict(os.environ, kept | ours, clear=True):
        yield


@contextmanager
def s3_server():
    """Run SeaweedFS with one empty bucket, and give the port of its S3 interface."""
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    with tempfile.TemporaryDirectory() as folder, only_this_endpoint(ports["s3.port"]):
        users = [  # SeaweedFS makes a missing bucket for whoever may write to it
            _user(KEY, ["Read", "List", f"Write:{BUCKET}"]),
            _user(ADMIN_KEY, ["Admin"]),
        ]
        Path(folder, "s3.json").write_text(json.dumps({"identities": users}))
        flags = ports | {
            "dir": folder,
            "ip": HOST,
            "ip.bind": HOST,
            "master.telemetry": "false",
            "master.peers": "none",  # spares it an election
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 64,
            "filer.localSocket": f"{folder}/filer.sock",
            "s3.localSocket": f"{folder}/s3.sock",
            "s3.config": f"{folder}/s3.json",
            "s3.port.iceberg": 0,
        }
        command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]
        log = Path(folder, "log")
        # It would make an admin of any key that it finds in its environment.
        env = {name: value for name, value in os.environ.items() if value not in (KEY, SECRET)}
        with (
            log.open("wb") as out,
            subprocess.Popen(command, cwd=folder, env=env, stdout=out, stderr=out) as server,
        ):
            try:
                _wait_until_writable(server, ports["s3.port"], log)
                yield ports["s3.port"]
            finally:
                server.kill()
                for port in ports.values():  # it has no flag to put these elsewhere
                    for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                        leftover.unlink(missing_ok=True)


def _user(key, actions):
    return {
        "name": key,
        "credentials": [{"accessKey": key, "secretKey": SECRET}],
        "actions": actions,
    }


def _wait_until_writable(server, port, log):
    import s3fs

    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        try:
            socket.create_connection((HOST, port)).close()
            s3 = s3fs.S3FileSystem(**storage_options(port, key=ADMIN_KEY), skip_instance_cache=True)
            s3.makedirs(BUCKET, exist_ok=True)
            for _ in range(8):  # after the first write, a new server stalls for up to 15 seconds
                s3.pipe_file(f"{BUCKET}/ready", bytes(4096))
            return
        except OSError:
            time.sleep(0.1)
    raise RuntimeError(f"the S3 server did not start:\n{log.read_text()[-3000:]}")


@contextmanager
def dask_cluster(workers, memory_limit="1GB"):
    """Worker processes of one thread each, with no dashboard. Gives their client."""
    from distributed import Client, LocalCluster

    with (
        tempfile.TemporaryDirectory() as spill,
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host=HOST,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{HOST}:0", "dashboard": False},
            local_directory=spill,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client
