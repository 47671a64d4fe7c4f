from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import distgssl as dg
from distgssl.linalg import augmented, rational
from distgssl.linalg.chebyshev import Power
from distgssl.methods.lgamma import fractions as layers
from tests import oracles
from tests.oracles import labels_of, scores_of

GAMMAS = [0.3, 0.5, 1, 1.5, 2, 3, 5]


def lgamma(w, labels, **options):
    return dg.classify(w, labels, method="lgamma", balance=options.pop("balance", "none"), scores=True, **options)


@cache
def sizeable(name):
    """A graph of a few thousand nodes, with labels, its Laplacian and that matrix's eigenvectors."""
    if name == "digits":
        from sklearn.datasets import load_digits

        features, truth = load_digits(return_X_y=True)
        graph, truth = dg.knn(features), truth % 2
    else:
        rng, n = np.random.default_rng(0), 2000
        ends = np.column_stack([np.repeat(np.arange(n), 3), (n * rng.random(3 * n) ** 2.5).astype(int)])
        ends[:, 1] += (rng.random(3 * n) < 0.9) * (ends[:, 0] % 2 - ends[:, 1] % 2)
        graph, truth = dg.ingest(sp.coo_array((np.ones(3 * n), ends.T), (n, n)), weights="none"), np.arange(n) % 2
    lap = oracles.laplacian(graph.to_scipy().toarray())
    return graph, {node: int(truth[node]) for node in oracles.pick_labels(len(lap), 1, 0, 40)}, lap, np.linalg.eigh(lap)


@pytest.mark.slow
@pytest.mark.parametrize("gamma", GAMMAS)
@pytest.mark.parametrize("name", ["digits", "power law"])
def test_thousands_of_nodes_match_an_eigendecomposition(name, gamma):
    graph, labels, lap, eigen = sizeable(name)
    result = lgamma(graph, labels, gamma=gamma)
    expected = oracles.lgamma(
        oracles.matrix_power(lap, gamma, eigen), oracles.one_hot(len(lap), labels), result.report["mu"]
    )
    error = np.linalg.norm(scores_of(result) - expected) / np.linalg.norm(expected)
    assert result.report["diagonal"] == "exact" and error < (1e-3 if gamma % 1 else 1e-6)
    exact, estimated = (
        lgamma(graph, labels, gamma=gamma, diagonal=how, balance="mass") for how in ("exact", "estimate")
    )
    assert np.mean(np.array(labels_of(exact)) != labels_of(estimated)) < 0.01


@pytest.mark.parametrize("gamma", [*GAMMAS, 2.5])
@settings(max_examples=6)
@given(
    st.integers(6, 60),
    st.integers(0, 999),
    st.booleans(),
    st.integers(1, 3),
    st.sampled_from([1e-3, 0.1, 10]),
    st.sampled_from([2, 6]),
)
def test_scores_match_the_formula_and_keep_their_mass(gamma, n, seed, weighted, partitions, mu, classes):
    w, labels = oracles.lopsided(n, seed, weighted, 2), oracles.pick_labels(n, classes, seed)
    w = np.sqrt(w)
    y, found = oracles.one_hot(n, labels), scores_of(lgamma(w, labels, gamma=gamma, mu=mu, partitions=partitions))
    expected = oracles.lgamma(oracles.matrix_power(oracles.laplacian(w), gamma), y, mu)
    assert np.linalg.norm(found - expected) < (1e-3 if gamma % 1 else 1e-6) * np.linalg.norm(expected)
    assert found.sum(axis=0) == pytest.approx(y.sum(axis=0), rel=1e-5)


@pytest.mark.parametrize("gamma", [0.5, 1, 2])
def test_the_normalised_model(gamma):
    w, labels = oracles.communities([20, 25], 0)[0], {0: 0, 30: 1}
    lap = oracles.laplacian(w)
    root = np.sqrt(lap.diagonal())[:, None]
    powered = oracles.matrix_power(lap / root / root.T, gamma)
    expected = 0.01 * root * np.linalg.solve(powered + 0.01 * np.eye(45), oracles.one_hot(45, labels) / root)
    assert scores_of(lgamma(w, labels, gamma=gamma, mu=0.01, laplacian="normalized")) == pytest.approx(
        expected, abs=1e-4
    )


