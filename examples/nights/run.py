"""Three nights of a nightly job: a full crawl, a few changes, and a broken crawl that a guard holds back.

python examples/nights/run.py [FOLDER]
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent


def main(site):
    def reindex(*flags):
        print("\n$ distgssl reindex job.toml", *flags, flush=True)
        code = subprocess.run([sys.executable, "-m", "distgssl", "reindex", site / "job.toml", *flags]).returncode
        print("exit code", code, flush=True)

    (site / "inbox").mkdir(parents=True)
    shutil.copy(HERE / "job.toml", site)
    shutil.copy(HERE.parent / "web/labels.tsv", site)
    shutil.copy(HERE.parent / "web/edges.tsv", site / "inbox/2027-01-01.full.tsv")
    for night in ("2027-01-01", "2027-01-02", "2027-01-03"):
        for file in (HERE / "arrivals").glob(f"{night}.*"):
            shutil.copy(file, site / "inbox")
        (site / f"inbox/{night}.done").touch()
        reindex()
    reindex("--status")
    print("\nStill published, from the second night:")
    print((site / "results/runs/00000002/changes.tsv").read_text())
    reindex("--accept")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else folder))
