"""Tests of the code paths for panels that are many times larger than the training set."""

import numpy as np
import pytest

import gpviz
from gpviz.sampling import best, cd, cd_panel_space, cd_set_space
from gpviz.sampling.pool import Pool
from tests.support import build_dataset, raises_code, simulate_panel

CONSTRAINTS = [{}, {"targets": "G2", "include": ["L1", "L2"], "exclude": ["L4"]}, {"targets": ["L5"]}]


@pytest.mark.parametrize("constraints", CONSTRAINTS)
@pytest.mark.parametrize(
    ("n_lines", "n_markers", "size", "h2"), [(530, 40, 12, 0.85), (70, 200, 30, 0.99), (70, 200, 3, 0.1)]
)
def test_cd_set_space_matches_panel_space(n_lines, n_markers, size, h2, constraints, monkeypatch):
    dosages = simulate_panel(n_lines, n_markers, groups=2).genotypes.to_frame().to_numpy(copy=True)
    dosages[7], dosages[8] = dosages[6], np.nan
    pool = Pool.from_dataset(build_dataset(dosages, groups=[f"G{1 + i % 2}" for i in range(n_lines)]), **constraints)
    expected = cd.CD(size, h2=h2).pick_lines(pool)
    monkeypatch.setattr(cd, "_SET_SPACE_MIN_LINES", 0)
    monkeypatch.setattr(cd, "_SET_SPACE_MIN_SIZE_RATIO", 0)
    monkeypatch.setattr(cd_set_space, "_OPERATIONS_PER_BATCH", 100_000)
    monkeypatch.setattr(cd_panel_space, "compute_posterior_covariance", None)
    assert cd.CD(size, h2=h2).pick_lines(pool).tolist() == expected.tolist()


def test_single_cd_draw_with_dense_kinship_skips_target_gram(empty_cache, monkeypatch):
    data = simulate_panel(70, 200)
    monkeypatch.setattr(cd, "_SET_SPACE_MIN_LINES", 0)
    expected_indices = cd.CD(5).pick_lines(Pool.from_dataset(data))
    monkeypatch.setattr(cd, "_compute_target_gram", None)
    assert gpviz.design(data, 5, method="cd").lines == data.line_ids[expected_indices].tolist()


def test_training_distances_reuses_cached_design(empty_cache, monkeypatch):
    data = simulate_panel(groups=2)
    gpviz.design(data, 10)
    monkeypatch.setattr(best, "ExchangeSearch", None)
    assert gpviz.training_distances(data, methods="best", sizes=10).shares["chosen"].sum() == 10


@pytest.mark.parametrize(
    ("function_name", "options", "code"),
    [
        ("compare_designs", {"sizes": 10, "realizations": 10**12}, "insufficient_memory"),
        ("training_distances", {"sizes": 10, "realizations": 10**12}, "insufficient_memory"),
        ("predict", {"model": "rf", "settings": {"trees": 10**12}}, "insufficient_memory"),
        ("predict", {"model": "bayesa", "settings": {"sweeps": 10**12}}, "insufficient_memory"),
        ("cv", {"folds": 10**12}, "too_many_folds"),
    ],
)
def test_oversized_request_raises_before_allocating(function_name, options, code):
    with raises_code(code):
        getattr(gpviz, function_name)(simulate_panel(), **options)
