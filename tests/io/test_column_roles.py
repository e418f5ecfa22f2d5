"""The roles of phenotype columns are checked against their values, whatever their headings."""

import numpy as np
import pandas as pd
import pytest

from gpviz.messages import Option
from tests.io.files import get_records, load_unfiltered, raises_with_options
from tests.io.trials import CALLS, LINES, create_trial, get_line_numbers
from tests.support import raises_code

PLOTS, MEANS = create_trial(), create_trial(1, 1)
NUMBERS, RNG = get_line_numbers(PLOTS), np.random.default_rng(3)
ERRORS = RNG.uniform(0.2, 1, 60).round(2)


def load_table(table, calls=CALLS, **options):
    return load_unfiltered(calls, phenotypes=table.to_csv(index=False), **options)


@pytest.mark.parametrize("heading", ["treatment", "Trial", "env"])
def test_entry_codes_are_not_environments(heading):
    table = PLOTS.assign(**{heading: "T" + (NUMBERS + 7).astype(str)})
    assert load_table(table).fingerprint == load_table(PLOTS).fingerprint
    with raises_code("single_line_environments"):
        load_table(table, env_column=heading)


def test_environments_with_mostly_one_line_are_a_question():
    table = create_trial(1, 2).assign(trial=lambda table: get_line_numbers(table).clip(upper=20) // 2 * 100)
    table["trial"] += np.where(get_line_numbers(table) < 10, get_line_numbers(table), 0)
    with raises_with_options("single_line_environments", Option("ignored_columns", "trial")):
        load_table(table)
    assert load_table(table, ignored_columns="trial").environments() == []


def test_parent_headings_mark_labels_and_give_the_pedigree():
    data = load_table(MEANS.assign(Father=61004 + NUMBERS[:60] % 4, Mother=52004))
    assert (data.traits, data.pedigree.loc["L001"].tolist()) == (["y"], ["52004", "61005"])


SUSPECT_COLUMNS = {
    "constant within lines": (PLOTS, RNG.normal(size=60).round(2)[NUMBERS]),
    "constant within sites": (PLOTS.iloc[25:], PLOTS["site"].map({"North": 612.5, "South": 480.1})),
    "constant within families": (MEANS.assign(family=np.arange(60) // 25), np.arange(60) // 25 * 1.7),
    "even split": (MEANS, np.arange(60) % 3 * 60),
    "row numbers": (MEANS, np.arange(101, 161)),
    "scattered IDs": (MEANS, RNG.choice([14006, 14015, 22022, 22087, 202060, 202096, 502024], 60)),
}


@pytest.mark.parametrize(("table", "values"), SUSPECT_COLUMNS.values(), ids=SUSPECT_COLUMNS)
def test_column_that_is_no_measurement_is_a_question(table, values):
    table = table.assign(Qz=values)
    with raises_with_options("ambiguous_trait", Option("extra_traits", "Qz"), Option("ignored_columns", "Qz")):
        load_table(table)
    assert load_table(table, extra_traits="Qz").traits == ["y", "Qz"]
    assert load_table(table, ignored_columns="Qz").traits == ["y"]


def test_ordinary_scores_counts_and_labels_raise_no_question():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        table = PLOTS.assign(
            score=rng.binomial(8, 0.4, 240) + 1,
            rare=(rng.random(240) < 0.03).astype(int),
            kg_ha=rng.normal(42_000, 60, 240).round().astype(int),
            operator=rng.choice(list("ABC"), 240),
            origin=rng.choice(list("ABCDEFGH"), 60)[NUMBERS],
        )
        assert load_table(table).traits == ["y", "score", "rare", "kg_ha"]


def test_crossed_numeric_factor_divides_the_environments_only_if_it_has_an_effect():
    def stack_levels(effect):
        noise = RNG.normal(0, 0.5, 240).round(2)
        return pd.concat([PLOTS.assign(dose=0), PLOTS.assign(dose=120, y=PLOTS["y"] + effect + noise)])

    data = load_table(stack_levels(6))
    assert (data.traits, len(data.environments())) == (["y"], 4)
    for table in (stack_levels(0), stack_levels(0).iloc[:-70]):
        with raises_with_options("ambiguous_trait", Option("env_column", "site+dose")):
            load_table(table)


def test_unused_column_with_an_effect_is_a_question_and_can_be_fitted():
    table = PLOTS.assign(partner=np.where(NUMBERS % 2, "B", "A"), y=PLOTS["y"] + NUMBERS % 2 * 4)
    with raises_with_options("unused_column_with_effect", Option("factors", "partner"), trait="y"):
        load_table(table)
    assert set(load_table(table, covariates="partner").phenotypes.covariates["partner"]) == {"A", "B"}


def test_numeric_covariate_is_a_regression_unless_declared_a_factor():
    table = PLOTS.assign(stand=RNG.integers(10, 16, 240))
    assert load_table(table, covariates="stand").phenotypes.covariates["stand"].dtype == float
    assert load_table(table, factors="stand").phenotypes.covariates["stand"].dtype == object


def test_blocks_without_replication_are_asked_about_and_used():
    table = MEANS.assign(block=NUMBERS[:60] % 3, y=MEANS["y"] + NUMBERS[:60] % 3 * 4)
    with raises_with_options("unused_column_with_effect", Option("block_column", "block")):
        load_table(table)
    assert get_records(load_table(table, block_column="block"))["block"].nunique() == 3


def test_trial_beside_means_is_a_question():
    with raises_with_options("ambiguous_trial_or_origin", Option("env_column", "trial"), Option("env_column", "none")):
        load_table(MEANS.assign(trial=[f"PYT{index % 4}" for index in range(60)]))


def test_zeros_are_judged_within_environments():
    table = create_trial(3, 1).assign(y=lambda table: (table["y"] - 14).clip(lower=0.1).round(2))
    table.loc[::17, "y"] = 0
    with raises_with_options("ambiguous_missing_value", Option("missing_values", "y=0")):
        load_table(table)


@pytest.mark.parametrize("heading", ["SE", "std.error", "y_se", "Y Se"])
def test_standard_errors_are_recognized(heading):
    phenotypes = load_table(MEANS.assign(**{heading: ERRORS})).phenotypes
    assert (phenotypes.traits, phenotypes.standard_errors["y"].tolist()) == (["y"], ERRORS.tolist())


def test_precision_columns_are_matched_to_their_traits():
    table = MEANS.assign(height=MEANS["y"] * 3, SE=ERRORS)
    with raises_with_options("ambiguous_precision_column", Option("se_column", "height=SE")):
        load_table(table)
    assert list(load_table(table, se_column="height=SE").phenotypes.standard_errors) == ["height"]
    assert list(load_table(table, weight_column="SE").phenotypes.weights) == ["y", "height"]
    with raises_with_options("ambiguous_trait", Option("se_column", "Se"), Option("extra_traits", "Se")):
        load_table(MEANS.assign(Se=ERRORS))
    with raises_code("invalid_precision", line_id="L000"):
        load_table(MEANS.assign(w=[0, *ERRORS[1:]]), weight_column="w")


def test_long_format_keeps_the_standard_error_of_each_value():
    parts = [MEANS.rename(columns={"y": "value"}).assign(trait=name, u=ERRORS * k) for k, name in ((1, "a"), (2, "b"))]
    errors = load_table(pd.concat(parts), se_column="u").phenotypes.standard_errors
    np.testing.assert_allclose(errors[["a", "b"]], np.outer(ERRORS, [1, 2]))


def test_one_column_per_environment_equals_the_long_table():
    table = create_trial(3, 1)
    wide = table.pivot(index="line", columns="site", values="y")
    expected = load_table(table).fingerprint
    assert load_table(wide.add_prefix("y_").reset_index(), wide_traits="y").fingerprint == expected
    assert load_table(wide.reset_index(), wide_traits="y=North+South+West").fingerprint == expected
    data = load_table(wide.add_suffix(" y").assign(ndvi=ERRORS).reset_index(), wide_traits="y")
    assert (len(data.environments("y")), data.phenotypes.values.count().to_dict()) == (3, {"y": 180, "ndvi": 60})
    with raises_code("wide_trait_not_found"):
        load_table(wide.reset_index(), wide_traits="y")


def test_filler_and_border_plots_are_left_out_and_counted():
    data = load_table(pd.concat([PLOTS, PLOTS.iloc[:3].assign(line=["FILL", "Border 2", "filler"])]))
    assert data.fingerprint == load_table(PLOTS).fingerprint
    assert data.receipt.find_notes("filler_plots")[0].fields["plot_count"] == 3


def test_array_file_names_are_near_matches():
    calls = CALLS.rename(index="{}.CEL".format)
    with raises_with_options("no_matching_ids", Option("match_ids", "loose")):
        load_table(MEANS, calls)
    assert load_table(MEANS, calls, match_ids="loose").phenotyped.all()


@pytest.mark.parametrize("has_header", [True, False])
def test_fid_and_iid_together_name_a_line(has_header):
    table = pd.DataFrame({"FID": [f"F{index % 4}" for index in range(60)], "IID": np.arange(60) // 4, "y": MEANS["y"]})
    line_ids = table["FID"] + "_" + table["IID"].astype(str)
    table.loc[5, "y"] = -9
    data = load_unfiltered(CALLS.set_axis(line_ids), phenotypes=table.to_csv(sep=" ", index=False, header=has_header))
    actual = get_records(data).set_index("line").loc[line_ids].iloc[:, 0]
    np.testing.assert_array_equal(actual, table["y"].replace(-9, np.nan))


def test_hybrids_are_joined_through_their_parents():
    table = pd.MultiIndex.from_product([LINES[:8], LINES[8:14]], names=["dent", "flint"]).to_frame(index=False)
    table["y"] = MEANS["y"]
    with raises_with_options("ambiguous_id_column", Option("parent_columns", ("dent", "flint"))):
        load_table(table)
    first_record = get_records(load_table(table, parent_columns=["dent", "flint"])).iloc[0]
    assert first_record.tolist() == ["L000 x L008", "L000", "L008", MEANS["y"][0]]
    named = load_table(table.assign(hybrid=[f"H{index:02}" for index in range(48)]))
    assert get_records(named).iloc[0].tolist() == ["H00", *first_record[1:]]


@pytest.mark.parametrize("header", ["id,mother,father\n", "clone,a,b\n", ""])
def test_pedigree_formats(header):
    text = header + "L000,0,0\nL002,L000,L001\nL003,L000,NA\n"
    actual = load_unfiltered(CALLS, pedigree=text).pedigree
    assert actual.T.to_dict("list") == {"L002": ["L000", "L001"], "L003": ["L000", None]}
    with raises_code("conflicting_parents", line_ids=["L002"]):
        load_unfiltered(CALLS, pedigree=text + "L002,L004,L001\n")


@pytest.mark.parametrize(
    "values",
    [
        1000 * PLOTS.groupby("line").cumcount() + 7 * NUMBERS % 61,  # Plot numbers.
        45_170 + np.random.default_rng(0).binomial(20, 0.5, 240),  # Serial dates.
        np.random.default_rng(0).choice(np.random.default_rng(1).integers(10_000, 90_000, 110), 240),  # IDs.
    ],
)
def test_numeric_labels_are_a_question(values):
    with raises_with_options("ambiguous_trait", Option("ignored_columns", "Parcela")):
        load_table(PLOTS.assign(Parcela=values))


def test_binary_score_with_nearly_even_counts_is_a_trait():
    alive = np.random.default_rng(0).permutation(np.arange(240) < 119).astype(int)
    assert load_table(PLOTS.assign(alive=alive)).traits == ["y", "alive"]


def test_small_environments_without_common_lines_are_a_question():
    with raises_code("single_line_environments"):
        load_table(create_trial(1, 2).assign(treatment=lambda table: get_line_numbers(table) // 3))


def test_abbreviation_with_points_marks_standard_errors():
    assert load_table(MEANS.assign(**{"s.e.": ERRORS})).phenotypes.standard_errors is not None


@pytest.mark.parametrize("counts", [(20, 20, 20), (23, 20, 17), (33, 27), (17, 16, 15, 12)])
def test_numeric_factor_beside_means_is_a_question(counts):
    rates = np.random.default_rng(0).permutation(np.repeat(60 * np.arange(len(counts)), counts))
    with raises_with_options("ambiguous_trait", Option("factors", "Qz"), Option("extra_traits", "Qz")):
        load_table(MEANS.assign(Qz=rates))


@pytest.mark.parametrize(
    ("levels", "counts"), [((0, 1), (31, 29)), (range(1, 10), (8, 7, 7, 7, 7, 6, 6, 6, 6)), ((0, 50, 100), (40, 14, 6))]
)
def test_unbalanced_score_beside_means_is_a_trait(levels, counts):
    scores = np.random.default_rng(0).permutation(np.repeat(levels, counts))
    assert load_table(MEANS.assign(Qz=scores)).traits == ["y", "Qz"]


def simulate_families(family_count, line_count=150, marker_count=400):
    """Return the calls of full-sib families of unequal size, and a table with their parents, numbered 1 to 20."""
    rng = np.random.default_rng(family_count)
    parent_calls = rng.binomial(2, rng.uniform(0.1, 0.9, marker_count), (20, marker_count))
    crosses = np.array([rng.choice(20, 2, replace=False) for _ in range(family_count)])
    parents = crosses[rng.integers(family_count, size=line_count)]
    calls = pd.DataFrame(rng.binomial(1, parent_calls[parents] / 2).sum(axis=1)).add_prefix("snp").rename("L{}".format)
    table = pd.DataFrame({"line": calls.index, "Qa": parents[:, 0] + 1, "Qb": parents[:, 1] + 1})
    return calls, table.assign(y=(calls.to_numpy() @ rng.normal(size=marker_count)).round(2) + 500)


@pytest.mark.parametrize("family_count", [4, 12, 40])
def test_numbered_parents_are_a_question(family_count):
    calls, table = simulate_families(family_count)
    with raises_with_options("ambiguous_trait", Option("parent_columns", ("Qa", "Qb"))):
        load_table(table, calls)
    data = load_table(table, calls, parent_columns=("Qa", "Qb"))
    assert (data.traits, data.pedigree.loc["L0"].tolist()) == (["y"], [str(table["Qa"][0]), str(table["Qb"][0])])
    assert load_table(table, calls, extra_traits=("Qa", "Qb")).traits == ["Qa", "Qb", "y"]


@pytest.mark.parametrize("family_count", [4, 12, 40])
def test_heritable_scores_in_families_are_traits(family_count):
    calls, table = simulate_families(family_count)
    table = table.assign(Qa=pd.cut(table["y"], 9, labels=False) + 1, Qb=(table["Qb"] > 15).astype(int))
    assert load_table(table, calls).traits == ["Qa", "Qb", "y"]
