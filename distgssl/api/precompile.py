"""Compiling ahead of time, by running small jobs of each usual kind."""

import itertools
import warnings

import numpy as np

from distgssl.api.classify import classify
from distgssl.api.generate import generate
from distgssl.api.pagerank import pagerank
from distgssl.api.public import public
from distgssl.api.run import Run
from distgssl.api.stores import ingest
from distgssl.base.errors import DistgsslWarning
from distgssl.base.types import Report

SHAPES: dict[str, Report] = {"pages": {"urls": True}, "hosts": {"dangling": 0.75, "shuffle": True}}
"""The first gets block-Jacobi, and the second loses its leaves."""
NODES = 10_000, 140_000
"""The first is solved exactly, and the second is large enough to settle, even with two classes."""
CLASSES = 2, 4, 8
"""Kernels are compiled for each width of batch."""


@public
def precompile(run: Run) -> Report:
    """Compile and cache the kernels of `ingest`, `pagerank` and the default `classify`, as when building an image.

    Other jobs still compile what else they need when they first run.

    Returns
    -------
    dict
        A report.
    """
    with run.engine.workspace() as work, warnings.catch_warnings():
        warnings.simplefilter("ignore", DistgsslWarning)
        for (name, shape), nodes in itertools.product(SHAPES.items(), NODES):
            generate(folder := work.location / f"{name}-{nodes}", nodes, **shape)
            graph = ingest(folder / "edges", partitions=4)
            classify(graph, folder / "labels.tsv", output=folder / "result.tsv")
            w = graph.to_scipy()
            for matrix, undirected in itertools.product((w, 2 * w), (False, True)):
                pagerank(graph := ingest(matrix, undirected=undirected, partitions=4))
                for classes in CLASSES:
                    classify(graph, dict(enumerate(np.arange(64) % classes)))
        for classes in CLASSES:  # a small graph, with nodes too far from the labels for scores and some beyond reach
            classify(
                [("a", "b"), *zip(map(str, range(999)), map(str, range(1, 1000)))], {str(i): i for i in range(classes)}
            )
    run.summary.append("the usual kernels are compiled")
    return run.publish(run.report())
