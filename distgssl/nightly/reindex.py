"""The nightly job.

Its output folder has ``runs/<number>/`` with each run's files, and ``current.json``, whose replacement
publishes one. Everything before that step can be repeated, so a killed run is finished by the next.
"""

import contextlib
import hashlib
import json
import os
from typing import Any, Unpack

from distgssl.api.graph import Graph
from distgssl.api.options import RunOptions
from distgssl.api.run import Run, running, write_json
from distgssl.api.updates import apply_steps
from distgssl.base.display import now
from distgssl.base.errors import HeldBackError, InputError, StoreError
from distgssl.base.location import PathLike
from distgssl.base.monitor import warn
from distgssl.formats.files import expand
from distgssl.nightly.inbox import Pending, find_pending
from distgssl.nightly.job import JobFile, read_job
from distgssl.nightly.lease import holder, leased
from distgssl.nightly.runs import FORMAT_VERSION, write_run
from distgssl.store import generations
from distgssl.store.manifest import Generation, digest
from distgssl.store.snapshot import Snapshot

SHAPING = ("undirected", "weights", "source", "target")
"""Reading options that change what the stored graph means."""


class _Nightly:
    """One job's places, and the steps of a run."""

    def __init__(self, run: Run, job: JobFile) -> None:
        self.run, self.job = run, job
        self.store, self.output = run.locate(job.store), run.locate(job.output)

    def record(self, name: str) -> dict[str, Any] | None:
        """Read ``current`` or ``held``."""
        file = self.output / f"{name}.json"
        try:
            record = json.loads(file.read())
            version = record["format_version"]
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError):
            raise StoreError(f"{file} is damaged; restore it, or move it and the runs away to start afresh") from None
        if version != FORMAT_VERSION:
            raise StoreError(
                f"{file} has format version {version}, and this distgssl reads {FORMAT_VERSION}; upgrade it"
            )
        return record

    def latest(self) -> Generation | None:
        return generations.read_generation(self.store) if generations.numbers(self.store) else None

    def pending(self) -> Pending:
        latest = self.latest()
        return find_pending(self.run.locate(self.job.inbox), latest.journal if latest else {}, self.job.needs_marker)

    def identity(self, generation: Generation) -> str:
        """Digest all that decides the results: the links, the labels and the options."""
        labels = []
        for file in expand(self.run.locate(self.job.labels)):
            with file.open() as stream:
                labels.append(hashlib.file_digest(stream, "sha256").hexdigest())  # type: ignore[call-overload]
        reading = {name: self.job.read.get(name) for name in ("encoding", "reverse_hosts")}
        return digest([generation.fingerprint, labels, self.job.classify, self.job.format, reading])

    def status(self) -> dict[str, Any]:
        current, held, pending, latest = self.record("current"), self.record("held"), self.pending(), self.latest()
        running_now, names = holder(self.output / "locks"), [night.name for night in pending.nights]
        stale = bool(names or (latest and (not current or current["identity"] != self.identity(latest))))
        state = (
            "running"
            if running_now
            else "held back"
            if held
            else "pending"
            if stale
            else "up to date"
            if current
            else "empty"
        )
        lines = {
            "state": state,
            "published": current
            and (
                f"{current['folder']} at {current['published']}: {current['nodes']:,} nodes, {current['edges']:,} edges"
            ),
            "pending": ", ".join(names) or (stale and not held and "the store, labels or options changed"),
            "waiting to be complete": ", ".join(pending.waiting),
            "held back": held and f"{held['folder']}: {'; '.join(held['reasons'])}",
            "running": running_now,
        }
        summary = [f"{name}: {value}" for name, value in lines.items() if value]
        return {
            "state": state,
            "published": current,
            "pending": names,
            "waiting": pending.waiting,
            "held": held,
            "running": running_now,
            "summary": summary,
        }

    def update(self, pending: Pending) -> Snapshot:
        """Apply the pending nights. Each generation's journal names exactly what it includes."""
        run, latest = self.run, self.latest()
        steps = [
            (kind == "add", night.entries[kind])
            for night in pending.nights
            for kind in ("remove", "add")
            if kind in night.entries
        ]
        shaping = {name: self.job.read[name] for name in SHAPING if self.job.read.get(name)}
        journal = {**pending.journal, "read": shaping}
        journal.pop("ingested", None)
        if pending.nights and "full" in (first := pending.nights[0]).entries:
            # With changes still to come, the crawl is only noted, so that a rerun skips it and applies those.
            noted = (
                {**(latest.journal if latest else {}), "read": shaping, "ingested": first.sizes} if steps else journal
            )
            if not latest or latest.journal != noted:
                latest = run.ingest(
                    lambda spool: run.source(first.entries["full"], spool, vertices=first.entries.get("vertices")),
                    self.store,
                    True,
                    noted,
                ).snapshot.generation
        elif latest and latest.journal.get("read", shaping) != shaping:
            raise InputError(
                f"[read] has changed since {self.store} was built; restore it, or deliver a new NAME.full crawl"
            )
        if latest is None:
            waiting = f"; {pending.waiting[0]} waits for {pending.waiting[0]}.done" if pending.waiting else ""
            raise InputError(
                f"{self.store} does not exist, and {run.locate(self.job.inbox)} has no NAME.full crawl to "
                f"make it from{waiting}"
            )
        snapshot = Snapshot(self.store, latest)
        return apply_steps(run, snapshot, steps, journal) if steps else snapshot

    def tidy(self, current: dict[str, Any]) -> None:
        """Do what follows publishing. A run that was killed just then leaves it to the next."""
        (self.output / "held.json").remove()
        link, draft = (self.output / "current").path, (self.output / ".current").path
        if self.output.is_local and not (os.path.islink(link) and os.readlink(link) == current["folder"]):
            with contextlib.suppress(OSError):  # not every system allows links, and current.json is enough
                if os.path.islink(draft):
                    os.remove(draft)
                os.symlink(current["folder"], draft, target_is_directory=True)
                if os.name == "nt" and os.path.islink(link):  # it cannot replace a link to a folder
                    os.remove(link)
                os.replace(draft, link)
        for number in generations.numbered(self.output / "runs"):
            if number <= current["run"] - self.job.keep or number == current["run"] + 1:
                (self.output / f"runs/{number:08d}").remove()
        if len(generations.numbers(self.store)) > self.job.keep:
            generations.prune(self.store, self.job.keep, frozenset([current["generation"]]))

    def execute(self, accept: bool) -> dict[str, Any]:
        run = self.run
        with leased(self.output / "locks") as check_lease:
            pending, current, held = self.pending(), self.record("current"), self.record("held")
            if not current and set(generations.numbered(self.output / "runs")) - {1}:
                raise StoreError(
                    f"{self.output} has runs but no current.json; restore that, or move the runs away to start afresh"
                )
            expand(run.locate(self.job.labels))  # before anything is changed
            if pending.waiting:
                marker = f" ({pending.waiting[0]}.done)" if self.job.needs_marker else ""
                warn(f"{', '.join(pending.waiting)} must wait until {pending.waiting[0]} is complete{marker}")
            run.summary += [f"applying {', '.join(night.name for night in pending.nights)}"] if pending.nights else []
            graph = Graph(self.update(pending), reverse_hosts=run.reading.reverse_hosts)
            identity, outcome = self.identity(graph.snapshot.generation), "published"
            if current and current["identity"] == identity:
                outcome = "unchanged"
                run.summary.append(f"nothing is new since {current['folder']}")
            else:
                guards = [self.job.max_flipped, self.job.max_shrink]
                same = held and (held["identity"], held["guards"]) == (identity, guards)
                current = (
                    held
                    if held and same
                    else {**write_run(run, self.job, self.output, graph, current, identity), "guards": guards}
                )
                check_lease()
                if current["reasons"] and not accept:
                    write_json(self.output / "held.json", current)
                    raise HeldBackError(
                        f"held back, and the last results stay: {'; '.join(current['reasons'])}. Look at "
                        f"{self.output / current['changes']}, and pass --accept to publish it"
                    )
                write_json(self.output / "current.json", current := {**current, "published": now()})
                run.summary.append(f"published {self.output / current['folder']}")
            self.tidy(current)
        return run.report(graph, outcome=outcome, applied=[night.name for night in pending.nights], published=current)


