"""PageRank."""

from functools import partial
from typing import Any

from distgssl.api.commands import PageRankOptions
from distgssl.api.matching import match_seeds
from distgssl.api.public import public
from distgssl.api.result import Result, solve
from distgssl.api.run import Run
from distgssl.api.tables import View
from distgssl.api.warm import read_start
from distgssl.base.errors import InputError
from distgssl.base.types import Report
from distgssl.methods import stationary
from distgssl.runtime.work import Work


@public
def pagerank(run: Run, graph: Any) -> Result:
    """Find the stationary distribution of the walk that follows a link or else jumps.

    The convention is that of NetworkX and igraph: jumps, and the mass of dangling nodes, go to the seeds.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes

    Returns
    -------
    Result
        With the columns ``node`` and ``score``.

    Raises
    ------
    ConvergenceError

    Examples
    --------
    >>> pagerank([(0, 1), (1, 2), (0, 2), (0, 3)]).to_pandas()["score"].round(3).tolist()
    [0.168, 0.216, 0.4, 0.216]
    """
    own = PageRankOptions.among(run.options)
    graph, seeds = run.graph(graph, own.seeds, own.warm_start), None
    if own.seeds is not None:
        matched = match_seeds(run, graph, own.seeds, bare=True, weighs=own.class_ is None)
        if own.class_ is None and len(matched.classes) > 1:
            raise InputError(
                f"the seeds have the classes {', '.join(map(repr, matched.classes[:10]))}. Choose one with --class, "
                "take all with --label-column none, or name a column of weights with --weight-column"
            )
        seeds = (matched if own.class_ is None else matched.only(own.class_)).seeds
    elif own.class_ is not None:
        raise InputError("--class chooses among seeds; pass --seeds too")
    start = read_start(run, graph, own.warm_start, {"score": "stationary", "stationary": "stationary"})
    how = stationary.Teleport(own.damping, own.tol, own.max_iter, start)

    def describe(report: Report) -> Report:
        run.summary.append(
            f"converged in {report['iterations']} iterations, to within {report['error_bound']:.1e} in L1"
        )
        return {"damping": own.damping, "reverse": own.reverse, "tol": own.tol, **report}

    program = partial(stationary.pagerank, how=how, seeds=seeds, reverse=own.reverse)
    work = Work(graph.snapshot, stationary.PAGERANK_NEEDS, program)
    return solve(run, graph, work, View({"score": "score"}), describe, ("score", own.top), {"score": "score"})
