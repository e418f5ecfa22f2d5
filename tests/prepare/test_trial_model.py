from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

from gpviz.errors import Unavailable
from gpviz.mixed.solvers import sparse_factor
from gpviz.prepare.trial_model import ADJUSTED_MEAN, FIELD_TERM, find_estimable_terms, fit_trial
from tests.support import raises_code

PEER_DIRECTORY = Path(__file__).with_name("peers")


def read_peer_table(name):
    return pd.read_csv(PEER_DIRECTORY / f"{name}.csv")


def fit_dense_model(records, kernels, variances):
    """Return the restricted log likelihood, and the lines' BLUPs and PEVs, from the full covariance matrix."""
    y = records["value"].to_numpy()
    X = pd.get_dummies(records.get("environment", pd.Series(0, records.index))).to_numpy(float)
    Z = pd.get_dummies(pd.Categorical(records["line"], records["line"].unique())).to_numpy(float)
    V = sum(variances[name] * kernel for name, kernel in kernels.items()) + variances["residual"] * np.eye(len(y))
    V_inverse = np.linalg.inv(V)
    P = V_inverse - V_inverse @ X @ np.linalg.solve(X.T @ V_inverse @ X, X.T @ V_inverse)
    constant_terms = (
        np.linalg.slogdet(V)[1] + np.linalg.slogdet(X.T @ V_inverse @ X)[1] + (len(y) - X.shape[1]) * np.log(2 * np.pi)
    )
    line_variance = variances["line"]
    return (
        -(constant_terms + y @ P @ y) / 2,
        line_variance * Z.T @ P @ y,
        line_variance - line_variance**2 * np.diag(Z.T @ P @ Z),
    )


def build_equality_matrix(records, *columns):
    codes = records.groupby(list(columns)).ngroup().to_numpy()
    return codes[:, None] == codes


@pytest.mark.parametrize("name", ["sites", "means", "plants"])
def test_variances_likelihood_and_blups_match_lme4(name):
    fit = fit_trial(read_peer_table(name))
    expected = read_peer_table("lme4_variances").query("trial == @name").set_index("term")["value"]
    expected = expected.rename(lambda term: term.replace("block:environment", "block").replace(":", " × ").lower())
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(expected.pop("loglik"), abs=1e-5)
    assert fit.variances == pytest.approx(expected.to_dict(), rel=2e-3)
    blups = read_peer_table("lme4_blups").query("trial == @name").set_index("line")["blup"]
    values = fit.lines["value"][blups.index]
    np.testing.assert_allclose(values - values.mean(), blups, atol=1e-3)


def test_reliability_matches_dense_equations():
    records = read_peer_table("sites")
    fit = fit_trial(records)
    kernels = {
        "line": build_equality_matrix(records, "line"),
        "block": build_equality_matrix(records, "environment", "block"),
        "line × environment": build_equality_matrix(records, "line", "environment"),
    }
    pev = fit_dense_model(records, kernels, fit.variances)[2]
    np.testing.assert_allclose(fit.lines["reliability"], 1 - pev / fit.variances["line"], atol=1e-8)


def build_field_kernel(records, row_correlation, column_correlation):
    rows, columns = (np.abs(np.subtract.outer(*[records[axis].to_numpy()] * 2)) for axis in ("row", "column"))
    return build_equality_matrix(records, "environment") * row_correlation**rows * column_correlation**columns


def simulate_field_trial(seed=3):
    """Simulate two fields with empty plots and a missing row, each with two replicates of 28 lines."""
    rng = np.random.default_rng(seed)
    positions = pd.MultiIndex.from_product([["E1", "E2"], [1, 2, 3, 5, 6, 7, 8, 9], range(1, 8)])
    records = positions.to_frame(index=False, name=["environment", "row", "column"])
    line = np.concatenate([rng.permutation(28) for _ in range(4)])
    trend = np.linalg.cholesky(build_field_kernel(records, 0.7, 0.4)) @ rng.normal(size=len(records))
    records["line"] = [f"L{code}" for code in line]
    records["value"] = 20 + rng.normal(size=28)[line] + 1.5 * trend + rng.normal(0, 0.7, len(records))
    return records[rng.random(len(records)) < 0.9]


