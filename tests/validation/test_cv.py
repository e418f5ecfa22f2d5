"""`gpviz.cv`: scores, caching, cancellation, verdicts and argument validation."""

import io
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.cli.main import main
from gpviz.errors import Cancelled
from gpviz.models.base import Fit, Model
from gpviz.runtime.progress import ProgressMonitor, use_monitor
from gpviz.validation import engine
from gpviz.validation.comparison import DEFAULT_PROCEDURE, Procedure, build_two_step_contrasts
from gpviz.validation.cross_validation import preview_cv
from tests.support import build_dataset, raises_code, simulate_panel

DATA = simulate_panel(60, 80, groups=3, h2=0.8)
DOSAGES = DATA.genotypes.to_frame().to_numpy()
Y = gpviz.line_values(DATA).to_numpy()


def get_note_fields(result):
    """Return the fields of each note of `result`, by code."""
    return {note.code: note.fields for note in result.notes}


@pytest.fixture
def fitted_models(monkeypatch, empty_cache):
    """The model's class name for each fit that is computed rather than read from the cache."""
    class_names, fit_training_sets = [], engine.fit_training_sets

    def record_fits(model, features, training_sets):
        class_names.extend([type(model).__name__] * len(training_sets))
        return fit_training_sets(model, features, training_sets)

    monkeypatch.setattr(engine, "fit_training_sets", record_fits)
    return class_names


@pytest.fixture
def oracle_model(restore_models):
    """Register "Oracle", which predicts `Y` plus noise. With `needs_first_line`, it fails if line 0 is held out."""

    @dataclass
    class Oracle(Model):
        needs_first_line: bool = False

        def fit_sets(self, features, sets, *, reliability=False):
            for records in sets:
                if self.needs_first_line and 0 not in records.line:
                    yield Fit.create_undefined(60, "first line missing")
                else:
                    prediction = Y + np.random.default_rng(records.seed).normal(0, 0.1, 60)
                    yield Fit(prediction, diagnostics={"r_hat": 1.5, "converged": False, "ess": 900})

    gpviz.register_model("Oracle", Oracle)


def test_table_abilities_match_predictions():
    result = gpviz.cv(DATA, traits=["y", "NOISE"], models=["gblup", "rkhs"], repeats=2)
    assert list(result.table)[:6] == ["trait", "transform", "model", "repeat", "fold", "ability"]
    folds = result.predictions.groupby(["trait", "procedure", "repeat", "fold"], sort=False, observed=True)
    np.testing.assert_allclose(result.table["ability"], [rows.observed.corr(rows.predicted) for _, rows in folds])
    test_sets = [tuple(rows["line"]) for _, rows in folds]
    assert test_sets[:10] == test_sets[10:20]
    assert len(result.means) == 4


def test_group_difference_raises_baseline_but_not_within_group_ability():
    data = simulate_panel(120, 150, groups=2)
    y = 3.0 * (np.arange(120) % 2) + np.random.default_rng(0).normal(size=120)
    data = build_dataset(data.genotypes.to_frame().to_numpy(), traits={"y": y}, groups=data.groups)
    result = gpviz.cv(data, repeats=3)
    means = result.means.iloc[0]
    assert means.baseline > means.ability > 0.7
    assert abs(means.ability_within) < 0.2
    assert get_note_fields(result)["group_structure"]["baseline"] == means.baseline


def test_accuracy_is_reported_only_with_true_values():
    data = gpviz.simulate(n_lines=60, n_markers=100)
    result = gpviz.cv(data, repeats=1)
    predicted = result.predictions.query("fold == 1").set_index("line")["predicted"]
    assert result.table["accuracy"][0] == pytest.approx(predicted.corr(data.truth.values[data.traits[0]]))
    assert "accuracy" not in gpviz.cv(DATA).summary()


def test_added_model_or_repeats_computes_only_new_fits(fitted_models):
    small = gpviz.cv(DATA, repeats=2)
    gpviz.cv(DATA, repeats=2, models=["rkhs", "gblup"])
    large = gpviz.cv(DATA, repeats=3)
    assert fitted_models == ["GBLUP"] * 10 + ["RKHS"] * 10 + ["GBLUP"] * 5
    pd.testing.assert_frame_equal(large.table[:10], small.table)


