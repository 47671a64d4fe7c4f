"""The same mathematics in SciPy, written as a careful user would: the peer where no library exists."""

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
    """`flow`, with the tempered balance. Returns labels and confidences."""
    (theta, root), y = flow_theta(w, tol), one_hot(codes)
    f = regularise(theta.dot, y, alpha, tol)
    f *= np.sqrt(y.sum(axis=0)) / (root @ f)
    return np.where(codes >= 0, codes, f.argmax(axis=1)), f.max(axis=1) / np.maximum(f.sum(axis=1), 1e-300)


def laplacian(w):
    links = w.maximum(w.T)
    links = links - sp.diags_array(links.diagonal())
    return (sp.diags_array(links.sum(axis=1)) - links).tocsr()


def fractional(lap, m, b, gamma, poles, weights, tol):
    """Solve for one class on our augmented system, with our fractions and preconditioner. Each row is a layer.

    That is many times faster here too than a polynomial inside CG.
    """
    t, w, d = np.array(poles)[:, None], np.array(weights[1:])[:, None], lap.diagonal()
    coupling, own = (-w, w * (d / t + 1)) if gamma < 1 else (w * d, -w * (d + t))
    pivot = weights[0] * d + (w * d ** np.ceil(gamma) / (d + t)).sum(axis=0) + (1 if gamma < 1 else 3) * m
    shares, inverse = coupling / own, 1 / own
    r, q, z, spare = np.zeros((4, len(t) + 1, len(b)))

    def multiply(p):
        for j, layer in enumerate(p):
            q[j] = lap @ layer
        if gamma < 1:
            flow = np.multiply(np.subtract(p[0], p[1:], out=spare[1:]), w, out=spare[1:])
            top = weights[0] * q[0] + flow.sum(axis=0)
            q[1:] *= w / t
            q[1:] -= flow
        else:
            top = np.array(weights) @ q
            q[1:] += np.multiply(t, p[1:], out=spare[1:])
            q[1:] -= q[0]
            q[1:] *= -w
        q[0] = top + m * p[0]

    def precondition():
        means = r.mean(axis=1, keepdims=True)
        z[0] = (r[0] - np.einsum("jn,jn->n", shares, r[1:])) / pivot
        np.multiply(r[1:], inverse, out=z[1:])
        z[1:] -= np.multiply(shares, z[0], out=spare[1:])
        top = (means.sum(axis=0) if gamma < 1 else means[0]) / m.mean()
        z[:] += np.vstack([top, top + means[1:] / w if gamma < 1 else -means[1:] / (w * t)])
        return np.vdot(r, z)

    r[0], x = b, np.zeros(len(b))
    inner, p = precondition(), z.copy()
    while np.vdot(r, r) > tol**2 * (b @ b):
        multiply(p)
        step = inner / np.vdot(p, q)
        x += step * p[0]
        q *= step
        r -= q
        last, inner = inner, precondition()
        p *= inner / last
        p += z
    return x


def lgamma(w, codes, gamma, mu, tol=1e-7, report=None):
    """Matrix-free Jacobi-CG for γ = 1 and 2. Other powers take the fractions that our `report` names."""
    lap = laplacian(w)
    d = lap.diagonal()
    diagonal = d**gamma if gamma <= 1 else d ** (2 - gamma) * lap.multiply(lap).sum(axis=1) ** (gamma - 1)
    diagonal = np.where(d > 0, diagonal, 1)
    if gamma % 1:
        m = mu * np.maximum(diagonal, 1e-9)
        columns = [fractional(lap, m, mu * y, gamma, **report["fractions"], tol=tol) for y in one_hot(codes).T]
        return np.column_stack(columns) * diagonal[:, None]
    unit, rest = inverse_root(diagonal)[:, None], lap.dot if gamma == 2 else np.asarray
    return cg(lambda p: unit * (lap @ rest(unit * p)) + mu * p, mu * unit * one_hot(codes), tol) / unit


def p_laplacian(w, codes, p=1.5, mu=1.0, tol=1e-7):
    """Reweighted least squares from the solution for p = 2, with Jacobi-CG for each correction."""
    pi, share = pagerank(w, tol=tol)
    a, jump = scaled(w, share, np.ones(len(pi))), (np.where(share > 0, 0.15, 1) / (len(pi) - 1))[:, None]
    back, pi, y = a.T.tocsr(), pi[:, None], one_hot(codes)
    g, omega = np.zeros_like(y), np.repeat(pi, y.shape[1], axis=1)

    def ahead(x):
        return a @ x + jump * x.sum(axis=0)

    def behind(x):
        return back @ x + jump.T @ x

    def times(x):
        return own * x - omega * ahead(x) - behind(omega * x)

    while True:
        own = (1 + jump) * omega + behind(omega) + 2 * mu * pi
        r = y - times(g) / (2 * mu * np.sqrt(pi))
        if (np.linalg.norm(r, axis=0) <= tol * np.linalg.norm(y, axis=0)).all():
            return g * np.sqrt(pi)
        unit = own**-0.5
        g += unit * cg(lambda x: unit * times(unit * x), 2 * mu * np.sqrt(pi) * unit * r, 0.1)
        h = g - pi.T @ g
        omega = (
            p / 2 * pi * ((pi * (ahead(h * h) + ((1 + jump) * h - 2 * ahead(h)) * h)).clip(0) + 1e-12) ** (p / 2 - 1)
        )


def scores(w, codes, method, report, gamma=None, mu=None):
    """Any other method, at its default settings."""
    if method == "lgamma":
        return lgamma(w, codes, gamma, mu or 0.01**gamma, 1e-7, report)
    if method == "p-laplacian":
        return p_laplacian(w, codes)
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


def whole_job(classify, edges, labels, output):
    """From files of integer ids to a file of labels."""
    kind = pa.int64()
    ids, w = to_matrix(read_table(edges, {"source": kind, "target": kind}))
    known = read_table(labels, {"node": kind, "class": pa.string()})
    classes = pc.unique(known["class"]).sort()
    codes = np.full(len(ids), -1)
    codes[pc.index_in(known["node"], ids).to_numpy()] = pc.index_in(known["class"], classes).to_numpy()
    label, confidence = classify(w, codes)
    table = pa.table({"node": ids, "label": classes.take(label), "confidence": confidence.astype(np.float32)})
    pyarrow.csv.write_csv(table, output, pyarrow.csv.WriteOptions(delimiter="\t", quoting_style="none"))
