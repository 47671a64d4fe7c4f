"""The main job from files to a file, for an installation that has only the package's own dependencies."""

import subprocess
import sys
import tempfile

import dask.dataframe as dd
import pandas as pd

import distgssl as dg


def main(folder):
    dg.generate(f"{folder}/crawl", 20_000, degree=8, classes=4, labelled=0.01)
    edges, labels, store = f"{folder}/crawl/edges", f"{folder}/crawl/labels.tsv", f"{folder}/s.zarr"
    truth = pd.read_csv(f"{folder}/crawl/truth/part-00000.tsv", sep="\t", header=None, dtype=str).set_index(0)[1]
    graph = dg.ingest(edges, store, partitions=4)
    assert dg.verify(store)["arrays"] and graph.to_dask().compute().nnz == graph.edges
    assert dg.ingest(dd.read_csv(f"{edges}/*", sep="\t", names=["source", "target"])).edges == graph.edges
    command = [sys.executable, "-I", "-m", "distgssl", "classify", store, labels, "-o", f"{folder}/o.parquet", "-q"]
    subprocess.run([*command, "--workers", "2"], check=True)
    for table in (dg.classify(graph, labels).to_pandas(), pd.read_parquet(f"{folder}/o.parquet")):
        assert (table["label"].to_numpy() == truth[table["node"]].to_numpy()).mean() > 0.95
    print(f"distgssl {dg.__version__} runs on Python {sys.version.split()[0]}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
