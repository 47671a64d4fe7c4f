"""Predicting a solve's memory, and deciding what stays in it.

Only the values at the halo's slots must be in memory. After them come, while they fit, the solver's working vectors and
the other vectors, whose rest is mapped from scratch one partition at a time, and then the links, whose rest is streamed
from the store.
"""

from dataclasses import dataclass, replace

import numpy as np

from distgssl.base.errors import ResourceError
from distgssl.base.sizes import MB, format_size
from distgssl.base.types import Report
from distgssl.runtime.needs import Needs
from distgssl.store.layout import NODE_COST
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
    """A bound on the other ranks' nodes that its links touch."""
    slots: int
    """Those, and its own nodes that other partitions' links touch."""
    threads: int
    slot_bytes: int
    gathered: int
    """What the shared memory holds for each slot, and otherwise for each node."""
    whole_rows: bool
    working: int
    """Temporaries, maps and exchange buffers."""
    hot: int
    cold: int
    blocks: int
    compressed: int
    """The links, as the store has them."""
    copied: int
    """The blocks that cannot be streamed from the store: whole rows, and links converted from format 1."""

    def shared(self) -> int:
        """Return the memory that passes over the links use in turn: for products, sweeps, components or whole rows."""
        return max(self.slots * max(32, self.slot_bytes), self.slots * 24 + (self.nodes + self.halo) * self.gathered)

    def required(self) -> int:
        """Return what cannot go to disk: also the slots' numbers and scales, and what crosses between ranks."""
        return self.working + self.shared() + 20 * self.slots + (8 * self.nodes + 24 * self.halo if self.halo else 0)

    def peak(self) -> int:
        """Return the most that it will add to its process."""
        return SLACK + self.required() + sum(map(min, (self.hot, self.cold, self.blocks), self.allowances()))

    def packed(self) -> int:
        """Return the memory for compressed links, which come first where the decoded ones cannot all stay."""
        allowance = self.allowances()[2]
        return min(allowance, self.compressed) if allowance < 3 * self.compressed else 0

    def allowances(self) -> tuple[int, int, int]:
        """Return the memory for hot vectors, cold vectors and blocks."""
        left = max(0, self.host.usable - self.required())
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
                    "scratch": sum(wanted[:2]) - sum(kept[:2]) + min(own.copied, wanted[2] - kept[2]),
                    "traffic_per_iteration": own.halo * self.width * self.needs.traffic,
                }
            )
        return {"columns_per_batch": self.width, "batches": -(-self.needs.columns // self.width), "ranks": ranks}


def assign(graph: Generation, hosts: list[Host]) -> list[range]:
    """Give each of the first hosts consecutive partitions, in proportion to its threads."""
    cost = np.cumsum([2 * part.links + NODE_COST * part.rows for part in graph.partitions])
    power = np.cumsum([host.threads for host in hosts[: len(cost)]])
    cuts = [0]
    for rank, reach in enumerate(power[:-1] / power[-1] * cost[-1]):
        nearest = int(np.abs(cost - reach).argmin()) + 1
        cuts.append(min(max(nearest, cuts[-1] + 1), len(cost) - (len(power) - 1 - rank)))
    return [range(start, stop) for start, stop in zip(cuts, [*cuts[1:], len(cost)])]


def _allot(graph: Generation, parts: range, host: Host, needs: Needs, width: int) -> Allotment:
    own = graph.partitions[parts.start : parts.stop]
    nodes, links = sum(part.rows - part.removed for part in own), sum(part.links for part in own)
    shared, everywhere = sum(part.shared for part in own), sum(part.shared for part in graph.partitions)
    alone, whole_rows = len(own) == len(graph.partitions), needs.gathered > 0
    halo = graph.nodes - nodes if whole_rows else min(everywhere - shared, int(links * (1 - graph.in_block)))
    link = 16 if graph.weighted else 8
    rows, most = max(part.rows for part in own), max(part.links for part in own)
    # A thread holds a partition's links in several forms while it decodes them, and some rows of several vectors.
    thread = most * (4 * link + 24 * whole_rows) + rows * max(needs.temporaries, 96 + 56 * width)
    working = needs.constant + graph.nodes // 4 + (0 if alone else 5 * EXCHANGE_BYTES)
    working += graph.nodes // 4 if any(part.removed for part in graph.partitions) else 0
    working += graph.nodes if graph.format_version == 1 else 0
    solved = shared if needs.eliminates and graph.has_many_leaves(everywhere) else nodes
    allotment = Allotment(
        host, parts, nodes, halo, shared + halo, 1, max(16, needs.lane * width),
        max(needs.gathered, 4 if graph.nodes <= 1 << 32 else 8), whole_rows, working,
        hot=solved * width * needs.hot,
        cold=nodes * (width * needs.cold + needs.per_node),
        blocks=links * (link * (1 + graph.directed + needs.finds_pi) + needs.per_link) + 48 * nodes,
        compressed=links * (link - 5),
        copied=links * (2 * (link - 4) * whole_rows + link * (graph.format_version == 1)),
    )  # fmt: skip
    room = host.usable - allotment.required()
    threads = max(1, min(host.threads, len(own), room // thread if room < 2 * thread else max(2, room // (2 * thread))))
    return replace(allotment, threads=threads, working=working + threads * thread)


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
    # Two columns cost the slots little more than one, and halve the passes over the links.
    narrow = [each for each in plans if each.width <= 2]
    for each, hot in [*((each, True) for each in plans if each.width > 1), *((each, False) for each in narrow)]:
        if fits(each, hot):
            return each
    worst = max(plans[-1].allotments, key=lambda own: own.required() - own.host.usable)
    raise worst.host.refuse(worst.required(), "this job")
