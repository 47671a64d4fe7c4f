"""Streaming against loaded, and the planner against measured peaks."""

import json
import time

import numpy as np
import scipy.sparse as sp
from harness import COMMAND, GRAPHS, arguments, crawl, hardware, header, measured, row, scratch

import distgssl as dg
from distgssl.base.monitor import Monitor, active_monitor


def classify(files, *flags):
    store = files.parent / "hosts.zarr"
    if not store.exists():
        dg.ingest(files / "edges", store)
    report = files.parent / "report.json"
    seconds, peak = measured(
        [
            *COMMAND,
            "classify",
            "--method=flow",
            store,
            files / "labels.tsv",
            "-o",
            files.parent / "o.parquet",
            "--report",
            report,
            "-q",
            *flags,
        ]
    )
    return seconds, peak, json.loads(report.read_text())


def streaming(args, folder):
    header("Budget", "Seconds", "Peak, GB", "Planned, GB", "Streamed, GB", "Vectors on disk, GB")
    for memory in ("8GB", "8GB", "1.5GB", "1GB", "700MB"):
        seconds, peak, report = classify(crawl(folder, "hosts", **GRAPHS["hosts"]), "--memory", memory)
        (plan,) = report["run"]["plan"]["ranks"]
        row(
            memory,
            seconds,
            peak / 1e9,
            *(plan[name] / 1e9 for name in ("peak_memory", "blocks_on_disk", "vectors_on_disk")),
        )


def workers(args, folder):
    header("Workers", "Largest peak, GB", "Planned, GB", "Nodes and halo, of all", "Most sent, MB")
    for count in (1, 2, 4, 16):
        _, peak, report = classify(
            crawl(folder, "hosts", **GRAPHS["hosts"]),
            "--workers",
            count,
            "--threads",
            1,
            "--memory",
            f"{min(4000, 16000 // count)}MB",
        )
        run, ranks = report["run"], report["run"]["plan"]["ranks"]
        held = max(rank["nodes"] + halo for rank, halo in zip(ranks, run["halo"])) / report["graph"]["nodes"]
        row(count, peak / 1e9, max(rank["peak_memory"] for rank in ranks) / 1e9, held, max(run["bytes_sent"]) / 1e6)


def steadiness(args, folder):
    graph, seen = dg.ingest(sp.eye_array(1_000_000, k=1)), []  # a path, on which a solve takes long
    with dg.connect(workers=2) as client:
        scheduler = client.dask.cluster.scheduler

        def listen(progress):
            if progress.stage == "classifying":
                seen.append((int(progress.detail.split()[1].rstrip(",")), time.perf_counter(), len(scheduler.tasks)))

        active_monitor.set(Monitor(listen))
        try:
            dg.classify(graph, {10_000: 0, 900_000: 1}, alpha=1 - 1e-9, preconditioner="jacobi", max_iter=520)
        except dg.ConvergenceError:
            active_monitor.set(None)
    iterations, times, tasks = np.array(seen).T
    header("Iterations", "ms each", "Scheduler's tasks")
    for start in range(20, 500, 100):
        here = (iterations >= start) & (iterations < start + 100)
        row(f"{start} to {start + 99}", 1e3 * np.polyfit(iterations[here], times[here], 1)[0], int(tasks[here].max()))


def projections(args, folder):
    """Ask the planner about clusters that were not run: on Common Crawl's hosts, and on a page graph."""

    from distgssl.methods.catalog import Flow
    from distgssl.methods.classify import needs_of
    from distgssl.methods.decision import Rule
    from distgssl.methods.seeds import Seeds
    from distgssl.runtime.plan import Host, make_plan
    from distgssl.store.manifest import Generation, Partition

    needs = needs_of(Flow(settles=True), Seeds.of(np.arange(10**5), np.arange(10**5) % 8, 8), Rule())
    header(
        "Edges",
        "Nodes",
        "In blocks",
        "Workers",
        "Budget, GB",
        "Least, GB",
        "Columns",
        "Scratch, GB",
        "Sent in an iteration, GB",
    )
    for edges, nodes, inside, shared, shapes in (
        (6.3e9, 247e6, 0.1, 0.35, ((1, 16), (1, 128), (16, 32))),
        (128e9, 3.5e9, 0.9, 0.3, ((64, 64), (256, 32))),
    ):
        count = int((2 * edges + 16 * nodes) / 2**22)
        part = Partition(
            rows := int(nodes / count), {"link": None}, links=int(edges / count), shared=int(shared * rows)
        )
        for ranks, budget in shapes:
            plan = make_plan(
                Generation("text", True, False, [part] * count, in_block=inside),
                [Host(budget * 10**9, 38 * 10**7, 8)] * ranks,
                needs,
            ).describe()
            least, disk, sent = (
                plan["ranks"][0][name] / 1e9 for name in ("least_budget", "scratch", "traffic_per_iteration")
            )
            row(
                f"{edges / 1e9:g}B",
                f"{nodes / 1e6:,.0f}M",
                f"{inside:.0%}",
                ranks,
                budget,
                least,
                plan["columns_per_batch"],
                disk,
                sent,
            )


def main():
    parts = {part.__name__: part for part in (streaming, workers, steadiness, projections)}
    args = arguments(__doc__, only=",".join(parts))
    print(hardware())
    with scratch(args.scratch) as folder:
        for name in args.only.split(","):
            parts[name](args, folder)


if __name__ == "__main__":
    main()