def test_changed_groups_rescore_cached_predictions_without_refitting(fitted_models):
    gpviz.cv(DATA, repeats=1)
    rescored = gpviz.cv(DATA, repeats=1, n_groups=2)
    assert len(fitted_models) == 5
    gpviz.configure_cache(disk_bytes=0)
    pd.testing.assert_frame_equal(rescored.table, gpviz.cv(DATA, repeats=1, n_groups=2).table)


@pytest.mark.parametrize("change", [{"seed": 1}, {"kinship": "astle-balding"}, {"shrinkage": 0.5}, {"traits": "noise"}])
def test_changed_setting_invalidates_cached_fits(change):
    before, after = (gpviz.cv(DATA, transforms="cor", repeats=1, **options) for options in ({}, change))
    assert (before.table["ability"] != after.table["ability"]).all()


def test_cancelled_study_has_partial_result_and_resumes(fitted_models, monkeypatch):
    monitor, options = ProgressMonitor(), {"models": ["gblup", "rkhs"], "repeats": 3}
    publish_partial_result = engine.publish_partial_result

    def cancel_after_first_rkhs_batch(build_result):
        publish_partial_result(build_result)
        if fitted_models.count("RKHS") == 5:
            monitor.cancel_event.set()

    monkeypatch.setattr(engine, "publish_partial_result", cancel_after_first_rkhs_batch)
    with use_monitor(monitor), gpviz.workers(1), pytest.raises(Cancelled):
        gpviz.cv(DATA, **options)
    partial_result = monitor.build_partial_result()
    assert len(partial_result.table) == len(fitted_models) == 30 - partial_result.pending_count < 30
    expected_fields = {"done_count": len(fitted_models), "planned_count": 30}
    assert get_note_fields(partial_result) == {"study_incomplete": expected_fields}
    assert partial_result.is_provisional and partial_result.means["p"].isna().all()
    assert partial_result.means["folds"].tolist() == [5, 5]
    first_repeat = gpviz.cv(DATA, **options | {"repeats": 1})
    np.testing.assert_allclose(partial_result.means["ability"], first_repeat.means["ability"])
    assert len(gpviz.cv(DATA, **options).table) == len(fitted_models) == 30


@pytest.mark.parametrize(("shows_partial_results", "expected_counts"), [(True, [0, 1, 10]), (False, [0, 10])])
def test_long_shared_batch_publishes_first_fold(empty_cache, monkeypatch, shows_partial_results, expected_counts):
    results = []
    monkeypatch.setattr(engine, "_MAX_UNSAMPLED_SECONDS", 0)
    monkeypatch.setattr(engine, "publish_partial_result", lambda build_result: results.append(build_result()))
    with use_monitor(ProgressMonitor(shows_partial_results=shows_partial_results)):
        final_result = gpviz.cv(DATA, repeats=2)
    assert [len(result.table) for result in results] == expected_counts
    assert results[1].table["ability"][0] == pytest.approx(final_result.table["ability"][0], abs=1e-4)
    assert results[1].is_provisional == shows_partial_results


def test_preview_fits_only_default_procedure(fitted_models):
    result, seconds = preview_cv(DATA, models=["gblup", "rkhs"], repeats=1)
    assert (fitted_models, result.pending_count) == (["GBLUP"] * 5, 5)
    assert seconds > 0
    gpviz.cv(DATA, models="rkhs", repeats=1)
    assert preview_cv(DATA, models=["gblup", "rkhs"], repeats=1)[1] == 0


def test_preview_estimate_includes_transform_until_computed(empty_cache, monkeypatch):
    monkeypatch.setattr(engine, "estimate_transform_seconds", lambda genotypes, name: 60.0 if name == "ld" else 0.0)
    assert preview_cv(DATA, transforms="ld", repeats=1)[1] > 60
    gpviz.cv(DATA, transforms="ld", repeats=1)
    assert 0 < preview_cv(DATA, transforms="ld", repeats=2)[1] < 60


def run_uncached(workers):
    gpviz.configure_cache(disk_bytes=0)
    with gpviz.workers(workers):
        return gpviz.cv(DATA, models=["gblup", "rkhs", "gblup-sg"], transforms=["base", "cor"], repeats=2).table


def test_results_are_identical_for_any_worker_count(empty_cache):
    pd.testing.assert_frame_equal(run_uncached(1), run_uncached(3), check_exact=True)


