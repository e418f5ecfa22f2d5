"""Conversion of a Bokeh plot's renderers, axes, colour bar and legend to Matplotlib."""

import itertools
import math
from typing import Any

import numpy as np
import pandas as pd
from bokeh import models
from bokeh.core.property.vectorization import Field
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from gpviz.plots.export.glyphs import create_legend_handle, draw_layer
from gpviz.plots.export.layer import Layer, create_color_scale, get_plain_text

_MAX_OMITTABLE_LABEL_LENGTH = 3  # Longer tick labels are names, which are rotated instead of omitted.
_MIN_LABEL_GAP_POINTS = 2


def _create_layer(plot: Any, renderer: Any, scale: float) -> Layer:
    data = dict(renderer.data_source.data)
    return Layer(plot, renderer.glyph, data, np.arange(max(map(len, data.values()), default=0)), scale)


def draw_renderers(axes: Axes, plot: Any, scale: float) -> None:
    """Draw the glyphs and reference lines of `plot`, with selected rows above the others."""
    for renderer in [*plot.renderers, *plot.center]:
        if isinstance(renderer, models.GlyphRenderer) and renderer.visible:
            layer = _create_layer(plot, renderer, scale)
            if selected_rows := list(renderer.data_source.selected.indices):
                other_rows = np.setdiff1d(layer.rows, selected_rows)
                draw_layer(axes, layer.__replace__(glyph=renderer.nonselection_glyph, rows=other_rows))
                layer = layer.__replace__(glyph=renderer.selection_glyph, rows=np.array(selected_rows))
            draw_layer(axes, layer)
        elif isinstance(renderer, models.Span | models.Slope):
            _draw_reference_line(axes, Layer(plot, renderer, {}, np.arange(1), scale))
        elif isinstance(renderer, models.Whisker):
            _draw_whiskers(axes, plot, renderer, scale)
        elif renderer.visible and not isinstance(renderer, models.Grid | models.Legend | models.ColorBar):
            raise NotImplementedError(f"Figure export does not support the annotation {type(renderer).__name__}.")


def _draw_reference_line(axes: Axes, layer: Layer) -> None:
    line = layer.glyph
    style = {"color": layer.get_colors("line")[0], "lw": layer.get_line_widths()[0], "ls": layer.get_line_styles()[0]}
    if isinstance(line, models.Slope):
        axes.axline((0, line.y_intercept), slope=line.gradient, **style)
    else:
        (axes.axhline if line.dimension == "width" else axes.axvline)(line.location, **style)


def _draw_whiskers(axes: Axes, plot: Any, whiskers: Any, scale: float) -> None:
    data = dict(whiskers.source.data)
    layer = Layer(plot, whiskers, data, np.arange(len(data["base"])), scale)
    draw_lines, base = (axes.vlines, layer.get_x) if whiskers.dimension == "height" else (axes.hlines, layer.get_y)
    limits = layer.get_numbers("lower"), layer.get_numbers("upper")
    draw_lines(base("base"), *limits, colors=list(layer.get_colors("line")), linewidths=layer.get_line_widths())


def _format_tick(value: float, _position: Any) -> str:
    return f"{round(value, 12):z,.10g}".replace("-", "−")


