import gzip
import io
import json

import pandas as pd
import pytest

import distgssl as dg
from distgssl.store import generations
from tests import oracles
from tests.runtime.test_checkpoints import interrupt  # noqa: F401

pytestmark = pytest.mark.xdist_group("s3")


def test_inputs_stores_work_and_results(bucket, crawl, cli, tmp_path):
    text = next((crawl / "edges").iterdir()).read_bytes()
    half = text.index(b"\n", len(text) // 2) + 1
    for name, content in {
        "edges/a.tsv": text[:half],
        "edges/b.tsv.gz": gzip.compress(text[half:], 1),
        "labels.tsv": (crawl / "labels.tsv").read_bytes(),
    }.items():
        (bucket / name).write(content)
    flags = [
        "--storage-options",
        json.dumps({f"{bucket}/": bucket.options}),
        "--work-dir",
        bucket / "work",
        "--report",
        tmp_path / "r.json",
    ]
    logs = [
        cli("ingest", bucket / "edges/*.tsv*", "-o", bucket / "s.zarr", "--partitions", 6, *flags),
        cli("verify", bucket / "s.zarr", *flags),
        cli("classify", bucket / "s.zarr", bucket / "labels.tsv", "-o", bucket / "r.parquet", *flags),
    ]
    assert [code for code, _, _ in logs] == [0, 0, 0], logs
    expected = dg.classify(crawl / "store.zarr", crawl / "labels.tsv")
    pd.testing.assert_frame_equal(pd.read_parquet(io.BytesIO((bucket / "r.parquet").read())), expected.to_pandas())
    manifest = (bucket / "s.zarr/generations/00000001/zarr.json").read().decode()
    assert "dummy" not in manifest + (tmp_path / "r.json").read_text() + str(logs)
    assert not bucket.fs.find((bucket / "work").path)
    for _ in range(2):
        expected.write(bucket / "parts.parquet", parts=True)
    assert len((bucket / "parts.parquet").children()) == 7


def test_each_location_gets_only_its_own_options():
    with dg.connect(storage_options={"s3://public": {"anon": True}, "s3://private/": {"key": "k"}}) as client:
        options = [
            client.settings.locate(url).options for url in ("s3://public/a", "s3://private/b", "s3://private-not/c")
        ]
    assert options == [{"anon": True}, {"key": "k"}, {}]


def test_generations(bucket):
    store = bucket / "s.zarr"
    first = dg.ingest([(i, i + 1) for i in range(50)], store)
    with pytest.raises(dg.StoreError, match="overwrite=True"):
        dg.ingest([(0, 1)], store)
    assert dg.update(store, add=[(9, 0)]).edges == 51
    assert not generations.create_numbered(store / "generations", 2, "zarr.json", b"another writer's")
    with pytest.raises(dg.BusyError):
        generations.publish(store, first.snapshot.generation, 1, "update")
    dg.compact(store)
    assert dg.prune(store, 1) == [1, 2] and dg.verify(store)["generations"] == [3]
    (store / dg.open_graph(store).snapshot.partitions[0].arrays["link"].path / "c.0").remove()
    with pytest.raises(dg.StoreError, match=r"0\.link"):
        dg.verify(store)


def test_a_failed_write_leaves_no_object(bucket):
    with pytest.raises(ZeroDivisionError), (bucket / "r.tsv").replacing() as file:
        file.write(b"half")
        raise ZeroDivisionError
    assert not bucket.children()
    with pytest.raises(dg.InputError, match="no such file"):
        dg.ingest(bucket / "absent.tsv")


def test_checkpoints(bucket, interrupt):  # noqa: F811
    graph = dg.ingest(oracles.communities([30, 30], 0)[0])
    interrupt(lambda: dg.classify(graph, {0: 0, 40: 1}, work_dir=bucket, checkpoint_every=0), 8)
    result = dg.classify(graph, {0: 0, 40: 1}, work_dir=bucket)
    assert result.report["run"]["resumed"] and result.to_arrow().equals(dg.classify(graph, {0: 0, 40: 1}).to_arrow())


@pytest.mark.slow
def test_workers_share_only_the_bucket(bucket, crawl):
    with dg.connect(workers=2, work_dir=bucket / "work"):
        result = dg.classify(dg.ingest(crawl / "edges", bucket / "s.zarr", partitions=6), crawl / "labels.tsv")
        assert result.to_arrow().equals(dg.classify(crawl / "store.zarr", crawl / "labels.tsv", threads=1).to_arrow())
