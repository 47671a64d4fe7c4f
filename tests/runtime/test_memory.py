"""Measured peaks against the budget."""

import gzip
import json
import re
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import distgssl as dg
from distgssl.base.sizes import parse_size
from tests.conftest import COMMAND, command

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("memory")]
WATCHER = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(-1).ru_maxrss)"
)


def peak(*arguments, program=COMMAND):
    """The most that any process of a command held. It runs under a fresh parent, whose peak a child inherits."""
    done = subprocess.run(
        [sys.executable, "-S", "-c", WATCHER, *program, *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return int(done.stdout.split()[-1]) * (1 if sys.platform == "darwin" else 1024)


@pytest.fixture(scope="module")
def big(tmp_path_factory):
    """A crawl whose text is 1 GB, and whose solve would hold 2.4 GB."""
    folder = tmp_path_factory.mktemp("big") / "crawl"
    dg.generate(folder, 4_000_000)
    assert peak("ingest", folder / "edges", "-o", folder / "s.zarr", "--memory", "550MB") < 550e6
    yield folder
    dg.Location(folder).remove()


def test_a_solve_several_times_the_budget_gives_the_same_labels(big):
    arguments = ["classify", big / "s.zarr", big / "labels.tsv", "--tol", 1e-4]
    assert peak(*arguments, "--memory", "700MB", "-o", big / "tight.tsv") < 700e6
    assert peak(*arguments, "-o", big / "roomy.tsv") > 2.5 * 700e6
    assert (big / "tight.tsv").read_bytes() == (big / "roomy.tsv").read_bytes()


@pytest.mark.parametrize(
    "job",
    [
        "pagerank",
        "classify --scores --tol 0.1",
        "classify --method lgamma --mu 100 --tol 0.5",
        "classify --method auto --tol 0.5 --ignore-class class0 --ignore-class class1 "
        "--ignore-class class2 --ignore-class class3 --ignore-class class4 --ignore-class class5",
        "sweep --class class0 --mu 100 --tol 0.5",
        "cluster -k 2 --tol 0.2",
    ],
)
def test_the_size_that_a_refusal_names_is_enough(big, job):
    name, *flags = job.split()
    arguments = [
        name,
        big / "s.zarr",
        *([big / "labels.tsv"] if name in ("classify", "sweep") else []),
        *flags,
        "-o",
        big / "o.parquet",
    ]
    refused = command(*arguments, "--memory", "460MB")
    assert refused.returncode == 2
    need = re.search(r"needs --memory (\S+),", refused.stderr)[1]
    assert peak(*arguments, "--memory", need) < parse_size(need) < 1e9


def test_from_python_the_budget_covers_what_the_job_adds(big):
    script = (
        "import sys, numpy, distgssl as dg; held = numpy.ones(10**8); dg.pagerank(sys.argv[1], "
        "memory=sys.argv[2]) if sys.argv[2] else 0"
    )
    before, after = (peak(big / "s.zarr", memory, program=[sys.executable, "-c", script]) for memory in ("", "600MB"))
    assert after - before < 600e6


def test_workers_hold_less_as_more_join(big):
    arguments = [
        "classify",
        big / "s.zarr",
        big / "labels.tsv",
        "--tol",
        1e-2,
        "--threads",
        1,
        "-o",
        big / "o.parquet",
        "--report",
        big / "r.json",
    ]
    peaks = []
    for workers in (1, 2, 4):
        peaks.append(peak(*arguments, "--workers", workers, "--memory", "4GB"))
        assert peaks[-1] < max(
            rank["peak_memory"] for rank in json.loads((big / "r.json").read_text())["run"]["plan"]["ranks"]
        )
    assert peaks[0] > 1.3 * peaks[1] > 1.3**2 * peaks[2] * 0.9
    assert peak(*arguments, "--workers", 2, "--memory", "850MB") < 850e6


def test_names_whose_dictionary_does_not_fit_in_one_huge_gzip(tmp_path):
    rng, prefix = np.random.default_rng(0), "https://www.example.org/" + "a-long-path/" * 10
    with gzip.open(tmp_path / "e.tsv.gz", "wt", compresslevel=1) as file:
        for _ in range(30):
            file.write("".join(f"{prefix}{u}\t{prefix}{v}\n" for u, v in rng.integers(0, 10**9, (100_000, 2)).tolist()))
    assert peak("ingest", tmp_path / "e.tsv.gz", "-o", tmp_path / "s.zarr", "--memory", "550MB") < 550e6
    assert dg.open_graph(tmp_path / "s.zarr").info()["bytes_in_memory"] > 9e8
    assert peak("pagerank", tmp_path / "s.zarr", "-o", tmp_path / "o.tsv", "--memory", "650MB") < 650e6
    dg.Location(tmp_path).remove()


def test_one_giant_hub(tmp_path):
    n, options = 19_000_000, pyarrow.csv.WriteOptions(include_header=False)
    pyarrow.csv.write_csv(pa.table({"a": np.arange(1, n + 1), "b": np.zeros(n, int)}), tmp_path / "e.csv", options)
    arguments = ["ingest", tmp_path / "e.csv", "-o", tmp_path / "s.zarr"]
    assert peak(*arguments, "--memory", "500MB") < 500e6  # its leaves keep its links
    assert peak("pagerank", tmp_path / "s.zarr", "--top", 1, "-o", tmp_path / "o.tsv", "--memory", "1.5GB") < 1.5e9
    assert float((tmp_path / "o.tsv").read_text().split()[-1]) == pytest.approx((0.85 * n + 1) / (1.85 * n + 1))
    dg.Location(tmp_path).remove()
