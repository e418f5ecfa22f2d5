"""The Matplotlib equivalent of each Bokeh glyph."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from bokeh import models
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from gpviz.plots.export.layer import Layer, convert_coordinates, create_color_scale

_MARKERS = {
    "square": "s", "triangle": "^", "inverted_triangle": "v", "diamond": "D", "hex": "h", "star": "*",
    "cross": "+", "plus": "P", "x": "x", "dash": "_",
}  # fmt: skip
_VERTICAL_ALIGNMENTS = {"middle": "center", "top": "top", "hanging": "top"}
_STEP_MODES = {"before": "steps-pre", "after": "steps-post", "center": "steps-mid"}


def _draw_scatter(axes: Axes, layer: Layer) -> None:
    x, y, sizes, line_widths = layer.get_x(), layer.get_y(), layer.get_numbers("size"), layer.get_line_widths()
    fill_colors, line_colors = layer.get_colors("fill"), layer.get_colors("line")
    markers = np.array(layer.get_values("marker"))
    for marker in dict.fromkeys(markers):
        mask = markers == marker
        points = axes.scatter(x[mask], y[mask], (layer.scale * sizes[mask]) ** 2, marker=_MARKERS.get(marker, "o"))
        points.set(facecolor=fill_colors[mask], edgecolor=line_colors[mask], linewidth=line_widths[mask], zorder=1)


def _draw_paths(axes: Axes, layer: Layer, paths: Sequence[Any], **options: Any) -> None:
    styles = {"linewidths": layer.get_line_widths(), "linestyles": layer.get_line_styles()}
    lines = LineCollection(paths, colors=layer.get_colors("line"), zorder=1, **styles, **options)
    axes.add_collection(lines, autolim=not options)


def _draw_polygons(axes: Axes, layer: Layer, outlines: Sequence[Any]) -> None:
    """Draw `outlines` with the style of the row that has the same index."""
    styles: dict[str, Any] = {"facecolors": layer.get_colors("fill")[: len(outlines)], "linewidths": 0}
    if "line_color" in layer.glyph.properties():
        styles |= {"edgecolors": layer.get_colors("line")[: len(outlines)], "linewidths": layer.get_line_widths()}
    axes.add_collection(PolyCollection(outlines, zorder=1, **styles))


def _draw_boxes(axes: Axes, layer: Layer, left: Any, bottom: Any, right: Any, top: Any) -> None:
    corners = np.array([(left, bottom), (right, bottom), (right, top), (left, top)])
    _draw_polygons(axes, layer, list(corners.transpose(2, 0, 1)))


def _get_vertices(layer: Layer, xs: Any, ys: Any) -> np.ndarray:
    return np.c_[convert_coordinates(xs, layer.plot.x_range), convert_coordinates(ys, layer.plot.y_range)]


def _list_paths(layer: Layer) -> list[np.ndarray]:
    return [_get_vertices(layer, *path) for path in zip(layer.get_values("xs"), layer.get_values("ys"), strict=True)]


def _draw_line(axes: Axes, layer: Layer) -> None:
    axes.plot(
        layer.get_x(),
        layer.get_y(),
        color=layer.get_colors("line")[0],
        linewidth=layer.get_line_widths()[0],
        linestyle=layer.get_line_styles()[0],
        drawstyle=_STEP_MODES.get(getattr(layer.glyph, "mode", ""), "default"),
        zorder=1,
    )


def _draw_multi_polygons(axes: Axes, layer: Layer) -> None:
    for row, xs, ys in zip(layer.rows, layer.get_values("xs"), layer.get_values("ys"), strict=True):
        row_layer = layer.__replace__(rows=np.full(len(xs), row))
        _draw_polygons(axes, row_layer, [_get_vertices(layer, x[0], y[0]) for x, y in zip(xs, ys, strict=True)])


def _draw_segments(axes: Axes, layer: Layer) -> None:
    endpoints = np.array([(layer.get_x(f"x{end}"), layer.get_y(f"y{end}")) for end in (0, 1)])
    _draw_paths(axes, layer, list(endpoints.transpose(2, 0, 1)))


def _draw_quads(axes: Axes, layer: Layer) -> None:
    _draw_boxes(axes, layer, layer.get_x("left"), layer.get_y("bottom"), layer.get_x("right"), layer.get_y("top"))


def _draw_rectangles(axes: Axes, layer: Layer) -> None:
    x, y, width, height = layer.get_x(), layer.get_y(), layer.get_numbers("width"), layer.get_numbers("height")
    _draw_boxes(axes, layer, x - width / 2, y - height / 2, x + width / 2, y + height / 2)


def _draw_vertical_bars(axes: Axes, layer: Layer) -> None:
    x, width = layer.get_x(), layer.get_numbers("width")
    _draw_boxes(axes, layer, x - width / 2, layer.get_y("bottom"), x + width / 2, layer.get_y("top"))


def _draw_horizontal_bars(axes: Axes, layer: Layer) -> None:
    y, height = layer.get_y(), layer.get_numbers("height")
    _draw_boxes(axes, layer, layer.get_x("left"), y - height / 2, layer.get_x("right"), y + height / 2)


def _draw_horizontal_spans(axes: Axes, layer: Layer) -> None:
    _draw_paths(axes, layer, [[(0, y), (1, y)] for y in layer.get_y()], transform=axes.get_yaxis_transform())


def _draw_vertical_spans(axes: Axes, layer: Layer) -> None:
    _draw_paths(axes, layer, [[(x, 0), (x, 1)] for x in layer.get_x()], transform=axes.get_xaxis_transform())


def _draw_texts(axes: Axes, layer: Layer) -> None:
    names = ("text", "text_align", "text_baseline", "text_font_style", "x_offset", "y_offset")
    rows = zip(layer.get_x(), layer.get_y(), layer.get_colors("text"), *map(layer.get_values, names), strict=True)
    has_background = layer.get_values("background_fill_color")[0] is not None
    background = {"facecolor": layer.get_colors("background_fill")[0], "lw": 0, "pad": 0.5} if has_background else None
    for x, y, color, text, alignment, baseline, font_style, x_offset, y_offset in rows:
        axes.annotate(
            str(text),
            (x, y),
            (layer.scale * x_offset, -layer.scale * y_offset),
            textcoords="offset points",
            color=color,
            horizontalalignment=alignment,
            verticalalignment=_VERTICAL_ALIGNMENTS.get(baseline, "bottom"),
            fontweight="bold" if "bold" in font_style else "normal",
            fontsize=rcParams["xtick.labelsize"],
            in_layout=False,
            bbox=background,
        )


def _draw_images(axes: Axes, layer: Layer) -> None:
    color_scale: Any = create_color_scale(layer.glyph.color_mapper)
    for image, x, y, width, height in zip(*map(layer.get_values, ("image", "x", "y", "dw", "dh")), strict=True):
        axes.imshow(
            image,
            color_scale.cmap,
            color_scale.norm,
            extent=(x, x + width, y, y + height),
            origin="lower",
            aspect="auto",
            interpolation="none",
            zorder=1,
        )


_DRAWING_FUNCTIONS: dict[str, Callable[[Axes, Layer], None]] = {
    "Scatter": _draw_scatter,
    "Line": _draw_line,
    "Step": _draw_line,
    "MultiLine": lambda axes, layer: _draw_paths(axes, layer, _list_paths(layer)),
    "Segment": _draw_segments,
    "HSpan": _draw_horizontal_spans,
    "VSpan": _draw_vertical_spans,
    "Patch": lambda axes, layer: _draw_polygons(axes, layer, [np.c_[layer.get_x(), layer.get_y()]]),
    "Patches": lambda axes, layer: _draw_polygons(axes, layer, _list_paths(layer)),
    "MultiPolygons": _draw_multi_polygons,
    "Quad": _draw_quads,
    "Rect": _draw_rectangles,
    "VBar": _draw_vertical_bars,
    "HBar": _draw_horizontal_bars,
    "Text": _draw_texts,
    "Image": _draw_images,
}


def draw_layer(axes: Axes, layer: Layer) -> None:
    """Draw `layer` on `axes`. Raise `NotImplementedError` for an unknown glyph, so that no mark is silently lost."""
    if (glyph_name := type(layer.glyph).__name__) not in _DRAWING_FUNCTIONS:
        raise NotImplementedError(f"Figure export does not support the glyph {glyph_name}.")
    if len(layer.rows):
        _DRAWING_FUNCTIONS[glyph_name](axes, layer)


def create_legend_handle(layer: Layer) -> Any:
    """Create the legend's sample of the first row of `layer`."""
    if "fill_color" not in layer.glyph.properties():
        return Line2D([], [], color=layer.get_colors("line")[0], linestyle=layer.get_line_styles()[0], linewidth=1.4)
    fill_color, line_color = layer.get_colors("fill")[0], layer.get_colors("line")[0]
    if not isinstance(layer.glyph, models.Scatter):
        return Patch(facecolor=fill_color, edgecolor=line_color, linewidth=0.5)
    if not line_color[3]:
        fill_color[3] = max(fill_color[3], 0.7)  # A single translucent point is too faint to identify.
    marker = _MARKERS.get(layer.get_values("marker")[0], "o")
    return Line2D([], [], linestyle="", marker=marker, markersize=4.5, mfc=fill_color, mec=line_color, mew=0.7)
