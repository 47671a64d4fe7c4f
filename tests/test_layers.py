import ast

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
