"""Sweep cuts: of the sets that rank highest by f / D_γ, the one with the least generalised conductance.

The conductance of S is 1_SᵀL^γ1_S / min(vol S, vol Sᶜ), with volumes in D_γ. Its numerator is the slides'
sum of W_γ from S to Sᶜ. A whole component would always win, so each one with seeds is swept alone, with Sᶜ inside it.
"""

from typing import Any

import numpy as np

from distgssl.base.types import Array, Report
from distgssl.graph.cuts import cut_changes
from distgssl.graph.search import components
from distgssl.graph.sorting import Key, ranked, running_sums, up_to
from distgssl.linalg.vectors import Vector, ratio
from distgssl.methods.catalog import LGamma
from distgssl.methods.lgamma.laplacian import Laplacian
from distgssl.methods.lgamma.model import LGammaPageRank
from distgssl.methods.seeds import Seeds, batch_width, one_hot, random_signs
from distgssl.runtime.columns import Outputs
from distgssl.runtime.rank import Rank

PROBES, CANDIDATES = 64, 32
PROFILE_POINTS = 400


def _sketch(laplacian: Laplacian, gamma: float) -> list[Vector]:
    """Return columns L^(γ/2) z, the mean square of whose sums over a set estimates its cut."""
    rank, columns = laplacian.rank, []
    for first in range(0, PROBES, rank.width):
        out = rank.vector(rank.width)
        laplacian.power(laplacian.sketch_power(gamma), rank.store(random_signs(rank, first, rank.width)), out)
        columns.append(rank.map(lambda out: (out / laplacian.top ** (gamma / 2)).astype(np.float32), out))
    return columns


def _may_win(cut: str, own: Array, rivals: Array, seeds: Array, smaller: Array) -> Array:
    """Say which prefixes a rule allows, from the seeds of its own and other classes in each, and in the component.

    A set and its complement have the same conductance, so the best of all prefixes is often all but another class.
    """
    if cut == "seeds":
        return (own >= min(3, seeds[0])) & (4 * rivals <= own if seeds[1] else smaller)
    return smaller | (cut == "any")


