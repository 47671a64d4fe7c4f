"""Accuracy of the default method and of `auto` against scikit-network's and graphlearning's classifiers.

Labels are drawn at random. Peers get max(W, Wᵀ). graphlearning needs a connected graph, so it gets the largest
component, and scikit-network's diffusion labels the rest for it. Only nodes joined to a label are scored.
Its class-prior option is slow, and runs on the first three draws of small graphs and the first of larger ones.
"""

import warnings

import graphlearning
import numpy as np
import pandas as pd
from harness import LABELLED, arguments, as_labels, header, labelled_graph, predictions, row
from scipy.sparse.csgraph import connected_components
from sknetwork.classification import DiffusionClassifier, PageRankClassifier, Propagation

import distgssl as dg

PEERS = ["diffusion", "PageRank", "propagation", "Poisson", "Laplace"]


def peers(both, main, seeds, codes, with_priors):
    classes, known = np.unique(codes[seeds], return_inverse=True)
    labels = dict(zip(seeds.tolist(), known.tolist()))
    models = {
        "diffusion": DiffusionClassifier(),
        "PageRank": PageRankClassifier(),
        "propagation": Propagation(n_iter=30),
    }
    found = {name: classes[np.maximum(0, model.fit_predict(both, labels))] for name, model in models.items()}
    inside = seeds[np.isin(seeds, main)]
    classes, known = np.unique(codes[inside], return_inverse=True)
    w = both[main][:, main]
    w.setdiag(0)
    for name, model in (("Poisson", graphlearning.ssl.poisson), ("Laplace", graphlearning.ssl.laplace)):
        for suffix, priors in (("", None), (" with priors", np.bincount(known) / len(known)))[: 1 + with_priors]:
            found[name + suffix] = found["diffusion"].copy()
            found[name + suffix][main] = classes[
                model(w, class_priors=priors).fit_predict(np.searchsorted(main, inside), known)
            ]
    return found


def trials(data, name, draws, seed):
    w, codes = labelled_graph(data, name)
    graph, both, rng = dg.ingest(w), w.maximum(w.T), np.random.default_rng(seed)
    component = connected_components(both)[1]
    main = np.flatnonzero(component == np.bincount(component).argmax())
    for share in (0.01, 0.05):
        for draw in range(draws if len(codes) < 10_000 else max(1, draws // 5)):
            seeds = main[:0]
            while len(set(codes[np.intersect1d(seeds, main)])) < 2:
                seeds = np.sort(rng.choice(np.flatnonzero(codes >= 0), round(share * len(codes)), replace=False))
            test = np.setdiff1d(np.flatnonzero((codes >= 0) & np.isin(component, component[seeds])), seeds)
            found = peers(both, main, seeds, codes, draw < (3 if len(codes) < 4000 else 1))
            ours = {"flow": {}, "auto": {"method": "auto"}, "auto, balanced": {"method": "auto", "metric": "balanced"}}
            found.update(
                {
                    method: predictions(dg.classify(graph, as_labels(seeds, codes), **options))
                    for method, options in ours.items()
                }
            )
            for method, labels in found.items():
                right = pd.Series(labels[test] == codes[test])
                yield name, share, method, 100 * right.mean(), 100 * right.groupby(codes[test]).mean().mean()


def main():
    args = arguments(__doc__, data=True, draws=20, seed=2027)
    warnings.simplefilter("ignore")
    rows = [trial for name in LABELLED for trial in trials(args.data, name, args.draws, args.seed)]
    means = (
        pd.DataFrame(rows, columns=["graph", "share", "method", "accuracy", "balanced"])
        .groupby(["graph", "share", "method"], sort=False)
        .mean()
    )
    accuracy, balanced = means["accuracy"].unstack(sort=False), means["balanced"].unstack(sort=False)
    header(
        "Graph",
        "Labels",
        "`auto`",
        "`flow`",
        "Best peer",
        "Lead",
        "Best with priors",
        "Balanced: `auto`",
        "Balanced: best peer",
    )
    for key, line in accuracy.iterrows():
        best, priors = line[PEERS].max(), line.filter(like="priors").max()
        cells = line["auto"], line["flow"], f"{best:.1f} {line[PEERS].idxmax()}", f"{line['auto'] - best:+.1f}", priors
        row(
            key[0],
            f"{key[1]:.0%}",
            *(
                cell if isinstance(cell, str) else f"{cell:.1f}"
                for cell in (
                    *cells,
                    balanced["auto, balanced"][key],
                    balanced.drop(columns=["auto", "flow", "auto, balanced"]).loc[key].max(),
                )
            ),
        )
    header("Method", "Mean accuracy", "Mean balanced accuracy")
    for method in accuracy.mean().sort_values(ascending=False).index:
        row(method, f"{accuracy[method].mean():.1f}", f"{balanced[method].mean():.1f}")


if __name__ == "__main__":
    main()
