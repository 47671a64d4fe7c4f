"""The migration from store format 1, which kept each edge twice: in its source's row of W, and its target's of Wᵀ.

Its partitions are converted as they are read, so a store need not be writable. An update stores the converted ones.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels.links import is_row, keys_of
from distgssl.kernels.shuffle import sort_keys
from distgssl.store.layout import OUT_LINK, levels_of
from distgssl.store.links import Links
from distgssl.store.manifest import Partition

COLUMN_BITS = 40


def _sides(part: Partition) -> list[str]:
    return [side for side in ("out", "in") if f"{side}.degree" in part.arrays]


def levels(part: Partition, read: Callable[[str], Array]) -> Array:
    """Return the levels of a partition's nodes."""
    out = read("out.degree").astype(np.int64)
    return levels_of(out if len(_sides(part)) == 1 else OUT_LINK * out + read("in.degree"))


def _entries(part: Partition, read: Callable[[str], Array], side: str) -> tuple[Array, Array, Any]:
    """Return the rows, columns and weights of one side, with its patch applied."""
    rows, columns = np.repeat(np.arange(part.rows), read(f"{side}.degree")), read(f"{side}.index").astype(np.int64)
    weights = read(f"{side}.weight") if f"{side}.weight" in part.arrays else None
    if f"{side}.patch" in part.arrays:
        entries = Links((rows << COLUMN_BITS | columns).view(np.uint64), weights)
        keys, weights = entries.patched(read(f"{side}.patch"), read(f"{side}.patch_weight"))
        rows, columns = (each.view(np.int64) for each in np.divmod(keys, np.uint64(1 << COLUMN_BITS)))
    return rows, columns, weights


def links(part: Partition, read: Callable[[str], Array], first: int, all_levels: Array) -> Links:
    """Return the links that a partition keeps."""
    found = []
    for side in _sides(part):
        rows, columns, weights = _entries(part, read, side)
        u, together = rows + first, (columns >= first) & (columns < first + part.rows)
        keep = is_row(u, columns, all_levels[u], all_levels[columns], together) & ((u != columns) | (side == "out"))
        found.append(Links(keys_of(rows, columns, side == "in"), weights).where(keep))
    keys, weights = zip(*found)
    return Links(*sort_keys(np.concatenate(keys), None if weights[0] is None else np.concatenate(weights)))
