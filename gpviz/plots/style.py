"""The style that all figures share: colours, tools, legends and point thinning."""

import math
from collections.abc import Iterable, Iterator, Sized
from functools import cache
from itertools import chain, cycle
from typing import Any

import holoviews as hv
import holoviews.plotting.bokeh  # registers the backend and its options
import numpy as np
import pandas as pd
from bokeh.colors import RGB
from bokeh.document import Document
from bokeh.models import NoOverlap, PlainText
lazy import colorcet

from gpviz.core.dataset import UNGROUPED
from gpviz.plots.highlight import apply_selection_style, find_highlighted_rows

# Okabe and Ito's colour-blind safe palette without yellow and black, which lack contrast in one of the two themes,
# followed by mid-tones from Paul Tol's schemes.
PALETTE = (
    "#2B83C6", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9",
    "#999933", "#AA4499", "#44AA99", "#EE6677", "#8877DD", "#A6761D",
)  # fmt: skip
ACCENT_COLOR = PALETTE[0]
HIGHLIGHT_COLOR = PALETTE[4]
NEUTRAL_COLOR = "#8A8F98"
FIGURE_HEIGHT = 340
REFERENCE_LINE_OPTIONS = {"color": NEUTRAL_COLOR, "line_dash": "dashed", "line_width": 1}
LASSO_OPTIONS = {"tools": ["lasso_select", "box_select", "tap"], "active_tools": ["lasso_select"]}

_MIN_LUMINANCE, _MAX_LUMINANCE = 0.13, 0.56  # relative luminance that contrasts with both themes' backgrounds
_MIN_RGB_DISTANCE = 18
_GLASBEY_PALETTE_NAMES = (
    "glasbey_light",
    "glasbey_dark",
    "glasbey_hv",
    "glasbey_category10",
    "glasbey_cool",
    "glasbey_warm",
)
_TEX_DELIMITERS = ("$$", r"\[", r"\(")

_EXTREME_POINT_COUNT = 50  # at each end of each axis

hv.Store.set_current_backend("bokeh")
# Only in server mode does HoloViews use the document that it is given. Otherwise it restyles a session's document.
_RENDERER = hv.renderer("bokeh").instance(mode="server")


def render_bokeh_plot(element: Any) -> Any:
    """Render `element` in a new document, and return the HoloViews plot, whose `state` is the Bokeh figure."""
    return _RENDERER.get_plot(element, doc=Document())


@cache
def _build_extra_colors() -> tuple[str, ...]:
    """Return colorcet's Glasbey colours that are visible in both themes and distinct from `PALETTE` and each other."""
    used_channels = [tuple(bytes.fromhex(color[1:])) for color in (*PALETTE, NEUTRAL_COLOR)]
    extra_colors = []
    for color in chain.from_iterable(colorcet.palette[name] for name in _GLASBEY_PALETTE_NAMES):
        channels = tuple(bytes.fromhex(color[1:]))
        is_visible = _MIN_LUMINANCE <= RGB(*channels).luminance <= _MAX_LUMINANCE
        if is_visible and all(math.dist(channels, other) >= _MIN_RGB_DISTANCE for other in used_channels):
            used_channels.append(channels)
            extra_colors.append(color)
    return tuple(extra_colors)


def iter_colors() -> Iterator[str]:
    """Yield the colours of `PALETTE`, then cycle through the Glasbey colours. colorcet is imported only for those."""
    yield from PALETTE
    yield from cycle(_build_extra_colors())


def assign_colors(labels: Iterable[str]) -> dict[str, str]:
    """Map each label to a colour by its position in `labels`.

    Pass the complete list (every group of the dataset, or every name in a registry) rather than the labels drawn,
    so that a label has the same colour on every page.
    """
    colors = iter_colors()
    return {label: NEUTRAL_COLOR if label == UNGROUPED else next(colors) for label in labels}


def can_show_legend(labels: Sized) -> bool:
    """Return True if there are at most as many `labels` as colours in `PALETTE`. Otherwise tooltips identify them."""
    return len(labels) <= len(PALETTE)


def find_required_rows(table: pd.DataFrame, *columns: str) -> np.ndarray:
    """Return the indices of the rows that thinning must keep: the extremes of `columns`, and highlighted names."""
    values = [pd.Series(table[column].to_numpy(float)) for column in columns]
    extremes = [find(_EXTREME_POINT_COUNT).index for series in values for find in (series.nsmallest, series.nlargest)]
    return np.unique(np.concatenate([find_highlighted_rows(table), *extremes]))


