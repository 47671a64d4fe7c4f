import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

import distgssl as dg
from distgssl.api import run
from distgssl.base.location import Location
from distgssl.base.monitor import Monitor, active_monitor
from distgssl.kernels.links import ends_of, keys_of
from distgssl.runtime import engine
from distgssl.store import links, routing
from distgssl.store.manifest import Partition
from distgssl.store.spill import Spill
from tests import oracles


@given(st.integers(1, 80), st.integers(0, 999), st.booleans(), st.integers(1, 9))
def test_the_dask_array_is_w(n, seed, weighted, partitions):
    w = oracles.lopsided(n, seed, weighted)
    graph = dg.ingest(w, partitions=partitions)
    assert (graph.to_dask().compute().toarray() == w).all()
    counts = {
        "nodes": n,
        "edges": np.count_nonzero(w),
        "dangling": (w.sum(axis=1) == 0).sum(),
        "self_loops": np.count_nonzero(w.diagonal()),
    }
    assert counts.items() <= graph.info().items()


@pytest.mark.parametrize(
    "name", [lambda ids: ids, lambda ids: ids * 10**12, lambda ids: np.char.add("http://site/", ids.astype(str))]
)
def test_row_order_splits_and_memory_do_not_change_the_store(tmp_path, monkeypatch, name):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "a": name(rng.integers(0, 3000, 90_000) // 2 * 2),
            "b": name(rng.zipf(1.5, 90_000) % 5000),
            "w": rng.random(90_000),
        }
    )
    table.to_csv(tmp_path / "whole.csv", header=False, index=False)
    (tmp_path / "parts").mkdir()
    for i, rows in enumerate(np.array_split(rng.permutation(len(table)), 7)):
        table.iloc[rows].to_csv(tmp_path / f"parts/{i}.csv", header=False, index=False)
    whole = dg.ingest(tmp_path / "whole.csv", partitions=5)
    monkeypatch.setattr(engine, "MOST_TASK", 400_000)
    monkeypatch.setattr(routing, "FAN", 4)
    assert (
        dg.ingest(tmp_path / "parts", partitions=5).snapshot.generation.fingerprint
        == whole.snapshot.generation.fingerprint
    )
    expected = table.astype({"a": str, "b": str}).groupby(["a", "b"])["w"].sum().to_dict()
    assert oracles.edge_set(whole)[0] == pytest.approx(expected) and whole.info()["duplicates"] == len(table) - len(
        expected
    )


def test_undirected_repeats_and_loops():
    graph = dg.ingest([("a", "b", 1), ("b", "a", 2), ("a", "a", 5)], undirected=True)
    assert oracles.edge_set(graph)[0] == {("a", "a"): 5, ("a", "b"): 3, ("b", "a"): 3}
    assert (graph.info()["duplicates"], graph.info()["undirected_links"]) == (1, 2)


def test_plain_zarr_opens_a_store(tmp_path):
    dg.ingest([(5, 7), (7, 9)], tmp_path / "s.zarr")
    root = zarr.open_group(tmp_path / "s.zarr", mode="r")
    attributes = root["generations/00000001"].attrs
    arrays = attributes["generation"]["partitions"][0]["arrays"]
    assert attributes["format_version"] == 2
    ids, keys = root[arrays["id"][0]][:], root[arrays["link"][0]][:].cumsum()
    assert [ids[keys >> 3].tolist(), ids[keys >> 1 & 3].tolist(), (keys & 1).tolist()] == [[7, 9], [5, 7], [0, 0]]
    assert len(list(root.members(max_depth=None))) == 4 + len(arrays)


def test_nothing_is_replaced_unasked(tmp_path, write):
    first = dg.ingest([(0, 1)], tmp_path / "s.zarr")
    with pytest.raises(dg.StoreError, match="overwrite=True"):
        dg.ingest([(0, 1), (1, 2)], tmp_path / "s.zarr")
    with pytest.raises(dg.InputError, match="line 2"):
        dg.ingest(write("bad.tsv", "a\tb\nc\n"), tmp_path / "s.zarr", overwrite=True)
    assert dg.open_graph(tmp_path / "s.zarr").nodes == 2 and len(list((tmp_path / "s.zarr/data").glob("*-*"))) == 1
    assert dg.ingest([(0, 1), (1, 2)], tmp_path / "s.zarr", overwrite=True).nodes == 3 and first.to_scipy().nnz == 1
    precious = write("photos/cat.jpg", "x")
    for target in (precious, precious.parent):
        with pytest.raises(dg.StoreError, match="left alone"):
            dg.ingest([(0, 1)], target, overwrite=True)


