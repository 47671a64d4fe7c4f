"""`flow` in PyTorch's sparse products for CPUs: single precision, on all cores, and stopped early as ours is.

Run as a script, it is the whole job: `torch_version.py EDGES LABELS OUTPUT`.
"""

import sys
import warnings

import numpy as np
import torch
from scipy_versions import whole_job

warnings.filterwarnings("ignore", "Sparse")


def load(w):
    """Return W and its transpose. Like our loading of a graph, this is not timed."""
    return [
        torch.sparse_csr_tensor(
            m.indptr.astype(np.int32), m.indices.astype(np.int32), m.data.astype(np.float32), m.shape
        )
        for m in (w, w.T.tocsr())
    ]


def classify(matrices, codes, alpha=0.9, damping=0.85, tol=1e-4):
    """Return labels and confidences, with the tempered balance."""
    (out, into), n = matrices, len(codes)
    degree = out @ torch.ones(n)
    share, pi, moved = torch.where(degree > 0, damping / degree, 0), torch.full((n,), 1 / n), 2.0
    last = np.inf
    while moved * damping / (1 - damping) > tol and moved < last:  # at hubs, rounding may allow no better
        new = into @ (share * pi)
        new += (1 - new.sum()) / n
        moved, last, pi = (new - pi).abs().sum(), moved, new
    root = ((into @ (share * pi) + share * pi * degree) / 2).sqrt()
    t = torch.where(root > 0, 1 / root, 0)[:, None]
    s = (share * pi)[:, None] * t * (alpha / 2)
    y = torch.tensor(codes[:, None] == np.arange(codes.max() + 1), dtype=torch.float32)
    x, r, p = torch.zeros_like(y), y.clone(), y.clone()
    first = squares = torch.linalg.vecdot(r, r, dim=0)
    while (squares > tol**2 * first).any():
        q = torch.addcmul(p, s, out @ (t * p), value=-1).addcmul_(t, into @ (s * p), value=-1)
        step = squares / torch.linalg.vecdot(p, q, dim=0)
        x.addcmul_(p, step)
        r.addcmul_(q, step, value=-1)
        squares, last = torch.linalg.vecdot(r, r, dim=0), squares
        torch.addcmul(r, p, squares / last, out=p)
    x *= y.sum(dim=0).sqrt() / (root @ x)
    best, label = x.max(dim=1)
    return np.where(codes >= 0, codes, label.numpy()), (best / x.sum(dim=1)).numpy()


if __name__ == "__main__":
    whole_job(lambda w, codes: classify(load(w), codes), *sys.argv[1:])
