"""Imputation against simulated truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.cli.main import main
from gpviz.core.genotypes import Genotypes
from gpviz.imputation.regression import KinshipRegression

MARKER_COUNT = 200
MARKERS = pd.DataFrame({"chromosome": "1", "position": np.arange(MARKER_COUNT) * 1000.0}).rename(index="m{}".format)


def simulate_haplotypes(count, seed=0):
    """Return mosaics of six founders."""
    rng = np.random.default_rng(seed)
    founders = np.random.default_rng(99).integers(0, 2, (6, MARKER_COUNT))
    segments = np.cumsum(rng.random((count, MARKER_COUNT)) < 0.01, axis=1)
    origins = np.take_along_axis(rng.integers(0, 6, segments.shape), segments, axis=1)
    return founders[origins, np.arange(MARKER_COUNT)]


def build_dataset(dosages, markers=MARKERS, prefix="L", **options):
    genotypes = Genotypes.from_array(dosages, [f"{prefix}{i}" for i in range(len(dosages))], markers, **options)
    return replace(gpviz.load(genotypes.to_frame(), ploidy=genotypes.ploidy, filtered=False), genotypes=genotypes)


def hide_calls(truth):
    return np.where(np.random.default_rng(5).random(truth.shape) < 0.15, np.nan, truth)


def compute_accuracy(truth, calls, imputed):
    errors, mean_errors = (
        np.square(truth - values)[np.isnan(calls)].sum()
        for values in (imputed.genotypes.to_frame().to_numpy(), np.nanmean(calls, axis=0))
    )
    return 1 - errors / mean_errors


@pytest.mark.parametrize(
    ("kind", "method", "min_accuracy"),
    [
        ("inbred", "haplotypes", 0.9),
        ("outbred", "haplotypes", 0.9),
        ("unmapped", "relatives", 0.5),
        ("tetraploid", "relatives", 0.3),
    ],
)
def test_reported_accuracy_is_the_true_accuracy(kind, method, min_accuracy):
    haplotypes = simulate_haplotypes(480).reshape(4, 120, -1)
    ploidy = 4 if kind == "tetraploid" else 2
    truth = 2 * haplotypes[0] if kind in ("inbred", "unmapped") else haplotypes[:ploidy].sum(axis=0)
    calls = hide_calls(truth)
    imputed = gpviz.impute_genotypes(
        build_dataset(calls, MARKERS.index if kind == "unmapped" else MARKERS, ploidy=ploidy)
    )
    (note,) = imputed.receipt.find_notes("imputation")
    accuracy = compute_accuracy(truth, calls, imputed)
    assert note.fields["method"] == method
    assert accuracy > min_accuracy
    assert note.fields["accuracy"] == pytest.approx(accuracy, abs=0.07)
    dosages = imputed.genotypes.to_frame().to_numpy()
    np.testing.assert_array_equal(dosages[~np.isnan(calls)], calls[~np.isnan(calls)])


def test_phase_is_recovered_and_known_phase_is_kept():
    first, second = simulate_haplotypes(400).reshape(2, 200, -1)
    known_phase = (first - second) * (np.arange(200) < 3)[:, None]
    phase = gpviz.impute_genotypes(build_dataset(first + second, phase=known_phase)).genotypes.read_phase().T
    np.testing.assert_array_equal(phase[:3], known_phase[:3])
    np.testing.assert_array_equal(phase != 0, first != second)
    switches = np.concatenate([np.diff(row[row != 0]) != 0 for row in phase * (first - second)])
    assert switches.mean() < 0.03


def test_the_mean_is_kept_for_independent_markers():
    calls = hide_calls(2 * np.random.default_rng(2).integers(0, 2, (60, MARKER_COUNT)))
    imputed = gpviz.impute_genotypes(data := build_dataset(calls))
    assert imputed.receipt.find_notes("imputation")[0].fields["method"] == "mean"
    np.testing.assert_allclose(imputed.genotypes.to_frame(), data.genotypes.block(scale="dosage"), atol=1e-3)


def test_regression_is_the_conditional_mean():
    centered = np.random.default_rng(3).standard_normal((50, 20), np.float32)
    covariance = centered.T @ centered / np.square(centered).sum() * 20 + 0.3 * np.eye(20)
    row = np.where(np.arange(20) < 5, np.nan, centered[:1])
    actual = KinshipRegression.from_centered_calls(centered).fill_missing(row, 0.3)[0, :5]
    np.testing.assert_allclose(actual, covariance[:5, 5:] @ np.linalg.solve(covariance[5:, 5:], row[0, 5:]), atol=0.02)


def test_a_low_density_batch_is_imputed_with_lower_reliabilities(tmp_path):
    training, truth = 2 * simulate_haplotypes(120), 2 * simulate_haplotypes(80, seed=1)
    rng = np.random.default_rng(4)
    values = training @ rng.normal(size=MARKER_COUNT) + rng.normal(0, 5, 120)
    data = build_dataset(training)
    phenotypes = pd.DataFrame({"line": data.line_ids, "y": values})
    data = replace(
        gpviz.load(data.genotypes.to_frame(), phenotypes=phenotypes, filtered=False), genotypes=data.genotypes
    )
    batch = build_dataset(truth[:, ::12], MARKERS[::12], prefix="N")
    result = gpviz.predict(data, candidates=batch)
    assert result.data.n_markers == result.data.receipt.markers_kept == MARKER_COUNT
    dosages, means = result.data.genotypes.to_frame().to_numpy()[120:], training.mean(axis=0)
    true_reliability = 1 - np.square(dosages - truth).sum() / np.square(truth - means).sum()
    reliabilities = result.data.imputation_reliability[120:]
    assert true_reliability > 0.5
    assert reliabilities.mean() == pytest.approx(true_reliability, abs=0.1)
    exact = gpviz.predict(replace(result.data, imputation_reliability=None)).table[120:]
    np.testing.assert_allclose(result.table["reliability"], exact["reliability"] * reliabilities.to_numpy())
    gpviz.save_project(gpviz.Project(result.data), tmp_path / "imputed.gpviz")
    restored = gpviz.load_project(tmp_path / "imputed.gpviz").data
    np.testing.assert_array_equal(restored.imputation_reliability, result.data.imputation_reliability)


def test_the_command_writes_the_dosages_of_the_function(tmp_path):
    gpviz.write_csv(build_dataset(hide_calls(2 * simulate_haplotypes(40))).genotypes.to_frame(), tmp_path / "calls.csv")
    assert main(["impute", str(tmp_path / "calls.csv"), "--out", str(tmp_path / "imputed.csv")]) == 0
    expected = gpviz.impute_genotypes(gpviz.load(tmp_path / "calls.csv")).genotypes.to_frame()
    actual = pd.read_csv(tmp_path / "imputed.csv", index_col="line")
    assert list(actual) == list(expected)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_the_coverage_preset_imputes():
    calls = np.where(np.eye(60, MARKER_COUNT), np.nan, 2 * simulate_haplotypes(60))
    data = gpviz.apply_filters(build_dataset(calls), preset="coverage-paper")
    assert not data.genotypes.missing_rate.any()
    assert data.history[-1].name == "apply_filters"
