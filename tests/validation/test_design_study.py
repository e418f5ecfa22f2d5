"""`gpviz.compare_designs`: test sets, scores, caching, tests against random sampling and argument validation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

import gpviz
from gpviz.core.phenotypes import Phenotypes
from gpviz.errors import Cancelled, Unavailable
from gpviz.models.gblup import GBLUP
from gpviz.plots.registry import find_figure
from gpviz.runtime.progress import ProgressMonitor, use_monitor
from gpviz.validation import engine
from gpviz.validation.design_tables import interpolate_random_size
from tests.support import build_dataset, raises_code, simulate_panel


@pytest.fixture(scope="module")
def data():
    return simulate_panel(80, 200, groups=2)


def replace_traits(data, **traits):
    return replace(data, phenotypes=Phenotypes.from_lines(pd.DataFrame(traits, index=data.line_ids)))


@pytest.fixture
def training_sets(monkeypatch, empty_cache):
    """The line IDs of each training set that the engine fits."""
    recorded_sets, fit_training_sets = [], engine.fit_training_sets

    def record_fits(model, features, sets):
        recorded_sets.extend(set(features.genotypes.line_ids[records.line]) for records in sets)
        return fit_training_sets(model, features, sets)

    monkeypatch.setattr(engine, "fit_training_sets", record_fits)
    return recorded_sets


def test_methods_share_test_set_and_never_train_on_it(data, training_sets):
    custom_ids = [f"L{number}" for number in range(1, 21)]
    study = gpviz.compare_designs(data, realizations=1, sets={"mine": custom_ids}, include=["L1"], exclude=["L80"])
    test_sets = study.predictions().groupby("method")["line"].agg(frozenset)
    assert set(test_sets.index) == {"u", "su", "cd", "s", "r", "best", "best-targeted", "mine"}
    assert test_sets.nunique() == 1
    assert len(test_sets["r"]) == study.test_size == 16
    assert set(custom_ids) in training_sets
    assert len(training_sets) == 8
    assert all(len(ids) == 20 and "L1" in ids and not ids & {"L80", *test_sets["r"]} for ids in training_sets)


def test_only_targeted_best_is_optimized_for_test_set(data, training_sets):
    study = gpviz.compare_designs(data, methods=["best", "best-targeted"], sizes=15, realizations=1)
    test_ids = list(study.predictions()["line"].unique())
    target_sets = data.line_ids.difference(test_ids), test_ids
    assert training_sets == [set(gpviz.design(data, 15, targets=ids, exclude=test_ids).lines) for ids in target_sets]


def test_leftover_scoring_matches_direct_fit(data):
    study = gpviz.compare_designs(data, methods="u", sizes=40, realizations=1, score_on="leftover")
    is_train = data.line_ids.isin(gpviz.design(data, 40, method="u").lines)
    X, y = data.genotypes.block(), data.phenotypes.values["y"].to_numpy()
    predicted, observed = GBLUP().fit(X[is_train], y[is_train]).predict(X[~is_train]), y[~is_train]
    assert study.table["ability"].item() == pytest.approx(np.corrcoef(predicted, observed)[0, 1], abs=1e-6)
    is_in_group = data.groups[~is_train].to_numpy() == "G2"
    expected = np.corrcoef(predicted[is_in_group], observed[is_in_group])[0, 1]
    assert study.group_means.set_index("group")["ability"]["G2"] == pytest.approx(expected, abs=1e-6)


def test_predictions_do_not_depend_on_test_phenotypes(data):
    options = {"sizes": 30, "realizations": 1, "models": ["gblup", "rkhs", "qgblup"]}
    before = gpviz.compare_designs(data, **options).predictions()
    y = np.where(data.line_ids.isin(before["line"]), np.arange(80), data.phenotypes.values["y"])
    after = gpviz.compare_designs(replace_traits(data, y=y), **options).predictions()
    np.testing.assert_allclose(after["predicted"], before["predicted"], rtol=1e-6)


def test_means_use_fisher_z_scale(data):
    study = gpviz.compare_designs(data, methods=["r", "cd"], sizes=30, realizations=6)
    z = np.arctanh(study.table.pivot(index="realization", columns="method", values="ability"))
    means, savings = study.means.set_index("method").loc["cd"], study.savings.set_index("method").loc["cd"]
    expected = np.tanh(z.mean())
    derivative = 1 - expected["cd"] ** 2
    assert (means["ability"], means["se"]) == pytest.approx((expected["cd"], z["cd"].sem() * derivative))
    assert savings["gain"] == pytest.approx(expected["cd"] - expected["r"])
    assert savings["gain_se"] == pytest.approx((z["cd"] - z["r"]).sem() * derivative)


def test_random_size_is_interpolated_but_not_extrapolated():
    random_abilities = pd.Series([0.4, 0.6], index=[50, 200])
    assert interpolate_random_size(0.5, random_abilities) == pytest.approx(100)
    assert np.isnan(interpolate_random_size(0.7, random_abilities))


def test_extended_study_computes_only_new_fits(data, training_sets):
    small = gpviz.compare_designs(data, methods="r", sizes=20, realizations=2)
    large = gpviz.compare_designs(data, ["noise", "y"], methods=["u", "r"], sizes=[20, 30], realizations=3)
    assert len(training_sets) == len(large.table) == 24
    assert len(large.table.merge(small.table.drop(columns="undefined"))) == 2


def test_cancelled_study_has_partial_result_and_resumes(data, training_sets, monkeypatch):
    monitor, options = ProgressMonitor(), {"methods": "r", "sizes": 20, "realizations": 5}
    publish_partial_result = engine.publish_partial_result

    def publish_and_cancel(build_result):
        publish_partial_result(build_result)
        monitor.cancel_event.set()

    monkeypatch.setattr(engine, "publish_partial_result", publish_and_cancel)
    with use_monitor(monitor), gpviz.workers(1), pytest.raises(Cancelled):
        gpviz.compare_designs(data, **options)
    partial_result = monitor.build_partial_result()
    [note] = partial_result.notes
    assert (note.code, note.fields) == ("study_incomplete", {"done_count": 1, "planned_count": 5})
    assert note.text in partial_result.summary()
    assert len(gpviz.compare_designs(data, **options).table) == len(training_sets) == 5


def test_results_are_equal_on_threads_and_cluster(data, tmp_path, empty_cache):
    distributed = pytest.importorskip("distributed")
    tables = []
    cluster = {"n_workers": 2, "processes": False, "dashboard_address": None, "host": "127.0.0.1", "protocol": "tcp"}
    with distributed.Client(**cluster) as client:
        for index, workers in enumerate((1, 3, client)):
            gpviz.configure_cache(tmp_path / str(index))
            with gpviz.workers(workers):
                tables.append(gpviz.compare_designs(data, sizes=20, realizations=3).table)
    for table in tables[1:]:
        pd.testing.assert_frame_equal(table, tables[0])


def test_lines_missing_any_trait_are_omitted(data, training_sets):
    y, line_indices = data.phenotypes.values["y"].to_numpy(), np.arange(80)
    sparse = replace_traits(data, a=np.where(line_indices < 10, np.nan, y), b=np.where(line_indices >= 70, np.nan, y))
    study = gpviz.compare_designs(sparse, ["a", "b"], sizes=20, realizations=1, score_on="leftover", include=["L1"])
    assert set(study.predictions()["line"]).union(*training_sets) == set(data.line_ids[10:70])
    assert {len(line_ids) for line_ids in training_sets} == {20}
    constraint, note = study.notes
    assert constraint.code == "included_lines"
    assert (note.code, note.fields) == ("included_lines_unphenotyped", {"count": 1})
    assert note.text in study.summary()


def test_only_targets_are_scored(data):
    study = gpviz.compare_designs(data, sizes=20, realizations=1, targets="G2", score_on=["common", "leftover"])
    assert set(study.predictions()["group"]) == {"G2"}


def test_simulated_qtl_is_counted_and_fits_without_qtl_are_undefined():
    rng = np.random.default_rng(0)
    dosages = 2 * rng.integers(0, 2, (100, 120))
    traits = {"major": 2 * dosages[:, 70] + rng.normal(size=100), "noise": rng.normal(size=100)}
    data = build_dataset(dosages, traits=traits, chromosomes=3)
    study = gpviz.compare_designs(data, list(traits), methods="r", sizes=60, models=["qtl", "qgblup"], realizations=4)
    assert study.qtl[["trait", "marker", "detected", "share"]].to_numpy().tolist() == [["major", "m71", 4, 1.0]]
    assert study.means.set_index(["trait", "model"])["undefined"].tolist() == [0, 0, 4, 0]
    [note] = study.notes
    assert note.code == "undefined_fits"
    assert (note.fields["reason_counts"], note.fields["fit_count"]) == ({"no QTL found": 4}, 16)
    assert study.plot("qtl-detection").data["R"].tolist() == [100]


def test_targeted_best_beats_random_on_simulated_panel():
    data = gpviz.example("dent")
    study = gpviz.compare_designs(data, data.traits, methods=["r", "best-targeted"], sizes=40, realizations=20)
    targeted = study.savings.set_index("method").loc["best-targeted"]
    assert targeted["gain"] > 2 * targeted["gain_se"]
    assert study.describe_leader().fields["method"] == "best-targeted"


def test_gain_over_random_matches_paired_t_test():
    data = simulate_panel(60, 60, groups=2, h2=0.9)
    study = gpviz.compare_designs(data, ["y", "noise"], methods=["u", "r"], sizes=20, realizations=3)
    rows = study.table[study.table["trait"] == "noise"]
    z = np.arctanh(rows.pivot(index="realization", columns="method", values="within_groups"))
    view = study.select_measure("noise", "within_groups")
    assert view.savings.set_index("method")["p"]["u"] == pytest.approx(ttest_rel(z["u"], z["r"]).pvalue)
    assert view.describe_leader().fields["ability"] == pytest.approx(np.tanh(z.mean().max()))
    sentence = find_figure(study, "ability-by-size").get_sentence(study, trait="noise", measure="within_groups")
    assert sentence.startswith(f"Within groups: {view.verdict()}")


@pytest.mark.parametrize(
    ("options", "code", "fields"),
    [
        ({"sizes": 70}, "training_size_out_of_range", {"test_size": 16, "max_size": 64}),
        ({"sizes": 78, "score_on": "leftover"}, "training_size_out_of_range", {"test_size": 0, "max_size": 77}),
        ({"sizes": []}, "invalid_sizes", {}),
        ({"test_size": 2}, "invalid_test_size", {"eligible_count": 80}),
        ({"realizations": 0}, "invalid_integer", {"parameter": "realizations", "minimum": 1}),
        ({"score_on": "all"}, "unknown_name", {"kind": "scoring", "name": "all"}),
        ({"methods": "best-targeted", "score_on": "leftover"}, "targeted_without_test_set", {}),
        ({"methods": []}, "empty_selection", {"kind": "method"}),
        ({"traits": "height"}, "unknown_name", {"name": "height"}),
        ({"sets": {"CD": ["L1"]}}, "reserved_set_name", {"name": "CD"}),
        ({"sets": {"mine": ["L1", "X"]}}, "unknown_line_ids", {"unknown_ids": ["X"]}),
        ({"sets": {"mine": [f"L{number}" for number in range(1, 80)]}}, "too_few_test_lines", {"eligible_count": 1}),
        ({"sizes": 20, "settings": {"tunning": "gcv"}}, "unknown_model_settings", {"unknown_settings": ["tunning"]}),
    ],
)
def test_invalid_arguments_raise_input_error(data, options, code, fields):
    with raises_code(code, **fields):
        gpviz.compare_designs(data, **options)


def test_insufficient_phenotypes_raise_unavailable(data):
    with raises_code("no_phenotypes", Unavailable):
        gpviz.compare_designs(replace(data, phenotypes=None))
    with raises_code("too_few_phenotyped_lines", Unavailable, line_count=3):
        gpviz.compare_designs(simulate_panel(3, 30))
