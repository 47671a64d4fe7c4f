"""What the first release stored must always open. Never regenerate the archive; add another beside it."""

import shutil
from pathlib import Path

import pytest

import distgssl as dg
from tests.oracles import edge_set

RING = {(f"n{i}", f"n{(i + 1) % 60}"): 1.0 + i for i in range(60)}


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.tar.xz"), tmp_path, filter="data")
    return tmp_path


def test_a_weighted_store_with_patches_and_removed_declared_and_appended_nodes(folder):
    assert dg.verify(folder / "text.zarr")["generations"] == [1, 2]
    assert edge_set(dg.open_graph(folder / "text.zarr", 1))[0] == RING
    graph = dg.open_graph(folder / "text.zarr")
    expected = {link: weight for link, weight in RING.items() if "n5" not in link} | {
        ("n0", "n1"): 0.5,
        ("é", "n9"): 2.0,
    }
    assert edge_set(graph) == (expected, {f"n{i}" for i in range(60)} - {"n5"} | {"é", "alone"})
    arrays = {name for part in graph.snapshot.partitions for name in part.arrays}
    assert {"out.patch", "in.patch_weight", "removed", "declared", "name.text"} <= arrays
    assert dg.update(graph, add=[("n5", "n6", 3)]).nodes == graph.nodes + 1


def test_an_undirected_store_of_integers(folder):
    assert edge_set(dg.open_graph(folder / "integers.zarr"))[0] == {(-3, 2**40): 1, (2**40, -3): 1, (7, 7): 1}


def test_a_nightly_job_carries_on(folder):
    assert dg.reindex(folder / "job.toml", status=True)["state"] == "up to date"
    (folder / "inbox/2.add.tsv").write_text("e\td\n")
    (folder / "inbox/2.done").touch()
    assert dg.reindex(folder / "job.toml")["applied"] == ["2"]
    assert (folder / "out/runs/00000002/changes.tsv").read_text() == "node\told\tnew\ne\t\ty\n"
