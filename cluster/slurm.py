"""Classify on SLURM, with workers from dask-jobqueue (`pip install dask-jobqueue cryptography`).

    python cluster/slurm.py /shared/crawl.zarr /shared/labels.tsv /shared/labels.parquet --jobs 8 --host login1

The store, the output and the current folder must be on a file system that the nodes share.
"""

import argparse

from dask_jobqueue import SLURMCluster

import distgssl as dg


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("store", "labels", "output"):
        parser.add_argument(name)
    parser.add_argument("--jobs", type=int, default=4)
    parser.add_argument("--cores", type=int, default=16)
    parser.add_argument("--memory", default="64GB")
    parser.add_argument("--walltime", default="04:00:00")
    parser.add_argument("--queue")
    parser.add_argument("--host", required=True, help="this machine's address on the nodes' network")
    args = parser.parse_args()

    with SLURMCluster(
        queue=args.queue,
        cores=args.cores,
        memory=args.memory,
        walltime=args.walltime,
        processes=1,  # threads share one copy of the halo
        security=True,  # mutual TLS, with certificates made for this run
        shared_temp_directory=".",
        scheduler_options={"host": args.host, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=[
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
            "--host",
            args.host if args.host == "127.0.0.1" else "$(hostname)",
        ],
    ) as cluster:
        cluster.scale(jobs=args.jobs)
        with dg.connect(cluster) as client:
            client.dask.wait_for_workers(args.jobs)  # a solve uses the workers that are there when it starts
            print(dg.classify(args.store, args.labels, output=args.output))


if __name__ == "__main__":
    main()
