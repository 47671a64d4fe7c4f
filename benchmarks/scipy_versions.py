"""The same mathematics in SciPy, written as a careful user would: the peer where no library exists.

Run as a script, it is the whole job: `scipy_versions.py EDGES LABELS OUTPUT [int|text]`.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import scipy.sparse as sp


def pagerank(w, damping=0.85, tol=1e-8):
    """Power iteration, to the same guaranteed bound in L1."""
    n, degree = w.shape[0], w.sum(axis=1)
    share, into = np.divide(damping, degree, out=np.zeros(n), where=degree > 0), w.T.tocsr()
    x = np.full(n, 1 / n)
    while True:
        new = into @ (share * x)
        new += (1 - new.sum()) / n
        moved, x = abs(new - x).sum(), new
        if moved * damping / (1 - damping) <= tol:
            return x, share


def cg(operator, b, tol, precondition=None):
    """CG on all columns at once, so that each pass over the matrix serves every class."""
    x, r, p = np.zeros_like(b), b.copy(), b.copy()
    first = squares = inner = np.einsum("ij,ij->j", r, r)
    if precondition:
        inner = np.einsum("ij,ij->j", r, p := precondition(r))
    while (active := squares > tol**2 * first).any():
        q = operator(p)
        step = np.divide(inner, np.einsum("ij,ij->j", p, q), out=np.zeros(len(first)), where=active)
        x += step * p
        q *= step
        r -= q
        squares, last, z = np.einsum("ij,ij->j", r, r), inner, precondition(r) if precondition else r
        inner = squares if z is r else np.einsum("ij,ij->j", r, z)
        p *= np.divide(inner, last, out=np.zeros(len(first)), where=active)
        p += z
    return x


def scaled(w, left, right):
    values = w.data * np.repeat(left, np.diff(w.indptr)) * right[w.indices]
    return sp.csr_array((values, w.indices, w.indptr), shape=w.shape)


def inverse_root(values):
    return np.divide(1, np.sqrt(values), out=np.zeros(len(values)), where=values > 0)


def flow_theta(w, tol=1e-7):
    pi, share = pagerank(w, tol=tol)
    s = scaled(w, pi * share / 2, np.ones(len(pi)))
    s = s + s.T.tocsr()
    unit = inverse_root(s.sum(axis=1))
    return scaled(s, unit, unit), np.sqrt(s.sum(axis=1))


def directed_theta(w, damping=0.85):
    """Return the product with the paper's Θ: one sparse matrix, a term of rank two and a diagonal."""
    pi, share = pagerank(w, damping)
    jump = np.where(share > 0, 1 - damping, 1) / (len(pi) - 1)
    a, b = jump * np.sqrt(pi) / 2, pi**-0.5
    s = scaled(w, np.sqrt(pi) * share / 2, b)
    s = s + s.T.tocsr()
    left, right = np.column_stack([a, b]), np.array([b, a])
    s -= sp.diags_array(jump)
    return lambda x: s @ x + left @ (right @ x)


def one_hot(codes):
    return 1.0 * (codes[:, None] == np.arange(codes.max() + 1))


def regularise(times, y, alpha, tol):
    def operator(p):
        q = times(p)
        q *= -alpha
        q += p
        return q

    return cg(operator, (1 - alpha) * y, tol)


def classify(w, codes, alpha=0.9, tol=1e-7):
    """The default method. Returns labels and confidences."""
    (theta, root), y = flow_theta(w, tol), one_hot(codes)
    f = regularise(theta.dot, y, alpha, tol)
    f *= np.sqrt(y.sum(axis=0)) / (root @ f)
    return np.where(codes >= 0, codes, f.argmax(axis=1)), f.max(axis=1) / np.maximum(f.sum(axis=1), 1e-300)


def laplacian(w):
    links = w.maximum(w.T)
    links = links - sp.diags_array(links.diagonal())
    return (sp.diags_array(links.sum(axis=1)) - links).tocsr()


def chebyshev(lap, function, low, top, degree):
    """Return the product with a function of the Laplacian, by Clenshaw's recurrence."""
    c = np.polynomial.Chebyshev.interpolate(function, degree, [low, top]).coef
    twice = (4 / (top - low) * lap - 2 * (top + low) / (top - low) * sp.eye_array(lap.shape[0])).tocsr()

    def times(x):
        newer, older = c[-1] * x, 0
        for coefficient in c[-2:0:-1]:
            step = twice @ newer
            step -= older
            step += coefficient * x
            newer, older = step, newer
        return twice @ newer / 2 - older + c[0] * x

    return times


def lgamma(w, codes, gamma, mu, tol=1e-7, report=None):
    """Matrix-free CG for γ ≤ 2. A fractional γ gets the polynomial and preconditioner that our `report` names."""
    lap, precondition = laplacian(w), None
    d = lap.diagonal()
    diagonal = d**gamma if gamma <= 1 else d ** (2 - gamma) * lap.multiply(lap).sum(axis=1) ** (gamma - 1)
    unit = np.where(d > 0, inverse_root(diagonal), 1)[:, None]
    rest = lap.dot if gamma == 2 else np.asarray
    if gamma % 1:
        rest = chebyshev(lap, lambda x: x ** (gamma - 1), *report["interval"], report["degree"] - 1)
        if degree := report.get("preconditioner_degree"):
            knee = (mu * np.exp(-2 * np.log(unit).mean())) ** (1 / gamma)
            inverse = chebyshev(lap, lambda x: (1 + x / knee) ** -gamma, 0, report["interval"][1], degree)
            precondition = lambda r: inverse(r / unit) / unit  # noqa: E731
    return cg(lambda p: unit * (lap @ rest(unit * p)) + mu * p, mu * unit * one_hot(codes), tol, precondition) / unit


