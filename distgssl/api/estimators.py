"""scikit-learn estimators over `classify` and `cluster`."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, ClusterMixin
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from distgssl.api.classify import classify
from distgssl.api.cluster import cluster
from distgssl.api.graph import Graph
from distgssl.api.knn import knn
from distgssl.api.run import running
from distgssl.base.options import Choice
from distgssl.methods.catalog import method_options


def _distinct(points: Any) -> tuple[Any, Any]:
    """Return the distinct rows of a dense or sparse matrix, and each row's place among them."""
    if isinstance(points, np.ndarray):
        return np.unique(points, axis=0, return_inverse=True)
    rows = points.tolil()
    keys = pd.Series([(*columns, *values) for columns, values in zip(rows.rows, rows.data)]).to_numpy()
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return points[first], which


class _OnGraph(BaseEstimator):
    @property
    def _on_points(self) -> bool:
        return getattr(self, "affinity", None) == "knn"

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
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = not self._on_points
        return tags


class GraphClassifier(ClassifierMixin, _OnGraph):
    """Classification of a graph's nodes, or of points by the graph of their nearest neighbours.

    A node is unlabelled when its entry of `y` is missing: None, NaN or masked. Every other value is a class,
    unless `unlabelled` names it. For points, so does -1 beside two or more other classes, as in `LabelSpreading`.

    Parameters
    ----------
    method, alpha, damping, p, gamma, mu, laplacian, diagonal, preconditioner, metric, balance
        As for `classify`.
    priors, relabel, tol, max_iter
        As for `classify`.
    unlabelled : optional
        A value of `y` that also marks unlabelled nodes, such as scikit-learn's usual -1.
    affinity : {"precomputed", "knn"}
        With ``"knn"``, X has a row of features for each point, and `predict` labels new points.
    n_neighbors : int
    random_state : optional
        Accepted as usual. Fitting draws its folds in one fixed way, so the result does not depend on it.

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

    classes_: Any
    label_distributions_: Any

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
        affinity: str = "precomputed",
        n_neighbors: int = 10,
        random_state: Any = None,
    ) -> None:
        self.method, self.alpha, self.damping, self.p, self.gamma, self.mu = method, alpha, damping, p, gamma, mu
        self.diagonal, self.preconditioner = diagonal, preconditioner
        self.laplacian, self.metric, self.balance, self.priors = laplacian, metric, balance, priors
        self.relabel, self.tol, self.max_iter, self.unlabelled = relabel, tol, max_iter, unlabelled
        self.affinity, self.n_neighbors, self.random_state = affinity, n_neighbors, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Label the graph.

        Parameters
        ----------
        X : adjacency matrix, store, Graph or anything that `ingest` takes; or features
        y : array, mapping or Series
            An array has an entry for each node, in the graph's own order, which `nodes_` gives. The others are
            keyed by node.
        sample_weight : array, optional
            The strength of each label, in the order of `y`.
        """
        Choice("precomputed", "knn").check("affinity", self.affinity)
        if self._on_points:
            return self._fit_points(X, y, sample_weight)
        graph = self._graph(X)
        if isinstance(y, list | tuple):
            y = np.fromiter(y, object, len(y))  # never pairs of a node and its class
        if sample_weight is not None:
            y = pd.Series(y, None if hasattr(y, "items") else self.nodes_)
            y = pd.DataFrame({"node": y.index, "label": y.to_numpy(), "weight": np.asarray(sample_weight)})
        return self._fit(graph, y, unlabelled=self.unlabelled, priors=self.priors)

    def _fit_points(self, X: Any, y: Any, sample_weight: Any) -> Self:
        """Fit to the distinct points, so that a weight means what repeating a row does."""
        if y is None:
            raise ValueError("GraphClassifier requires y to be passed, but the target y is None")
        X, y = validate_data(self, X, accept_sparse="csr", dtype=np.float64), column_or_1d(y, warn=True)
        weights = np.ones(len(y)) if sample_weight is None else check_array(sample_weight, ensure_2d=False, dtype=float)
        check_consistent_length(X, y, column_or_1d(weights))
        known = self._labelled(y)
        check_classification_targets(pd.Series(y[known]).infer_objects())
        classes, codes = np.unique(pd.Series(y[known]).infer_objects().to_numpy(), return_inverse=True)
        if len(present := np.unique(codes[weights[known] > 0])) < 2:
            raise ValueError(f"classifying takes two classes with a weight above zero, and y has {len(present)} class")
        used = weights > 0
        points, node = _distinct(X[used])
        k = max(1, min(self.n_neighbors, points.shape[0] - 1))
        graph = knn(points, k=k) if points.shape[0] > 1 else np.ones((1, 1))
        labels = pd.DataFrame({"node": node[known[used]], "label": codes[used[known]], "weight": weights[known & used]})
        priors = self.priors and {classes.tolist().index(kind): share for kind, share in self.priors.items()}
        self._fit(self._graph(graph), labels, priors=priors, votes=True)
        self._neighbours, self._sigma = (
            NearestNeighbors(n_neighbors=k).fit(points),
            getattr(graph, "report", {}).get("sigma", 1),
        )
        self._known = np.zeros((points.shape[0], len(classes)))
        self._known[:, self.classes_] = self.label_distributions_
        self._known[~self._known.any(axis=1)] = np.bincount(codes, weights[known]) / weights[known].sum()
        self.classes_, self.nodes_ = classes, pd.RangeIndex(len(y), name="node")
        self.label_distributions_ = np.empty((len(y), len(classes)))
        self.label_distributions_[used] = self._known[node]
        if not used.all():
            self.label_distributions_[~used] = self._near(X[~used])
        self.transduction_ = classes[self.label_distributions_.argmax(axis=1)]
        self.confidence_ = self.label_distributions_.max(axis=1)
        return self

    def _labelled(self, y: Any) -> Any:
        known = ~pd.isna(y)
        marks = [-1, "-1"] if self.unlabelled is None else [self.unlabelled]
        marked = pd.Series(y, dtype=object).isin(marks).to_numpy()
        return known & ~marked if self.unlabelled is not None or len(set(y[known & ~marked])) > 1 else known

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on those of some points that have a label."""
        y = column_or_1d(y)
        marks = {self.unlabelled, -1, "-1"} - set(self.classes_.tolist())
        known = ~(pd.isna(y) | pd.Series(y, dtype=object).isin(marks).to_numpy())
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(np.average(self.predict(X)[known] == y[known], weights=weights))

    def _near(self, X: Any) -> Any:
        distances, found = self._neighbours.kneighbors(X)
        weights = np.exp((distances[:, :1] ** 2 - distances**2) / (self._sigma / 2) ** 2)
        return np.einsum("nk,nkc->nc", weights / weights.sum(axis=1, keepdims=True), self._known[found])

    @available_if(lambda self: self._on_points)
    def predict_proba(self, X: Any) -> Any:
        """Return the probabilities of new points: the mean of their nearest fitted ones', weighted by nearness."""
        check_is_fitted(self)
        return self._near(validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False))

    @available_if(lambda self: self._on_points)
    def predict(self, X: Any) -> Any:
        """Label new points."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _fit(self, graph: Graph, y: Any, **options: Any) -> Self:
        chosen = {name: getattr(self, name) for name in ("method", "relabel", *method_options())}
        result = classify(graph, y, scores=True, **chosen, **options)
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
        self.label_distributions_ = scores / scores.sum(axis=1, keepdims=True).clip(np.finfo(scores.dtype).tiny)
        self.confidence_, self.n_iter_ = table["confidence"].to_numpy(), result.report["iterations"]
        return self

    def fit_predict(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Label the graph, and return `transduction_`."""
        return self.fit(X, y, sample_weight).transduction_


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
