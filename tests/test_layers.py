import ast
import graphlib
import operator
import re

import distributed
import numba
import pytest

from distgssl.runtime.local_cluster import start_workers
from distgssl.runtime.settings import Settings
from tests.conftest import ROOT

LAYERS = [
    "base",
    "kernels",
    "formats",
    "store",
    "linalg",
    "runtime",
    "graph",
    "points",
    "methods",
    "api",
    "analysis",
    "nightly",
    "cli",
]
OUTSIDE = {"dask", "distributed", "zarr", "fsspec", "pyarrow"}
UNKNOWN = {
    "kernels": OUTSIDE,
    "linalg": {*OUTSIDE, "store", "formats"},
    "methods": {*OUTSIDE, "store", "formats"},
    "cli": {"linalg", "methods", "store"},
}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name in [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]:
                yield name.removeprefix("distgssl.").partition(".")[0]


def test_imports_point_down():
    files = [file for file in (ROOT / "distgssl").rglob("*.py") if not file.name.startswith("__")]
    assert len(files) > 50
    for file in files:
        layer = file.relative_to(ROOT / "distgssl").parts[0].removesuffix(".py")
        forbidden = {*LAYERS[LAYERS.index(layer) + 1 :], *UNKNOWN.get(layer, ())}
        assert not forbidden & set(imports(file)), file


def at_import(body):
    """Yield the modules that some statements import, whenever they run. Type hints alone do not count."""
    for node in body:
        if isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            yield from at_import(ast.iter_child_nodes(node))


def sources():
    files = (file for file in (ROOT / "distgssl").rglob("*.py") if not file.name.startswith("__"))
    return {".".join(file.relative_to(ROOT).with_suffix("").parts): file.read_text("utf-8") for file in files}


def test_no_files_import_each_other_in_a_circle():
    needs = {name: set(at_import(ast.parse(text).body)) for name, text in sources().items()}
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) > len(needs)


def test_one_module_knows_each_librarys_internals():
    for pattern, module in (
        (r"numba\.core|\._cache\b", "distgssl.kernels.jit"),
        (r"distributed\.(comm|protocol)|worker\.(state|handlers|memory_manager)", "distgssl.runtime.peers"),
    ):
        assert [name for name, text in sources().items() if re.search(pattern, text)] == [module]


def test_numbas_internals_are_where_jit_expects():
    from numba.core.caching import FunctionCache

    moved = "Numba has moved what kernels/jit.py uses"
    assert callable(getattr(FunctionCache, "_load_overload", None)), moved
    assert hasattr(numba.njit(lambda: 0), "_cache"), moved


def test_dasks_internals_are_where_peers_expects():
    paths = "handlers state.nthreads state.tasks memory_manager.memory_limit loop.asyncio_loop connection_args status"
    with start_workers(1, Settings()) as cluster, distributed.Client(cluster) as client:
        for path in paths.split():
            try:
                client.run(lambda dask_worker: bool(operator.attrgetter(path)(dask_worker)))
            except AttributeError:
                pytest.fail(f"Dask has moved Worker.{path}, which runtime/peers.py uses")
