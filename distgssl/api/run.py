"""What every public function does around its own work: options, graph, labels, errors and the report."""

import contextlib
import os
import time
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from distgssl.api.commands import COMMANDS
from distgssl.api.graph import Graph
from distgssl.base.display import is_interactive, showing
from distgssl.base.errors import DistgsslError, HeldBackError, InputError, StoreError
from distgssl.base.extras import need
from distgssl.base.failures import local_failure
from distgssl.base.ledger import Ledger
from distgssl.base.location import Location, PathLike
from distgssl.base.monitor import Monitor, active_monitor, warn
from distgssl.base.reports import failure_report, jsonable, write_failure, write_json
from distgssl.base.types import Report
from distgssl.base.version import __version__
from distgssl.base.wording import flag, for_caller
from distgssl.formats import arrow
from distgssl.formats.edges import open_source
from distgssl.formats.files import is_path
from distgssl.formats.options import ReadOptions
from distgssl.formats.output import output_kind
from distgssl.formats.source import NodeRange, Piece, Source
from distgssl.kernels.jit import deferring_interrupts
from distgssl.runtime.client import using
from distgssl.runtime.engine import Engine, EngineTasks
from distgssl.runtime.settings import ClusterOptions, Settings
from distgssl.store import generations
from distgssl.store.ingest import build_generation
from distgssl.store.journal import journaled
from distgssl.store.manifest import Generation
from distgssl.store.prune import prune
from distgssl.store.snapshot import Snapshot
from distgssl.store.spill import in_memory

_READING = list(ReadOptions.declared())
CLUSTER = list(ClusterOptions.declared())
RESUMABLE_BYTES = 1 << 30
"""Less input than this takes only seconds to read again."""
PLOTS = (".png", ".svg", ".pdf")


def _last_journal(store: Location) -> dict[str, Any]:
    """Keep a nightly job's record across an ingest by hand, or the job would apply its old files again."""
    with contextlib.suppress(StoreError):
        return generations.read_generation(store).journal
    return {}


