import pytest

import distgssl as dg
from distgssl.base import owners
from distgssl.runtime import plan
from distgssl.runtime.checkpoint import Checkpoints
from tests import oracles


class PowerCutError(Exception):
    pass


@pytest.fixture(scope="module")
def graph():
    return dg.ingest(oracles.communities([25, 30, 20], 0, 3, 0.5)[0], partitions=2)


LABELS = {node: node // 7 for node in range(0, 70, 3)}
JOBS = {
    "pagerank": lambda graph, **run: dg.pagerank(graph, **run),
    "flow": lambda graph, **run: dg.classify(graph, LABELS, method="flow", scores=True, **run),
    "directed": lambda graph, **run: dg.classify(graph, LABELS, method="directed", priors="0=0.2", **run),
    "fractions": lambda graph, **run: dg.classify(
        graph, LABELS, method="lgamma", gamma=0.5, diagonal="estimate", **run
    ),
    "augmented": lambda graph, **run: dg.classify(graph, LABELS, method="lgamma", mu=0.1, **run),
    "fractional": lambda graph, **run: dg.classify(
        graph, LABELS, method="lgamma", gamma=2.5, mu="auto", diagonal="estimate", tol=1e-3, **run
    ),
    "p-laplacian": lambda graph, **run: dg.classify(graph, LABELS, method="p-laplacian", tol=1e-3, **run),
    "auto": lambda graph, **run: dg.classify(graph, {0: 0, 1: 0, 30: 1, 31: 1}, method="auto", scores=True, **run),
    "features": lambda graph, **run: dg.classify(graph, LABELS, features=graph.to_scipy(), **run),
    "many classes": lambda graph, **run: dg.classify(graph, {node: node for node in range(66)}, **run),
    "multi-label": lambda graph, **run: dg.classify(graph, {n: [n // 25] for n in LABELS}, multi_label=True, **run),
    "propagate": lambda graph, **run: dg.propagate(graph, LABELS, **run),
    "explain": lambda graph, **run: dg.explain(graph, LABELS, [1, 2], **run),
    "sweep": lambda graph, **run: dg.sweep(graph, LABELS, gamma=1, **run),
    "cluster": lambda graph, **run: dg.cluster(graph, 2, **run),
    "evaluate": lambda graph, **run: dg.evaluate(graph, LABELS, train=0.5, repeats=2, **run),
}


@pytest.fixture
def interrupt(monkeypatch):
    """Run a job until it has saved some checkpoints. Returns its result if it ends before that."""

    def interrupt(job, saves):
        save, done = Checkpoints._save, []

        def failing(self):
            save(self)
            done.append(None)
            if len(done) == saves:
                raise PowerCutError

        with monkeypatch.context() as patch:
            patch.setattr(Checkpoints, "_save", failing)
            try:
                return job()
            except PowerCutError:
                return None

    return interrupt


@pytest.mark.parametrize("name", JOBS)
def test_a_job_cut_again_and_again_ends_as_an_undisturbed_one(graph, tmp_path, interrupt, name):
    expected, cuts = JOBS[name](graph).to_arrow(), 0
    while (result := interrupt(lambda: JOBS[name](graph, work_dir=tmp_path, checkpoint_every=0), 1 + cuts * 3)) is None:
        cuts += 1
    assert cuts and result.to_arrow().equals(expected)
    assert not list(tmp_path.iterdir())


def test_a_checkpoint_serves_only_its_own_job_and_only_if_whole(graph, tmp_path, interrupt):
    run = {"work_dir": tmp_path, "checkpoint_every": 0}

    def resumed(graph=graph, labels=LABELS, **options):
        return dg.classify(graph, labels, work_dir=tmp_path, **options).report["run"]["resumed"]

    interrupt(lambda: dg.classify(graph, LABELS, **run), 9)
    assert not resumed(alpha=0.8) and not resumed(labels={**LABELS, 1: 0})
    assert not resumed(graph=dg.ingest(graph.to_scipy().T, partitions=2))
    assert resumed()
    interrupt(lambda: dg.classify(graph, LABELS, **run), 9)
    file = next(tmp_path.glob("checkpoint-*/0"))
    file.write_bytes(file.read_bytes()[:-1] + b"\x55")
    assert not resumed()


def test_abandoned_checkpoints_go(graph, tmp_path, interrupt, monkeypatch):
    interrupt(lambda: dg.classify(graph, LABELS, work_dir=tmp_path, checkpoint_every=0), 3)
    dg.pagerank(graph, work_dir=tmp_path)
    assert len(list(tmp_path.iterdir())) == 1
    monkeypatch.setattr(owners, "ABANDONED_SECONDS", 0)
    dg.pagerank(graph, work_dir=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", JOBS)
def test_narrow_batches_on_disk_give_identical_results(graph, tmp_path, monkeypatch, name):
    expected = JOBS[name](graph).to_arrow()
    monkeypatch.setattr(plan.Allotment, "allowances", lambda *_: (0, 0, 0))
    monkeypatch.setattr(plan, "WIDTHS", (2, 1))
    assert JOBS[name](graph, scratch=tmp_path).to_arrow().equals(expected)
    assert not list(tmp_path.iterdir())
