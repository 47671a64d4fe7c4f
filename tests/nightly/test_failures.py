"""A night that goes wrong loses nothing, and says so."""

import errno
import itertools
import json
import os
import shutil
import subprocess
import sys
import time

import pytest

import distgssl as dg
from distgssl.base import location, remote
from distgssl.nightly import lease
from tests import oracles
from tests.nightly.test_reindex import KILLER, Site, site  # noqa: F401

# ruff: noqa: F811


def test_the_user_s_own_files_in_the_output_folder_stay(site, tmp_path):
    for name in ("runs/00000001/labels.tsv", "current"):
        (site.root / "out" / name).write(b"mine")
        with pytest.raises(dg.InputError, match="is not this job's"):
            site.run()
        assert (site.root / "out" / name).read() == b"mine"
        shutil.rmtree(tmp_path / "out")
    site.run()
    (tmp_path / "out/current").unlink()
    for name in ("runs/00000001/notes.txt", "current"):
        (site.root / "out" / name).write(b"mine")
    for night in (2, 3):
        site.deliver(f"night{night}", add=[("n1", f"new{night}")])
        with pytest.warns(dg.DistgsslWarning, match="left alone"):
            site.run()
    assert (site.root / "out/runs/00000001").children() == ["notes.txt"] and (
        site.root / "out/current"
    ).read() == b"mine"


@pytest.mark.parametrize(
    "name", ["labels.tsv", "job.toml", "out/current.json", "inbox/night1.full.tsv", "s.zarr/zarr.json"]
)
def test_the_report_replaces_none_of_the_job_s_files(site, tmp_path, name):
    site.run()
    before = (tmp_path / name).read_bytes()
    with pytest.raises(dg.InputError, match="write it elsewhere"):
        site.run(report=tmp_path / name)
    assert (tmp_path / name).read_bytes() == before


def test_a_run_whose_files_are_gone_is_written_again(site, tmp_path, cli):
    site.job.write_text(site.job.read_text().replace("keep = 2", "keep = 1"))
    site.run()
    site.label(n0="y", n1="y", n70="x", n71="x")
    code, out, _ = cli("reindex", site.job, "--json", "--report", tmp_path / "r.json")
    report = json.loads(out)
    assert code == report["exit_code"] == 4 and report["outcome"] == "held back" and report["held"]["reasons"]
    assert report == json.loads((tmp_path / "r.json").read_text())
    shutil.rmtree(tmp_path / "out/runs/00000002")
    site.run(accept=True)
    site.check(site.links)
    (tmp_path / "out/current/labels.tsv").unlink()
    assert site.run(status=True)["state"] == "pending" and site.run()["outcome"] == "published"
    site.check(site.links)


