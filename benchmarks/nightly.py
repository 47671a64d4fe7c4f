"""A night that changes 1% of the links against starting afresh, and a solve after many such nights."""

import shutil

import numpy as np
import pandas as pd
from harness import COMMAND, arguments, crawl, hardware, header, measured, row, scratch, timed

import distgssl as dg


def save(path, sources, targets):
    pd.DataFrame({"source": sources, "target": targets}).to_csv(path, sep="\t", index=False)


def main():
    args = arguments(__doc__, nodes=2_000_000, nights=30)
    print(hardware())
    with scratch(args.scratch) as folder:
        files, site, rng = crawl(folder, "crawl", args.nodes), folder / "site", np.random.default_rng(0)
        shutil.rmtree(site, ignore_errors=True)
        shutil.copytree(files / "edges", site / "inbox/0.full")
        (site / "job.toml").write_text(
            f'store = "s.zarr"\ninbox = "inbox"\nlabels = "{files / "labels.tsv"}"\noutput = "out"\n'
            'ready = "renamed"\nkeep = 2\n'
        )
        night = [*COMMAND, "reindex", site / "job.toml", "-q"]
        commands = [
            ["ingest", files / "edges", "-o", site / "fresh.zarr", "--overwrite"],
            ["classify", site / "fresh.zarr", files / "labels.tsv", "-o", site / "o.parquet"],
        ]
        afresh = min(sum(measured([*COMMAND, *command, "-q"])[0] for command in commands) for _ in range(2))
        first, fresh = measured(night)[0], dg.open_graph(site / "fresh.zarr")
        sources, targets = (fresh.node_ids().to_numpy(int)[ends] for ends in fresh.to_scipy().nonzero())
        order, half, nights, updates = rng.permutation(len(sources)), len(sources) // 200, [], []
        for number in range(1, args.nights + 1):
            # Half are removals. The rest are links near existing ones, one in a hundred of them to a new page.
            gone, near = order[(number - 1) * half : number * half], rng.integers(0, len(sources), half)
            new = np.where(
                rng.random(half) < 0.01,
                args.nodes + number * half + np.arange(half),
                targets[near] ^ rng.integers(1, 8, half),
            )
            paths = {kind: site / f"inbox/{number}.{kind}.tsv" for kind in ("add", "remove")}
            save(paths["remove"], sources[gone], targets[gone])
            save(paths["add"], sources[near], new)
            if number <= 3:
                nights.append(measured(night)[0])
            else:
                updates.append(timed(lambda: dg.update(site / "s.zarr", **paths))[0])
                dg.prune(site / "s.zarr", 1)
        header("Job", "Seconds", "Against afresh")
        for job, seconds in (
            ("`ingest`, then `classify`", afresh),
            ("the first `reindex`", first),
            ("a night's `reindex`", min(nights)),
        ):
            row(job, seconds, f"{seconds / afresh:.2f}")
        row("`update` alone, from Python", float(np.median(updates)), f"{np.median(updates) / afresh:.2f}")
        shutil.copytree(site / "s.zarr", site / "compact.zarr")
        dg.compact(site / "compact.zarr")
        worn, new = (
            min(
                measured([*COMMAND, "classify", site / name, files / "labels.tsv", "-o", site / "o.parquet", "-q"])[0]
                for _ in range(3)
            )
            for name in ("s.zarr", "compact.zarr")
        )
        row(
            f"`classify` after {args.nights} nights",
            worn,
            f"{worn / new:.2f} of {new:.3g} s on the same graph stored afresh",
        )
        shutil.rmtree(site)


if __name__ == "__main__":
    main()
