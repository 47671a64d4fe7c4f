"""Workers, clients and schedulers that die, for real."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

import distgssl as dg
from tests import oracles
from tests.clusters import Cluster, free_port, started, until
from tests.conftest import COMMAND, ROOT, command

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::distgssl.DistgsslWarning")]
LONG = {"alpha": 0.99998, "preconditioner": "jacobi"}
FLAGS = [part for name, value in LONG.items() for part in (f"--{name}", value)]


@pytest.fixture(scope="module")
def expected(chain):
    return dg.classify(chain / "store.zarr", chain / "labels.tsv", **LONG, output=chain / "expected.tsv").to_arrow()


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large") / "crawl"
    dg.generate(folder, 1_000_000, degree=3, urls=True)
    return folder / "edges", dg.ingest(folder / "edges").snapshot.generation.fingerprint


def checkpointed(folder):
    return any(folder.glob("checkpoint-*/index.json"))


@pytest.mark.parametrize("harm", [signal.SIGKILL, signal.SIGSTOP])
def test_a_solve_carries_on_without_a_worker(chain, tmp_path, expected, harm):
    with (
        Cluster(tmp_path, 3) as cluster,
        dg.connect(cluster.address, work_dir=tmp_path / "work", checkpoint_every=0.5, worker_timeout=6) as client,
    ):
        job = client.submit(dg.classify, chain / "store.zarr", chain / "labels.tsv", **LONG)
        until(lambda: checkpointed(tmp_path / "work"))
        cluster.workers[0].send_signal(harm)
        result = job.result(200)
    run = result.report["run"]
    assert run["resumed"] and run["recoveries"] >= 1 and len(run["halo"]) == 2
    oracles.assert_agree(result.to_arrow(), expected, 1e-3)


def test_losing_every_worker_is_an_error_and_no_hang(chain, tmp_path):
    with (
        Cluster(tmp_path, 1) as cluster,
        dg.connect(cluster.address, work_dir=tmp_path / "work", checkpoint_every=0.2, worker_timeout=4) as client,
    ):
        job = client.submit(dg.classify, chain / "store.zarr", chain / "labels.tsv", **{**LONG, "alpha": 1 - 1e-9})
        until(lambda: checkpointed(tmp_path / "work"))
        cluster.workers[0].kill()
        with pytest.raises(dg.ClusterError, match="no workers"):
            job.result(60)


@pytest.mark.parametrize(
    ("stage", "harm"),
    [("reading edges", signal.SIGKILL), ("sorting blocks", signal.SIGKILL), ("grouping ids", signal.SIGSTOP)],
)
def test_an_ingest_carries_on_without_a_worker(large, tmp_path, stage, harm):
    with Cluster(tmp_path) as cluster, dg.connect(cluster.address, worker_timeout=6) as client:
        job = client.submit(dg.ingest, large[0], tmp_path / "s.zarr")
        until(lambda: job.progress.stage == stage and job.progress.fraction > 0)
        cluster.workers[0].send_signal(harm)
        graph = job.result(200)
    assert graph.snapshot.generation.fingerprint == large[1] and dg.verify(graph)["arrays"]


@pytest.mark.parametrize("victim", ["client", "scheduler", "laptop"])
def test_the_same_command_resumes(chain, tmp_path, expected, victim):
    arguments = ["classify", chain / "store.zarr", chain / "labels.tsv", *FLAGS, "--work-dir", tmp_path / "work"]
    arguments += [
        "--checkpoint-every",
        0.2,
        "--worker-timeout",
        10,
        "-o",
        tmp_path / "o.tsv",
        "--report",
        tmp_path / "r.json",
    ]
    with Cluster(tmp_path, 0 if victim == "laptop" else 2) as cluster:
        where = [] if victim == "laptop" else ["--scheduler", cluster.address]
        with started(*COMMAND, *arguments, *where, stderr=subprocess.PIPE, text=True) as client:
            until(lambda: checkpointed(tmp_path / "work"))
            (cluster.scheduler if victim == "scheduler" else client).kill()
            log = client.communicate(timeout=60)[1]
        assert not (tmp_path / "o.tsv").exists()
        if victim == "scheduler":
            assert client.returncode == 1 and "same command again" in log and "Traceback" not in log
            where = ["--scheduler", cluster.enter_context(Cluster(tmp_path)).address]
        else:
            until(cluster.idle, 30)
        assert command(*arguments, *where).returncode == 0
    assert json.loads((tmp_path / "r.json").read_text())["run"]["resumed"]
    found, whole = (file.read_text() for file in (tmp_path / "o.tsv", chain / "expected.tsv"))
    oracles.assert_agree(oracles.table_of(found), oracles.table_of(whole), 0 if victim == "laptop" else 1e-3)
    assert not list((tmp_path / "work").iterdir())


def test_a_killed_ingest_leaves_no_store_or_a_whole_one(large, tmp_path):
    arguments = ["ingest", large[0], "-o", tmp_path / "s.zarr", "--overwrite", "--scratch", tmp_path / "scratch"]
    begun = time.monotonic()
    assert command(*arguments[:3], tmp_path / "timing.zarr").returncode == 0
    whole = time.monotonic() - begun
    for share in (0.4, 0.6, 0.75, 0.85, 0.92, 0.97, 1.5, 0.8, 0.9):
        with started(*COMMAND, *arguments):
            time.sleep(share * whole)
        if (tmp_path / "s.zarr").exists():
            assert (
                dg.verify(tmp_path / "s.zarr")
                and dg.open_graph(tmp_path / "s.zarr").snapshot.generation.fingerprint == large[1]
            )
    assert command(*arguments).returncode == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["s.zarr", "scratch", "timing.zarr"]
    assert not list((tmp_path / "scratch").iterdir())


def test_a_disk_that_really_fills(large, tmp_path):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 20, 2 << 20))

    done = command(
        "ingest", large[0], "-o", tmp_path / "s.zarr", "--scratch", tmp_path, "--memory", "550MB", preexec_fn=limit
    )
    assert done.returncode == 2 and "disk is full" in done.stderr and not list(tmp_path.iterdir())


def test_mutual_tls(crawl, tmp_path):
    port, environment = free_port(), {**os.environ, "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    with started("bash", ROOT / "cluster/tls-cluster.sh", tmp_path, 2, port, env=environment):
        until(lambda: (tmp_path / "ready").exists())
        arguments = [
            "pagerank",
            crawl / "store.zarr",
            "--scheduler",
            f"tls://127.0.0.1:{port}",
            "--worker-timeout",
            5,
            "--tls-ca-file",
            tmp_path / "ca.pem",
        ]
        done = command(
            *arguments,
            "--tls-cert",
            tmp_path / "client.pem",
            "--tls-key",
            tmp_path / "client.key",
            "--report",
            tmp_path / "r.json",
        )
        assert done.returncode == 0
        oracles.assert_agree(oracles.table_of(done.stdout), oracles.table_of(command(*arguments[:2]).stdout))
        assert len(json.loads((tmp_path / "r.json").read_text())["run"]["halo"]) == 2
        refused = command(*arguments)
        assert refused.returncode == 1 and "cannot connect" in refused.stderr and "Traceback" not in refused.stderr
