import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

import distgssl as dg
from distgssl.base.location import Location
from distgssl.kernels import shuffle, sparse
from distgssl.runtime import engine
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
    assert attributes["format_version"] == 1
    assert [root[arrays[name][0]][:].tolist() for name in ("id", "out.degree", "out.index")] == [
        [5, 7, 9],
        [1, 1, 0],
        [1, 2],
    ]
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
    links = [("a", "b", 1.5), ("b", "c", 2), ("c", "a", 1), ("a", "d", 3)]
    expected = oracles.edge_set(dg.ingest(links, tmp_path / "whole.zarr"))
    files = [
        path
        for path in (tmp_path / "whole.zarr").rglob("*")
        if path.is_file() and (path.parent.name[:2] == "0." or path.parent.name == "00000001")
    ]
    assert len(files) == 17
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
    next((tmp_path / "s.zarr").rglob("0.in.index/c.0")).unlink()
    with pytest.raises(dg.StoreError, match=r"0\.in\.index"):
        dg.pagerank(tmp_path / "s.zarr")


def test_a_later_format_is_refused(tmp_path):
    dg.ingest([(0, 1)], tmp_path / "s.zarr")
    file = tmp_path / "s.zarr/generations/00000001/zarr.json"
    manifest = json.loads(file.read_text())
    manifest["attributes"]["format_version"] = 2
    file.write_text(json.dumps(manifest))
    with pytest.raises(dg.StoreError, match="format version 2"):
        dg.open_graph(tmp_path / "s.zarr")


def test_node_numbers_past_32_bits_survive_sorting():
    columns = np.array([2**33 + 5, 7, 2**32, 2**33 + 5], np.uint64)
    keys = shuffle.radix_sort(np.tile(columns, 3000) | np.uint64(1 << 40), None, 2, 2**34)[0]
    degree, index = np.zeros(2, np.uint32), np.empty(len(keys), np.uint64)
    assert shuffle.compress(keys, None, True, 2**32 - 1, degree, np.zeros(2, np.uint8), index, np.empty(0)) == (
        3,
        11997,
        1,
    )
    assert index[:3].tolist() == [7, 2**32, 2**33 + 5] and degree.tolist() == [0, 3]


def test_offsets_past_31_bits(tmp_path):
    """Sparse files stand in for a block of two billion entries, and a spill of eight gigabytes."""
    index = np.memmap(tmp_path / "index", np.uint32, "w+", shape=2**31 + 3)
    index[-3:] = [2, 0, 2]
    index.flush()
    out, starts = np.empty((1, 1)), np.array([2**31, 2**31 + 3], np.uint64)
    sparse.multiply(starts, np.asarray(index), None, np.array([[1.0], [10.0], [100.0]]), np.empty(0), False, out, (0,))
    assert out[0, 0] == 201
    assert Spill(Location(tmp_path / "index"), {"a": (0, "uint32", len(index))}).read("a", 2**31).tolist() == [2, 0, 2]
    del index
    (tmp_path / "index").unlink()


def test_credentials_stay_out_of_sight():
    location = Location("s3://user:hunter2@bucket/x?token=hunter2", secret="hunter2")
    assert "hunter2" not in f"{location} {location!r} {location / 'y'}"
    assert "cret" not in str(Location("s3://key:se/cret@bucket/x")) + str(Location("https://host/x?secret"))
    assert pickle.loads(pickle.dumps(location)).options == {"secret": "hunter2"}
