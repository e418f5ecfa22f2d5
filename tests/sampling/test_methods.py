"""Tests of each sampling method against a reference implementation."""

import numpy as np
import pytest

import gpviz
from gpviz.kernels.additive import compute_kinship_matrix
from gpviz.sampling.base import create_rng
from gpviz.sampling.best import Best, compute_design_kernel
from gpviz.sampling.cd import CD
from gpviz.sampling.pool import Pool
from gpviz.sampling.random import allocate_quotas
from gpviz.sampling.uniform import StratifiedUniform, Uniform
from tests.sampling import dense
from tests.support import simulate_panel

CONSTRAINTS = [{}, {"targets": "G1", "include": ["L2"], "exclude": ["L3", "L4"]}]
BEST_VARIANCE_RATIO = 3 / 7  # for the default h² of 0.7


@pytest.fixture(scope="module")
def data():
    return simulate_panel(70, 300, groups=3, inbred=True)


@pytest.fixture(scope="module")
def dosages(data):
    return data.genotypes.to_frame().to_numpy(dtype=float)


@pytest.fixture(scope="module")
def large_panel():
    """A panel with more lines than one tile of a matrix product."""
    return simulate_panel(600, 100, groups=2)


@pytest.mark.parametrize("sampler_class", [Uniform, StratifiedUniform])
def test_uniform_matches_reference_loop_at_largest_feasible_radius(data, dosages, sampler_class):
    pool = Pool.from_dataset(data, with_groups=sampler_class.is_stratified)
    distances = np.abs(dosages[:, None] - dosages).mean(axis=2) / 2
    distances[pool.group_codes[:, None] != pool.group_codes] = np.inf
    actual = sampler_class(20).pick_lines(pool)

    def select_at_radius(radius):
        selection = []
        for i in pool.shuffled(create_rng(0, 0)):
            if all(distances[i, j] >= radius for j in selection):
                selection.append(i)
        return selection

    radius = (distances + np.diag(np.full(70, np.inf)))[np.ix_(actual, actual)].min()
    assert set(actual) == set(select_at_radius(radius - 1e-9)[:20])
    assert len(select_at_radius(radius + 1e-9)) < 20


def test_log_quotas_match_published_dent_panel():
    group_sizes = np.array([17, 45, 13, 38, 40, 123])
    assert allocate_quotas(group_sizes, 200, np.zeros_like(group_sizes)).tolist() == [17, 36, 13, 34, 35, 65]


def test_log_quotas_are_at_least_forced_counts():
    assert allocate_quotas(np.array([50, 50, 1]), 21, np.array([15, 0, 0])).tolist() == [15, 5, 1]


@pytest.mark.parametrize("constraints", CONSTRAINTS)
def test_cd_accepts_same_swaps_as_dense_reference(data, dosages, constraints):
    pool, kernel, size = Pool.from_dataset(data, **constraints), dense.compute_astle_balding_kinship(dosages), 20
    rng = create_rng(0, 0)
    order = pool.shuffled(rng)

    def compute_criterion(order):
        return dense.compute_mean_cd(kernel, order[:size], 0.15 / 0.85, np.flatnonzero(pool.target_mask))

    current_cd, accepted_count = compute_criterion(order), 0
    for swap in rng.integers([len(pool.forced_indices), size], [size, len(order)], (400, 2)):
        trial_order = order.copy()
        trial_order[swap] = order[swap[::-1]]
        if (trial_cd := compute_criterion(trial_order)) > current_cd:
            order, current_cd, accepted_count = trial_order, trial_cd, accepted_count + 1
    assert accepted_count > 16  # more than one batch of updates
    assert CD(size, swaps=400).pick_lines(pool).tolist() == order[:size].tolist()


def test_design_kernel_matches_dense_formula(large_panel):
    kinship = compute_kinship_matrix(large_panel.genotypes)
    linear_kernel = kinship @ np.linalg.solve(kinship + 2 * np.eye(600), kinship)
    squared_distances = linear_kernel.diagonal() + linear_kernel.diagonal()[:, None] - 2 * linear_kernel
    centring_matrix = np.eye(600) - 1 / 600
    gaussian_kernel = centring_matrix @ np.exp(-2 * squared_distances / squared_distances.mean()) @ centring_matrix
    expected = sum(kernel / kernel.diagonal().mean() for kernel in (linear_kernel, gaussian_kernel)) / 2
    np.testing.assert_allclose(compute_design_kernel(large_panel.genotypes, "vanraden"), expected, atol=1e-10)


@pytest.mark.parametrize("constraints", CONSTRAINTS)
def test_no_single_exchange_improves_converged_best_set(data, constraints):
    pool, kernel = Pool.from_dataset(data, **constraints), compute_design_kernel(data.genotypes, "vanraden")
    contrasts = dense.build_target_contrasts(data.n_lines, np.flatnonzero(pool.target_mask))

    def compute_criterion(train_indices):
        return dense.compute_contrast_variances(kernel, list(train_indices), BEST_VARIANCE_RATIO, contrasts)[0].sum()

    selection = list(Best(10, sweeps=50).pick_lines(pool))
    neighbour_sets = [
        [*selection[:slot], replacement, *selection[slot + 1 :]]
        for slot in range(len(pool.forced_indices), 10)
        for replacement in np.setdiff1d(pool.free_indices, selection)
    ]
    assert max(map(compute_criterion, neighbour_sets)) < compute_criterion(selection) * (1 + 1e-5)
    assert compute_criterion(selection) >= compute_criterion(Best(10, sweeps=0).pick_lines(pool))


def test_each_greedy_step_maximizes_dense_gain(large_panel):
    covariance = compute_design_kernel(large_panel.genotypes, "vanraden") + 100
    contrasts = dense.build_target_contrasts(600, range(600))
    order = Best(100, sweeps=0).pick_lines(Pool.from_dataset(large_panel))  # more than one batch of updates
    for step, i in enumerate(order):
        if step % 9 == 0:
            gains = np.square(contrasts.T @ covariance).sum(axis=0) / (covariance.diagonal() + BEST_VARIANCE_RATIO)
            gains[order[:step]] = 0
            assert i == gains.argmax()
        covariance -= np.outer(covariance[i], covariance[i]) / (covariance[i, i] + BEST_VARIANCE_RATIO)


@pytest.mark.parametrize("method", ["best", "cd"])
def test_targeting_a_group_increases_its_representation(data, method):
    untargeted, targeted = (gpviz.design(data, 15, method=method, targets=targets) for targets in (None, "G2"))
    target_count = targeted.table["target"].sum()
    assert target_count == (data.groups[targeted.lines] == "G2").sum() > (data.groups[untargeted.lines] == "G2").sum()
    assert f"optimized for the 23 targets, of which {target_count} were selected" in targeted.summary()


def test_single_target_selects_its_closest_relative(data):
    result = gpviz.design(data, 10, targets="L1", exclude="L1")
    target_kinships = compute_kinship_matrix(data.genotypes)[0]
    assert data.line_ids[np.argsort(target_kinships)[-2]] in result.lines


def test_summary_reports_ignored_targets(data):
    summary = gpviz.design(data, 15, method="u", targets="G2").summary()
    assert "Uniform (U)" in summary
    assert "ignored the 23 targets" in summary
