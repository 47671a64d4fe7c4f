"""This code against an earlier release, in two processes that take turns, each with a store of its own."""

import os
import subprocess
import sys
from pathlib import Path

from harness import GRAPHS, arguments, hardware, header, headline_input, row, scratch

SERVER = """
import sys, time, warnings
import distgssl as dg
warnings.simplefilter("ignore")
for line in sys.stdin:
    started = time.perf_counter()
    exec(line)
    print(time.perf_counter() - started, flush=True)
"""
CLASSIFY = "dg.classify(graph, labels, method={})"
JOBS = {
    "ingest": "graph = dg.ingest(edges, store, overwrite=True)",
    "pagerank": "dg.pagerank(graph)",
    "flow": CLASSIFY.format("'flow'"),
    "flow to 1e-7": CLASSIFY.format("'flow', tol=1e-7"),
    "the default": "dg.classify(graph, labels)",
}
OTHERS = {
    **{name: CLASSIFY.format(repr(name)) for name in ("directed", "degree", "undirected", "hub", "second-order")},
    "p-laplacian": CLASSIFY.format("'p-laplacian'"),
    **{f"lgamma {gamma}": CLASSIFY.format(f"'lgamma', gamma={gamma}, mu=0.01") for gamma in (0.5, 1, 1.5, 2)},
    "sweep": "dg.sweep(graph, labels, gamma=1, mu=0.01)",
    "cluster": "dg.cluster(graph, 7, method='directed', tol=1e-3)",
    "evaluate": "dg.evaluate(graph, labels, method='flow', repeats=3)",
    "update": "dg.update(store, add=[(i, 7 * i % 997) for i in range(1000)])",
}


class Release:
    """A process that has imported the package from a folder."""

    def __init__(self, folder, home):
        environment = {**os.environ, "PYTHONPATH": str(folder)}
        self.process = subprocess.Popen(
            [sys.executable, "-c", SERVER], -1, None, subprocess.PIPE, subprocess.PIPE, cwd=home, env=environment
        )

    def seconds(self, code):
        self.process.stdin.write(f"{code}\n".encode())
        self.process.stdin.flush()
        return float(self.process.stdout.readline())


def compare(name, edges, labels, jobs, args, folder):
    releases = [Release(source, folder) for source in (args.earlier.resolve(), Path(__file__).resolve().parent.parent)]
    for i, release in enumerate(releases):
        release.seconds(f"edges, labels, store = {str(edges)!r}, {str(labels)!r}, 'store-{i}.zarr'; {JOBS['ingest']}")
    for job, code in jobs.items():
        rounds = []
        while len(rounds) < 2 or (len(rounds) < 30 and sum(map(sum, rounds)) < args.seconds):
            rounds.append([release.seconds(code) for release in releases])
        before, now = map(min, zip(*rounds))
        row(name, job, before, now, f"{before / now:.2f}x")
    for release in releases:
        release.process.communicate()


def main():
    args = arguments(__doc__, data="optional", earlier=Path(), graphs=",".join(GRAPHS), jobs="", seconds=15.0)
    print(hardware())
    header("Graph", "Job", "Earlier, s", "Now, s", "Ratio")
    with scratch(args.scratch) as folder:
        for name in args.graphs.split(","):
            jobs = JOBS | OTHERS if name in ("small", "medium", "large") or args.jobs else JOBS
            jobs = {job: jobs[job] for job in args.jobs.split(",")} if args.jobs else jobs
            if files := headline_input(name, folder, args.data):
                compare(name, *files, jobs, args, folder)


if __name__ == "__main__":
    main()
