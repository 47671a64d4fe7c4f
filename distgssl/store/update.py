"""Applying changed links as a generation that shares its unchanged arrays with the last.

A partition keeps its links and gets a patch: every change since they were written. New nodes go to
partitions at the end, and a node that is gone keeps its stored row, marked as removed.
"""

import copy
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distgssl.base.errors import InputError
from distgssl.base.tasks import Tasks
from distgssl.base.types import Array
from distgssl.formats import arrow
from distgssl.kernels.links import is_row, keys_of
from distgssl.store import links
from distgssl.store.blocks import write_arrays, write_names
from distgssl.store.census import take_census
from distgssl.store.delta import Delta
from distgssl.store.generations import Draft
from distgssl.store.layout import LEAST_COST, NODE_COST
from distgssl.store.links import Links
from distgssl.store.manifest import FORMAT_VERSION, Generation, Partition
from distgssl.store.snapshot import Snapshot
from distgssl.store.spill import group_by

PATCH_SHARE = 0.1
"""A patch that outgrows this share of its links is folded into them."""
APPENDED_ROWS = LEAST_COST // NODE_COST
ABOUT_NODES = "id", "name.text", "name.length", "level", "declared", "removed"


@dataclass
class _Change:
    """What happens to one partition."""

    p: int
    first: int
    keys: Array
    weights: Array
    declared: Array
    names: pa.Array
    """Nodes that it gains."""


def _change_links(change: _Change, part: Partition, base: Snapshot, draft: Draft) -> None:
    p, keys, weights = change.p, change.keys, change.weights
    none = Links(np.empty(0, np.uint64), np.empty(0) if base.generation.weighted else None)
    after = (base.stored_links(p) if p < len(base.partitions) else none).patched(keys, weights)
    links.count(part, after, change.first, base.generation.directed)
    if "patch" in part.arrays:
        keys, latest = np.unique(np.concatenate([keys, base.array(p, "patch")]), return_index=True)
        weights = np.concatenate([weights, base.array(p, "patch_weight")])[latest]
    if len(change.names) or "link" not in part.arrays or len(keys) > PATCH_SHARE * part.links:
        part.arrays = {name: stored for name, stored in part.arrays.items() if name in ABOUT_NODES}
        part.arrays.update(write_arrays(draft, p, links.encode(after, part.rows)))
    elif len(change.keys):
        part.arrays.update(write_arrays(draft, p, {"patch": keys, "patch_weight": weights}))


def _change_partition(change: _Change, base: Snapshot, draft: Draft) -> Partition:
    p, exists, gained = change.p, change.p < len(base.partitions), len(change.names)
    part = copy.deepcopy(base.partitions[p]) if exists else Partition(0, {}, appended=True)
    part.rows += gained
    if gained:
        write_names(
            draft, p, pa.concat_arrays([base.stored_names(p), change.names] if exists else [change.names]), part
        )
    if gained or "level" not in part.arrays:  # new nodes get the lowest, and so keep their own links
        levels = np.pad(base.levels(p), (0, gained)) if exists else np.zeros(gained, np.uint8)
        part.arrays.update(write_arrays(draft, p, {"level": levels}))
    declared = np.pad(base.declared(p), (0, gained)) if exists else np.zeros(gained, bool)
    if not declared[change.declared].all() or (gained and declared.any()):
        declared[change.declared] = True
        part.arrays.update(write_arrays(draft, p, {"declared": declared.view(np.uint8)}))
    _change_links(change, part, base, draft)
    return part


def _levels(wanted: tuple[int, Array], base: Snapshot) -> Array:
    return base.levels(wanted[0])[wanted[1]]


