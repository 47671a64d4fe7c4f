"""Every command, method, input and output, through the command line and Python.

Each row stands beside a competent SciPy version of the same job, where there is one. "Python" is the call with
the graph loaded; "Command" is a whole process, from the store or the edge files to a result file.
"""

import gzip
import itertools
import os
import shutil
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import scipy.io
import scipy.sparse as sp
import scipy_versions as peer
from formats import writers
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
    "lgamma, γ = 0.5": {"gamma": 0.5, "mu": 0.1},
    "lgamma, γ = 1": {"gamma": 1, "mu": 0.01},
    "lgamma, γ = 1.5": {"gamma": 1.5, "mu": 0.01},
    "lgamma, γ = 2": {"gamma": 2, "mu": 0.01},
    "auto": {},
}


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


def synced(*paths):
    """Wait for a peer's files to reach the disk, as ours do."""
    for path in paths:
        with open(path, "r+b") as file:
            os.fsync(file.fileno())


def save_graph(folder, ids, w):
    """Store what a store holds: both orientations, and the ids."""
    w = sp.csr_array((np.ones(w.nnz, bool), w.indices, w.indptr), w.shape) if (w.data == 1).all() else w
    for name, matrix in (("out", w), ("in", w.T.tocsr())):
        sp.save_npz(folder / name, matrix, compressed=False)
    pq.write_table(pa.table({"id": ids}), folder / "ids.parquet")
    synced(*(folder / name for name in ("out.npz", "in.npz", "ids.parquet")))


def read_format(name, path, flags):
    """Read one of `formats.writers`' files with the library that a SciPy user would take."""

    def table(path, delimiter="\t", skip=0):
        options = pyarrow.csv.ReadOptions(skip_rows=skip, autogenerate_column_names=True)
        return pyarrow.csv.read_csv(path, options, pyarrow.csv.ParseOptions(delimiter=delimiter))

    if name == "Matrix Market":
        w = sp.csr_array(scipy.io.mmread(path))
        return np.arange(w.shape[0]), w
    if name == "Adjacency lists":
        heads, lists = table(path).columns
        lists = pc.split_pattern(pc.if_else(pc.equal(lists, ""), None, lists), " ").combine_chunks()
        return peer.to_matrix(
            pa.table([heads.take(pc.list_parent_indices(lists)), lists.flatten().cast("int64")], ["u", "v"])
        )
    readers = {
        "SNAP": lambda: table(path, skip=2),
        "KONECT, weights": lambda: table(path, " ", 1),
        "Quoted CSV export": lambda: table(path, ",", 1).select([1, 2]),
        "Parquet": lambda: pq.read_table(path),
    }
    ids, w = peer.to_matrix(readers.get(name, lambda: table(path))())
    return table(flags[1])[1].take(ids) if flags else ids, w