def test_gamma_one_is_personalised_pagerank():
    w = oracles.communities([20, 20], 0)[0] * (1 - np.eye(40))
    expected = dg.pagerank(np.maximum(w, w.T), seeds=[3], damping=1 / 1.2).to_pandas()["score"]
    assert scores_of(lgamma(w, {3: 0, 30: 1}, gamma=1, mu=0.2))[:, 0] == pytest.approx(expected, abs=1e-7)


@given(st.integers(3, 40), st.integers(0, 999), st.floats(0.1, 6))
def test_lemma_1_and_the_two_regimes(n, seed, gamma):
    w = oracles.lopsided(n, seed)
    weights, degrees = dg.analysis.lgamma_graph(w, gamma)
    assert (degrees >= 0).all() and weights.sum(axis=1) == pytest.approx(degrees, abs=1e-9 * degrees.max())
    assert gamma > 1 or weights.min() > -1e-9


@settings(max_examples=8)
@given(st.integers(0, 999), st.sampled_from([0.5, 1, 1.5, 2, 3]))
def test_stationarity_limits_and_confinement(seed, gamma):
    w = oracles.communities([8, 12], seed, 3, 0.5)[0]
    graph, each_alone = dg.ingest(w), {node: node for node in range(20)}
    degrees = dg.analysis.lgamma_graph(graph, gamma)[1]
    pi, response = degrees / degrees.sum(), scores_of(lgamma(graph, each_alone, gamma=gamma, mu=0.3))
    assert response @ pi == pytest.approx(pi, abs=1e-4)
    assert scores_of(lgamma(graph, {0: 0, 9: 1}, gamma=gamma, mu=1e-8))[:, 0] == pytest.approx(pi, abs=1e-3)
    assert scores_of(lgamma(graph, {0: 0, 9: 1}, gamma=gamma, mu=1e7))[:, 0] == pytest.approx(np.eye(20)[0], abs=1e-5)
    inside = np.arange(20) < 8 if degrees[:8].sum() < degrees[8:].sum() else np.arange(20) >= 8
    leak = (response @ (degrees * inside / degrees[inside].sum()))[~inside].sum()  # seeds drawn in proportion to D_γ
    assert leak <= dg.conductance(graph, np.flatnonzero(inside), gamma) / 0.3 + 1e-4


@pytest.mark.parametrize("gamma", [0.3, 1.5, 4.5])
def test_the_polynomial_keeps_zero_and_nears_the_power(gamma):
    x = np.linspace(1, 100, 500)
    assert Power(gamma, 100, 80)(np.zeros(1)) == 0
    assert Power(gamma, 100, 80, 7)(x) == pytest.approx(x**gamma, rel=1e-4)


def test_the_augmented_system_tames_hubs_and_plain_cg_takes_over_if_it_stalls(monkeypatch):
    w, labels = sp.csr_array(oracles.lopsided(1500, 0)), oracles.pick_labels(1500, 2, 0)
    fast = lgamma(w, labels, mu=1e-3)
    monkeypatch.setattr(augmented, "PATIENCE", 1)
    plain = lgamma(w, labels, mu=1e-3)
    assert fast.report["passes"] < plain.report["passes"] / 4
    assert scores_of(fast) == pytest.approx(scores_of(plain), abs=1e-7)


@pytest.mark.parametrize("gamma", [0.1, 0.5, 0.99, 1.01, 1.5, 1.9])
def test_the_fractions_keep_zero_and_near_the_power(gamma):
    fractions, x = rational.Fractions.fit(gamma, 1e-9, 0.05, 1e4, 1e-4), np.geomspace(1e-9, 1e4, 999)
    assert fractions(np.zeros(1)) == 0
    assert (abs(fractions(x) - x**gamma) < 2e-4 * (x**gamma + 0.05**gamma)).all()


@pytest.mark.parametrize("gamma", [0.3, 1.5])
@pytest.mark.parametrize("module, name", [(rational, "MOST_POLES"), (augmented, "PATIENCE")])
def test_fractions_tame_hubs_and_the_polynomial_takes_over_if_they_fail(gamma, module, name, monkeypatch):
    w, labels = sp.csr_array(oracles.lopsided(400, 0)), oracles.pick_labels(400, 2, 0)
    fast = lgamma(w, labels, gamma=gamma, diagonal="estimate")
    monkeypatch.setattr(module, name, 0)
    plain = lgamma(w, labels, gamma=gamma, diagonal="estimate")
    assert (fast.report["form"], plain.report["form"]) == ("rational", "polynomial")
    assert fast.report["passes"] < plain.report["passes"] / 2
    assert np.linalg.norm(scores_of(fast) - scores_of(plain)) < 1e-3 * np.linalg.norm(scores_of(plain))


