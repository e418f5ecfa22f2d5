import numpy as np
import pandas as pd
import pytest
from scipy.linalg import null_space
from scipy.stats import multivariate_normal

import gpviz
from gpviz.association.loco import clump_markers, compute_li_ji_threshold, count_effective_tests, run_loco_scan
from gpviz.association.qvalue import compute_q_values
from gpviz.association.scan_design import ScanDesign
from gpviz.kernels.additive import compute_kinship_matrix
from tests.association.simulation import simulate_qtl_dataset
from tests.mixed.dense_reference import maximize_objective
from tests.support import build_dataset, raises_code, simulate_panel


def test_q_values_match_qvalue_package(peer_directory):
    expected = pd.read_csv(peer_directory / "qvalue.csv")
    q_values = compute_q_values(np.r_[np.nan, expected["p"]])
    assert np.isnan(q_values[0])
    np.testing.assert_allclose(q_values[1:], expected["q"], rtol=1e-3)


def test_q_values_equal_benjamini_hochberg_without_large_p_values():
    np.testing.assert_allclose(compute_q_values([0.04, 0.01, 0.03]), [0.04, 0.03, 0.04])
    assert len(compute_q_values([])) == 0


@pytest.mark.parametrize("method", ["emmax", "loco"])
def test_p_values_match_rrblup(peer_dataset, peer_directory, method):
    actual = gpviz.gwas(peer_dataset, method=method).table.set_index("marker")["p"]
    expected = pd.read_csv(peer_directory / "rrblup.csv", index_col=0)[method]
    assert set(actual.index) == set(expected.index[expected > 0])
    np.testing.assert_allclose(-np.log10(actual), expected[actual.index], atol=1e-4)


@pytest.mark.parametrize("method", ["emmax", "loco"])
def test_each_large_qtl_gives_one_locus_with_its_effect(method):
    data = simulate_qtl_dataset()
    loci = gpviz.gwas(data, method=method).loci
    assert list(loci["marker"]) == ["m51", "m451"]
    true_effects = np.array([1, -0.8]) / data.genotypes.block(np.array([50, 450])).std(axis=0)
    assert (np.abs(loci["effect"] - true_effects) < 2.5 * loci["se"]).all()


def test_r2_matches_dense_likelihood():
    data = simulate_qtl_dataset(90)
    loci, y, contrasts = gpviz.gwas(data).loci, gpviz.line_values(data).to_numpy(), null_space(np.ones((1, 90)))
    kernel = contrasts.T @ compute_kinship_matrix(data.genotypes) @ contrasts

    def maximize_likelihood(marker_names):
        X = contrasts.T @ data.genotypes.to_frame()[marker_names].to_numpy()
        return maximize_objective(
            lambda p: multivariate_normal.logpdf(contrasts.T @ y, X @ p[2:], p[0] * kernel + p[1] * np.eye(89)),
            np.r_[1, 1, np.zeros(len(marker_names))],
            [(0, None), (1e-7, None)] + [(None, None)] * len(marker_names),
        )[1]

    expected = 1 - np.exp(-2 * (maximize_likelihood(list(loci["marker"])) - maximize_likelihood([])) / 90)
    assert loci["r2"].iloc[-1] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("n_markers", [40, 300])
def test_effective_test_count_matches_correlation_eigenvalues(n_markers):
    genotypes = simulate_panel(60, n_markers, missing=0.03).genotypes
    eigenvalues = np.abs(np.linalg.eigvalsh(np.corrcoef(genotypes.block().T)))
    expected = np.sum((eigenvalues >= 1) + eigenvalues % 1)
    assert count_effective_tests(genotypes, np.arange(n_markers)) == pytest.approx(expected, abs=1e-3)


def test_duplicate_markers_count_as_one_test():
    genotypes = build_dataset(np.tile(np.random.default_rng(0).integers(0, 3, (30, 1)), 7)).genotypes
    assert count_effective_tests(genotypes, np.arange(7)) == pytest.approx(1)


def test_genome_wide_threshold_controls_false_positive_rate():
    genotypes = simulate_panel(150, 150, chromosomes=3).genotypes
    responses = list(np.random.default_rng(0).normal(size=(400, 150)))
    tests, effective_count = run_loco_scan(genotypes, ScanDesign.from_lines(np.arange(150)), responses, "vanraden")
    is_significant = np.nanmin(tests.compute_p_values(), axis=1) < compute_li_ji_threshold(effective_count, 0.05)
    assert 0.01 < is_significant.mean() < 0.1


def test_clumping_keeps_first_linked_marker_on_each_chromosome():
    first, second = np.random.default_rng(0).integers(0, 3, (2, 200))
    dosages = np.column_stack([first, first, second, first, 2 - first, second])
    genotypes = build_dataset(dosages, chromosomes=2).genotypes
    assert list(clump_markers(genotypes, np.arange(200), np.array([1, 4, 0, 3, 2]))) == [1, 4, 2]
    assert list(clump_markers(genotypes, np.arange(200), np.array([1, 0, 4, 3]), n_forced=2)) == [1, 0, 4]


def test_rescaling_trait_and_swapping_alleles_change_only_effects():
    data = simulate_qtl_dataset()
    y, dosages = gpviz.line_values(data).to_numpy(), data.genotypes.to_frame().to_numpy()
    expected = gpviz.gwas(data)
    actual = gpviz.gwas(build_dataset(2 - dosages, traits={"y": 1e6 + 1e3 * y}, chromosomes=3))
    np.testing.assert_allclose(actual.table["p"], expected.table["p"], rtol=1e-3)
    np.testing.assert_allclose(actual.table["effect"], -1e3 * expected.table["effect"], atol=0.01)
    np.testing.assert_allclose(actual.loci["r2"], expected.loci["r2"], atol=1e-6)


@pytest.mark.parametrize("chromosomes", [0, 1])
def test_loco_uses_full_kinship_with_fewer_than_two_chromosomes(chromosomes):
    data = simulate_qtl_dataset(chromosomes=chromosomes)
    np.testing.assert_allclose(gpviz.gwas(data, method="loco").table["p"], gpviz.gwas(data).table["p"], rtol=1e-4)


def test_summary_reports_no_significant_markers():
    result = gpviz.gwas(simulate_qtl_dataset(), "noise")
    assert result.loci.empty
    assert result.summary().startswith("None of")


def test_invalid_scan_inputs_raise_typed_errors():
    with raises_code("too_few_phenotyped_lines", gpviz.Unavailable, line_count=3):
        gpviz.gwas(simulate_panel(3))
    with raises_code("no_testable_markers", gpviz.Unavailable):
        gpviz.gwas(build_dataset(np.eye(30), traits={"y": np.arange(30)}))
    with raises_code("invalid_significance_level", level=5):
        gpviz.gwas(simulate_panel(), level=5)
