"""Applying changed links as a generation that shares its unchanged arrays with the last.

A partition keeps its blocks and gets a patch: every change since the blocks were written. New nodes go to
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
from distgssl.kernels.shuffle import COLUMN_BITS
from distgssl.kernels.sparse import diagonal
from distgssl.store.blocks import LEAST_COST, NODE_COST, write_arrays, write_block, write_names
from distgssl.store.delta import Delta
from distgssl.store.generations import Draft
from distgssl.store.manifest import SIDES, Generation, Partition
from distgssl.store.snapshot import Block, Snapshot, patched
from distgssl.store.spill import group_by

PATCH_SHARE = 0.1
"""A patch that outgrows this share of its block is folded into it."""
APPENDED_ROWS = LEAST_COST // NODE_COST


@dataclass
class _Change:
    """What happens to one partition."""

    p: int
    first: int
    keys: dict[str, tuple[Array, Array]]
    declared: Array
    names: pa.Array
    """Nodes that it gains."""


def _change_side(change: _Change, side: str, part: Partition, base: Snapshot, columns: int, draft: Draft) -> Block:
    """Store one side's changes. Returns its rows afterwards."""
    if change.p < len(base.partitions):
        block = base.stored_block(change.p, side)
    else:
        block = Block(np.zeros(1, np.uint64), np.empty(0, np.uint32), np.empty(0) if base.generation.weighted else None)
    keys, weights = change.keys[side]
    if not len(keys) and not len(change.names):
        return block
    block = block._replace(starts=np.pad(block.starts, (0, len(change.names)), "edge"))
    block = patched(block, keys, weights, columns)
    patch = [f"{side}.patch", f"{side}.patch_weight"]
    if patch[0] in part.arrays:
        keys, latest = np.unique(np.concatenate([keys, base.array(change.p, patch[0])]), return_index=True)
        weights = np.concatenate([weights, base.array(change.p, patch[1])])[latest]
    if len(change.names) or len(keys) > PATCH_SHARE * len(block.index):
        part.arrays = {name: stored for name, stored in part.arrays.items() if name not in patch}
        part.arrays.update(write_block(draft, change.p, side, block))
    else:
        part.arrays.update(write_arrays(draft, change.p, dict(zip(patch, (keys, weights)))))
    return block


def _change_partition(change: _Change, base: Snapshot, columns: int, draft: Draft) -> Partition:
    p, exists = change.p, change.p < len(base.partitions)
    part = copy.deepcopy(base.partitions[p]) if exists else Partition(0, {}, {}, 0, 0, appended=True)
    part.rows += len(change.names)
    if len(change.names):
        names = [base.stored_names(p), change.names] if exists else [change.names]
        write_names(draft, p, pa.concat_arrays(names), part)
    declared = np.pad(base.declared(p), (0, len(change.names))) if exists else np.zeros(part.rows, bool)
    if not declared[change.declared].all() or (len(change.names) and declared.any()):
        declared[change.declared] = True
        part.arrays.update(write_arrays(draft, p, {"declared": declared.view(np.uint8)}))
    living = declared.copy()
    for side in change.keys:
        block = _change_side(change, side, part, base, columns, draft)
        linked = block.starts[1:] > block.starts[:-1]
        living |= linked
        part.entries.update(dict.fromkeys(SIDES if side == "out" else [side], len(block.index)))
        if side == "out":
            loops = np.zeros(part.rows)
            diagonal(*block, change.first, loops)
            part.self_loops, linking = int(np.count_nonzero(loops)), int(linked.sum())
    removed = np.flatnonzero(~living).astype(np.uint32)
    if not np.array_equal(removed, base.removed(p) if exists else []):
        part.arrays.pop("removed", None)
        part.arrays.update(write_arrays(draft, p, {"removed": removed} if len(removed) else {}))
    part.removed, part.dangling = len(removed), part.rows - len(removed) - linking
    return part