def reindex(
    job: PathLike, *, status: bool = False, accept: bool = False, **options: Unpack[RunOptions]
) -> dict[str, Any]:
    """Run a nightly job: apply new link files, classify from last night's scores, check, and publish.

    It is safe to run again at any time. With nothing new it does nothing.

    Parameters
    ----------
    job : path
        A TOML file.
    status : bool
        Only say what is published, pending, held back or running.
    accept : bool
        Publish even what a guard holds back.
    **options
        `report`, `quiet` and the keywords of `connect`, which override the file's ``[run]`` table.

    Returns
    -------
    dict
        The status, or a report whose ``outcome`` is ``published`` or ``unchanged``.

    Raises
    ------
    HeldBackError
        If too many labels flipped or the graph shrank too much.
    BusyError
        If another run is in progress.
    """
    with running("reindex", {"storage_options": options.get("storage_options")}, RunOptions) as run:
        settings = read_job(run.locate(job))
    given: dict[str, Any] = {**settings.run, **{name: value for name, value in options.items() if value is not None}}
    cluster: dict[str, Any] = {name: given.pop(name) for name in ("scheduler", "workers") if name in given}
    if options.get("scheduler") or options.get("workers"):
        cluster = {name: options.get(name) for name in ("scheduler", "workers")}  # type: ignore[misc]
    with running("reindex", {**given, **settings.read}) as run:
        if status:
            return run.publish(_Nightly(run, settings).status())
        state = _Nightly(run, settings).status() if cluster else {"state": None}
    idle = state["state"] in ("up to date", "running")  # no cluster is needed to find that out for certain
    with running("reindex", {**given, **({} if idle else cluster), **settings.read}) as run:
        return run.publish(_Nightly(run, settings).execute(accept))
