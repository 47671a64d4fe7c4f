"""Without a tolerance, `classify` stops early, and that must not show in what it writes."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import distgssl as dg


def grid(side):
    line = sp.eye_array(side, k=1)
    return sp.kronsum(line, line).tocsr()


def with_leaves(hubs, core=60_000, leaves=900_000):
    """Twenty communities, some of whose nodes link to very many leaves."""
    rng, size = np.random.default_rng(0), core // 20
    sources = rng.integers(core, size=400_000)
    inside = rng.random(len(sources)) < 0.8
    near, far = sources // size * size + rng.integers(size, size=len(sources)), rng.integers(core, size=len(sources))
    owners = rng.choice(core, hubs, replace=False)[(hubs * rng.random(leaves) ** 2).astype(int)]
    ends = np.append(sources, owners), np.append(np.where(inside, near, far), core + np.arange(leaves))
    return sp.csr_array((np.ones(len(ends[0]), bool), ends), (core + leaves,) * 2)


def assert_alike(early, late):
    first, second = early.to_pandas(), late.to_pandas()
    assert (first["label"].astype(object).fillna(-1) != second["label"].astype(object).fillna(-1)).mean() <= 1e-4
    assert (abs(first["confidence"].fillna(-1) - second["confidence"].fillna(-1)) > 0.01).mean() <= 1e-3


def scattered(nodes, count, classes):
    chosen = np.random.default_rng(count).choice(nodes, count, replace=False)
    return {int(node): i % classes for i, node in enumerate(chosen)}


@pytest.fixture(autouse=True)
def small_solves_settle_too(monkeypatch):
    monkeypatch.setattr("distgssl.methods.catalog.CHEAP", 0)
    monkeypatch.setattr("distgssl.methods.auto.walks.CHEAP", 0)


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("settling")
    dg.generate(folder / "crawl", 60_000, degree=8)
    dg.generate(folder / "hosts", 60_000, degree=10, dangling=0.75, shuffle=True)
    sources = {"path": sp.eye_array(60_000, k=1), "grid": grid(250)}
    for name in ("crawl", "hosts"):
        edges = pd.read_csv(next((folder / name / "edges").iterdir()), sep="\t", header=None).to_numpy()
        sources[name] = sp.csr_array((np.ones(len(edges)), edges.T), (60_000, 60_000))
    return {name: dg.ingest(w, partitions=6) for name, w in sources.items()}


@pytest.mark.filterwarnings("ignore::distgssl.DistgsslWarning")
@pytest.mark.parametrize(("count", "classes"), [(2, 2), (40, 2), (900, 8)])
@pytest.mark.parametrize("name", ["path", "grid", "crawl", "hosts"])
@pytest.mark.parametrize("method", ["auto", "flow", "undirected", "hub"])
def test_a_settled_answer_is_the_converged_one(graphs, name, count, classes, method):
    graph, labels = graphs[name], scattered(60_000, count, classes)
    early, late = (dg.classify(graph, labels, method=method, **tol) for tol in ({}, {"tol": 1e-7}))
    assert late.report["stopped_by"] == "residual"
    assert_alike(early, late)


@pytest.mark.parametrize(("method", "hubs", "each", "seed"), [("auto", 1, 500, 2), ("undirected", 3000, 1500, 1)])
def test_leaves_share_their_hubs_error(method, hubs, each, seed):
    graph, rng = dg.ingest(with_leaves(hubs), partitions=4), np.random.default_rng(seed)
    labels = {int(15_000 * code + i): code for code in range(4) for i in rng.choice(15_000, each, replace=False)}
    assert_alike(*(dg.classify(graph, labels, method=method, **tol) for tol in ({}, {"tol": 1e-7})))


@pytest.mark.parametrize("method", ["auto", "flow", "undirected"])
def test_a_crawl_with_its_own_classes_settles_early(tmp_path, method):
    dg.generate(tmp_path / "crawl", 60_000, degree=11, classes=7, labelled=0.002, seed=8)
    files = dg.ingest(tmp_path / "crawl/edges"), tmp_path / "crawl/labels.tsv"
    early, late = (dg.classify(*files, method=method, **tol) for tol in ({}, {"tol": 1e-7}))
    assert early.report["stopped_by"] == "settled" and early.report["iterations"] < late.report["iterations"]
    assert_alike(early, late)


def test_scores_keep_the_residual_rule(graphs):
    report = dg.classify(graphs["crawl"], scattered(60_000, 900, 8), method="flow", scores=True).report
    assert report["stopped_by"] == "residual" and report["residual"] <= 1e-7


def test_an_alpha_that_needs_double_precision_keeps_it_too(graphs):
    assert dg.classify(graphs["hosts"], scattered(60_000, 900, 8), alpha=0.9999).report["stopped_by"] == "residual"


def test_single_precision_may_fall_short_without_an_error(graphs):
    graph, labels = graphs["grid"], scattered(60_000, 30_000, 2)
    early, late = (dg.classify(graph, labels, method="undirected", alpha=0.9995, **tol) for tol in ({}, {"tol": 1e-7}))
    assert_alike(early, late)