def thin_points(table: pd.DataFrame, x: str, y: str, max_points: int = 6000) -> pd.DataFrame:
    """Reduce `table` to about `max_points` rows: those of `find_required_rows`, and one row for each grid cell."""
    if len(table) <= max_points:
        return table
    table = table.dropna(subset=[x, y])
    points = table[[x, y]].to_numpy(dtype=float)
    scaled_points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-300)
    for grid_size in (400, 280, 200, 140, 100, int(max_points**0.5)):
        cell_indices = (scaled_points * (grid_size - 1)).astype(np.int64) @ (grid_size, 1)
        row_indices = np.flatnonzero(~pd.Index(cell_indices).duplicated())
        if len(row_indices) <= max_points:
            break
    return table.iloc[np.union1d(row_indices, find_required_rows(table, x, y))]


def _escape_tex(label: Any) -> Any:
    """Wrap `label` in `PlainText` if it contains a TeX delimiter, which Bokeh would otherwise typeset."""
    has_delimiter = isinstance(label, str) and any(delimiter in label for delimiter in _TEX_DELIMITERS)
    return PlainText(label) if has_delimiter else label


def _escape_figure_text(bokeh_figure: Any) -> None:
    """Apply `_escape_tex` to the title, axis labels and tick labels, which can contain user-supplied names."""
    for axis_range, axes in ((bokeh_figure.x_range, bokeh_figure.xaxis), (bokeh_figure.y_range, bokeh_figure.yaxis)):
        factors = getattr(axis_range, "factors", [])
        tex_factors = {factor: factor for factor in factors if _escape_tex(factor) is not factor}
        for axis in axes:
            axis.axis_label = _escape_tex(axis.axis_label)
            tick_labels = {**tex_factors, **axis.major_label_overrides}
            axis.major_label_overrides = {tick: _escape_tex(label) for tick, label in tick_labels.items()}
    if bokeh_figure.title is not None:
        bokeh_figure.title.text = _escape_tex(bokeh_figure.title.text)


def _apply_bokeh_style(plot: Any, _element: Any) -> None:
    """Set the properties that HoloViews has no option for. This is a HoloViews plot hook."""
    bokeh_figure = plot.state
    bokeh_figure.output_backend = "canvas"  # points are thinned, and WebGL is much slower without a GPU
    bokeh_figure.toolbar.logo = None
    bokeh_figure.toolbar.autohide = True
    bokeh_figure.toolbar.active_scroll = None  # the mouse wheel scrolls the page
    bokeh_figure.outline_line_alpha = 0
    bokeh_figure.axis.axis_label_text_font_style = "normal"
    bokeh_figure.grid.grid_line_alpha = 0.35
    _escape_figure_text(bokeh_figure)
    apply_selection_style(bokeh_figure)
    for axis in bokeh_figure.xaxis:
        if axis.major_label_orientation in ("horizontal", 0):  # the figure's width is known only in the browser
            axis.major_label_policy = NoOverlap(min_distance=5)
    for legend in bokeh_figure.legend:
        legend.update(border_line_alpha=0, background_fill_alpha=0, label_text_font_size="9pt", spacing=0)
        legend.update(title=None, margin=4, padding=2)
        legend.stylesheets = [".bk-label { font-size: 9pt !important; }"]  # overrides the dashboard theme's size
        if legend in bokeh_figure.right:
            legend.location = "top_left"


def get_plot_options(element: Any) -> dict[str, Any]:
    """Return the plot options that have been set on `element`, without the defaults."""
    return hv.Store.lookup_options("bokeh", element, "plot", defaults=False).kwargs


def apply_style(element: Any, *extra_hooks: Any) -> Any:
    """Apply the shared plot options and `extra_hooks` to `element`. Options that are already set take precedence."""
    explicit_options = get_plot_options(element)
    defaults = {"responsive": True, "height": FIGURE_HEIGHT, "show_grid": True, "toolbar": "above", "title": ""}
    if "legend_position" in hv.Store.options(backend="bokeh")[type(element).__name__].groups["plot"].allowed_keywords:
        defaults["legend_position"] = "right"
    hooks = [_apply_bokeh_style, *explicit_options.get("hooks", []), *extra_hooks]
    return element.opts(**{**defaults, **explicit_options, "hooks": hooks})