@pytest.mark.parametrize("gamma", [0.5, 0.9, 1.5])
def test_outliers_and_a_component_of_faint_links_cost_no_accuracy_and_few_passes(gamma):
    w = oracles.communities([40, 40], 0)[0]
    labels, scale = {0: 0, 50: 1, 85: 0, 130: 1}, np.ones(160)
    scale[[7, 17, 27, 47]] = 1e-6, 1e-12, 1e-20, 1e-30
    graph = sp.block_diag([w, 1e-4 * w]).toarray() * np.minimum.outer(scale, scale)
    result = lgamma(graph, labels, gamma=gamma, diagonal="estimate")
    lap = oracles.laplacian(graph)
    d, m2 = lap.diagonal(), (lap**2).sum(axis=1)
    m = result.report["mu"] * (d**gamma if gamma < 1 else d ** (2 - gamma) * m2 ** (gamma - 1))
    powered = sp.block_diag([oracles.matrix_power(lap[part, part], gamma) for part in np.s_[:80, 80:]]).toarray()
    expected = m[:, None] * np.linalg.solve(powered + np.diag(m + 1e-13), oracles.one_hot(160, labels))
    assert np.linalg.norm(scores_of(result) - expected) < 1e-3 * np.linalg.norm(expected)
    assert result.report["form"] == "rational" and result.report["iterations"] < 400


@pytest.mark.parametrize("room, form", [(40_000, "rational"), (100, "polynomial")])
def test_many_labelled_components_take_few_iterations(room, form, monkeypatch):
    monkeypatch.setattr(layers, "MOST_PIECES", room)
    w = sp.block_diag([sp.eye_array(2 + i % 3, k=1) for i in range(600)], format="csr")
    labels = {9 * i + start: (i + start) % 2 for i in range(200) for start in (0, 2, 5)}
    result = lgamma(w, labels, gamma=0.5, mu=1e-4, diagonal="estimate", partitions=3)
    assert result.report["form"] == form and result.report["iterations"] < 40
    assert scores_of(result).sum(axis=0) == pytest.approx([300, 300], rel=1e-5)


def test_a_small_mu_is_not_taken_for_hopeless_with_fractions():
    report = lgamma(oracles.lopsided(300, 0), {0: 0, 9: 1}, gamma=0.5, mu=1e-4, diagonal="estimate").report
    assert report["form"] == "rational" and report["predicted_passes"] < 100 * report["passes"]


def test_mu_auto_scores_every_candidate_in_shared_passes():
    w, truth = oracles.communities([150, 150], 0, 3, 1.5)
    labels = {node: int(truth[node]) for node in range(0, 300, 6)}
    report = lgamma(w, labels, gamma=1, mu="auto").report
    scores = report["mu_scores"]  # the default stays unless another is better by a standard error
    assert len(scores) >= 8 and scores[f"{report['mu']:.3g}"] > max(scores.values()) - 0.05
    assert report["passes"] < 5 * lgamma(w, labels, gamma=1, mu=3e-4).report["passes"]


def test_unequal_labels_do_not_swamp_the_default():
    w, truth = oracles.communities([100, 100], 0, 6, 2)
    labels = {node: int(truth[node]) for node in [*range(4), *range(100, 112)]}
    assert np.mean(labels_of(dg.classify(w, labels, method="lgamma")) == truth) > 0.85


def test_a_hopeless_run_is_refused_at_once():
    n = 300_000
    star = sp.coo_array(
        (np.ones(2 * n - 2), (np.tile(np.arange(1, n), 2), np.r_[np.zeros(n - 1, int), np.arange(n - 1)])), (n, n)
    )
    with pytest.raises(dg.InputError, match=r"passes.*gamma=2.*normalized"):
        dg.classify(star, {node: node for node in range(4000)}, method="lgamma", gamma=4.5, mu=1e-10)  # days of work


@pytest.mark.parametrize(
    "options", [{"gamma": 0}, {"gamma": -1}, {"gamma": np.nan}, {"mu": 0}, {"mu": -1}, {"mu": 1e-13}]
)
def test_impossible_settings(options):
    with pytest.raises(dg.InputError, match=f"{next(iter(options))}"):
        lgamma(np.ones((3, 3)), {0: 0, 1: 1}, **options)
