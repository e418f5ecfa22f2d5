import numpy as np
import pandas as pd
import pytest

from gpviz.core.genotypes import Genotypes
from tests.support import build_dataset, raises_code


@pytest.fixture(params=["hard_calls", "fractional"])
def dosages(request):
    rng = np.random.default_rng(1)
    values = rng.integers(0, 3, (30, 50)).astype(float)
    if request.param == "fractional":
        values = (values * rng.random(values.shape)).astype(np.float32).astype(float)
    values[:, 7] = values[0, 7]
    values[rng.random(values.shape) < 0.1] = np.nan
    return values


def test_blocks_of_a_view_match_dense_imputation(dosages):
    line_indices, marker_indices = np.arange(2, 30, 2), np.arange(1, 50, 3)
    parent_view = build_dataset(dosages).genotypes.take_subset(lines=np.arange(2, 30))
    view = parent_view.take_subset(lines=np.arange(0, 28, 2), markers=marker_indices)
    dense = dosages[np.ix_(line_indices, marker_indices)]
    centred = np.nan_to_num(dense - np.nanmean(dense, axis=0))
    norm = np.linalg.norm(centred, axis=0)
    np.testing.assert_array_equal(view.to_frame(), dense)
    np.testing.assert_allclose(view.block(), centred, atol=1e-12)
    np.testing.assert_allclose(view.block(scale="unit"), centred / np.where(norm > 1e-9, norm, np.inf), atol=1e-12)
    np.testing.assert_allclose(view.missing_rate, np.isnan(dense).mean(axis=0))
    frequency = np.nanmean(dense, axis=0) / 2
    np.testing.assert_allclose(view.maf, np.minimum(frequency, 1 - frequency))
    assert list(view.markers.index.difference(view.select_polymorphic().markers.index)) == ["m8"]


def test_genotypes_are_invariant_to_input_order(dosages):
    rng = np.random.default_rng(2)
    line_ids = np.array([f"L{i}" for i in range(30)])
    markers = pd.DataFrame(
        {"chromosome": rng.choice(["Chr10", "Chr2", "1A", None], 50), "position": rng.integers(0, 5, 50)},
        index=[f"m{j}" for j in range(50)],
    )
    rows, columns = rng.permutation(30), rng.permutation(50)
    original = Genotypes.from_array(dosages, line_ids, markers)
    shuffled = Genotypes.from_array(dosages[np.ix_(rows, columns)], line_ids[rows], markers.iloc[columns])
    assert original.fingerprint == shuffled.fingerprint
    assert list(original.chromosomes) == ["1A", "Chr2", "Chr10"]
    assert len(original.unplaced_indices) == markers["chromosome"].isna().sum()
    for name, indices in original.chromosomes.items():
        assert set(original.markers.index[indices]) == set(markers.index[markers["chromosome"] == name])
        assert original.markers["position"].iloc[indices].is_monotonic_increasing


def test_a_view_shares_storage():
    genotypes = build_dataset(np.eye(5)).genotypes
    view = genotypes.take_subset(lines=[0, 1], markers=[1, 2])
    assert genotypes.has_hard_calls
    assert view._storage is genotypes._storage
    assert view.fingerprint != genotypes.fingerprint


@pytest.mark.parametrize(
    ("values", "line_ids", "code", "fields"),
    [
        ([[0.0], [9]], "ab", "dosage_out_of_range", {"invalid_values": [9.0]}),
        ([[0], [1]], "aa", "duplicate_labels", {"duplicates": ["a"]}),
        ([[0], [1]], "abc", "genotype_shape_mismatch", {"line_count": 3}),
    ],
)
def test_invalid_arrays_are_rejected(values, line_ids, code, fields):
    with raises_code(code, **fields):
        Genotypes.from_array(np.array(values), list(line_ids), ["m"])


def test_swapping_alleles_exactly_negates_float32_blocks():
    calls = np.random.default_rng(0).choice([0, 1, 2, np.nan], (37, 50), p=[0.7, 0.1, 0.1, 0.1])
    original, swapped = (Genotypes.from_array(values, range(37), range(50)) for values in (calls, 2 - calls))
    np.testing.assert_array_equal(original.block(scale="unit", dtype="f4"), -swapped.block(scale="unit", dtype="f4"))


def test_a_view_inherits_cached_statistics_only_if_it_keeps_every_line():
    calls = np.random.default_rng(0).integers(-1, 3, (9, 12))
    cached, uncached = (Genotypes.from_array(calls, range(9), range(12)) for _ in range(2))
    assert cached.stats.call_count.sum() == (calls >= 0).sum()
    for line_indices in (None, np.arange(5)):
        actual, expected = (
            parent.take_subset(lines=line_indices, markers=np.arange(3, 8)) for parent in (cached, uncached)
        )
        assert ("stats" in vars(actual)) == (line_indices is None)
        np.testing.assert_equal(vars(actual.stats), vars(expected.stats))
