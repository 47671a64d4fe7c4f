import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest

import distgssl as dg
from tests import oracles
from tests.clusters import Cluster, until
from tests.conftest import command
from tests.methods.test_walks import forward_only

pytestmark = pytest.mark.xdist_group("cluster")
ENDLESS = {"alpha": 1 - 1e-9, "preconditioner": "jacobi", "max_iter": 10**7}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two workers that share memory, and a third that is reached only over TCP."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_workers(1, DISTGSSL_SHARED_MEMORY="0")
        yield cluster


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    w, truth = oracles.communities([70, 90, 60], 0, 3, 0.4)
    w = np.pad(w * np.random.default_rng(0).uniform(0.5, 2, w.shape), (0, 40))
    w[np.arange(221, 258), np.arange(222, 259)] = w[5, 221] = 1
    order = np.random.default_rng(0).permutation(260)
    graph = dg.ingest(w[order][:, order], tmp_path_factory.mktemp("small") / "s.zarr", partitions=5)
    return graph, {int(np.argsort(order)[node]): int(truth[node]) for node in range(0, 220, 7)}


@pytest.mark.parametrize("preconditioner", ["block-jacobi", "jacobi"])
@pytest.mark.parametrize("method", ["flow", "directed"])
def test_threads_give_identical_results_and_workers_agree(cluster, crawl, method, preconditioner):
    options = {"method": method, "preconditioner": preconditioner, "scores": True}
    results = [
        dg.classify(crawl / "store.zarr", crawl / "labels.tsv", **options, **where)
        for where in ({"threads": 1}, {"threads": 3}, {"scheduler": cluster.address})
    ]
    assert results[0].to_arrow().equals(results[1].to_arrow())
    oracles.assert_agree(results[2].to_arrow(), results[0].to_arrow())
    assert len(results[2].report["run"]["halo"]) == 3 and 0 < max(results[2].report["run"]["halo"]) < 20_000


JOBS = {
    "pagerank": lambda graph, labels: dg.pagerank(graph, seeds=labels, reverse=True),
    "second-order": lambda graph, labels: dg.classify(graph, labels, method="second-order", priors="0=0.2"),
    "own walk": lambda graph, labels: dg.classify(graph, labels, method=forward_only, alpha=0.1, top=9),
    "p-laplacian": lambda graph, labels: dg.classify(graph, labels, method="p-laplacian", tol=1e-3),
    "augmented": lambda graph, labels: dg.classify(graph, labels, method="lgamma", mu=0.01),
    "fractional": lambda graph, labels: dg.classify(
        graph, labels, method="lgamma", gamma=0.5, mu="auto", diagonal="estimate", tol=1e-4
    ),
    "auto": lambda graph, labels: dg.classify(graph, labels, method="auto", scores=True),
    "sweep": lambda graph, labels: dg.sweep(graph, labels, mu=0.1),
    "sketched sweep": lambda graph, labels: dg.sweep(
        graph, labels, gamma=4, mu=1, class_=0, diagonal="estimate", tol=1e-3
    ),
    "cluster": lambda graph, _: dg.cluster(graph, 3, min_component=1, tol=1e-2),
    "evaluate": lambda graph, labels: dg.evaluate(graph, labels, repeats=3),
    "warm": lambda graph, labels: dg.classify(
        graph, labels, warm_start=dg.classify(graph, labels, alpha=0.8, scores=True)
    ),
}


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "auto")) for name in JOBS])
def test_every_method_runs_on_workers(cluster, small, name):
    expected = JOBS[name](*small).to_arrow()
    with dg.connect(cluster.client):
        found = JOBS[name](*small).to_arrow()
        assert name != "auto" or JOBS[name](*small).to_arrow().equals(found)
    oracles.assert_agree(found, expected)


