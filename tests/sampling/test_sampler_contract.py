"""Tests of the invariants that every sampler must satisfy."""

import numpy as np
import pytest
lazy from sklearn.linear_model import Ridge
lazy from sklearn.model_selection import cross_validate

import gpviz
from gpviz.sampling.base import create_sampler
from gpviz.sampling.registry import SAMPLERS
from tests.support import build_dataset, raises_code, simulate_panel

parametrize_methods = pytest.mark.parametrize("method", SAMPLERS.names)


def simulate_edge_case_panel(rng):
    """Simulate duplicate lines, a one-line group and missing calls, and sometimes tetraploids or an uncalled line."""
    n_lines, ploidy = rng.integers(3, 40), rng.choice([2, 2, 4])
    dosages = rng.integers(0, ploidy + 1, (n_lines, rng.integers(3, 60))).astype(float)
    dosages[rng.random(dosages.shape) < 0.05] = np.nan
    dosages[:2, 0] = 0, ploidy
    dosages[rng.integers(2, n_lines, n_lines // 2)] = dosages[rng.integers(0, n_lines, n_lines // 2)]
    if rng.random() < 0.3:
        dosages[-1] = np.nan
    groups = ["singleton", *(f"g{code}" for code in rng.integers(0, rng.integers(1, 6), n_lines - 1))]
    return build_dataset(dosages, groups=groups, ploidy=int(ploidy))


@parametrize_methods
def test_size_constraints_and_seed_hold_on_edge_case_panels(method):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        data = simulate_edge_case_panel(rng)
        line_ids = rng.permutation(data.line_ids.to_numpy())
        n_included, n_excluded = rng.integers(0, 1 + data.n_lines // 3, 2)
        include, exclude = list(line_ids[:n_included]), list(line_ids[n_included : n_included + n_excluded])
        targets = list(rng.choice(line_ids, rng.integers(1, len(line_ids)))) if seed % 2 else None
        size = int(rng.integers(max(n_included, 1), len(line_ids) - n_excluded + 1))
        options = {"method": method, "targets": targets, "include": include, "exclude": exclude, "seed": seed}
        options["h2"] = (None, 0.001, 0.999)[seed % 3]
        selected_ids = gpviz.design(data, size, **options).lines
        assert len(selected_ids) == len(set(selected_ids)) == size
        assert set(selected_ids[:n_included]) == set(include)
        assert not set(selected_ids) & set(exclude)
        train_indices, _ = next(create_sampler(method, size, options).split(data))  # `split` does not use the cache
        assert set(data.line_ids[train_indices]) == set(selected_ids)


@parametrize_methods
def test_every_size_up_to_panel_size_is_supported(method):
    data = simulate_panel(12, 40, groups=3)
    assert [len(set(gpviz.design(data, size, method=method).lines)) for size in range(1, 13)] == list(range(1, 13))


@parametrize_methods
def test_seed_changes_selection_unless_method_is_deterministic(method):
    data = simulate_panel(groups=2)
    selections = {frozenset(gpviz.design(data, 15, method=method, seed=seed).lines) for seed in range(4)}
    assert (len(selections) == 1) == SAMPLERS[method].load().is_deterministic


@parametrize_methods
def test_selection_is_invariant_to_counted_allele_and_phenotypes(method):
    data = simulate_panel(40, 120, groups=2)
    dosages = data.genotypes.to_frame().to_numpy().copy()
    dosages[:, ::3] = 2 - dosages[:, ::3]
    recoded_data = build_dataset(dosages, groups=data.groups, chromosomes=2)
    assert gpviz.design(recoded_data, 12, method=method).lines == gpviz.design(data, 12, method=method).lines


@pytest.mark.parametrize("method", ["u", "su", "best"])
@pytest.mark.parametrize("size", [6, 10, 14])
def test_distinct_lines_are_selected_before_duplicates(method, size):
    distinct_dosages = np.random.default_rng(1).integers(0, 3, (10, 200))
    data = build_dataset(np.tile(distinct_dosages, (3, 1)), groups=list("aaaaabbbbb") * 3)
    line_indices = data.genotypes.locate_lines(gpviz.design(data, size, method=method).lines)
    assert len(set(line_indices % 10)) == min(size, 10)


@pytest.mark.parametrize("method", ["su", "s"])
@pytest.mark.parametrize("size", [2, 4, 5, 9])
def test_stratified_methods_represent_as_many_groups_as_size_allows(method, size):
    dosages = simulate_panel(30, 80).genotypes.to_frame().to_numpy()
    data = build_dataset(dosages, groups=["a", "b", *"cc", *"d" * 26])
    for seed in range(10):
        assert data.groups[gpviz.design(data, size, method=method, seed=seed).lines].nunique() == min(size, 4)


@parametrize_methods
def test_samplers_are_scikit_learn_splitters(method):
    data = simulate_panel(50, 80, groups=2)
    X, y = data.genotypes.to_frame().to_numpy(), data.phenotypes.values["y"]
    sampler = create_sampler(method, 20, {"n_splits": 3, "include": [7], "exclude": [0, 1]})
    splits = cross_validate(Ridge(), X, y, groups=data.groups.cat.codes, cv=sampler, return_indices=True)["indices"]
    assert len(splits["train"]) == sampler.get_n_splits() == 3
    for train_indices, test_indices in zip(splits["train"], splits["test"], strict=True):
        assert len(train_indices) == 20
        assert 7 in train_indices and {0, 1} <= set(test_indices)
        assert sorted([*train_indices, *test_indices]) == list(range(50))


def test_split_treats_minus_one_as_homozygote():
    dosages, sampler = simulate_panel().genotypes.to_frame().to_numpy().astype(int), create_sampler("best", 10)
    assert next(sampler.split(dosages - 1))[0].tolist() == next(sampler.split(dosages))[0].tolist()


@pytest.mark.parametrize(
    ("options", "code", "fields"),
    [
        ({"size": 0}, "invalid_integer", {"parameter": "size", "minimum": 1}),
        ({"size": 2.5}, "invalid_integer", {"parameter": "size", "value": 2.5}),
        ({"size": 61}, "training_size_too_large", {"max_size": 60}),
        ({"size": 40, "exclude": "G1"}, "training_size_too_large", {"max_size": 30, "line_count": 60}),
        ({"size": 1, "include": ["L1", "L2"]}, "too_many_included_lines", {"included_count": 2}),
        ({"include": ["L1", "L2"], "exclude": ["L2"]}, "include_exclude_conflict", {"conflicting_ids": ["L2"]}),
        ({"include": ["L1", "X"]}, "unknown_line_ids", {"description": "lines to include", "unknown_ids": ["X"]}),
        ({"targets": ["X"]}, "unknown_line_ids", {"description": "targets", "unknown_ids": ["X"]}),
        ({"targets": []}, "empty_targets", {}),
        ({"targets": "G3"}, "unknown_name", {"kind": "group or line", "name": "G3"}),
        ({"method": "uniform"}, "unknown_name", {"kind": "method", "name": "uniform"}),
        ({"h2": 1}, "invalid_heritability", {"h2": 1}),
        ({"seed": -1, "method": "r"}, "invalid_integer", {"parameter": "seed", "value": -1}),
    ],
)
def test_invalid_design_arguments_raise(options, code, fields):
    with raises_code(code, **fields):
        gpviz.design(simulate_panel(groups=2), **{"size": 10, **options})
