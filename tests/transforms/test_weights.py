import numpy as np
import pytest

import gpviz
from gpviz.errors import Cancelled
from gpviz.runtime.progress import ProgressMonitor, use_monitor
from gpviz.transforms.least_absolute import solve_least_absolute_weights
from gpviz.transforms.weights import compute_ld_weights
from tests.support import build_dataset, simulate_panel
from tests.transforms.highs import compute_squared_correlations, solve_minimum_error


def assert_close_to_highs(genotypes):
    genotypes = genotypes.select_polymorphic()
    r2, solution = compute_squared_correlations(genotypes), compute_ld_weights(genotypes)
    error, optimum = np.abs(r2 @ solution.weights - 1).sum(), solve_minimum_error(r2)
    assert solution.weights.min() >= 0
    assert error <= 1.01 * optimum + 1e-4 * len(r2)
    assert solution.chromosomes["lower_bound"].item() <= optimum + 1e-6 * len(r2)
    assert solution.chromosomes["error"].item() == pytest.approx(error, abs=1e-5 * len(r2))


@pytest.mark.parametrize("q", [300, pytest.param(1500, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("n", "size"), [(137, 200), (110, 10), (12, 30)], ids=["little LD", "much LD", "few lines"])
def test_within_one_percent_of_highs_on_simulated_chromosomes(n, size, q):
    assert_close_to_highs(gpviz.simulate(n_lines=n, n_markers=q, n_chromosomes=1, population_size=size).genotypes)


@pytest.mark.parametrize("q", [400, pytest.param(1500, marks=pytest.mark.slow)])
def test_within_one_percent_of_highs_on_rice(real_data, q):
    genotypes = gpviz.load(real_data / "panels/rice44k/rice.bed").genotypes
    assert_close_to_highs(genotypes.take_subset(markers=genotypes.chromosomes["3"][:q]))


@pytest.mark.parametrize("seed", range(12))
def test_within_one_percent_of_highs_on_degenerate_chromosomes(seed):
    rng = np.random.default_rng(seed)
    distinct = rng.integers(3, size=(rng.choice([3, 5, 20]), rng.choice([2, 4, 30])))
    distinct[:2] = [[0], [2]]
    assert_close_to_highs(build_dataset(distinct[:, rng.integers(distinct.shape[1], size=60)]).genotypes)


def test_duplicate_markers_have_a_total_weight_of_one():
    a, b, c = np.array([[0, 0, 2, 2], [0, 2, 0, 2], [0, 2, 2, 0]])
    weights = compute_ld_weights(build_dataset(np.column_stack([a, a, 2 - a, b, c, c, 0 * a])).genotypes).weights
    np.testing.assert_allclose(np.add.reduceat(weights, [0, 3, 4, 6]), [1, 1, 1, 0], atol=1e-3)


def test_weights_are_invariant_to_counted_allele_and_worker_count(empty_cache):
    dosages = simulate_panel(40, 300, missing=0.05).genotypes.to_frame().to_numpy()
    swapped = np.where(np.arange(300) % 3 == 0, 2 - dosages, dosages)
    with gpviz.workers(1):
        serial_weights = compute_ld_weights(build_dataset(dosages, chromosomes=3).genotypes).weights
    with gpviz.workers(3):
        parallel_weights = compute_ld_weights(build_dataset(swapped, chromosomes=3).genotypes).weights
    np.testing.assert_array_equal(serial_weights, parallel_weights)


def test_sections_report_their_error_over_the_whole_chromosome(monkeypatch):
    data = gpviz.simulate(n_lines=137, n_markers=900, n_chromosomes=1)
    unsectioned_error = compute_ld_weights(data.genotypes).chromosomes["error"].item()
    monkeypatch.setattr("gpviz.transforms.weights.MAX_UNSECTIONED_MARKERS", 300)
    monkeypatch.setattr("gpviz.transforms.weights._OVERLAP_MARKERS", 50)
    result, r2 = gpviz.markers(data, ld_weights=True), compute_squared_correlations(data.genotypes)
    error = np.abs(r2 @ result.table["ld_weight"] - 1).sum()
    assert result.fit["error"].item() == pytest.approx(error)
    assert unsectioned_error < error < np.abs(r2 @ (1 / r2.sum(axis=1)) - 1).sum()
    assert result.fit["lower_bound"].isna().all() and "in sections" in result.summary()


def test_the_solver_can_be_cancelled():
    monitor = ProgressMonitor()
    monitor.cancel_event.set()
    with use_monitor(monitor), pytest.raises(Cancelled):
        solve_least_absolute_weights(np.float32([[1, 0.8, 0.6], [0.8, 1, 0.1], [0.6, 0.1, 1]]))
