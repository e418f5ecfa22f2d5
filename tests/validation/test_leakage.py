"""No registered model leaks test phenotypes into its predictions."""

from dataclasses import replace

import numpy as np
import pytest

import gpviz
from gpviz.models.registry import MODELS, create_model
from gpviz.validation.ability import compute_fisher_mean
from tests.support import build_dataset, simulate_panel

PANEL = simulate_panel(48, 60, h2=0.8)
DOSAGES = PANEL.genotypes.to_frame().to_numpy()
# Few sweeps and trees keep the tests fast. The high significance level makes the QTL models detect markers.
FAST_SETTINGS = {"sweeps": 60, "trees": 8, "level": 0.9}


def get_fast_settings(model):
    return {name: value for name, value in FAST_SETTINGS.items() if name in create_model(model).get_params()}


def randomize_phenotypes(data, line_ids):
    """Return `data` with random phenotypes for `line_ids` in every environment."""
    values = data.phenotypes.values.copy()
    is_changed = data.phenotypes.layout["line"].isin(line_ids)
    values.loc[is_changed] = np.random.default_rng(0).normal(50, 20, values.loc[is_changed].shape)
    return replace(data, phenotypes=replace(data.phenotypes, values=values))


def predict_first_fold(data, **options):
    gpviz.configure_cache(memory_bytes=2**28, disk_bytes=0)  # an empty cache forces a refit
    return gpviz.cv(data, folds=4, repeats=1, **options).predictions.query("fold == 1")


@pytest.mark.parametrize("model", MODELS.names)
def test_predictions_do_not_depend_on_test_phenotypes(model, empty_cache):
    data = build_dataset(DOSAGES, traits={"y": gpviz.line_values(PANEL).to_numpy() + DOSAGES[:, 5]}, chromosomes=2)
    options = {"models": model, "settings": get_fast_settings(model), "transforms": ["base", "cor"]}
    before = predict_first_fold(data, **options)
    after = predict_first_fold(randomize_phenotypes(data, before["line"]), **options)
    assert before["predicted"].std() > 0.05
    assert (before["observed"] != after["observed"]).all()
    np.testing.assert_array_equal(after["predicted"], before["predicted"])


def test_held_out_lines_are_left_out_in_every_environment(empty_cache):
    data = gpviz.simulate(n_lines=70, n_markers=100, subpopulations=2, environments=3, blocks=1)
    options = {"schemes": "all", "models": ["gblup", "rkhs", "gblup-wg"]}
    before = predict_first_fold(data, **options)
    after = predict_first_fold(randomize_phenotypes(data, before["line"]), **options)
    assert before["procedure"].nunique() == 12
    np.testing.assert_array_equal(after["predicted"], before["predicted"])


@pytest.mark.parametrize("model", MODELS.names)
def test_ability_on_noise_is_near_zero(model):
    """The mean of 12 traits has a standard error of about 0.05. Selecting markers before splitting gives 0.4."""
    noise = {f"noise{i}": y for i, y in enumerate(np.random.default_rng(0).normal(size=(12, 48)))}
    data = build_dataset(DOSAGES, traits=noise, chromosomes=2)
    result = gpviz.cv(data, traits=data.traits, models=model, folds=3, repeats=1, settings=get_fast_settings(model))
    assert abs(compute_fisher_mean(result.table["ability"])) < 0.15
