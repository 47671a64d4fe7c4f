"""Bautista's two tables: sweep cuts, and classification with three times as many labels in one class.

Graphs join each of 200 items a class to its nearest neighbours. The slides keep, for each trial, the μ that scores
best against the truth; that is the column "best μ". The column "default" uses this package's μ and balancing.
"""

import numpy as np
import scipy.sparse as sp
from harness import arguments, as_labels, header, predictions, row
from sklearn.metrics import matthews_corrcoef

import distgssl as dg

ITEMS = 200
MUS = 10.0 ** np.arange(-7, 2)
SWEEPS = {"MNIST, digits 1 to 9": (0.51, 0.64), "BBC": (0.82, 0.55), "Phoneme": (0.39, 0.43)}
UNBALANCED = {
    "Planted partition": (0.81, 0.87),
    "MNIST 4 and 9": (0.51, 0.56),
    "MNIST 3 and 8": (0.70, 0.76),
    "BBC": (0.66, 0.92),
    "Phoneme": (0.44, 0.48),
}
"""The slides' figures for γ = 1 and 2. A sweep's is the mean over their rows."""


def build(data, name, rng):
    if name == "Planted partition":
        truth = np.repeat([0, 1], ITEMS)
        w = np.triu(rng.random((2 * ITEMS,) * 2) < np.where(truth[:, None] == truth, 2.9, 0.1) / ITEMS, 1)
        linked = (w | w.T).any(axis=1)
        return dg.ingest(w[linked][:, linked], undirected=True), truth[linked]
    kind = name.split()[0].strip(",").lower()
    arrays = np.load(data / kind / f"{kind}.npz")
    features = sp.load_npz(data / "bbc/bbc.npz").tocsr() if kind == "bbc" else arrays["X"]
    classes = {"MNIST, digits 1 to 9": range(1, 10), "MNIST 4 and 9": (4, 9), "MNIST 3 and 8": (3, 8)}.get(name, (0, 1))
    rows = np.concatenate([rng.choice(np.flatnonzero(arrays["y"] == c), ITEMS, replace=False) for c in classes])
    k, sigma = {"mnist": (10, 1e4), "bbc": (5, 50), "phoneme": (10, None)}[kind]
    return dg.knn(features[rows], k=k, sigma=sigma), np.repeat(np.arange(len(classes)), ITEMS)


def draw(truth, counts, rng):
    return np.concatenate(
        [rng.choice(np.flatnonzero(truth == c), count, replace=False) for c, count in enumerate(counts)]
    )


def swept(graph, truth, seeds, **options):
    table = dg.sweep(graph, as_labels(seeds, truth), **options).to_pandas()
    members = [np.isin(np.arange(len(truth)), table["node"][table["label"] == c]) for c in range(truth.max() + 1)]
    return [abs(matthews_corrcoef(truth == c, member)) for c, member in enumerate(members)]


def classified(graph, truth, seeds, **options):
    # A node that no label reaches goes to the first class, as the slides' argmax over zeros would have it.
    found = predictions(dg.classify(graph, as_labels(seeds, truth), method="lgamma", **options)).clip(0)
    return matthews_corrcoef(np.delete(truth, seeds), np.delete(found, seeds))


def pair(values):
    return f"{values[0]:.2f} → {values[1]:.2f}"


def main():
    args = arguments(__doc__, data=True, trials=30, sweep_trials=6)
    rng = np.random.default_rng(0)
    header("Sweep, MCC for γ = 1 → 2", "Slides", "Best μ", "Default")
    for name, slides in SWEEPS.items():
        scores = []
        for _ in range(args.sweep_trials):
            graph, truth = build(args.data, name, rng)
            seeds = draw(truth, [4] * (truth.max() + 1), rng)
            best = [
                np.max([swept(graph, truth, seeds, gamma=gamma, mu=mu) for mu in MUS], axis=0).mean()
                for gamma in (1, 2)
            ]
            scores.append([best, [np.mean(swept(graph, truth, seeds, gamma=gamma)) for gamma in (1, 2)]])
        row(name, pair(slides), *map(pair, np.mean(scores, axis=0)))
    header("4 against 12 labels, MCC for γ = 1 → 2", "Slides", "Best μ", "Best μ, `--balance mass`", "Default")
    for name, slides in UNBALANCED.items():
        scores = []
        for _ in range(args.trials):
            graph, truth = build(args.data, name, rng)
            seeds = draw(truth, rng.permutation([4, 12]), rng)
            best = [
                [
                    max(classified(graph, truth, seeds, gamma=gamma, mu=mu, balance=balance) for mu in MUS)
                    for gamma in (1, 2)
                ]
                for balance in ("none", "mass")
            ]
            scores.append([*best, [classified(graph, truth, seeds, gamma=gamma) for gamma in (1, 2)]])
        row(name, pair(slides), *map(pair, np.mean(scores, axis=0)))


if __name__ == "__main__":
    main()
