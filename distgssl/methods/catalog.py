"""The methods of `classify`. Each is one dataclass: its options, its needs and its model.

A model's code is imported only when it is built, so that ``--help`` can read this file at once.
"""

import functools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

from distgssl.base.errors import InputError
from distgssl.base.options import Choice, Number, Option, Options, Whole, option
from distgssl.base.wording import flag
from distgssl.methods.precision import CHEAP, SETTLED_PI, SINGLE_ALPHA
from distgssl.runtime.needs import Needs

if TYPE_CHECKING:
    from distgssl.methods.labelling import Model
    from distgssl.methods.seeds import Seeds
    from distgssl.methods.stationary import Teleport
    from distgssl.methods.theta import Regularised
    from distgssl.points.by_node import NodeRows
    from distgssl.runtime.rank import Rank
    from distgssl.runtime.warm import WarmStart

ALPHA = Number(0, 1), "how far labels spread, in f = (1 − α)(I − αΘ)⁻¹y"
BALANCE = Choice("adaptive", "tempered", "none", "mass", "counts"), "how each class's total score is set"
DAMPING = Number(0, 1), "the probability of following a link"
GAMMA = Number(0, 10, "]")
MAX_ITER = Whole(), "fail, with exit code 3, after this many iterations"
PRECONDITIONER = Choice("block-jacobi", "jacobi"), "(block-jacobi where the store's blocks hold most edges)"
TOL = Number(0, 1), "the bound on each class's true relative residual; without it, classify may stop once settled"


@dataclass(frozen=True)
class Method(Options):
    """What every method has."""

    name: ClassVar[str]
    resumes_from_scores: ClassVar[bool] = True
    """Its scores are its solver's unknowns, and so serve as a warm start."""
    tol: float = option(1e-7, *TOL)
    max_iter: int = option(10_000, *MAX_ITER)

    @property
    def learns(self) -> bool:
        """Whether its model depends on the labels, so that `evaluate` must build one for each set."""
        return False

    def needs(self, seeds: "Seeds", sets: int) -> Needs:
        """Say what it asks of the planner, for so many sets of labels at once."""
        raise NotImplementedError

    def model(self, rank: "Rank", seeds: "Seeds", start: "WarmStart | None") -> "Model":
        """Build it on a graph."""
        raise NotImplementedError

    def teleport(self, damping: float, start: "WarmStart | None") -> "Teleport":
        """Say how to find π. Its bound in L1 is a cautious one, so the solve's own tolerance suffices."""
        from distgssl.methods.stationary import Teleport

        return Teleport(damping, max(min(self.tol, 1e-4), 1e-14 / (1 - damping)), self.max_iter, start)


@dataclass(frozen=True)
class Walk(Method):
    """Theorem 3.3 of Zhou, Huang and Schölkopf, for the Θ of the same name in `walks`."""

    alpha: float = option(0.9, *ALPHA)
    balance: str = option("adaptive", *BALANCE)
    preconditioner: str | None = option(None, *PRECONDITIONER)
    settles: bool = False
    """It may stop short of `tol`, once the labels and their confidence are settled."""
    eliminates: ClassVar[bool] = True
    """Its Θ is one sparse matrix, whose leaves can be eliminated."""

    def needs(self, seeds: "Seeds", sets: int) -> Needs:
        cold, finds_pi = 36 if self.alpha > SINGLE_ALPHA else 12 if self.settles else 20, hasattr(self, "damping")
        return Needs(
            seeds.classes * sets,
            hot=20,
            cold=cold,
            per_node=96 + 4 * max(0, seeds.classes - 8) * self.settles,  # each round starts from the last
            per_link=4,
            finds_pi=finds_pi,
            eliminates=self.eliminates,
            lane=8 if self.settles else 16,
        )

    def theta(self, rank: "Rank", teleport: "Teleport") -> Any:
        """Return its Θ."""
        from distgssl.methods import walks

        return getattr(walks, self.name.replace("-", "_"))(rank, teleport)

    def model(self, rank: "Rank", seeds: "Seeds", start: "WarmStart | None") -> "Regularised":
        from distgssl.methods.theta import Regularised

        precise = replace(self, tol=SETTLED_PI) if self.settles else self
        theta = self.theta(rank, precise.teleport(getattr(self, "damping", 0.85), start))
        return Regularised(
            theta, self.alpha, self.preconditioner, self.tol, self.max_iter, self.balance, start, self.settles
        )


@dataclass(frozen=True)
class Flow(Walk):
    """Links in both directions, weighted by the PageRank that flows over them."""

    name = "flow"
    damping: float = option(0.85, *DAMPING)


