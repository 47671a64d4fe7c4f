import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings

import distgssl as dg
from distgssl.cli.main import main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit, Phase.generate],  # examples are seeds, which shrinking makes no simpler
)
settings.load_profile("seeded")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "distgssl"]


@pytest.fixture(scope="session")
def data():
    """The folder of public graphs, which is not part of the repository."""
    folder = Path(os.environ.get("DISTGSSL_DATA", ROOT.parent / "shared/data"))
    if not folder.is_dir():
        pytest.skip("set DISTGSSL_DATA to the folder of public data")
    return folder


@pytest.fixture
def labelled(request, tmp_path):
    """A folder with edges and every node's class: a public graph, or a generated twin of one.

    In `citations` most links stay inside a class, and in `roles` most go on to the next class. Both have uneven
    classes and degrees, and a tenth of their nodes behave as if of another class.
    """
    if request.param not in ("citations", "roles"):
        return request.getfixturevalue("data") / request.param
    rng, n, shares = np.random.default_rng(0), 3000, [0.35, 0.25, 0.2, 0.1, 0.1]
    behaviour, popularity = rng.choice(5, n, p=shares), 1 + rng.pareto(2, n)
    sources = np.repeat(np.arange(n), rng.geometric(0.25, n))
    aimed = (behaviour[sources] + (request.param == "roles")) % 5
    aimed = np.where(rng.random(len(sources)) < 0.8, aimed, rng.choice(5, len(sources), p=shares))
    targets = np.empty_like(sources)
    for kind in range(5):
        chances = popularity * (behaviour == kind)
        targets[aimed == kind] = rng.choice(n, np.count_nonzero(aimed == kind), p=chances / chances.sum())
    classes = np.where(rng.random(n) < 0.9, behaviour, rng.choice(5, n, p=shares))
    np.savetxt(tmp_path / "edges.tsv", np.c_[sources, targets], "%d\t%d")
    np.savetxt(tmp_path / "labels.tsv", np.c_[range(n), classes], "%d\tclass%d")
    return tmp_path


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def cli(capfd):
    """Run a command line in this process. Returns its exit code, standard output and standard error."""

    def cli(*arguments):
        capfd.readouterr()
        code = main([str(argument) for argument in arguments])
        return (code, *capfd.readouterr())

    return cli


def command(*arguments, **options):
    """Run a command line in a process of its own."""
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


@pytest.fixture(scope="session")
def crawl(tmp_path_factory):
    """A folder with a generated crawl of 30,000 pages, and its store in six partitions."""
    folder = tmp_path_factory.mktemp("crawl") / "crawl"
    dg.generate(folder, 30_000, degree=8, classes=3, labelled=0.003)
    dg.ingest(folder / "edges", folder / "store.zarr", partitions=6)
    return folder


@pytest.fixture(scope="session")
def s3_options(tmp_path_factory):
    from tests.clusters import object_store

    with object_store(tmp_path_factory.mktemp("s3")) as options:
        yield options


@pytest.fixture
def bucket(s3_options):
    """An empty bucket, as a location."""
    location = dg.Location(f"s3://test-{os.urandom(6).hex()}", **s3_options)
    location.fs.call_s3("create_bucket", Bucket=location.path)
    return location


@pytest.fixture(scope="session")
def chain(tmp_path_factory):
    """A folder with a store of one long path and its labels. With α near one, a solve on it takes long."""
    folder = tmp_path_factory.mktemp("chain")
    dg.ingest([(i, i + 1) for i in range(120_000)], folder / "store.zarr", partitions=6)
    (folder / "labels.tsv").write_text("".join(f"{i * 7001}\tclass{i % 3}\n" for i in range(17)))
    return folder


@pytest.fixture
def impatient(monkeypatch):
    """Retry failed requests without waiting."""
    monkeypatch.setattr("distgssl.base.failures.RETRY_SECONDS", (0, 0, 0))
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)


@pytest.fixture
def gate(bucket, impatient):
    """A server whose `bucket` is reached through it, and fails the requests that its `refuse` picks."""
    from tests.servers import Gate, serving

    with serving(Gate, behind=bucket.options["endpoint_url"], refuse=lambda request: None) as server:
        once = {"retries": {"total_max_attempts": 1}}
        server.bucket = dg.Location(bucket.url, **{**bucket.options, "endpoint_url": server.url}, config_kwargs=once)
        yield server
