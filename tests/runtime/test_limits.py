"""Real clusters' habits, the machine's limits, and work that must stay bounded."""

import os
import re
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import distributed
import numpy as np
import pandas as pd
import psutil
import pytest

import distgssl as dg
from distgssl.base.monitor import Monitor, active_monitor
from distgssl.base.sizes import parse_size
from distgssl.graph import search
from distgssl.runtime import machine
from distgssl.runtime.process import ProcessMemory
from tests import oracles
from tests.clusters import LOOPBACK, Cluster, started, until
from tests.conftest import COMMAND, command
from tests.runtime.test_faults import FLAGS, checkpointed
from tests.runtime.test_memory import peak

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/slurm/job/step",
            {"slurm/job/memory.max": "2000000000", "slurm/job/step/memory.max": "max", "slurm/cpu.max": "50000 100000"},
        ),
        (
            "4:memory:/a/b\n3:cpu,cpuacct:/a",
            {
                "memory/a/b/memory.limit_in_bytes": "2000000000",
                "cpu/a/cpu.cfs_quota_us": "100000",
                "cpu/a/cpu.cfs_period_us": "100000",
                "cpu/cpu.cfs_quota_us": "-1",
            },
        ),
    ],
    ids=["v2", "v1"],
)
def test_the_limits_of_this_process_s_control_groups(write, tmp_path, monkeypatch, membership, files):
    monkeypatch.setattr(machine, "MEMBERSHIP", write("own", membership))
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    for name, content in files.items():
        write(name, content)
    assert (machine.memory_limit(), machine.machine_threads()) == (2 * 10**9, 1)


@pytest.mark.parametrize("memory", [None, "20GB"])
def test_slurm_s_memory_for_each_core(monkeypatch, memory):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "1500")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "2")
    (rank,) = dg.pagerank([(0, 1)], dry_run=True, memory=memory).report["plan"]["ranks"]
    assert 10**9 < rank["budget"] < 3000 << 20


def test_identical_solves_at_once(tmp_path):
    graph, labels = dg.ingest(oracles.communities([40, 40], 0)[0]), {0: 0, 50: 1}
    with ThreadPoolExecutor(3) as pool:
        jobs = [pool.submit(dg.classify, graph, labels, work_dir=tmp_path, checkpoint_every=0) for _ in range(9)]
    assert all(job.result().to_arrow().equals(dg.classify(graph, labels).to_arrow()) for job in jobs)
    assert not list(tmp_path.iterdir())


def test_progress_runs_once_through_all_batches(crawl):
    seen, labels = [], {str(i): i % 20 for i in range(0, 30_000, 301)}
    token = active_monitor.set(Monitor(seen.append))
    dg.classify(crawl / "store.zarr", labels, method="flow")
    active_monitor.reset(token)
    fractions = np.array([each.fraction for each in seen if each.stage == "classifying"])
    assert (np.maximum.accumulate(fractions) - fractions).max() < 0.1 and fractions[-1] == 1


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_long_path_is_followed_on_disk(monkeypatch, shuffled):
    ids = np.random.default_rng(0).permutation(20_000) if shuffled else np.arange(20_000)
    graph = dg.ingest(pd.DataFrame({"source": ids[:-1], "target": ids[1:]}), partitions=4)
    expected = dg.classify(graph, {ids[0]: "a", ids[-1]: "b"}, method="undirected").to_arrow()
    hops, hop = [], search._advance
    monkeypatch.setattr(search, "LINK_BYTES", 1 << 60)
    monkeypatch.setattr(search, "_advance", lambda *args: hops.append(hop(*args)))
    assert dg.classify(graph, {ids[0]: "a", ids[-1]: "b"}, method="undirected").to_arrow().equals(expected)
    assert len(hops) < 250


def test_an_unknown_matrix_is_refused():
    with pytest.raises(dg.InputError, match="no matrix 'transpose'"):
        dg.classify([(0, 1)], {0: 0, 1: 1}, method=lambda rank, _: dg.analysis.Matrix(rank, "transpose"))


def test_too_few_open_files_for_workers(crawl):
    line = f"ulimit -n 32; {' '.join(COMMAND)} pagerank {crawl}/store.zarr --workers 2"
    done = subprocess.run(["bash", "-c", line], capture_output=True, text=True)
    assert done.returncode == 2 and "ulimit -n" in done.stderr and "Traceback" not in done.stderr


@slow
def test_an_adaptive_cluster_starts_from_nothing(crawl):
    options = {"host": LOOPBACK, "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": f"{LOOPBACK}:0"}}
    with distributed.LocalCluster(
        0, threads_per_worker=1, worker_dashboard_address=f"{LOOPBACK}:0", **options
    ) as cluster:
        cluster.adapt(minimum=0, maximum=2, interval="20ms", wait_count=1)  # retires a worker as soon as it may
        expected = dg.classify(crawl / "edges", crawl / "labels.tsv").to_arrow()
        for _ in range(2):
            until(lambda: not cluster.workers)
            assert dg.classify(crawl / "edges", crawl / "labels.tsv", scheduler=cluster).to_arrow().equals(expected)
        with dg.connect(cluster):  # an open connection and a live result hold no worker
            result = dg.pagerank(crawl / "store.zarr")
            until(lambda: not cluster.workers)
            assert len(result.to_arrow()) == len(expected)


def pause(dask_worker):
    dask_worker.memory_manager.memory_pause_fraction = 1e-6


