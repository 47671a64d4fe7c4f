"""What a computing function returns."""

import html
import os
import secrets
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pyarrow as pa

from distgssl.api.graph import Graph
from distgssl.api.run import Run, running
from distgssl.api.tables import Piece, View, constant, top_rows
from distgssl.api.writing import write_table
from distgssl.base.errors import InputError
from distgssl.base.location import PathLike
from distgssl.base.sizes import format_size
from distgssl.base.types import Report
from distgssl.formats.ids import Originals
from distgssl.formats.output import output_kind, plain_table
from distgssl.runtime.columns import Columns
from distgssl.runtime.engine import Outcome
from distgssl.runtime.work import Work

PARTS_FROM = 50_000_000
"""A local Parquet result with more nodes than this is written in parts."""


def _to_pandas(table: pa.Table, originals: dict[str, Originals]) -> Any:
    import pandas as pd

    table = plain_table(table)
    frame = table.to_pandas()
    for name in set(table.column_names) & {"node", "label", "cluster", "seed"}:
        if originals.get(name):
            frame[name] = originals[name].to_pandas(table[name])
        elif name in ("label", "cluster") and pa.types.is_integer(table[name].type):  # missing ones make no floats
            frame[name] = table[name].cast(pa.int64()).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return frame


class Result:
    """A table with a report. A large one stays on disk until it is asked for, and goes with this object.

    Attributes
    ----------
    report : dict
        The settings used, the counts, the convergence and the summary, as JSON can hold them.
    embedding : Result or None
        For `cluster`, the eigenvectors.
    """

    def __init__(
        self, pieces: list[Piece], report: Report, graph: Graph | None = None, outcome: Outcome | None = None
    ) -> None:
        self.report = report
        self.embedding: Result | None = None
        self._pieces, self._graph, self._outcome = pieces, graph, outcome
        self.state: View | None = None
        self.originals = {"node": graph.originals} if graph else {}

    @property
    def columns(self) -> Columns:
        """The solve's own columns. For the package's own use."""
        assert self._outcome
        return self._outcome.columns

    def pieces(self, view: View) -> list[Piece]:
        """Return another view of the solve's columns. For the package's own use."""
        assert self._graph
        with running("pieces", {}) as run:
            return view.pieces(self._graph, self.columns, run.engine.tasks())

    def _tables(self) -> list[Piece]:
        if not self._pieces:
            raise InputError("a dry run has only a report")
        return self._pieces

    def to_arrow(self) -> pa.Table:
        """Return the whole table as a `pyarrow.Table`."""
        table = plain_table(pa.concat_tables(piece() for piece in self._tables()))
        return pa.table(
            {name: self.originals.get(name, Originals()).to_arrow(table[name]) for name in table.column_names}
        )

    def to_pandas(self) -> Any:
        """Return the whole table as a `pandas.DataFrame`. A node without a label has a missing value."""
        return _to_pandas(pa.concat_tables(piece() for piece in self._tables()), self.originals)

    def __len__(self) -> int:
        return sum(len(piece()) for piece in self._pieces)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, column: str) -> Any:
        """Return one column as a `pandas.Series`, indexed by node if the table has nodes."""
        names = self._tables()[0]().column_names
        if column not in names:
            raise KeyError(f"{column!r} is not among the columns {', '.join(names[:20])}")
        wanted = list(dict.fromkeys([names[0], column] if names[0] == "node" else [column]))
        frame = _to_pandas(pa.concat_tables(piece().select(wanted) for piece in self._pieces), self.originals)
        return (frame.set_index("node") if len(wanted) > 1 else frame)[column]

    def to_dask(self) -> Any:
        """Return the table as a Dask DataFrame."""
        import dask.dataframe as dd

        pieces, originals = [_Keeper(self, piece) for piece in self._tables()], self.originals
        return dd.from_map(
            lambda keeper: _to_pandas(keeper.piece(), originals), pieces, meta=self.head(0), label="distgssl-result"
        )

    def head(self, rows: int = 5) -> Any:
        """Return the first rows as a `pandas.DataFrame`, reading no more than that needs."""
        tables = []
        for piece in self._tables():
            tables.append(piece())
            if sum(map(len, tables)) >= rows:
                break
        return _to_pandas(pa.concat_tables(tables).slice(0, rows), self.originals)

    def write(self, path: PathLike, *, parts: bool | None = None, **options: Any) -> None:
        """Write the table. It appears whole or not at all.

        Parameters
        ----------
        path : path or URL
            Ending in ``.tsv``, ``.csv``, ``.parquet``, ``.tsv.gz`` or ``.csv.gz``; ``"-"`` is standard output.
            CSV is for spreadsheets: text that could be taken for a formula gets a leading apostrophe.
        parts : bool, optional
            Write Parquet as a folder of parts. By default that is done on local disk past 50 million nodes.
        **options
            The keywords of `connect`.
        """
        with running("write", options) as run:
            target = run.output("output", path)
            if self._graph:
                run.store(self._graph)
            if parts is None and target and target.is_local and output_kind(target, None) == "parquet":
                parts = os.path.isdir(target.path) or bool(
                    self._graph and len(self._pieces) > 1 and self._graph.nodes > PARTS_FROM
                )
            if self._graph and self._outcome:
                run.engine.check_visible(self._graph.snapshot.location / "zarr.json")
            if marked := write_table(self._tables(), target, bool(parts), run.engine):
                self.report["summary"].append(
                    f"{marked:,} values got a leading ' to stay text in spreadsheets; .tsv keeps them as they are"
                )

    def plot(self, path: PathLike | None = None) -> Any:
        """Draw the convergence, and any sweep profile, estimate of γ or evaluation.

        Parameters
        ----------
        path : path, optional
            A ``.png``, ``.svg`` or ``.pdf`` file to write.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from distgssl.api.plots import draw

        with running("plot", {"plot": path}) as run:
            return draw(self.report, run.ledger.outputs.get("plot"))

    def __reduce__(self) -> tuple[Any, ...]:
        # The pieces read temporary files, which go with this object or this process.
        pieces = constant(pa.concat_tables(piece() for piece in self._pieces)) if self._pieces else []
        return Result, (pieces, self.report), {"embedding": self.embedding, "originals": self.originals}

    def __repr__(self) -> str:
        return "\n  ".join([f"<distgssl.Result of {self.report['command']}>", *self.report["summary"]])

    def _repr_html_(self) -> str:
        table = self.head().to_html(index=False, escape=True) if self._pieces else ""
        return f"<pre>{html.escape(repr(self))}</pre>{table}"


class _Keeper:
    """A piece that keeps its result's files alive here, and travels to workers without it."""

    def __init__(self, result: Result | None, piece: Piece) -> None:
        self.result, self.piece, self._token = result, piece, secrets.token_hex(8)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Keeper, (None, self.piece)

    def __dask_tokenize__(self) -> Any:
        return self._token


