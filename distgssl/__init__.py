"""Label every node of a huge graph from a few known labels.

References
----------
D. Zhou, J. Huang and B. Schölkopf, "Learning from Labeled and Unlabeled Data on a Directed Graph", ICML 2005.

E. Bautista, with P. Gonçalves, P. Abry, S. de Nigris and R. Fontugne, "L^γ-PageRank for Semi-Supervised Learning on
Graphs", slides of 25 January 2021.

Examples
--------
>>> import distgssl as dg
>>> links = [("a", "b"), ("b", "a"), ("b", "c"), ("c", "d"), ("d", "c")]
>>> dg.classify(links, {"a": "news", "d": "shop"}).to_pandas()["label"].tolist()
['news', 'news', 'shop', 'shop']
"""

import importlib
from typing import TYPE_CHECKING, Any

from distgssl.base.version import __version__

if TYPE_CHECKING:
    from distgssl import analysis
    from distgssl.api.classify import classify
    from distgssl.api.cluster import cluster, normalized_cut
    from distgssl.api.estimators import GraphClassifier, GraphClustering
    from distgssl.api.evaluate import evaluate
    from distgssl.api.explain import explain
    from distgssl.api.generate import generate
    from distgssl.api.graph import Graph
    from distgssl.api.knn import knn
    from distgssl.api.pagerank import pagerank
    from distgssl.api.precompile import precompile
    from distgssl.api.propagate import propagate
    from distgssl.api.result import Result
    from distgssl.api.stores import info, ingest, open_graph, verify
    from distgssl.api.sweep import conductance, estimate_gamma, sweep
    from distgssl.api.updates import compact, generations, prune, rollback, update
    from distgssl.base.errors import (
        BusyError,
        CancelledError,
        ClusterError,
        ConvergenceError,
        DistgsslError,
        DistgsslWarning,
        HeldBackError,
        InputError,
        OutageError,
        ResourceError,
        StoreError,
    )
    from distgssl.base.location import Location
    from distgssl.base.monitor import Progress
    from distgssl.nightly.reindex import reindex
    from distgssl.runtime.client import Client, Job, connect

# Names are imported when first used, so that `distgssl --help` loads none of the numerical libraries.
_HOMES = {
    "api.classify": "classify",
    "api.cluster": "cluster normalized_cut",
    "api.estimators": "GraphClassifier GraphClustering",
    "api.evaluate": "evaluate",
    "api.generate": "generate",
    "api.graph": "Graph",
    "api.knn": "knn",
    "api.pagerank": "pagerank",
    "api.precompile": "precompile",
    "api.result": "Result",
    "api.stores": "info ingest open_graph verify",
    "api.explain": "explain",
    "api.propagate": "propagate",
    "api.sweep": "conductance estimate_gamma sweep",
    "api.updates": "compact generations prune rollback update",
    "base.errors": "BusyError CancelledError ClusterError ConvergenceError DistgsslError DistgsslWarning "
    "HeldBackError InputError OutageError ResourceError StoreError",
    "base.location": "Location",
    "base.monitor": "Progress",
    "nightly.reindex": "reindex",
    "runtime.client": "Client Job connect",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = ["__version__", "analysis", *(name for name, home in _HOME_OF.items() if home != "api.estimators")]


def __getattr__(name: str) -> Any:
    if name == "analysis":
        return importlib.import_module("distgssl.analysis")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'distgssl' has no attribute {name!r}")
    return getattr(importlib.import_module(f"distgssl.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*__all__, *_HOME_OF})
