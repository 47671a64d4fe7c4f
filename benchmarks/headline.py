"""PageRank and the main job against their peers, on a generated crawl in both orders, and on cnr-2000."""

import os
import sys
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import scipy_versions
from harness import COMMAND, arguments, class_codes, crawl, hardware, header, measured, row, scratch, timed

import distgssl as dg


def igraph_pagerank(w):
    import igraph

    graph = igraph.Graph(w.shape[0], np.column_stack(w.nonzero()), directed=True)
    return lambda: np.array(graph.pagerank())


def graphblas_pagerank(w):
    import graphblas as gb

    n, degree = w.shape[0], w.sum(axis=1)
    into = gb.io.from_scipy_sparse(w.T.tocsr().astype(bool))
    share = gb.Vector.from_dense(np.divide(0.85, degree, out=np.zeros(n), where=degree > 0))

    def run():
        x = gb.Vector.from_scalar(1 / n, n)
        while True:
            new = gb.Vector.from_scalar(0.0, n)
            new(gb.binary.plus) << gb.semiring.plus_second["FP64"](into @ (share * x).new())
            new << new + (1 - new.reduce().new().value) / n
            moved, x = gb.unary.abs(gb.binary.minus(new & x)).reduce().new().value, new
            if moved * 0.85 / 0.15 <= 1e-8:
                return x.to_dense()

    return run


def compare(name, edges, labels, folder):
    from sknetwork.classification import DiffusionClassifier

    def line(job, ours, peer, theirs, note=""):
        row(name, job, ours, peer, theirs, f"{theirs / ours:.1f}x", note)

    graph = dg.ingest(edges, folder / f"{name}.zarr", overwrite=True)
    w, codes = graph.to_scipy(), class_codes(graph, labels)
    ours, ranks = timed(lambda: dg.pagerank(graph), 4)
    for peer, prepare in (("igraph", igraph_pagerank), ("python-graphblas", graphblas_pagerank)):
        theirs, scores = timed(prepare(w), 2)
        line("PageRank", ours, peer, theirs, f"L1 distance {abs(ranks.to_pandas()['score'] - scores).sum():.0e}")

    ours, result = timed(lambda: dg.classify(graph, labels, method="flow", balance="tempered"), 4)
    theirs, (expected, _) = timed(lambda: scipy_versions.classify(w, codes))
    found = np.unique(result.to_pandas()["label"].fillna("~"), return_inverse=True)[1]
    line("classify, `flow`", ours, "SciPy", theirs, f"{(found == expected).mean():.3%} same labels")
    both = sp.csr_matrix(w.maximum(w.T))
    default = timed(lambda: dg.classify(graph, labels), 4)[0]
    line(
        "classify, the default",
        default,
        "scikit-network",
        timed(lambda: DiffusionClassifier().fit_predict(both, codes), 2)[0],
    )

    for transport in ("1", "0"):
        os.environ["DISTGSSL_SHARED_MEMORY"] = transport
        with dg.connect(workers=2, threads=1):
            seconds, other = timed(lambda: dg.classify(graph, labels, method="flow", balance="tempered"), 4)
            same = other.to_arrow().equals(result.to_arrow())
        how = "two workers" if transport == "1" else "two workers, TCP only"
        row(
            name,
            f"classify, `flow`, {how}",
            seconds,
            "two threads",
            ours,
            f"{seconds / ours:.2f}x the time",
            f"identical: {same}",
        )
    del os.environ["DISTGSSL_SHARED_MEMORY"]

    ours, peak = min(
        measured([*COMMAND, "classify", edges, labels, "--balance", "tempered", "-o", folder / "ours.tsv", "-q"])
        for _ in range(2)
    )
    theirs, their_peak = measured([sys.executable, Path(scipy_versions.__file__), edges, labels, folder / "theirs.tsv"])
    line("file to file", ours, "PyArrow + SciPy", theirs, f"peak {peak / 1e9:.2f} GB against {their_peak / 1e9:.2f} GB")


def main():
    args = arguments(__doc__, data="optional", nodes=2_000_000)
    print(hardware())
    header("Graph", "Job", "distgssl, s", "Peer", "Peer, s", "Ratio", "")
    with scratch(args.scratch) as folder:
        for name, shuffle in (("crawl", False), ("shuffled", True)):
            files = crawl(folder, name, args.nodes, shuffle=shuffle)
            compare(name, files / "edges", files / "labels.tsv", folder)
        if args.data:
            # cnr-2000 has no labels, so eight ranges of its pages stand in for classes.
            nodes = np.sort(np.random.default_rng(0).choice(325_557, 800, replace=False))
            (folder / "cnr.tsv").write_text("".join(f"{node}\tclass{node * 8 // 325_557}\n" for node in nodes))
            compare("cnr-2000", args.data / "cnr-2000/edges.tsv.gz", folder / "cnr.tsv", folder)


if __name__ == "__main__":
    main()