@pytest.mark.parametrize("spam", [range(0), range(1), range(15)], ids=["lost", "collapsed", "exploded"])
def test_a_small_class_holds_a_night_back(site, spam):
    site.links = [(f"n{u}", f"n{v}") for u, v in zip(*oracles.communities([20, 240, 240], 0)[0].nonzero())]
    site.deliver("night1", full=site.links)
    others = {f"n{i}": "xy"[i // 260] for i in range(20, 500, 8)}
    site.label(**others, **{f"n{i}": "spam" for i in range(5)})
    site.run()
    site.label(**others, **{f"n{i}": "spam" for i in spam})
    with pytest.raises(dg.HeldBackError, match=f"labels of 'spam' went from 5 to {len(spam)}"):
        site.run()
    site.job.write_text(site.job.read_text() + "[guards]\nmax_class_factor = inf\n")
    assert site.run()["outcome"] == "published"


def test_a_class_s_predicted_size_is_guarded_against_the_graph_s_own():
    from distgssl.nightly.guards import Counts, Guards

    def objections(nodes, spam):
        last, new = (Counts(n, n, {"spam": 5}, {"spam": s}) for n, s in ((1000, 42), (nodes, spam)))
        return Guards().objections(last, new, 0.04, 1000)

    assert objections(1000, 5) and objections(1000, 90)
    assert not objections(1000, 60) and not objections(3000, 126) and not objections(3000, 42)


def test_the_status_tells_of_crashes_errors_and_missing_markers(site):
    site.run()
    site.deliver("night2", done=False, add=[("n1", "new")])
    status = site.run(status=True)
    assert status["state"] == "waiting" and "night2.done" in str(status["summary"])
    site.deliver("night2")
    for _ in range(2):
        subprocess.run([sys.executable, "-c", KILLER, "store.update:write_arrays:1", "reindex", site.job])
    status = site.run(status=True)
    assert (status["state"], status["failures"]) == ("failed", 2) and "killed" in status["last_failure"]
    with pytest.raises(dg.ResourceError):
        site.run(memory="1MB")
    assert "needs --memory" in site.run(status=True)["last_failure"]
    site.run()
    assert site.run(status=True)["state"] == "up to date"


def test_a_heartbeat_outlives_any_error(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.01)
    folder, write, errors = dg.Location(tmp_path), dg.Location.write, [RuntimeError("connection reset")] * 3

    def unsteady(*args):
        if errors:
            raise errors.pop()
        write(*args)

    with lease.leased(folder):
        first = lease.latest(folder)[1].beat
        monkeypatch.setattr(dg.Location, "write", unsteady)
        deadline = time.monotonic() + 60
        while errors or lease.latest(folder)[1].beat == first:
            assert time.monotonic() < deadline


def test_a_lease_ends_on_a_full_disk(site, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, lease.leased(site.root / "out/locks"):
        patch.setattr(dg.Location, "write", full)
    lease._ended_here.clear()  # as another process sees it
    assert site.run()["outcome"] == "published"


def copy(files, root):
    for name, content in files.items():
        (root / name).write(content)


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    ("where", "failure", "stride"),
    [("memory", "once", 1), ("memory", "answer lost", 1), ("memory", "lasting", 1), ("s3", "answer lost", 11)],
)
def test_each_storage_request_of_a_night_fails_in_turn(tmp_path, monkeypatch, request, where, failure, stride):
    """Nothing is retried here, so each failure reaches the job. The night updates, classifies, publishes and prunes."""
    monkeypatch.setattr("distgssl.base.failures.RETRY_SECONDS", ())
    root = request.getfixturevalue("bucket") if where == "s3" else dg.Location(f"memory://{os.urandom(4).hex()}")
    site, real, plan = Site(root, tmp_path), location.request, {"count": itertools.count(), "at": None}
    site.job.write_text(site.job.read_text().replace("keep = 2", "keep = 1"))
    site.run()
    site.deliver("night2", add=[("n1", "new")], remove=site.links[:1])
    before, files = site.published(), {name: (root / name).read() for name in root.files()}

    def failing(place, call, *args, **options):
        def attempt():
            turn = next(plan["count"])
            if plan["at"] is None or turn < plan["at"] or (turn > plan["at"] and failure != "lasting"):
                return call()
            if failure == "answer lost":
                call()
            raise ConnectionResetError("injected")

        return real(place, attempt, *args, **options)

    for module in (location, remote):
        monkeypatch.setattr(module, "request", failing)
    site.run()
    requests, after, failed = next(plan["count"]), site.published(), 0
    site.check([*site.links[1:], ("n1", "new")])
    for at in range(0, requests, int(os.environ.get("DISTGSSL_STRIDE", stride))):
        root.remove()
        copy(files, root)
        plan.update(count=itertools.count(), at=at)
        try:
            site.run()
            plan["at"] = None
            assert site.published().equals(after), at
        except dg.OutageError as error:
            plan["at"], failed = None, failed + 1
            assert "injected" in str(error) and (site.published().equals(before) or site.published().equals(after)), at
        site.run()
        assert site.published().equals(after) and site.published("changes").index.tolist() == ["new"], at
        assert dg.verify(root / "s.zarr") and site.run(status=True)["state"] == "up to date", at
    assert requests > 100 and failed > requests / stride / 2
