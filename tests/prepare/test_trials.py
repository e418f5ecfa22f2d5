import io
from dataclasses import replace

import holoviews as hv
import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.cli.main import main
from gpviz.core.phenotypes import Phenotypes
from gpviz.plots.registry import find_figure
from gpviz.prepare.stage_one import estimate_lines
from gpviz.prepare.trials import remove_field_trend
from tests.support import raises_code, simulate_panel


def build_trial_dataset(records, groups=0):
    layout = records.columns.intersection(["line", "environment", "year", "block", "row", "column"])
    return replace(
        simulate_panel(40, 30, groups=groups), phenotypes=Phenotypes(records[layout], records.drop(columns=layout))
    )


@pytest.fixture(scope="module")
def true_values():
    return pd.Series(np.random.default_rng(1).normal(size=41), [*(f"L{i}" for i in range(1, 41)), "check"])


@pytest.fixture(scope="module")
def trial_data(true_values):
    """Two environments with two blocks each and a strong row trend. L40 has no records."""
    rng = np.random.default_rng(2)
    records = pd.DataFrame({"line": np.concatenate([rng.permutation(true_values.index.drop("L40")) for _ in range(4)])})
    plot_index = np.arange(160)
    records = records.assign(
        environment=np.repeat(["N", "S"], 80), block=plot_index // 40, row=plot_index % 80 // 5, column=plot_index % 5
    )
    records["y"] = true_values[records["line"]].to_numpy() + 3 * np.sin(records["row"] / 2) + rng.normal(0, 0.5, 160)
    return build_trial_dataset(records.assign(constant=1.0, empty=np.nan), groups=2)


def test_single_records_are_returned_unchanged():
    data = simulate_panel()
    np.testing.assert_array_equal(gpviz.line_values(data), data.phenotypes.values["y"])


def test_blup_response_centers_single_records_by_environment():
    records = pd.DataFrame({"line": ["L1", "L2", "L3", "L4"], "environment": list("aabb"), "y": [1.0, 3, 21, 23]})
    assert gpviz.line_values(build_trial_dataset(records), response="blup").dropna().tolist() == [11, 13, 11, 13]


def test_line_values_exclude_ungenotyped_checks_and_trial_includes_them(trial_data):
    values, table = gpviz.line_values(trial_data, "Y"), gpviz.trial(trial_data, traits="y").table.set_index("line")
    assert values.index.equals(trial_data.line_ids)
    assert values.index[values.isna()].tolist() == ["L40"]
    assert "check" in table.index
    np.testing.assert_allclose(values.dropna(), table["blue"].drop("check"))
    blups = gpviz.line_values(trial_data, "y", response="blup")
    np.testing.assert_allclose(blups.dropna(), table["value"].drop("check"))


@pytest.mark.parametrize(
    ("options", "code", "fields"),
    [
        ({"trait": "constant"}, "constant_trait", {"trait": "constant"}),
        ({"trait": "empty"}, "empty_trait", {"trait": "empty"}),
        ({"trait": "yy"}, "unknown_name", {"suggestions": ["y"]}),
        ({"environment": "W"}, "unknown_name", {"choices": ["N", "S"]}),
    ],
)
def test_unusable_trait_or_environment_raises_typed_error(trial_data, options, code, fields):
    with raises_code(code, **fields):
        gpviz.line_values(trial_data, **options)


def test_overview_has_one_row_per_group_and_environment(trial_data):
    result = gpviz.trial(trial_data, traits=["y", "constant"], by_environment=True, by_group=True)
    overview = result.overview.set_index(["group", "environment", "trait"])
    layout, y = trial_data.phenotypes.layout, trial_data.phenotypes.values["y"]
    y = y[(layout["environment"] == "S") & (layout["line"].map(trial_data.user_groups) == "G1")]
    row = overview.loc["G1", "S", "y"]
    assert row[["records", "min", "max", "mean", "sd"]].tolist() == pytest.approx(
        [40, y.min(), y.max(), y.mean(), y.std()]
    )
    assert overview.loc[("G1", "S", "constant"), "values"] == "no comparison possible"
    assert set(result.table["trait"]) == {"y"}


def test_removing_field_trend_increases_accuracy(trial_data, true_values):
    corrected = remove_field_trend(trial_data, traits="y")
    raw_accuracy, corrected_accuracy = (gpviz.line_values(data).corr(true_values) for data in (trial_data, corrected))
    assert corrected_accuracy > max(raw_accuracy + 0.1, 0.9)


def test_removing_field_trend_gives_the_spatial_values_and_errors(trial_data):
    corrected = remove_field_trend(trial_data, traits="y")
    expected = gpviz.trial(trial_data, traits="y", spatial=True).table
    pd.testing.assert_frame_equal(corrected.phenotypes.values, trial_data.phenotypes.values)
    pd.testing.assert_frame_equal(gpviz.trial(corrected, traits="y").table, expected)
    estimates = estimate_lines(corrected, "y").table.set_index("line").loc[expected["line"]]
    np.testing.assert_allclose(estimates["error_variance"], expected["blue_standard_error"] ** 2)


@pytest.mark.parametrize("figure", ["line-values", "variance-components", "trial-table", "field-map"])
def test_figure_renders_with_valid_caption(trial_data, figure):
    result = gpviz.trial(trial_data, traits="y", spatial=True)
    assert hv.render(result.plot(figure)) is not None
    assert "nan" not in find_figure(result, figure).get_sentence(result)


def test_trial_command_runs_without_genotypes(trial_data, tmp_path, capsys):
    trial_data.phenotypes.layout.assign(y=trial_data.phenotypes.values["y"]).to_csv(
        path := tmp_path / "plots.csv", index=False
    )
    assert main(["trial", "--phenotypes", str(path), "--id-column", "line"]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    np.testing.assert_allclose(table["value"], gpviz.trial(trial_data, traits="y").table["value"], atol=1e-4)
    assert main(["trial", "--phenotypes", str(path), "--by-group"]) == 2
    assert "--by-group needs genotypes" in capsys.readouterr().err


def test_ar1_term_increases_reliability_in_real_trial(real_data, capsys):
    path = real_data / "panels" / "field_trials" / "besag.met.tsv"
    command = ["trial", "--phenotypes", str(path), "--id-column", "gen", "--env-column", "county", "--table", "summary"]
    rows = []
    command += ["--block-column", "rep+block"]
    for extra_arguments in ([], ["--spatial"]):
        assert main([*command, *extra_arguments]) == 0
        rows.append(pd.read_csv(io.StringIO(capsys.readouterr().out)).set_index("trait").loc["yield"])
    assert rows[0][["lines", "records"]].tolist() == [64, 1152]
    assert rows[1]["reliability"] > rows[0]["reliability"] + 0.05


def test_ld_paper_preset_selects_blups_unless_a_response_is_stated():
    data = gpviz.simulate(n_lines=40, n_markers=100)
    assert gpviz.apply_filters(data).response == "blue"
    assert gpviz.apply_filters(data, preset="LD-paper").response == "blup"
    assert gpviz.apply_filters(data.override_settings("blue"), preset="ld-paper").response == "blue"
