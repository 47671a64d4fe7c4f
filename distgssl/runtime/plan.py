"""Predicting a solve's memory, and deciding what stays in it.

Only the vector that products gather from must be in memory. After it come, while they fit, the solver's working
vectors, the other vectors and the blocks; the rest is mapped from scratch one partition at a time.
"""

from dataclasses import dataclass

import numpy as np

from distgssl.base.errors import ResourceError
from distgssl.base.sizes import MB, format_size
from distgssl.base.types import Report
from distgssl.runtime.needs import Needs
from distgssl.store.manifest import Generation

WIDTHS = (8, 4, 2, 1)
SLACK = 48 * MB
"""Freed memory that the allocator has not yet returned."""
EXCHANGE_BYTES = 16 * MB
"""The halo values that a rank sends in one round, to all its peers together."""


@dataclass(frozen=True)
class Host:
    """What one process offers."""

    budget: int
    overhead: int
    """The part of the budget that the interpreter and libraries take."""
    threads: int
    address: str = ""
    cap: str = ""
    """Why the budget is less than the user allowed."""

    @property
    def usable(self) -> int:
        """Bytes that a job may allocate."""
        return self.budget - self.overhead - SLACK

    def refuse(self, size: int, purpose: str) -> ResourceError:
        """Return the error for a job that needs `size` usable bytes."""
        need = format_size(-(-(size + self.overhead + SLACK) // (10 * MB)) * 10 * MB + 10 * MB)
        where = f" on the worker {self.address}" if self.address else ""
        budget = format_size(self.budget) + (f", which is {self.cap}" if self.cap else "")
        return ResourceError(f"{purpose} needs --memory {need}, and the budget{where} is {budget}")


@dataclass(frozen=True)
class Allotment:
    """One rank's partitions and its memory, in bytes."""

    host: Host
    parts: range
    nodes: int
    halo: int
    """A bound on the other ranks' nodes that its rows touch."""
    threads: int
    gather_row: int
    working: int
    """Temporaries, maps and exchange buffers."""
    hot: int
    cold: int
    blocks: int

    def required(self, halo: int | None = None) -> int:
        """Return what cannot go to disk: also the halo's numbers, here and on the ranks that send it."""
        halo = self.halo if halo is None else halo
        return self.working + (self.nodes + halo) * self.gather_row + 8 * halo

    def peak(self) -> int:
        """Return the most that it will add to its process."""
        return SLACK + self.required() + sum(map(min, (self.hot, self.cold, self.blocks), self.allowances()))

    def allowances(self, halo: int | None = None) -> tuple[int, int, int]:
        """Return the memory for hot vectors, cold vectors and blocks."""
        left = max(0, self.host.usable - self.required(halo))
        hot = min(left, self.hot)
        cold = min(left - hot, self.cold)
        # Whatever the estimates leave over is shared, since a method may ask for more of either.
        spare = max(0, left - hot - cold - self.blocks) // 2
        return hot, cold + spare, left - hot - cold - spare


@dataclass(frozen=True)
class Plan:
    """How a solve will run."""

    needs: Needs
    width: int
    allotments: list[Allotment]

    def describe(self) -> Report:
        """Return the plan for a report or a dry run. Sizes are bytes."""
        ranks = []
        for own in self.allotments:
            wanted = (own.hot, own.cold, own.blocks)
            kept = [min(want, allowed) for want, allowed in zip(wanted, own.allowances())]
            ranks.append(
                {
                    "partitions": len(own.parts),
                    "nodes": own.nodes,
                    "halo_at_most": own.halo,
                    "threads": own.threads,
                    "budget": own.host.budget,
                    "least_budget": own.host.overhead + SLACK + own.required(),
                    "peak_memory": own.host.overhead + own.peak(),
                    "vectors_on_disk": sum(wanted[:2]) - sum(kept[:2]),
                    "blocks_on_disk": wanted[2] - kept[2],
                    "scratch": sum(wanted) - sum(kept),
                    "traffic_per_iteration": own.halo * self.width * self.needs.traffic,
                }
            )
        return {"columns_per_batch": self.width, "batches": -(-self.needs.columns // self.width), "ranks": ranks}


def assign(graph: Generation, hosts: list[Host]) -> list[range]:
    """Give each of the first hosts consecutive partitions, in proportion to its threads."""
    cost = np.cumsum([sum(part.entries.values()) + 16 * part.rows for part in graph.partitions])
    power = np.cumsum([host.threads for host in hosts[: len(cost)]])
    cuts = [0]
    for rank, reach in enumerate(power[:-1] / power[-1] * cost[-1]):
        nearest = int(np.abs(cost - reach).argmin()) + 1
        cuts.append(min(max(nearest, cuts[-1] + 1), len(cost) - (len(power) - 1 - rank)))
    return [range(start, stop) for start, stop in zip(cuts, [*cuts[1:], len(cost)])]


def _allot(graph: Generation, parts: range, host: Host, needs: Needs, width: int) -> Allotment:
    own = graph.partitions[parts.start : parts.stop]
    nodes, entries = sum(part.rows - part.removed for part in own), sum(sum(part.entries.values()) for part in own)
    alone = len(own) == len(graph.partitions)
    halo = 0 if alone else min(graph.nodes - nodes, int(entries * (1 - graph.in_block)))
    entry = 12 if graph.weighted else 4
    rows, most = max(part.rows for part in own), max(sum(part.entries.values()) for part in own)
    # A thread holds a partition's blocks while it decodes or builds one, or some rows of several vectors.
    thread = max(
        most * (2 * entry + max(16, 3 * needs.per_entry - 4)) + rows * 64,
        most * entry + rows * max(needs.temporaries, 96 + 56 * width),
    )
    working = needs.constant + (0 if alone else 5 * EXCHANGE_BYTES + graph.nodes // 4)
    working += graph.nodes // 4 if any(part.removed for part in graph.partitions) else 0
    gather_row = max(needs.gathered, 8 * width)
    room = host.usable - working - (nodes + halo) * gather_row - 8 * halo
    threads = max(1, min(host.threads, len(own), room // thread if room < 2 * thread else max(2, room // (2 * thread))))
    stored = (entries * entry + 16 * nodes) * ((needs.orientations if graph.directed else 1) + needs.finds_pi) // 2
    return Allotment(
        host, parts, nodes, halo, threads, gather_row, working + threads * thread,
        hot=nodes * width * needs.hot,
        cold=nodes * (width * needs.cold + needs.per_node),
        blocks=stored + (entries * needs.per_entry + 16 * nodes if needs.per_entry else 0),
    )  # fmt: skip


def make_plan(graph: Generation, hosts: list[Host], needs: Needs, width: int | None = None) -> Plan:
    """Choose the widest batch whose working vectors fit, or `width` if a checkpoint has it and it can run."""
    ranges = assign(graph, hosts)

    def plan(width: int) -> Plan:
        return Plan(needs, width, [_allot(graph, parts, host, needs, width) for parts, host in zip(ranges, hosts)])

    def fits(plan: Plan, hot: bool) -> bool:
        return all(own.required() + hot * own.hot <= own.host.usable for own in plan.allotments)

    if width and fits(resumed := plan(width), False):
        return resumed
    plans = [plan(width) for width in WIDTHS if width < 2 * needs.columns]
    # Two columns cost the gathered vector no more than one, and halve the passes over the edges.
    narrow = [each for each in plans if each.width <= 2]
    for each, hot in [*((each, True) for each in plans if each.width > 1), *((each, False) for each in narrow)]:
        if fits(each, hot):
            return each
    worst = max(plans[-1].allotments, key=lambda own: own.required() - own.host.usable)
    raise worst.host.refuse(worst.required(), "this job")
