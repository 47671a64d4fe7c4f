"""Labels and seeds that are Python objects, as tables."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from distgssl.base.errors import InputError
from distgssl.formats.frames import Frame, has_own_index
from distgssl.formats.ids import Originals, is_missing, library, plain

Align = Callable[[int], pa.Array | None]
"""Gives the nodes that the entries of an array of some length stand for, if it can have one for each."""


def _by_node(nodes: Any, values: list[Any], bare: bool, weighs: bool) -> Frame:
    """Make a table of classes or, for seeds, of weights if that is what numbers mean or if they are fractions."""
    frame = Frame(pa.table({"node": nodes})) if isinstance(nodes, pa.Array) else Frame.of_lists({"node": list(nodes)})
    present = [plain(value) for value in values if not is_missing(value)]
    numbers = all(isinstance(value, Real) for value in present)
    if bare and numbers and (weighs or any(isinstance(value, float | bool) for value in present)):
        weights = np.array([0 if is_missing(value) else value for value in values], np.float64)
        return Frame(frame.table.append_column("weight", pa.array(weights)), frame.originals)
    if any(isinstance(value, Mapping) for value in present):
        raise InputError("each node needs one class, and not a mapping; for NetworkX pass G.nodes(data='name')")
    classes = Originals()
    values = [sorted(value, key=str) if isinstance(value, set | frozenset) else value for value in values]
    return Frame(frame.table.append_column("label", classes.encode(values)), {**frame.originals, 1: classes})


def _series(series: Any, bare: bool, weighs: bool) -> Frame:
    unnamed = series.index.dtype.kind == "i" and series.index.name is None
    if bare and unnamed and series.is_unique and series.dtype.kind not in "fb":
        raise InputError(
            "is this Series a list of seeds, or their classes by node? Pass list(series) or series.to_dict()"
        )
    frame = _by_node(series.index.tolist(), series.tolist(), bare, weighs)
    if series.dtype.name == "category" and 1 in frame.originals:
        frame.originals[1].dtype = series.dtype
    return frame


def _is_mask(values: list[Any]) -> bool:
    """Say whether a list with an entry for each node marks or weighs seeds, and does not name them."""
    numbers = all(isinstance(value, Real | np.bool_) for value in values)
    return numbers and (len(set(values)) < len(values) or any(isinstance(plain(v), bool | float) for v in values))


def one_class_a_row(labels: Any) -> Any:
    """Turn a mapping or Series whose values are collections of classes into pairs."""
    if not (isinstance(labels, Mapping) or type(labels).__name__ == "Series") or not hasattr(labels, "items"):
        return labels
    lists = (
        (node, value if isinstance(value, list | set | frozenset | tuple) else [value])
        for node, value in labels.items()
    )
    return [(node, kind) for node, kinds in lists for kind in kinds]


def label_frame(labels: Any, bare: bool, weighs: bool, align: Align) -> tuple[Frame, bool]:
    """Return labels or, if `bare`, seeds as a table. Also says whether they came with an entry for each node."""
    labels = labels.compute() if hasattr(labels, "compute") else labels
    origin, kind = library(labels), type(labels).__name__
    if "pandas" in origin and kind == "Series":
        return _series(labels, bare, weighs), False
    if origin & {"pandas", "polars", "pyarrow"} and hasattr(type(labels), "columns"):
        if "pandas" in origin and labels.shape[1] == 1 and not bare:
            return _series(labels.iloc[:, 0], bare, weighs), False
        # Integers without a name are what filtering leaves, and no column.
        indexed = has_own_index(labels) and (labels.index.name is not None or labels.index.dtype.kind != "i")
        return Frame.of(labels, indexed), False
    if isinstance(labels, Mapping) and kind != "NodeView":
        return _by_node(labels.keys(), list(labels.values()), bare, weighs), False
    if not isinstance(labels, Iterable):
        raise InputError(f"cannot read labels from {kind}; pass a file, mapping, Series, table or array")
    values = next(
        (getattr(labels, name)() for name in ("tolist", "to_pylist", "to_list") if hasattr(labels, name)), None
    )
    values = list(labels) if values is None else values
    if (not bare or kind == "NodeDataView") and all(isinstance(v, tuple | list) and len(v) == 2 for v in values):
        return _by_node([node for node, _ in values], [value for _, value in values], bare, weighs), False
    if bare and not _is_mask(values):
        return Frame.of_lists({"node": values}), False
    nodes = None if isinstance(labels, set | frozenset) else align(len(values))
    if nodes is None and bare and not any(isinstance(value, bool | np.bool_) for value in values):
        return Frame.of_lists({"node": values}), False
    if nodes is None:
        raise InputError(
            f"an array of {'seeds' if bare else 'labels'} needs an entry for each node, and this has {len(values):,}; "
            "mark unlabelled nodes with None or NaN, or pass a mapping from nodes"
        )
    frame = _by_node(nodes, values, bare, True)
    if getattr(getattr(labels, "dtype", None), "name", "") == "category":
        frame.originals[1].dtype = labels.dtype  # type: ignore[attr-defined]
    return frame, True
