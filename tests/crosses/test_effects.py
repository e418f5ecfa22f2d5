"""Marker effects times dosages must reproduce the GEBVs of `predict`."""

from dataclasses import replace

import numpy as np
import pytest

import gpviz
from gpviz.core.genotypes import Genotypes
from gpviz.crosses.effects import estimate_marker_effects


@pytest.fixture(scope="module")
def data():
    """A replicated trial with missing calls, unplaced markers, and more markers than lines on each chromosome."""
    data = gpviz.simulate(
        n_lines=70, n_markers=180, n_chromosomes=2, n_qtl=3, h2=0.9, environments=2, candidates=10, missing=0.02
    )
    markers = data.markers
    markers.loc[markers.index[-5:], "position"] = np.nan
    return replace(data, genotypes=Genotypes.from_array(data.genotypes.to_frame().to_numpy(), data.line_ids, markers))


def assert_reproduces_gebvs(data, **options):
    result = estimate_marker_effects(data, **options)
    dosages = data.genotypes.to_frame().astype(float)
    actual = dosages.fillna(dosages.mean()) @ result.table.set_index("marker")["effect"] + result.intercepts["trait1"]
    expected = gpviz.predict(data, **options).everyone["prediction"]
    assert expected.std() > 0.1
    np.testing.assert_allclose(actual, expected, atol=1e-4 * expected.std())


@pytest.mark.parametrize("transform", ["base", "pca", "cor", "ld"])
@pytest.mark.parametrize("model", ["gblup", "gblup-wg", "gblup-sg", "bayesa", "bayesb", "qtl", "qgblup"])
def test_effects_reproduce_gebvs(data, model, transform):
    settings = {"sweeps": 30} if model.startswith("bayes") else None
    assert_reproduces_gebvs(data, model=model, transform=transform, settings=settings)


@pytest.mark.parametrize("transform", ["base", "pca", "cor", "ld"])
def test_effects_reproduce_gebvs_under_astle_balding(data, transform):
    assert_reproduces_gebvs(data, transform=transform, kinship="astle-balding", shrinkage=0.3)


def test_effects_reproduce_gebvs_with_low_rank_kernel():
    assert_reproduces_gebvs(gpviz.simulate(n_lines=120, n_markers=60, n_qtl=10))


@pytest.mark.parametrize("model", ["rkhs", "rkhs-wg", "rf"])
def test_nonlinear_model_is_rejected(data, model):
    with pytest.raises(gpviz.InputError) as error:
        estimate_marker_effects(data, model=model)
    assert error.value.code == "model_not_linear"
    assert "bayesb" in error.value.fields["linear_models"]
