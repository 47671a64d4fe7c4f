"""The solvers against SciPy, on plain arrays and without the runtime."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import linalg, sparse
from scipy.sparse.linalg import spsolve

from distgssl.base.errors import ConvergenceError
from distgssl.kernels.links import keys_of
from distgssl.linalg.block_jacobi import BlockJacobi
from distgssl.linalg.cg import conjugate_gradients
from distgssl.linalg.chebyshev import Series
from distgssl.linalg.eigen import top_eigenvectors
from distgssl.linalg.lanczos import power_forms, shifted_solutions
from distgssl.linalg.power import restarted_walk
from distgssl.linalg.refine import refine
from distgssl.linalg.vectors import Loop, Partitioned, Vector, beside, pieces, ratio, where

N, CUTS = 60, [0, 25, 26, 60]
SPANS = [slice(*pair) for pair in itertools.pairwise(CUTS)]


class Plain(Vector):
    def __init__(self, rows):
        super().__init__(lambda i: rows[SPANS[i]])
        self.rows = rows


def whole(x):
    return np.vstack([x[i] for i in range(len(SPANS))])


class Space:
    def vector(self, columns=1, dtype=np.float64, hot=False):
        return Plain(np.zeros((N, columns), dtype))

    def store(self, x, hot=False):
        return Plain(whole(x))

    def answers(self, function, *operands):
        return [function(*pieces(operands, i)) for i in range(len(SPANS))]

    each = answers

    def sum(self, function, *operands):
        return np.sum(self.answers(function, *operands), axis=0)

    def gather(self, value):
        return [value]

    def loop(self, name, start):
        state = Loop(**start())
        for state.step in itertools.count():
            yield state

    def progress(self, stage, residual, tol):
        pass


def operator(matrix):
    def product(x, out):
        out.rows[:] = matrix @ whole(x)
        return (whole(x) * out.rows).sum(axis=0)

    return product


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def theta(rng):
    w = np.triu(rng.random((N, N)) * (rng.random((N, N)) < 0.2), 1) + np.eye(N, k=1)
    root = np.sqrt((w + w.T).sum(axis=1))
    return (w + w.T) / np.outer(root, root)


def test_arithmetic_is_lazy_and_equals_numpy(rng):
    a, b = rng.normal(size=(N, 2)), rng.normal(size=(N, 1))
    x, y = Plain(a), Plain(b)
    formula = beside(np.sqrt(abs(x)) * y + 2, where(y > 0, ratio(1.0, y), 0))
    a *= 3
    np.testing.assert_allclose(whole(formula), np.hstack([np.sqrt(abs(a)) * b + 2, np.where(b > 0, 1 / b, 0)]))
    assert formula.columns == 3 and whole(formula.band(1, 3)).shape == (N, 2)


@pytest.mark.parametrize("preconditioned", [False, True])
def test_conjugate_gradients(theta, rng, preconditioned):
    a, b = np.diag(1 + 9 * rng.random(N)) - theta, rng.normal(size=(N, 4)) * [1, 1e-9, 0, 1e9]
    m = operator(np.diag(1 / np.diag(a))) if preconditioned else None
    x, steps = conjugate_gradients(Space(), operator(a), Plain(b.copy()), np.full(4, 1e-12), 99, lambda _: None, m)
    np.testing.assert_allclose(x.rows, linalg.solve(a, b), rtol=1e-7)
    assert steps < N


def test_conjugate_gradients_refuse_an_indefinite_system():
    with pytest.raises(ConvergenceError, match="positive definite"):
        conjugate_gradients(Space(), operator(-np.eye(N)), Plain(np.ones((N, 1))), np.full(1, 0.1), 9, lambda _: None)


def test_block_jacobi_solves_the_same_system_in_fewer_steps(theta, rng):
    space, off, b, blocks = Space(), 0.99 * theta, rng.normal(size=(N, 2)), []
    outside, loaded = off.copy(), np.zeros((N, 2))
    for span in SPANS:
        later, earlier = np.tril(off[span, span], -1).nonzero()
        links = keys_of(earlier, later, False), off[span, span][later, earlier]
        blocks.append(SimpleNamespace(inner=SimpleNamespace(pulled=links), span=span))
        outside[span, span] = 0

    class Coupling:
        def load(self, i, x):
            loaded[SPANS[i]] = x

        def visit(self, function, blocks, x, *operands):
            space.each(lambda block, x, *rest: function(block, x, lambda y: None, *rest), blocks, x, *operands)

        def add_to(self, i, y):
            y += outside[SPANS[i]] @ loaded

    system = BlockJacobi(space, operator(np.eye(N) - off), Partitioned(blocks.__getitem__), lambda _: Coupling(), [])
    rest = np.full(2, 1e-12), 99, lambda _: None
    x, steps = conjugate_gradients(space, system, system.forward(r := Plain(b.copy())), *rest)
    system.backward(x, r)
    np.testing.assert_allclose(x.rows, linalg.solve(np.eye(N) - off, b), atol=1e-8)
    assert steps < conjugate_gradients(space, operator(np.eye(N) - off), Plain(b.copy()), *rest)[1]


def test_refinement_makes_a_rough_solver_exact_or_says_that_it_cannot(theta, rng):
    a, b = np.eye(N) - 0.9 * theta, rng.normal(size=(N, 2))

    class Rough:
        times = staticmethod(operator(a))

        def improve(self, x, r, *_):
            x.rows += linalg.solve(a, r.rows) * 1.01
            return 1

    np.testing.assert_allclose(refine(Space(), Rough(), Plain(b), 1e-12, 99, "it").x.rows, linalg.solve(a, b), 1e-8)
    with pytest.raises(ConvergenceError, match="after 2 iterations"):
        refine(Space(), Rough(), Plain(b), 1e-12, 2, "it")


def test_restarted_walk(rng):
    w = (rng.random((N, N)) < 0.05) * 1.0
    a, b = 0.85 * ratio(w, w.sum(axis=0)), np.full((N, 1), 1 / N)

    class Transitions:
        sinks, fits_single, times = Plain(~w.any(axis=0)[:, None]), True, staticmethod(operator(a))
        swept, space = Partitioned(lambda i: np.arange(CUTS[i + 1] - CUTS[i])), Space()

        def sweeps(self, x, b):
            def sweep(changes):
                change = b.rows + a @ x.rows - x.rows
                x.rows += change
                for i, span in enumerate(SPANS):
                    changes[i][:] = change[span, 0]
                return abs(change).sum()

            return itertools.repeat(sweep)

    x, report = restarted_walk(Space(), Transitions(), Plain(b), 0.85, 1e-10, 999)
    exact = spsolve(sparse.csc_array(np.eye(N) - a), b)
    assert abs(x.rows[:, 0] / x.rows.sum() - exact / exact.sum()).sum() <= report["error_bound"] <= 1e-10


def test_lanczos_gives_quadratic_forms_and_shifted_solutions(theta, rng):
    a, x, powers, shifts = 1.1 * np.eye(N) - theta, rng.normal(size=(N, 2)), np.array([0.5, 1.7]), np.array([0.1, 3])
    exact = [np.diag(x.T @ linalg.fractional_matrix_power(a, power).real @ x) for power in powers]
    np.testing.assert_allclose(power_forms(Space(), operator(a), Plain(x), powers, 1e-9).T, exact, 1e-7)
    found = shifted_solutions(Space(), operator(a), Plain(x), shifts, whole, 1e-11, 999)
    np.testing.assert_allclose(found, [linalg.solve(a + shift * np.eye(N), x) for shift in shifts], atol=1e-8)


def test_a_chebyshev_series_of_a_matrix(theta, rng):
    def step(v, out, weights, *others):
        out.rows[:] = sum(w * term for w, term in zip(weights, [theta @ v.rows, v.rows, *(o.rows for o in others)]))

    x, space = rng.normal(size=(N, 2)), Space()
    found = Series.through(np.exp, -1, 1, 14).apply(step, Plain(x), space.vector(2), space.vector(2))
    np.testing.assert_allclose(found.rows, linalg.expm(theta) @ x, atol=1e-12)


def test_top_eigenvectors(theta, rng):
    start = [Plain(rng.normal(size=(N, 8)))]
    basis, values, _ = top_eigenvectors(Space(), operator(np.eye(N) - theta), lambda: start, 3, 1e-8, 9999)
    np.testing.assert_allclose(values, linalg.eigvalsh(theta)[::-1][:3], atol=1e-10)
    np.testing.assert_allclose(theta @ basis[0].rows[:, :3], basis[0].rows[:, :3] * values, atol=1e-7)
