"""Rendering of a HoloViews plot to a `FigureSnapshot`. Not thread-safe: use it only on `RENDER_POOL`."""

from typing import Any

import holoviews as hv
from bokeh.models import GlyphRenderer, Plot
from cachetools import LRUCache
from panel.io.state import set_curdoc

from gpviz.plots.style import render_bokeh_plot
from gpviz_dashboard.frame.snapshot import FigureSnapshot

_reusable_plots: LRUCache[str, tuple[hv.streams.Pipe, Any]] = LRUCache(16)


def render_snapshot(plot: Any, *, reuse: bool = False) -> FigureSnapshot:
    """Render the HoloViews object `plot` with Bokeh, and return a snapshot of the figure.

    If `reuse` is set and `plot` has fixed axis limits, update the last rendered plot of the same structure, which is
    three times as fast. HoloViews may retain values of that earlier plot, so never set `reuse` for users' data.
    """
    options = plot.opts.get().kwargs
    if not reuse or None in (*options.get("xlim", [None]), *options.get("ylim", [None])):
        return _create_snapshot(render_bokeh_plot(plot).state)
    key = repr([(type(layer), layer.label, layer.dimensions(), layer.opts.get().kwargs) for layer in plot.traverse()])
    if key in _reusable_plots:
        pipe, rendered_plot = _reusable_plots.pop(key)  # A failed update must not leave a corrupt entry in the cache.
        with set_curdoc(rendered_plot.document):  # Otherwise Panel uses the document of whichever session is active.
            pipe.send(plot)
    else:
        pipe = hv.streams.Pipe(plot)
        rendered_plot = render_bokeh_plot(hv.DynamicMap(lambda data: data, streams=[pipe]))
    _reusable_plots[key] = pipe, rendered_plot
    return _create_snapshot(rendered_plot.state)


def _create_snapshot(figure: Plot) -> FigureSnapshot:
    """Remove the unused muted and selection glyphs of `figure`, which every session would copy, and snapshot it."""
    for renderer in figure.renderers:
        if isinstance(renderer, GlyphRenderer):
            renderer.muted_glyph = None
            if "line" not in renderer.data_source.data:
                renderer.update(selection_glyph=None, nonselection_glyph=None)
    for legend in figure.legend:
        legend.click_policy = "hide" if legend.click_policy == "mute" else legend.click_policy
    figure.styles = {"min-height": "var(--enlarged-height, 0)"}  # An enlarged card sets this variable.
    return FigureSnapshot(figure)
