"""Tests of PCA, group inference and ancestry."""

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.structure import axes
from gpviz.structure.groups import get_group_labels, select_population
from gpviz.structure.ibs import compute_ibs_matrix
from tests.support import build_dataset, raises_code, simulate_panel


def simulate_admixed_panel(n_groups, seed=0):
    """Return a dataset with 25 unmixed lines for each group and 40 admixed lines, and its ancestry proportions."""
    rng = np.random.default_rng(seed)
    proportions = np.vstack([np.repeat(np.eye(n_groups), 25, axis=0), rng.dirichlet(np.ones(n_groups), 40)])
    return build_dataset(rng.binomial(2, proportions @ rng.beta(0.4, 0.4, (n_groups, 1500)))), proportions


@pytest.mark.parametrize("n_markers", [15, 150])
def test_scores_reproduce_double_centred_ibs(n_markers):
    data = simulate_panel(48, n_markers, groups=2, missing=0.05)
    result, centring_matrix = gpviz.pca(data, components=60), np.eye(48) - 1 / 48
    scores = result.table.filter(like="PC").to_numpy()
    expected = centring_matrix @ compute_ibs_matrix(data.genotypes) @ centring_matrix
    np.testing.assert_allclose(scores @ scores.T, expected, atol=1e-12)
    assert result.scree["share"].sum() == pytest.approx(1)


def test_tracy_widom_matches_twstats(peer_panel, peer_directory):
    expected = pd.read_csv(peer_directory / "twstats.txt", sep=r"\s+", skiprows=1, header=None).dropna(subset=3)
    scree = gpviz.pca(peer_panel).scree.iloc[: len(expected)]
    assert len(expected) > 30
    np.testing.assert_allclose(scree["tracy_widom"], expected[3], atol=1e-3)
    np.testing.assert_array_equal(scree["significant"], (expected[4] < 0.05).cumprod())


