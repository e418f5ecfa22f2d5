"""Simulated sparse trials have the requested design and genetic correlations."""

import numpy as np

import gpviz
from tests.support import raises_code


def test_sparse_trial_is_balanced_and_has_the_requested_correlation():
    data = gpviz.simulate(
        n_lines=60, n_markers=200, environments=5, environments_per_line=2, environment_correlation=0.4
    )
    layout = data.phenotypes.layout
    assert set(layout["line"].value_counts()) == {2} and set(layout["environment"].value_counts()) == {24}
    values = np.array([data.truth.get_values("trait1", name) for name in data.environments()])
    np.testing.assert_allclose(np.corrcoef(values), 0.4 + 0.6 * np.eye(5), atol=1e-8)
    np.testing.assert_allclose(values.mean(axis=0), data.truth.values["trait1"])


def test_conflicting_parameters_are_refused():
    for settings in ({"environments_per_line": 2}, {"dominance": 0.6, "epistasis": 0.6}, {"hybrids": 46}):
        with raises_code("conflicting_parameters"):
            gpviz.simulate(n_lines=10, n_markers=60, **settings)
