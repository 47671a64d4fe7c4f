"""The default with `--features`, against neural networks: accuracy or, for two classes, ROC AUC."""

import warnings

import neural
import numpy as np
import scipy.sparse as sp
from harness import arguments, as_labels, header, read_pairs, row
from sklearn.metrics import roc_auc_score

import distgssl as dg

SETS = [
    "cora-planetoid",
    "citeseer-planetoid",
    "amazon-photo",
    "coauthor-cs",
    "flickr-attributed",
    "actor",
    "squirrel-filtered-directed",
    "tolokers",
    "reddit-banned",
]


def load(folder):
    file = next(folder.glob("features.np*"))
    features = sp.load_npz(file).tocsr() if file.suffix == ".npz" else np.load(file)
    n, (source, target) = features.shape[0], (each.astype(int) for each in read_pairs(folder / "edges.tsv.gz"))
    w, codes = sp.csr_matrix((np.ones(len(source)), (source, target)), (n, n)), np.full(n, -1)
    nodes, classes = read_pairs(folder / "labels.tsv.gz")
    codes[nodes.astype(int)] = np.unique(classes, return_inverse=True)[1]
    return w if folder.name in ("amazon-photo", "squirrel-filtered-directed") else w.maximum(w.T), features, codes


def splits(folder, codes, seed):
    """Yield a name, the labelled nodes and the scored ones."""
    known = np.flatnonzero(codes >= 0)
    for i, share in enumerate((0.05, 0.05, 0.5)):
        seeds = np.sort(np.random.default_rng([seed, i]).choice(known, round(share * len(known)), replace=False))
        yield f"{share:.0%}", seeds, np.setdiff1d(known, seeds)
    if "planetoid" in folder.name:
        public = np.load(folder / "splits.npz")
        yield "public", np.flatnonzero(public["train"][0]), np.flatnonzero(public["test"][0])


def score(p, codes):
    return 100 * (roc_auc_score(codes, p[:, 1]) if p.shape[1] == 2 else np.mean(p.argmax(axis=1) == codes))


def peers(w, features, seeds, codes):
    matrices = neural.operators(w)
    found = {kind: neural.train(kind, matrices, features, seeds, codes) for kind in neural.KINDS}
    return {**found, "Correct & Smooth": neural.correct_and_smooth(matrices, found["MLP"], seeds, codes)}


def ours(w, features, seeds, codes):
    table = dg.classify(w, as_labels(seeds, codes), features=features, scores=True).to_pandas()
    return table.reindex(columns=[f"score_{code}" for code in range(codes.max() + 1)], fill_value=0).to_numpy()


def main():
    args = arguments(__doc__, data=True, seed=1)
    warnings.simplefilter("ignore")
    header("Set", "Labels", "distgssl", "Best peer", "Lead")
    for name in SETS:
        (w, features, codes), trials = load(args.data / "features" / name), {}
        for split, seeds, test in splits(args.data / "features" / name, codes, args.seed):
            found = {"distgssl": ours(w, features, seeds, codes), **peers(w, features, seeds, codes)}
            trials.setdefault(split, []).append([score(p[test], codes[test]) for p in found.values()])
        for split, scores in trials.items():
            own, *others = np.mean(scores, axis=0)
            best = f"{max(others):.1f} {list(found)[1 + np.argmax(others)]}"
            row(name, split, f"{own:.1f}", best, f"{own - max(others):+.1f}")


if __name__ == "__main__":
    main()
