import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.linalg import eigsh

import distgssl as dg
from distgssl.analysis import Walk
from tests import oracles

graphs = st.builds(oracles.lopsided, st.integers(3, 30), st.integers(0, 999), st.booleans())


@given(graphs)
def test_lemmas_3_1_and_3_2(w):
    walk, f = Walk.teleporting(w), np.sin(np.arange(len(w)))
    theta = dg.analysis.theta(w) @ np.eye(len(w))
    assert theta == pytest.approx(oracles.theta(w, "directed"), abs=1e-9)
    assert walk.dirichlet(f) == pytest.approx(f @ (f - theta @ f)) == f @ walk.laplacian(f)
    assert abs(np.linalg.eigvalsh(theta)).max() <= 1 + 1e-9
    assert theta @ np.sqrt(walk.stationary) == pytest.approx(np.sqrt(walk.stationary))


@given(graphs)
def test_proposition_4_1_and_equation_12(w):
    walk, rng = Walk.teleporting(w), np.random.default_rng(0)
    flow, inside = walk.stationary[:, None] * walk.transitions.toarray(), np.arange(len(w)) % 3 == 0
    assert flow[inside][:, ~inside].sum() == pytest.approx(flow[~inside][:, inside].sum())
    f, g = rng.normal(size=len(w)), rng.normal(size=w.shape)
    assert walk.gradient(f).multiply(g).sum() == pytest.approx(-f @ walk.divergence(g))
    assert walk.divergence(np.sqrt(flow)) == pytest.approx(0, abs=1e-12)


@given(graphs, st.sampled_from([1.5, 2, 3]))
def test_equation_19(w, p):
    walk, y = Walk.teleporting(w), np.eye(len(w))[0]
    f = oracles.scores_of(
        dg.classify(w, {0: 0, 1: 1}, method="p-laplacian", p=p, alpha=0.2, balance="none", scores=True)
    )[:, 0]
    assert p * walk.p_laplacian(f, p) + 2 * 4 * (f - y) == pytest.approx(0, abs=1e-3)
    f, direction = np.cos(np.arange(len(w))), np.sin(np.arange(len(w)))
    slope = (walk.dirichlet(f + 1e-6 * direction, p) - walk.dirichlet(f - 1e-6 * direction, p)) / 2e-6
    assert slope == pytest.approx(p * walk.p_laplacian(f, p) @ direction, abs=1e-6)


def test_an_undirected_walk_has_the_usual_gradient_and_laplacian():
    w = oracles.communities([10, 10], 0)[0]
    w, f = w + w.T, np.sin(np.arange(20))
    g = f / np.sqrt(w.sum(axis=1))
    assert Walk(w).gradient(f).toarray() == pytest.approx(np.sqrt(w) * (g - g[:, None]))
    assert Walk(w).laplacian(f) == pytest.approx(f - oracles.theta(w, "undirected") @ f)
    with pytest.raises(dg.InputError, match="not strongly connected"):
        Walk(np.eye(3, k=1))


@pytest.mark.parametrize("gamma", [0.5, 2, 2.7])
def test_the_operators_serve_scipy(gamma):
    w = oracles.communities([15, 15], 0)[0]
    operator = dg.analysis.laplacian_power(w, gamma, partitions=2)
    expected = oracles.matrix_power(oracles.laplacian(w), gamma)
    assert operator @ np.eye(30) == pytest.approx(expected, abs=1e-6)
    assert eigsh(operator, 2)[0] == pytest.approx(np.linalg.eigvalsh(expected)[-2:])
