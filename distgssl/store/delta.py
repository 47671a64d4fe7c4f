"""Changed links, read into memory and reduced to one final weight for each."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distgssl.base.errors import InputError
from distgssl.base.tasks import Allowance, Tasks
from distgssl.base.types import Array
from distgssl.formats import arrow
from distgssl.formats.source import Rejects, Source
from distgssl.store.manifest import Generation
from distgssl.store.parse import check_rows

BATCH_BYTES = 1 << 22
ROW_BYTES = 200
"""Memory for one changed link on its way through numbering and sorting."""


@dataclass
class Delta:
    """Distinct links as positions in `names`, each with its weight afterwards. Zero removes it."""

    names: pa.Array
    source: Array
    target: Array
    weight: Array
    declared: Array
    notes: list[str] = field(default_factory=list)


def _concatenate(arrays: list[pa.Array]) -> pa.Array:
    if all(array.type == pa.int64() for array in arrays):
        return pa.concat_arrays([arrow.from_numpy(np.empty(0, np.int64)), *arrays])
    return pa.concat_arrays([arrow.as_text(array) for array in arrays])


def _read(source: Source, skip: bool, allowance: Allowance) -> tuple[list[pa.Array], Array] | None:
    """Return the sources, targets and declared nodes by name, and the weights, if they fit."""
    rejects = Rejects(skip)
    columns: list[list[pa.Array]] = [[], [], [], []]
    weights = [np.empty(0)]
    for piece in source.pieces:
        for batch in piece.batches(BATCH_BYTES, rejects):
            if batch.target is None:
                new = {2: batch.ids(batch.source)} | ({} if batch.names is None else {3: batch.names})
            else:
                new = {0: batch.ids(batch.source), 1: batch.ids(batch.target)}
            if allowance.admits(sum(4 * values.nbytes + ROW_BYTES // 2 * len(values) for values in new.values())):
                for column, values in new.items():
                    columns[column].append(values)
                if batch.target is not None:
                    weights.append(np.ones(len(batch.source)) if batch.weight is None else batch.weight)
    if not allowance.admits(0):
        return None
    sources, targets, declared, names = map(_concatenate, columns)
    check_rows(source, len(sources), rejects)
    if source.named:
        rows = [pc.index_in(arrow.as_text(ends), arrow.as_text(declared)) for ends in (sources, targets)]
        if any(each.null_count for each in rows):
            raise InputError(f"{source.name}: some ids have edges but are in no vertices file")
        sources, targets, declared = names.take(rows[0]), names.take(rows[1]), names
    return [sources, targets, declared], np.concatenate(weights)


def read_delta(steps: list[tuple[bool, Source]], graph: Generation, skip: bool, tasks: Tasks) -> Delta:
    """Read steps in order, each links to add (True) or to remove. A later step overrides an earlier one.

    For a grouped graph, the weights are changes to the stored ones.
    """
    columns: list[list[pa.Array]] = [[], [], []]
    weights, order, notes, allowance = [], [], [], Allowance(tasks)
    read = [_read(source, skip, allowance) for _, source in steps]
    allowance.settle("applying these changes at once (smaller parts, or a fresh ingest, need less)")
    for step, (adding, source) in enumerate(steps):
        if adding and source.weighted and not graph.weighted:
            raise InputError(f"{source.name} has weights and the store has none; pass --weights none to ignore them")
        (sources, targets, declared), weight = read.pop(0)  # type: ignore[misc]
        if adding and graph.weighted and not source.weighted and len(weight):
            raise InputError(f"{source.name} has no weights, and the store is weighted; give each link its weight")
        if graph.directed and not source.directed:
            links = np.flatnonzero(arrow.to_numpy(pc.not_equal(arrow.as_text(sources), arrow.as_text(targets))))
            back = arrow.take(targets, links), arrow.take(sources, links)
            sources, targets = _concatenate([sources, back[0]]), _concatenate([targets, back[1]])
            weight = np.concatenate([weight, weight[links]])
        for column, values in zip(columns, (sources, targets, declared if adding else declared[:0])):
            column.append(values)
        weights.append(weight * (adding or bool(graph.group)))
        order.append(np.full(len(weight), step))
        notes += source.notes
    ends = _concatenate([array for column in columns for array in column])
    if ends.type == pa.int64():
        distinct, codes = np.unique(arrow.to_numpy(ends), return_inverse=True)
        names = arrow.from_numpy(distinct)
    else:
        codes, names = arrow.encode(ends)
    weight, steps_of = np.concatenate(weights), np.concatenate(order)
    u, v, declared = np.split(codes, [len(weight), 2 * len(weight)])
    if not graph.directed:
        u, v = np.minimum(u, v), np.maximum(u, v)
    links, which, repeats = np.unique(u * len(names) + v, return_inverse=True, return_counts=True)
    ends_of, notes = np.divmod(links, max(1, len(names))), list(dict.fromkeys(notes))
    if graph.group:  # each weight is the hash of a page link, which counts once in its step
        _, once = np.unique(np.column_stack([which, steps_of, weight]), axis=0, return_index=True)
        signs = np.array([1.0 if adding else -1.0 for adding, _ in steps])[steps_of[once]]
        return Delta(names, *ends_of, np.bincount(which[once], signs, len(links)).astype(np.float64), declared, notes)
    last = np.zeros(len(links), np.int64)
    np.maximum.at(last, which, steps_of)
    # Within one step repeats add up, as in ingest, and smallest first so that row order cannot matter.
    counted = np.flatnonzero(steps_of == last[which])
    if graph.weighted and repeats.max(initial=0) > 2:
        counted = counted[np.argsort(weight[counted])]
    total = np.bincount(which[counted], weight[counted], len(links)).astype(np.float64)
    return Delta(names, *ends_of, total if graph.weighted else np.sign(total), declared, notes)