def _place(base: Snapshot, rows: Array, delta: Delta, bounds: Array, tasks: Tasks) -> list[tuple[Array, Array]]:
    """Return each partition's changed links, as increasing keys and positions in `delta`.

    `rows` holds the stored row of each of its names, or -1. The links of such a node are left out.
    """
    homes, levels, count = np.searchsorted(bounds, rows, "right") - 1, np.zeros(len(rows), np.uint8), len(bounds) - 1
    order, cuts = group_by(np.where((rows < 0) | (rows >= base.stored_bounds[-1]), count, homes), count + 1)
    asked = {p: own for p, own in enumerate(np.split(order, cuts[1:-1])[:count]) if len(own)}
    wanted = [(p, rows[own] - bounds[p]) for p, own in asked.items()]
    for own, found in zip(asked.values(), tasks.map("reading the levels", _levels, wanted, base)):
        levels[own] = found
    known = np.flatnonzero((rows[delta.source] >= 0) & (rows[delta.target] >= 0))
    s, t = delta.source[known], delta.target[known]
    outward = is_row(rows[s], rows[t], levels[s], levels[t], homes[s] == homes[t])
    u, v = np.where(outward, s, t), np.where(outward, t, s)
    keys = keys_of(rows[u] - bounds[homes[u]], rows[v], ~outward & base.generation.directed)
    by_key = np.argsort(keys)
    order, cuts = group_by(homes[u][by_key], count)
    return [(keys[own], known[own]) for own in np.split(by_key[order], cuts[1:-1])]


def _fitted(tasks: Tasks, base: Snapshot) -> Tasks:
    largest = max(part.links for part in base.partitions)
    return tasks.fit(largest * (64 if base.generation.weighted else 40), f"a partition of {largest:,} links")


def _stored_weights(wanted: tuple[int, Array], base: Snapshot) -> Array:
    keys, weights = base.stored_links(wanted[0])
    at = np.searchsorted(keys, wanted[1])
    return np.append(weights, 0)[at] * (np.append(keys, ~np.uint64(0))[at] == wanted[1])  # type: ignore[arg-type]


def add_stored_weights(base: Snapshot, delta: Delta, tasks: Tasks) -> Delta:
    """Turn changes of weights into the weights afterwards."""
    placed = _place(base, base.find(delta.names, tasks, stored=True), delta, base.stored_bounds, tasks)
    wanted, weights = [(p, keys) for p, (keys, _) in enumerate(placed) if len(keys)], delta.weight.copy()
    for (p, _), stored in zip(wanted, _fitted(tasks, base).map("reading the weights", _stored_weights, wanted, base)):
        weights[placed[p][1]] += stored
    return replace(delta, weight=weights.clip(0))


def apply_delta(base: Snapshot, delta: Delta, draft: Draft, tasks: Tasks) -> Generation:
    """Write what changes into `draft`. Returns the generation that it makes."""
    rows = base.find(delta.names, tasks, stored=True)
    wanted = np.zeros(len(rows), bool)
    for positions in (delta.source[delta.weight > 0], delta.target[delta.weight > 0], delta.declared):
        wanted[positions] = True
    new = np.flatnonzero(wanted & (rows < 0))
    new = new[arrow.to_numpy(pc.sort_indices(arrow.take(delta.names, new)))]
    names = arrow.take(delta.names, new)
    stored, last = int(base.stored_bounds[-1]), base.partitions[-1]
    rows[new] = stored + np.arange(len(new))
    # New nodes fill up the last partition if it is one of their kind, and then start others.
    grows = last.appended and (names.type == pa.int64()) == ("id" in last.arrays) and last.rows < APPENDED_ROWS
    bounds = base.stored_bounds[:-1] if grows else base.stored_bounds
    bounds = np.array([*bounds[:-1], *range(bounds[-1], stored + len(new), APPENDED_ROWS), stored + len(new)])

    declared, changes = np.sort(rows[delta.declared]), []
    for p, (keys, positions) in enumerate(_place(base, rows, delta, bounds, tasks)):
        low, high = bounds[p : p + 2].tolist()
        gained = arrow.take(names, np.arange(max(low - stored, 0), max(high - stored, 0)))
        kept = declared[slice(*np.searchsorted(declared, [low, high]))] - low
        if len(gained) or len(kept) or len(keys) or base.generation.format_version < FORMAT_VERSION:
            changes.append(_Change(p, low, keys, delta.weight[positions], kept, gained))
    partitions = dict(enumerate(copy.deepcopy(base.partitions)))
    done = _fitted(tasks, base).map("applying changes", _change_partition, changes, base, draft)
    partitions.update(zip((change.p for change in changes), done))
    textual = len(new) > 0 and names.type != pa.int64()
    generation = replace(
        base.generation, partitions=list(partitions.values()), ids="text" if textual else base.generation.ids
    )
    take_census(generation, draft, tasks)
    if not generation.nodes:
        raise InputError(f"these changes would leave {base.location} without nodes, so none was applied")
    return generation
