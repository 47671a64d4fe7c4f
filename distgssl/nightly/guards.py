"""What holds a run back: too much change since the run published before."""

import math
from dataclasses import dataclass

from distgssl.base.options import Number, Options, option

MOST_REASONS = 10


@dataclass(frozen=True)
class Counts:
    """The size of a run."""

    nodes: int
    edges: int
    labels: dict[str, int]
    """Each class's given labels that are in the graph."""
    predicted: dict[str, int]


@dataclass(frozen=True)
class Guards(Options):
    """The ``[guards]`` table of a job file."""

    max_flipped: float = option(0.1, Number(0, 1, "[]"), "the share of labels that may change")
    max_shrink: float = option(0.2, Number(0, 1, "[]"), "the share of nodes or edges that may go")
    max_class_factor: float = option(2.0, Number(1, math.inf, "[]"), "how many times over a class may grow or shrink")

    def _leaps(self, before: float, after: float) -> bool:
        return max(before, after) / self.max_class_factor > min(before, after)

    def objections(self, last: Counts, new: Counts, flipped: float, stayed: int) -> list[str]:
        """Say what is wrong with a run, given the share of labels that flipped and the nodes that stayed."""
        reasons = []
        if flipped > self.max_flipped:
            reasons.append(f"{flipped:.1%} of the labels flipped, and max_flipped is {self.max_flipped:g}")
        for what, before, after in (("nodes that stay", last.nodes, stayed), ("edges", last.edges, new.edges)):
            if after < (1 - self.max_shrink) * before:
                reasons.append(f"the {what} fell from {before:,} to {after:,}, and max_shrink is {self.max_shrink:g}")
        for kind in sorted(last.labels.keys() | new.labels.keys()):
            given = last.labels.get(kind, 0), new.labels.get(kind, 0)
            found = last.predicted.get(kind, 0), new.predicted.get(kind, 0)
            # A class that grows with the whole graph, or stays as it is while the graph grows, is in order.
            moved = self._leaps(*found) and self._leaps(found[0] / last.nodes, found[1] / new.nodes)
            for what, (before, after), wrong in (
                ("labels", given, self._leaps(*given)),
                ("predicted nodes", found, moved),
            ):
                if wrong:
                    reasons.append(
                        f"the {what} of {kind!r} went from {before:,} to {after:,}, and max_class_factor is "
                        f"{self.max_class_factor:g}"
                    )
        more = [f"and {len(reasons) - MOST_REASONS:,} more"] if len(reasons) > MOST_REASONS else []
        return reasons[:MOST_REASONS] + more
