"""Evidence from features and from another model's scores.

Ridge regressions see the features of a node, and of its neighbourhood at several ranges. Each one's penalty, and its
scores for the labelled nodes themselves, come from leaving out one label at a time, so none has seen its own label.
"""

from dataclasses import dataclass, field

import numpy as np

from distgssl.base.errors import InputError
from distgssl.base.types import Array
from distgssl.kernels import dense, evidence
from distgssl.linalg.vectors import Product, Vector, beside, ratio
from distgssl.methods.auto import softmax
from distgssl.methods.seeds import Seeds, in_bands
from distgssl.points.by_node import NodeRows
from distgssl.runtime.matrix import Matrix
from distgssl.runtime.rank import Rank

MOST_TRAINING, LEADING = 10_000, 16
LEAST_SCALE = 0.02
"""Features that held-out labels cannot vouch for still decide where nothing else does."""
NEAR, FAR = (0, 0.5, 0.5), (0, 0, 0.2, 0.2, 0.2, 0.2, 0.2)
HOP, SMOOTH = (0, 1), tuple(0.8**hops for hops in range(9))
"""The coefficients of polynomials in the normalised graph."""
VIEWS = {
    "features": ("own",),
    "near features": ("near",),
    "far features": ("far",),
    "neighbours' features": ("own", "out", "in"),
}
"""The filters whose outputs each regression sees."""


class Filters:
    """Linear maps over the graph, for any number of columns."""

    def __init__(self, rank: Rank) -> None:
        self.rank, self._both = rank, Matrix(rank, "both")
        degree = self._both.row_sums()
        self._loop = (
            float(ratio(np.array(rank.sum(np.sum, degree)), np.array(rank.sum(np.sum, self._both.row_counts())))) or 1
        )
        self._scale = rank.store((degree + self._loop) ** -0.5)
        self._own = rank.store(self._loop * self._scale**2)

    def powers(self, x: Vector, polynomials: list[tuple[float, ...]], outs: list[Vector]) -> None:
        """Add polynomials in S = D^−½ (W + loops) D^−½, times a band x, to `outs`."""
        rank, spares = self.rank, [self.rank.vector(x.columns, np.float32, hot=True) for _ in range(2)]
        for hops in range(max(map(len, polynomials))):
            if hops:
                x, last = self._both.times(x, self._scale, self._scale, spares[hops % 2]), x
                rank.each(dense.scale, x, last, self._own, 1.0, True)
            for out, polynomial in zip(outs, polynomials):
                if polynomial[hops:] and polynomial[hops]:
                    rank.each(dense.scale, out, x, dense.ONES, polynomial[hops], True)

    def product(self, kind: str | tuple[float, ...]) -> Product:
        """Return a polynomial, or the mean over the links that go ``out`` or come ``in``."""
        if isinstance(kind, str):
            matrix = Matrix(self.rank, kind)
            return lambda x, out: matrix.times(x, ratio(1.0, matrix.row_sums()), out=out)

        def product(x: Vector, out: Vector) -> None:
            self.rank.each(np.ndarray.fill, out, 0)
            self.powers(x, [kind], [out])

        return product

    def apply(self, kind: str | tuple[float, ...], x: Vector) -> Vector:
        """Return a filter's output."""
        in_bands(self.rank, self.product(kind), x, out := self.rank.vector(x.columns, np.float32))
        return out


@dataclass
class Side:
    """Kinds of evidence, each with a logit for every node and class."""

    kinds: dict[str, Vector] = field(default_factory=dict)
    present: Vector | None = None
    """The nodes that have features or scores of their own."""
    leading: list[Vector] = field(default_factory=list)
    """The first few features."""

    def have(self, rank: Rank, present: Vector, seeds: Seeds, what: str) -> None:
        """Note which nodes have rows, and refuse rows that belong to other nodes than the labels or the links do."""
        linked = Matrix(rank, "out").row_counts() + Matrix(rank, "in").row_counts() > 0
        for them, count in (
            ("labelled", rank.rows(present, seeds.nodes).sum()),
            ("linked", rank.sum(np.sum, present & linked)),
        ):
            if not count and rank.graph.edges:
                raise InputError(
                    f"no {them} node has {what}; rows are matched by name, or else row i is the node with the id i"
                )
        self.present = present if self.present is None else rank.store(self.present | present)

    def add_spread(self, rank: Rank, name: str, p: Vector, filters: Filters) -> None:
        """Add the logarithms of some probabilities after one hop, and after many."""
        for kind, polynomial in (("neighbours'", HOP), ("smoothed", SMOOTH)):
            self.kinds[f"{kind} {name}"] = out = filters.apply(polynomial, p)
            rank.each(_to_logs, out)


def _to_logs(p: Array) -> None:
    evidence.to_shares(p, np.ones(p.shape[1]), 0.01 / p.shape[1])
    np.log(p, out=p)


