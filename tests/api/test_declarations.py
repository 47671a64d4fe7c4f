"""Everything that shows an option agrees with the option's one declaration."""

import inspect
import subprocess
import sys

import numpy as np
import pytest

import distgssl as dg
from distgssl.api.commands import COMMANDS, ClusteringOptions
from distgssl.methods import catalog


@pytest.mark.parametrize("name", [name for name in COMMANDS if name in dg.__all__])
def test_help_shows_every_keyword(name):
    function = getattr(dg, name)
    assert COMMANDS[name].options.keys() <= inspect.signature(function).parameters.keys()
    assert all(key in function.__doc__ for key in COMMANDS[name].options)


def test_the_estimators_have_the_declared_options():
    assert catalog.method_options().keys() <= dg.GraphClassifier().get_params().keys()
    for name, value in dg.GraphClustering().get_params().items():
        assert name in ("n_clusters", "random_state") or value in (None, ClusteringOptions.declared()[name].default)


def test_help_gives_true_defaults_and_own_flags_first_without_loading_numpy():
    code = "import sys\nfrom distgssl.cli.main import main\ntry:\n main(['classify', '--help'])\nfinally:\n"
    done = subprocess.run([sys.executable, "-c", code + " print('numpy' in sys.modules)"], capture_output=True)
    text = " ".join(done.stdout.decode(errors="replace").split())
    assert text.endswith("False") and text.index("--alpha") < text.index("--delimiter")
    assert f"{catalog.Directed().alpha} for directed" in text


def test_a_custom_walk_multiplies_whatever_it_is_given():
    w, seen = np.random.default_rng(0).random((9, 9)), []

    def walk(rank, teleport):
        m = dg.analysis.Matrix(rank, "out")
        degree = m.row_sums()
        for x in (degree, np.sqrt(degree) + 1, rank.map(lambda d: np.hstack([d] * 5), degree)):
            seen.append(rank.rows(m.times(x), np.arange(9)))
        return dg.analysis.OneStep(rank, dg.analysis.Matrix(rank, "both").row_sums() ** -0.5)

    dg.classify(w, {0: "a", 1: "b"}, method=walk)
    d = w.sum(axis=1, keepdims=True)
    for found, x in zip(seen, (d, np.sqrt(d) + 1, np.hstack([d] * 5)), strict=True):
        np.testing.assert_allclose(found, w @ x, 1e-6)
