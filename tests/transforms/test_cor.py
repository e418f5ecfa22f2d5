from pathlib import Path

import numpy as np
import pytest

from gpviz.transforms.cor import Cor
from gpviz.transforms.features import build_features
from tests.support import build_dataset, raises_code, simulate_panel

REFERENCE_DIRECTORY = Path(__file__).parent / "peers"


@pytest.mark.parametrize("case", ["wide", "tall", "copies"])
def test_features_and_kernel_match_nearpd(case):
    dosages, expected = (
        np.loadtxt(REFERENCE_DIRECTORY / f"{case}_{part}.csv", delimiter=",") for part in ("dosages", "cor")
    )
    actual = build_features(build_dataset(dosages).genotypes, "cor")
    np.testing.assert_allclose(actual.build_matrix(), expected, atol=1e-6 * np.abs(expected).max())
    np.testing.assert_allclose(actual.kernel(), expected @ expected.T / expected.var(axis=0).sum(), atol=1e-6)


@pytest.mark.parametrize(("n", "q"), [(30, 240), (70, 80)], ids=["wide", "tall"])
@pytest.mark.parametrize("shrinkage", [0.01, 0.5, 1])
def test_shrinkage_matches_the_dense_formula_on_each_chromosome(n, q, shrinkage):
    genotypes = simulate_panel(n, q, missing=0.05).genotypes.select_polymorphic()
    actual = build_features(genotypes, "cor", shrinkage=shrinkage).build_matrix()
    for markers in genotypes.chromosomes.values():
        centred = genotypes.block(markers)
        shrunk = (1 - shrinkage) * np.corrcoef(centred, rowvar=False) + shrinkage * np.eye(len(markers))
        np.testing.assert_allclose(actual[:, markers], centred @ np.linalg.cholesky(np.linalg.inv(shrunk)), atol=1e-8)


def test_filter_state_persists_across_blocks_of_a_long_chromosome():
    genotypes = simulate_panel(20, 850, chromosomes=1).genotypes.select_polymorphic()
    values, vectors = np.linalg.eigh(np.corrcoef(genotypes.block(), rowvar=False))
    floored = np.where(values > 1e-6 * values[-1], values, 1e-8 * values[-1])
    scale = np.sqrt(vectors**2 @ floored)
    inverse = (vectors / floored) @ vectors.T * np.outer(scale, scale)
    expected, actual = genotypes.block() @ np.linalg.cholesky(inverse), build_features(genotypes, "cor")
    assert len(list(actual.iter_blocks())) > 1
    np.testing.assert_allclose(actual.build_matrix(), expected, atol=1e-6 * np.abs(expected).max())


def test_new_lines_are_transformed_with_the_fitted_map():
    dosages = simulate_panel(40, 50).genotypes.to_frame().to_numpy(float)
    train, new_lines = dosages[:30], dosages[30:]
    inverse = np.linalg.inv(0.7 * np.corrcoef(train, rowvar=False) + 0.3 * np.eye(50))
    expected = (new_lines - train.mean(axis=0)) @ np.linalg.cholesky(inverse)
    np.testing.assert_allclose(Cor(shrinkage=0.3).fit(train).transform(new_lines), expected, atol=1e-9)


@pytest.mark.parametrize("shrinkage", [-0.1, 1.5, float("nan")])
def test_invalid_shrinkage_raises_input_error(shrinkage):
    with raises_code("invalid_shrinkage"):
        build_features(simulate_panel().genotypes, "cor", shrinkage=shrinkage)
