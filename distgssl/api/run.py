"""What every public function does around its own work: options, graph, labels, errors and the report."""

import contextlib
import errno
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from distgssl.api.graph import Graph
from distgssl.api.options import Options, count, flag, need, suggestion
from distgssl.base.display import is_interactive, showing
from distgssl.base.errors import InputError, ResourceError, StoreError
from distgssl.base.location import Location, PathLike
from distgssl.base.monitor import Monitor, active_monitor, warn
from distgssl.base.version import __version__
from distgssl.formats.edges import open_source
from distgssl.formats.files import is_path, is_stream, is_utf8
from distgssl.formats.output import output_kind
from distgssl.formats.source import ReadOptions, Source
from distgssl.runtime.client import using
from distgssl.runtime.engine import Engine
from distgssl.store import generations
from distgssl.store.ingest import build_generation
from distgssl.store.snapshot import Snapshot
from distgssl.store.spill import in_memory

_READING = [field.name for field in fields(ReadOptions)]
_OWN = ("quiet", "report", "partitions", "output", "parts", "plot", "dry_run", "label_column")
PLOTS = (".png", ".svg", ".pdf")


def jsonable(value: Any) -> Any:
    """Turn NumPy values into Python's, and what JSON cannot hold into None."""
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return jsonable(value.tolist())
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value


def write_json(target: Location, value: Any) -> None:
    """Write a report."""
    target.write(json.dumps(jsonable(value), indent=2, ensure_ascii=False).encode() + b"\n")


def _last_journal(store: Location) -> dict[str, Any]:
    """Keep a nightly job's record across an ingest by hand, or the job would apply its old files again."""
    with contextlib.suppress(StoreError):
        return generations.read_generation(store).journal
    return {}


