"""L^γ-PageRank, `auto` and `cluster` against the same mathematics in SciPy."""

import numpy as np
import scipy_versions
from harness import arguments, as_labels, crawl, hardware, header, predictions, row, scratch, timed
from scipy.spatial import KDTree

import distgssl as dg


def line(job, ours, peer, theirs, note):
    row(job, ours, peer, theirs, f"{theirs / ours:.1f}x", note)


def lgamma(name, graph, codes, gamma, mu, tol):
    labels = as_labels(np.flatnonzero(codes >= 0), codes)
    options = {"method": "lgamma", "gamma": gamma, "mu": mu, "balance": "none"}
    ours, result = timed(lambda: dg.classify(graph, labels, **options, tol=tol, scores=True), 2)  # the first loads
    w, report = graph.to_scipy(), result.report
    theirs, expected = timed(lambda: scipy_versions.lgamma(w, codes, gamma, mu, tol, report))
    error = np.linalg.norm(result.to_pandas().filter(like="score_") - expected) / np.linalg.norm(expected)
    same = (predictions(dg.classify(graph, labels, **options, tol=tol, workers=2)) == predictions(result)).all()
    note = (
        f"{report['passes']:,} passes, degree {report['degree']}; scores differ by {error:.0e}; two workers "
        f"agree: {same}"
    )
    line(f"{name}, γ = {gamma:g}, μ = {mu:g}", ours, "SciPy, our algorithm" if gamma % 1 else "SciPy CG", theirs, note)


def neighbours(args, folder):
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 2, args.points)
    points = rng.normal(size=(args.points, 5)) + 1.5 * truth[:, None]
    order = KDTree(points).indices  # near points get near numbers, for both sides
    graph, truth = dg.knn(points[order]), truth[order]
    codes = np.where(rng.random(args.points) < 0.001, truth, -1)
    for gamma in map(float, args.gammas.split(",")):
        lgamma(f"{args.points:,} points, 10 neighbours", graph, codes, gamma, 0.01**gamma, 1e-6)


def hubs(args, folder):
    graph = dg.ingest(dg.ingest(args.data / "cnr-2000/edges.tsv.gz").to_scipy())
    codes = np.full(graph.nodes, -1)
    codes[np.random.default_rng(0).choice(graph.nodes, 40, replace=False)] = np.arange(40) % 2
    lgamma("cnr-2000", graph, codes, 2, 1e-3, 1e-6)


def auto(args, folder):
    files = crawl(folder, "crawl", args.nodes)
    graph = dg.ingest(files / "edges")
    default = timed(lambda: dg.classify(graph, files / "labels.tsv", method="flow"), 3)[0]
    seconds = timed(lambda: dg.classify(graph, files / "labels.tsv", method="auto"), 2)[0]
    row("crawl, `auto`", seconds, "`flow`", default, f"{seconds / default:.1f}x the time", "")


def cluster(args, folder):
    graph = dg.ingest(crawl(folder, "crawl", args.nodes) / "edges")
    dg.cluster(graph, 3, tol=0.5)
    ours, result = timed(lambda: dg.cluster(graph, 8, method="directed", tol=args.cluster_tol))
    w = graph.to_scipy()

    theirs, (values, _) = timed(lambda: scipy_versions.cluster(w, 8, args.cluster_tol))
    note = (
        f"{result.report['passes']:,} passes; eigenvalues differ by "
        f"{abs(values - result.report['eigenvalues']).max():.0e}"
    )
    line(f"crawl, `cluster -k 8 --method directed --tol {args.cluster_tol:g}`", ours, "`eigsh` + KMeans", theirs, note)


def main():
    args = arguments(
        __doc__,
        data=True,
        nodes=2_000_000,
        points=1_000_000,
        gammas="2,1.5",
        cluster_tol=1e-5,
        only="neighbours,hubs,auto,cluster",
    )
    print(hardware())
    header("Job", "distgssl, s", "Peer", "Peer, s", "Ratio", "")
    with scratch(args.scratch) as folder:
        for name in args.only.split(","):
            {"neighbours": neighbours, "hubs": hubs, "auto": auto, "cluster": cluster}[name](args, folder)


if __name__ == "__main__":
    main()