@pytest.mark.parametrize("harm", ["delete", "truncate", "flip"])
def test_damage_to_any_file_is_an_error_or_harmless(tmp_path, harm):
    edges = [("a", "b", 1.5), ("b", "c", 2), ("c", "a", 1), ("a", "d", 3)]
    expected = oracles.edge_set(dg.ingest(edges, tmp_path / "whole.zarr"))
    files = [
        path
        for path in (tmp_path / "whole.zarr").rglob("*")
        if path.is_file() and (path.parent.name[:2] == "0." or path.parent.name == "00000001")
    ]
    assert len(files) == 11
    for number, file in enumerate(files):
        store = shutil.copytree(tmp_path / "whole.zarr", tmp_path / f"{number}.zarr")
        copy, content = store / file.relative_to(tmp_path / "whole.zarr"), bytearray(file.read_bytes())
        content[len(content) // 2] ^= 4
        copy.unlink()
        if harm != "delete":
            copy.write_bytes(content if harm == "flip" else file.read_bytes()[:-3])
        try:
            dg.verify(store)
        except dg.StoreError as error:
            assert file.parent.name in str(error)
        else:
            assert (harm, file.name) == ("flip", "zarr.json") and oracles.edge_set(dg.open_graph(store)) == expected


def test_a_solve_names_a_missing_chunk(tmp_path):
    dg.ingest(oracles.lopsided(33, 777), tmp_path / "s.zarr")
    next((tmp_path / "s.zarr").rglob("0.link/c.0")).unlink()
    with pytest.raises(dg.StoreError, match=r"0\.link"):
        dg.pagerank(tmp_path / "s.zarr")


def test_a_later_format_is_refused(tmp_path):
    dg.ingest([(0, 1)], tmp_path / "s.zarr")
    file = tmp_path / "s.zarr/generations/00000001/zarr.json"
    manifest = json.loads(file.read_text())
    manifest["attributes"]["format_version"] = 3
    file.write_text(json.dumps(manifest))
    with pytest.raises(dg.StoreError, match="format version 3"):
        dg.open_graph(tmp_path / "s.zarr")


def test_node_numbers_past_32_bits_are_stored():
    ends = np.array([0, 2**24 - 1, 5]), np.array([7, 2**32, 2**39 - 3]), np.array([True, False, True])
    arrays = links.encode(links.Links(keys_of(*ends), None), 2**24)
    np.testing.assert_equal(ends_of(links.decode(Partition(2**24, {}), arrays.__getitem__).keys), ends)


@pytest.mark.parametrize("name", [lambda ids: ids * 10**12, lambda ids: np.char.add("http://site/", ids.astype(str))])
def test_requests_grow_about_as_the_edges_do(tmp_path, monkeypatch, name):
    requests, read = [], Spill.read
    monkeypatch.setattr(Spill, "read", lambda *args, **named: requests.append(None) or read(*args, **named))
    monkeypatch.setattr(engine, "MOST_TASK", 400_000)
    monkeypatch.setattr(routing, "FAN", 8)

    def count(files):
        (tmp_path / str(files)).mkdir()
        for i, ends in enumerate(np.random.default_rng(0).integers(0, 1000 * files, (files, 1000, 2))):
            pd.DataFrame(name(ends)).to_csv(tmp_path / f"{files}/{i}.csv", header=False, index=False)
        requests.clear()
        dg.ingest(tmp_path / str(files), partitions=files)
        return len(requests)

    assert count(128) < 8 * count(32)  # a read of every file for every partition would make it 16


@pytest.mark.parametrize(
    "stage", ["reading edges", "sorting ids", "numbering nodes", "shuffling edges", "sorting blocks"]
)
def test_an_interrupted_ingest_resumes(tmp_path, monkeypatch, stage):
    (tmp_path / "parts").mkdir()
    for i, ends in enumerate(np.random.default_rng(0).integers(0, 5000, (12, 3000, 2))):
        pd.DataFrame(np.char.add("n", ends.astype(str))).to_csv(tmp_path / f"parts/{i}.csv", header=False, index=False)
    monkeypatch.setattr(run, "RESUMABLE_BYTES", 0)
    monkeypatch.setattr(engine, "MOST_TASK", 400_000)
    options, seen = {"partitions": 4, "threads": 1, "work_dir": tmp_path / "work"}, []

    def watch(progress):
        seen.append(progress)
        if armed and progress.stage == stage and progress.fraction > 0.5:
            raise KeyboardInterrupt

    token, armed = active_monitor.set(Monitor(watch)), True
    try:
        with pytest.raises(KeyboardInterrupt):
            dg.ingest(tmp_path / "parts", tmp_path / "s.zarr", **options)
        armed, seen = False, []
        graph = dg.ingest(tmp_path / "parts", tmp_path / "s.zarr", **options)
    finally:
        active_monitor.reset(token)
    assert sum(each.stage == "reading edges" and each.fraction > 0 for each in seen) <= 6 * (stage == "reading edges")
    expected = dg.ingest(tmp_path / "parts", partitions=4)
    assert graph.snapshot.generation.fingerprint == expected.snapshot.generation.fingerprint
    assert not list((tmp_path / "work").iterdir())


KILLED_INGEST = """
import sys, psutil
import distgssl as dg
from distgssl.api import run
from distgssl.base.monitor import Monitor, active_monitor
run.RESUMABLE_BYTES = 0
def watch(progress):
    if progress.stage == "sorting blocks" and progress.fraction >= 0.5 and sys.argv[1] == "kill":
        psutil.Process().kill()
active_monitor.set(Monitor(watch))
dg.ingest("edges.tsv", "s.zarr", partitions=4, threads=1, memory="2GB", work_dir="work", report="report.json")
"""


def test_a_killed_ingest_resumes(tmp_path):
    np.savetxt(tmp_path / "edges.tsv", np.random.default_rng(0).integers(0, 5000, (30_000, 2)), "%d", "\t")
    assert subprocess.run([sys.executable, "-c", KILLED_INGEST, "kill"], cwd=tmp_path).returncode
    subprocess.run([sys.executable, "-c", KILLED_INGEST, "finish"], cwd=tmp_path, check=True)
    summary = json.loads((tmp_path / "report.json").read_text())["summary"]
    assert "resumed an interrupted ingest, at shuffling edges" in summary
    found, expected = dg.open_graph(tmp_path / "s.zarr"), dg.ingest(tmp_path / "edges.tsv", partitions=4)
    assert found.snapshot.generation.fingerprint == expected.snapshot.generation.fingerprint
    assert not list((tmp_path / "work").iterdir())


def test_an_object_never_resumes_another_s_ingest(tmp_path, monkeypatch, write):
    monkeypatch.setattr(run, "RESUMABLE_BYTES", 0)
    options = {"vertices": write("v.tsv", "0\ta\n1\tb\n2\tc\n"), "work_dir": tmp_path / "work"}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("distgssl.store.ingest.take_census", lambda *_: 1 / 0)
        dg.ingest([(0, 1)], tmp_path / "s.zarr", **options)
    assert oracles.edge_set(dg.ingest([(1, 2)], tmp_path / "s.zarr", **options))[0] == {("b", "c"): 1}


def test_offsets_past_31_bits(tmp_path):
    """A sparse file stands in for a spill of eight gigabytes."""
    index = np.memmap(tmp_path / "index", np.uint32, "w+", shape=2**31 + 3)
    index[-3:] = [2, 0, 2]
    index.flush()
    assert Spill(Location(tmp_path / "index"), {"a": (0, "uint32", len(index))}).read("a", 2**31).tolist() == [2, 0, 2]
    del index
    (tmp_path / "index").unlink()


def test_credentials_stay_out_of_sight():
    location = Location("s3://user:hunter2@bucket/x?token=hunter2", secret="hunter2")
    assert "hunter2" not in f"{location} {location!r} {location / 'y'}"
    assert "cret" not in str(Location("s3://key:se/cret@bucket/x")) + str(Location("https://host/x?secret"))
    assert pickle.loads(pickle.dumps(location)).options == {"secret": "hunter2"}
