"""Only what we wrote, or what was named as an output, is replaced or deleted."""

import json
import os
import pickle
import signal
import stat
import subprocess
import sys
import threading

import pytest

import distgssl as dg
from distgssl.base import disk, owners
from distgssl.base.workspace import Workspace
from tests.conftest import COMMAND

RING = [(i, (i + 1) % 50) for i in range(50)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "e.tsv").write_text("".join(f"{u}\t{v}\n" for u, v in RING))
    (tmp_path / "l.tsv").write_text("0\ta\n25\tb\n999\tb\n")
    return tmp_path


def shell(line):
    return subprocess.run(["bash", "-c", line.replace("distgssl", " ".join(COMMAND))], capture_output=True, text=True)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "classify e.tsv l.tsv --report l.tsv",
        "classify e.tsv l.tsv --report l.tsv --alpha 7",
        "classify e.tsv l.tsv --report e.tsv --nonsense",
        "classify e.tsv l.tsv -o link.tsv",
        "classify e.tsv l.tsv -o hard.tsv",
        "pagerank e.tsv --warm-start warm.tsv --report warm.tsv",
        "pagerank s.zarr --report s.zarr/generations/00000001/zarr.json",
        "pagerank s.zarr -o s.zarr/data/new.tsv",
        "prune s.zarr --keep 1 --report s.zarr/generations/00000002/zarr.json",
        "update s.zarr --add e.tsv --report e.tsv",
        "ingest e.tsv -o new.zarr --report new.zarr/zarr.json",
        "cluster e.tsv -k 2 --embedding x.tsv -o ./x.tsv",
        "cluster e.tsv -k 2 --embedding e.tsv",
        "pagerank e.tsv -o p.parquet --parts --report p.parquet/r.json",
        "info e.tsv --storage-options @keys.json --report keys.json",
    ],
)
def test_no_output_lands_on_an_input_or_another_output(folder, cli, line):
    dg.pagerank(dg.ingest("e.tsv", "s.zarr"), output="warm.tsv")
    (folder / "link.tsv").symlink_to("e.tsv")
    (folder / "keys.json").write_text("{}")
    os.link("l.tsv", "hard.tsv")
    before = contents(folder)
    assert cli(*line.split())[0] == 2
    assert contents(folder).items() >= before.items() and not (folder / "s.zarr/generations/00000002").exists()


def test_a_result_may_replace_its_own_warm_start(folder, cli):
    assert (
        cli("pagerank", "e.tsv", "-o", "r.tsv")[0]
        == cli("pagerank", "e.tsv", "--warm-start", "r.tsv", "-o", "r.tsv")[0]
        == 0
    )


def test_streams_stay_streams(folder):
    (folder / "job.log").write_text("earlier\n")
    assert shell("distgssl pagerank e.tsv --report /dev/stderr -o /dev/stdout 2>>job.log >>job.log").returncode == 0
    log = (folder / "job.log").read_text()
    assert log.startswith("earlier\n") and '"command": "pagerank"' in log and "node\tscore" in log
    os.mkfifo("pipe")
    heard = []
    reader = threading.Thread(target=lambda: heard.append((folder / "pipe").read_text()))
    reader.start()
    dg.pagerank("e.tsv", report="pipe")
    reader.join()
    assert json.loads(heard[0])["command"] == "pagerank" and stat.S_ISFIFO(os.stat("pipe").st_mode)


@pytest.mark.parametrize("parts", [False, True])
def test_a_replaced_result_keeps_its_link_and_its_mode(folder, parts):
    result, mode = dg.pagerank("e.tsv"), 0o700 if parts else 0o600
    result.write("real.parquet", parts=parts)
    os.chmod("real.parquet", mode)
    os.symlink("real.parquet", "link.parquet")
    result.write("link.parquet", parts=parts)
    assert os.path.islink("link.parquet") and stat.S_IMODE(os.stat("real.parquet").st_mode) == mode


def test_what_a_killed_writer_left_goes_and_blocks_nothing(folder):
    result = dg.pagerank("e.tsv")
    result.write("p.parquet", parts=True)
    script = "import distgssl, os, sys\nwith distgssl.Location(sys.argv[1]).replacing(): os.kill(os.getpid(), 9)"
    for name in ("r.tsv", "p.parquet/x"):
        assert subprocess.run([sys.executable, "-c", script, name]).returncode == -signal.SIGKILL
    assert len(list(folder.rglob(".*"))) == 2
    result.write("p.parquet", parts=True)
    assert not list(folder.rglob(".*"))


