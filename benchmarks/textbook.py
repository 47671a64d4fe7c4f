"""The defaults of `lgamma`, `sweep` and `cluster` on cases whose answer is plain."""

import warnings

import numpy as np
import scipy.sparse as sp
from cases import draw, load, neighbours
from harness import arguments, as_labels, header, predictions, row
from sklearn import datasets, metrics

import distgssl as dg


def made(data, name, seed):
    points = {
        "moons": lambda: datasets.make_moons(1000, noise=0.08, random_state=seed),
        "circles": lambda: datasets.make_circles(1000, noise=0.06, factor=0.5, random_state=seed),
        "blobs": lambda: datasets.make_blobs([900, 100], centers=[[0, 0], [6, 0]], random_state=seed),
    }
    if name == "paths":
        return sp.block_diag([sp.eye(100, k=1)] * 2, "csr"), np.repeat([0, 1], 100)
    return neighbours(*points[name]()) if name in points else load(data, name)


def lgamma(w, codes, seed, each, **options):
    seeds = draw(w, codes, "equal", seed, 0, each)
    result, test = dg.classify(w, as_labels(seeds, codes), method="lgamma", **options), codes >= 0
    test[seeds] = False
    return predictions(result)[test] == codes[test], result.to_pandas()["confidence"][test]


def sweep(w, codes, seed, **options):
    table = dg.sweep(w, as_labels(draw(w, codes, "equal", seed, 0, 5), codes), **options).to_pandas()
    sets = [np.isin(np.arange(len(codes)), table["node"][table["label"] == c]) for c in range(codes.max() + 1)]
    return np.mean([metrics.matthews_corrcoef(codes == c, members) for c, members in enumerate(sets)])


def cluster(w, codes, seed, **options):
    found = dg.cluster(w, codes.max() + 1, seed=seed, **options).to_pandas()["cluster"].fillna(-1)
    return metrics.adjusted_rand_score(codes[codes >= 0], found[codes >= 0])


def main():
    args = arguments(__doc__, data=True, draws=6)
    warnings.simplefilter("ignore")

    def table(score, names, *settings):
        for name in names.split():
            graphs = [(*made(args.data, name, seed), seed) for seed in range(100, 100 + args.draws)]
            row(name, *(f"{np.mean([score(*graph, **options) for graph in graphs]):.2f}" for options in settings))

    header("`lgamma`, accuracy from one label a class", "Default", "`--mu auto`", "`--mu 1e-4`")
    table(lambda *case, **o: lgamma(*case, 1, **o)[0].mean(), "moons circles paths", {}, {"mu": "auto"}, {"mu": 1e-4})
    header("`lgamma`, ROC AUC of confidence for being right", "Default")
    table(lambda *case: metrics.roc_auc_score(*lgamma(*case, 5)), "digits cora citeseer polblogs", {})
    header("`sweep`, MCC from five seeds a class", "Default", "`--gamma 1`", "`--cut half`", "`--cut any`")
    table(sweep, "digits cora citeseer blobs", {}, {"gamma": 1}, {"cut": "half"}, {"cut": "any"})
    header("`cluster`, adjusted Rand index", "Default", "`--method directed`")
    table(cluster, "polblogs cora citeseer digits moons blobs", {}, {"method": "directed"})


if __name__ == "__main__":
    main()
