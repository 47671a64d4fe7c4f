"""One weight for each feature, fitted to held-out labels and shrunk towards the weights of typical graphs."""

import numpy as np

from distgssl.base.types import Array


def softmax(logits: Array) -> Array:
    """Turn each row into probabilities."""
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def _fit_near(features: Array, truth: Array, centre: Array, stiffness: float) -> tuple[Array, float]:
    """Newton's method under a Gaussian prior. Returns the weights, and the log evidence by Laplace's method."""
    weights, rows = centre.copy(), np.arange(len(truth))
    for _ in range(60):
        p = softmax(features @ weights)
        mean = np.einsum("nk,nkf->nf", p, features)
        spread = (features - mean[:, None]) * np.sqrt(p)[:, :, None]
        hessian = np.einsum("nkf,nkg->fg", spread, spread) + stiffness * np.eye(len(weights))
        step = np.linalg.solve(hessian, (mean - features[rows, truth]).sum(axis=0) + stiffness * (weights - centre))
        if abs(step).max() < 1e-4:
            break
        weights -= step / max(1, 2 * abs(step).max())
    fit = np.log(p[rows, truth].clip(1e-300)).sum() - stiffness * np.square(weights - centre).sum() / 2
    return weights, fit - np.linalg.slogdet(hessian / stiffness)[1] / 2


def fit(features: Array, truth: Array, centres: Array, odds: Array, stiffness: float) -> Array:
    """Fit near each centre, and average by how well each explains the labels.

    `features` has the axes node, class and feature. With no nodes the answer is the centres' own average.
    """
    weights, evidence = zip(*(_fit_near(features, truth, centre, stiffness) for centre in centres))
    logs = np.array(evidence) + np.log(odds)
    return softmax(logs) @ np.array(weights)
