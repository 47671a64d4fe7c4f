"""Labelled graphs, ways in which labels get chosen, and the peers' answers."""

import tempfile
from pathlib import Path

import graphlearning
import numpy as np
import scipy.sparse as sp
from harness import class_codes
from scipy.sparse.csgraph import connected_components
from sklearn import datasets
from sknetwork.classification import DiffusionClassifier, PageRankClassifier

import distgssl as dg

TUNED = [
    "cora",
    "citeseer",
    "polblogs",
    "wikispeedia",
    "webkb/cornell",
    "webkb/wisconsin",
    "features/lastfm-asia",
    "features/amazon-photo",
    "features/actor",
    "blocks",
    "blocks-9:1",
    "moons",
    "digits",
    "spam-web",
]
"""The graphs on which the default's constants were chosen."""
UNSEEN = [
    "pubmed",
    "cora-full",
    "webkb/texas",
    "webkb/washington",
    "features/coauthor-cs",
    "features/flickr-attributed",
    "features/squirrel-filtered-directed",
    "features/tolokers",
    "features/reddit-banned",
    "phoneme",
    "bbc",
    "four-blocks",
    "circles",
    "crawl",
]
WAYS = "random", "equal", "3:1", "popular"


def blocks(sizes, inside, across):
    rng, codes = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    w = np.triu(rng.random((len(codes), len(codes))) < np.where(codes[:, None] == codes, inside, across), 1)
    return sp.csr_matrix(1.0 * (w | w.T)), codes


def neighbours(points, codes, **options):
    return sp.csr_matrix(dg.knn(points, **options).to_scipy()), np.unique(codes, return_inverse=True)[1]


def spam_web(hosts=5000, seed=0):
    """One host in twenty is spam. Spam links within farms and to popular hosts, and honest hosts seldom to spam."""
    rng, codes = np.random.default_rng(seed), (np.arange(hosts) < hosts // 20).astype(int)
    good, fame = np.flatnonzero(codes == 0), rng.pareto(1.2, hosts) + 1
    source = np.repeat(np.arange(hosts), rng.integers(2, 16, hosts))
    to_spam = rng.random(len(source)) < np.where(codes[source], 0.7, 0.01)
    farm = np.where(codes[source] & (rng.random(len(source)) < 0.8), source // 25, rng.integers(0, 10**6, len(source)))
    spam = (25 * farm + rng.integers(0, 25, len(source))) % codes.sum()
    target = np.where(to_spam, spam, rng.choice(good, len(source), p=fame[good] / fame[good].sum()))
    return sp.csr_matrix((np.ones(len(source)), (source, target)), (hosts, hosts)).sign(), codes


def files(edges, labels):
    graph = dg.ingest(edges)
    return sp.csr_matrix(graph.to_scipy()), class_codes(graph, labels)


def crawl():
    with tempfile.TemporaryDirectory() as folder:
        dg.generate(Path(folder) / "crawl", 20_000, seed=7)
        return files(Path(folder) / "crawl/edges", *Path(folder).glob("crawl/truth/*.tsv"))


def arrays(file):
    stored = np.load(file)
    sparse = "indptr" in stored
    points = sp.csr_matrix((stored["data"], stored["indices"], stored["indptr"])) if sparse else stored["X"]
    return neighbours(points, stored["y"], metric="cosine" if sparse else "euclidean")


def load(data, name):
    """Return the largest component's adjacency matrix and classes, with -1 where none is known."""
    made = {
        "blocks": lambda: blocks([250, 250], 0.3, 0.1),
        "blocks-9:1": lambda: blocks([900, 100], 0.03, 0.005),
        "four-blocks": lambda: blocks([200, 400, 600, 800], 0.02, 0.003),
        "moons": lambda: neighbours(*datasets.make_moons(1000, noise=0.12, random_state=0)),
        "circles": lambda: neighbours(*datasets.make_circles(1000, noise=0.09, factor=0.5, random_state=0)),
        "digits": lambda: neighbours(*datasets.load_digits(return_X_y=True)),
        "phoneme": lambda: arrays(data / "phoneme/phoneme.npz"),
        "bbc": lambda: arrays(data / "bbc/bbc.npz"),
        "spam-web": spam_web,
        "crawl": crawl,
    }
    folder = data / name
    w, codes = made[name]() if name in made else files(next(folder.glob("edges.*")), next(folder.glob("labels.*")))
    component = connected_components(w, directed=False)[1]
    main = component == np.bincount(component).argmax()
    known = codes[main] >= 0
    codes = codes[main]
    codes[known] = np.unique(codes[known], return_inverse=True)[1]
    return w[main][:, main], codes


def draw(w, codes, way, seed, share=0.02, least=4):
    """Choose labels. `popular` gives every other class its nodes of highest in-degree, as a whitelist does."""
    rng, sizes = np.random.default_rng(seed), np.bincount(codes[codes >= 0])
    total, odd = max(share * sizes.sum(), least * len(sizes)), (np.arange(len(sizes)) + seed) % 2
    weights = {"equal": np.ones(len(sizes)), "3:1": 1 + 2 * odd}.get(way, sizes)
    counts = rng.multinomial(total, sizes / sizes.sum()) if way == "random" else total * weights / weights.sum()
    fame, chosen = w.getnnz(axis=0), []
    for code, count in enumerate(np.round(counts).astype(int).clip(1, np.maximum(1, sizes // 2))):
        members = rng.permutation(np.flatnonzero(codes == code))
        members = members[np.argsort(-fame[members], kind="stable")] if way == "popular" and odd[code] else members
        chosen += members[:count].tolist()
    return np.sort(chosen)


def peers(w, seeds, codes):
    """Return each peer's labels, from max(W, Wᵀ)."""
    both, labels = w.maximum(w.T).astype(float), dict(zip(seeds.tolist(), codes[seeds].tolist()))
    loopless = sp.csr_matrix(both - sp.diags(both.diagonal()))
    return {
        "diffusion": DiffusionClassifier().fit_predict(both, labels),
        "PageRank": PageRankClassifier().fit_predict(both, labels),
        "Poisson": graphlearning.ssl.poisson(loopless).fit_predict(seeds, codes[seeds]),
        "Laplace": graphlearning.ssl.laplace(loopless).fit_predict(seeds, codes[seeds]),
    }