@pytest.mark.parametrize("max_dense_size", [10_000, 5])
def test_ar1_fit_maximizes_dense_likelihood(max_dense_size, monkeypatch):
    monkeypatch.setattr(sparse_factor, "_MAX_DENSE_CORE_SIZE", max_dense_size)
    records = simulate_field_trial()
    fit = fit_trial.__wrapped__(records, spatial=True)
    kernels = {
        "line": build_equality_matrix(records, "line"),
        "line × environment": build_equality_matrix(records, "line", "environment"),
    }

    def fit_at_parameters(parameters):
        variances = dict(zip(fit.variances, parameters, strict=False))
        return fit_dense_model(
            records, kernels | {FIELD_TERM: build_field_kernel(records, *parameters[-2:])}, variances
        )

    estimates = [*fit.variances.values(), *fit.correlations]
    likelihood, blups, pev = fit_at_parameters(estimates)
    assert fit.log_likelihood == pytest.approx(likelihood, abs=1e-6)
    np.testing.assert_allclose(fit.lines["value"] - fit.lines["value"].mean(), blups, atol=1e-6)
    np.testing.assert_allclose(fit.lines["standard_error"] ** 2, pev, atol=1e-6)
    if max_dense_size > 5:
        bounds = [(0, 9)] * 3 + [(0.01, 9)] + [(-0.95, 0.95)] * 2
        optimum = minimize(lambda parameters: -fit_at_parameters(parameters)[0], [1, 1, 1, 1, 0.3, 0.3], bounds=bounds)
        assert fit.log_likelihood > -optimum.fun - 1e-5
        np.testing.assert_allclose(estimates, optimum.x, atol=0.01)


def test_fit_is_invariant_to_position_units():
    records = simulate_field_trial()
    metres = records.assign(row=10 + 0.9 * records["row"], column=1.5 * records["column"])
    assert fit_trial(metres, True).log_likelihood == pytest.approx(fit_trial(records, True).log_likelihood)


def test_fit_is_invariant_to_record_order_and_scale():
    records = read_peer_table("plants")
    transformed = fit_trial(records.sample(frac=1, random_state=0).eval("value = 1e6 - 1e-3 * value")).lines
    lines = fit_trial(records).lines.loc[transformed.index]
    np.testing.assert_allclose(1e3 * (1e6 - transformed["value"]), lines["value"], atol=2e-3)
    np.testing.assert_allclose(transformed["reliability"], lines["reliability"], atol=1e-3)


def test_environment_effect_does_not_change_line_differences():
    records = read_peer_table("means")
    shifted = records.assign(value=records["value"] + 100 * (records["environment"] == "E1"))
    differences = fit_trial(shifted).lines["value"] - fit_trial(records).lines["value"]
    assert np.ptp(differences) < 1e-4


def test_zero_genetic_variance_gives_adjusted_means():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(20, 4))
    noise -= 0.9 * noise.mean(axis=1, keepdims=True)
    table = pd.DataFrame(noise + np.array([0, 10, 20, 30])).rename_axis(index="line", columns="environment")
    fit = fit_trial(table.stack().rename("value").reset_index())
    assert (fit.value_type, fit.variances["line"], fit.lines["reliability"].max()) == (ADJUSTED_MEAN, 0, 0)
    np.testing.assert_allclose(fit.lines["value"], table.mean(axis=1), atol=1e-6)


def test_duplicate_records_give_their_own_values():
    records = pd.DataFrame({"line": list("abcdef"), "value": [1.0, 4, 2, 8, 5, 7]})
    np.testing.assert_allclose(fit_trial(pd.concat([records, records])).lines["value"], records["value"], atol=1e-4)


def test_confounded_terms_are_excluded():
    mean_records = read_peer_table("means")
    assert list(find_estimable_terms(mean_records.assign(block=mean_records["environment"], year=2020))) == ["line"]
    site_records = read_peer_table("sites")
    with_check = pd.concat([site_records, site_records[site_records["line"] == "L1"]])
    assert list(find_estimable_terms(with_check)) == ["line", "block", "line × environment"]


@pytest.mark.parametrize("line_ids", ["aabb", "aaaa"])
def test_lines_without_comparison_are_rejected(line_ids):
    records = pd.DataFrame({"line": list(line_ids), "environment": list("xxyy"), "value": [1.0, 2, 3, 5]})
    with raises_code("lines_not_comparable", Unavailable):
        fit_trial(records)


def test_ar1_term_requires_field_positions():
    with raises_code("no_field_positions", Unavailable):
        fit_trial(read_peer_table("sites"), True)
