"""Every command, method, input and output, through the command line and Python, on threads and on two workers.

Each row stands beside a competent SciPy version of the same job, where there is one. "Python" is the call with
the graph loaded; "Command" is a whole process, from the store or the edge files to a result file.
"""

import os
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import scipy.sparse as sp
import scipy_versions as peer
from harness import COMMAND, arguments, class_codes, hardware, header, measured, row, scratch, timed
from sklearn.neighbors import kneighbors_graph

import distgssl as dg

SHAPES = {
    "plain": {},
    "URLs": {"urls": True},
    "weights": {},
    "shuffled": {"shuffle": True},
    "75% dangling": {"dangling": 0.75},
    "one giant hub": {},
    "long chains": {},
    "2 classes": {"classes": 2},
    "100 classes": {"classes": 100},
}
METHODS = {
    "directed": {},
    "degree": {},
    "undirected": {},
    "hub": {},
    "authority": {},
    "second-order": {},
    "p-laplacian": {},
    "lgamma, γ = 0.5": {"gamma": 0.5},
    "lgamma, γ = 1": {"gamma": 1},
    "lgamma, γ = 2": {"gamma": 2, "mu": 0.01},
    "auto": {},
}
COSTLY = ("p-laplacian", "lgamma, γ = 0.5")


def write_tsv(table, path):
    pyarrow.csv.write_csv(
        table, path, pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    )