def deliver(run: Run, result: Result) -> Result:
    """Write whatever the call's keywords asked for."""
    if result._pieces and "output" in run.options:
        result.write(run.options["output"], parts=run.options.get("parts"))
        run.done.append("the result is written")
    if result._pieces and "plot" in run.options:
        result.plot(run.options["plot"])
    run.publish(result.report)
    return result


def dry_run(run: Run, graph: Graph, work: Work) -> Result:
    """Return the plan in place of a result."""
    plan = run.engine.plan(work).describe()
    run.summary.append(
        f"plan: {plan['batches']} batches of {plan['columns_per_batch']} columns on {len(plan['ranks'])} processes"
    )
    for number, rank in enumerate(plan["ranks"], 1):
        size = {name: format_size(value) for name, value in rank.items()}
        run.summary.append(
            f"process {number}: peak memory {size['peak_memory']} of {size['budget']} (it needs "
            f"{size['least_budget']}), "
            f"scratch {size['scratch']}, traffic per iteration at most {size['traffic_per_iteration']}"
        )
    return deliver(run, Result([], run.report(graph, plan=plan), graph))


def solve(
    run: Run,
    graph: Graph,
    work: Work,
    view: View,
    describe: Callable[[Report], Report],
    top: tuple[str, int | None] = ("", None),
    state: dict[str, str] | None = None,
    classes: Originals | None = None,
    least: Callable[[Report], float] | None = None,
) -> Result:
    """Run a solve and wrap its columns. `describe` turns its report into the user's, and adds to the summary.

    `state` names the columns that can serve a warm start, if they turn out to exist. `least` gives the view's least
    confidence, where the solve decides that.
    """
    if run.options.get("dry_run"):
        return dry_run(run, graph, work)
    outcome = run.engine.solve(work, 8 * (len(view.columns) + len(view.classes) * view.members + len(state or ())))
    report = describe(outcome.report)
    if outcome.report["run"]["resumed"]:
        run.summary.append("resumed from a checkpoint")
    tasks = run.engine.tasks()
    view = replace(view, min_confidence=least(report)) if least else view
    pieces = view.pieces(graph, outcome.columns, tasks)
    if top[1] is not None:
        pieces = constant(top_rows(pieces, top[0], top[1], tasks))
    result = Result(pieces, run.report(graph, **report), graph, outcome)
    result.originals["label"] = classes or Originals()
    kept = {heading: name for heading, name in (state or {}).items() if name in outcome.columns.parts[0]}
    result.state = View(kept, raw_names=True) if kept else None
    return deliver(run, result)