@dataclass(frozen=True)
class Directed(Flow):
    """The paper's teleporting walk. Its scores are so near √π that the class with more mass would win everywhere."""

    name = "directed"
    eliminates = False
    alpha: float = option(0.99, *ALPHA)
    balance: str = option("mass", *BALANCE)


class Degree(Walk):
    """The paper's equation 5."""

    name = "degree"


class Undirected(Walk):
    """Links without their direction."""

    name = "undirected"


class Hub(Walk):
    """Between nodes that link to the same nodes."""

    name = "hub"
    eliminates = False


class Authority(Walk):
    """Between nodes that the same nodes link to."""

    name = "authority"
    eliminates = False


class SecondOrder(Walk):
    """Half hub and half authority."""

    name = "second-order"
    eliminates = False


@dataclass(frozen=True)
class Custom(Flow):
    """A user's own walk."""

    name = "custom"
    eliminates = False
    walk: Any = None

    def theta(self, rank: "Rank", teleport: "Teleport") -> Any:
        return self.walk(rank, teleport)


@dataclass(frozen=True)
class PLaplacian(Method):
    """The paper's equation 18."""

    name = "p-laplacian"
    p: float = option(1.5, Number(1, 10, "[]"), "the power of the gradient; under 2 gives sharper borders")
    alpha: float = option(0.5, *ALPHA)
    damping: float = option(0.85, *DAMPING)
    balance: str = option("tempered", *BALANCE)
    max_iter: int = option(200_000, *MAX_ITER)

    def needs(self, seeds: "Seeds", sets: int) -> Needs:
        return Needs(seeds.classes * sets, hot=72, cold=56, per_node=96, finds_pi=True, traffic=48)

    def model(self, rank: "Rank", seeds: "Seeds", start: "WarmStart | None") -> "Model":
        from distgssl.methods.plaplacian import Reweighted

        teleport = self.teleport(self.damping, start)
        return Reweighted(rank, teleport, self.p, self.alpha, self.tol, self.max_iter, self.balance)


@dataclass(frozen=True)
class LGamma(Method):
    """Bautista's L^γ-PageRank, f = μ(L^γ D_γ⁻¹ + μI)⁻¹y."""

    name = "lgamma"
    gamma: float | str = option(2.0, Number(0, 10, "]", auto=True), "the power of the Laplacian")
    mu: float | str | None = option(
        None, Number(1e-11, 1e12, "[]", auto=True), "the weight of the labels (by distance)"
    )
    laplacian: str = option("combinatorial", Choice("combinatorial", "normalized"), "normalized is cheaper with hubs")
    diagonal: str = option("auto", Choice("auto", "exact", "estimate"), "how to obtain D_gamma")
    balance: str = option("mass", *BALANCE)
    preconditioner: str | None = option(None, *PRECONDITIONER)
    max_iter: int | None = option(None, Whole(), "also runs what is predicted to take over six hours (200000)")  # type: ignore[assignment]

    @property
    def learns(self) -> bool:
        return self.gamma == "auto" or self.mu in ("auto", None)

    def needs(self, seeds: "Seeds", sets: int) -> Needs:
        from distgssl.methods.lgamma import fractions

        # The augmented system doubles the columns, and D_γ and μ are found in wide batches.
        columns = seeds.classes * sets
        columns = int(self.gamma) * columns if self.gamma in (1, 2) and self.mu != "auto" else max(8, columns)
        constant = fractions.PIECE_BYTES * min(fractions.MOST_PIECES, 100 * len(seeds.nodes)) * (self.gamma != 1)
        needs = Needs(columns, hot=48, cold=40, per_node=136, per_link=8, constant=constant, traffic=16)
        layered = fractions.serve(self.gamma, self.laplacian == "normalized")
        return replace(needs, hot=200, temporaries=fractions.LAYER_BYTES) if layered else needs

    def model(self, rank: "Rank", seeds: "Seeds", start: "WarmStart | None") -> Any:
        from distgssl.methods.lgamma.model import LGammaPageRank

        return LGammaPageRank(rank, seeds, start, **vars(self))


