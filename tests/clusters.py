"""Real schedulers, workers and an object store, all on loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time

import distributed

from tests.conftest import ROOT

LOOPBACK = "127.0.0.1"


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@contextlib.contextmanager
def started(*arguments, **options):
    """Run a program until the block ends."""
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
    with subprocess.Popen(list(map(str, arguments)), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


class Cluster(contextlib.ExitStack):
    """A `dask scheduler` and `dask worker` processes."""

    def __init__(self, folder, workers=2, **environment):
        super().__init__()
        self.folder, self.workers, file = folder, [], folder / f"scheduler-{free_port()}.json"
        self.scheduler = self.dask("scheduler", "--port", 0, "--no-dashboard", "--scheduler-file", file)
        self.address = json.loads(until(lambda: file.exists() and file.read_text().endswith("}") and file.read_text()))[
            "address"
        ]
        self.client = self.enter_context(distributed.Client(self.address, set_as_default=False))
        self.add_workers(workers, **environment)

    def dask(self, *arguments, **environment):
        common = ["--host", LOOPBACK, "--dashboard-address", f"{LOOPBACK}:0"]
        environment = {**os.environ, "PYTHONPATH": str(ROOT), **environment}
        return self.enter_context(
            started(sys.executable, "-m", "dask", *arguments, *common, env=environment, cwd=self.folder)
        )

    def add_workers(self, count, **environment):
        options = [
            "--nthreads",
            1,
            "--no-nanny",
            "--no-dashboard",
            "--memory-limit",
            "3GB",
            "--local-directory",
            self.folder,
        ]
        before = len(self.client.nthreads())
        self.workers += [self.dask("worker", self.address, *options, **environment) for _ in range(count)]
        until(lambda: len(self.client.nthreads()) == before + count)

    def tasks(self):
        return self.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))

    def idle(self):
        return not self.tasks() and not any(
            self.client.run(lambda dask_worker: len(dask_worker.active_threads)).values()
        )


@contextlib.contextmanager
def object_store(folder):
    """Yield the storage options of an S3 server: moto's, or SeaweedFS if DISTGSSL_WEED names its program."""
    port, weed = free_port(), os.environ.get("DISTGSSL_WEED")
    if weed:
        identity = {
            "name": "test",
            "credentials": [{"accessKey": "dummy", "secretKey": "dummy-secret"}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        ports = [
            f"-{part}.port{kind}={port if part + kind == 's3' else free_port()}"
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        ]
        arguments = [
            weed,
            "server",
            "-s3",
            f"-dir={folder}",
            f"-ip={LOOPBACK}",
            f"-ip.bind={LOOPBACK}",
            f"-s3.config={folder / 's3.json'}",
            *ports,
        ]
        arguments += [
            "-volume.max=200",
            "-master.volumeSizeLimitMB=64",
            "-master.telemetry=false",
            "-s3.port.iceberg=0",
        ]
    else:
        arguments = [sys.executable, "-m", "moto.server", "-H", LOOPBACK, "-p", port]
    with started(*arguments):
        until(lambda: listening(port))
        yield {
            "key": "dummy",
            "secret": "dummy-secret",
            "endpoint_url": f"http://{LOOPBACK}:{port}",
            "client_kwargs": {"region_name": "us-east-1"},
        }