def configure_axis(axes: Axes, plot: Any, dimension: str) -> None:
    """Copy the scale, limits, ticks, label and grid of the `dimension` "x" or "y" of `plot` to `axes`."""
    axis, axis_range = getattr(axes, f"{dimension}axis"), getattr(plot, f"{dimension}_range")
    source_axis = next(iter(getattr(plot, f"{dimension}axis")), None)
    if isinstance(getattr(plot, f"{dimension}_scale"), models.LogScale):
        axes.set(**{f"{dimension}scale": "log"})
    else:
        axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], min_n_ticks=3))
    axis.set_major_formatter(FuncFormatter(_format_tick))
    axis.set_minor_locator(NullLocator())
    if source_axis is None or not source_axis.visible:
        axis.set_visible(False)
    else:
        _copy_ticks(axis, source_axis, axis_range)
        axis.set_label_text(get_plain_text(source_axis.axis_label), wrap=True)
        if source_axis in plot.above:
            axis.tick_top()
            axis.set_label_position("top")
            axes.spines[["top", "bottom"]].set_visible(False)
    if isinstance(axis_range, models.FactorRange):
        axes.set(**{f"{dimension}lim": (0, len(axis_range.factors))})
    elif np.isfinite(limits := (axis_range.start, axis_range.end)).all():
        axes.set(**{f"{dimension}lim": limits})
    if any(grid.visible and grid.grid_line_color for grid in getattr(plot, f"{dimension}grid")):
        axis.grid(color="#E8E8E8", linewidth=0.4)


def _copy_ticks(axis: Any, source_axis: Any, axis_range: Any) -> None:
    labels = source_axis.major_label_overrides
    if isinstance(axis_range, models.FactorRange):
        axis.set_ticks(np.arange(len(axis_range.factors)) + 0.5, list(map(str, axis_range.factors)))
    elif isinstance(source_axis.ticker, models.FixedTicker):
        ticks = list(source_axis.ticker.ticks)
        axis.set_ticks(ticks, [get_plain_text(labels.get(tick, _format_tick(tick, None))) for tick in ticks])
    if isinstance(angle := source_axis.major_label_orientation, float) and angle:
        _rotate_tick_labels(axis, math.degrees(angle))


def _rotate_tick_labels(axis: Any, degrees: float) -> None:
    alignment = "left" if axis.get_ticks_position() == "top" else "right"
    for label in axis.get_ticklabels():
        label.set(rotation=degrees, rotation_mode="anchor", ha=alignment, va="center")


def separate_tick_labels(axes: Axes) -> None:
    """Rotate the horizontal tick labels of `axes` if they overlap, or omit some if all are short. Call after layout."""
    lower, upper = sorted(axes.get_xlim())
    labels = [label for label in axes.get_xticklabels() if lower <= label.get_position()[0] <= upper]
    if any(label.get_rotation() for label in labels):
        return
    padding = _MIN_LABEL_GAP_POINTS * axes.figure.dpi / 144
    boxes = [label.get_window_extent().padded(padding) for label in labels]
    if not any(itertools.starmap(lambda left, right: left.overlaps(right), itertools.pairwise(boxes))):
        return
    if np.median([len(label.get_text()) for label in labels]) > _MAX_OMITTABLE_LABEL_LENGTH:
        _rotate_tick_labels(axes.xaxis, 40)
        return
    previous_box = boxes[0]
    for label, box in zip(labels[1:], boxes[1:], strict=True):
        label.set_visible(not box.overlaps(previous_box))
        previous_box = box if label.get_visible() else previous_box


def draw_color_bars(axes: Axes, plot: Any) -> None:
    """Draw each colour bar of `plot` to the right of `axes`."""
    for source in plot.select(models.ColorBar):
        color_bar = axes.figure.colorbar(create_color_scale(source.color_mapper), ax=axes, aspect=28, pad=0.02)
        color_bar.set_label(get_plain_text(source.title))
        color_bar.outline.set_linewidth(0)


def collect_legend_handles(plot: Any, scale: float) -> dict[str, Any]:
    """Return a Matplotlib handle for each entry of the legends of `plot`, by label."""
    handles: dict[str, Any] = {}
    for item in (item for legend in plot.legend if legend.visible for item in legend.items if item.visible):
        layer, label = _create_layer(plot, item.renderers[0], scale), item.lookup("label").get_value(item)
        if isinstance(label, Field):
            first_rows = pd.Series(layer.data[label.field]).drop_duplicates().items()
        else:
            first_rows = [(item.index or 0, label.value)] if len(layer.rows) else []
        for row, text in first_rows:
            handles.setdefault(str(text), create_legend_handle(layer.__replace__(rows=np.array([row]))))
    return handles
