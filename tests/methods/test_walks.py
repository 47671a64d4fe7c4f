import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

import distgssl as dg
from tests import oracles
from tests.oracles import scores_of

WALKS = ["flow", "directed", "degree", "undirected", "hub", "authority", "second-order"]


@pytest.mark.parametrize("method", WALKS)
@settings(max_examples=12)
@given(
    st.integers(6, 90),
    st.integers(0, 999),
    st.booleans(),
    st.integers(1, 5),
    st.sampled_from([0.1, 0.9, 0.99, 0.9999]),
    st.sampled_from([2, 5, 11]),
    st.sampled_from(["block-jacobi", "jacobi"]),
)
def test_scores_match_a_dense_solve(method, n, seed, weighted, partitions, alpha, classes, preconditioner):
    w, labels = oracles.lopsided(n, seed, weighted), oracles.pick_labels(n, classes, seed)
    options = {"method": method, "alpha": alpha, "preconditioner": preconditioner, "partitions": partitions}
    found = scores_of(dg.classify(w, labels, balance="none", scores=True, **options))
    assert abs(found - oracles.regularised(oracles.theta(w, method), oracles.one_hot(n, labels), alpha)).max() < 1e-6


@pytest.mark.parametrize(
    "labelled",
    ["citations", "cora", "polblogs", "webkb/cornell", "webkb/texas", "webkb/washington", "webkb/wisconsin"],
    indirect=True,
)
def test_labelled_graphs_match_a_dense_solve(labelled):
    graph = dg.ingest(labelled / "edges.tsv", partitions=3)
    w, labels = graph.to_scipy().toarray(), oracles.pick_labels(graph.nodes, 3, 0, 10)
    named = {graph.node_ids()[node]: kind for node, kind in labels.items()}
    for method, alpha, damping in (("flow", 0.9, 0.85), ("directed", 0.1, 0.99)):
        expected = oracles.regularised(oracles.theta(w, method, damping), oracles.one_hot(len(w), labels), alpha)
        found = scores_of(
            dg.classify(graph, named, method=method, alpha=alpha, damping=damping, balance="none", scores=True)
        )
        assert np.linalg.norm(found - expected) < 1e-6 * np.linalg.norm(expected)


@pytest.mark.parametrize("method", ["flow", "directed", "degree", "undirected"])
def test_an_undirected_graph_gives_the_regulariser_of_2004(method):
    w = oracles.communities([15, 15], 0)[0]
    w = np.maximum(w, w.T)
    options = {"damping": 0.9999} if method in ("flow", "directed") else {}
    assert dg.analysis.theta(w, method, **options) @ np.eye(30) == pytest.approx(
        oracles.theta(w, "undirected"), abs=1e-4
    )


@pytest.mark.parametrize("source", [pytest.param("cnr-2000", marks=pytest.mark.slow), "generated"])
def test_block_jacobi_takes_fewer_iterations_on_a_crawl(request, crawl, source):
    graph = dg.ingest(
        crawl / "edges" if source == "generated" else request.getfixturevalue("data") / source / "edges.tsv.gz"
    )
    labels = {str(node): kind for node, kind in oracles.pick_labels(graph.nodes, 2, 0, 50).items()}
    default, point = (dg.classify(graph, labels, method="flow", preconditioner=name) for name in (None, "jacobi"))
    assert default.report["preconditioner"] == "block-jacobi"
    assert default.report["iterations"] < point.report["iterations"]
    assert (default.to_pandas()["label"] == point.to_pandas()["label"]).mean() > 0.9995


def forward_only(rank, how):
    share = rank.map(lambda d: 0.5 / np.maximum(d, 1), dg.analysis.Matrix(rank, "both").row_sums())
    return dg.analysis.OneStep(rank, rank.map(np.sqrt, share))


def test_a_walk_of_ones_own():
    w, labels = oracles.lopsided(40, 3), oracles.pick_labels(40, 2, 3)
    expected = oracles.regularised(oracles.theta(w, "undirected") / 2, oracles.one_hot(40, labels), 0.9)
    assert scores_of(dg.classify(w, labels, method=forward_only, balance="none", scores=True)) == pytest.approx(
        expected, abs=1e-6
    )


@pytest.mark.parametrize(("p", "alpha"), [(1, 0.1), (1.5, 0.5), (2, 0.9), (3, 0.9)])
def test_the_p_laplacian_minimises_equation_18(p, alpha):
    w, labels = oracles.lopsided(14, 5, True), {0: "a", 5: "b", 9: "a"}
    walk, y = oracles.teleporting(w), oracles.one_hot(14, labels)
    pi = oracles.stationary(walk)

    def objective(f, column):
        g = f / np.sqrt(pi)
        norms = pi * (walk * (g - g[:, None]) ** 2).sum(axis=1)
        return ((norms + 1e-12) ** (p / 2)).sum() / 2 + (1 / alpha - 1) * ((f - column) ** 2).sum()

    found = scores_of(
        dg.classify(w, labels, method="p-laplacian", p=p, alpha=alpha, balance="none", scores=True, partitions=2)
    )
    for f, column in zip(found.T, y.T):
        best = minimize(objective, column, args=(column,), method="BFGS", jac="3-point", options={"gtol": 1e-9})
        assert objective(f, column) <= best.fun + 1e-9
        assert f == pytest.approx(best.x, abs=1e-4)


def test_a_collapsed_solution_is_an_error():
    with pytest.raises(dg.InputError, match=r"collapsed.*lower alpha"):
        dg.classify(oracles.communities([20, 20], 0)[0], {0: "a", 30: "b"}, method="p-laplacian", p=1, alpha=0.9)


@pytest.mark.parametrize(("labelled", "gap"), [("cora", 0.3), ("citations", 0.2)], indirect=["labelled"])
def test_accuracy_from_five_percent(labelled, gap):
    truth = pd.read_csv(labelled / "labels.tsv", sep="\t", header=None, dtype=str).set_index(0)[1]
    given = truth.sample(frac=0.05, random_state=0)
    table = dg.classify(labelled / "edges.tsv", given).to_pandas().dropna().set_index("node").drop(given.index)
    right = (table["label"] == truth[table.index])[table["confidence"].sort_values().index]
    assert right.mean() > 0.72
    assert right[-len(right) // 10 :].mean() > right[: len(right) // 10].mean() + gap


def test_accuracy_does_not_loosen_with_size():
    """A small graph's scores are the same when it is one component among 200,000 nodes."""
    w, labels = oracles.lopsided(50, 0), oracles.pick_labels(50, 2, 0)
    large = sp.block_diag([w, sp.eye_array(200_000, k=1)], format="csr")
    expected = oracles.regularised(oracles.theta(w, "flow"), oracles.one_hot(50, labels), 0.9)
    assert abs(scores_of(dg.classify(large, labels, balance="none", scores=True))[:50] - expected).max() < 1e-6