class Run:
    """One call of a public function."""

    def __init__(self, command: str, options: dict[str, Any], stack: contextlib.ExitStack) -> None:
        self.command, self.options, self.stack = command, options, stack
        self.reading = ReadOptions()
        self.ledger = Ledger()
        self.summary: list[str] = []
        self.done: list[str] = []
        """What has been published, and stays so even if the call now fails."""
        self.engine: Engine
        self.locate = Settings(storage_options=options.get("storage_options")).locate
        self._started = time.perf_counter()

    def open(self) -> None:
        """Refuse now what could otherwise fail only after the work is done, and then choose where it runs."""
        options, own = self.options, COMMANDS[self.command].own if self.command in COMMANDS else {}
        settings = {name: options[name] for name in Settings.declared() if name in options}
        if "report" in options:  # first, so that any other mistake is reported there
            storage = self.stack.enter_context(using(storage_options=options.get("storage_options")))
            self.locate = storage.settings.locate
            self.output("report")
        self.engine = self.stack.enter_context(using(**settings))
        self.locate = self.engine.settings.locate
        keys = [options.get(name) for name in ("tls_ca_file", "tls_cert", "tls_key")]
        keys.append(getattr(options.get("storage_options"), "file", None))
        self.ledger.reads([self.locate(file) for file in keys if file], "a file of credentials")
        self.reading = ReadOptions.among({name: options[name] for name in options.keys() - own})
        if target := self.output("output"):
            output_kind(target, options.get("parts"))
        if target := self.output("plot"):
            need("matplotlib", "plot")
            if not target.name.endswith(PLOTS):
                raise InputError(f"--plot {target}: the name must end in {', '.join(PLOTS)}")
        self.connect({name: options[name] for name in CLUSTER if name in options})

    def option(self, name: str) -> Any:
        """Return one of the command's keywords, checked, or its default."""
        declared = COMMANDS[self.command].options[name]
        return declared.values.check(name, self.options[name]) if name in self.options else declared.default

    def connect(self, cluster: dict[str, Any]) -> None:
        """Do the rest of the call on the cluster that some keywords of `connect` name, if they name one."""
        self.engine = self.stack.enter_context(using(**cluster))

    def output(self, name: str, path: PathLike | None = None) -> Location | None:
        """Record where the keyword `name` says to write, and check that this will be possible."""
        path = self.options.get(name) if path is None else path
        if path is None or (path == "-" and name != "report"):
            return None
        target = self.ledger.writes(name, self.locate("/dev/stdout" if path == "-" else path))
        if target.is_local and not target.is_stream:
            folder = Location(os.path.realpath(target.path)).parent
            while not folder.exists():
                folder = folder.parent
            if not (folder.is_folder() and os.access(folder.path, os.W_OK)):
                raise InputError(f"{target}: cannot write in {folder}")
            if name in ("report", "plot") and target.is_folder():
                raise InputError(f"{target} is a folder; name a file")
        return target

    def published(self, store: Location, generation: Generation) -> Snapshot:
        """Note a new generation, and open it."""
        self.done.append(f"generation {generation.number} of {store} is published")
        return Snapshot(store, generation)

    def source(self, edges: Any, spool: Location, others: Sequence[Any] = (), **changes: Any) -> Source:
        """Decide how to read some edges, among whose files the job's `others` may lie."""
        beside = [self.locate(other) for other in others if is_path(other) and other != "-"]
        source = open_source(edges, replace(self.reading, **changes), self.locate, spool, beside)
        self.ledger.reads(source.files)
        return source

    def ingest(
        self,
        open_source: Callable[[Location], Source],
        store: PathLike | None,
        overwrite: bool = False,
        journal: dict[str, Any] | None = None,
    ) -> Graph:
        """Store a source, which may keep files in the folder that it is given. Without `store`, temporarily."""
        engine = self.engine
        with contextlib.ExitStack() as failure:
            home = None if store is not None else engine.workspace()
            location = home.location / "graph.zarr" if home else self.store(store)  # type: ignore[arg-type]
            if home:
                failure.enter_context(home)
            with (
                generations.creating(location, overwrite, durable=not home) as draft,
                engine.workspace(location) as work,
            ):
                source = open_source(work.location / "input")
                engine.check_visible(draft.root / "zarr.json", *source.files[:1])
                tasks = engine.tasks()
                generation, decomposed = self._build(source, draft, work.location, tasks, None if home else location)
                generation.journal = _last_journal(location) if journal is None else journal
                generation = generations.commit(draft, generation, "ingest")
            failure.pop_all()
        snapshot = Snapshot(location, generation) if home else self.published(location, generation)
        if generation.number > 2 and journal is None:  # a nightly job prunes for itself
            with contextlib.suppress(StoreError):  # the one replaced may be damaged, which is why it was
                prune(location, 2)  # its readers can finish
        self.summary += source.notes
        merged = "added up" if generation.weighted else "counted once"
        self.summary += [f"{generation.duplicates:,} repeated edges {merged}"] if generation.duplicates else []
        self.summary += (
            [f"{generation.zero_weights:,} rows of weight 0 made no edge"] if generation.zero_weights else []
        )
        if generation.bad_rows:
            warn(source.notes[-1])
        composed = [unicodedata.normalize("NFC", name) for name in decomposed]
        if composed and (twins := np.flatnonzero(snapshot.find(arrow.from_list(composed), tasks) >= 0)).size:
            warn(
                f"some ids differ only in how their accents are encoded, and are different nodes, such as "
                f"{composed[twins[0]]!a} and {decomposed[twins[0]]!a}; normalise the input if they are one"
            )
        return Graph(snapshot, home, originals=source.originals, order=source.order)

    def _build(
        self, source: Source, draft: generations.Draft, folder: Location, tasks: EngineTasks, store: Location | None
    ) -> tuple[Generation, list[str]]:
        """Pass a small graph between the stages in memory, and record the progress of large files into a `store`."""
        stamps = [file.stamp() for file in source.files] if store and source.only_files else [None]
        if store is None or None in stamps or sum(stamp[1] for stamp in stamps if stamp) < RESUMABLE_BYTES:
            with in_memory(folder, tasks.cache_limit // 4 if self.engine.in_process else 0):
                return build_generation(source, self.reading, draft, folder, tasks, tasks)
        job = [__version__, repr(self.reading), stamps]
        with journaled(tasks.steady(), self.engine.work_root(store), store, job) as staging:
            built = build_generation(source, self.reading, draft, staging.folder, tasks, staging)
        self.summary += [f"resumed an interrupted ingest, at {staging.reused[-1]}"] if staging.reused else []
        return built

    def store(self, store: Graph | PathLike) -> Location:
        """Return where a graph or a named store is."""
        location = store.snapshot.location if isinstance(store, Graph) else self.locate(store)
        self.ledger.reads([location], "the store")
        return location

    def graph(self, graph: Any, *others: Any, nodes: Sequence[Piece] = ()) -> Graph:
        """Take a graph as it is, open a store, or ingest anything else into a temporary one.

        An edge list then also gets the `nodes` of some pieces, since it cannot name those without links.
        """
        graph = graph[0] if isinstance(graph, list | tuple) and len(graph) == 1 and is_path(graph[0]) else graph
        if is_path(graph) and graph != "-" and generations.looks_like_store(location := self.locate(graph)):
            graph = Graph(Snapshot(location, generations.read_generation(self.store(location))))
        if isinstance(graph, Graph):
            self.store(graph)
            for name in _READING:
                if (
                    name not in ("encoding", "reverse_hosts", *["group"] * (self.reading.group == graph.group))
                    and name in self.options
                    and (self.options[name] or name == "header")
                ):
                    raise InputError(
                        f"{flag(name)} says how to read edges, and this graph is already stored; pass it to ingest"
                    )
            if self.reading.reverse_hosts and not graph.reverse_hosts:
                graph = Graph(graph.snapshot, graph._workspace, True, graph.originals, graph.order)
        else:

            def source(spool: Location, edges: Any = graph) -> Source:
                found = self.source(edges, spool, others)
                declares = any(isinstance(piece, NodeRange) for piece in found.pieces) or found.order is not None
                if not (declares or found.named or found.originals or self.reading.reverse_hosts or found.group):
                    found.pieces = [*found.pieces, *nodes]
                return found

            graph = self.ingest(source, None)
        self.describe(graph)
        return graph

    def describe(self, graph: Graph) -> None:
        """Put a graph in the summary."""
        kind = f"{'directed' if graph.directed else 'undirected'}{', weighted' if graph.weighted else ''}"
        links = graph.info().get("undirected_links", graph.edges)
        self.summary.append(f"{graph.nodes:,} nodes and {links:,} edges ({kind})")

    def report(self, graph: Graph | None = None, **entries: Any) -> Report:
        """Return the call's report."""
        report = {
            "command": self.command,
            "version": __version__,
            **({"graph": graph.info()} if graph else {}),
            **entries,
        }
        return jsonable(
            {
                **report,
                "summary": list(map(for_caller, self.summary)),
                "seconds": round(time.perf_counter() - self._started, 3),
            }
        )

    def publish(self, report: Report) -> Report:
        """Write a report if one was asked for."""
        if target := self.ledger.outputs.pop("report", None):
            write_json(target, report)
        return report

    def fail(self, error: BaseException) -> BaseException:
        """Put a failure in the user's terms, with what was done before it, and report it."""
        error = local_failure(error) if isinstance(error, OSError) else error
        if isinstance(error, DistgsslError) and self.done and not isinstance(error, HeldBackError):
            error.args = (f"{error}. Before that, {' and '.join(self.done)}",)
        if isinstance(error, DistgsslError):
            error.args = (for_caller(str(error)),)
        report = {**failure_report(self.command, error), "command": self.command, "summary": self.summary}
        with contextlib.suppress(AttributeError):
            error.report = report  # type: ignore[attr-defined]
        if target := self.ledger.outputs.pop("report", None):
            write_failure(target, report)
        return error


@contextlib.contextmanager
def running(command: str, options: Mapping[str, Any]) -> Iterator[Run]:
    """Run a function's body with its keywords."""
    given = {name: value for name, value in options.items() if value is not None}
    stack = contextlib.ExitStack()
    run = Run(command, given, stack)
    try:
        with stack, deferring_interrupts():
            if active_monitor.get() is None:
                listener = stack.enter_context(showing()) if is_interactive() and not given.get("quiet") else None
                stack.callback(active_monitor.reset, active_monitor.set(Monitor(listener)))
            run.open()
            yield run
            if "report" in run.ledger.outputs:
                run.publish(run.report())
    except BaseException as error:
        if (failure := run.fail(error)) is error:
            raise
        raise failure from error
