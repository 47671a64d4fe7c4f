"""Timing, peak memory and tables, for every benchmark."""

import argparse
import contextlib
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import scipy.sparse as sp

import distgssl as dg

COMMAND = [sys.executable, "-m", "distgssl"]
LABELLED = [
    "cora",
    "citeseer",
    "pubmed",
    "cora-full",
    "polblogs",
    "wikispeedia",
    "webkb/cornell",
    "webkb/texas",
    "webkb/washington",
    "webkb/wisconsin",
]

UNTUNED = {"seed": 8, "degree": 11, "classes": 7}
GRAPHS = {
    "crawl": {"nodes": 2_000_000},
    "shuffled": {"nodes": 2_000_000, "shuffle": True},
    "hosts": {"nodes": 2_000_000, "degree": 25, "dangling": 0.75, "shuffle": True},
    "cnr-2000": None,
    "unseen": {"nodes": 1_000_000, "degree": 22, "dangling": 0.4, "classes": 5, "seed": 3},
    "small": {"nodes": 5000, "labelled": 0.02, **UNTUNED},
    "medium": {"nodes": 60_000, "labelled": 0.002, **UNTUNED},
    "large": {"nodes": 600_000, "labelled": 0.002, **UNTUNED},
}


def arguments(description, data=False, **defaults):
    """Parse `--name value` for each default, after the data folder if the benchmark needs one."""
    parser = argparse.ArgumentParser(description=description)
    if data:
        parser.add_argument("data", type=Path, nargs=None if data is True else "?", help="the folder of public data")
    parser.add_argument("--scratch", type=Path, help="where generated files go and are kept (a temporary folder)")
    for name, value in defaults.items():
        parser.add_argument("--" + name.replace("_", "-"), type=type(value), default=value)
    return parser.parse_args()


@contextlib.contextmanager
def scratch(chosen):
    if chosen:
        chosen.mkdir(parents=True, exist_ok=True)
        yield chosen
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)


def hardware():
    memory = psutil.virtual_memory().total / 2**30
    return f"{os.cpu_count()} cores ({platform.machine()}), {memory:.0f} GiB, Python {platform.python_version()}"


def timed(function, repeats=1):
    """Return the least seconds of some calls, and the last one's value."""
    best = np.inf
    for _ in range(repeats):
        value, started = None, time.perf_counter()
        value = function()
        best = min(best, time.perf_counter() - started)
    return best, value


def measured(command, **options):
    """Run a command. Return its seconds and the peak resident bytes of its largest process."""
    # A fresh parent, because a child starts with its parent's high-water mark.
    watcher = (
        "import resource, subprocess, sys, time; t = time.perf_counter(); subprocess.run(sys.argv[1:], check=True,"
        " stdout=subprocess.DEVNULL); print(time.perf_counter() - t, resource.getrusage(-1).ru_maxrss)"
    )
    done = subprocess.run(
        [sys.executable, "-S", "-c", watcher, *map(str, command)], stdout=subprocess.PIPE, check=True, **options
    )
    seconds, peak = done.stdout.split()
    return float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024)


def crawl(folder, name, nodes, **options):
    """Generate a crawl unless it is there already, and return its folder."""
    if not (folder / name).exists():
        dg.generate(folder / name, nodes, **options)
    return folder / name


def headline_input(name, folder, data):
    """Return the edges and labels of one of `GRAPHS`, unless it is a public one and there is no data folder."""
    if GRAPHS[name]:
        files = crawl(folder, name, **GRAPHS[name]).resolve()
        return files / "edges", files / "labels.tsv"
    # cnr-2000 has no labels, so eight ranges of its pages stand in for classes.
    nodes, labels = np.sort(np.random.default_rng(0).choice(325_557, 800, replace=False)), folder.resolve() / "cnr.tsv"
    labels.write_text("".join(f"{node}\tclass{node * 8 // 325_557}\n" for node in nodes))
    return data and (data.resolve() / "cnr-2000/edges.tsv.gz", labels)


def read_pairs(file, kind=None):
    kinds = {"a": kind or pa.large_string(), "b": kind or pa.large_string()}
    table = pyarrow.csv.read_csv(
        file,
        pyarrow.csv.ReadOptions(column_names=["a", "b"]),
        pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False),
        pyarrow.csv.ConvertOptions(column_types=kinds),
    )
    return table["a"].to_numpy(), table["b"].to_numpy()


def class_codes(graph, file):
    """Return each node's class as a number, or -1."""
    nodes, classes = read_pairs(file)
    rows = graph.node_ids().get_indexer(nodes)
    codes = np.full(graph.nodes, -1)
    codes[rows[rows >= 0]] = np.unique(classes[rows >= 0], return_inverse=True)[1]
    return codes


def labelled_graph(data, name):
    """Return a public graph's adjacency matrix and classes."""
    graph = dg.ingest(next((data / name).glob("edges.tsv*")))
    return sp.csr_matrix(graph.to_scipy()), class_codes(graph, data / name / "labels.tsv")


def as_labels(nodes, codes):
    return dict(zip(nodes.tolist(), codes[nodes].tolist()))


def predictions(result):
    return result.to_pandas()["label"].fillna(-1).to_numpy(int)


def header(*cells):
    print("\n| " + " | ".join(cells) + " |\n|" + "---|" * len(cells), flush=True)


def row(*cells):
    def show(cell):
        return (
            f"{cell:.3g}"
            if isinstance(cell, float) and cell < 100
            else f"{cell:,.0f}"
            if isinstance(cell, float | int)
            else str(cell)
        )

    print("| " + " | ".join(map(show, cells)) + " |", flush=True)
