"""Rings around named lines and markers, the style of a selection, and the rows that thinning keeps."""

import numpy as np
import pandas as pd
import pytest

import gpviz
from gpviz.plots.highlight import SELECTION_COLOR, use_highlighted_names
from gpviz.plots.layers import sample_rows
from gpviz.plots.registry import find_figure
from gpviz.plots.style import render_bokeh_plot, thin_points
from tests.support import simulate_panel

DATA = simulate_panel(40, 300, groups=2)


def render_figure(result, name=None, **options):
    return render_bokeh_plot(find_figure(result, name).plot(result, **options)).state


def get_rings(plot):
    return pd.DataFrame(plot.renderers[-1].data_source.data)


def test_a_line_is_ringed_at_its_position():
    result = gpviz.pca(DATA)
    expected = result.table.iloc[7]
    rings = get_rings(render_figure(result, highlight=[expected["line"], "absent"]))
    assert rings[["x", "y", "ring_label"]].to_numpy().tolist() == [expected[["PC1", "PC2", "line"]].tolist()]


def test_a_marker_is_ringed_in_each_group_and_labelled_once():
    result = gpviz.tagging(DATA)
    marker = result.table["marker"].value_counts().idxmax()
    rings = get_rings(render_figure(result, highlight=marker))
    assert sorted(rings["y"]) == sorted(result.table.loc[result.table["marker"] == marker, "tagging"])
    assert rings["ring_label"].tolist() == [marker, ""]


def test_selected_points_are_outlined_and_the_others_fade():
    [renderer] = render_figure(gpviz.predict(DATA)).renderers
    assert (renderer.selection_glyph.line_color, renderer.selection_glyph.line_alpha) == (SELECTION_COLOR, 1)
    assert renderer.nonselection_glyph.fill_alpha < 0.2


@pytest.mark.parametrize("reduce_rows", [sample_rows, thin_points])
def test_thinning_keeps_the_extremes_and_highlighted_markers(reduce_rows):
    table = pd.DataFrame(np.random.default_rng(0).random((50_000, 2)), columns=["x", "y"])
    table["marker"] = "m" + table.index.astype(str)
    names = list(table["marker"].tail(10))
    with use_highlighted_names(names):
        rows = reduce_rows(table, "x", "y")
    assert len(rows) < 6500
    assert rows["marker"].is_unique
    assert {*names, *table.nlargest(20, "y")["marker"], *table.nsmallest(20, "x")["marker"]} <= set(rows["marker"])


@pytest.mark.parametrize("analyse", [gpviz.kinship, gpviz.ancestry, gpviz.predict])
def test_a_line_is_labelled_in_matrices_bars_and_scatters(analyse):
    assert get_rings(render_figure(analyse(DATA), highlight="L7"))["ring_label"].tolist() == ["L7"]