def test_another_host_s_workspace_stays_until_it_has_been_still_for_a_week(tmp_path):
    theirs = tmp_path / f"{disk.TEMPORARY}{'0' * 12}-{2**22 + 1}-{'0' * 12}"
    theirs.mkdir()
    with Workspace(dg.Location(tmp_path)) as ours:
        Workspace(dg.Location(tmp_path)).close()
        assert theirs.exists() and ours.location.exists()
    os.utime(theirs, (0, theirs.stat().st_mtime - owners.ABANDONED_SECONDS - 1))
    Workspace(dg.Location(tmp_path)).close()
    assert not list(tmp_path.iterdir())


def test_macos_flushes_the_drive(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr("sys.platform", "darwin")
    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr("fcntl.fcntl", lambda _, operation: calls.append(operation))
    dg.Location(tmp_path / "a").write(b"x")
    disk.sync_tree(str(tmp_path))
    assert calls == [51] * 3  # the file, its name, and the tree


@pytest.mark.parametrize("harm", ["2>&-", "2>/dev/full", "2> >(true)"])
def test_the_work_is_done_whatever_became_of_standard_error(folder, harm):
    done = shell(f"sleep 0.1; distgssl classify e.tsv l.tsv {harm}")
    assert done.returncode == 0 and done.stdout.count("\n") == done.stdout.count("\t") / 2 == 51


@pytest.mark.parametrize("line", ["info e.tsv >/dev/full", "pagerank e.tsv >/dev/full", "pagerank e.tsv >&-"])
def test_a_lost_standard_output_is_an_error(folder, line):
    done = shell(f"distgssl {line}")
    assert done.returncode == 2 and "standard output" in done.stderr and "Traceback" not in done.stderr


def test_a_reader_that_has_enough_does_not_stop_the_other_outputs(folder):
    assert shell("set -o pipefail; distgssl pagerank e.tsv --report r.json | true").returncode == 0
    assert json.loads((folder / "r.json").read_text())["iterations"]


@pytest.mark.parametrize(
    ("line", "code"),
    [("info absent.tsv --json", 2), ("info e.tsv --json --nonsense", 2), ("classify e.tsv l.tsv --max-iter 1", 3)],
)
def test_a_failure_is_reported(folder, cli, line, code):
    cli("pagerank", "e.tsv", "--report", "r.json")
    found, out, err = cli(*line.split(), "--report", "r.json")
    report = json.loads((folder / "r.json").read_text())
    assert found == report["exit_code"] == code and report["outcome"] == "failed" and report["error"] in err
    assert "--json" not in line or json.loads(out) == report


@pytest.mark.parametrize("line", ["generations s.zarr", "prune s.zarr --keep 1", "rollback s.zarr --to 1"])
def test_every_command_reports(folder, cli, line):
    dg.ingest("e.tsv", "s.zarr")
    assert cli(*line.split(), "--report", "r.json")[0] == 0
    assert json.loads((folder / "r.json").read_text())["command"] == line.split()[0]


def test_a_full_disk_does_not_deny_what_was_published(folder):
    dg.ingest("e.tsv", "s.zarr")
    with pytest.raises(dg.ResourceError, match=r"disk is full.*generation 2 of .* is published"):
        dg.update("s.zarr", add=[("1", "7")], report="/dev/full")


def test_a_pickled_result_outlives_its_graph():
    result = dg.cluster(RING, 2)
    table, packed = result.to_arrow(), pickle.dumps(result)
    del result
    assert pickle.loads(packed).to_arrow().equals(table) and len(pickle.loads(packed).embedding.to_arrow()) == 50


def test_piped_labels_go_through_the_scratch_folder(folder, monkeypatch):
    used = []
    monkeypatch.setattr(disk, "sweep", used.append)
    read, write = os.pipe()
    os.write(write, b"0\ta\n25\tb\n")
    os.close(write)
    dg.classify("e.tsv", f"/dev/fd/{read}", scratch="scratch")
    assert used and all(path.startswith(str(folder / "scratch")) for path in used)
