import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import gpviz
from gpviz.core.genotypes import Genotypes
from gpviz.kernels.additive import compute_kinship_matrix
from gpviz.runtime.fingerprint import compute_fingerprint
from gpviz.transforms.features import build_features
from gpviz.transforms.registry import TRANSFORMS
from tests.support import build_dataset, raises_code, simulate_panel

parametrize_transforms = pytest.mark.parametrize("name", TRANSFORMS.names)
CHROMOSOMES = ["1"] * 50 + ["2"] * 50 + [None] * 20


def simulate_dosages(n=30):
    values = simulate_panel(n, 120, missing=0.05).genotypes.to_frame().to_numpy(float, copy=True)
    values[:, 7] = 2
    return values


def build_partly_placed_genotypes(values):
    markers = pd.DataFrame({"chromosome": CHROMOSOMES, "position": range(120)})
    return Genotypes.from_array(values, range(len(values)), markers)


@parametrize_transforms
@pytest.mark.parametrize("kinship", ["vanraden", "astle-balding"])
@pytest.mark.parametrize("n", [30, 150], ids=["wide", "tall"])
def test_kernel_equals_feature_cross_product_scaled_to_base(name, kinship, n):
    genotypes = build_partly_placed_genotypes(simulate_dosages(n))
    actual = build_features(genotypes, name, kinship=kinship)
    matrix = actual.build_matrix()
    assert matrix.shape == (n, actual.n_features)
    np.testing.assert_allclose(matrix.mean(axis=0), 0, atol=1e-7 * np.abs(matrix).max())
    np.testing.assert_allclose(actual.build_matrix(np.float32), matrix, rtol=1e-5, atol=1e-6)
    scale = np.trace(compute_kinship_matrix(genotypes, kinship)) / np.square(matrix).sum()
    np.testing.assert_allclose(actual.kernel(), matrix @ matrix.T * scale, atol=1e-9)


def test_base_is_centered_and_standardized_under_astle_balding():
    values = np.delete(simulate_dosages(), 7, axis=1)
    genotypes, p = build_partly_placed_genotypes(simulate_dosages()), np.nanmean(values, axis=0) / 2
    centred = np.nan_to_num(values - 2 * p)
    np.testing.assert_allclose(build_features(genotypes).build_matrix(), centred)
    np.testing.assert_allclose(
        build_features(genotypes, kinship="astle-balding").build_matrix(), centred / np.sqrt(2 * p * (1 - p))
    )


@pytest.mark.parametrize("n", [30, 150], ids=["wide", "tall"])
def test_pca_matches_the_svd_of_base(n):
    genotypes = build_partly_placed_genotypes(simulate_dosages(n))
    left, singular, _ = np.linalg.svd(build_features(genotypes).build_matrix(), full_matrices=False)
    expected = (left * singular)[:, : min(n - 1, 119)]
    np.testing.assert_allclose(np.abs(build_features(genotypes, "pca").build_matrix()), np.abs(expected), atol=1e-8)


@pytest.mark.parametrize("name", ["cor", "ld"])
def test_unplaced_markers_are_untransformed_and_keep_their_variance_share(name):
    genotypes = build_partly_placed_genotypes(simulate_dosages())
    base, actual = build_features(genotypes).build_matrix(), build_features(genotypes, name).build_matrix()
    placed_only = build_features(genotypes.take_subset(markers=np.arange(100)), name).build_matrix()
    np.testing.assert_allclose(actual[:, :-20], placed_only)
    np.testing.assert_allclose(actual[:, -20:] / np.linalg.norm(actual), base[:, -20:] / np.linalg.norm(base))


@parametrize_transforms
def test_kernel_is_invariant_to_the_counted_allele(name):
    swapped = np.where(np.arange(120) % 3 == 0, 2 - simulate_dosages(), simulate_dosages())
    original_kernel, swapped_kernel = (
        build_features(build_partly_placed_genotypes(values), name).kernel() for values in (simulate_dosages(), swapped)
    )
    np.testing.assert_allclose(original_kernel, swapped_kernel, atol=1e-7)


@parametrize_transforms
def test_estimator_matches_build_features_on_a_subset_of_lines(name):
    table = pd.DataFrame(simulate_dosages()).add_prefix("m")
    estimator = clone(TRANSFORMS[name].load()(chromosomes=CHROMOSOMES)).fit(table)
    expected = build_features(build_partly_placed_genotypes(simulate_dosages()), name).build_matrix()
    np.testing.assert_allclose(estimator.transform(table.iloc[3:9]), expected[3:9], atol=1e-7 * np.abs(expected).max())
    names = estimator.get_feature_names_out()
    assert len(names) == expected.shape[1] and "m7" not in names


@parametrize_transforms
def test_estimators_predict_in_a_pipeline(name):
    data = simulate_panel(200, 30, h2=0.9)
    values, y = data.genotypes.to_frame().to_numpy(), data.phenotypes.values["y"].to_numpy()
    model = make_pipeline(TRANSFORMS[name].load()(), Ridge()).fit(values[:150], y[:150])
    assert np.corrcoef(model.predict(values[150:]), y[150:])[0, 1] > 0.8


def test_features_pickle_and_fingerprint_only_relevant_settings():
    genotypes = simulate_panel().genotypes
    default_features = build_features(genotypes, "cor")
    assert compute_fingerprint(pickle.loads(pickle.dumps(default_features))) == compute_fingerprint(default_features)
    variants = (
        build_features(genotypes, "cor", shrinkage=0.5),
        build_features(genotypes, "cor", kinship="astle-balding"),
    )
    assert (
        len(
            {
                *map(
                    compute_fingerprint,
                    [default_features, *variants, build_features(genotypes), build_features(genotypes, "pca")],
                )
            }
        )
        == 5
    )
    assert compute_fingerprint(build_features(genotypes, "LD", shrinkage=0.5)) == compute_fingerprint(
        build_features(genotypes, "ld")
    )


@pytest.mark.parametrize("name", ["cor", "ld"])
def test_cor_and_ld_require_a_map(name):
    with raises_code("no_marker_map", gpviz.Unavailable):
        build_features(build_dataset(simulate_dosages(), chromosomes=0).genotypes, name)


@parametrize_transforms
def test_identical_lines_raise_unavailable(name):
    with raises_code("no_polymorphic_markers", gpviz.Unavailable):
        build_features(build_dataset(np.tile([0, 2, 2], (5, 1))).genotypes, name)


def test_cross_validation_does_not_import_sklearn():
    code = "import sys, gpviz; gpviz.cv(gpviz.simulate(n_lines=40, n_markers=100)); sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
