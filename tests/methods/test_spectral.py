import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import distgssl as dg
from distgssl.points import kmeans as clustering
from tests import oracles


def dense_cut(w, parts):
    p = oracles.teleporting(w)
    pi = oracles.stationary(p)
    flow = pi[:, None] * p
    return sum(flow[parts == c][:, parts != c].sum() / pi[parts == c].sum() for c in set(parts))


@pytest.mark.parametrize("method", ["directed", "flow"])
@settings(max_examples=8)
@given(st.integers(0, 999), st.integers(2, 5), st.integers(1, 3), st.sampled_from([1e-5, 1e-9]))
def test_eigenvectors_match_a_dense_decomposition(method, seed, k, partitions, tol):
    w = oracles.communities([12, 20, 9, 15, 11], seed, 3, 0.5)[0]
    w[3] = 0
    result = dg.cluster(w, k, method=method, partitions=partitions, tol=tol, min_component=1)
    operator, vectors = oracles.theta(w, method), result.embedding.to_pandas().drop(columns="node").to_numpy()
    values = np.linalg.eigvalsh(operator)[::-1][:k]
    assert result.report["eigenvalues"] == pytest.approx(values, abs=max(tol, 1e-8))
    assert np.linalg.norm(operator @ vectors - vectors * values, axis=0).max() < 2 * max(tol, 1e-8)
    assert vectors.T @ vectors == pytest.approx(np.eye(k), abs=1e-4)


def test_two_clusters_follow_the_sign_and_report_their_cut():
    w = oracles.communities([30, 50], 0)[0]
    result = dg.cluster(w, 2)
    parts = result.to_pandas()["cluster"].to_numpy(int)
    assert adjusted_rand_score(parts, np.linalg.eigh(oracles.theta(w, "directed"))[1][:, -2] >= 0) == 1
    assert result.report["normalized_cut"] == pytest.approx(dense_cut(w, parts)) == dg.normalized_cut(w, result)


@pytest.mark.parametrize("sample", [10**6, 100])
def test_planted_clusters_are_found_with_and_without_dask_ml(monkeypatch, sample):
    monkeypatch.setattr(clustering, "SAMPLE", sample)
    w, truth = oracles.communities([60, 90, 120, 70], 0)
    assert adjusted_rand_score(truth, dg.cluster(w, 4, partitions=3).to_pandas()["cluster"]) > 0.97


@pytest.mark.parametrize("method", ["directed", "flow"])
def test_small_components_use_up_no_clusters(method):
    w, truth = oracles.communities([60, 60, 60], 0)
    with pytest.warns(dg.DistgsslWarning, match="40 nodes in 20 components"):
        found = dg.cluster(sp.block_diag([w, *[[[0, 1], [1, 0]]] * 20]), 3, method=method).to_pandas()["cluster"]
    assert adjusted_rand_score(truth, found[:180]) > 0.95 and found[180:].isna().all()


@given(st.integers(4, 40), st.integers(0, 999), st.integers(2, 4))
def test_the_normalised_cut(n, seed, k):
    w, parts = oracles.lopsided(n, seed, True), np.random.default_rng(seed).permutation(n) % k
    assert dg.normalized_cut(w, dict(enumerate(parts))) == pytest.approx(dense_cut(w, parts), abs=1e-7)
    assert dg.normalized_cut(w, np.flatnonzero(parts == 0)) == pytest.approx(dense_cut(w, parts == 0), abs=1e-7)


def test_tiny_graphs():
    assert sorted(dg.cluster([(0, 1)], 2).to_pandas()["cluster"]) == [0, 1]
    assert sorted(dg.cluster([(0, 1), (1, 2)], 3).to_pandas()["cluster"]) == [0, 1, 2]
    with pytest.raises(dg.InputError, match="more than the 2 nodes"):
        dg.cluster([(0, 1)], 3)
