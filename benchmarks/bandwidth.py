"""How near an iteration comes to the memory's bandwidth.

An iteration's time is the median over one run of `classify`.
"Streamed" counts every array that it reads or writes once. A link that leaves its partition also fetches a whole
cache line from wherever its other end is. "With lines" counts those too, where CG takes them in no order.
"""

import collections
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness import arguments, crawl, hardware, header, row, scratch, timed

import distgssl as dg
from distgssl.base.monitor import Monitor, active_monitor


def stream_rate():
    """Return the bytes a second that all cores together read and write in ``a += b``."""
    arrays = np.ones((os.cpu_count(), 2, 1 << 26))
    with ThreadPoolExecutor(len(arrays)) as pool:
        seconds = timed(lambda: list(pool.map(lambda pair: np.add(*pair, out=pair[0]), arrays)), 5)[0]
    return 1.5 * arrays.nbytes / seconds


class Clock(Monitor):
    """Notes when each stage reports an iteration."""

    def __init__(self):
        super().__init__()
        self.times = collections.defaultdict(list)

    def update(self, stage, *_):
        self.times[stage].append(time.perf_counter())


def main():
    args = arguments(__doc__, nodes=2_000_000)
    rate = stream_rate()
    print(f"{hardware()}; streams {rate / 1e9:.0f} GB/s")
    header("Graph", "Iteration", "ms", "Streamed, GB/s", "Of the bandwidth", "With lines, GB/s", "Of the bandwidth")
    with scratch(args.scratch) as folder:
        for name, shuffle in (("crawl", False), ("shuffled", True)):
            files = crawl(folder, name, args.nodes, shuffle=shuffle)
            graph = dg.ingest(files / "edges")
            n, m, leaving = graph.nodes, graph.edges, graph.edges * (1 - graph.info()["share_in_blocks"])
            token = active_monitor.set(clock := Clock())
            dg.classify(graph, files / "labels.tsv", method="flow")
            active_monitor.reset(token)
            sweep, cg = (np.median(np.diff(clock.times[stage])) for stage in ("stationary distribution", "classifying"))
            # A sweep has four bytes an entry and 48 a node. CG has eight bytes an entry, in each direction, and
            # touches rows of eight single-precision classes 13 times.
            for job, seconds, streamed, lines in (
                ("PageRank's sweep", sweep, 4 * m + 48 * n, 0),
                ("`classify`'s CG", cg, 16 * m + (24 + 13 * 32) * n, 2 * 64 * leaving * (not shuffle)),
            ):
                rates = [size / seconds for size in (streamed, streamed + lines)]
                cells = [cell for each in rates for cell in (each / 1e9, f"{each / rate:.0%}")]
                row(name, job, seconds * 1e3, *cells[:2], *(cells[2:] if lines else ["", ""]))


if __name__ == "__main__":
    main()
