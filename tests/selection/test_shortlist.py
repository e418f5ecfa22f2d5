from dataclasses import replace
from itertools import combinations

import holoviews as hv
import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.plots.registry import find_figure
from tests.support import build_dataset, raises_code

DATA = gpviz.simulate(n_lines=120, candidates=16, n_markers=400, subpopulations=3, n_traits=2, h2=0.6, seed=0)
WEIGHTS = {"trait1": 2, "trait2": -1}


def test_index_gain_and_relatedness_match_their_formulas():
    result = gpviz.shortlist(DATA, weights=WEIGHTS, size=4)
    predicted = gpviz.predict(DATA).pivot_column()[~DATA.phenotyped]
    values = pd.concat([gpviz.line_values(DATA, trait) for trait in WEIGHTS], axis=1)
    index = ((predicted - values.mean()) / values.std()) @ pd.Series(WEIGHTS)
    best = index.nlargest(4)
    assert result.table["line"].tolist() == best.index.tolist()
    np.testing.assert_allclose(result.table["index"], best)
    np.testing.assert_allclose(result.gains["gain"], predicted.loc[best.index].mean() - predicted.mean())
    kinship = gpviz.kinship(DATA).matrix
    assert result.relatedness == pytest.approx(np.mean([kinship.loc[pair] for pair in combinations(best.index, 2)]))
    assert (
        result.selection_objective == "higher trait1 and lower trait2"
        and result.selection_objective in result.summary()
    )
    per_unit_result = gpviz.shortlist(DATA, weights=dict(pd.Series(WEIGHTS) / values.std()), size=4, standardise=False)
    pd.testing.assert_frame_equal(per_unit_result.table, result.table)


def test_shortlist_maximizes_the_index_under_limits_and_cap():
    unconstrained = gpviz.shortlist(DATA, weights=WEIGHTS, size=5)
    limit = unconstrained.table["trait2"].max() - 1e-9
    result = gpviz.shortlist(DATA, weights=WEIGHTS, size=4, at_most={"trait2": limit}, family_cap=2)
    unculled_rows = list(
        unconstrained.ranking.query("trait2 <= @limit")[["line", "family", "index"]].itertuples(index=False)
    )
    feasible_lists = [
        rows for rows in combinations(unculled_rows, 4) if max([r[1] for r in rows].count(r[1]) for r in rows) <= 2
    ]
    best = max(feasible_lists, key=lambda rows: sum(row[2] for row in rows))
    assert result.table["line"].tolist() == [row[0] for row in best] != unconstrained.table["line"].tolist()[:4]
    assert (result.ranking["status"] == "culled").tolist() == (result.ranking["trait2"] > limit).tolist()


def test_family_cap_can_shorten_the_list_but_skips_ungrouped_lines():
    capped = gpviz.shortlist(DATA, weights=WEIGHTS, size=8, family_cap=1)
    assert len(capped.table) == 3
    warning = capped.list_warnings()[0]
    assert (warning.code, warning.fields) == ("fewer_lines_than_requested", {"size": 8})
    assert str(warning) in capped.summary()
    ungrouped_data = replace(DATA, user_groups=DATA.user_groups[DATA.line_ids[DATA.phenotyped]])
    assert len(gpviz.shortlist(ungrouped_data, weights=WEIGHTS, size=8, family_cap=1).table) == 8


def test_expected_gain_matches_realized_gain():
    gains = []
    for seed in range(8):
        data = gpviz.simulate(n_lines=300, candidates=150, n_markers=400, h2=0.6, seed=seed)
        result, truth = gpviz.shortlist(data, weights={"trait1": 1}, size=20), data.truth.values["trait1"]
        gains.append([result.gains["gain"][0], truth[result.table["line"]].mean() - truth[~data.phenotyped].mean()])
    expected, realised = np.mean(gains, axis=0)
    assert realised == pytest.approx(expected, rel=0.15)


def test_ranking_is_invariant_to_trait_units():
    scaled = replace(DATA.phenotypes, values=DATA.phenotypes.values * [1000, -0.01] + 5)
    rescaled_result = gpviz.shortlist(replace(DATA, phenotypes=scaled), weights={"trait1": 2, "trait2": 1}, among="all")
    original_result = gpviz.shortlist(DATA, weights=WEIGHTS, among="all")
    assert (
        len(original_result.ranking) == 120
        and rescaled_result.ranking["line"].tolist() == original_result.ranking["line"].tolist()
    )


@pytest.mark.parametrize(
    ("options", "code", "fields"),
    [
        ({"weights": None}, "missing_weights", {}),
        ({"weights": {"trait1": 0}}, "all_weights_zero", {}),
        ({"weights": {"height": 1}}, "unknown_name", {"name": "height"}),
        ({"weights": ["trait1"]}, "invalid_trait_mapping", {"parameter": "weights"}),
        ({"weights": {"trait1": float("nan")}}, "invalid_trait_value", {"trait": "trait1"}),
        ({"size": 17}, "shortlist_too_long", {"size": 17, "line_count": 16}),
        ({"size": 0}, "invalid_integer", {"parameter": "size"}),
        ({"family_cap": 1.5}, "invalid_integer", {"parameter": "family_cap"}),
        ({"at_least": {"trait2": 1e9}}, "all_lines_culled", {"traits": ["trait2"]}),
        ({"among": "some"}, "unknown_name", {"name": "some"}),
    ],
)
def test_invalid_arguments_raise_input_error(options, code, fields):
    with raises_code(code, **fields):
        gpviz.shortlist(DATA, **{"weights": {"trait1": 1}} | options)


@pytest.mark.parametrize("n", [3, 30])
def test_every_figure_renders_for_tiny_panels_and_reserved_trait_names(n):
    rng, names = np.random.default_rng(0), ["index", "<b>@{x}</b> $$"]
    x = rng.binomial(2, 0.5, (n, 30))
    data = build_dataset(x, traits={name: x @ rng.normal(size=30) for name in names}, chromosomes=0)
    result = gpviz.shortlist(data, weights=dict.fromkeys(names, 1), at_least={"index": -99}, size=1 if n == 3 else 4)
    assert "index (trait)" in result.table
    for plotted_result in (result, result.prediction):
        for name in plotted_result.figures:
            assert len(plotted_result.plot(name).traverse(len, [hv.Element])) > 0
            assert find_figure(plotted_result, name).get_sentence(plotted_result).endswith(".")
