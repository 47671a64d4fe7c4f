"""Checking a classifier's options and filling in their defaults."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from distgssl.api.graph import Graph
from distgssl.api.options import choice, count, number
from distgssl.base.errors import InputError
from distgssl.base.wording import flag, suggestion
from distgssl.methods.classify import METHODS
from distgssl.methods.recipe import BALANCES, Recipe

_SOLVED = ("alpha", "preconditioner", "balance")
OWN_OPTIONS = {
    **dict.fromkeys(METHODS, _SOLVED),
    **dict.fromkeys(("flow", "directed"), (*_SOLVED, "damping")),
    "p-laplacian": ("p", "alpha", "damping", "balance"),
    "lgamma": ("gamma", "mu", "laplacian", "diagonal", "preconditioner", "balance"),
    "auto": ("metric", "preconditioner"),
}
"""The options that each method takes, besides those that all do."""
DEFAULT_METHOD = "flow"
ALPHAS = {"directed": 0.99, "p-laplacian": 0.5}
"""Where the default is not 0.9."""
NEAR_STATIONARY = ("directed", "lgamma")
"""Their scores are so near a multiple of one vector that the class with more mass would win everywhere."""
MOST_GAMMA, LEAST_MU = 10, 1e-11


def check_gamma(gamma: Any) -> float:
    """Check a power of the Laplacian."""
    return number("gamma", gamma, 0, MOST_GAMMA, "]")


def make_recipe(
    method: Any = DEFAULT_METHOD, tol: float | None = None, max_iter: int | None = None, **own: Any
) -> dict[str, Any]:
    """Return `Recipe`'s fields, but for those that depend on the graph. Options that are None get their defaults."""
    name = "flow" if callable(method) else choice("method", method, METHODS)
    own = {option: value for option, value in own.items() if value is not None}
    for option in own.keys() - set(OWN_OPTIONS[name]):
        takers = ", ".join(other for other, options in OWN_OPTIONS.items() if option in options)
        raise InputError(f"{flag(option)} does not apply to --method {name}; it belongs to {takers}")
    gamma, mu = own.get("gamma", 2), own.get("mu")
    default_tol = 1e-3 if name == "auto" else 1e-7
    return {
        "method": method,
        "tol": number("tol", default_tol if tol is None else tol, 0, 1),
        "limit": count(
            "max_iter", (200_000 if name in ("lgamma", "p-laplacian") else 10_000) if max_iter is None else max_iter
        ),
        "patient": max_iter is not None,
        "alpha": number("alpha", own.get("alpha", ALPHAS.get(name, 0.9)), 0, 1),
        "damping": number("damping", own.get("damping", 0.85), 0, 1),
        "p": number("p", own.get("p", 1.5), 1, 10, "[]"),
        "gamma": gamma if gamma == "auto" else check_gamma(gamma),
        "mu": mu if mu in ("auto", None) else number("mu", mu, LEAST_MU, 1e12, "[]"),
        "normalized": choice("laplacian", own.get("laplacian", "combinatorial"), ("combinatorial", "normalized"))
        == "normalized",
        "diagonal": choice("diagonal", own.get("diagonal", "auto"), ("auto", "exact", "estimate")),
        "metric": choice("metric", own.get("metric", "accuracy"), ("accuracy", "balanced")),
        "balance": choice("balance", own.get("balance", "mass" if name in NEAR_STATIONARY else "tempered"), BALANCES),
        "blocked": choice("preconditioner", own["preconditioner"], ("block-jacobi", "jacobi")) == "block-jacobi"
        if "preconditioner" in own
        else None,
    }


def for_graph(fields: dict[str, Any], graph: Graph, **more: Any) -> Recipe:
    """Complete a recipe. Block-Jacobi pays where the store's blocks hold most edges."""
    blocked = graph.snapshot.generation.in_block > 0.5 if fields["blocked"] is None else fields["blocked"]
    return Recipe(**{**fields, "blocked": blocked}, **more)


def read_priors(priors: Any, classes: list[Any]) -> Any:
    """Return each class's share, or NaN, from a mapping or from text like ``spam=0.05,news=0.3``."""
    if priors is None:
        return None
    if isinstance(priors, str):
        pairs = [item.rpartition("=") for item in priors.split(",") if item.strip()]
        try:
            priors = {
                name.strip(): float(share.rstrip("% ")) / (100 if "%" in share else 1) for name, _, share in pairs
            }
        except ValueError:
            raise InputError(f"--priors {priors}: write shares like spam=0.05,news=0.3") from None
    if not isinstance(priors, Mapping) and not hasattr(priors, "items"):
        raise InputError("priors must map classes to their shares")
    names, shares = [str(kind) for kind in classes], np.full(len(classes), np.nan)
    for name, share in priors.items():
        if str(name) not in names:
            raise InputError(
                f"--priors: {name!r} is not among the classes {', '.join(names[:20])}{suggestion(name, names)}"
            )
        shares[names.index(str(name))] = number("priors", share, 0, 1)
    total, complete = np.nansum(shares), not np.isnan(shares).any()
    if abs(total - 1) > 0.011 if complete else total >= 1:
        raise InputError(f"--priors: the shares add up to {total:g}; give less than 1 for some classes, or 1 for all")
    return shares / total if complete else shares
