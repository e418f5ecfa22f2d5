"""In-place updates of Bokeh figures, and the plot styling that the dashboard relies on."""

import holoviews as hv
import numpy as np
import pandas as pd
import panel as pn
from bokeh.models import ColumnDataSource, PlainText
from scipy.spatial.distance import pdist

from gpviz.plots.style import apply_style, assign_colors, thin_points
from gpviz_dashboard.frame.snapshot import FigureSnapshot, SessionFigure


def test_an_update_keeps_the_zoom_unless_an_axis_label_changes():
    def create_snapshot(y_max, label="y"):
        return FigureSnapshot(hv.render(hv.Scatter([(0, 0), (1, y_max)], "x", ("y", label)).opts(ylim=(0, y_max))))

    figure = SessionFigure(create_snapshot(1))
    y_range = figure.root.y_range
    figure.apply_snapshot(create_snapshot(10))
    assert y_range.end >= 10
    y_range.update(start=2, end=3)
    figure.apply_snapshot(create_snapshot(20))
    assert (y_range.start, y_range.end) == (2, 3)
    figure.apply_snapshot(create_snapshot(20, "other"))
    assert y_range.end >= 20


def test_a_snapshot_whose_legend_needs_more_rows_is_incompatible():
    def create_snapshot(labels):
        points = hv.Points([(i, i, label) for i, label in enumerate(labels)], vdims="group")
        return FigureSnapshot(hv.render(points.opts(color="group", cmap=["red", "blue"])))

    assert create_snapshot("aab").is_compatible_with(create_snapshot("abab"))
    assert not create_snapshot("aab").is_compatible_with(create_snapshot("aaab"))


def test_a_pandas_string_column_is_updated_in_place():
    def create_snapshot(names):
        return FigureSnapshot(ColumnDataSource({"name": pd.array(names, dtype="str")}))

    figure = SessionFigure(create_snapshot([]))
    for names in (["a", "b"], ["a", "c"]):
        figure.apply_snapshot(create_snapshot(names))
        assert list(figure.root.data["name"]) == names


def test_thinning_keeps_the_extreme_points():
    points = pd.DataFrame(np.random.default_rng(0).normal(size=(100_000, 2)), columns=["x", "y"])
    thinned = thin_points(points, "x", "y")
    assert 2000 < len(thinned) <= 6004
    pd.testing.assert_frame_equal(thinned.agg(["min", "max"]), points.agg(["min", "max"]))


def test_labels_are_not_typeset_as_tex():
    plot = hv.render(apply_style(hv.Scatter([("$$a$$", 1)], "x", ("y", "$$y$$"))))
    assert isinstance(plot.yaxis.axis_label, PlainText)
    assert isinstance(plot.xaxis.major_label_overrides["$$a$$"], PlainText)


def test_group_colors_are_distinct_and_stable_when_groups_are_added():
    names = [f"F{number}" for number in range(60)]
    colors = assign_colors(names)
    assert assign_colors(names[:20]).items() <= colors.items()
    rgb_values = np.array([list(bytes.fromhex(color[1:])) for color in colors.values()])
    assert pdist(rgb_values).min() > 15


def test_markdown_panes_render_with_the_installed_linkify():
    assert "strong" in pn.pane.Markdown("**a** www.example.org").get_root().text
