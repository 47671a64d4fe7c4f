import io
import json
import signal
import subprocess
import sys

import pandas as pd
import pytest

import distgssl as dg
from distgssl.nightly import lease
from tests import oracles


class Site:
    """A job file, with its inbox, store and results under `root`."""

    def __init__(self, root, folder, extra=""):
        self.root, self.job = root, folder / "job.toml"
        paths = "".join(
            f'{key} = "{root / name}"\n'
            for key, name in {"store": "s.zarr", "inbox": "inbox", "labels": "labels.tsv", "output": "out"}.items()
        )
        self.job.write_text(f'{paths}format = "tsv"\nkeep = 2\n{extra}')
        self.flags = ["--storage-options", json.dumps(root.options)]
        self.links = [(f"n{u}", f"n{v}") for u, v in zip(*oracles.communities([60, 60], 0)[0].nonzero())]
        self.label(n0="x", n1="x", n70="y", n71="y")
        self.deliver("night1", full=self.links)

    def label(self, **labels):
        self.labels = labels
        (self.root / "labels.tsv").write("".join(f"{node}\t{kind}\n" for node, kind in labels.items()).encode())

    def deliver(self, night, done=True, **kinds):
        for kind, links in kinds.items():
            (self.root / f"inbox/{night}.{kind}.tsv").write("".join(f"{u}\t{v}\n" for u, v in links).encode())
        if done:
            (self.root / f"inbox/{night}.done").write(b"")

    def run(self, **options):
        return dg.reindex(self.job, storage_options=self.root.options, **options)

    def published(self, name="labels"):
        current = json.loads((self.root / "out/current.json").read())
        return (
            pd.read_csv(io.BytesIO((self.root / "out" / current[name]).read()), sep="\t", keep_default_na=False)
            .set_index("node")
            .sort_index()
        )

    def check(self, links):
        expected = dg.classify(links, self.labels).to_pandas().set_index("node").sort_index().fillna("")
        assert self.published()["label"].to_dict() == expected["label"].to_dict()
        assert self.published()["confidence"].to_numpy() == pytest.approx(expected["confidence"].to_numpy(), abs=1e-4)
        assert set(oracles.edge_set(dg.open_graph(self.root / "s.zarr"))[0]) == set(links)


@pytest.fixture
def site(tmp_path):
    return Site(dg.Location(tmp_path), tmp_path)


def test_nights_apply_once_and_in_order(site, tmp_path):
    assert site.run(status=True)["pending"] == ["night1"]
    assert [site.run()["outcome"] for _ in range(2)] == ["published", "unchanged"]
    gone = [link for link in site.links if "n30" in link]
    site.deliver("night2", add=[("new", "n80"), ("n5", "passing")], remove=gone)
    site.deliver("night10", remove=[("n5", "passing")])
    assert site.run()["applied"] == ["night2", "night10"]
    links = [link for link in site.links if link not in gone] + [("new", "n80")]
    site.check(links)
    assert site.published("changes").to_dict("index") == {
        "n30": {"old": "x", "new": ""},
        "new": {"old": "", "new": "y"},
    }
    assert "started from an earlier result" in (tmp_path / "out/current/report.json").read_text()
    site.deliver("night11", full=links[::-1][3:])
    site.deliver("night12", add=[("n1", "last")])
    site.run()
    site.check([*links[:-3], ("n1", "last")])
    assert (site.root / "out/runs").children() == ["00000002", "00000003"] and len(
        dg.generations(tmp_path / "s.zarr")
    ) == 2
    assert site.run(status=True)["state"] == "up to date"


def test_new_labels_or_options_alone_make_a_run(site):
    site.run()
    site.label(**site.labels, n9="x")
    assert site.run()["outcome"] == "published"
    site.job.write_text(site.job.read_text() + "[classify]\nalpha = 0.8\nscores = true\n")
    assert site.run(status=True)["state"] == "pending" and site.run()["outcome"] == "published"
    assert list(site.published().columns) == ["label", "confidence", "score_x", "score_y"]


def test_an_unfinished_night_waits_and_holds_up_later_ones(site):
    site.run()
    site.deliver("night2", done=False, add=[("n1", "half")])
    site.deliver("night3", add=[("n1", "later")])
    with pytest.warns(dg.DistgsslWarning, match="night2, night3 must wait"):
        assert site.run()["outcome"] == "unchanged"
    site.deliver("night2", add=[("n1", "half"), ("n1", "whole")])
    site.run()
    site.check([*site.links, ("n1", "half"), ("n1", "whole"), ("n1", "later")])
    site.deliver("night2", add=[("n1", "changed")])
    with pytest.raises(dg.InputError, match="changed after night2 was applied"):
        site.run()
    (site.root / "inbox/night2.add.tsv").remove()
    site.deliver("night2b", add=[("n1", "late")])
    with pytest.raises(dg.InputError, match="came after the later night3"):
        site.run()


@pytest.mark.parametrize("cause", ["flipped", "edges fell"])
def test_a_guard_holds_until_accepted(site, cli, cause):
    site.run()
    before = site.published()
    if cause == "flipped":
        site.label(n0="y", n1="y", n70="x", n71="x")
    else:
        site.deliver("night2", remove=site.links[::3])
    for _ in range(2):
        code, _, err = cli("reindex", site.job)
        assert code == 4 and cause in err and site.published().equals(before)
        assert all(line[:2] == "20" and line[19:21] == "Z " for line in err.splitlines())
    assert "state: held back" in cli("reindex", site.job, "--status")[1]
    assert cli("reindex", site.job, "--accept")[0] == cli("reindex", site.job)[0] == 0
    site.check(site.links if cause == "flipped" else [link for link in site.links if link not in site.links[::3]])


