"""The figures of LD and of the transforms, on typical and degenerate panels."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.core.genotypes import Genotypes
from gpviz.linkage.frequencies import allele_frequencies
from gpviz.plots.registry import find_figure
from tests.plots.support import assert_figure_draws, collect_unavailable, collect_unavailable_analyses
from tests.support import build_dataset, simulate_panel

DEFAULT_ANALYSES = {
    "decay": gpviz.ld_decay,
    "tagging": gpviz.tagging,
    "frequencies": allele_frequencies,
    "concordance": gpviz.concordance,
    "markers": gpviz.markers,
    "ld": gpviz.transform_effect,
}
ALL_ANALYSES = DEFAULT_ANALYSES | {
    "adjusted": partial(gpviz.tagging, adjust=True),
    "cor": partial(gpviz.transform_effect, transform="cor"),
    "pca": partial(gpviz.transform_effect, transform="pca"),
}


def build_irregular_panel():
    """Build tetraploids with a cM map, tied and missing positions, a line without calls, and markup in group names."""
    rng = np.random.default_rng(0)
    dosages = np.repeat(rng.integers(5, size=(41, 40)), 3, axis=1) * np.where(rng.random((41, 120)) < 0.1, np.nan, 1)
    dosages[0] = np.nan
    data = build_dataset(dosages, ploidy=4, groups=["<b>{x}</b>", "@{y} $$"] * 20 + ["alone"])
    markers = pd.DataFrame({"chromosome": ["all"] * 60 + ["1A"] * 49 + ["2"] + [None] * 10})
    markers["position"] = np.arange(120) // 4 / 10
    return replace(data, genotypes=Genotypes.from_array(dosages, data.line_ids, markers, ploidy=4, map_unit="cM"))


DEGENERATE_PANELS = {
    "irregular": build_irregular_panel,
    "three lines": lambda: simulate_panel(3, 40),
    "two markers": lambda: simulate_panel(30, 2, chromosomes=1, groups=2),
    "no map": lambda: simulate_panel(30, 40, chromosomes=0, groups=2),
    "one short chromosome": lambda: simulate_panel(30, 30, chromosomes=1, inbred=True),
    "identical lines": lambda: build_dataset(np.tile(np.arange(30) % 2 * 2, (24, 1)), groups="AB" * 12),
    "two clones": lambda: build_dataset(np.tile([[0], [2]], (12, 30)), groups="AABB" * 6),
}
CONCORDANCE_PAIR_FIGURES = ["concordance/ld-concordance", "concordance/phase-persistence"]
EXPECTED_ERROR_CODES = {
    "irregular": {},
    "three lines": {"decay/half-decay": "no_chromosome_curves", "concordance": "too_few_groups"},
    "two markers": {"decay": "too_few_marker_pairs", "concordance/phase-persistence": "too_few_distance_bins"},
    "no map": {
        **dict.fromkeys(["decay", "tagging", "adjusted", "ld", "cor"], "no_marker_map"),
        **dict.fromkeys(["markers/marker-tagging", "pca/variance-by-tagging", "pca/marker-weights"], "no_marker_map"),
        **dict.fromkeys(CONCORDANCE_PAIR_FIGURES, "no_shared_marker_pairs"),
    },
    "one short chromosome": {},
    "identical lines": {
        "decay": "too_few_marker_pairs",
        **dict.fromkeys(["tagging", "adjusted", "ld", "cor", "pca"], "no_polymorphic_markers"),
        **dict.fromkeys(["concordance/maf-concordance", "markers/marker-tagging"], "no_polymorphic_markers"),
        **dict.fromkeys(CONCORDANCE_PAIR_FIGURES, "no_shared_marker_pairs"),
    },
    "two clones": {
        "decay/half-decay": "half_decay_not_reached",
        "concordance/phase-persistence": "too_few_distance_bins",
    },
}


def assert_has_valid_axes(bokeh_figure):
    assert bokeh_figure.xaxis.axis_label and bokeh_figure.yaxis.axis_label
    assert bokeh_figure.y_range.start < bokeh_figure.y_range.end


@pytest.mark.parametrize("analysis_name", DEFAULT_ANALYSES)
def test_every_figure_renders_on_typical_panel(analysis_name):
    result = DEFAULT_ANALYSES[analysis_name](simulate_panel(60, 120, groups=2))
    assert result.figures
    assert collect_unavailable(result, assert_has_valid_axes) == {}


def test_decay_figure_accepts_options():
    result = gpviz.ld_decay(simulate_panel(60, 120, groups=2))
    figure = find_figure(result, "ld-decay")
    assert_figure_draws(result, figure, assert_has_valid_axes, chromosome="2", points="pairs", log=False)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("check_plot", [None, pytest.param(assert_has_valid_axes, marks=pytest.mark.slow)])
@pytest.mark.parametrize("panel_name", DEGENERATE_PANELS)
def test_only_expected_figures_are_unavailable(panel_name, check_plot):
    data = DEGENERATE_PANELS[panel_name]()
    assert collect_unavailable_analyses(data, ALL_ANALYSES, check_plot) == EXPECTED_ERROR_CODES[panel_name]


def test_decay_caption_reports_low_initial_r2():
    calls = np.random.default_rng(0).integers(0, 3, (80, 60))
    unlinked = gpviz.ld_decay(build_dataset(calls, groups=["25", "27"] * 40))
    linked = gpviz.ld_decay(build_dataset(np.repeat(calls, 3, axis=1)))
    figure = find_figure(linked, "ld-decay")
    assert figure.get_sentence(linked) == linked.summary()
    initial_r2 = unlinked.select_chromosome(unlinked.table)["r2_start"].max()
    assert f"{initial_r2:.2f}" in figure.get_sentence(unlinked).removeprefix(unlinked.summary())


def test_caption_prefixes_numeric_group_names():
    calls = np.random.default_rng(0).integers(0, 3, (80, 60))
    result = gpviz.concordance(build_dataset(calls, groups=["25", "27"] * 40))
    assert "in group 25" in find_figure(result, "maf-concordance").get_sentence(result)


def test_single_rare_marker_affects_neither_curve_nor_caption():
    calls = np.random.default_rng(0).integers(0, 3, (60, 400))
    calls[2:, 0] = 0
    result = gpviz.tagging(build_dataset(calls), by_group=False)
    figure = find_figure(result, "tagging-maf")
    assert result.table["maf"].min() < 0.05 < 0.25 < figure.draw(result).get(2).range("maf")[0]
    assert figure.get_sentence(result) == result.summary()
