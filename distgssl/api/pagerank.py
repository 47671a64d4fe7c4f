"""PageRank."""

from typing import Any, Unpack

from distgssl.api.matching import read_known
from distgssl.api.options import Options, count, number
from distgssl.api.result import Result, solve
from distgssl.api.run import running
from distgssl.api.tables import View
from distgssl.api.warm import read_start
from distgssl.base.errors import InputError
from distgssl.methods import stationary
from distgssl.runtime.work import Work


def pagerank(
    graph: Any,
    *,
    damping: float = 0.85,
    seeds: Any = None,
    class_: Any = None,
    reverse: bool = False,
    tol: float = 1e-8,
    max_iter: int = 10_000,
    top: int | None = None,
    warm_start: Any = None,
    **options: Unpack[Options],
) -> Result:
    """Find the stationary distribution of the walk that follows a link or else jumps.

    The convention is that of NetworkX and igraph: jumps, and the mass of dangling nodes, go to the seeds.

    Parameters
    ----------
    graph : Graph, store or anything that `ingest` takes
    damping : float
        The probability of following a link.
    seeds : path, list or labels, optional
        Jump to these nodes and not to all: each equally, or by the weights in a mapping or a ``weight`` column.
    class_ : optional
        Use only the seeds of this class.
    reverse : bool
        Walk against the links.
    tol : float
        A guaranteed bound on the error in L1.
    max_iter : int
    top : int, optional
        Keep only this many nodes, highest first.
    warm_start : Result or path, optional
        An earlier result, matched by node name.
    **options
        `output`, `report`, `plot`, `dry_run`, and the keywords of `ingest` and `connect`.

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
    with running("pagerank", options) as run:
        damping = number("damping", damping, 0, 1, "[")
        tol = number("tol", tol, 0, 1)
        limit = count("max_iter", max_iter)
        top = None if top is None else count("top", top)
        graph, known = run.graph(graph, seeds, warm_start), None
        if seeds is not None:
            matched = read_known(run, graph, seeds, bare=True, weighs=class_ is None)
            if class_ is None and len(matched.classes) > 1:
                raise InputError(
                    f"the seeds have the classes {', '.join(map(repr, matched.classes[:10]))}. Choose one with "
                    "--class, take all with --label-column none, or name a column of weights with --weight-column"
                )
            known = (matched if class_ is None else matched.only(class_)).known
        elif class_ is not None:
            raise InputError("--class chooses among seeds; pass --seeds too")
        warm = read_start(run, graph, warm_start, {"score": "stationary", "stationary": "stationary"})
        arguments = {"how": stationary.Teleport(damping, tol, limit, warm), "seeds": known, "reverse": bool(reverse)}

        def describe(report: dict[str, Any]) -> dict[str, Any]:
            run.summary.append(
                f"converged in {report['iterations']} iterations, to within {report['error_bound']:.1e} in L1"
            )
            return {"damping": damping, "reverse": bool(reverse), "tol": tol, **report}

        work = Work(graph.snapshot, stationary.pagerank, arguments, stationary.PAGERANK_NEEDS)
        return solve(run, graph, work, View({"score": "score"}), describe, ("score", top), {"score": "score"})
