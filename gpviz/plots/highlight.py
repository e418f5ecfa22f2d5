"""Emphasis of lines and markers in any figure: a labelled ring for each found name, and the style of a selection.

A layer takes part if its data has a column named `line` or `marker`, and tooltips: without them, HoloViews drops it.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import pandas as pd
from bokeh import models

SELECTION_COLOR = "#E6007E"  # in no palette, and visible in both themes
_ID_COLUMNS = ("line", "marker")
_UNSELECTED_ALPHA = 0.18
_RING_SIZE = 16

_highlighted_names: ContextVar[Collection[str]] = ContextVar("highlighted_names", default=())


@contextmanager
def use_highlighted_names(names: Collection[str]) -> Iterator[None]:
    """Make `find_highlighted_rows` report the lines and markers in `names` during the block."""
    token = _highlighted_names.set(names)
    try:
        yield
    finally:
        _highlighted_names.reset(token)


def find_highlighted_rows(table: pd.DataFrame) -> np.ndarray:
    """Return the indices of the rows of `table` that will be ringed, which thinning must therefore keep."""
    if not (names := _highlighted_names.get()):
        return np.array([], dtype=int)
    return np.flatnonzero(table.filter(_ID_COLUMNS).isin(list(names)).any(axis=1))


def list_line_columns(source: Any) -> list[str]:
    """Return the columns of the Bokeh data `source` that hold line IDs: `line`, or the two parents of a cross."""
    return next((names for names in (["line"], ["parent1", "parent2"]) if set(names) <= set(source.data)), [])


def find_selected_rows(source: Any, line_ids: Collection[str]) -> list[int]:
    """Return the indices of the rows of `source` whose line, or both of whose parents, are in `line_ids`."""
    masks = [pd.Index(source.data[name]).isin(line_ids) for name in list_line_columns(source)]
    return np.flatnonzero(np.all(masks, axis=0)).tolist() if masks else []


def _list_glyph_renderers(bokeh_figure: Any) -> list[Any]:
    return [renderer for renderer in bokeh_figure.renderers if isinstance(renderer, models.GlyphRenderer)]


def _list_line_renderers(bokeh_figure: Any) -> list[Any]:
    return [renderer for renderer in _list_glyph_renderers(bokeh_figure) if list_line_columns(renderer.data_source)]


def apply_selection_style(bokeh_figure: Any) -> None:
    """Make each layer of lines draw its selected rows opaque and outlined, and fade the others."""
    for renderer in _list_line_renderers(bokeh_figure):
        if isinstance(glyph := renderer.glyph, models.Scatter):
            renderer.selection_glyph = glyph.clone(
                fill_alpha=1, line_color=SELECTION_COLOR, line_alpha=1, line_width=1.8
            )
            renderer.nonselection_glyph = glyph.clone(fill_alpha=_UNSELECTED_ALPHA, line_alpha=0)
        else:
            alpha_names = {"fill_alpha", "line_alpha"} & set(glyph.properties())
            renderer.selection_glyph = glyph.clone()
            renderer.nonselection_glyph = glyph.clone(**dict.fromkeys(alpha_names, _UNSELECTED_ALPHA))


def select_lines(bokeh_figure: Any, line_ids: Collection[str]) -> bool:
    """Select the rows of `line_ids` in every layer of lines. Return True if any row is selected."""
    sources = [renderer.data_source for renderer in _list_line_renderers(bokeh_figure)]
    for source in sources:
        source.selected.indices = find_selected_rows(source, line_ids)
    return any(source.selected.indices for source in sources)


def _locate_names(renderer: Any, names: Collection[str]) -> Iterator[tuple[Any, Any, str]]:
    """Yield the position and name of each point of `renderer` in `names`, or of the first rectangle of each name."""
    glyph, data = renderer.glyph, renderer.data_source.data
    for column in (column for column in _ID_COLUMNS if column in data):
        ids = pd.Index(data[column])
        if isinstance(glyph, models.Scatter):
            x, y, mask = np.asarray(data[glyph.x]), np.asarray(data[glyph.y]), ids.isin(names)
        elif isinstance(glyph, models.Quad):
            x, y = (np.add(data[low], data[high]) / 2 for low, high in (("left", "right"), ("bottom", "top")))
            mask = ids.isin(names) & ~ids.duplicated()
        else:
            continue
        yield from zip(x[mask].tolist(), y[mask].tolist(), ids[mask], strict=True)


def _is_in_upper_half(value: Any, axis_range: Any, scale: Any) -> bool:
    """Return True if `value` is closer on screen to the end of a numeric `axis_range` than to its start."""
    if isinstance(axis_range, models.FactorRange):
        return False
    values = np.array([axis_range.start, value, axis_range.end], dtype=float)
    start, position, end = np.log(values.clip(1e-300)) if isinstance(scale, models.LogScale) else values
    return bool(abs(end - position) < abs(position - start))


def add_rings(names: Collection[str], plot: Any, _element: Any) -> None:
    """Ring and label each of the lines and markers in `names`. With `names` bound, this is a HoloViews plot hook."""
    figure = plot.state
    positions = (position for renderer in _list_glyph_renderers(figure) for position in _locate_names(renderer, names))
    if (rings := pd.DataFrame(positions, columns=["x", "y", "name"]).dropna().drop_duplicates()).empty:
        return
    # A name is labelled once, at its highest point, and the label extends towards the centre of the plot.
    rings = rings.sort_values("y", ascending=False)
    is_right = np.array([_is_in_upper_half(x, figure.x_range, figure.x_scale) for x in rings["x"]])
    source = models.ColumnDataSource(
        {
            "x": list(rings["x"]),
            "y": list(rings["y"]),
            "ring_label": list(rings["name"].mask(rings["name"].duplicated(), "")),
            "alignment": np.where(is_right, "right", "left").tolist(),
            "offset": np.where(is_right, -0.8 * _RING_SIZE, 0.8 * _RING_SIZE),
        }
    )
    ring = models.Scatter(x="x", y="y", size=_RING_SIZE, fill_alpha=0, line_color=SELECTION_COLOR, line_width=2.2)
    label = models.Text(x="x", y="y", text="ring_label", x_offset="offset", text_align={"field": "alignment"})
    label.update(text_baseline="middle", text_color=SELECTION_COLOR, text_font_size="10pt", text_font_style="bold")
    label.update(background_fill_color="white", background_fill_alpha=0.8)
    for tool in figure.tools:  # Tooltips and selections ignore the rings.
        if getattr(tool, "renderers", None) == "auto":
            tool.renderers = _list_glyph_renderers(figure)
    for glyph in (ring, label):
        figure.add_glyph(source, glyph)
