"""Ingest and classify a graph of the shape of Common Crawl's hosts, from a table that is generated as it is read."""

import shutil
import sys
import threading

import dask.dataframe as dd
import numpy as np
import pandas as pd
from harness import COMMAND, arguments, hardware, header, measured, row, scratch

import distgssl as dg
from distgssl.graph.synthetic import SEGMENT, Crawl


def hosts(args):
    return Crawl(args.nodes, args.degree, args.classes, 0.75, True, 0)


def ingest(args):
    crawl = hosts(args)

    def edges(segment):
        sources, targets, _ = crawl.segment(segment)
        linking, counts = np.unique(sources, return_counts=True)
        return pd.DataFrame({"source": np.repeat(crawl.ids(linking), counts), "target": crawl.ids(targets)}, copy=False)

    table = dd.from_map(edges, range(-(-args.nodes // SEGMENT)), meta={"source": "int64", "target": "int64"})
    dg.ingest(table, args.scratch / "web.zarr", memory=args.memory, scratch=args.scratch)


def write_labels(args, file):
    """Label a thousandth of the nodes."""
    crawl, pages = hosts(args), np.unique(np.random.default_rng(0).integers(0, args.nodes, args.nodes // 1000))
    pd.DataFrame({"node": crawl.ids(pages), "class": crawl.class_of(pages)}).to_csv(file, sep="\t", index=False)


def with_disk(command, folder):
    """Run a command. Return its seconds, its peak memory, and the most that the disk's use grew."""
    used, done = [shutil.disk_usage(folder).used], threading.Event()

    def watch():
        while not done.wait(0.2):
            used.append(shutil.disk_usage(folder).used)

    threading.Thread(target=watch, daemon=True).start()
    seconds, peak = measured(command)
    done.set()
    return seconds, peak, max(used) - used[0]


def main():
    args = arguments(__doc__, nodes=12_000_000, degree=30.0, classes=2, memory="16GB", step="")
    if args.step:
        return ingest(args)
    print(hardware())
    with scratch(args.scratch) as folder:
        store, labels, report = folder / "web.zarr", folder / "web.tsv", folder / "web.json"
        steps = {"ingest": with_disk([sys.executable, *sys.argv, "--scratch", folder, "--step", "ingest"], folder)}
        graph, size = dg.open_graph(store), sum(file.stat().st_size for file in store.rglob("*"))
        print(f"{graph.edges:,} edges and {graph.nodes:,} nodes; {size / graph.edges:.2f} bytes an edge", flush=True)
        write_labels(args, labels)
        flags = "--method", "flow", "--memory", args.memory, "--scratch", folder, "--report", report
        steps["classify"] = with_disk(
            [*COMMAND, "classify", store, labels, "-o", folder / "web.parquet", *flags], folder
        )
        header("Step", "Seconds", "ns an edge", "Peak memory, GB", "Peak disk, GB")
        for name, (seconds, peak, disk) in steps.items():
            row(name, seconds, seconds / graph.edges * 1e9, peak / 1e9, disk / 1e9)
        shutil.rmtree(store)


if __name__ == "__main__":
    main()