@pytest.mark.parametrize("n_markers", [20, 900])
def test_lanczos_matches_full_decomposition(n_markers, monkeypatch):
    dosages = simulate_panel(420, n_markers, groups=3).genotypes.to_frame().to_numpy()
    genotypes = build_dataset(np.tile(dosages, 900 // n_markers)).genotypes
    expected = axes.compute_principal_axes.__wrapped__(genotypes)
    monkeypatch.setattr(axes, "_MAX_FULL_DECOMPOSITION_SIZE", 0)
    actual = axes.compute_principal_axes.__wrapped__(genotypes)
    np.testing.assert_allclose(actual.eigenvalues, expected.eigenvalues, rtol=1e-6)
    np.testing.assert_allclose(actual.scores[:, :10], expected.scores[:, :10], atol=1e-5)
    np.testing.assert_allclose(actual.tracy_widom[:10], expected.tracy_widom[:10], atol=1e-4)


@pytest.mark.parametrize("n_groups", [2, 3, 5])
def test_group_count_and_ancestry_proportions_are_recovered(n_groups):
    data, expected = simulate_admixed_panel(n_groups)
    assert gpviz.pca(data).suggested_groups == n_groups
    proportions = gpviz.ancestry(data).shares.to_numpy()
    np.testing.assert_allclose(proportions.sum(axis=1), 1)
    assert proportions.min() >= 0
    column_order = proportions[: 25 * n_groups : 25].argmax(axis=1)
    assert np.abs(proportions[:, column_order] - expected).mean() < 0.02
    labels = get_group_labels(data)
    np.testing.assert_array_equal(labels.cat.codes, proportions.argmax(axis=1))
    assert labels.value_counts(sort=False).is_monotonic_decreasing


def test_isolated_populations_show_no_admixture():
    data = gpviz.simulate(n_lines=150, n_markers=1500, subpopulations=2, fst=0.2, seed=0)
    assert gpviz.ancestry(data, n_groups=2).shares.max(axis=1).median() > 0.97


@pytest.mark.parametrize("seed", range(3))
def test_unstructured_panel_is_one_group(seed):
    for data in simulate_panel(100, 600, seed=seed), gpviz.simulate(n_lines=100, seed=seed):
        result = gpviz.groups(data)
        assert result.table["group"].nunique() == 1
        assert "no clear groups" in result.summary()


def test_scores_and_ancestry_are_invariant_to_counted_allele():
    data, _ = simulate_admixed_panel(3)
    dosages = data.genotypes.to_frame().to_numpy()
    recoded_data = build_dataset(np.where(np.arange(1500) % 2, 2 - dosages, dosages))
    pd.testing.assert_frame_equal(gpviz.pca(recoded_data).table, gpviz.pca(data).table, atol=1e-8)
    pd.testing.assert_frame_equal(gpviz.ancestry(recoded_data).table, gpviz.ancestry(data).table, atol=1e-4)


def test_user_groups_take_precedence_unless_n_groups_is_given(peer_panel):
    assert list(get_group_labels(peer_panel).cat.categories) == ["1", "2", "3"]
    assert list(get_group_labels(peer_panel, n_groups=2).cat.categories) == ["Group 1", "Group 2"]


def test_select_population_preserves_group_name_and_provenance():
    data, _ = simulate_admixed_panel(2)
    population, namespace = select_population(data, "group 2"), {"data": data}
    assert set(population.groups) == {"Group 2"}
    assert population.genotypes.stats.sum_squares.min() > 0
    exec(population.code, namespace)
    assert namespace["data"].fingerprint == population.fingerprint


def test_three_line_panel_pads_components_and_rejects_invalid_arguments():
    data = build_dataset(np.array([[0, 2, 1], [2, 2, 0], [0, 0, 1]]), groups="aab")
    assert (gpviz.pca(data).table["PC3"] == 0).all()
    with raises_code("too_many_groups", maximum=3, n_groups=4):
        gpviz.groups(data, n_groups=4)
    with raises_code("invalid_component_count", maximum=60, components=1):
        gpviz.pca(data, components=1)
    with raises_code("group_too_small", gpviz.Unavailable, group="b"):
        select_population(data, "b")


def test_rice_groups_match_published_values(real_data):
    directory = real_data / "panels/rice44k"
    data = gpviz.load(directory / "rice.bed", phenotypes=directory / "phenotypes.csv", group_column="none")
    traits = ["Flowering time at Arkansas", "Plant height", "Seed number per panicle"]
    complete_ids = pd.concat([gpviz.line_values(data, trait) for trait in traits], axis=1).dropna().index
    data = gpviz.apply_filters(gpviz.subset(data, complete_ids), min_maf=0.05, max_missing=0.05)
    diversity_table = gpviz.diversity(data).table
    assert gpviz.pca(data).get_variance_share(1) == pytest.approx(0.43, abs=0.01)
    np.testing.assert_allclose(diversity_table["lines"], [220, 129], atol=4)
    np.testing.assert_allclose(diversity_table["mean_distance"], [0.17, 0.31], atol=0.03)


@pytest.mark.parametrize(
    ("leading_eigenvalues", "expected_count"),
    [
        ([150, 30, 25, 8, 1.4], 2),
        ([40, 8, 7, 2.2, 1.4], 5),
        ([5.3, 3, 2.7, 2.5, 2, 1.35], 6),
        ([5, 2, 1.7, 1.4], 2),
        ([1.4], 1),
    ],
)
def test_suggested_groups_uses_last_eigenvalue_gap_unless_earlier_axes_dominate(leading_eigenvalues, expected_count):
    eigenvalues = np.r_[leading_eigenvalues, np.linspace(1.2, 0.1, 299 - len(leading_eigenvalues))]
    result = axes.PrincipalAxes(eigenvalues[:60], np.zeros((300, 60)), eigenvalues.sum(), eigenvalues @ eigenvalues)
    assert result.suggested_groups == expected_count
