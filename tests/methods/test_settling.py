"""Without a tolerance, `classify` stops early, and that must not show in what it writes."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import distgssl as dg


def grid(side):
    line = sp.eye_array(side, k=1)
    return sp.kronsum(line, line).tocsr()


def scattered(nodes, count, classes):
    chosen = np.random.default_rng(count).choice(nodes, count, replace=False)
    return {int(node): i % classes for i, node in enumerate(chosen)}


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
def test_a_settled_answer_is_the_converged_one(graphs, monkeypatch, name, count, classes, method):
    monkeypatch.setattr("distgssl.methods.catalog.CHEAP", 0)
    monkeypatch.setattr("distgssl.methods.auto.walks.CHEAP", 0)
    graph, labels = graphs[name], scattered(60_000, count, classes)
    early, late = (dg.classify(graph, labels, method=method, **tol) for tol in ({}, {"tol": 1e-7}))
    assert late.report["stopped_by"] == "residual"
    if (method, name, count) in {("auto", "grid", 900), ("flow", "crawl", 900), ("undirected", "crawl", 900)}:
        assert early.report["stopped_by"] == "settled"
    first, second = early.to_pandas().fillna(-1), late.to_pandas().fillna(-1)
    assert (first["label"] != second["label"]).mean() <= 1e-4
    assert (abs(first["confidence"] - second["confidence"]) > 0.01).mean() <= 1e-3


def test_scores_keep_the_residual_rule(graphs, monkeypatch):
    monkeypatch.setattr("distgssl.methods.catalog.CHEAP", 0)
    report = dg.classify(graphs["crawl"], scattered(60_000, 900, 8), method="flow", scores=True).report
    assert report["stopped_by"] == "residual" and report["residual"] <= 1e-7


def test_an_alpha_that_needs_double_precision_keeps_it_too(graphs, monkeypatch):
    monkeypatch.setattr("distgssl.methods.catalog.CHEAP", 0)
    assert dg.classify(graphs["hosts"], scattered(60_000, 900, 8), alpha=0.9999).report["stopped_by"] == "residual"


def test_single_precision_may_fall_short_without_an_error(graphs, monkeypatch):
    monkeypatch.setattr("distgssl.methods.catalog.CHEAP", 0)
    graph, labels = graphs["grid"], scattered(60_000, 30_000, 2)
    early, late = (dg.classify(graph, labels, method="undirected", alpha=0.9995, **tol) for tol in ({}, {"tol": 1e-7}))
    assert (early.to_pandas()["label"].fillna(-1) != late.to_pandas()["label"].fillna(-1)).mean() <= 1e-4
