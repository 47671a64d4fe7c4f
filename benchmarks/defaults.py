"""How the default α and --balance were chosen.

Each cell is the mean of accuracy and balanced accuracy, in percent, over the public graphs, with 1% and 5% of
nodes labelled, and with labels drawn in proportion to the classes, equally, and 3:1.
"""

import itertools
from collections import defaultdict

import numpy as np
from harness import LABELLED, arguments, as_labels, header, labelled_graph, predictions, row

import distgssl as dg

BALANCES = ("none", "mass", "adaptive", "tempered", "counts")


def draws(codes, repeats):
    rng, sizes = np.random.default_rng(0), np.bincount(codes[codes >= 0])
    for share, mode, _ in itertools.product((0.01, 0.05), range(3), range(repeats)):
        weights = [sizes, np.ones(len(sizes)), np.where(rng.permutation(len(sizes)) < len(sizes) // 2, 3, 1)][mode]
        counts = np.round(share * len(codes) * weights / weights.sum()).astype(int).clip(1, np.maximum(1, sizes // 2))
        yield np.concatenate(
            [rng.choice(np.flatnonzero(codes == c), count, replace=False) for c, count in enumerate(counts)]
        )


def main():
    args = arguments(
        __doc__, data=True, method="flow", alphas="0.5,0.8,0.9,0.95,0.99", balances=",".join(BALANCES), repeats=2
    )
    alphas, balances, scores = list(map(float, args.alphas.split(","))), args.balances.split(","), defaultdict(list)
    for name in LABELLED:
        w, codes = labelled_graph(args.data, name)
        graph = dg.ingest(w)
        for seeds, alpha, balance in itertools.product(draws(codes, args.repeats), alphas, balances):
            found = predictions(
                dg.classify(graph, as_labels(seeds, codes), method=args.method, alpha=alpha, balance=balance, tol=1e-5)
            )
            test = np.setdiff1d(np.flatnonzero((codes >= 0) & (found >= 0)), seeds)
            right = found[test] == codes[test]
            scores[alpha, balance].append(
                (right.mean() + np.mean([right[codes[test] == c].mean() for c in set(codes[test])])) / 2
            )
    header("α", *balances)
    for alpha in alphas:
        row(str(alpha), *(f"{100 * np.mean(scores[alpha, balance]):.1f}" for balance in balances))


if __name__ == "__main__":
    main()
