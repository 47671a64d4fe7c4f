"""Every default, on cases whose answer is plain."""

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets, metrics

import distgssl as dg
from distgssl.methods.auto import walks
from tests.oracles import labels_of


def blocks(sizes, inside, across):
    rng, truth = np.random.default_rng(3), np.repeat(np.arange(len(sizes)), sizes)
    w = np.triu(rng.random((len(truth),) * 2) < np.where(truth[:, None] == truth, inside, across), 1)
    return sparse.csr_array(1.0 * (w | w.T)), truth


def first(truth, *counts):
    return {int(node): c for c, count in enumerate(counts) for node in np.flatnonzero(truth == c)[:count]}


def spam_web(n=3000):
    rng, spam = np.random.default_rng(5), np.arange(n) < n // 20
    source, fame = np.repeat(np.arange(n), rng.integers(3, 14, n)), (rng.pareto(1.2, n) + 1) * ~spam
    to_spam = rng.random(len(source)) < np.where(spam[source], 0.7, 0.01)
    target = np.where(to_spam, rng.integers(0, n // 20, len(source)), rng.choice(n, len(source), p=fame / fame.sum()))
    return sparse.csr_array((np.ones(len(source)), (source, target)), (n, n)).sign(), 1 * spam


def test_an_option_that_only_flow_has_selects_it():
    path, ends = nx.path_graph(5), {0: "a", 4: "b"}
    found = [dg.classify(path, ends, **options).report["method"] for options in ({}, {"tol": 1e-3}, {"alpha": 0.5})]
    assert found == ["auto", "auto", "flow"]


@pytest.mark.parametrize("n", [4, 6, 8, 20, 200])
def test_a_path_is_cut_in_the_middle(n):
    for w in (sparse.eye_array(n, k=1), nx.path_graph(n)):
        assert labels_of(dg.classify(w, {0: 0, n - 1: 1})) == [0] * (n // 2) + [1] * (n // 2)


@pytest.mark.parametrize(("method", "least"), [(None, 0.97), ("flow", 0.95)])
def test_unequal_labels_do_not_swamp_a_well_mixed_graph(method, least):
    w, truth = blocks([250, 250], 0.3, 0.1)
    assert np.mean(labels_of(dg.classify(w, first(truth, 20, 40), method=method)) == truth) > least


def test_equal_labels_do_not_make_unequal_classes_equal():
    w, truth = blocks([900, 100], 0.03, 0.005)
    result = dg.classify(w, first(truth, 15, 15))
    assert np.mean(labels_of(result) == truth) > 0.95 and result.report["held_out_accuracy"] is None


def test_a_whitelist_does_not_condemn_the_obscure_and_spam_frames_nobody():
    w, truth = spam_web()
    labels = dict.fromkeys(np.argsort(-w.sum(axis=0) * (1 - truth))[:120].tolist(), 0) | dict.fromkeys(range(45), 1)
    result = dg.classify(w, labels)
    right = np.mean(labels_of(result) == truth)
    assert right > 0.98 and result["confidence"].mean() < right + 0.03 and result.report["held_out_accuracy"] is None
    victims, framed = [node for node in range(1000, 1110) if node not in labels][:100], w.tolil()
    framed[np.ix_(range(5), victims)] = 1
    assert dg.classify(framed.tocsr(), labels)["label"][victims].sum() <= 10


def test_two_labels_a_class_give_no_false_confidence():
    w, truth = blocks([200, 200, 200], 0.03, 0.012)
    result = dg.classify(w, first(truth, 2, 2, 2))
    assert result["confidence"].mean() < np.mean(labels_of(result) == truth) + 0.1


@pytest.mark.parametrize("method", ["auto", "flow", "undirected", "degree", "lgamma"])
def test_no_class_goes_where_it_cannot_reach(method):
    paths = sparse.block_diag([sparse.eye_array(100, k=1)] * 2)
    options = {"mu": 1e-4} if method == "lgamma" else {}
    assert labels_of(dg.classify(paths, {3: 0, 150: 1}, method=method, **options)) == [0] * 100 + [1] * 100


@pytest.mark.parametrize("shape", ["path", "grid", "communities"])
def test_a_settled_answer_is_the_converged_one(shape, monkeypatch):
    monkeypatch.setattr(walks, "CHEAP", 0)
    if shape == "communities":
        w, truth = blocks([1500] * 2, 0.008, 0.001)
        labels = first(truth, 30, 30)
    else:
        w = nx.to_scipy_sparse_array(nx.path_graph(3000) if shape == "path" else nx.grid_2d_graph(90, 70))
        labels = {17: 0, 2500: 1}
    graph = dg.ingest(w, partitions=3)
    settled, converged = dg.classify(graph, labels), dg.classify(graph, labels, tol=1e-7)
    assert converged.report["stopped_by"] == "residual" and (
        settled.report["stopped_by"] == "settled" or shape != "communities"
    )
    assert np.mean(settled["label"] != converged["label"]) <= 1e-4
    assert np.mean(abs(settled["confidence"] - converged["confidence"]) > 0.01) <= 1e-3


MOONS = datasets.make_moons(600, noise=0.08, random_state=1)
CIRCLES = datasets.make_circles(600, noise=0.06, factor=0.5, random_state=1)
BLOBS = datasets.make_blobs([900, 100], centers=[[0, 0], [6, 0]], random_state=2)


@pytest.mark.parametrize("mu", [None, "auto"])
@pytest.mark.parametrize("case", [MOONS, CIRCLES])
def test_lgamma_carries_one_label_as_far_as_it_must(case, mu):
    for count in (1, 3):
        result = dg.classify(dg.knn(case[0]), first(case[1], count, count), method="lgamma", mu=mu)
        assert np.mean(labels_of(result) == case[1]) > 0.95


def test_lgammas_confidence_puts_right_answers_first():
    points, truth = datasets.load_digits(return_X_y=True)
    table = dg.classify(dg.knn(points), first(truth, *[3] * 10), method="lgamma").to_pandas()
    assert metrics.roc_auc_score(table["label"] == truth, table["confidence"]) > 0.8


@pytest.mark.parametrize(("case", "least"), [(datasets.load_digits(return_X_y=True), 0.85), (BLOBS, 0.9)])
def test_a_sweep_returns_the_seeds_community(case, least):
    (points, truth), rng = case, np.random.default_rng(0)
    seeds = {int(node): int(c) for c in set(truth) for node in rng.choice(np.flatnonzero(truth == c), 5, False)}
    found = dg.sweep(dg.knn(points), seeds)["label"]
    sets = [np.isin(np.arange(len(truth)), found.index[found == c]) for c in range(truth.max() + 1)]
    assert np.mean([metrics.matthews_corrcoef(truth == c, members) for c, members in enumerate(sets)]) > least


def test_clusters_are_not_spent_on_whiskers():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1], 300)
    fame = rng.pareto(2, 600) + 0.5
    w = np.triu(rng.random((600, 600)) < np.outer(fame, fame) * np.where(truth[:, None] == truth, 0.03, 0.005), 1)
    graph = nx.from_numpy_array(1 * (w | w.T))
    nx.add_path(graph, [0, *range(600, 606)])
    paper, default = (dg.cluster(graph, 2, method=method)["cluster"][:600].fillna(0) for method in ("flow", None))
    assert metrics.adjusted_rand_score(truth, default) > 0.85 > metrics.adjusted_rand_score(truth, paper)


@pytest.mark.parametrize("case", [MOONS, BLOBS])
def test_even_graphs_keep_their_faint_clusters(case):
    assert metrics.adjusted_rand_score(case[1], dg.cluster(dg.knn(case[0]), 2)["cluster"].fillna(-1)) > 0.9


def test_a_class_that_has_a_component_to_itself_gets_all_of_it():
    w, truth = blocks([60, 20], 0.3, 0)
    assert dg.sweep(w, first(truth, 3, 3))["label"].tolist() == truth.tolist()
