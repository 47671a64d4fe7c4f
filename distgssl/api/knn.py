"""Similarity graphs from feature vectors."""

from typing import Any

from distgssl.api.commands import KnnOptions
from distgssl.api.graph import Graph
from distgssl.api.public import public
from distgssl.api.run import Run
from distgssl.base.extras import need
from distgssl.base.location import Location, PathLike
from distgssl.base.types import Report
from distgssl.formats.features import FeatureReader, file_blocks, object_blocks
from distgssl.formats.files import find_files, is_path
from distgssl.formats.options import FeatureOptions
from distgssl.formats.source import Source
from distgssl.points.neighbours import neighbour_source, spill_points


@public
def knn(run: Run, features: Any, store: PathLike | None = None) -> Graph:
    """Link each point to its k nearest, in both directions, with the weight exp(−distance² / σ²).

    Parameters
    ----------
    features : path, matrix or table
        A row for each point: ``.npy``, ``.npz``, Parquet or delimited text; a NumPy, SciPy or Dask matrix; or a
        pandas, Polars, Arrow or Dask table. Without a column of names, nodes are row numbers from 0.
    store : path or URL, optional
        As for `ingest`.

    Returns
    -------
    Graph
        After an approximate search, its report gives the measured ``recall``.

    Examples
    --------
    >>> knn([[0.0], [1.0], [10.0], [11.0]], k=1).info()["undirected_links"]
    2
    """
    own = KnnOptions.among(run.options)
    need("sklearn", "ml")
    # Blocks have one size whatever the budget, since it decides which of equally near points is taken.
    reader = FeatureReader(FeatureOptions.among(run.options), run.reading.dialect, 1 << 24, run.summary)
    report: Report = {}

    def search(folder: Location) -> Source:
        if is_path(features):
            files = find_files(features, run.locate, folder / "input")
            run.ledger.reads(files)
        blocks = file_blocks(files, reader) if is_path(features) else object_blocks(features, reader)
        points = spill_points(blocks, own.metric == "cosine", folder)
        source = neighbour_source(run.engine.tasks(), points, own.k, own.sigma, own.approximate, folder, report)
        source.originals = reader.originals
        return source

    graph = run.ingest(search, store, run.option("overwrite"))
    run.describe(graph)
    graph.report = run.publish(run.report(graph, metric=own.metric, **report))
    return graph
