import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

import distgssl as dg
from distgssl.graph import search
from distgssl.methods.catalog import METHODS
from tests import oracles
from tests.oracles import labels_of


def path(n):
    return sp.eye_array(n, k=1) + sp.eye_array(n, k=-1)


@pytest.mark.parametrize("method", METHODS)
def test_a_separate_component_gets_no_label(method):
    links = [("a", "b"), ("b", "c"), ("c", "d"), ("e", "f")]
    result = dg.classify(links, {"a": "x", "d": "y"}, method=method)
    found = labels_of(result)
    assert (found[0], found[3:], result.report["unreached"]) == ("x", ["y", None, None], 2)
    assert None not in found[:4]


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=5)
@given(st.integers(6, 60), st.integers(0, 999), st.integers(1, 4))
def test_exactly_the_joined_nodes_are_labelled(method, n, seed, partitions):
    w, labels = oracles.lopsided(n, seed, degree=0.8), oracles.pick_labels(n, 2, seed, 1)
    table = dg.classify(w, labels, method=method, partitions=partitions).to_pandas()
    component = connected_components(w, directed=False)[1]
    assert (table["label"].notna() == np.isin(component, component[list(labels)])).all()
    assert table["label"][list(labels)].tolist() == list(labels.values())
    assert table["confidence"].between(0, 1).all()


@pytest.mark.parametrize("preconditioner", ["block-jacobi", "jacobi"])
@pytest.mark.parametrize("alpha", [0.1, 0.5, 0.9, 0.99])
@pytest.mark.parametrize("n", [10, 40, 64, 100])
def test_a_path_splits_in_the_middle(n, alpha, preconditioner):
    found = labels_of(dg.classify(path(n), {0: "a", n - 1: "b"}, alpha=alpha, preconditioner=preconditioner))
    assert found == ["a"] * (n // 2) + ["b"] * (n // 2)


@pytest.mark.parametrize("alpha", [0.5, 0.9, 0.99])
@pytest.mark.parametrize("n", [150, 200, 333, 1000])
def test_a_longer_path_has_one_boundary_near_the_middle(n, alpha):
    found = labels_of(dg.classify(path(n), {0: "a", n - 1: "b"}, alpha=alpha))
    assert found == sorted(found) and abs(found.count("a") - n / 2) <= 2


def test_a_long_shuffled_chain_is_labelled_to_its_end():
    n = 200_000
    order = np.random.default_rng(0).permutation(n)
    result = dg.classify(
        sp.coo_array((np.ones(n - 1), (order[:-1], order[1:])), (n, n)),
        {int(order[0]): 0, int(order[-1]): 1},
        partitions=4,
    )
    table = result.to_pandas().iloc[order]
    assert table["label"].is_monotonic_increasing and abs(table["label"].sum() - n // 2) < 5
    assert (table["confidence"][1000:-1000] == 0).all() and result.report["from_nearest"] > n - 2000


def test_the_frontier_is_the_same_with_no_memory_to_finish_in(monkeypatch):
    w, labels = oracles.lopsided(300, 2, degree=1.2), oracles.pick_labels(300, 3, 2, 1)
    expected = dg.classify(w, labels, method="hub", partitions=3)
    monkeypatch.setattr(search, "LINK_BYTES", 10**15)
    assert expected.report["from_nearest"] > 50
    assert labels_of(dg.classify(w, labels, method="hub", partitions=3)) == labels_of(expected)


@pytest.mark.parametrize("method", METHODS)
def test_a_label_on_a_lone_loop_disturbs_nothing(method):
    w, truth = oracles.communities([30, 30], 1)
    labels = {0: 0, 1: 0, 2: 0, 40: 1, 41: 1, 42: 1}
    found = labels_of(dg.classify(sp.block_diag([w, [[1]]]), {**labels, 60: 2}, method=method))
    assert found[60] == 2 and 2 not in found[:60]
    assert np.mean(found[:60] == truth) > 0.8


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "w",
    [np.roll(np.eye(6), 1, 1), np.eye(6)[[0] * 6] * (np.arange(6) > 0)[:, None], np.eye(2, k=1), np.zeros((3, 3))],
    ids=["cycle", "star", "edge", "empty"],
)
def test_degenerate_graphs(method, w):
    table = dg.classify(w, {0: "a", 1: "b"}, method=method, scores=True).to_pandas()
    assert table["label"][:2].tolist() == ["a", "b"]
    assert np.isfinite(table.drop(columns=["node", "label"]).to_numpy(float)).all()


@pytest.mark.parametrize(("balance", "masses"), [("mass", [1, 1]), ("counts", [4, 1])])
def test_balancing_sets_each_class_mass(balance, masses):
    labels = {0: "a", 1: "a", 2: "a", 3: "a", 40: "b"}
    result = dg.classify(oracles.communities([30, 30], 0)[0], labels, balance=balance, scores=True)
    scores = oracles.scores_of(result)
    assert scores.sum(axis=0) == pytest.approx(masses)
    assert labels_of(result)[4:40] == ["ab"[c] for c in scores.argmax(axis=1)[4:40]]


@pytest.mark.parametrize("priors", ["0=0.05", {0: 0.1, 1: 0.3, 2: 0.6}, "1=50%"])
def test_priors_set_the_predicted_shares(priors):
    w, truth = oracles.communities([60, 340, 600], 0, across=2)
    labels = {int(node): int(truth[node]) for node in [*range(10), *range(100, 110), *range(500, 510)]}
    shares = dg.classify(w, labels, priors=priors).report["predicted_shares"]
    for kind, share in {"0=0.05": {0: 0.05}, "1=50%": {1: 0.5}}.get(str(priors), priors).items():
        assert shares[str(kind)] == pytest.approx(share, abs=0.003)


@pytest.mark.parametrize("method", ["flow", "lgamma", "auto"])
def test_relabel_corrects_what_the_report_contradicts(method):
    w, truth = oracles.communities([150, 150], 0)
    labels = {node: int(truth[node]) for node in range(0, 300, 2)}
    wrong = [10, 50, 200, 260]
    labels.update({node: 1 - labels[node] for node in wrong})
    kept = dg.classify(w, labels, method=method)
    assert sorted(each["node"] for each in kept.report["contradicted"]) == wrong
    assert all(labels_of(kept)[node] == labels[node] for node in wrong)
    assert labels_of(dg.classify(w, labels, method=method, relabel=True)) == truth.tolist()


def test_ties_do_not_depend_on_input_order():
    links = [("l", "m"), ("m", "l"), ("r", "m"), ("m", "r")]
    assert labels_of(dg.classify(links, {"l": "b", "r": "a"})) == labels_of(
        dg.classify(links[::-1], {"r": "a", "l": "b"})
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_warm_start_invents_no_labels_in_a_part_since_cut_off(seed):
    apart = sp.block_diag([oracles.communities([30, 30], seed)[0]] * 2).toarray()
    joined, labels = apart + np.eye(120, k=100), {0: "a", 40: "b"}
    earlier = dg.classify(joined, labels, alpha=0.99, scores=True)
    assert dg.classify(apart, labels, alpha=0.99, warm_start=earlier).report["unreached"] == 60
