"""Writers, prunes and readers at once."""

import contextlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import distgssl as dg
from distgssl.store import generations, prune
from tests.oracles import edge_set

RING = {(i, (i + 1) % 40) for i in range(40)}
ACTIONS = st.tuples(st.sampled_from(["update", "rollback", "prune", "compact", "read"]), st.integers(0, 39))


def links(graph):
    return set(edge_set(graph)[0])


class Store(RuleBasedStateMachine):
    """Each step runs several actions together. `expected` has the links of every generation ever published."""

    def __init__(self, store):
        super().__init__()
        self.store, self.expected, self.kept = store, {1: RING}, [1]
        dg.ingest(sorted(RING), store)

    def act(self, action, number, start):
        start.wait()
        target = self.kept[number % len(self.kept)]
        try:
            if action == "update":
                link = (number, (number + 7) % 40)
                return dg.update(self.store, add=[link]).generation, lambda new: self.expected[new - 1] | {link}
            if action == "compact":
                return dg.compact(self.store).generation, lambda new: self.expected[new - 1]
            if action == "rollback":
                return dg.rollback(self.store, target).generation, lambda _: self.expected[target]
            if action == "prune":
                dg.prune(self.store, 1 + number % 2)
            else:
                assert links(dg.open_graph(self.store, target)) == self.expected[target] and dg.verify(self.store)
        except dg.BusyError:
            assert action in ("update", "compact", "rollback")
        except dg.StoreError as error:
            assert action in ("rollback", "read") and ("has no generation" in str(error) or "was removed" in str(error))

    @rule(actions=st.lists(ACTIONS, min_size=2, max_size=5))
    def together(self, actions):
        start = threading.Barrier(len(actions))
        with ThreadPoolExecutor(len(actions)) as pool:
            published = list(filter(None, pool.map(lambda each: self.act(*each, start), actions)))
        for number, links_of in sorted(published, key=lambda each: each[0]):
            assert number == max(self.expected) + 1  # each number has one winner
            self.expected[number] = links_of(number)

    @invariant()
    def every_kept_generation_is_whole(self):
        self.kept = dg.verify(self.store)["generations"]
        assert self.kept[-1] == max(self.expected)
        assert all(links(dg.open_graph(self.store, number)) == self.expected[number] for number in self.kept)


def explore(root, examples):
    machine = lambda: Store(root / f"{os.urandom(4).hex()}.zarr")  # noqa: E731
    run_state_machine_as_test(machine, settings=settings(max_examples=examples, stateful_step_count=8))


def test_on_disk(tmp_path):
    explore(dg.Location(tmp_path), 6)


@pytest.mark.slow
def test_on_s3(gate):
    explore(gate.bucket, 4)


@pytest.fixture
def store(tmp_path):
    """Two generations that share no data."""
    dg.ingest(sorted(RING), tmp_path / "s.zarr")
    return dg.ingest([(0, 1)], tmp_path / "s.zarr", overwrite=True).snapshot.location


def interpose(monkeypatch, module, name, other):
    """Run `other` just before the first call of a function."""
    original = getattr(module, name)

    def interposed(*args):
        monkeypatch.setattr(module, name, original)
        other()
        return original(*args)

    monkeypatch.setattr(module, name, interposed)


@pytest.mark.parametrize("step", ["publish", "create_numbered"])
def test_a_prune_within_a_rollback(store, monkeypatch, step):
    interpose(monkeypatch, generations, step, lambda: dg.prune(store, 1))
    with pytest.raises(dg.BusyError) if step == "publish" else contextlib.nullcontext():
        assert links(dg.rollback(store, 1)) == RING
    assert dg.verify(store)


@pytest.mark.parametrize("step", ["_remove_manifests", "_needed"])
def test_a_rollback_within_a_prune(store, monkeypatch, step):
    def rollback():
        with pytest.raises(dg.StoreError) if step == "_needed" else contextlib.nullcontext():
            dg.rollback(store, 1)

    interpose(monkeypatch, prune, step, rollback)
    assert dg.prune(store, 1) == [1] and dg.verify(store)


def test_a_slow_writer_cannot_take_a_number_that_was_pruned(store, monkeypatch):
    def overtake():
        dg.compact(store)
        dg.compact(store)
        dg.prune(store, 1)

    interpose(monkeypatch, generations, "create_numbered", overtake)
    with pytest.raises(dg.BusyError):
        dg.update(store, add=[(5, 6)])
    assert dg.prune(store, 1) == [3] and dg.verify(store)["generations"] == [4]