def scores(w, codes, method, report, gamma=None, mu=None):
    """Any other linear method, at its default settings."""
    if method == "lgamma":
        return lgamma(w, codes, gamma, mu or 0.01**gamma, 1e-7, report)
    if method == "directed":
        return regularise(directed_theta(w), one_hot(codes), 0.99, 1e-7)
    w = w.maximum(w.T) if method == "undirected" else w
    out, into = w.sum(axis=1), w.sum(axis=0)
    b = scaled(w, inverse_root(out), inverse_root(into))
    back = b if method == "undirected" else b.T.tocsr()
    if method == "degree":
        b = (b + back + sp.diags_array(1.0 * (out == 0) + (into == 0))) / 2
    times = {
        "hub": lambda x: b @ (back @ x),
        "authority": lambda x: back @ (b @ x),
        "second-order": lambda x: (b @ (back @ x) + back @ (b @ x)) / 2,
    }
    return regularise(times.get(method, b.dot), one_hot(codes), 0.9, 1e-7)


def sweep(w, codes, mu):
    """The least conductance of each class's prefixes, for γ = 1."""
    lap = laplacian(w)
    d, links, best = lap.diagonal(), sp.triu(lap, 1, "coo"), []
    for f in lgamma(w, codes, 1, mu).T:
        order, place = np.argsort(-f / np.maximum(d, 1)), np.empty(len(d), int)
        place[order] = np.arange(len(d))
        later = np.maximum(place[links.row], place[links.col])
        volume = np.cumsum(d[order])
        cut = volume + 2 * np.cumsum(np.bincount(later, links.data, len(d)))
        best.append((cut / np.minimum(volume, volume[-1] - volume).clip(1e-9))[:-1].min())
    return best


def cluster(w, k, tol):
    from scipy.sparse.linalg import LinearOperator, eigsh
    from sklearn.cluster import KMeans

    values, vectors = eigsh(LinearOperator(w.shape, directed_theta(w), dtype=float), k, which="LA", ncv=5 * k, tol=tol)
    return values[::-1], KMeans(k, random_state=0).fit_predict(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def evaluate(w, codes, repeats):
    theta, rng = flow_theta(w)[0], np.random.default_rng(0)
    draws = [one_hot(codes) * (rng.random((len(codes), 1)) < 0.8) for _ in range(repeats)]
    return regularise(theta.dot, np.hstack(draws), 0.9, 1e-7)[codes >= 0]


def read_table(path, kinds):
    files = sorted(Path(path).iterdir()) if Path(path).is_dir() else [path]
    options = (
        pyarrow.csv.ReadOptions(column_names=list(kinds)),
        pyarrow.csv.ParseOptions(delimiter="\t"),
        pyarrow.csv.ConvertOptions(column_types=kinds),
    )
    return pa.concat_tables(pyarrow.csv.read_csv(file, *options) for file in files)


def to_matrix(edges):
    """Number the nodes in order. Returns their ids and the adjacency matrix."""
    ends = pa.chunked_array([*edges[0].chunks, *edges[1].chunks])
    if pa.types.is_integer(ends.type) and pc.max(ends).as_py() < 4 * len(ends):
        ends = ends.to_numpy()
        present = np.zeros(ends.max() + 1, bool)
        present[ends] = True
        ids, numbers = pa.array(np.flatnonzero(present)), (np.cumsum(present, dtype=np.int32) - 1)[ends]
    else:
        ids = pc.unique(ends).sort()
        numbers = pc.index_in(ends, ids).to_numpy()
    weights = edges[2].to_numpy() if edges.num_columns > 2 else np.ones(len(edges))
    w = sp.csr_array((weights, (numbers[: len(edges)], numbers[len(edges) :])), shape=(len(ids),) * 2)
    if edges.num_columns == 2:
        w.data[:] = 1
    return ids, w


def main(edges, labels, output, ids="int"):
    kind = pa.int64() if ids == "int" else pa.large_string()
    ids, w = to_matrix(read_table(edges, {"source": kind, "target": kind}))
    known = read_table(labels, {"node": kind, "class": pa.string()})
    classes = pc.unique(known["class"]).sort()
    codes = np.full(len(ids), -1)
    codes[pc.index_in(known["node"], ids).to_numpy()] = pc.index_in(known["class"], classes).to_numpy()
    label, confidence = classify(w, codes)
    table = pa.table({"node": ids, "label": classes.take(label), "confidence": confidence.astype(np.float32)})
    pyarrow.csv.write_csv(table, output, pyarrow.csv.WriteOptions(delimiter="\t", quoting_style="none"))


if __name__ == "__main__":
    main(*sys.argv[1:])
