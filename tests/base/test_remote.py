"""Every reader and writer on remote storage, with files large enough to be split, and each way to fail."""

import gzip
import io
import itertools
import json
import os
import traceback

import fsspec
import numpy as np
import pandas as pd
import pytest
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.memory import MemoryFileSystem

import distgssl as dg
from distgssl.base.failures import without_secrets
from distgssl.formats.files import expand
from tests import oracles
from tests.servers import Web, serving

pytestmark = pytest.mark.xdist_group("s3")
RING = [(i, (i + 1) % 50) for i in range(50)]
TOKEN = "?token=hush"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A folder with one graph of over 4 MiB in each format."""
    folder, n = tmp_path_factory.mktemp("files"), 200_000
    edges = pd.DataFrame({"source": np.arange(2 * n) // 2 + 1, "target": np.arange(2 * n) * 7919 % n + 1})
    text = edges.to_csv(sep="\t", index=False, header=False)
    contents = {
        "e.tsv": text,
        "e.adj": text.replace("\t", " "),
        "e.mtx": f"%%MatrixMarket matrix coordinate pattern general\n{n} {n} {2 * n}\n{text}",
        "names.tsv": "".join(f"{i}\thost-number-{i}.example\n" for i in range(1, n + 1)),
        "labels.tsv": "".join(f"{i}\tthe-class-numbered-{i % 2}\n" for i in range(1, n)),
    }
    for name, content in contents.items():
        assert (folder / name).write_text(content) > 1 << 22
    (folder / "e.tsv.gz").write_bytes(gzip.compress(text.encode(), 1))
    edges.to_parquet(folder / "e.parquet", row_group_size=50_000)
    np.save(folder / "x.npy", np.random.default_rng(0).random((600, 1000)))
    dg.pagerank(folder / "e.tsv", output=folder / "rank.tsv")
    return folder


def fingerprint(graph):
    return graph.snapshot.generation.fingerprint


READERS = {
    **{
        name: lambda at, name=name: fingerprint(dg.ingest(at(name)))
        for name in ("e.tsv", "e.tsv.gz", "e.mtx", "e.parquet")
    },
    "adjacency": lambda at: fingerprint(dg.ingest(at("e.adj"), format="adjacency")),
    "vertices": lambda at: fingerprint(dg.ingest(at("e.tsv"), vertices=at("names.tsv"))),
    "labels": lambda at: dg.classify(at("e.tsv"), at("labels.tsv"), method="flow", tol=0.5).report["labels"],
    "warm start": lambda at: dg.pagerank(at("e.tsv"), warm_start=at("rank.tsv")).report["iterations"],
    "features": lambda at: fingerprint(dg.knn(at("x.npy"))),
}


@pytest.fixture
def web(files, impatient):
    with serving(Web, files={f"/{f.name}": f.read_bytes() for f in files.iterdir()}, manner="", requests=0) as server:
        yield server


@pytest.mark.parametrize("reader", READERS)
def test_a_reader_on_s3_and_http(files, bucket, web, reader):
    def uploaded(name):
        (bucket / name).write((files / name).read_bytes())
        return bucket / name

    read = READERS[reader]
    assert read(uploaded) == read(lambda name: f"{web.url}/{name}?download=1") == read(files.joinpath)


@pytest.mark.parametrize("manner", ["no ranges", "no length", "flaky"])
@pytest.mark.parametrize("reader", ["e.tsv", "e.parquet"])
def test_a_plain_or_unsteady_web_server(files, web, manner, reader):
    web.manner = manner
    assert READERS[reader](lambda name: f"{web.url}/{name}{TOKEN}") == READERS[reader](files.joinpath)


@pytest.mark.parametrize(
    ("manner", "error", "words"),
    [
        (403, dg.InputError, "refuses"),
        (404, dg.InputError, "no such file"),
        (500, dg.OutageError, "HTTP 500"),
        ("cut", dg.OutageError, "out of reach"),
    ],
)
def test_a_failing_web_server_is_named_without_its_token(web, cli, tmp_path, manner, error, words):
    web.manner, url = manner, f"{web.url}/e.tsv{TOKEN}"
    with pytest.raises(error, match=words) as caught:
        dg.ingest(url)
    code, out, err = cli("info", url, "--json", "--report", tmp_path / "r.json")
    assert code == error.exit_code == json.loads(out)["exit_code"] and "Traceback" not in err
    assert "hush" not in out + err + (tmp_path / "r.json").read_text() + "".join(
        traceback.format_exception(caught.value)
    )


def test_secrets_leave_any_text():
    text = "url='https://me:pw@host/a.tsv?token=x&y=1', and (s3://b/k?sig=1) or http://h:80/a@b"
    assert without_secrets(text) == "url='https://host/a.tsv', and (s3://b/k) or http://h:80/a@b"


@pytest.mark.parametrize("name", ["r.tsv", "r.csv.gz", "r.parquet"])
def test_a_writer_on_s3(bucket, tmp_path, monkeypatch, name):
    monkeypatch.setattr("distgssl.base.remote.UPLOAD_BYTES", 5 << 20)
    rng = np.random.default_rng(0)
    names = [rng.bytes(200).hex() for _ in range(30_000)]
    result = dg.pagerank(list(itertools.pairwise(names)), output=tmp_path / name)
    result.write(bucket / name)
    assert (bucket / name).read() == (tmp_path / name).read_bytes() and (bucket / name).size() > 5 << 20


@pytest.mark.parametrize("refusal", [(503, "SlowDown"), (500, "InternalError"), (400, "ExpiredToken")])
def test_an_outage_is_never_called_damage(gate, refusal):
    store, edges = gate.bucket / "s.zarr", gate.bucket / "e.tsv"
    dg.ingest(RING, store)
    edges.write(b"a\tb\n")
    for spared in (("zarr.json", "list-type"), ()):
        gate.refuse = lambda request: None if any(part in request.path for part in spared) else refusal
        for job in (lambda: dg.verify(store), lambda: dg.ingest(edges), lambda: dg.update(store, add=[(7, 1)])):
            with pytest.raises(dg.OutageError) as caught:
                job()
            assert caught.value.exit_code == 1 and "damaged" not in str(caught.value)
    gate.refuse = lambda request: None
    assert dg.verify(store)["generations"] == [1]


def test_a_conflict_on_a_conditional_put_is_retried(gate):
    conflicts = [(409, "ConditionalRequestConflict")] * 2
    gate.refuse = lambda request: conflicts.pop() if conflicts and "If-None-Match" in request.headers else None
    assert dg.ingest(RING, gate.bucket / "s.zarr").generation == 1 and not conflicts


def test_a_bucket_that_allows_only_getting(gate):
    (gate.bucket / "e.tsv").write(b"a\tb\n")
    gate.refuse = lambda request: None if request.path.endswith("/e.tsv") else (403, "AccessDenied")
    assert dg.info(gate.bucket / "e.tsv")["edges"] == 1
    with pytest.raises(dg.InputError, match="refuses"):
        dg.info(gate.bucket / "other.tsv")


def test_a_refused_delete_is_an_error_and_leaves_one_set_of_parts(gate):
    result, target = dg.pagerank(RING, partitions=2), gate.bucket / "r.parquet"
    result.write(target, parts=True)
    before = target.children()
    gate.refuse = lambda request: (403, "AccessDenied") if request.command in ("DELETE", "POST") else None
    with pytest.raises(dg.InputError, match="refuses"):
        result.write(target, parts=True)
    assert target.children() == before


def test_deletes_take_names_literally(bucket):
    for name in ("web1.zarr", "web[1].zarr"):
        dg.update(dg.ingest(RING, bucket / name), add=[(7, 1)])
    dg.compact(bucket / "web[1].zarr")
    assert dg.prune(bucket / "web[1].zarr", 1) == [1, 2]
    assert [dg.verify(bucket / name)["generations"] for name in ("web1.zarr", "web[1].zarr")] == [[1, 2], [3]]


def test_an_alias_of_a_protocol_does_not_hide_an_input(bucket):
    (bucket / "e.tsv").write(b"a\tb\n")
    with pytest.raises(dg.InputError, match="is an input"):
        dg.pagerank(bucket / "e.tsv", output=dg.Location(f"s3a://{bucket.path}/e.tsv", **bucket.options))


def test_a_mistyped_storage_option(bucket, cli):
    code, _, err = cli("info", bucket / "e.tsv", "--storage-options", json.dumps({**bucket.options, "secrit": "hush"}))
    assert code == 2 and "secrit" in err and "hush" not in err and "Traceback" not in err


class Azure(MemoryFileSystem):
    """Like adlfs: ``box@account`` names a container, and a file is committed on closing whatever was asked."""

    protocol = "abfs"

    @classmethod
    def _strip_protocol(cls, path):
        return "/" + path.removeprefix("abfs://").replace("@account.example", "").strip("/")

    def open(self, path, mode="rb", autocommit=True, **options):
        return super().open(path, mode, **options)


class Hadoop(LocalFileSystem):
    """A remote file system that writes in place."""

    protocol = "hdfs"

    @classmethod
    def _strip_protocol(cls, path):
        return str(path).removeprefix("hdfs://")


@pytest.fixture(params=["abfs", "hdfs"])
def elsewhere(request, tmp_path):
    fsspec.register_implementation(request.param, {"abfs": Azure, "hdfs": Hadoop}[request.param], clobber=True)
    root = f"box@account.example/{os.urandom(4).hex()}" if request.param == "abfs" else tmp_path
    return dg.Location(f"{request.param}://{root}")


def test_other_back_ends_write_whole_or_not_at_all(elsewhere):
    target = elsewhere / "out/r.tsv"
    dg.pagerank(RING, output=target)
    with pytest.raises(KeyboardInterrupt), target.replacing() as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert len(pd.read_csv(io.BytesIO(target.read()), sep="\t")) == 50
    assert (
        [file.url for file in expand(elsewhere / "out")]
        == [file.url for file in expand(elsewhere / "o*/*.tsv")]
        == [target.url]
    )
    elsewhere.remove()
    assert not elsewhere.files()


def test_a_store_is_kept_only_where_one_writer_can_win(elsewhere):
    if elsewhere.url.startswith("abfs"):
        assert dg.verify(dg.update(dg.ingest(RING, elsewhere / "s.zarr"), add=[(7, 1)]))["generations"] == [1, 2]
    else:
        with pytest.raises(dg.InputError, match="cannot create a file exclusively"):
            dg.ingest(RING, elsewhere / "s.zarr")
        assert not elsewhere.children()


@pytest.mark.slow
def test_a_hundred_megabytes_from_s3_to_s3(bucket, tmp_path, cli):
    dg.generate(tmp_path / "crawl", 480_000)
    text = b"".join(file.read_bytes() for file in sorted((tmp_path / "crawl/edges").iterdir()))
    assert len(text) > 100e6
    (bucket / "e.tsv").write(text)
    (bucket / "labels.tsv").write((tmp_path / "crawl/labels.tsv").read_bytes())
    dg.classify(tmp_path / "crawl/edges", tmp_path / "crawl/labels.tsv", output=tmp_path / "r.tsv")
    for where in (["--threads", 2], ["--workers", 2, "--work-dir", bucket / "work"]):
        flags = ["-o", bucket / "r.tsv", "--storage-options", json.dumps(bucket.options), *where]
        assert cli("classify", bucket / "e.tsv", bucket / "labels.tsv", *flags)[0] == 0
        found, expected = (bucket / "r.tsv").read().decode(), (tmp_path / "r.tsv").read_text()
        oracles.assert_agree(oracles.table_of(found), oracles.table_of(expected), 1e-4 * ("--workers" in where))
        (bucket / "r.tsv").remove()
