"""A rank's blocks, loaded and renumbered, and kept between jobs while memory allows."""

import itertools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from distgssl.kernels.numbering import Subset
from distgssl.runtime.comm import Comm
from distgssl.runtime.memory import Account, BlockArrays, ScratchFile
from distgssl.store.snapshot import Snapshot


class Shard:
    """Some consecutive partitions of one generation.

    Columns are numbered locally, in the order of the global numbers: the halo below, the rank's own nodes, the
    halo above. So a row's entries are added in one order however many ranks there are, and each peer's halo
    values land in one slice.
    """

    def __init__(self, snapshot: Snapshot, ranges: list[range], rank: int) -> None:
        self.key = (snapshot.generation.fingerprint, tuple(ranges), rank)
        self.parts = ranges[rank]
        self.cuts = snapshot.bounds[[*(parts.start for parts in ranges), ranges[-1].stop]]
        self.start, self.stop = self.cuts[rank : rank + 2].tolist()
        self.account = Account(0)
        self.kept: dict[str, Any] = {}
        """Blocks and vectors that depend on the graph alone."""
        self.offset, self.extent = 0, self.stop - self.start
        """Where its own nodes start among its columns, and how many columns there are."""
        self.send: list[Any] = []
        self.receive: list[slice] = []
        self.born = ""
        """The job that loaded it, by which ranks know that their shards belong together."""

    def load(
        self, snapshot: Snapshot, side: str, scratch: str, each: Callable[..., Any], marks: Subset | None
    ) -> BlockArrays:
        """Read one orientation."""
        arrays, lock = BlockArrays(ScratchFile(scratch), len(self.parts)), threading.Lock()

        def read(i: int) -> None:
            block = snapshot.block(self.parts[i], side)
            if marks is not None:
                with lock:
                    marks.add(block.index)
            arrays.put(i, block, self.account)

        each(read)
        return arrays

    def connect(self, snapshot: Snapshot, comm: Comm, scratch: str, each: Callable[..., Any]) -> None:
        """Load both orientations, find the halo, and agree with the other ranks on who sends what."""
        columns = Subset(snapshot.nodes)
        for p in self.parts:
            columns.add(np.arange(*snapshot.bounds[p : p + 2]))
        for side in {snapshot.side("out"), snapshot.side("in")}:
            self.kept[side] = self.load(snapshot, side, scratch, each, columns)
        self.extent = len(columns)

        def renumber(i: int) -> None:
            for arrays in self.kept.values():
                index = arrays[i][1]
                columns.rank(index, index)

        each(renumber)
        cuts = np.empty_like(self.cuts)
        columns.rank(self.cuts, cuts)
        self.offset = int(cuts[comm.rank])
        self.receive = [
            slice(int(a), int(a if r == comm.rank else b)) for r, (a, b) in enumerate(itertools.pairwise(cuts))
        ]
        wanted = [
            (columns.members(part.start, part.stop) - low).astype(np.uint32)
            for part, low in zip(self.receive, self.cuts)
        ]
        self.send = [rows + np.uint32(self.offset) for rows in comm.swap(wanted)]

    @property
    def held(self) -> int:
        """Bytes in memory."""
        return self.account.used + sum(rows.nbytes for rows in self.send)
