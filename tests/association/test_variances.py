import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

import gpviz
from gpviz.association.variances import estimate_genetic_correlation, estimate_variance_proportions
from gpviz.core.records import Records
from gpviz.kernels.additive import compute_kinship_matrix
from gpviz.kernels.storage import LowRankKernel
from gpviz.linkage.tagging import compute_tagging_degree
from gpviz.mixed.covariance import FeatureVariances
from gpviz.mixed.fit import fit_reml
from gpviz.mixed.model import MixedModel, RandomTerm
from gpviz.mixed.spectrum import decompose_kernel
from tests.mixed.dense_reference import compute_log_likelihood, maximize_objective
from tests.support import build_dataset, raises_code, simulate_panel


def test_three_kernels_match_gaston(peer_dataset, peer_directory):
    records = Records.from_values(gpviz.line_values(peer_dataset))
    blocks = np.hsplit(peer_dataset.genotypes.block(), 3)
    kernels = [block @ block.T / 150 for block in blocks]
    expected = pd.read_csv(peer_directory / "gaston.csv")["variance"].to_numpy()
    fit = fit_reml(MixedModel(records, [RandomTerm(str(index), kernel) for index, kernel in enumerate(kernels)]))
    np.testing.assert_allclose(list(fit.variances.values()), expected, rtol=1e-4)
    contributions = expected * [*(block[records.line].var(axis=0, ddof=1).sum() / 150 for block in blocks), 1]
    proportions, _ = estimate_variance_proportions(kernels, records)
    np.testing.assert_allclose(proportions, contributions[:3] / contributions.sum(), atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_feature_variances_and_zero_variances_reach_dense_optimum(seed):
    rng, n = np.random.default_rng(seed), 40
    X, Z, covariate = rng.normal(size=(n, 60)), rng.normal(size=(n, 4)), rng.normal(size=(n, 1))
    y = Z[:, 0] + 0.3 * Z[:, 1] + seed % 2 * X @ rng.normal(size=60) / 8 + rng.normal(size=n)
    kernel, records = X @ X.T / 60, Records(np.arange(n), y, fixed_design=covariate)

    def evaluate_likelihood(variances):
        V = variances[0] * kernel + Z * variances[1:5] @ Z.T + variances[5] * np.eye(n)
        return compute_log_likelihood(V, records.build_design_matrix(), y)

    qtl_term = RandomTerm("qtl", LowRankKernel.from_factor(Z), covariance=FeatureVariances())
    fit = fit_reml(MixedModel(records, [RandomTerm("polygenic", kernel), qtl_term]))
    actual = np.concatenate([component.variances for component in fit.components.values()])
    expected, max_likelihood = maximize_objective(evaluate_likelihood, np.ones(6), [(0, None)] * 5 + [(1e-4, None)])
    assert fit.log_likelihood == pytest.approx(evaluate_likelihood(actual))
    assert fit.log_likelihood > max_likelihood - 1e-7
    np.testing.assert_allclose(actual, expected, atol=2e-3)


def simulate_two_traits(n_lines, correlation, seed, missing_rate=0.0):
    """Return a kinship, lines x 2 phenotypes, and the realized genetic correlation."""
    genotypes, rng = simulate_panel(n_lines, 80, seed=seed).genotypes, np.random.default_rng(seed)
    effects = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 80)
    genetic_values = genotypes.block() @ effects
    errors = rng.multivariate_normal([5, 0], [[0.6, -0.2], [-0.2, 0.6]], n_lines)
    values = genetic_values / genetic_values.std(axis=0) + errors
    values[rng.random((n_lines, 2)) < missing_rate] = np.nan
    has_value = np.isfinite(values).any(axis=1)
    kernel = compute_kinship_matrix(genotypes)[np.ix_(has_value, has_value)]
    return kernel, values[has_value], np.corrcoef(genetic_values.T)[0, 1]


@pytest.mark.parametrize(("correlation", "missing_rate"), [(0.5, 0), (-0.6, 0.2), (1, 0.1)])
def test_bivariate_fit_and_p_value_match_dense_likelihood(correlation, missing_rate):
    kernel, values, _ = simulate_two_traits(50, correlation, 3, missing_rate)
    is_observed, n = np.isfinite(values.ravel()), len(values)

    def evaluate_likelihood(parameters):
        G, R = (np.outer(sds, sds) * [[1, r], [r, 1]] for *sds, r in np.reshape(parameters, (2, 3)))
        V = (np.kron(kernel, G) + np.kron(np.eye(n), R))[np.ix_(is_observed, is_observed)]
        return compute_log_likelihood(V, np.tile(np.eye(2), (n, 1))[is_observed], values.ravel()[is_observed])

    start, bounds = (
        [1, 1, 0, 1, 1, 0],
        [(0.01, None), (0.01, None), (-1, 1), (0.01, None), (0.01, None), (-0.999, 0.999)],
    )
    expected, full_likelihood = maximize_objective(evaluate_likelihood, start, bounds)
    _, null_likelihood = maximize_objective(evaluate_likelihood, start, [*bounds[:2], (0, 0), *bounds[3:]])
    actual = estimate_genetic_correlation(kernel, np.arange(n), values)
    assert [actual["correlation"], actual["residual_correlation"]] == pytest.approx(expected[[2, 5]], abs=2e-3)
    assert actual["p"] == pytest.approx(chi2.sf(2 * (full_likelihood - null_likelihood), 1), rel=1e-3)