def test_nothing_is_skipped_repeated_or_deleted_unnoticed(site, tmp_path):
    site.run()
    for name in (
        "inbox/night2.add.tsv.md5",
        "inbox/night2.add.tsv.bak",
        "inbox/._night2.add.tsv",
        "out/runs/20261231/mine",
    ):
        (site.root / name).write(b"stray\tfile\n")
    site.deliver("night2", add=[("n1", "new")])
    (site.root / "inbox/night2.remove.tsv.part").write(b"")
    assert site.run(status=True)["waiting"] == ["night2"]
    (site.root / "inbox/night2.remove.tsv.part").remove()
    site.run()
    site.check([*site.links, ("n1", "new")])
    assert (tmp_path / "out/runs/20261231/mine").exists()
    dg.ingest(site.links[1:], tmp_path / "s.zarr", overwrite=True)
    site.run()
    site.check(site.links[1:])
    site.job.write_text(site.job.read_text() + "[read]\nundirected = true\n")
    with pytest.raises(dg.InputError, match=r"\[read\] has changed"):
        site.run()
    site.deliver("2027-01-02", add=[("n1", "sorts first")])
    with pytest.raises(dg.InputError, match="came after the later"):
        site.run()


def test_a_crawl_may_change_the_type_of_its_ids(site):
    site.run()
    pd.DataFrame({"source": [1, 2], "target": [2, 3]}).to_parquet((site.root / "inbox/night2.full.parquet").path)
    site.deliver("night2")
    site.label(**{"1": "x", "3": "y"})
    with pytest.warns(dg.DistgsslWarning):
        site.run(accept=True)
    assert len(site.published("changes")) == 123


def test_an_overlapping_run_exits_5(site, cli):
    with lease.leased(site.root / "out/locks"):
        assert cli("reindex", site.job)[0] == 5 and site.run(status=True)["state"] == "running"
    assert cli("reindex", site.job)[0] == 0


def test_a_dead_run_on_another_machine_expires(site, monkeypatch):
    record = {"machine": "elsewhere", "pid": 1, "born": 0, "started": "", "beat": lease.time.time(), "ended": False}
    (site.root / "out/locks/00000001/lease.json").write(json.dumps(record).encode())
    with pytest.raises(dg.BusyError):
        site.run()
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0)
    assert site.run()["outcome"] == "published"


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("[classify]\nignore_class = 1.5", "in quotes"),
        ('[guards]\nmax_shrink = "0.1"', "without quotes"),
        ("kep = 3", "did you mean 'keep'"),
        ("[guards]\nmax_flips = 1", "did you mean 'max_flipped'"),
        ("alpha = 0.5", r"under \[classify\]"),
        ("[gaurds]", "did you mean 'guards'"),
        ('warm_start = "no"', "true or false"),
        ("[classify]\nalpha = 2", "below 1"),
        ("= 1", "line 7"),
    ],
)
def test_mistakes_in_the_job_file(tmp_path, extra, message):
    with pytest.raises(dg.InputError, match=f"job.toml: .*{message}"):
        Site(dg.Location(tmp_path), tmp_path, extra).run()


KILLER = """
import importlib, os, signal, sys
from distgssl.cli.main import main
module, name, calls = sys.argv[1].split(":")
module, count = importlib.import_module("distgssl." + module), [0]
original = getattr(module, name)
def dying(*args, **options):
    value = original(*args, **options)
    count[0] += 1
    if count[0] == int(calls):
        os.kill(os.getpid(), signal.SIGKILL)
    return value
setattr(module, name, dying)
sys.exit(main(sys.argv[2:]))
"""
STAGES = [
    "store.blocks:write_array:2",  # within the ingest of a new crawl
    "store.generations:publish:1",  # between that and the changes that follow it
    "store.update:write_arrays:1",
    "store.generations:publish:1",  # after the update
    "methods.auto.model:decide:1",
    "nightly.runs:write_table:1",
    "nightly.runs:write_json:1",  # everything is written, and nothing published
    "nightly.output:write_json:1",  # published, and not yet tidied
]


@pytest.mark.slow
@pytest.mark.parametrize("where", ["disk", "s3"])
def test_a_run_killed_at_each_stage_is_finished_by_the_next(tmp_path, request, where):
    site = Site(request.getfixturevalue("bucket") if where == "s3" else dg.Location(tmp_path), tmp_path)
    site.run()
    before, links = site.published(), [*site.links[2:], ("n1", "new")]
    site.deliver("night2", full=site.links[1:])
    site.deliver("night3", add=links[-1:], remove=site.links[1:2])
    for stage in STAGES:
        killed = subprocess.run(
            [sys.executable, "-c", KILLER, stage, "reindex", site.job, *site.flags], capture_output=True
        )
        assert killed.returncode == -signal.SIGKILL, (stage, killed.stderr)
        assert dg.verify(site.root / "s.zarr") and site.published().equals(before) == (stage != STAGES[-1])
    assert site.run()["outcome"] == "unchanged"
    site.check(links)
    assert site.published("changes").index.tolist() == ["new"]
    assert [each["generation"] for each in dg.generations(site.root / "s.zarr")] == [2, 3]
