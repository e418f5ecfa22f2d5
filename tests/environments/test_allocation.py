"""Allocations against the mixed-model equations and an exhaustive search, with their limits and command."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.cli.main import main
from gpviz.environments.allocation_search import PlotLimits, optimize_design
from gpviz.environments.trial_posterior import TrialModel, TrialPosterior
from tests.plots.support import assert_has_renderers, collect_unavailable
from tests.support import raises_code


def create_model(seed, line_count, targets):
    rng = np.random.default_rng(seed)
    markers, loadings = rng.normal(size=(line_count, 5)), rng.normal(0.7, 0.5, (len(targets), 2))
    markers -= markers.mean(axis=0)
    kernel, G = markers @ markers.T / 5 + 0.1 * np.eye(line_count), loadings @ loadings.T + 0.2 * np.eye(len(targets))
    return TrialModel(kernel, G, rng.uniform(0.5, 2, len(targets)), targets)


def compute_dense_reliability(model, design):
    """Return the mean of 1 - PEV / variance from the inverse of the mixed-model equations, with fixed intercepts."""
    prior, environments = np.kron(model.kernel, model.covariance), design.nonzero()[1]
    W = np.hstack([np.eye(design.size)[design.ravel()], np.eye(design.shape[1])[environments]])
    equations = W.T / model.error_variances[environments] @ W
    equations[: design.size, : design.size] += np.linalg.inv(prior)
    pev, T = np.linalg.inv(equations)[: design.size, : design.size], np.kron(np.eye(len(design)), model.targets)
    return np.mean(1 - np.diag(T.T @ pev @ T) / np.diag(T.T @ prior @ T))


@pytest.mark.parametrize("targets", [np.eye(3), np.full((3, 1), 1 / 3)], ids=["environments", "mean"])
def test_reliability_and_gains_equal_those_of_the_mixed_model_equations(targets):
    posterior = TrialPosterior(model := create_model(0, 8, targets), 60)
    for line, environment in np.random.default_rng(1).integers((8, 3), size=(41, 2)):
        posterior.toggle_plot(line, environment)
    design = posterior.state.design.copy()
    expected = compute_dense_reliability(model, design)
    assert posterior.state.reliability == pytest.approx(expected, abs=1e-4)
    assert model.compute_reliabilities(design).mean() == pytest.approx(expected, abs=1e-4)
    for cell in map(tuple, np.argwhere(~design)):
        extended = design.copy()
        extended[cell] = True
        gain = compute_dense_reliability(model, extended) - expected
        assert posterior.compute_gains()[cell] == pytest.approx(gain, abs=1e-4)


@pytest.mark.parametrize("max_plots", [1, 2])
def test_search_is_near_the_exhaustive_optimum(max_plots):
    limits, ratios = PlotLimits(np.array([3, 3]), np.full(7, max_plots), np.zeros(7, dtype=bool)), []
    columns = [np.isin(np.arange(7), lines) for lines in combinations(range(7), 3)]
    designs = [design for design in map(np.column_stack, product(columns, columns)) if design.sum(1).max() <= max_plots]
    for seed in range(5):
        model = create_model(seed, 7, np.eye(2))
        actual = compute_dense_reliability(model, optimize_design(model, limits, np.random.default_rng(0)))
        ratios.append(actual / max(model.compute_reliabilities(design).mean() for design in designs))
    assert min(ratios) > 0.95 and np.mean(ratios) > 0.98


def test_tight_limits_are_met_exactly():
    rng = np.random.default_rng(0)
    for seed in range(30):
        witness = rng.random((9, 4)) < 0.5
        witness[0] = True
        limits = PlotLimits(witness.sum(axis=0), witness.sum(axis=1), np.arange(9) == 0)
        assert limits.is_feasible()
        for design in (
            optimize_design(create_model(seed, 9, np.eye(4)), limits, rng),
            limits.sample_balanced_design(rng),
        ):
            assert (design.sum(axis=0) == limits.budgets).all() and (design.sum(axis=1) == limits.max_plots).all()


@pytest.fixture(scope="module")
def data():
    return gpviz.simulate(n_lines=40, n_markers=150, environments=3, h2=0.8, generations=10)


def test_estimated_covariance_gives_a_design_that_is_better_than_random(data):
    result = gpviz.allocate_lines(data)
    pd.testing.assert_frame_equal(result.covariance, result.covariance.loc[["E1", "E2", "E3"]])
    assert result.reliabilities["optimized"].mean() > result.reliabilities["random"].mean()
    assert collect_unavailable(result, assert_has_renderers) == {}


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"n_plots": 41}, "too_many_plots"),
        ({"n_plots": 14, "max_plots": 1}, "too_many_plots"),
        ({"n_plots": 2, "check_lines": ["L1", "L2", "L3"]}, "too_many_checks"),
        ({"check_lines": "L1", "seed_limits": {"L1": 1}}, "check_without_seed"),
        ({"covariance": {"a": {"a": 1, "b": 2}, "b": {"a": 2, "b": 1}}}, "invalid_covariance"),
        ({"n_plots": {"E1": 5, "Elsewhere": 5}}, "unknown_name"),
        ({"correlation": 0.5, "trait": "trait1"}, "conflicting_covariances"),
        ({"h2": 1}, "invalid_heritability"),
    ],
)
def test_invalid_settings_are_refused(settings, code):
    calls = np.random.default_rng(0).integers(0, 3, (40, 30))
    line_ids = [f"L{index + 1}" for index in range(40)]
    phenotypes = pd.DataFrame({"line": line_ids * 3, "environment": np.repeat(["E1", "E2", "E3"], 40)})
    data = gpviz.load(
        pd.DataFrame(calls, line_ids).add_prefix("m"),
        phenotypes=phenotypes.assign(trait1=calls[:, :3].ravel("F") + np.sin(range(120))),
    )
    with raises_code(code):
        gpviz.allocate_lines(data, **settings)


def test_command_reads_budgets_seed_limits_and_a_covariance(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data.genotypes.to_frame().to_csv("genotypes.csv")
    pd.DataFrame([[1, -0.3], [-0.3, 2]], ["2024", "2025"], ["2024", "2025"]).to_csv("covariance.csv")
    pd.DataFrame({"line": data.line_ids[1:20], "plots": 0}).to_csv("seed.csv", index=False)
    options = "--plots 2024=12 --plots 2025=10 --max-plots 1 --covariance covariance.csv --seed-limits seed.csv"
    assert not main(["allocate", "genotypes.csv", *options.split(), "--check", data.line_ids[0], "--out", "plots.csv"])
    plots = pd.read_csv("plots.csv")
    assert plots["environment"].value_counts().to_dict() == {2024: 12, 2025: 10}
    assert sorted(plots["line"]) == sorted([data.line_ids[0], data.line_ids[0], *data.line_ids[20:]])
