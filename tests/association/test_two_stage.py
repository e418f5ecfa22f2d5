"""Scans and variance estimates on records with weights, cohorts, covariates and groups."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import minimize_scalar

import gpviz
from gpviz.association.inputs import adjust_records
from gpviz.association.loco import find_significant_markers
from gpviz.association.scan import _compute_test_table
from gpviz.association.scan_design import ScanDesign
from gpviz.core.records import GroupTerm, Records
from gpviz.kernels.additive import compute_compact_kinship, compute_kinship_matrix
from gpviz.mixed.fit import fit_reml
from gpviz.mixed.model import MixedModel
from tests.support import build_dataset, simulate_panel


def create_records(data, lines):
    """Return records of `lines` in two cohorts, with the first marker as a covariate and unequal error variances."""
    rng, cohort, groups = np.random.default_rng(0), np.arange(len(lines)) % 2, np.arange(data.n_lines) % 5
    variances, covariate = rng.uniform(0.1, 2, len(lines)), data.genotypes.block(np.array([0]))[lines]
    y = gpviz.line_values(data).to_numpy()[lines] + rng.normal(0, np.sqrt(variances))
    y += 5 * cohort + covariate[:, 0] + 2 * rng.normal(size=5)[groups[lines]]
    records = Records(lines, y, cohort, fixed_design=covariate, group_term=GroupTerm(groups, is_genetic=False))
    return records.with_error_variances(variances)


@pytest.mark.parametrize("marker_count", [30, 120])
@pytest.mark.parametrize("lines", [np.arange(5, 75), np.r_[5:75, 6:17]], ids=["distinct", "repeated"])
def test_scan_matches_dense_generalized_least_squares(marker_count, lines):
    data = simulate_panel(80, marker_count, h2=0.8)
    records = create_records(data, lines)
    design = ScanDesign.from_records(records, compute_compact_kinship(data.genotypes, "vanraden"))
    table, _ = _compute_test_table(data.genotypes, design, "emmax", "vanraden")
    assert 0 not in table.index  # the marker that is the covariate

    group_factor, X = design.group_factor[design.records.line], records.build_design_matrix()
    kernel = compute_kinship_matrix(data.genotypes)[np.ix_(lines, lines)] + group_factor @ group_factor.T

    def fit_gls(log_ratio, X):
        covariance = kernel + np.exp(log_ratio) * np.diag(1 / design.records.weights)
        precision = np.linalg.inv(covariance)
        information, df = X.T @ precision @ X, len(X) - X.shape[1]
        coefficients = np.linalg.solve(information, X.T @ precision @ records.y)
        variance = (records.y - X @ coefficients) @ precision @ records.y / df
        deviance = df * np.log(variance) + np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1]
        t = coefficients[-1] / np.sqrt(variance * np.linalg.inv(information)[-1, -1])
        return deviance, coefficients[-1], 2 * stats.t.sf(abs(t), df)

    log_ratio = minimize_scalar(lambda value: fit_gls(value, X)[0], bounds=(-8, 8)).x
    markers = data.genotypes.block(table.index.to_numpy()[:10])[lines]
    expected = [fit_gls(log_ratio, np.column_stack([X, marker]))[1:] for marker in markers.T]
    np.testing.assert_allclose(table[["effect", "p"]][:10], expected, rtol=5e-3, atol=1e-4)


@pytest.mark.parametrize("method", ["emmax", "loco"])
def test_random_group_term_removes_batch_effects_from_the_error(method):
    rng, groups = np.random.default_rng(0), np.arange(150) % 10
    dosages = 2 * rng.integers(0, 2, (150, 100))
    batch_free_y = 0.7 * dosages[:, 7] + rng.normal(size=150)
    y = batch_free_y + 6 * rng.normal(size=10)[groups]
    data = build_dataset(dosages, traits={"y": y}, groups=[f"batch{code}" for code in groups], chromosomes=2)
    scan, without_groups = (
        gpviz.gwas(data, method=method),
        gpviz.gwas(data, method=method, group_effect="none", level=1e-6),
    )
    assert scan.loci["marker"].tolist() == [data.markers.index[7]]
    batch_free_scan = gpviz.gwas(build_dataset(dosages, traits={"y": batch_free_y}, chromosomes=2), method=method)
    assert scan.table["se"][7] == pytest.approx(batch_free_scan.table["se"][7], rel=0.15)
    assert without_groups.loci.empty
    assert without_groups.plot("loci")["marker"].tolist() == without_groups.table.nsmallest(10, "p")["marker"].tolist()


def test_adjusted_records_are_free_of_cohort_and_group_effects():
    data = simulate_panel(80, 120, h2=0.8)
    records = adjust_records(data.genotypes, create_records(data, np.r_[5:75, 6:17]), "vanraden")
    assert records.line.tolist() == list(range(5, 75))
    assert np.mean(1 / records.weights) == pytest.approx(1)
    assert np.corrcoef(records.y, gpviz.line_values(data)[5:75])[0, 1] > 0.5


def test_qtl_detection_uses_weights():
    genotypes, rng = simulate_panel(150, 60).genotypes, np.random.default_rng(0)
    error_sds = np.where(np.arange(150) % 3, 0.5, 20)
    y = genotypes.block(np.array([7]))[:, 0] + rng.normal(0, error_sds)
    arguments = genotypes, np.arange(150), [y], "vanraden"
    assert 7 not in find_significant_markers(*arguments)[0]
    assert find_significant_markers(*arguments, weights=error_sds**-2.0)[0][0] == 7


def test_genomic_correlation_fits_environments_as_fixed_effects():
    data, rng = gpviz.simulate(n_lines=120, n_markers=200, n_traits=2, h2=0.7), np.random.default_rng(0)
    values, batches = pd.concat([gpviz.line_values(data, name) for name in data.traits], axis=1), np.arange(120) % 20
    values += rng.normal(0, 30, (20, 2))[batches]
    table = values.rename_axis("line").reset_index().assign(site=[f"site{batch}" for batch in batches])
    data = gpviz.load(data.genotypes.to_frame(), phenotypes=table, env_column="site")
    actual = gpviz.genomic_correlations(data).table.iloc[0]
    for trait, h2 in zip(data.traits, actual[["h2_first", "h2_second"]], strict=True):
        records = Records(np.arange(120), values[trait].to_numpy(), batches)
        expected = fit_reml(MixedModel.from_kernel(records, compute_kinship_matrix(data.genotypes))).heritability
        assert h2 == pytest.approx(expected, abs=0.03)


def test_line_values_need_no_variance_estimate_on_tiny_trials():
    calls = simulate_panel(6, 40).genotypes.to_frame()
    table = pd.DataFrame({"line": calls.index[:4], "site": list("aabb"), "y": [1.0, 2, 5, 9]})
    data = gpviz.load(calls, phenotypes=table, env_column="site")
    np.testing.assert_allclose(np.diff(gpviz.line_values(data).dropna())[::2], [1, 4])
    data = gpviz.load(calls, phenotypes=table[:3], env_column="site")
    np.testing.assert_allclose(gpviz.line_values(data).dropna(), 8 / 3 + np.array([-0.5, 0.5, 0]))
