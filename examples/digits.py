"""From feature vectors to labels: scikit-learn's 1,797 handwritten digits, with three labels for each digit."""

import numpy as np
from sklearn.datasets import load_digits

import distgssl as dg

pixels, digits = load_digits(return_X_y=True)
rng = np.random.default_rng(0)
given = np.concatenate([rng.choice(np.flatnonzero(digits == digit), 3, replace=False) for digit in range(10)])

graph = dg.knn(pixels, k=10)
for gamma in (1, 2):
    result = dg.classify(graph, dict(zip(given, digits[given])), method="lgamma", gamma=gamma)
    right = np.delete(result.to_pandas()["label"].fillna(-1).to_numpy() == digits, given)
    print(f"gamma {gamma}: {right.mean():.1%} of the other {len(right):,} images are right")
