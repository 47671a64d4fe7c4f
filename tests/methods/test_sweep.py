import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import distgssl as dg
from distgssl.runtime.rank import Rank
from tests import oracles


def members(result, label="seed"):
    table = result.to_pandas()
    return table["node"][table["label"] == label].tolist()


@pytest.mark.parametrize("gamma", [0.5, 1, 1.5, 2, 3])
@settings(max_examples=6)
@given(st.integers(0, 999), st.booleans(), st.integers(1, 4))
def test_the_sweep_matches_brute_force(gamma, seed, weighted, partitions):
    w = oracles.communities([25, 40], seed, 4, 1)[0]
    w *= np.random.default_rng(seed).uniform(0.3, 3, w.shape) if weighted else 1
    powered = oracles.matrix_power(oracles.laplacian(w), gamma)
    f = oracles.lgamma(powered, oracles.one_hot(65, {2: 0, 11: 0}), 0.01)[:, 0]
    order = np.argsort(-f / powered.diagonal())
    values = [oracles.conductance(powered, order[:size]) for size in range(1, 65)]
    result = dg.sweep(w, [2, 11], gamma=gamma, mu=0.01, partitions=partitions, cut="any")
    assert members(result) == sorted(order[: np.argmin(values) + 1])
    assert result.report["sets"]["seed"]["conductance"] == pytest.approx(min(values), rel=1e-3 if gamma % 1 else 1e-9)


@pytest.mark.parametrize("gamma", [1, 2, 3])
def test_ranking_in_many_buckets_changes_nothing(monkeypatch, crawl, gamma):
    options = {"gamma": gamma, "mu": 0.05, "class_": "class1", "tol": 1e-4}
    expected = dg.sweep(crawl / "store.zarr", crawl / "labels.tsv", **options)
    monkeypatch.setattr(Rank, "spare", lambda _: 0)
    found = dg.sweep(crawl / "store.zarr", crawl / "labels.tsv", **options)
    assert found.to_arrow().equals(expected.to_arrow()) and found.report["sets"] == expected.report["sets"]


def test_each_component_with_seeds_is_swept_alone():
    w = oracles.communities([20, 30], 0)[0]
    graph = dg.ingest(sp.block_diag([w, w, [[0]]]))
    result = dg.sweep(graph, {1: "a", 51: "a", 100: "a", 30: "b"})
    assert members(result, "a") == [*range(20), *range(50, 70), 100]
    assert members(result, "b") == list(range(20, 50))
    assert result.report["sets"]["a"]["components"] == 3


@given(st.integers(0, 999), st.floats(0.2, 5))
def test_conductance(seed, gamma):
    w = oracles.communities([10, 15], seed, 3, 1)[0]
    expected = oracles.conductance(oracles.matrix_power(oracles.laplacian(w), gamma), range(10))
    assert dg.conductance(w, range(10), gamma) == pytest.approx(expected, rel=1e-3)


def test_the_estimate_of_gamma_follows_the_slides():
    from scipy.sparse.csgraph import shortest_path

    w, seeds = oracles.communities([120, 120], 0, 3, 0.2)[0], [3, 40, 77]
    lap = oracles.laplacian(w)
    links = np.diag(lap.diagonal()) - lap
    hops = int(shortest_path(links, unweighted=True)[seeds][:, seeds].max())
    mass = np.isin(np.arange(240), seeds) / 3 @ np.linalg.matrix_power(oracles.following(links), hops)
    order = np.argsort(-mass, kind="stable")
    likely = order[np.cumsum(mass[order]) < 0.7]
    report = dg.estimate_gamma(w, seeds, details=True)
    exact = [oracles.conductance(oracles.matrix_power(lap, gamma), likely) for gamma in report["gammas"]]
    assert (report["classes"]["seed"]["hops"], report["classes"]["seed"]["set_size"]) == (hops, len(likely))
    assert exact[report["gammas"].index(report["gamma"])] < 1.05 * min(exact)


def test_the_estimate_copes_with_one_seed_and_with_several_components():
    w = oracles.communities([30, 30], 0)[0]
    graph = dg.ingest(sp.block_diag([w, w, [[0]]]))
    assert dg.estimate_gamma(graph, [1, 5, 70, 120]) == dg.estimate_gamma(graph, [1, 5])
    assert 1 <= dg.estimate_gamma(graph, [1]) <= 7
    assert 1 <= dg.sweep(graph, [1], gamma="auto").report["gamma"] <= 3
    with pytest.raises(dg.InputError, match="no seed has a link"):
        dg.estimate_gamma(graph, [120])


def test_gamma_auto_on_a_graph_too_large_for_exact_degrees():
    ring = [(i, (i + 1) % 5002) for i in range(5002)]
    result = dg.sweep(ring, [0], gamma="auto")
    assert result.to_arrow().equals(dg.sweep(ring, [0], gamma=result.report["gamma"]).to_arrow())