@slow
def test_paused_workers_and_their_limits(crawl, tmp_path):
    expected = dg.classify(crawl / "edges", crawl / "labels.tsv").to_arrow()
    with Cluster(tmp_path) as cluster, dg.connect(cluster.address, work_dir=tmp_path / "work", worker_timeout=4):
        plan = dg.pagerank(crawl / "store.zarr", memory="20GB", dry_run=True).report["plan"]
        assert [rank["budget"] for rank in plan["ranks"]] == pytest.approx([2.1e9] * 2)
        first, second = cluster.client.nthreads()
        threading.Timer(0.3, lambda: cluster.client.run(pause, workers=[first])).start()
        for _ in range(2):  # it pauses during the first job
            assert dg.classify(crawl / "edges", crawl / "labels.tsv").to_arrow().equals(expected)
        cluster.client.run(pause, workers=[second])
        time.sleep(1)
        with pytest.raises(dg.ClusterError, match="paused every worker"):
            dg.pagerank(crawl / "store.zarr")


@slow
@pytest.mark.parametrize("moment", ["solving", "compiling"])
def test_ctrl_c_is_one_line(chain, tmp_path, moment):
    flags = ["--workers", 2, "--checkpoint-every", 0.2] if moment == "solving" else []
    environment = {**os.environ, **({"NUMBA_CACHE_DIR": str(tmp_path / "cache")} if moment == "compiling" else {})}
    arguments = ["classify", chain / "store.zarr", chain / "labels.tsv", *FLAGS, "--work-dir", tmp_path, *flags]
    with started(*COMMAND, *arguments, stderr=subprocess.PIPE, text=True, env=environment) as process:
        until(lambda: checkpointed(tmp_path) if moment == "solving" else "compiling" in process.stderr.readline())
        os.killpg(process.pid, signal.SIGINT)
        said = process.stderr.read()
        assert process.wait(60) == 1 and said.endswith("half written\n") and "Traceback" not in said, said


@slow
def test_ctrl_z_costs_no_worker(chain, tmp_path):
    flags = ["--workers", 2, "--checkpoint-every", 0.2, "--worker-timeout", 5, "--work-dir", tmp_path]
    arguments = ["classify", chain / "store.zarr", chain / "labels.tsv", *FLAGS, *flags, "-o", tmp_path / "r.tsv"]
    with started(*COMMAND, *arguments, stderr=subprocess.PIPE, text=True) as process:
        until(lambda: checkpointed(tmp_path))
        os.killpg(process.pid, signal.SIGSTOP)
        time.sleep(7)
        psutil.Process(process.pid).resume()  # the client wakes first, and finds no new heartbeat
        time.sleep(1)
        os.killpg(process.pid, signal.SIGCONT)
        assert "warning" not in process.stderr.read() and process.wait() == 0


def advised(*arguments, memory):
    """Follow one refusal's advice, which must be enough."""
    refused = command(*arguments, "--memory", memory)
    need = re.search(r"needs --memory (\S+),", refused.stderr)[1]
    assert peak(*arguments, "--memory", need) < parse_size(need)


@slow
def test_thousands_of_score_columns(tmp_path):
    dg.generate(tmp_path / "c", 20_000, degree=5, classes=1500, labelled=0.1)
    arguments = [
        "classify",
        tmp_path / "c/edges",
        tmp_path / "c/labels.tsv",
        "--method",
        "flow",
        "--scores",
        "--tol",
        0.1,
    ]
    few_files = ["bash", "-c", 'ulimit -n 128; exec "$@"', "-", *COMMAND]
    for name in ("r.tsv", "r.parquet"):
        assert peak(*arguments, "--memory", "500MB", "-o", tmp_path / name, program=few_files) < 500e6
    assert pd.read_parquet(tmp_path / "r.parquet").shape[1] > 1400


@slow
def test_huge_labels_and_long_ids(crawl, tmp_path):
    dg.generate(tmp_path / "c", 600_000)
    mistaken = ["bash", "-c", '! "$@"', "-", *COMMAND]
    assert peak("classify", crawl / "store.zarr", tmp_path / "c/edges", "--memory", "600MB", program=mistaken) < 600e6
    names = [f"{i}{'x' * 60_000}" for i in range(1500)]
    (tmp_path / "e.tsv").write_text("".join(f"{u}\t{v}\n" for u, v in zip(names, names[1:] + names[:1])))
    (tmp_path / "l.tsv").write_text("".join(f"{name}\t{i % 2}\n" for i, name in enumerate(names[1:])))
    assert peak("ingest", tmp_path / "e.tsv", "-o", tmp_path / "s.zarr", "--memory", "600MB") < 600e6
    advised("classify", tmp_path / "s.zarr", tmp_path / "l.tsv", "-o", tmp_path / "r.tsv", memory="600MB")


@slow
def test_the_size_that_an_update_asks_for_is_enough(tmp_path):
    dg.generate(tmp_path / "c", 300_000)
    dg.ingest([("a", "b")], tmp_path / "s.zarr")
    advised("update", tmp_path / "s.zarr", "--add", tmp_path / "c/edges", memory="500MB")


def test_a_graph_may_be_collected_while_kept_blocks_are_counted():
    memory = ProcessMemory()

    class Shard:
        def __init__(self, name):
            self.key = (name,)

        @property
        def held(self):
            memory.check_out(("gone",))  # as a finaliser would
            return 1

    for name in ("kept", "gone"):
        memory.check_in(Shard(name))
    assert memory.idle == 1
