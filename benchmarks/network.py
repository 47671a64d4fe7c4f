"""A solve on two workers whose hosts are joined by a slow link. It needs Linux, root and iproute2.

The hosts are two network namespaces, made and removed here. Each has one worker of one thread, and the first also
has the scheduler and the client.
"""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

from harness import arguments, hardware, header, headline_input, row, scratch

HOSTS = {f"distgssl-{os.getpid()}-{i}": f"10.213.0.{i}" for i in (1, 2)}
CLIENT = """
import json, sys, time, distgssl as dg, distributed
edges, labels, address, options = *sys.argv[1:4], json.loads(sys.argv[4])
graph = dg.ingest(edges, "store.zarr", overwrite=True)

def best(**where):
    def moved():
        return sum(int(open(f"/sys/class/net/link/statistics/{way}_bytes").read()) for way in ("rx", "tx"))

    def once():
        started, before = time.perf_counter(), moved()
        dg.classify(graph, labels, method="flow", **options)
        return time.perf_counter() - started, moved() - before

    with dg.connect(**where):
        return min(once() for _ in range(3))

with distributed.Client(address, set_as_default=False) as client:
    client.wait_for_workers(2)
print(json.dumps([*best(threads=2), *best(scheduler=address)]))
"""


def run(line):
    subprocess.run(line.split(), check=True)


@contextlib.contextmanager
def linked_hosts(rate):
    with contextlib.ExitStack() as stack:
        for host in HOSTS:
            run(f"ip netns add {host}")
            stack.callback(run, f"ip netns delete {host}")
        run("ip link add name link netns {} type veth peer name link netns {}".format(*HOSTS))
        for host, address in HOSTS.items():
            run(f"ip -n {host} address add {address}/24 dev link")
            run(f"ip -n {host} link set dev link up")
            run(f"ip -n {host} link set dev lo up")
            run(f"tc -n {host} qdisc add dev link root tbf rate {rate} burst 256kb latency 20ms")
        yield


def measure(source, edges, labels, options, folder):
    environment = {**os.environ, "PYTHONPATH": str(source), "DISTGSSL_SHARED_MEMORY": "0"}
    (first, here), where = next(iter(HOSTS.items())), {"env": environment, "cwd": folder}
    address = f"tcp://{here}:8786"

    def python(host, *rest):
        return ["ip", "netns", "exec", host, sys.executable, *map(str, rest)]

    worker = "worker", address, "--nthreads", 1, "--no-nanny", "--memory-limit", "8GB"
    with contextlib.ExitStack() as stack:
        for host, program in [(first, ["scheduler"]), *((host, worker) for host in HOSTS)]:
            listening = "--host", HOSTS[host], "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
            line = python(host, "-m", "dask", *program, *listening)
            stack.callback(stack.enter_context(subprocess.Popen(line, stderr=subprocess.DEVNULL, **where)).kill)
        line = python(first, "-c", CLIENT, edges, labels, address, json.dumps(options))
        return json.loads(subprocess.check_output(line, **where))


def main():
    args = arguments(__doc__, graph="hosts", rate="1gbit", earlier="")
    print(hardware())
    header("Code", "Tolerance", "Two threads, s", f"Two workers at {args.rate}, s", "GB across the link")
    runs = [("now", Path(__file__).resolve().parent.parent, options) for options in ({}, {"tol": 1e-7})]
    runs += [("earlier", Path(args.earlier).resolve(), {})] if args.earlier else []
    with scratch(args.scratch) as folder, linked_hosts(args.rate):
        for name, source, options in runs:
            threads, _, workers, moved = measure(source, *headline_input(args.graph, folder, None), options, folder)
            row(name, options.get("tol", "the default"), threads, workers, moved / 1e9)


if __name__ == "__main__":
    main()
