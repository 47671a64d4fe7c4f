"""Several labels to a node against peers; then features and many classes on generated graphs of a million nodes."""

import warnings

import neural
import numpy as np
import pandas as pd
import scipy.sparse as sp
from harness import COMMAND, arguments, as_labels, header, measured, predictions, read_pairs, row, scratch, timed
from sklearn.metrics import average_precision_score
from sknetwork.ranking import PageRank
from sknetwork.regression import Diffusion

import distgssl as dg


def several_labels(data):
    header("Average precision, macro / micro, half labelled", "distgssl", "scikit-network", "PyTorch propagation")
    for name in ("blogcatalog", "humloc", "disease-pathways"):
        (source, target), (nodes, kinds) = (read_pairs(data / name / f"{file}.tsv.gz") for file in ("edges", "labels"))
        source, target, nodes = source.astype(int), target.astype(int), nodes.astype(int)
        n, codes = max(source.max(), target.max(), nodes.max()) + 1, np.unique(kinds, return_inverse=True)[1]
        w = sp.csr_matrix((np.ones(len(source)), (source, target)), (n, n))
        w, truth = w.maximum(w.T).sign(), sp.csr_matrix((np.ones(len(nodes)), (nodes, codes)), (n, codes.max() + 1))
        seeds, test = np.array_split(np.random.default_rng(0).permutation(np.unique(nodes)), 2)
        truth = truth.toarray() > 0
        truth = truth[:, truth[seeds].any(axis=0) & truth[test].any(axis=0)]
        y = truth * np.isin(np.arange(n), seeds)[:, None] * 1.0
        ours = dg.classify(w, np.argwhere(y).tolist(), multi_label=True, scores=True).to_pandas().iloc[:, 1:]
        heat = [Diffusion().fit_predict(w, np.where(y.any(axis=1), column, -1)) for column in y.T]
        ranks = [PageRank().fit_predict(w, column) * column.sum() for column in y.T]
        spread = [neural.spread(neural.operators(w)[2], y, alpha) for alpha in (0.1, 0.5, 0.9)]

        def best(candidates):
            scores = [
                [average_precision_score(truth[test], p[test], average=a) for a in ("macro", "micro")]
                for p in candidates
            ]
            return " / ".join(f"{100 * value:.1f}" for value in np.max(scores, axis=0))

        row(name, best([ours.to_numpy()]), best([np.array(heat).T, np.array(ranks).T]), best(spread))


def planted(nodes, classes, inside):
    """Each node has five links, which stay in its class with some probability. Classes are runs of ids."""
    rng, size = np.random.default_rng(0), nodes // classes
    source = np.repeat(np.arange(nodes), 5)
    near = source // size * size + rng.integers(0, size, len(source))
    target = np.where(rng.random(len(source)) < inside, near, rng.integers(0, nodes, len(source)))
    return sp.csr_matrix((np.ones(len(source)), (source, target)), (nodes, nodes)).sign(), np.arange(nodes) // size


def features(folder, nodes):
    (w, codes), rng = planted(nodes, 8, 0.5), np.random.default_rng(1)
    x = rng.standard_normal((nodes, 128), np.float32) + np.float32(rng.normal(0, 0.12, (8, 128)))[codes]
    seeds = np.sort(rng.choice(nodes, nodes // 100, replace=False))
    header("128 features, 1% labelled", "Seconds", "Accuracy")
    dg.classify(w[:999, :999], {0: 0, 1: 1, 2: 0, 3: 1}, features=x[:999])  # compiles
    seconds, result = timed(lambda: dg.classify(w, as_labels(seeds, codes), features=x))
    row("distgssl, with ingest", seconds, f"{np.mean(predictions(result) == codes):.1%}")
    seconds, p = timed(lambda: neural.train("GCN", neural.operators(w), x, seeds, codes))
    row("GCN", seconds, f"{np.mean(p.argmax(axis=1) == codes):.1%}")
    dg.ingest(w, folder / "features.zarr", overwrite=True, partitions=32)
    np.save(folder / "x.npy", np.hstack([x, x[rng.permutation(nodes)]]))
    pd.Series(codes[seeds], seeds).to_csv(folder / "labels.tsv", sep="\t", header=False)
    job = ["classify", folder / "features.zarr", folder / "labels.tsv", "--features", folder / "x.npy"]
    seconds, peak = measured([*COMMAND, *job, "--memory", "900MB", "--quiet", "-o", folder / "out.parquet"])
    right = np.mean(pd.read_parquet(folder / "out.parquet")["label"].astype(int) == codes)
    row(
        f"{4 * 256 * nodes / 1e6:,.0f} MB of features, `--memory 900MB`: peak {peak / 1e6:.0f} MB",
        seconds,
        f"{right:.1%}",
    )


def many_classes(folder, nodes):
    header("Classes, a tenth labelled", "Seconds", "Peak MB", "Accuracy")
    for classes, size, flags in (
        (100, nodes, []),
        (nodes // 20, nodes, []),
        (1000, nodes // 10, []),
        (1000, nodes // 10, ["--method", "flow"]),
    ):
        w, codes = planted(size, classes, 0.8)
        dg.ingest(w, folder / "many.zarr", overwrite=True)
        pd.Series(codes)[::10].to_csv(folder / "labels.tsv", sep="\t", header=False)
        job = ["classify", folder / "many.zarr", folder / "labels.tsv", "--memory", "2GB", "-o", folder / "out.parquet"]
        seconds, peak = measured([*COMMAND, *job, *flags, "--quiet"])
        right = np.mean(pd.read_parquet(folder / "out.parquet")["label"].astype(int) == codes)
        row(f"{classes:,} on {size:,} nodes {' '.join(flags)}", seconds, peak // 10**6, f"{right:.1%}")


def main():
    args = arguments(__doc__, data=True, nodes=1_000_000, parts="labels,features,classes")
    warnings.simplefilter("ignore")
    with scratch(args.scratch) as folder:
        if "labels" in args.parts:
            several_labels(args.data / "features")
        if "features" in args.parts:
            features(folder, args.nodes)
        if "classes" in args.parts:
            many_classes(folder, args.nodes)


if __name__ == "__main__":
    main()
