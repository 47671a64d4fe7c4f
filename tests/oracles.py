"""Dense transcriptions of the papers, which share no code with the package, and lopsided graphs to try them on."""

import io

import numpy as np
import pyarrow.csv
import scipy.sparse as sp


def lopsided(n, seed, weighted=False, degree=3.0):
    """A directed graph with hubs, dangling nodes, self-loops and perhaps isolated nodes."""
    rng = np.random.default_rng(seed)
    sources = rng.integers(0, max(1, int(0.8 * n)), int(degree * n))
    w = np.zeros((n, n))
    w[sources, (n * rng.random(len(sources)) ** 2.5).astype(int)] = (
        rng.lognormal(0, 1.5, len(sources)) if weighted else 1
    )
    w[0, 0] = 1
    order = rng.permutation(n)
    return w[order][:, order]


def communities(sizes, seed, inside=6.0, across=0.3):
    """A directed planted partition, with a ring through all nodes that keeps it connected. Returns its classes too."""
    rng, truth = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    chance = np.where(truth[:, None] == truth, inside / np.array(sizes)[truth], across / len(truth))
    w = 1.0 * (rng.random(chance.shape) < chance)
    w[np.arange(len(truth)), np.roll(np.arange(len(truth)), 1)] = 1
    return w, truth


def pick_labels(n, classes, seed, each=2):
    nodes = np.random.default_rng(seed).choice(n, min(n, classes * each), replace=False)
    return {int(node): i % classes for i, node in enumerate(nodes)}


def one_hot(n, labels):
    classes = sorted(set(labels.values()))
    y = np.zeros((n, len(classes)))
    for node, kind in labels.items():
        y[node, classes.index(kind)] = 1
    return y


def scores_of(result):
    return result.to_pandas().filter(like="score_").to_numpy()


def labels_of(result):
    return result.to_arrow()["label"].to_pylist()


def power(values, exponent):
    return np.where(values > 0, np.where(values > 0, values, 1) ** exponent, 0)


def following(w):
    return w * power(w.sum(axis=1), -1.0)[:, None]


def stationary(p):
    system = np.eye(len(p)) - p.T + 1
    return np.linalg.solve(system, np.ones(len(p)))


def pagerank(w, damping=0.85, seeds=None):
    restart = np.isin(np.arange(len(w)), range(len(w)) if seeds is None else seeds) * 1.0
    a = damping * following(w)
    return stationary(a + np.outer(1 - a.sum(axis=1), restart / restart.sum()))


def teleporting(w, damping=0.85):
    a = damping * following(w)
    return a + (1 - a.sum(axis=1))[:, None] * (1 - np.eye(len(w))) / (len(w) - 1)


def theta_of_walk(p, pi):
    half = np.sqrt(pi)[:, None] * p * power(pi, -0.5)
    return (half + half.T) / 2


def theta(w, method, damping=0.85):
    out, into = w.sum(axis=1), w.sum(axis=0)
    if method == "directed":
        p = teleporting(w, damping)
        return theta_of_walk(p, stationary(p))
    if method in ("flow", "undirected"):
        flow = pagerank(w, damping)[:, None] * damping * following(w)
        s = (flow + flow.T) / 2 if method == "flow" else np.maximum(w, w.T)
        return s * np.outer(power(s.sum(axis=1), -0.5), power(s.sum(axis=1), -0.5))
    if method == "authority":  # back along a link, then forward along another
        return theta_of_walk(following(w.T) @ following(w), into / into.sum())
    if method == "hub":
        return theta(w.T, "authority")
    if method == "second-order":
        return (theta(w, "hub") + theta(w, "authority")) / 2
    assert method == "degree"
    form = np.zeros_like(w)  # equation 5, edge by edge
    for u, v in zip(*w.nonzero()):
        ends = np.array([out[u] ** -0.5, -(into[v] ** -0.5)])
        np.add.at(form, np.ix_([u, v], [u, v]), w[u, v] * np.outer(ends, ends))
    return np.eye(len(w)) - form / 2


def regularised(operator, y, alpha):
    return (1 - alpha) * np.linalg.solve(np.eye(len(y)) - alpha * operator, y)


def laplacian(w):
    w = np.maximum(w, w.T)
    return np.diag(w.sum(axis=1)) - w


def matrix_power(matrix, gamma, eigen=None):
    if gamma % 1 == 0:
        return np.linalg.matrix_power(matrix, int(gamma))
    values, vectors = eigen or np.linalg.eigh(matrix)
    return (vectors * power(np.where(values > 1e-12 * values[-1], values, 0), gamma)) @ vectors.T


def lgamma(powered, y, mu):
    degrees = np.where(powered.diagonal() > 1e-9, powered.diagonal(), 1)
    return mu * np.linalg.solve(powered / degrees + mu * np.eye(len(y)), y)


def conductance(powered, members):
    inside = np.isin(np.arange(len(powered)), members)
    return -powered[inside][:, ~inside].sum() / min(powered.diagonal()[inside].sum(), powered.diagonal()[~inside].sum())


def edge_set(graph):
    """A graph's edges by name, with their weights, and its nodes."""
    names, w = list(graph.node_ids()), sp.coo_array(graph.to_scipy())
    return {(names[u], names[v]): weight for u, v, weight in zip(w.row, w.col, w.data)}, set(names)


def assert_agree(first, second, tolerance=1e-5):
    """Two tables have the same nodes and labels, and numbers that differ only as a solver's tolerance allows."""
    assert first.schema == second.schema
    for name in first.column_names:
        if "float" in str(first[name].type) or "double" in str(first[name].type):
            expected = second[name].to_numpy()
            np.testing.assert_allclose(first[name].to_numpy(), expected, 0, tolerance * np.nanmax(abs(expected)))
        else:
            assert first[name].equals(second[name]), name


def table_of(text):
    return pyarrow.csv.read_csv(io.BytesIO(text.encode()), parse_options=pyarrow.csv.ParseOptions(delimiter="\t"))
