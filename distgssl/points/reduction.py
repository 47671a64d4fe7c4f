"""Turning users' features into a few hundred dense ones of like size, by a rule fitted on a sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from distgssl.base.types import Array
from distgssl.points.by_node import Placed

MOST_COLUMNS = 256
SAMPLE_ROWS, SAMPLE_VALUES = 20_000, 5_000_000
SPARSE = 0.2
"""Features of which less than this share is not zero are taken for counts of words."""


def as_dense(matrix: Any) -> Array:
    """Return rows as a NumPy array."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _log_counts(matrix: Any) -> Any:
    from scipy.sparse import csr_matrix

    matrix = csr_matrix(matrix)
    return matrix.sign().multiply(abs(matrix).log1p()).tocsr()


def _clipped(matrix: Array) -> Array:
    return matrix.clip(-6, 6)


@dataclass(frozen=True)
class Reduction:
    """A fitted pipeline of scikit-learn's."""

    pipeline: Any
    columns: int

    def __call__(self, matrix: Any) -> Array:
        """Transform some rows."""
        return self.pipeline.transform(matrix)


def _sample(blocks: list[Placed]) -> Any:
    """Take nodes at even steps, so that the order of the rows decides nothing."""
    from scipy import sparse

    rows = sum(block.points.shape[0] for block in blocks)
    step = max(rows // SAMPLE_ROWS, sum(block.points.spill.length("data") for block in blocks) // SAMPLE_VALUES) + 1
    nodes, parts = [], []
    for points in (block.points for block in blocks):
        own = points.spill.read("nodes")
        chosen = own * 0x9E3779B1 % (1 << 32) * step < 1 << 32  # scrambled, in case the features have a period
        nodes.append(own[chosen])
        parts.append(points.read()[chosen])
    whole = np.vstack(parts) if isinstance(parts[0], np.ndarray) else sparse.vstack(parts, "csr")
    return whole[np.argsort(np.concatenate(nodes))]


def fit_reduction(blocks: list[Placed]) -> Reduction:
    """Weigh counts by TF-IDF or standardise other features, and project them if they are many."""
    from sklearn import decomposition, pipeline, preprocessing
    from sklearn.feature_extraction.text import TfidfTransformer
    from threadpoolctl import threadpool_limits

    sample, function = _sample(blocks), preprocessing.FunctionTransformer
    (rows, columns), most = sample.shape, min(MOST_COLUMNS, *sample.shape)
    project = [decomposition.TruncatedSVD(most, n_iter=3, random_state=0)] if columns > MOST_COLUMNS else []
    if (sample != 0).sum() < SPARSE * rows * columns:
        steps = [function(_log_counts), TfidfTransformer(), *project, function(as_dense), preprocessing.Normalizer()]
    else:
        steps = [function(as_dense), preprocessing.StandardScaler(), function(_clipped), *project, function()]
    with threadpool_limits(1):  # sums in one order, whatever the threads
        fitted = pipeline.make_pipeline(*steps).fit(sample)
    return Reduction(fitted, most if project else columns)