class Bench:
    def __init__(self, name, folder):
        self.name, self.folder = name, folder
        self.store, self.labels, self.out = folder / "s.zarr", folder / "labels.tsv", folder / "out.tsv"

    def fresh(self):
        return self.folder / os.urandom(4).hex()

    def __call__(self, job, call, command=None, theirs=None):
        """Time a row. The first call on each side loads blocks and kernels, so all but the longest are repeated."""
        python = timed(call)[0]
        python = min(python, timed(call, 4 if python < 0.5 else 1)[0]) if python < 15 else python
        seconds = peak = peer_seconds = ratio = ""
        if command:
            seconds, peak = measured([*COMMAND, *command(), "-q"])
            peak = f"{peak / 1e9:.2f}"
        if theirs:
            peer_seconds = timed(theirs)[0]
            peer_seconds = (
                min(peer_seconds, timed(theirs, 4 if peer_seconds < 0.5 else 1)[0])
                if peer_seconds < 2
                else peer_seconds
            )
            ratio = f"{peer_seconds / python:.1f}x"
        row(self.name, job, python, seconds, peak, peer_seconds, ratio)

    def compute(self, job, function, *inputs, theirs=None, **options):
        flags = [part for name, value in options.items() for part in ("-k" if name == "k" else f"--{name}", value)]
        command = [function.__name__, self.store, *inputs, *flags, "-o", self.out]
        self(job, lambda: function(self.graph, *inputs, **options), lambda: command, theirs)

    def ingest(self, job, path, flags, read):
        options = {flags[0][2:]: flags[1]} if flags else {}
        stores = self.fresh()
        self(
            job,
            lambda: dg.ingest(path, stores / self.fresh().name, **options),
            lambda: ["ingest", path, *flags, "-o", stores / "command"],
            lambda: save_graph(self.folder, *read()),
        )
        shutil.rmtree(stores)

    def main_jobs(self, shape):
        kinds = dict.fromkeys("uv", pa.large_string() if shape == "URLs" else pa.int64())
        kinds |= {"w": pa.float64()} if shape == "weights" else {}
        edges = self.folder / "edges"
        self.ingest("ingest", edges, [], lambda: peer.to_matrix(peer.read_table(edges, kinds)))
        self.graph = dg.ingest(edges, self.store)
        self.w, self.codes = self.graph.to_scipy(), class_codes(self.graph, self.labels)
        self.compute("pagerank", dg.pagerank, theirs=lambda: peer.pagerank(self.w))
        self.compute(
            "classify, flow",
            dg.classify,
            self.labels,
            method="flow",
            tol=1e-7,
            theirs=lambda: peer.classify(self.w, self.codes),
        )

    def methods(self):
        w, codes, labels = self.w, self.codes, self.labels
        for name, options in METHODS.items():
            method = name.partition(",")[0]
            exact = {} if method == "auto" else {"tol": 1e-7}
            fractional = options.get("gamma", 0) % 1
            report = dg.classify(self.graph, labels, method=method, **options).report if fractional else {}
            theirs = None if method == "auto" else lambda: peer.scores(w, codes, method, report, **options)
            self.compute(f"classify, {name}", dg.classify, labels, method=method, theirs=theirs, **exact, **options)
        self.compute("classify, priors", dg.classify, labels, priors="class0=0.05")
        self.compute("sweep, γ = 1", dg.sweep, labels, gamma=1, mu=0.01, theirs=lambda: peer.sweep(w, codes, 0.01))
        self.compute(
            "cluster, k = 7", dg.cluster, k=7, method="directed", tol=1e-3, theirs=lambda: peer.cluster(w, 7, 1e-3)
        )
        self.compute(
            "evaluate, 3 repeats",
            dg.evaluate,
            labels,
            method="flow",
            repeats=3,
            theirs=lambda: peer.evaluate(w, codes, 3),
        )

    def inputs(self):
        u, v = (ends.astype(np.int64) for ends in self.w.nonzero())
        for name, ids, write in writers(self.folder, u, v)[1:]:
            path, *flags = write()
            job = f"ingest, {name}" + ("" if ids == "integer" else f", {ids} ids")
            self.ingest(job, path, flags, lambda: read_format(name, path, flags))
        frame = pd.DataFrame({"source": u, "target": v})
        for name, edges, read in (
            ("DataFrame", frame, lambda: peer.to_matrix(pa.table(frame))),
            ("SciPy matrix", self.w, lambda: (np.arange(len(self.codes)), self.w)),
        ):
            self(
                f"ingest, {name}",
                lambda: dg.ingest(edges, self.fresh()),
                theirs=lambda: save_graph(self.folder, *read()),
            )
        points = np.random.default_rng(0).normal(size=(len(self.codes) // 10, 32)).astype(np.float32)
        np.save(self.folder / "points.npy", points)

        def theirs():
            w = kneighbors_graph(points, 10, mode="distance")
            w.data = np.exp(-((w.data / w.max(axis=1).mean()) ** 2))
            return w.maximum(w.T)

        command = ["knn", self.folder / "points.npy", "-o", self.fresh()]
        self(f"knn, {len(points):,} × 32", lambda: dg.knn(points), lambda: command, theirs)

    def outputs(self):
        result = dg.classify(self.graph, self.labels)
        table = result.to_arrow()

        def write_zipped(table, path):
            write_tsv(table, plain := pa.BufferOutputStream())
            path.write_bytes(gzip.compress(plain.getvalue(), 1))

        peers = {"tsv": write_tsv, "tsv.gz": write_zipped, "csv": pyarrow.csv.write_csv, "parquet": pq.write_table}
        for ending, write in peers.items():
            ours, theirs = self.folder / f"ours.{ending}", self.folder / "theirs"
            self(f"write .{ending}", lambda: result.write(ours), theirs=lambda: (write(table, theirs), synced(theirs)))
        self("to_pandas", result.to_pandas)

    def upkeep(self):
        folder, store, nodes = self.folder, self.store, len(self.codes)
        u, v = (ends[::100].astype(np.int64) for ends in self.w.nonzero())
        write_tsv(pa.table({"u": u, "v": np.roll(v, 1)}), add := folder / "add.tsv")
        save_graph(folder, np.arange(nodes), self.w)

        def update():
            w, ends = sp.load_npz(folder / "out.npz"), peer.read_table(add, dict.fromkeys("uv", pa.int64()))
            new = sp.csr_array((np.ones(len(ends), bool), [end.to_numpy() for end in ends.columns]), w.shape)
            save_graph(folder, np.arange(nodes), w.maximum(new))

        self("update, 1%", lambda: dg.update(store, add=add), lambda: ["update", store, "--add", add], update)
        self("compact", lambda: dg.compact(store), lambda: ["compact", store])
        self("generations", lambda: dg.generations(store), lambda: ["generations", store])
        self("rollback", lambda: dg.rollback(store, 1), lambda: ["rollback", store, "--to", 1])
        self("prune", lambda: dg.prune(store, 1), lambda: ["prune", store, "--keep", 1])
        self("verify", lambda: dg.verify(store), lambda: ["verify", store])
        self("info", lambda: dg.info(store), lambda: ["info", store])
        (folder / "inbox").mkdir()
        (job := folder / "job.toml").write_text(
            'store = "s.zarr"\ninbox = "inbox"\nlabels = "labels.tsv"\noutput = "out"\nready = "renamed"\n'
        )
        nights = itertools.count(1)

        def next_night():
            night = next(nights)
            write_tsv(pa.table({"u": u, "v": np.roll(v, night + 1)}), folder / f"inbox/{night}.add.tsv")
            return job

        dg.reindex(job)
        self(
            "reindex, 1%", lambda: dg.reindex(next_night(), accept=True), lambda: ["reindex", next_night(), "--accept"]
        )
        command = ["generate", "-o", self.fresh(), "--nodes", nodes, "--degree", 11]
        self("generate", lambda: dg.generate(self.fresh(), nodes, degree=11), lambda: command)


def main():
    args = arguments(
        __doc__,
        small=5000,
        medium=60_000,
        large=600_000,
        sizes="small,medium,large",
        shapes=",".join(SHAPES),
        groups="methods,inputs,outputs,upkeep",
    )
    warnings.simplefilter("ignore", dg.DistgsslWarning)
    print(hardware())
    header("Input", "Job", "Python, s", "Command, s", "Peak, GB", "Peer, s", "Peer / Python")
    with scratch(args.scratch) as root:
        for size in args.sizes.split(","):
            for shape in args.shapes.split(",") if size == "large" else ["plain"]:
                folder = root / "input"
                make_input(folder, shape, getattr(args, size))
                bench = Bench(f"{size}, {shape}", folder)
                bench.main_jobs(shape)
                if shape == "plain":
                    for group in filter(None, args.groups.split(",")):
                        getattr(bench, group)()
                shutil.rmtree(folder)


if __name__ == "__main__":
    main()
