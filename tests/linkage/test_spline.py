"""Tests of the penalised regression spline."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpviz.linkage.spline import fit_spline

PEER_DIRECTORY = Path(__file__).parent / "peers"


@pytest.mark.parametrize("family", ["normal", "gamma"])
def test_curve_band_and_statistics_match_mgcv(family):
    points = pd.read_csv(PEER_DIRECTORY / "spline_points.csv")
    expected = pd.read_csv(PEER_DIRECTORY / "mgcv.csv").query("family == @family")
    spline = fit_spline(points["x"].to_numpy(), points[family].to_numpy(), family)
    curve, columns = spline.evaluate_curve(expected["x"].to_numpy()), ["fitted", "lower", "upper"]
    tolerance = {"rtol": 0.005} if family == "gamma" else {"atol": 0.003}
    np.testing.assert_allclose(curve[columns], expected[columns], **tolerance)
    assert spline.degrees_of_freedom == pytest.approx(expected["edf"].iloc[0], abs=0.05)
    assert spline.adjusted_r2 == pytest.approx(expected["adjusted_r2"].iloc[0], abs=0.001)


def test_spline_interpolates_means_of_three_distinct_x_values():
    x = np.repeat([0.0, 1, 2], 50)
    y = np.repeat([1.0, 5, 2], 50) + np.tile([-0.01, 0.01], 75)
    np.testing.assert_allclose(fit_spline(x, y).evaluate_curve(np.arange(3.0))["fitted"], [1, 5, 2], atol=0.03)


@pytest.mark.parametrize("family", ["normal", "gamma"])
def test_constant_response_gives_constant_curve_and_nan_r2(family):
    spline = fit_spline(np.arange(50.0), np.full(50, 0.3), family)
    np.testing.assert_allclose(spline.evaluate_curve()["fitted"], 0.3, atol=1e-6)
    assert np.isnan(spline.adjusted_r2)


def test_fit_returns_none_for_too_few_points():
    assert fit_spline(np.arange(5.0), np.arange(5.0)) is None
    assert fit_spline(np.arange(50.0) % 2, np.arange(50.0)) is None
