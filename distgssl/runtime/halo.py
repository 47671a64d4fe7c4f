"""The nodes whose values a rank holds for its links, and the exchange of those that other ranks own."""

import itertools

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels.numbering import Subset
from distgssl.runtime.comm import Combine, Comm


class Halo:
    """Gives *slots* to some nodes, in their global order: those that this rank needs, and its own that others need.

    Parameters
    ----------
    nodes
        Those that it needs. Its own that others need are added.
    bounds, cuts
        Where its partitions start and stop, and where the ranks do.
    """

    def __init__(self, nodes: Subset, bounds: Array, cuts: Array, comm: Comm) -> None:
        def offsets(cuts: Array) -> list[Array]:
            spans = zip(itertools.pairwise(nodes.below(cuts).tolist()), cuts.tolist())
            return [(nodes.members(*span) - first).astype(np.uint32) for span, first in spans]

        wanted = offsets(cuts) if comm.size > 1 else [np.empty(0, np.uint32)]
        wanted[comm.rank] = np.empty(0, np.uint32)
        asked = comm.swap(wanted)
        for rows in asked:
            nodes.add(rows + bounds[0])
        self.nodes, self.slots = nodes, len(nodes)
        self.first: list[int] = nodes.below(bounds).tolist()
        """Where each own partition's slots start."""
        self.rows = offsets(bounds)
        """Each own partition's rows that have a slot."""
        self.size = self.slots - (self.first[-1] - self.first[0])
        """How many of the slots are other ranks' nodes."""
        self._lent = [nodes.below(rows + bounds[0]).astype(np.uint32) for rows in asked]
        starts = nodes.below(cuts).tolist()
        self._borrowed = [np.arange(start, start + len(rows), dtype=np.uint32) for start, rows in zip(starts, wanted)]

    @property
    def nbytes(self) -> int:
        """Its memory."""
        return 2 * self.nodes.bitmap.nbytes + sum(each.nbytes for each in (*self.rows, *self._lent, *self._borrowed))

    def own(self, i: int) -> slice:
        """Return the slots of an own partition's `rows`."""
        return slice(self.first[i], self.first[i + 1])

    def copy_in(self, i: int, x: Array, values: Array) -> None:
        """Fill in the values of an own partition's nodes, from its piece of a vector."""
        values[self.own(i)] = x.take(self.rows[i], axis=0)

    def fetch(self, comm: Comm, values: Array) -> None:
        """Fill in the values of other ranks' nodes."""
        comm.move(values, self._lent, self._borrowed, None)

    def give_back(self, comm: Comm, values: Array, combine: Combine) -> None:
        """Combine the values of other ranks' nodes into their owners' own."""
        comm.move(values, self._borrowed, self._lent, combine)

    def clear(self, values: Array) -> None:
        """Reset the values of other ranks' nodes."""
        values[: self.first[0]] = values[self.first[-1] :] = 0