def _sweep_component(
    model: LGammaPageRank, score: Vector, inside: Vector, payloads: list[Vector], sides: list[Array], rule: str
) -> dict[str, Any]:
    """Return the best prefix of one component: its last key, size, cut and volumes, with the profile.

    `sides` holds the component's seeds of this class, and those of the others.
    """
    rank, gamma, exact = model.rank, model.gamma, model.gamma in (1, 2)
    count, whole = rank.sum(lambda inside, d: (inside.sum(), d[inside].sum()), inside, model.diagonal)
    if rule == "whole":
        return {"key": (-np.inf, 0), "size": int(count), "cut": 0.0, "volume": whole, "whole": whole, "profile": []}
    marks = np.unique(
        np.concatenate(
            [np.geomspace(1, count, PROFILE_POINTS // 2), np.linspace(1, count, PROFILE_POINTS // 2)]
        ).astype(int)
    )
    best, profile, carried, seen, passed = np.empty((0, 6)), [], 0.0, 0, np.zeros((2, 1))
    for nodes, scores, rows in ranked(rank, score, inside, [model.diagonal, *payloads]):
        sums = running_sums(rows, carried)
        carried, sizes, seen = sums[-1], np.arange(seen + 1, seen + len(nodes) + 1), seen + len(nodes)
        cut = sums[:, 1].clip(0) if exact else np.mean(sums[:, 1:] ** 2, axis=1) * model.laplacian.top**gamma
        smaller = np.minimum(sums[:, 0], whole - sums[:, 0])
        conductance = np.where((sizes < count) & (smaller > 1e-13 * whole), ratio(cut, smaller), np.inf)
        table = np.column_stack([conductance, sizes, scores, nodes, cut, sums[:, 0]])
        profile += table[np.isin(sizes, marks) & (conductance < np.inf), 1::-1].tolist()
        passed = passed[:, -1:] + np.cumsum([np.isin(nodes, side) for side in sides], axis=1)
        allowed = _may_win(
            rule, passed[0], passed[1], np.array([*map(len, sides)]), 2 * sums[:, 0] <= whole * (1 + 1e-12)
        )
        table[~allowed, 0] = np.inf
        least = np.partition(table[:, 0], min(CANDIDATES, len(nodes)) - 1)[:CANDIDATES].max()
        best = np.vstack([best, table[table[:, 0] <= least]])
        best = best[np.argsort(best[:, 0], kind="stable")[: 1 if exact else CANDIDATES]]
    if best[0, 0] == np.inf and rule != "any":
        return _sweep_component(model, score, inside, payloads, sides, "half" if rule == "seeds" else "any")
    if not exact and best[0, 0] < np.inf:
        best = best[best[:, 0] < np.inf]
        for first in range(0, len(best), rank.width):
            batch = best[first : first + rank.width]
            keys: list[Key] = [tuple(row) for row in np.resize(batch[:, 2:4], (rank.width, 2))]
            sets = Vector(
                lambda i: 1.0 * np.column_stack([up_to(score[i], rank.span[i], key) for key in keys]) * inside[i]
            )
            with rank.checkpoints.paused():
                batch[:, 4] = model.laplacian.forms(sets, [gamma])[: len(batch), 0]
            batch[:, 0] = batch[:, 4] / np.minimum(batch[:, 5], whole - batch[:, 5])
    _, size, last_score, last_node, cut, volume = best[best[:, 0].argmin()].tolist()
    return {
        "key": (last_score, last_node),
        "size": int(size),
        "cut": cut,
        "volume": volume,
        "whole": whole,
        "profile": profile,
    }


def sweep(rank: Rank, seeds: Seeds, method: LGamma, rule: str, everyone: Array) -> tuple[Report, Outputs]:
    """Find a set around each class's seeds. The outputs say which nodes are in each.

    `everyone` holds the seeds of all classes, those that are not swept among them.
    """
    model, labels = method.model(rank, seeds, None), components(rank)
    laplacian, gamma = model.laplacian, model.gamma
    homes, width = rank.rows(labels, seeds.nodes).ravel(), batch_width(rank, seeds.classes)
    all_homes = rank.rows(labels, everyone).ravel()
    sketch = [] if gamma in (1, 2) else _sketch(laplacian, gamma)
    for s in rank.loop("sweeps", lambda: {"sets": [], "members": [], "iterations": 0}):
        first = s.step * width
        if first >= seeds.classes:
            break
        rank.batch = (s.step, -(-seeds.classes // width))
        solution = model.solve(one_hot(rank, seeds, first, width))
        s.iterations += solution.iterations
        for code in range(first, min(first + width, seeds.classes)):
            f = solution.x.band(code - first, code - first + 1)
            score = rank.store(f * model.system.inverse_root**2)  # f / D_γ
            payloads = sketch or [cut_changes(laplacian.matrix, gamma, score, model.diagonal)]
            member, found = rank.vector(1, np.uint8, lasting=True), []
            for home in np.unique(homes[seeds.codes == code]):
                inside, own = labels == home, seeds.nodes[(seeds.codes == code) & (homes == home)]
                sides = [own, np.setdiff1d(everyone[all_homes == home], own)]
                alone = not len(sides[1]) and len(own) == seeds.counts[code] < len(everyone)
                how = "whole" if alone and rule == "seeds" else rule  # the links already set the class apart
                found.append(_sweep_component(model, score, inside, payloads, sides, how))

                def mark(span: range, member: Array, score: Array, inside: Array, key: Key = found[-1]["key"]) -> None:
                    member[:, 0] |= inside[:, 0] & up_to(score, span, key)

                rank.each(mark, rank.span, member, score, inside)
            cut, volume, whole = (sum(each[name] for each in found) for name in ("cut", "volume", "whole"))
            summary = {
                "size": sum(each["size"] for each in found),
                "conductance": float(ratio(np.array(cut), np.minimum(volume, whole - volume))),
            }
            s.sets.append(
                {**summary, "components": len(found), "profile": max(found, key=lambda each: each["whole"])["profile"]}
            )
            s.members.append(member)
    report = {**model.report, "iterations": s.iterations, "sets": s.sets}
    return report, {str(code): (member, 0) for code, member in enumerate(s.members)}


def conductance(rank: Rank, nodes: Seeds, gammas: list[float], diagonal: str) -> tuple[Report, Outputs]:
    """Compute one set's conductance in the whole graph, for several γ."""
    laplacian, member = Laplacian(rank), one_hot(rank, nodes, 0, 1)
    laplacian.check_range(max(gammas))
    values = []
    for gamma, cut in zip(gammas, laplacian.forms(member, gammas)[0]):
        volumes = rank.sum(
            lambda d, member: (d[member > 0].sum(), d[member == 0].sum()),
            laplacian.diagonal(gamma, diagonal)[0],
            member,
        )
        values.append(float(cut / volumes.min()) if volumes.min() > 0 else None)
    return {"conductance": values}, {}
