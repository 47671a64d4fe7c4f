"""scikit-learn estimators over `classify` and `cluster`."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClusterMixin

from distgssl.api.classify import classify
from distgssl.api.cluster import cluster
from distgssl.api.graph import Graph
from distgssl.api.run import running


class _OnGraph(BaseEstimator):
    def _graph(self, graph: Any) -> Graph:
        with running("fit", {}) as run:
            graph = run.graph(graph)
        self.nodes_ = graph.node_ids()
        self._rows: Any = slice(None)
        if graph.order is not None:  # the order of a NetworkX or igraph graph, or of a data frame's rows
            self._rows = graph.snapshot.find(graph.as_stored(graph.order), None)
            self.nodes_ = self.nodes_[self._rows]
        return graph

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags


class GraphClassifier(_OnGraph):
    """Transductive classification of a graph's nodes.

    A node is unlabelled when its entry of `y` is missing: None, NaN or masked. Every other value is a class,
    -1 included, unless `unlabelled` names it.

    Parameters
    ----------
    method, alpha, damping, p, gamma, mu, laplacian, diagonal, preconditioner, metric, balance
        As for `classify`.
    priors, relabel, tol, max_iter
        As for `classify`.
    unlabelled : optional
        A value of `y` that also marks unlabelled nodes, such as scikit-learn's usual -1.

    Attributes
    ----------
    classes_ : ndarray
    transduction_ : ndarray
        Each node's label. A node with no path to a labelled one has `unlabelled`, or else a missing value.
    label_distributions_ : ndarray
        Each node's balanced scores, without negative ones and scaled to sum to one; all zero without a label.
    confidence_ : ndarray
    nodes_ : pandas.Index
        The node of each row.
    n_iter_ : int
    report_ : dict

    Examples
    --------
    >>> path = np.eye(4, k=1) + np.eye(4, k=-1)
    >>> GraphClassifier().fit_predict(path, [+1, None, None, -1]).tolist()
    [1, 1, -1, -1]
    """

    def __init__(
        self,
        method: Any = None,
        *,
        alpha: float | None = None,
        damping: float | None = None,
        p: float | None = None,
        gamma: float | str | None = None,
        mu: float | str | None = None,
        laplacian: str | None = None,
        diagonal: str | None = None,
        preconditioner: str | None = None,
        metric: str | None = None,
        balance: str | None = None,
        priors: Mapping[Any, float] | None = None,
        relabel: bool = False,
        tol: float | None = None,
        max_iter: int | None = None,
        unlabelled: Any = None,
    ) -> None:
        self.method, self.alpha, self.damping, self.p, self.gamma, self.mu = method, alpha, damping, p, gamma, mu
        self.diagonal, self.preconditioner = diagonal, preconditioner
        self.laplacian, self.metric, self.balance, self.priors = laplacian, metric, balance, priors
        self.relabel, self.tol, self.max_iter, self.unlabelled = relabel, tol, max_iter, unlabelled

    def fit(self, X: Any, y: Any) -> Self:
        """Label the graph.

        Parameters
        ----------
        X : adjacency matrix, store, Graph or anything that `ingest` takes
        y : array, mapping or Series
            An array has an entry for each node, in the graph's own order, which `nodes_` gives. The others are
            keyed by node.
        """
        graph = self._graph(X)
        if isinstance(y, list | tuple):
            y = np.fromiter(y, object, len(y))  # never pairs of a node and its class
        result = classify(graph, y, scores=True, **self.get_params())
        table, self.report_ = result.to_pandas().iloc[self._rows], result.report
        given = result.originals["label"].decode(result.report["classes"])
        order = sorted(range(len(given)), key=lambda code: (isinstance(given[code], str), given[code]))
        classes = [given[code] for code in order]
        self.classes_ = np.array(classes, object if len(set(map(type, classes))) > 1 else None)
        found = pd.Index(classes).get_indexer(table["label"].astype(object))
        self.transduction_ = self.classes_[found]
        if (found < 0).any():
            numeric = self.classes_.dtype.kind in "iuf" and not isinstance(self.unlabelled, str)
            missing = self.unlabelled if self.unlabelled is not None else np.nan if numeric else None
            self.transduction_ = np.where(
                found < 0, missing, self.transduction_ if numeric else self.transduction_.astype(object)
            )
        scores = table[[f"score_{kind}" for kind in classes]].to_numpy().clip(0)
        # Where the label is given or comes from the nearest neighbours, the scores do not decide it.
        overruled = (scores.argmax(axis=1) != found) | (scores.max(axis=1) == 0)
        scores[overruled] = found[overruled, None] == np.arange(len(classes))
        self.label_distributions_ = scores / scores.sum(axis=1, keepdims=True).clip(1e-300)
        self.confidence_, self.n_iter_ = table["confidence"].to_numpy(), result.report["iterations"]
        return self

    def fit_predict(self, X: Any, y: Any) -> Any:
        """Label the graph, and return `transduction_`."""
        return self.fit(X, y).transduction_


class GraphClustering(ClusterMixin, _OnGraph):
    """Directed spectral clustering of a graph's nodes.

    Parameters
    ----------
    n_clusters : int
    method, damping, min_component, tol, max_iter
        As for `cluster`.
    random_state : int

    Attributes
    ----------
    labels_ : ndarray
        Each node's cluster, or -1 in a component that was left out.
    embedding_ : ndarray
    normalized_cut_ : float
    nodes_ : pandas.Index
    report_ : dict
    """

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        method: str | None = None,
        damping: float | None = None,
        min_component: int | None = None,
        tol: float = 1e-5,
        max_iter: int = 10_000,
        random_state: int = 0,
    ) -> None:
        self.n_clusters, self.method, self.damping, self.min_component = n_clusters, method, damping, min_component
        self.tol, self.max_iter, self.random_state = tol, max_iter, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster `X`, an adjacency matrix, store, Graph or anything that `ingest` takes."""
        options = self.get_params()
        result = cluster(self._graph(X), options.pop("n_clusters"), seed=options.pop("random_state"), **options)
        assert result.embedding is not None
        self.labels_ = result.to_pandas()["cluster"].fillna(-1).to_numpy(int)[self._rows]
        self.embedding_ = result.embedding.to_pandas().drop(columns="node").to_numpy()[self._rows]
        self.normalized_cut_, self.report_ = result.report["normalized_cut"], result.report
        return self