def test_false_positive_rate_and_standard_errors_are_calibrated():
    kernel = simulate_two_traits(150, 0, 0)[0]
    spectrum, rng = decompose_kernel(kernel), np.random.default_rng(0)
    factor = spectrum.vectors * np.sqrt(spectrum.values)
    samples = (
        factor @ rng.normal(size=(149, 2)) + rng.normal(size=(150, 2)) @ [[0.7, 0.4], [0, 0.6]] for _ in range(100)
    )
    estimates = pd.DataFrame(
        estimate_genetic_correlation(kernel, np.arange(150), values, spectrum) for values in samples
    )
    assert (estimates["p"] < 0.05).mean() <= 0.1
    assert estimates["correlation"].std() == pytest.approx(estimates["se"].mean(), rel=0.25)


def test_correlation_is_estimated_from_disjoint_lines():
    kernel, values, true_correlation = simulate_two_traits(300, 0.8, 1)
    values[::2, 0] = values[1::2, 1] = np.nan
    estimates = estimate_genetic_correlation(kernel, np.arange(300), values)
    assert abs(estimates["correlation"] - true_correlation) < 2.5 * estimates["se"]
    assert np.isnan(estimates["residual_correlation"])


def test_negated_trait_has_correlation_minus_one_and_constant_trait_is_skipped():
    data = simulate_panel(80)
    y = gpviz.line_values(data).to_numpy()
    traits = {"y": y, "negated": 3 - 2 * y, "constant": np.ones(80)}
    result = gpviz.genomic_correlations(build_dataset(data.genotypes.to_frame().to_numpy(), traits=traits))
    assert result.table["correlation"].tolist() == pytest.approx([-1])
    assert result.skipped == ("constant",) and "constant" in result.summary()


def test_single_trait_is_correlated_across_environments():
    data = gpviz.simulate(n_lines=150, n_markers=300, n_traits=1, environments=3, h2=0.7, seed=1)
    table = gpviz.genomic_correlations(data).table
    assert {*table["first"], *table["second"]} == set(data.environments())
    assert table["correlation"].min() > 0.3


@pytest.mark.parametrize("qtl_class", ["weak", "strong"])
def test_heritability_is_assigned_to_class_of_qtl(qtl_class):
    genotypes, rng = simulate_panel(300, 240).genotypes, np.random.default_rng(0)
    order = np.argsort(compute_tagging_degree(genotypes))
    genetic_values = genotypes.block(order[:80] if qtl_class == "weak" else order[-80:]) @ rng.normal(size=80)
    y = genetic_values / genetic_values.std() * 0.7**0.5 + rng.normal(0, 0.3**0.5, 300)
    data = build_dataset(genotypes.to_frame().to_numpy(), traits={"y": y}, chromosomes=2)
    table = gpviz.heritability_by_tagging(data).table.set_index("tagging")
    assert list(table["markers"]) == [80] * 3
    assert table.loc[qtl_class, "h2"] == pytest.approx(0.7, abs=0.1)
    assert table["h2"].drop(qtl_class).max() < 0.08


def test_missing_inputs_raise_typed_errors():
    with raises_code("no_marker_map", gpviz.Unavailable):
        gpviz.heritability_by_tagging(simulate_panel(chromosomes=0))
    with raises_code("too_few_outcomes", gpviz.Unavailable):
        gpviz.genomic_correlations(simulate_panel(), "y")
    with raises_code("unknown_name", kind="trait", name="height"):
        gpviz.genomic_correlations(simulate_panel(), ["y", "height"])


def test_unconverged_fit_gives_no_estimates(monkeypatch, empty_cache):
    monkeypatch.setattr("gpviz.mixed.solvers.average_information._MAX_ITERATIONS", 1)
    data = simulate_panel(40, 60)
    correlations = gpviz.genomic_correlations(data)
    assert correlations.table["correlation"].isna().all()
    assert "did not converge for 1 of 1 pairs" in correlations.summary()
    with raises_code("reml_not_converged", gpviz.Unavailable):
        gpviz.heritability_by_tagging(data)
    table = gpviz.cv(data, models="qgblup", settings={"genes": "m1"}, folds=2, repeats=1).table
    assert set(table["undefined"]) == {"REML did not converge"}


def test_heritability_summary_reports_pooled_groups():
    data = simulate_panel(60, 60, groups=2, h2=0.9)
    pooled, single_group = (gpviz.heritability_by_tagging(data, "y", population=name) for name in (None, "G1"))
    assert (pooled.n_pooled, single_group.n_pooled) == (2, 1)
    assert "2 groups pooled" in pooled.summary()
    assert "pooled" not in single_group.summary() and "uncertain by" in single_group.summary()
