"""Estimating numbers."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from distgssl.api.about_nodes import read_table
from distgssl.api.public import public
from distgssl.api.result import Result, solve
from distgssl.api.run import Run
from distgssl.api.tables import View
from distgssl.base.errors import InputError
from distgssl.base.types import Report
from distgssl.formats.options import SideOptions
from distgssl.methods import values as programs
from distgssl.methods.catalog import Walk, choose_method
from distgssl.methods.seeds import Seeds
from distgssl.points.by_node import NodeRows
from distgssl.points.reduction import as_dense
from distgssl.runtime.work import Work


def _as_table(values: Any) -> Any:
    """Turn values by node into a table. Missing ones are not known."""
    if isinstance(values, Mapping) or getattr(values, "ndim", 2) == 1:
        import pandas as pd

        series = pd.Series(values).dropna()
        return pd.DataFrame({"node": series.index, str(series.name or "value"): series.to_numpy()})
    return values


@public
def propagate(run: Run, graph: Any, values: Any) -> Result:
    """Estimate numbers for every node, as weighted means of those that are known for some.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes
    values : path, mapping, Series or table
        A column of nodes, and one or more of numbers.

    Returns
    -------
    Result
        With ``node``, and each column's estimate in its own units. Known values stay as given. A node that no path
        joins to one has a missing value.

    Examples
    --------
    >>> propagate([(0, 1), (1, 2)], {0: 10, 2: 30}, method="undirected").to_pandas()["value"].round().tolist()
    [10.0, 20.0, 30.0]
    """
    method = choose_method({"method": "flow", **run.options})
    if not isinstance(method, Walk):
        raise InputError(f"propagate takes a walk, and {method.name} is none")
    table = read_table(run, _as_table(values), "values", SideOptions.among(run.options))
    graph, columns = run.graph(graph, values), table.blocks[0].shape[1]
    headings = table.headings or (["value"] if columns == 1 else [f"value_{j + 1}" for j in range(columns)])
    if len({"node", *headings}) <= columns:
        raise InputError("the columns of values need names that differ from each other, and from node")
    program = partial(programs.propagate, values=NodeRows(table.place(run, graph), columns, as_dense), method=method)
    needs = method.needs(Seeds.of(np.zeros(0, np.int64), classes=columns), 1)

    def describe(report: Report) -> Report:
        run.summary.append(f"spread {', '.join(headings[:12])} from {report['known']:,} nodes by {method.name}")
        run.summary += [f"{report['unreached']:,} nodes have no path to a known value"] * bool(report["unreached"])
        return {"method": method.name, "columns": headings, **report}

    work = Work(graph.snapshot, replace(needs, per_node=needs.per_node + 8 * columns + 48), program)
    return solve(run, graph, work, View({heading: str(j) for j, heading in enumerate(headings)}), describe)
