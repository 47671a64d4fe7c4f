"""What a release stored must always open. Never regenerate an archive; add another beside it."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import distgssl as dg
from tests.oracles import edge_set, scores_of

RING = {(f"n{i}", f"n{(i + 1) % 60}"): 1.0 + i for i in range(60)}


@pytest.fixture(params=[1, 2])
def folder(request, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(f"format-{request.param}.tar.xz"), tmp_path, filter="data")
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
    arrays = {name.split(".")[-1] for part in graph.snapshot.partitions for name in part.arrays}
    assert {"patch", "patch_weight", "removed", "declared", "text"} <= arrays
    assert dg.update(graph, add=[("n5", "n6", 3)]).nodes == graph.nodes + 1


def test_an_undirected_store_of_integers(folder):
    assert edge_set(dg.open_graph(folder / "integers.zarr"))[0] == {(-3, 2**40): 1, (2**40, -3): 1, (7, 7): 1}


def test_a_nightly_job_carries_on(folder):
    assert dg.reindex(folder / "job.toml", status=True)["state"] == "up to date"
    (folder / "inbox/2.add.tsv").write_text("e\td\n")
    (folder / "inbox/2.done").touch()
    assert dg.reindex(folder / "job.toml")["applied"] == ["2"]
    assert (folder / "out/runs/00000002/changes.tsv").read_text() == "node\told\tnew\ne\t\ty\n"


@pytest.mark.parametrize("generation", [1, 2])
@pytest.mark.parametrize("method", ["flow", "undirected", "lgamma"])
def test_it_is_solved_without_writing_to_it(folder, generation, method):
    def files():
        return {path: path.stat().st_mtime_ns for path in (folder / "text.zarr").rglob("*")}

    before, old, labels = files(), dg.open_graph(folder / "text.zarr", generation), {"n1": "a", "n30": "b"}
    numbered = {old.node_ids().get_loc(node): kind for node, kind in labels.items()}
    found, expected = (
        scores_of(dg.classify(*given, method=method, scores=True))
        for given in ((old, labels), (old.to_scipy(), numbered))
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert files() == before


def test_an_update_writes_the_latest_format_and_a_rollback_returns_to_it(folder):
    edges, nodes = edge_set(dg.open_graph(folder / "text.zarr"))
    graph = dg.update(folder / "text.zarr", add=[("n7", "n20", 4)])
    assert edge_set(graph) == (edges | {("n7", "n20"): 4}, nodes) and graph.snapshot.generation.format_version == 2
    assert edge_set(dg.rollback(folder / "text.zarr", 1))[0] == RING
    assert edge_set(dg.compact(folder / "text.zarr"))[0] == RING
    assert dg.verify(folder / "text.zarr")["generations"] == [1, 2, 3, 4, 5]