class Run:
    """One call of a public function."""

    def __init__(self, command: str, engine: Engine, options: dict[str, Any], stack: contextlib.ExitStack) -> None:
        self.command, self.engine, self.options, self.stack = command, engine, options, stack
        self.reading = ReadOptions(**{name: options[name] for name in _READING if name in options})
        self.locate = engine.settings.locate
        self.summary: list[str] = []
        self.unmatched = 0
        self._started = time.perf_counter()
        is_utf8(self.reading.encoding)
        self.targets = {
            name: self.locate(options[name]) for name in ("output", "report", "plot") if options.get(name, "-") != "-"
        }
        self._check_targets()

    def _check_targets(self) -> None:
        """Refuse now what could otherwise fail only after the work is done."""
        if "output" in self.targets:
            output_kind(self.targets["output"], self.options.get("parts"))
        if "plot" in self.targets:
            need("matplotlib", "plot")
            if not self.targets["plot"].name.endswith(PLOTS):
                raise InputError(f"--plot {self.targets['plot']}: the name must end in {', '.join(PLOTS)}")
        if len({target.url for target in self.targets.values()}) < len(self.targets):
            raise InputError("the output, report and plot need different names")
        for name, target in self.targets.items():
            folder = target.parent
            while folder.is_local and not os.path.exists(folder.path):
                folder = folder.parent
            if (
                target.is_local
                and not is_stream(target.path)
                and not (os.path.isdir(folder.path) and os.access(folder.path, os.W_OK))
            ):
                raise InputError(f"{target}: cannot write in {folder}")
            if name != "output" and target.is_local and os.path.isdir(target.path):
                raise InputError(f"{target} is a folder; name a file")

    def protect(self, files: list[Location]) -> None:
        """Refuse to write over an input."""
        real = {os.path.realpath(file.path) if file.is_local else file.url for file in files}
        for target in self.targets.values():
            if (os.path.realpath(target.path) if target.is_local else target.url) in real:
                raise InputError(f"{target} is an input of this job; write to another file")

    def source(self, edges: Any, spool: Location, **changes: Any) -> Source:
        """Decide how to read some edges."""
        source = open_source(edges, replace(self.reading, **changes), self.locate, spool)
        self.protect(source.files)
        return source

    def ingest(
        self,
        open_source: Callable[[Location], Source],
        store: PathLike | None,
        overwrite: bool = False,
        journal: dict[str, Any] | None = None,
    ) -> Graph:
        """Store a source, which may keep files in the folder that it is given. Without `store`, temporarily."""
        engine, partitions = self.engine, self.options.get("partitions")
        partitions = None if partitions is None else count("partitions", partitions)
        with contextlib.ExitStack() as failure:
            home = None if store is not None else engine.workspace()
            location = home.location / "graph.zarr" if home else self.locate(store)  # type: ignore[arg-type]
            if home:
                failure.enter_context(home)
            with (
                generations.creating(location, overwrite, durable=not home) as draft,
                engine.workspace(location) as work,
            ):
                source = open_source(work.location / "input")
                engine.check_visible(draft.root / "zarr.json", *source.files[:1])
                tasks = engine.tasks()
                with in_memory(work.location, tasks.cache_limit // 4 if engine.in_process else 0):
                    generation = build_generation(source, self.reading, partitions, draft, work.location, tasks)
                generation.journal = _last_journal(location) if journal is None else journal
                generation = generations.commit(draft, generation, "ingest")
            failure.pop_all()
        if generation.number > 2 and journal is None:  # a nightly job prunes for itself
            with contextlib.suppress(StoreError):  # the one replaced may be damaged, which is why it was
                generations.prune(location, 2)  # its readers can finish
        self.summary += source.notes
        merged = "added up" if generation.weighted else "counted once"
        self.summary += [f"{generation.duplicates:,} repeated edges {merged}"] if generation.duplicates else []
        self.summary += (
            [f"{generation.zero_weights:,} rows of weight 0 made no edge"] if generation.zero_weights else []
        )
        if generation.bad_rows:
            warn(source.notes[-1])
        return Graph(Snapshot(location, generation), home)

    def store(self, store: Graph | PathLike) -> Location:
        """Return where a graph or a named store is."""
        return store.snapshot.location if isinstance(store, Graph) else self.locate(store)

    def graph(self, graph: Any) -> Graph:
        """Take a graph as it is, open a store, or ingest anything else into a temporary one."""
        graph = graph[0] if isinstance(graph, list | tuple) and len(graph) == 1 and is_path(graph[0]) else graph
        if is_path(graph) and graph != "-" and generations.looks_like_store(location := self.locate(graph)):
            graph = Graph(Snapshot(location, generations.read_generation(location)))
        if isinstance(graph, Graph):
            for name in (*_READING, "partitions"):
                if (
                    name not in ("encoding", "reverse_hosts")
                    and name in self.options
                    and (self.options[name] or name == "header")
                ):
                    raise InputError(
                        f"{flag(name)} says how to read edges, and this graph is already stored; pass it to ingest"
                    )
            if self.reading.reverse_hosts and not graph.reverse_hosts:
                graph = Graph(graph.snapshot, graph._workspace, reverse_hosts=True)
        else:
            edges = graph
            graph = self.ingest(lambda spool: self.source(edges, spool), None)
        self.describe(graph)
        return graph

    def describe(self, graph: Graph) -> None:
        """Put a graph in the summary."""
        kind = f"{'directed' if graph.directed else 'undirected'}{', weighted' if graph.weighted else ''}"
        links = graph.info().get("undirected_links", graph.edges)
        self.summary.append(f"{graph.nodes:,} nodes and {links:,} edges ({kind})")

    def report(self, graph: Graph | None = None, **entries: Any) -> dict[str, Any]:
        """Return the call's report."""
        report = {
            "command": self.command,
            "version": __version__,
            **({"graph": graph.info()} if graph else {}),
            **entries,
        }
        return jsonable({**report, "summary": self.summary, "seconds": round(time.perf_counter() - self._started, 3)})

    def publish(self, report: dict[str, Any]) -> dict[str, Any]:
        """Write a report if one was asked for."""
        if "report" in self.targets:
            write_json(self.targets["report"], report)
        return report


@contextlib.contextmanager
def explaining() -> Iterator[None]:
    """Turn the system's complaints about files and disks into the user's terms."""
    try:
        yield
    except BrokenPipeError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            where = f" at {error.filename}" if error.filename else ""
            raise ResourceError(
                f"the disk is full{where}, and nothing was changed; free some space, or move --scratch and --work-dir"
            ) from None
        if isinstance(error, OSError) or type(error).__module__.startswith(("botocore", "aiobotocore")):
            raise InputError(f"cannot use the storage: {str(error) or type(error).__name__}") from error
        raise


@contextlib.contextmanager
def running(command: str, options: Mapping[str, Any], allowed: Any = Options) -> Iterator[Run]:
    """Run a public function's body with its shared keywords, which are those of the TypedDict `allowed`."""
    for name in options.keys() - allowed.__optional_keys__:
        raise TypeError(
            f"{command}() got an unexpected keyword argument {name!r}{suggestion(name, allowed.__optional_keys__)}"
        )
    given = {name: value for name, value in options.items() if value is not None}
    with explaining(), contextlib.ExitStack() as stack:
        if active_monitor.get() is None:
            listener = stack.enter_context(showing()) if is_interactive() and not given.get("quiet") else None
            stack.callback(active_monitor.reset, active_monitor.set(Monitor(listener)))
        engine = stack.enter_context(
            using(**{name: value for name, value in given.items() if name not in (*_READING, *_OWN)})
        )
        yield Run(command, engine, given, stack)