def _ridge(rows: Array, codes: Array, classes: int) -> tuple[Array, Array, Array]:
    """Return the coefficients and intercept of logits, the classes' counts aside, and each row's held-out logits."""
    from sklearn.linear_model import RidgeCV

    rows, y, count = rows.astype(np.float64), np.eye(classes)[codes], len(codes)
    penalties = (rows.var(axis=0).sum() + 1e-30) * np.geomspace(0.03, 1000, 10)
    model = RidgeCV(penalties, scoring="neg_mean_squared_error", store_cv_results=True).fit(rows, y)
    others = (y.sum(axis=0) - y) / (count - 1)
    held = model.cv_results_[:, :, np.argmin(abs(penalties - model.alpha_))] - others
    spread = max(held.std(), 0.1 * model.predict(rows).std(axis=0).mean(), 1e-12)
    both = np.dstack([held / spread, np.log(others + 0.5 / count)])[:4000]
    scale = max(LEAST_SCALE, softmax.fit(both, codes[:4000], np.array([[0.0, 1.0]]), np.ones(1), 2.0)[0]) / spread
    return scale * model.coef_.T, scale * (model.intercept_ - y.mean(axis=0)), scale * held


def _training_rows(filters: Filters, bands: list[Vector], nodes: Array, columns: int) -> dict[str, Array]:
    rank, rows = filters.rank, dict[str, Array]()

    def of_band(band: Vector) -> dict[str, Array]:
        near, far = (rank.vector(band.columns, np.float32) for _ in range(2))
        filters.powers(band, [NEAR, FAR], [near, far])
        found = {"own": rank.rows(band, nodes), "near": rank.rows(near, nodes), "far": rank.rows(far, nodes)}
        for side in ("out", "in")[: 1 + rank.graph.directed]:
            filters.product(side)(band, near)
            found[side] = rank.rows(near, nodes)
        return found

    for i, band in enumerate(bands):
        rank.monitor.update("spreading the features", i / len(bands))
        for name, found in of_band(band).items():
            rows.setdefault(name, np.empty((len(nodes), columns), np.float32))
            rows[name][:, i * band.columns :][:, : band.columns] = found[:, : columns - i * band.columns]
    return rows


def _times(rank: Rank, bands: list[Vector], coefficients: Array) -> Vector:
    out, coefficients = rank.vector(coefficients.shape[1], np.float32), coefficients.astype(np.float32)
    for i, band in enumerate(bands):
        rank.each(evidence.add_product, band, coefficients[i * band.columns :][: band.columns], out)
    return out


def add_features(side: Side, filters: Filters, features: NodeRows, seeds: Seeds) -> None:
    """Fit a regression to each view of the features. Filters are linear, so they apply to its few columns of scores."""
    from threadpoolctl import threadpool_limits

    rank, classes = filters.rank, seeds.classes
    bands, present = features.load(rank, rank.width)
    side.have(rank, present, seeds, "features")
    side.leading = [beside(*bands[: LEADING // rank.width]).band(0, min(LEADING, features.columns))]
    training = seeds.where(rank.rows(present, seeds.nodes).ravel())
    training = training.where(
        np.argsort(np.argsort(training.turns(1) / training.counts[training.codes])) < MOST_TRAINING
    )
    if len(training.nodes) < 2:
        return
    rows, kinds = _training_rows(filters, bands, training.nodes, features.columns), {"near": NEAR, "far": FAR}
    for view, names in VIEWS.items():
        rank.monitor.update(f"fitting the {view}")
        used = [name for name in names if name in rows]
        with threadpool_limits(1, "blas"):  # sums in one order, whatever the threads
            coefficients, intercept, held = _ridge(np.hstack([rows[name] for name in used]), training.codes, classes)
        side.kinds[view] = logits = rank.vector(classes, np.float32)
        for name, part in zip(used, np.split(coefficients, len(used))):
            scores = _times(rank, bands, part)
            rank.each(np.add, logits, scores if name == "own" else filters.apply(kinds.get(name, name), scores), logits)
        rank.each(np.add, logits, (present | (view != "features")) * intercept.astype(np.float32), logits)
        rank.put(logits, training.nodes, held)
    p = rank.store(side.kinds["features"])
    rank.each(evidence.to_probabilities, p, present)
    side.add_spread(rank, "predictions", p, filters)


def add_base_scores(side: Side, filters: Filters, scores: NodeRows, seeds: Seeds) -> None:
    """Add another model's probabilities."""
    (p,), present = scores.load(filters.rank, seeds.classes)
    side.have(filters.rank, present, seeds, "base scores")
    side.add_spread(filters.rank, "base scores", p, filters)
    filters.rank.each(_to_logs, p)
    side.kinds["base scores"] = p


TYPICAL = {
    "features": (0.1, 0.3, 0.5),
    "near features": (0.3, 0.25, 0.05),
    "far features": (0.3, 0.1, 0.0),
    "neighbours' features": (0.1, 0.3, 0.5),
    "neighbours' predictions": (0.1, 0.1, 0.0),
    "smoothed predictions": (0.3, 0.2, 0.0),
    "base scores": (0.3, 0.6, 0.9),
    "neighbours' base scores": (0.3, 0.2, 0.0),
    "smoothed base scores": (1.0, 0.3, 0.0),
}
"""Each kind's weight where links matter much, somewhat and hardly at all."""
