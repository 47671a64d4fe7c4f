"""Graph neural networks in plain PyTorch, as peers: two layers, stopped early on a fifth of the labels."""

import numpy as np
import scipy.sparse as sp
import torch
from torch.nn import functional

KINDS = "MLP", "GCN", "GraphSAGE", "APPNP"


class Sparse:
    """A constant matrix that keeps its transpose, which PyTorch would otherwise build for every gradient."""

    def __init__(self, matrix):
        self.both = [
            torch.sparse_csr_tensor(m.indptr, m.indices, m.data.astype(np.float32), m.shape)
            for m in (sp.csr_matrix(matrix), sp.csr_matrix(matrix.T))
        ]

    def __matmul__(self, x):
        return Product.apply(self, x)


class Product(torch.autograd.Function):
    @staticmethod
    def forward(context, matrix, x):
        context.matrix = matrix
        return matrix.both[0] @ x

    @staticmethod
    def backward(context, gradient):
        return None, context.matrix.both[1] @ gradient.contiguous()


def operators(w):
    """Return max(W, Wᵀ) normalised symmetrically with self-loops, by rows, and symmetrically without loops."""
    both = sp.csr_matrix(w.maximum(w.T))
    looped = both + sp.eye(both.shape[0])
    d, e = (sp.diags(np.ravel(m.sum(axis=1)).clip(1) ** -0.5) for m in (looped, both))
    return Sparse(d @ looped @ d), Sparse(e @ e @ both), Sparse(e @ both @ e)


def train(kind, matrices, features, seeds, codes, hidden=64, rate=0.01, decay=5e-4, dropout=0.5, epochs=300):
    """Return each node's probabilities."""
    torch.manual_seed(0)
    (s, mean, _), wide, classes = matrices, 1 + (kind == "GraphSAGE"), codes.max() + 1
    if sp.issparse(features):
        x = Sparse(features)
    else:
        x = torch.tensor((features - features.mean(axis=0)) / (features.std(axis=0) + 1e-9), dtype=torch.float32)
    shapes = (features.shape[1], hidden), (hidden, classes)
    weights = [torch.nn.init.xavier_uniform_(torch.empty(a, wide * b)).requires_grad_() for a, b in shapes]
    biases = [torch.zeros(b, requires_grad=True) for _, b in shapes]

    def layer(x, i):
        z = x @ weights[i]
        if kind == "GraphSAGE":
            z = z[:, : shapes[i][1]] + mean @ z[:, shapes[i][1] :].contiguous()
        return (s @ z if kind == "GCN" else z) + biases[i]

    def logits(training):
        z = own = layer(functional.dropout(layer(x, 0).relu(), dropout, training), 1)
        for _ in range(10 * (kind == "APPNP")):
            z = 0.9 * (s @ z) + 0.1 * own
        return z

    order, y = np.random.default_rng(0).permutation(seeds), torch.tensor(codes)
    watched, fitted = order[: len(order) // 5], order[len(order) // 5 :]
    optimiser, best = torch.optim.Adam([*weights, *biases], rate, weight_decay=decay), (np.inf, 0, None)
    for epoch in range(epochs):
        optimiser.zero_grad()
        functional.cross_entropy(logits(True)[fitted], y[fitted]).backward()
        optimiser.step()
        with torch.no_grad():
            z = logits(False)
        best = min(best, (functional.cross_entropy(z[watched], y[watched]).item(), epoch, z), key=lambda each: each[0])
        if epoch > best[1] + 30:
            break
    return best[2].softmax(1).numpy()


def spread(matrix, y, alpha=0.8, steps=50):
    """Label propagation, as PyTorch Geometric defines it, without its clamp."""
    z = y = torch.tensor(y, dtype=torch.float32)
    for _ in range(steps):
        z = alpha * (matrix @ z) + (1 - alpha) * y
    return z.numpy()


def correct_and_smooth(matrices, p, seeds, codes):
    """Huang, He, Singh, Lim and Benson, 2021, with their automatic scale."""
    truth, error = np.eye(p.shape[1])[codes[seeds]], np.zeros_like(p)
    error[seeds] = truth - p[seeds]
    wide = spread(matrices[2], error)
    p = p + abs(error[seeds]).sum(axis=1).mean() * wide / abs(wide).sum(axis=1, keepdims=True).clip(1e-9)
    p[seeds] = truth
    p = spread(matrices[2], p).clip(1e-9)
    return p / p.sum(axis=1, keepdims=True)