@dataclass(frozen=True)
class Auto(Method):
    """A blend of walks whose weights are learned from the labels."""

    name = "auto"
    resumes_from_scores = False
    metric: str = option("accuracy", Choice("accuracy", "balanced"), "what it aims for")
    preconditioner: str | None = option(None, *PRECONDITIONER)
    tol: float | None = option(None, *TOL)  # type: ignore[assignment]

    features: "NodeRows | None" = None
    base_scores: "NodeRows | None" = None

    @property
    def learns(self) -> bool:
        return True

    def needs(self, seeds: "Seeds", sets: int) -> Needs:
        k, columns = seeds.classes, self.features.columns if self.features else 0
        wide = 4 + 12 * bool(self.features) + 3 * bool(self.base_scores)  # vectors with a column for each class
        training = min(len(seeds.nodes), 10_000) * (100 * columns + 300 * k) + 6 * 10**7 if self.features else 0
        needs = Needs(4 * k, 20, 16, 96 + 4 * (wide * k + columns), 12, eliminates=True, constant=3 * 10**7 + training)
        return replace(needs, temporaries=96 + 16 * k, columns=max(needs.columns, columns))

    def model(self, rank: "Rank", seeds: "Seeds", start: "WarmStart | None") -> "Model":
        from distgssl.methods.auto.model import Blend

        return Blend(rank, start, **vars(self))


@dataclass(frozen=True)
class ManyClasses(Method):
    """What the default becomes past `FEW` classes."""

    name = "few-best"
    resumes_from_scores = False

    @property
    def learns(self) -> bool:
        return True

    def needs(self, seeds: "Seeds", sets: int) -> Needs:
        return Needs(
            1, hot=64, cold=0, per_link=24, temporaries=192, constant=200 * seeds.classes, traffic=64, gathered=64
        )

    def model(self, rank: "Rank", seeds: "Seeds", start: "WarmStart | None") -> "Model":
        from distgssl.methods.few_best import FewBest

        return FewBest(rank, self.max_iter)


FEW = 64
METHODS = {
    kind.name: kind
    for kind in (Flow, Directed, Degree, Undirected, Hub, Authority, SecondOrder, PLaplacian, LGamma, Auto)
}
DEFAULT = Auto


@functools.cache
def method_options() -> dict[str, Option]:
    """Return the options of all methods, each with help that says which take it and with what defaults."""
    merged = {}
    for name in dict.fromkeys(name for kind in METHODS.values() for name in kind.declared()):
        takers = {method: kind.declared()[name] for method, kind in METHODS.items() if name in kind.declared()}
        usual = next(iter(takers.values()))
        others = [f"{each.shown} for {method}" for method, each in takers.items() if each.default != usual.default]
        scope = f"for {' and '.join(takers)}: " if len(takers) < 3 else ""
        defaults = "; ".join(filter(None, [usual.shown, *(text for text in others if text[0] != " ")]))
        merged[name] = Option(None, usual.values, scope + usual.help + (f" ({defaults})" if defaults else ""))
    return merged


def kind_of(method: str | Callable[..., Any] | None, given: Collection[str] = ()) -> type[Method]:
    """Return the class that a value of ``--method`` stands for. Without one, options that only `Flow` has choose it."""
    if method is None and set(given) & (Flow.declared().keys() - DEFAULT.declared().keys()):
        return Flow
    if callable(method):
        return Custom
    return DEFAULT if method is None else METHODS[Choice(*METHODS).check("method", method)]


def choose_method(keywords: Mapping[str, Any]) -> Method:
    """Make the method that a call's keywords describe."""
    method = keywords.get("method")
    kind = kind_of(method, [name for name, value in keywords.items() if value is not None])
    for name in (name for name in method_options() if keywords.get(name) is not None and name not in kind.declared()):
        takers = ", ".join(other for other, each in METHODS.items() if name in each.declared())
        raise InputError(f"{flag(name)} does not apply to {flag('method', kind.name)}; it belongs to {takers}")
    return replace(kind.among(keywords), **({"walk": method} if callable(method) else {}))


def suited(method: Method, keywords: Mapping[str, Any], classes: int) -> Method:
    """Past `FEW` classes the default is the undirected walk: with each node's few best, or else in batches."""
    given = {name for name, value in keywords.items() if value is not None and value is not False}
    if (
        classes <= FEW
        or not isinstance(method, Auto)
        or given & {"method", "metric", "features", "base_scores", "multi_label"}
    ):
        return method
    return Undirected.among(keywords) if given & {"tol", "priors", "scores"} else ManyClasses(max_iter=method.max_iter)


def allow_settling(method: Method, keywords: Mapping[str, Any], classes: int, edges: int) -> Method:
    """Let a walk stop once settled, unless the call asks for a tolerance, or for priors, which need exact scores."""
    exact = keywords.get("tol") is not None or keywords.get("priors") is not None
    if exact or not isinstance(method, Walk) or method.alpha > SINGLE_ALPHA:
        return method
    return replace(method, settles=classes <= FEW and edges * classes > CHEAP)
