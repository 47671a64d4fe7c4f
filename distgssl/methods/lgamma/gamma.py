"""Estimating γ: the one that gives a guess at each class, made from its seeds, the least conductance."""

from typing import Any

import numpy as np

from distgssl.base.types import Array, Report
from distgssl.graph.search import components, most_labelled
from distgssl.graph.sorting import ranked, running_sums, up_to
from distgssl.linalg.vectors import Vector, ratio
from distgssl.methods.lgamma.laplacian import EXACT_NODES, Laplacian
from distgssl.methods.seeds import Seeds, batch_width, one_hot, random_signs
from distgssl.runtime.columns import Outputs
from distgssl.runtime.rank import Rank

MASS = 0.7
"""The slides' step 3, read as: the likeliest nodes that together hold this share of the walkers."""
LEAST_HOPS, MOST_HOPS = 2, 12
LONE_HOPS = 4
"""The steps walked from a single seed, which has no distance to another."""
SOURCES, PROBES = 16, 16


def _hops(laplacian: Laplacian, seeds: Array) -> int:
    """Return the slides' k, within limits: the greatest distance from up to `SOURCES` of the seeds to the others."""
    if len(seeds) == 1:
        return LONE_HOPS
    rank, sources = laplacian.rank, seeds[:: -(-len(seeds) // SOURCES)]
    width, most = batch_width(rank, len(sources)), LEAST_HOPS
    for first in range(0, len(sources), width):
        reached = rank.store(one_hot(rank, Seeds.of(sources, np.arange(len(sources)), len(sources)), first, width))
        hops = 0
        while hops < MOST_HOPS and not rank.rows(reached, seeds)[:, : len(sources) - first].all():
            laplacian.matrix.times(reached, out=reached, add=True)
            rank.each(np.sign, reached, reached)
            hops += 1
        most = max(most, hops)
    return most


def _likely_set(laplacian: Laplacian, seeds: Array, hops: int) -> tuple[Vector, int]:
    """Walk from the seeds, and take the most probable nodes while their mass stays below `MASS`."""
    rank = laplacian.rank
    mass = rank.store(one_hot(rank, Seeds.of(seeds), 0, 1) / len(seeds))
    outward = rank.store(ratio(1.0, laplacian.degree))
    for _ in range(hops):
        laplacian.matrix.times(mass, right=outward, out=mass)
    size, carried, key = 0, 0.0, (np.inf, -1)
    for nodes, scores, rows in ranked(rank, mass, mass > 0, [mass]):
        sums = running_sums(rows, carried)[:, 0]
        count = max(int(np.searchsorted(sums, MASS)), size == 0)
        size, carried, key = size + count, sums[-1], (scores[count - 1], nodes[count - 1]) if count else key
        if count < len(nodes):
            break
    return Vector(lambda i: 1.0 * up_to(mass[i], rank.span[i], key)[:, None]), size


def _estimate_class(laplacian: Laplacian, seeds: Array, gammas: Array) -> dict[str, Any] | None:
    rank = laplacian.rank
    seeds = seeds[rank.rows(laplacian.degree, seeds).ravel() > 0]
    if not len(seeds):
        return None
    # Distances between components are infinite, so the one with the most seeds speaks for the class.
    seeds = seeds[rank.rows(components(rank), seeds).ravel() == most_labelled(rank, seeds)]
    hops = _hops(laplacian, seeds)
    member, size = _likely_set(laplacian, seeds, hops)
    cut, volumes = laplacian.forms(member, gammas, 1e-3)[0], []
    for side in (member, 1 - member):  # the mean of zᵀL^γz over signs z on a set is its volume
        probes = (random_signs(rank, first, rank.width) * side for first in range(0, PROBES, rank.width))
        volumes.append(np.vstack([laplacian.forms(z, gammas, 1e-3) for z in probes]).mean(axis=0))
    conductance = ratio(cut, np.min(volumes, axis=0))
    return {
        "gamma": float(gammas[conductance.argmin()]),
        "hops": hops,
        "set_size": size,
        "conductance": conductance.tolist(),
    }


def estimate_gamma(
    rank: Rank, seeds: Seeds, gammas: Array, laplacian: Laplacian | None = None
) -> tuple[Report, Outputs]:
    """Estimate γ for each class, and for all together by the geometric mean of their conductances."""
    laplacian = laplacian or Laplacian(rank)
    laplacian.check_range(gammas.max())
    classes = []
    for code in range(seeds.classes):
        rank.monitor.update("estimating gamma", code / seeds.classes)
        with rank.checkpoints.paused():
            classes.append(_estimate_class(laplacian, seeds.nodes[seeds.codes == code], gammas))
    curves = [np.log(np.maximum(each["conductance"], 1e-300)) for each in classes if each] or [np.zeros(len(gammas))]
    return {"gamma": float(gammas[np.mean(curves, axis=0).argmin()]), "gammas": gammas.tolist(), "classes": classes}, {}


def choose_gamma(laplacian: Laplacian, seeds: Seeds, gamma: float | str) -> tuple[float, Report]:
    """Return the γ that was given or an estimate, with what to report of it.

    The estimate tends to the largest γ offered, where accuracy collapses on graphs with hubs. So small graphs
    choose up to 3, and large ones between the two powers that are cheap.
    """
    if gamma != "auto":
        return float(gamma), {}
    rank = laplacian.rank
    small, even = rank.nodes <= EXACT_NODES, Laplacian(rank) if laplacian.normalized else laplacian
    most = 3 if laplacian.is_even else 2
    gammas = np.arange(5, 5 * most + 1) / 5 if small else np.array([1.0, 2.0])
    estimate = rank.remember("gamma", lambda: estimate_gamma(rank, seeds, gammas, even)[0])
    return estimate["gamma"], {"gamma_estimate": estimate}
