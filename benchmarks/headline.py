"""PageRank and the main job against their peers, from 50,000 edges to 44 million.

`--gap` is the program `pr` of the GAP Benchmark Suite, built with scores in double precision. `--rows` stops after
so many rows for each graph.
"""

import itertools
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import torch_version
from harness import (
    COMMAND,
    GRAPHS,
    arguments,
    class_codes,
    hardware,
    header,
    headline_input,
    measured,
    row,
    scratch,
    timed,
)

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


def gap_seconds(program, w, folder):
    """Time its Gauss–Seidel PageRank to a step of 1.5e-9, which is about our error of 1e-8. Loading is not counted."""
    with open(file := folder / "graph.sg", "wb") as out:
        out.write(b"\1" + np.array([w.nnz, w.shape[0]], np.int64).tobytes())
        for matrix in (w, w.T.tocsr()):
            out.write(matrix.indptr.astype(np.int64).tobytes() + matrix.indices.astype(np.int32).tobytes())
    log = subprocess.check_output([program, "-f", file, "-i", "1000", "-t", "1.5e-9", "-n", "6"], text=True)
    file.unlink()
    return min(map(float, re.findall(r"Trial Time:\s*(\S+)", log)))


def pageranks(graph, w, args, folder):
    ours = timed(lambda: dg.pagerank(graph), 7)[0]
    if args.gap:
        yield "PageRank", ours, "GAP", gap_seconds(args.gap, w, folder)
    for peer, prepare in (("igraph", igraph_pagerank), ("python-graphblas", graphblas_pagerank)):
        yield "PageRank", ours, peer, timed(prepare(w), 2)[0]


def classifications(graph, w, labels):
    from sknetwork.classification import DiffusionClassifier

    codes, repeats = class_codes(graph, labels), 2 if graph.edges > 10**7 else 7
    matrices, both = torch_version.load(w), sp.csr_matrix(w.maximum(w.T))
    flow, result = timed(lambda: dg.classify(graph, labels, method="flow", balance="tempered"), repeats + 1)
    default = timed(lambda: dg.classify(graph, labels), repeats + 1)[0]
    in_torch, (expected, _) = timed(lambda: torch_version.classify(matrices, codes), repeats)
    same = (np.unique(result.to_pandas()["label"].fillna("~"), return_inverse=True)[1] == expected).mean()
    yield "`flow`", flow, f"PyTorch ({same:.2%} same labels)", in_torch
    yield "The default", default, "PyTorch's `flow`", in_torch
    yield (
        "The default",
        default,
        "scikit-network",
        timed(lambda: DiffusionClassifier().fit_predict(both, codes), repeats)[0],
    )


def whole_jobs(edges, labels, folder):
    ours = min(measured([*COMMAND, "classify", edges, labels, "-o", folder / "ours.tsv", "-q"]) for _ in range(2))
    theirs = measured([sys.executable, Path(torch_version.__file__), edges, labels, folder / "theirs.tsv"])
    peaks = f"peak {theirs[1] / 1e9:.1f} GB, ours {ours[1] / 1e9:.1f}"
    yield "The default, file to file", ours[0], f"PyArrow and PyTorch ({peaks})", theirs[0]


def main():
    args = arguments(__doc__, data="optional", gap="", graphs=",".join(GRAPHS), rows=0)
    print(hardware())
    header("Graph", "Job", "distgssl, s", "Peer", "Peer, s", "Ratio")
    with scratch(args.scratch) as folder:
        for name in args.graphs.split(","):
            if files := headline_input(name, folder, args.data):
                graph = dg.ingest(files[0])
                w = graph.to_scipy()
                jobs = (
                    pageranks(graph, w, args, folder),
                    classifications(graph, w, files[1]),
                    whole_jobs(*files, folder),
                )
                for job, ours, peer, theirs in itertools.islice(itertools.chain(*jobs), args.rows or None):
                    row(name, job, ours, peer, theirs, f"{theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
