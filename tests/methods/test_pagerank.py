import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import distgssl as dg
from tests import oracles


def ranks(*args, **options):
    return dg.pagerank(*args, **options).to_pandas()["score"].to_numpy()


@given(
    st.integers(2, 120),
    st.integers(0, 999),
    st.booleans(),
    st.integers(1, 5),
    st.sampled_from([0.0, 0.5, 0.85, 0.99, 0.999]),
    st.booleans(),
    st.booleans(),
)
def test_is_within_its_bound_of_a_dense_solve(n, seed, weighted, partitions, damping, personal, reverse):
    w, seeds = oracles.lopsided(n, seed, weighted), list(oracles.pick_labels(n, 1, seed)) if personal else None
    result = dg.pagerank(w, damping=damping, seeds=seeds, reverse=reverse, partitions=partitions, max_iter=100_000)
    error = abs(result.to_pandas()["score"] - oracles.pagerank(w.T if reverse else w, damping, seeds)).sum()
    assert error <= result.report["error_bound"] + 1e-11 <= 1.01e-8


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0 1\n1 2\n0 2\n0 3\n", [0.168, 0.216, 0.400, 0.216]),
        ("0 1\n0 1\n0 2\n1 0\n2 0\n", [0.486, 0.257, 0.257]),
        ("1 2\n2 3\n3 1\n2 2\n", [0.26592, 0.480056, 0.254024]),
        ("a b\nb c\nc a\n", [1 / 3] * 3),
        ("a a\n", [1]),
    ],
)
def test_known_answers(write, text, expected):
    assert ranks(write("edges.txt", text)) == pytest.approx(expected, abs=5e-4)


def test_a_graph_without_edges_is_uniform():
    assert ranks(np.zeros((4, 4))) == pytest.approx([0.25] * 4)


@pytest.mark.parametrize("step", [1, -1])
def test_a_long_chain_converges_in_either_direction(step):
    n = 20_000
    exact = (1 - 0.99 ** np.arange(1, n + 1))[::step]
    assert abs(ranks(sp.eye_array(n, k=step), damping=0.99, partitions=3) - exact / exact.sum()).sum() < 1e-8


def test_extreme_weights_change_nothing():
    w = oracles.lopsided(40, 1, True)
    scale = np.where(np.arange(40) % 2, 1e-200, 1e200)[:, None]
    assert abs(ranks(w * scale) - oracles.pagerank(w)).sum() < 1e-8


@pytest.mark.parametrize("source", [pytest.param("cnr-2000", marks=pytest.mark.slow), "generated"])
def test_a_crawl_matches_igraph(request, crawl, source):
    import igraph

    public = source != "generated" and request.getfixturevalue("data") / source / "edges.tsv.gz"
    graph = dg.ingest(public) if public else dg.open_graph(crawl / "store.zarr")
    peer = igraph.Graph(graph.nodes, np.column_stack(graph.to_scipy().nonzero()), directed=True)
    assert abs(ranks(graph) - peer.pagerank()).sum() < 1e-8


def test_graphalytics(data):
    expected = np.loadtxt(data / "graphalytics/pr/dir-output")
    assert ranks(data / "graphalytics/pr/dir-input", tol=1e-12) == pytest.approx(expected[:, 1], rel=1e-9)


def test_a_warm_start_saves_iterations_and_changes_nothing(crawl, tmp_path):
    cold = dg.pagerank(crawl / "store.zarr", output=tmp_path / "ranks.tsv")
    for earlier in (cold, tmp_path / "ranks.tsv"):
        warm = dg.pagerank(crawl / "store.zarr", warm_start=earlier)
        assert warm.report["iterations"] < cold.report["iterations"] / 2
        assert abs(warm.to_pandas()["score"] - cold.to_pandas()["score"]).sum() < 2e-8


def test_a_giant_hub_costs_single_precision_no_extra_round():
    n = 200_000
    pages, rng = np.arange(n), np.random.default_rng(0)
    sources, targets = np.tile(pages, 4), rng.integers(0, n, 4 * n)
    passes = []
    for _ in range(2):
        w = sp.csr_array((np.ones(4 * n), (sources, targets)), (n, n))
        passes.append(dg.pagerank(w, weights="none").report["passes"])
        targets[:n] = 0
    assert passes[1] <= passes[0] + 6
