"""The nightly job. Everything before a run is published can be repeated, so a killed run is finished by the next."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict, astuple, replace
from typing import Any

from distgssl.api.graph import Graph
from distgssl.api.public import documented
from distgssl.api.run import CLUSTER, Run, running
from distgssl.api.updates import apply_steps
from distgssl.base.display import now
from distgssl.base.errors import HeldBackError, InputError
from distgssl.base.ledger import is_within
from distgssl.base.location import PathLike
from distgssl.base.monitor import warn
from distgssl.base.reports import jsonable
from distgssl.base.workspace import Workspace
from distgssl.formats.files import expand, find_files
from distgssl.nightly.inbox import ENTRY, Pending, find_pending
from distgssl.nightly.job import JobFile, read_job
from distgssl.nightly.lease import leased
from distgssl.nightly.output import NAMES, Output, Record
from distgssl.nightly.runs import write_run
from distgssl.nightly.status import describe
from distgssl.store import generations
from distgssl.store.manifest import Generation, digest
from distgssl.store.prune import prune
from distgssl.store.snapshot import Snapshot

SHAPING = ("undirected", "weights", "source", "target", "bipartite", "group", "where")
"""Reading options that change what the stored graph means."""


class _Nightly:
    """One job's places, and the steps of a run."""

    def __init__(self, run: Run, job: JobFile, cluster: dict[str, Any]) -> None:
        self.run, self.job, self.cluster = run, job, cluster
        self.store, self.output = run.store(job.store), Output(run.locate(job.output))
        inputs, outputs = [run.locate(job.labels), run.locate(job.inbox)], [self.output / name for name in NAMES]
        run.ledger.reads(inputs[:1], "the labels")
        inputs += map(run.locate, job.inputs[1:])
        run.ledger.reads([inputs[1] / name for name in inputs[1].children() if ENTRY.fullmatch(name)], "a night")
        run.ledger.reads(outputs, "part of the output")
        for place in (*inputs, self.store):
            if any(is_within(place, each) for each in outputs):
                raise InputError(f"{place} is among the job's results, where it could be deleted; move it")

    def latest(self) -> Generation | None:
        return generations.read_generation(self.store) if generations.numbers(self.store) else None

    def pending(self) -> Pending:
        latest = self.latest()
        return find_pending(
            self.run.locate(self.job.inbox), latest.journal if latest else {}, self.job.ready == "marker"
        )

    def identity(self, generation: Generation) -> str:
        """Digest all that decides the results: the links, the labels, any features and the options."""
        labels = []
        with Workspace(self.run.engine.scratch) as spool:
            for file in (
                file for path in self.job.inputs for file in find_files(path, self.run.locate, spool.location)
            ):
                with file.open() as stream:
                    labels.append(hashlib.file_digest(stream, "sha256").hexdigest())  # type: ignore[call-overload]
        reading = {name: self.job.read.get(name) for name in ("encoding", "reverse_hosts")}
        return digest(
            [generation.fingerprint, labels, self.job.classify, self.job.format, reading, *self.job.ranks.items()]
        )

    def status(self) -> dict[str, Any]:
        current, latest = self.output.read("current"), self.latest()
        pending, changed, problem = Pending([], [], {}), False, None
        try:
            pending = self.pending()
            changed = bool(latest and (not current or current.identity != self.identity(latest)))
        except InputError as error:
            problem = str(error)
        return {"command": "reindex", **describe(self.output, current, pending, changed, problem)}

    def connect(self) -> None:
        """Move to the job's cluster, which a night with nothing new does not need."""
        self.run.connect(self.cluster)
        self.cluster = {}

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
            waiting = f"; {pending.waiting[0]} waits for {pending.awaited}" if pending.waiting else ""
            raise InputError(
                f"{self.store} does not exist, and {run.locate(self.job.inbox)} has no NAME.full crawl to "
                f"make it from{waiting}"
            )
        snapshot = Snapshot(self.store, latest)
        return apply_steps(run, snapshot, steps, journal) if steps else snapshot

    def _new_run(self, graph: Graph, current: Record | None, identity: str, check_lease: Callable[[], None]) -> Record:
        """Return the run for these inputs: the one that was held back if it is whole, or else a new one."""
        held, guards = self.output.read("held"), jsonable(astuple(self.job.guards))
        if held and (held.identity, held.guards) == (identity, guards) and not self.output.missing(held):
            return held
        self.connect()
        return write_run(self.run, self.job, self.output, graph, current, identity, check_lease)

    def execute(self, accept: bool) -> dict[str, Any]:
        run, output = self.run, self.output
        output.check_ownership()
        with leased(output.locks) as check_lease:
            pending, current = self.pending(), output.read("current")
            applied = [night.name for night in pending.nights]
            expand(run.locate(self.job.labels))  # before anything is changed
            if pending.waiting:
                warn(f"{', '.join(pending.waiting)} must wait for {pending.awaited}")
            if applied:
                self.connect()
                run.summary.append(f"applying {', '.join(applied)}")
            graph = Graph(self.update(pending), reverse_hosts=run.reading.reverse_hosts)
            identity, outcome = self.identity(graph.snapshot.generation), "published"
            if current and current.identity == identity and not output.missing(current):
                outcome = "unchanged"
                run.summary.append(f"nothing is new since {current.folder}")
            else:
                current = self._new_run(graph, current, identity, check_lease)
                check_lease()
                if current.reasons and not accept:
                    output.write("held", current)
                    error = HeldBackError(
                        f"held back, and the last results stay: {'; '.join(current.reasons)}. Look at "
                        f"{output / current.changes}, and pass --accept to publish it"
                    )
                    error.report = run.report(graph, outcome="held back", applied=applied, held=asdict(current))
                    raise error
                output.write("current", current := replace(current, published=now()))
                run.summary.append(f"published {output / current.folder}")
                run.done.append(f"{output / current.folder} is published")
            output.tidy(current, self.job.keep)
            if len(generations.numbers(self.store)) > self.job.keep:
                prune(self.store, self.job.keep, frozenset([current.generation]))
        return run.report(graph, outcome=outcome, applied=applied, waiting=pending.waiting, published=asdict(current))


@documented
def reindex(job: PathLike, **options: Any) -> dict[str, Any]:
    """Run a nightly job: apply new link files, classify from last night's scores, check, and publish.

    It is safe to run again at any time. With nothing new it does nothing.

    Parameters
    ----------
    job : path
        A TOML file, whose ``[run]`` table the keywords override.

    Returns
    -------
    dict
        The status, or a report whose ``outcome`` is ``published`` or ``unchanged``.

    Raises
    ------
    HeldBackError
        If too many labels flipped, the graph shrank too much, or a class collapsed or exploded.
    BusyError
        If another run is in progress.
    """
    options = {name: value for name, value in options.items() if value is not None}
    try:
        with running("reindex", {"storage_options": options.get("storage_options")}) as run:
            settings = read_job(run.locate(job))
    except InputError:
        with running("reindex", {name: options.get(name) for name in ("report", "storage_options")}):
            raise  # into the report
    given: dict[str, Any] = {**settings.run, **options}
    if options.keys() & {"scheduler", "workers"}:  # either overrides both
        given.update({name: options.get(name) for name in ("scheduler", "workers")})
    cluster = {name: given.pop(name) for name in CLUSTER if name in given}
    with running("reindex", {**given, **settings.read}) as run:
        run.ledger.reads([run.locate(job)], "the job file")
        nightly = _Nightly(run, settings, cluster)
        return run.publish(nightly.status() if run.option("status") else nightly.execute(run.option("accept")))