def test_one_pass_work_runs_on_workers(cluster, tmp_path):
    with dg.connect(cluster.address, work_dir=tmp_path / "work"):
        dg.generate(tmp_path / "g", 3000, urls=True)
        graph = dg.ingest(tmp_path / "g/edges", tmp_path / "s.zarr", partitions=4)
        dg.verify(dg.compact(dg.update(graph, add=[("a", "b")])))
        result = dg.pagerank(graph, output=tmp_path / "r.parquet", parts=True)
        assert result.to_dask().compute(scheduler=cluster.client)["score"].sum() == pytest.approx(1)
        assert dg.knn(np.arange(20.0)[:, None], k=2).nodes == 20
        with pytest.raises(dg.InputError, match="row 2"):
            dg.ingest([("a", "b", 1), ("b", "c", -1)])
        with pytest.raises(dg.ConvergenceError):
            dg.pagerank(graph, max_iter=1)
    assert (
        graph.snapshot.generation.fingerprint
        == dg.ingest(tmp_path / "g/edges", partitions=4).snapshot.generation.fingerprint
    )
    assert len(list((tmp_path / "r.parquet").glob("part-*"))) == 4


def test_the_current_dask_client_is_used(cluster, small):
    with cluster.client.as_current():
        assert len(dg.pagerank(small[0]).report["run"]["halo"]) == 3


@pytest.mark.parametrize("on_cluster", [False, True])
def test_progress_sharing_and_cancelling(cluster, chain, small, on_cluster):
    with dg.connect(cluster.address if on_cluster else None) as client:
        job = client.submit(dg.classify, chain / "store.zarr", chain / "labels.tsv", **ENDLESS)
        until(lambda: job.progress.stage == "classifying")
        other = client.submit(dg.classify, *small)
        assert other.result(120).report["iterations"] > 0 and other.status == "finished"
        assert job.status == "running" and job.cancel() and job.status == "cancelled"
        with pytest.raises(dg.CancelledError):
            job.result()
        until(cluster.idle, 20)


@pytest.mark.slow
def test_the_scheduler_holds_one_task_a_worker_however_long_the_solve(cluster, chain):
    with dg.connect(cluster.address) as client:
        job = client.submit(dg.classify, chain / "store.zarr", chain / "labels.tsv", **ENDLESS)
        for iteration in (10, 500):
            until(
                lambda: (
                    (progress := job.progress).stage == "classifying"
                    and int(progress.detail.split()[1].rstrip(",")) > iteration
                )
            )
            assert cluster.tasks() == len(cluster.workers) + 1  # and the finished one whose result claims a worker


def test_a_worker_that_cannot_see_the_store_or_differs_is_named(cluster, small):
    address = min(cluster.client.nthreads())
    with pytest.raises(dg.InputError, match=r"worker tcp://127.0.0.1:\d+ cannot see memory://"):
        dg.ingest([(0, 1)], "memory://only-here.zarr", scheduler=cluster.address, work_dir=cluster.folder)

    def set_version(version):
        import distgssl

        distgssl.__version__ = version

    cluster.client.run(set_version, "0.0.1", workers=[address])
    try:
        with pytest.raises(dg.InputError, match=f"{address} has distgssl version 0.0.1"):
            dg.pagerank(small[0], scheduler=cluster.address)
    finally:
        cluster.client.run(set_version, dg.__version__)


@pytest.mark.slow
def test_the_command_line_starts_workers(crawl):
    arguments = ["classify", crawl / "edges", crawl / "labels.tsv", "--partitions", 4, "-q"]
    local, workers = command(*arguments), command(*arguments, "--workers", 2)
    assert (workers.returncode, workers.stderr) == (0, "")
    oracles.assert_agree(oracles.table_of(workers.stdout), oracles.table_of(local.stdout))


def test_a_local_cluster_listens_on_loopback_only():
    with dg.connect(workers=1):
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        hosts = [
            link.laddr.ip for process in processes for link in process.net_connections() if link.status == "LISTEN"
        ]
    assert len(hosts) >= 3 and set(hosts) == {"127.0.0.1"}


def test_a_dask_table_is_read_lazily_unless_the_cluster_holds_it(cluster, tmp_path, monkeypatch):
    lazy = dd.from_map(lambda i: pd.DataFrame({"source": range(i), "target": 9 + i}), [0, 1, 2])
    expected = {(0, 10): 1, (0, 11): 1, (1, 11): 1}
    with cluster.client.as_current(), dg.connect(cluster.address, work_dir=tmp_path):
        assert oracles.edge_set(dg.ingest(cluster.client.persist(lazy)))[0] == expected
        monkeypatch.delattr(dd.DataFrame, "to_parquet")
        assert oracles.edge_set(dg.ingest(lazy))[0] == expected
