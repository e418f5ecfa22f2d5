"""The layout of an exported figure: its title, subset, plot and key, on a white page of a fixed width."""

import io
import os
from collections.abc import Collection, Mapping
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure as Canvas
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from gpviz.core.result import Result
from gpviz.errors import InputError, resolve_name
from gpviz.io.write import write_file
from gpviz.plots.export import axes as axes_export
from gpviz.plots.export.formats import WIDTHS_MM, get_figure_format
from gpviz.plots.figure import Figure
from gpviz.plots.highlight import SELECTION_COLOR, select_lines
from gpviz.plots.style import FIGURE_HEIGHT, render_bokeh_plot

_DPI = 300
_MM_PER_INCH, _POINTS_PER_INCH = 25.4, 72
_MARGIN_INCHES = 0.04
_POINTS_PER_PIXEL = {"column": 0.5, "page": 0.68}
_FONT_SIZES = {"column": 7, "page": 8}
_SECONDARY_TEXT_COLOR = "#444444"
_STYLE = {
    "svg.fonttype": "none",  # Text stays text, in SVG and in PDF.
    "pdf.fonttype": 42,
    "svg.hashsalt": "gpviz",
    "text.parse_math": False,  # A `$` in a name is not TeX.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.linewidth": 0.5,
    **{f"{axis}tick.major.{name}": size for axis in "xy" for name, size in (("width", 0.5), ("size", 2.5), ("pad", 2))},
    "legend.frameon": False,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.4,
    "legend.labelspacing": 0.3,
}


def save_figure(result: Result, figure: Figure, path: str | os.PathLike[str], width: str, **options: Any) -> None:
    """Write `figure` of `result` to `path` atomically, in the format that its extension names."""
    write_file(path, export_figure(result, figure, get_figure_format(path), width, options), is_figure=True)


def export_figure(
    result: Result,
    figure: Figure,
    file_format: str,
    width: str,
    options: Mapping[str, Any],
    selected_lines: Collection[str] = (),
) -> bytes:
    """Return the file of `figure` for `result` and the drawing `options`, with `selected_lines` emphasized."""
    width = resolve_name(width, WIDTHS_MM, "figure width")
    if isinstance(element := figure.plot(result, **options), pd.DataFrame):
        name = figure.name
        raise InputError("figure_is_table", t"'{name}' is a table, not a plot. Save it as CSV, or choose a plot.")
    plot = render_bokeh_plot(element).state
    has_selection = select_lines(plot, selected_lines)
    subtitle = figure.format_subtitle(result, **options)
    font_size = _FONT_SIZES[width]
    font_sizes = dict.fromkeys(("xtick.labelsize", "ytick.labelsize", "legend.fontsize"), font_size - 0.5)
    with matplotlib.style.context(["default", _STYLE, {"font.size": font_size, **font_sizes}]):
        canvas = _draw_page(plot, figure, subtitle, width, has_selection)
        canvas.savefig(file := io.BytesIO(), format=file_format, dpi=_DPI, metadata={"Title": figure.title})
    return file.getvalue()


def _draw_page(plot: Any, figure: Figure, subtitle: str, width: str, has_selection: bool) -> Canvas:
    """Draw the Bokeh `plot` with its texts. The page is as tall as the plot, the heading and the key need."""
    scale, font_size = _POINTS_PER_PIXEL[width], _FONT_SIZES[width]
    plot_height = (plot.height or FIGURE_HEIGHT) * scale / _POINTS_PER_INCH
    layout = ConstrainedLayoutEngine()
    canvas = Canvas((WIDTHS_MM[width] / _MM_PER_INCH, plot_height), dpi=_DPI, layout=layout)
    FigureCanvasAgg(canvas)
    axes = canvas.add_subplot()
    axes_export.draw_renderers(axes, plot, scale)
    for dimension in "xy":
        axes_export.configure_axis(axes, plot, dimension)
    axes_export.draw_color_bars(axes, plot)
    handles = axes_export.collect_legend_handles(plot, scale)
    if has_selection:
        handles["Selected lines"] = Line2D([], [], ls="", marker="o", markersize=4.5, mfc="none", mec=SELECTION_COLOR)

    # These blocks are stacked from the bottom of the page, and the plot takes the position of None.
    blocks = [
        *([_add_text(canvas, figure.key, size=font_size - 1, color=_SECONDARY_TEXT_COLOR)] if figure.key else []),
        *([_add_legend(canvas, handles)] if handles else []),
        None,
        *([_add_text(canvas, subtitle, color=_SECONDARY_TEXT_COLOR)] if subtitle else []),
        _add_text(canvas, figure.title, size=font_size + 1.5, weight="bold"),
    ]
    heights = [plot_height if block is None else block.get_window_extent().height / _DPI for block in blocks]
    offsets = np.cumsum([_MARGIN_INCHES, *(height + _MARGIN_INCHES for height in heights)])
    canvas.set_figheight(page_height := offsets[-1])
    for block, offset in zip(blocks, offsets, strict=False):
        if block is None:
            layout.set(rect=(0, offset / page_height, 1, plot_height / page_height))
        elif hasattr(block, "set_bbox_to_anchor"):
            block.set_bbox_to_anchor((0.5, offset / page_height))
        else:
            block.set_y(offset / page_height)
    layout.execute(canvas)
    axes_export.separate_tick_labels(axes)
    return canvas


def _add_text(canvas: Canvas, text: str, **style: Any) -> Any:
    """Add `text` at the left margin of `canvas`, wrapped to its width."""
    x = _MARGIN_INCHES / canvas.get_figwidth()
    return canvas.text(x, 0, text, verticalalignment="bottom", wrap=True, in_layout=False, **style)


def _add_legend(canvas: Canvas, handles: Mapping[str, Any]) -> Any:
    """Add a legend of `handles` by label, in the fewest rows that fit the width of `canvas`."""
    column_counts = dict.fromkeys(-(-len(handles) // row_count) for row_count in range(1, len(handles) + 1))
    for column_count in column_counts:
        canvas.legends.clear()
        legend = canvas.legend(list(handles.values()), list(handles), loc="lower center", ncols=column_count)
        if legend.get_window_extent().width <= canvas.bbox.width - 2 * _MARGIN_INCHES * _DPI:
            break
    legend.set_in_layout(False)
    return legend
