"""CV2, and the validation of MT-GBLUP on held-out lines."""

import numpy as np
import pytest

import gpviz
from gpviz.errors import InputError, Unavailable
from tests.multi_environment import load_trial, simulate_sparse_trial, simulate_two_traits

GENOTYPES, PLOTS, _ = simulate_sparse_trial()
TRIAL = load_trial(GENOTYPES, PLOTS)
MULTI_TRAIT = "Base – MT-GBLUP"


def test_cv2_scores_every_cell_within_environments_against_both_baselines():
    result = gpviz.cv(TRIAL, split="cv2", folds=3, repeats=1)
    means = result.means.set_index("procedure")
    baselines = means.drop(MULTI_TRAIT)
    assert (len(baselines), result.best()) == (2, MULTI_TRAIT)
    assert means["against"][MULTI_TRAIT] == baselines["ability"].idxmax()
    rows = result.get_out_of_fold_predictions()
    assert sorted(zip(rows["line"], rows["environment"], strict=True)) == sorted(
        map(tuple, PLOTS.iloc[:, :2].to_numpy())
    )
    environments = rows.query("fold == 1").groupby("environment")
    correlations = environments.apply(lambda cells: cells["observed"].corr(cells["predicted"]))
    actual = result.table.query("fold == 1 and model == 'mt-gblup'")["ability"].item()
    assert actual == pytest.approx(np.average(correlations, weights=environments.size()))


@pytest.mark.parametrize("options", [{"split": "cv2"}, {}, {"environment": "North"}], ids=["cv2", "cv1", "one"])
def test_predictions_do_not_depend_on_hidden_cells(options):
    def predict_first_fold(plots):
        result = gpviz.cv(load_trial(GENOTYPES, plots), models="mt-gblup", folds=2, repeats=1, **options)
        return result.predictions.query("fold == 1")

    before = predict_first_fold(PLOTS)
    keys = ["line", "environment"] if "split" in options else ["line"]
    is_hidden = PLOTS.set_index(keys).index.isin(before.set_index(keys).index)
    noise = is_hidden * np.random.default_rng(0).normal(0, 5, len(PLOTS))
    after = predict_first_fold(PLOTS.assign(**{"yield": PLOTS["yield"] + noise}))
    # CV2 displays all environments at one level, which the test values shift by a constant in each.
    groups = [before[name] for name in ("procedure", *keys[1:])]
    assert (after["predicted"] - before["predicted"]).groupby(groups).std().max() < 1e-8
    assert before["predicted"].std() > 0.05


def test_cv2_ability_on_noise_is_near_zero():
    """The mean of four traits with 200 cells each has a standard error of about 0.04."""
    noise = {f"noise{index}": y for index, y in enumerate(np.random.default_rng(0).normal(size=(4, len(PLOTS))))}
    result = gpviz.cv(load_trial(GENOTYPES, PLOTS.assign(**noise)), traits=list(noise), split="cv2", folds=2, repeats=1)
    assert result.table.groupby("procedure")["ability"].mean().abs().max() < 0.12


@pytest.mark.parametrize(("genetic_correlation", "error_correlation"), [(0.9, 0), (0.9, 0.9), (0, 0.95)])
def test_secondary_trait_ability_follows_true_accuracy_and_not_shared_error(genetic_correlation, error_correlation):
    genotypes, phenotypes, truth = simulate_two_traits(genetic_correlation, error_correlation, line_count=200)
    data = gpviz.load(genotypes, phenotypes=phenotypes)
    result = gpviz.cv(data, traits="costly", secondary_traits="cheap", folds=4, repeats=1)
    rows = result.get_out_of_fold_predictions(procedure=MULTI_TRAIT)
    # Without shared error, the whole covariance with the phenotype counts. With it, only that with the true value does.
    genetic_covariance = np.cov(rows["predicted"], truth[rows["line"]] if error_correlation else rows["observed"])[0, 1]
    expected = genetic_covariance / rows["predicted"].std() / rows["observed"].std()
    assert result.means.set_index("procedure")["ability"][MULTI_TRAIT] == pytest.approx(expected, abs=0.08)
    if genetic_correlation and error_correlation:
        assert rows["predicted"].corr(rows["observed"]) > expected + 0.12


def test_cv2_refuses_one_environment():
    with pytest.raises(InputError) as error:
        gpviz.cv(TRIAL, split="cv2", environment="North")
    assert error.value.code == "unsupported_cv2"
    with pytest.raises(Unavailable) as error:
        gpviz.cv(load_trial(GENOTYPES, PLOTS[PLOTS["environment"] == "North"]), split="cv2")
    assert error.value.code == "too_few_environments"