def _keys(rows: Array, columns: Array, weights: Array, bounds: Array) -> list[tuple[Array, Array]]:
    """Return each partition's sorted keys and their weights."""
    partition = np.searchsorted(bounds, rows, "right") - 1
    keys = (rows - bounds[partition]).view(np.uint64) << np.uint64(COLUMN_BITS) | columns.view(np.uint64)
    order = np.argsort(keys)
    order = order[np.argsort(partition[order].astype(np.min_scalar_type(len(bounds))), kind="stable")]
    cuts = np.searchsorted(partition[order], np.arange(1, len(bounds) - 1))
    return list(zip(np.split(keys[order], cuts), np.split(weights[order], cuts)))


def _stored_weights(wanted: tuple[int, Array, Array], base: Snapshot) -> Array:
    p, rows, columns = wanted
    block = base.stored_block(p, "out")
    own = np.repeat(np.arange(len(block.starts) - 1), np.diff(block.starts).astype(np.int64))
    keys, asked = (
        a.astype(np.uint64) << np.uint64(COLUMN_BITS) | b.astype(np.uint64)
        for a, b in ((own, block.index), (rows, columns))
    )
    at = np.searchsorted(keys, asked)
    return np.append(block.values, 0)[at] * (np.append(keys, np.uint64(0))[at] == asked)  # type: ignore[arg-type]


def add_stored_weights(base: Snapshot, delta: Delta, tasks: Tasks) -> Delta:
    """Turn changes of weights into the weights afterwards."""
    rows, bounds, weights = base.find(delta.names, tasks, stored=True), base.stored_bounds, delta.weight.copy()
    u, v = rows[delta.source], rows[delta.target]
    partition = np.where(np.minimum(u, v) < 0, len(bounds), np.searchsorted(bounds, u, "right") - 1)
    order, cuts = group_by(partition, len(bounds) + 1)
    links = {p: order[cuts[p] : cuts[p + 1]] for p in range(len(bounds) - 1) if cuts[p] < cuts[p + 1]}
    wanted = [(p, u[own] - bounds[p], v[own]) for p, own in links.items()]
    tasks = tasks.fit(60 * max(part.entries["out"] for part in base.partitions), "reading the weights")
    for own, stored in zip(links.values(), tasks.map("reading the weights", _stored_weights, wanted, base)):
        weights[own] += stored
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

    u, v = rows[delta.source], rows[delta.target]
    known = (u >= 0) & (v >= 0)
    u, v, weights = u[known], v[known], delta.weight[known]
    if base.generation.directed:
        sides = {"out": _keys(u, v, weights, bounds), "in": _keys(v, u, weights, bounds)}
    else:
        back = u != v
        sides = {"out": _keys(np.append(u, v[back]), np.append(v, u[back]), np.append(weights, weights[back]), bounds)}
    declared = np.sort(rows[delta.declared])
    changes = []
    for p, (low, high) in enumerate(zip(bounds.tolist(), bounds[1:].tolist())):
        gained = arrow.take(names, np.arange(max(low - stored, 0), max(high - stored, 0)))
        kept = declared[slice(*np.searchsorted(declared, [low, high]))] - low
        change = _Change(p, low, {side: keys[p] for side, keys in sides.items()}, kept, gained)
        if len(gained) or len(kept) or any(len(keys) for keys, _ in change.keys.values()):
            changes.append(change)
    largest = max(max(part.entries.values()) for part in base.partitions)
    tasks = tasks.fit(largest * (40 if base.generation.weighted else 16), f"a partition of {largest:,} entries")
    partitions = dict(enumerate(base.partitions))
    done = tasks.map("applying changes", _change_partition, changes, base, int(bounds[-1]), draft)
    partitions.update(zip((change.p for change in changes), done))
    textual = len(new) > 0 and names.type != pa.int64()
    generation = replace(
        base.generation, partitions=list(partitions.values()), ids="text" if textual else base.generation.ids
    )
    if not generation.nodes:
        raise InputError(f"these changes would leave {base.location} without nodes, so none was applied")
    return generation