def test_results_are_identical_on_cluster(empty_cache):
    distributed = pytest.importorskip("distributed")
    with distributed.Client(processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        pd.testing.assert_frame_equal(run_uncached(client), run_uncached(1), check_exact=True)


def test_ability_is_invariant_to_counted_allele_and_trait_units():
    flipped_dosages = np.where(np.arange(80) % 3, DOSAGES, 2 - DOSAGES)
    recoded = build_dataset(flipped_dosages, traits={"y": 7 - 1e4 * Y}, chromosomes=2)
    abilities = [gpviz.cv(data, models="kernel", repeats=1).table["ability"] for data in (DATA, recoded)]
    np.testing.assert_allclose(*abilities, atol=1e-5)


def test_verdict_reports_significant_gain_and_unconverged_chains(oracle_model):
    result = gpviz.cv(DATA, models=["oracle", "gblup"], repeats=2)
    fields = get_note_fields(result)
    assert fields["significant_gain"] == {"procedure": "Base – Oracle", "against": "Base – GBLUP"}
    assert fields["unconverged_chains"] == {"count": 10, "fit_count": 10}
    assert result.verdict() == "y: " + " ".join(note.text for note in result.notes)
    assert gpviz.cv(DATA, transforms=["base", "pca"]).notes[0].code == "single_procedure"


def test_procedure_with_undefined_folds_cannot_win(oracle_model):
    result = gpviz.cv(DATA, models=["gblup", "oracle"], repeats=2, settings={"needs_first_line": True})
    fields = get_note_fields(result)
    assert result.means["undefined"].tolist() == [0, 2]
    assert fields["undefined_folds"] == {"count": 2, "fit_count": 20, "reasons": ["first line missing"]}
    assert "significant_gain" not in fields
    assert fields["no_clear_winner"]["has_higher_partial_mean"]
    assert result.best() == "Base – GBLUP"


def test_two_step_selection_repeats_only_tested_procedures(oracle_model):
    result = gpviz.cv(DATA, models=["rkhs", "oracle"], transforms="pca", repeats=3, two_step=True)
    assert result.selected_procedures == {"y": "Base – Oracle"}
    fold_counts = result.means.set_index("procedure")["folds"]
    assert set(fold_counts[fold_counts == 15].index) == {"Base – GBLUP", "Base – Oracle"}
    assert (fold_counts == 5).sum() == 4
    assert result.means["against"].dropna().tolist() == ["Base – GBLUP"]
    first_repeat_ability = gpviz.cv(DATA, repeats=1).means["ability"].item()
    assert result.grid().loc["Base", "GBLUP"] == pytest.approx(first_repeat_ability)


@pytest.mark.parametrize(("ability", "expected_code"), [(0.5, "no_clear_winner"), (0.61, "not_tested_against_control")])
def test_two_step_verdict_accounts_for_transform_loss(ability, expected_code):
    result = gpviz.cv(DATA, models=["gblup", "rkhs"], transforms=["base", "cor"], repeats=1)
    selected = Procedure("within", "cor", "rkhs")
    abilities = result.table["procedure"].map({"Base – GBLUP": 0.6, "Cor – GBLUP": 0.3, "Cor – RKHS": ability})
    result = replace(
        result,
        table=result.table.assign(ability=abilities + np.random.default_rng(0).normal(0, 0.002, len(abilities))),
        contrasts={"y": build_two_step_contrasts(selected, [DEFAULT_PROCEDURE, selected])},
        selected_procedures={"y": "Cor – RKHS"},
    )
    assert expected_code in get_note_fields(result)


def test_group_split_holds_out_each_group_without_significance_tests():
    data = build_dataset(DOSAGES, traits={"y": Y}, groups=["a"] * 30 + ["b"] * 29 + ["c"])
    result = gpviz.cv(data, models=["gblup", "rkhs"], split="groups")
    sizes = result.table[["group", "n_test", "n_train"]][:3].to_numpy().tolist()
    assert sizes == [["a", 30, 30], ["b", 29, 31], ["c", 1, 59]]
    assert result.means["p"].isna().all()
    assert get_note_fields(result)["undefined_folds"]["reasons"] == ["too few test lines"]


def test_group_split_verdict_gives_range_over_groups():
    result = gpviz.cv(DATA, split="groups")
    worst = result.table.loc[result.table["ability"].idxmin()]
    assert get_note_fields(result)["left_out_groups"]["worst_group"] == worst.group
    assert f"{worst.ability:.2f} in {worst.group} ({worst.n_test} lines)" in result.verdict()


def test_binary_trait_is_named_and_has_auc():
    result = gpviz.cv(build_dataset(DOSAGES, traits={"y": (np.median(Y) < Y) * 1.0}), repeats=1)
    rows = result.predictions.query("fold == 1")
    negatives, positives = (group.to_numpy() for _, group in rows.groupby("observed")["predicted"])
    assert result.table["auc"][0] == pytest.approx((positives[:, None] > negatives).mean())
    assert get_note_fields(result)["binary_trait"] == {"auc": pytest.approx(result.table["auc"].mean())}
    assert "binary_trait" not in get_note_fields(gpviz.cv(DATA, repeats=1))


def test_degenerate_folds_have_undefined_reason():
    rare_trait = build_dataset(DOSAGES, traits={"y": (np.arange(60) == 0) * 1.0})
    result = gpviz.cv(rare_trait, models="kernel", repeats=1)
    assert set(result.table["undefined"]) == {"constant training values", "constant test values"}
    assert result.notes[0].code == "no_defined_ability"
    clones = build_dataset(DOSAGES[(np.arange(20) == 19).astype(int)], traits={"y": np.r_[Y[:19], np.nan]})
    assert set(gpviz.cv(clones, models="kernel", repeats=2).table["undefined"]) == {"constant prediction"}


def test_verdict_warns_if_ability_is_near_zero():
    assert "ability_near_zero" in get_note_fields(gpviz.cv(DATA, traits="noise", repeats=2))
    assert "ability_near_zero" not in get_note_fields(gpviz.cv(DATA, repeats=2))


def test_verdict_adds_pooled_ability_for_small_folds():
    result = gpviz.cv(DATA, folds=DATA.n_lines // 3, repeats=1)
    rows = result.predictions[["observed", "predicted"]]
    expected = (rows - rows.groupby(result.predictions["fold"]).transform("mean")).corr().iloc[0, 1]
    assert get_note_fields(result)["small_folds"]["pooled_ability"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "code", "fields"),
    [
        ({"folds": 61}, "too_many_folds", {"max_folds": 20}),
        ({"folds": 1}, "invalid_integer", {"parameter": "folds", "minimum": 2}),
        ({"repeats": 0}, "invalid_integer", {"parameter": "repeats", "minimum": 1}),
        ({"repeats": 10**9}, "insufficient_memory", {}),
        ({"traits": "yy"}, "unknown_name", {"suggestions": ["y"]}),
        ({"traits": []}, "empty_selection", {"kind": "trait"}),
        ({"models": []}, "empty_selection", {"kind": "model"}),
        ({"models": "gblap"}, "unknown_name", {"kind": "model"}),
        (
            {"settings": {"tunning": "gcv"}, "models": "rkhs"},
            "unknown_model_settings",
            {"unknown_settings": ["tunning"]},
        ),
        ({"split": "groups", "population": "G1"}, "population_with_group_split", {}),
        ({"split": "groups", "n_groups": 1}, "too_few_groups", {}),
        ({"split": "groups", "two_step": True}, "unsupported_two_step", {}),
        ({"schemes": "across-environments"}, "too_few_environments", {}),
        ({"schemes": "across-populations", "n_groups": 1}, "too_few_groups", {}),
        ({"environment": "North"}, "no_environments", {}),
    ],
)
def test_invalid_arguments_raise_input_error(options, code, fields):
    with raises_code(code, **fields):
        gpviz.cv(DATA, **options)


def test_three_lines_raise_unavailable():
    with raises_code("too_few_phenotyped_lines", gpviz.Unavailable, min_count=6, line_count=3):
        gpviz.cv(build_dataset(DOSAGES[:3], traits={"y": Y[:3]}))


def test_command_output_matches_function(capsys, tmp_path):
    options = "--model GBLUP --model rkhs --set bandwidth=0.5 --folds 3 --repeats 1 --population narrow --seed 4"
    assert main(["cv", "--example", "two-populations", *options.split(), "--means", str(tmp_path / "means.csv")]) == 0
    stdout, stderr = capsys.readouterr()
    expected = gpviz.cv(
        gpviz.example(),
        models=["gblup", "rkhs"],
        settings={"bandwidth": 0.5},
        folds=3,
        repeats=1,
        population="Narrow",
        seed=4,
    )
    np.testing.assert_allclose(pd.read_csv(io.StringIO(stdout))["ability"], expected.table["ability"])
    assert expected.summary() in stderr
    assert len(pd.read_csv(tmp_path / "means.csv")) == 2
    assert main(["cv", "--example", "two-populations", "--folds", "900"]) == 2