def make_input(folder, shape, nodes):
    """Generate a crawl with another seed, degree and class count than the headline's, and bend it into a shape."""
    dg.generate(
        folder, nodes, **{"seed": 8, "degree": 11, "classes": 7, "labelled": max(0.002, 100 / nodes), **SHAPES[shape]}
    )
    if shape in ("weights", "one giant hub", "long chains"):
        edges = peer.read_table(folder / "edges", {"u": pa.int64(), "v": pa.int64()})
        u, v, rng = edges["u"].to_numpy(), edges["v"].to_numpy(), np.random.default_rng(0)
        if shape == "weights":
            edges = edges.append_column("w", pa.array(rng.lognormal(0, 2, len(u)).round(4) + 1e-4))
        elif shape == "one giant hub":
            edges = pa.table({"u": np.r_[u, np.arange(nodes)], "v": np.r_[v, np.zeros(nodes, int)]})
        else:  # as many pages again, in ten chains that hang off the crawl
            chains = nodes + rng.permutation(nodes // 10 * 10).reshape(10, -1)
            edges = pa.table(
                {"u": np.r_[u, np.c_[u[:: len(u) // 10][:10], chains[:, :-1]].ravel()], "v": np.r_[v, chains.ravel()]}
            )
        shutil.rmtree(folder / "edges")
        (folder / "edges").mkdir()
        write_tsv(edges, folder / "edges/all.tsv")


class Bench:
    def __init__(self, name, folder, with_workers):
        self.name, self.folder, self.with_workers = name, folder, with_workers
        self.store, self.labels, self.out = folder / "s.zarr", folder / "labels.tsv", folder / "out.tsv"

    def __call__(self, job, call, command=None, theirs=None):
        """Time a row. The first call loads blocks and kernels; it is the only one if it is long."""
        first = timed(call)[0]
        python = first if first > 3 else timed(call, 1 if first > 1 else 3)[0]
        seconds, peak = measured([*COMMAND, *command, "-q"]) if command else ("", 0)
        workers = self.with_workers(call) if self.with_workers and command else ""
        peer_seconds = timed(theirs, 1 if python > 0.3 else 2)[0] if theirs else ""
        row(
            self.name,
            job,
            python,
            workers,
            seconds,
            peak / 1e9 if peak else "",
            peer_seconds,
            f"{peer_seconds / python:.1f}x" if theirs else "",
        )

    def compute(self, job, function, *inputs, theirs=None, **options):
        flags = [
            part
            for name, value in options.items()
            for part in ("-k" if name == "k" else "--" + name.replace("_", "-"), value)
        ]
        command = [function.__name__, self.store, *inputs, *flags, "-o", self.out]
        self(job, lambda: function(self.graph, *inputs, **options), command, theirs)

    def main_jobs(self, shape):
        kinds = dict.fromkeys("uv", pa.large_string() if shape == "URLs" else pa.int64()) | (
            {"w": pa.float64()} if shape == "weights" else {}
        )

        def read():
            ids, w = peer.to_matrix(peer.read_table(self.folder / "edges", kinds))
            for name, matrix in (("out", w), ("in", w.T.tocsr())):
                sp.save_npz(self.folder / name, matrix, compressed=False)
            pq.write_table(pa.table({"id": ids}), self.folder / "ids.parquet")

        command = ["ingest", self.folder / "edges", "-o", self.store, "--overwrite"]
        self("ingest", lambda: dg.ingest(self.folder / "edges", self.store, overwrite=True), command, read)
        self.graph = dg.open_graph(self.store)
        self.w, self.codes = self.graph.to_scipy(), class_codes(self.graph, self.labels)
        self.compute("pagerank", dg.pagerank, theirs=lambda: peer.pagerank(self.w))
        self.compute("classify", dg.classify, self.labels, theirs=lambda: peer.classify(self.w, self.codes))

    def other_jobs(self):
        w, codes, folder = self.w, self.codes, self.folder
        for name, options in METHODS.items():
            method = name.partition(",")[0]
            if name in COSTLY and len(codes) > 10_000:
                row(self.name, f"classify, {name}", "not run: it takes minutes", *[""] * 5)
                continue
            report = (
                dg.classify(self.graph, self.labels, method=method, **options).report
                if options.get("gamma") == 0.5
                else {}
            )
            theirs = (
                None if method in ("auto", "p-laplacian") else lambda: peer.scores(w, codes, method, report, **options)
            )
            self.compute(f"classify, {name}", dg.classify, self.labels, method=method, theirs=theirs, **options)
        self.compute("classify, priors", dg.classify, self.labels, priors="class0=0.05")
        self.compute("sweep, γ = 1", dg.sweep, self.labels, gamma=1, theirs=lambda: peer.sweep(w, codes, 0.01))
        self.compute("cluster, k = 7", dg.cluster, k=7, tol=1e-3, theirs=lambda: peer.cluster(w, 7, 1e-3))
        self.compute(
            "evaluate, 3 repeats", dg.evaluate, self.labels, repeats=3, theirs=lambda: peer.evaluate(w, codes, 3)
        )
        result = dg.classify(self.graph, self.labels)
        table = result.to_arrow()
        for ending, theirs in {"tsv": write_tsv, "csv": pyarrow.csv.write_csv, "parquet": pq.write_table}.items():
            self(
                f"write .{ending}",
                lambda: result.write(folder / f"r.{ending}"),
                theirs=lambda: theirs(table, folder / "theirs"),
            )
        self("to_pandas", result.to_pandas)
        frame = pd.DataFrame(dict(zip(("source", "target"), w.nonzero())))
        self("ingest, DataFrame", lambda: dg.ingest(frame), theirs=lambda: peer.to_matrix(pa.table(frame))[1].T.tocsr())
        self("ingest, SciPy matrix", lambda: dg.ingest(w))
        frame.sample(frac=0.01, random_state=0).assign(target=lambda rows: rows["target"] ^ 1).to_csv(
            folder / "add.csv", index=False
        )
        self(
            "update, 1%",
            lambda: dg.update(self.store, add=folder / "add.csv"),
            ["update", self.store, "--add", folder / "add.csv"],
        )
        self("compact", lambda: dg.compact(self.store), ["compact", self.store])
        dg.prune(self.store, 1)
        self("verify", lambda: dg.verify(self.store), ["verify", self.store])
        self("info", lambda: dg.info(self.store), ["info", self.store])
        fresh = lambda: folder / os.urandom(4).hex()  # noqa: E731
        self(
            "generate",
            lambda: dg.generate(fresh(), len(codes), degree=11),
            ["generate", "-o", fresh(), "--nodes", len(codes), "--degree", 11],
        )
        points = np.random.default_rng(0).normal(size=(len(codes) // 10, 32)).astype(np.float32)
        np.save(folder / "points.npy", points)
        command = ["knn", folder / "points.npy", "-o", folder / "knn.zarr", "--overwrite"]
        self(
            f"knn, {len(points):,} × 32",
            lambda: dg.knn(points),
            command,
            lambda: kneighbors_graph(points, 10, mode="distance"),
        )


def main():
    args = arguments(
        __doc__, small=3000, medium=30_000, large=300_000, sizes="small,medium,large", shapes=",".join(SHAPES)
    )
    print(hardware())
    header("Input", "Job", "Python, s", "On two workers, s", "Command, s", "Peak, GB", "Peer, s", "Peer / Python")
    import distributed

    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        scratch(args.scratch) as root,
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, worker_dashboard_address="127.0.0.1:0", **options
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):

        def with_workers(call):
            with dg.connect(client):
                first = timed(call)[0]
                return first if first > 2 else timed(call)[0]

        for size in args.sizes.split(","):
            for shape in args.shapes.split(",") if size == "large" else ["plain"]:
                folder = root / "input"
                make_input(folder, shape, getattr(args, size))
                bench = Bench(f"{size}, {shape}", folder, with_workers)
                bench.main_jobs(shape)
                if shape == "plain":
                    bench.other_jobs()
                shutil.rmtree(folder)


if __name__ == "__main__":
    main()
