import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import distgssl as dg
from distgssl.store import compact, generations, update
from tests.oracles import edge_set

names = st.sampled_from([*map(str, range(14)), "007", "a", "b.org"])
links = st.lists(st.tuples(names, names, st.sampled_from([0.5, 1.0, 3.0])), max_size=8)


class Updates(RuleBasedStateMachine):
    @initialize(weighted=st.booleans(), undirected=st.booleans(), partitions=st.integers(1, 3), lazy=st.booleans())
    def start(self, weighted, undirected, partitions, lazy):
        self.patches = pytest.MonkeyPatch()
        if lazy:  # small graphs would otherwise be compacted, and their patches folded, every time
            self.patches.setattr(compact, "DISORDER", 1e9)
            self.patches.setattr(update, "PATCH_SHARE", 2)
            self.patches.setattr(update, "APPENDED_ROWS", 3)
        self.folder = tempfile.TemporaryDirectory()
        self.store, self.weighted, self.undirected = Path(self.folder.name, "s.zarr"), weighted, undirected
        self.edges = {self.key(str(u), str(u * 3 % 8)): 1.0 for u in range(8)}
        self.vertices = self.file("vertices", [("1",), ("13",)])
        dg.ingest(self.current(), self.store, undirected=undirected, partitions=partitions, vertices=self.vertices)
        self.history = {1: dict(self.edges)}

    def key(self, u, v):
        return tuple(sorted((u, v))) if self.undirected else (u, v)

    def file(self, name, rows):
        path = Path(self.folder.name, name)
        header = "" if name == "vertices" else "source\ttarget" + "\tweight" * self.weighted + "\n"
        path.write_text(header + "".join("\t".join(map(str, row[: 2 + self.weighted])) + "\n" for row in rows))
        return path

    def current(self):
        return self.file("final", [(*pair, weight) for pair, weight in self.edges.items()])

    @rule(add=links, remove=links, data=st.data())
    def change(self, add, remove, data):
        if self.edges:
            remove = remove + [
                (*pair, 1) for pair in data.draw(st.lists(st.sampled_from(sorted(self.edges)), max_size=5))
            ]
        graph = dg.update(self.store, add=self.file("add", add), remove=self.file("remove", remove))
        for u, v, _ in remove + add:
            self.edges.pop(self.key(u, v), None)
        for u, v, weight in add:
            self.edges[self.key(u, v)] = self.edges.get(self.key(u, v), 0) + weight if self.weighted else 1.0
        self.history[graph.generation] = dict(self.edges)

    @rule(data=st.data())
    def roll_back(self, data):
        number = data.draw(st.sampled_from(sorted(self.history)))
        self.edges = dict(self.history[number])
        self.history[dg.rollback(self.store, number).generation] = dict(self.edges)

    @rule(keep=st.integers(1, 3))
    def prune(self, keep):
        for number in dg.prune(self.store, keep):
            self.history.pop(number, None)
        dg.verify(self.store)

    @rule()
    def compact(self):
        self.history[dg.compact(self.store).generation] = dict(self.edges)

    @invariant()
    def equals_a_fresh_ingest(self):
        graph = dg.open_graph(self.store)
        fresh = dg.ingest(self.current(), undirected=self.undirected, vertices=self.vertices)
        assert edge_set(graph) == edge_set(fresh)
        for count in ("nodes", "edges", "dangling", "self_loops"):
            assert graph.info()[count] == fresh.info()[count]
        ours, theirs = (
            dg.pagerank(each, seeds=["1"]).to_pandas().set_index("node")["score"] for each in (graph, fresh)
        )
        assert abs(ours - theirs).sum(skipna=False) < 2e-8

    def teardown(self):
        if hasattr(self, "folder"):
            self.patches.undo()
            self.folder.cleanup()


TestUpdates = Updates.TestCase
TestUpdates.settings = settings(max_examples=16, stateful_step_count=7)


def test_an_update_shares_what_it_does_not_change_and_readers_keep_their_generation(crawl, tmp_path):
    before = dg.ingest(crawl / "edges", tmp_path / "s.zarr", partitions=6)
    expected = before.to_scipy()
    after = dg.update(before, add=[(0, "new"), (1, 29_000)])
    old, new = (
        {a.path for part in graph.snapshot.partitions for a in part.arrays.values()} for graph in (before, after)
    )
    assert old <= new and after.nodes == before.nodes + 1 and (before.to_scipy() != expected).nnz == 0
    assert [each["action"] for each in dg.generations(tmp_path / "s.zarr")] == ["ingest", "update"]
    assert dg.prune(after, 1) == [1] and dg.verify(after)["generations"] == [2]
    compacted = dg.compact(after)
    dg.prune(after, 1)
    with pytest.raises(dg.StoreError, match=r"generation 1 .* was removed"):
        before.to_scipy()
    assert len(list((tmp_path / "s.zarr/data").glob("*-*"))) == 1 and compacted.edges == after.edges


def test_many_new_nodes_set_off_compaction(tmp_path):
    dg.ingest([(i, i + 2) for i in range(0, 200, 2)], tmp_path / "s.zarr")
    graph = dg.update(tmp_path / "s.zarr", add=[(i, i + 1) for i in range(0, 40, 2)])
    assert graph.generation == 3 and graph.node_ids().is_monotonic_increasing and graph.node_ids().dtype == np.int64


def test_of_two_writers_one_is_told(tmp_path, monkeypatch):
    store, commit = tmp_path / "s.zarr", generations.commit
    dg.ingest([(i, i + 1) for i in range(99)], store)

    def overtaken(*arguments):
        monkeypatch.undo()
        dg.update(store, add=[(5, 0)])
        return commit(*arguments)

    monkeypatch.setattr(generations, "commit", overtaken)
    with pytest.raises(dg.BusyError, match="nothing was applied"):
        dg.update(store, add=[(7, 0)])
    found = edge_set(dg.open_graph(store))[0]
    assert (5, 0) in found and (7, 0) not in found and len(list((store / "data").glob("*-*"))) == 2


@pytest.mark.parametrize(
    ("links", "changes", "message"),
    [
        ([(0, 1)], {"add": [(0, 1, 2.0)]}, "has weights"),
        ([(0, 1, 2.0)], {"add": [(1, 2)]}, "has no weights"),
        ([(0, 1)], {"remove": [(0, 1)]}, "without nodes"),
        ([(0, 1)], {}, "nothing to do"),
    ],
)
def test_impossible_updates_change_nothing(tmp_path, links, changes, message):
    dg.ingest(links, tmp_path / "s.zarr")
    with pytest.raises(dg.InputError, match=message):
        dg.update(tmp_path / "s.zarr", **changes)
    assert len(dg.generations(tmp_path / "s.zarr")) == 1
