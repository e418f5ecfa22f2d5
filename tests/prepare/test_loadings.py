"""Environment loadings, and their effect on the BLUEs, against simulated values."""

import numpy as np
import pandas as pd
import pytest

from gpviz.prepare import blues
from gpviz.prepare.loadings import estimate_loadings

ERROR_SDS = np.array([0.5, 0.7, 1, 1.3, 1.5])


def simulate_records(loadings, line_count, seed=0):
    """Return one record for each line and environment, with `ERROR_SDS`, and the true line values."""
    rng = np.random.default_rng(seed)
    truth, (environment, line) = (
        rng.normal(size=line_count),
        np.divmod(np.arange(len(loadings) * line_count), line_count),
    )
    values = 10 * environment + np.asarray(loadings)[environment] * truth[line] + rng.normal(0, ERROR_SDS[environment])
    return pd.DataFrame({"line": line, "environment": environment, "value": values}), truth


def estimate_environment_loadings(records):
    loadings = estimate_loadings(*(records[name].to_numpy() for name in ("value", "line", "environment")))
    return pd.Series(loadings).groupby(records["environment"].to_numpy()).first().to_numpy()


def estimate_blues(records):
    return blues.fit_blues.__wrapped__(records, False, pd.DataFrame(index=records.index)).lines


@pytest.mark.parametrize("expected", [np.ones(5), ERROR_SDS, ERROR_SDS[::-1], np.array([0.6, 1.4, 1])])
def test_loadings_are_recovered(expected):
    records, _ = simulate_records(expected, 2000)
    np.testing.assert_allclose(estimate_environment_loadings(records), expected, atol=0.08)


@pytest.mark.parametrize(("environment_count", "line_count"), [(2, 200), (5, 9)])
def test_unidentified_loadings_are_one(environment_count, line_count):
    records, _ = simulate_records(ERROR_SDS[:environment_count], line_count)
    assert (estimate_environment_loadings(records) == 1).all()


def test_blues_are_unbiased_with_correct_standard_errors():
    records, truth = simulate_records(ERROR_SDS, 500)
    lines = estimate_blues(records)
    assert np.polyfit(truth, lines["blue"], 1)[0] == pytest.approx(1, abs=0.07)
    assert (lines["blue"] - truth).std() == pytest.approx(lines["blue_standard_error"].mean(), rel=0.1)
    assert lines["blue"].mean() == pytest.approx(records["value"].mean())


@pytest.mark.parametrize(("loadings", "min_gain"), [(ERROR_SDS**2, 0.03), (np.ones(5), -0.005)])
def test_loadings_raise_accuracy_if_they_differ_and_cost_little_otherwise(loadings, min_gain, monkeypatch):
    records, truth = simulate_records(loadings, 200)
    accuracy = np.corrcoef(estimate_blues(records)["blue"], truth)[0, 1]
    monkeypatch.setattr(blues, "estimate_loadings", lambda y, *_: np.ones(len(y)))
    assert accuracy - np.corrcoef(estimate_blues(records)["blue"], truth)[0, 1] > min_gain
