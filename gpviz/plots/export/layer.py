"""Evaluation of a Bokeh glyph's properties to one value for each data row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from bokeh import models
from bokeh.core.property.vectorization import Field, Value
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize, to_rgba_array

_DASH_PATTERNS = {"solid": [], "dashed": [6], "dotted": [2, 4], "dotdash": [2, 4, 6, 4], "dashdot": [6, 4, 2, 4]}
_TRANSPARENT = "#00000000"


def get_plain_text(text: Any) -> str:
    """Return the string of `text`, which is a string, a Bokeh text model or None."""
    return getattr(text, "text", text) or ""


def create_color_scale(mapper: Any) -> ScalarMappable:
    """Convert Bokeh's continuous colour `mapper` to its Matplotlib equivalent."""
    color_map = ListedColormap(list(mapper.palette)).with_extremes(
        bad=_to_css_color(mapper.nan_color), under=mapper.low_color, over=mapper.high_color
    )
    norm_type = LogNorm if isinstance(mapper, models.LogColorMapper) else Normalize
    return ScalarMappable(norm_type(mapper.low, mapper.high), color_map)


def _to_css_color(color: Any) -> Any:
    """Return `color` in a notation that Matplotlib reads, which excludes CSS's `rgba(...)` and "transparent"."""
    if color is None or color == "transparent":
        return _TRANSPARENT
    if isinstance(color, str) and color.startswith("rgb"):
        channels = [float(channel) for channel in color[color.index("(") + 1 : -1].split(",")]
        return (*(channel / 255 for channel in channels[:3]), *channels[3:])
    return color


def convert_coordinates(values: Any, axis_range: Any) -> np.ndarray:
    """Return `values` as floats. On a categorical `axis_range`, the factor with index i is at i + 0.5."""
    values = np.asarray(values)
    if isinstance(axis_range, models.FactorRange) and values.dtype.kind not in "iuf":
        return pd.Index(axis_range.factors).get_indexer(values) + 0.5
    return values.astype(float)


@dataclass(frozen=True)
class Layer:
    """The `rows` of `data` as drawn by `glyph` in `plot`. `scale` is the size of a screen pixel in points."""

    plot: Any
    glyph: Any
    data: dict[str, Any]
    rows: np.ndarray
    scale: float

    def get_values(self, name: str) -> list[Any]:
        """Return the value of the glyph's property `name` for each row."""
        spec = self.glyph.lookup(name).get_value(self.glyph)
        if not isinstance(spec, Field):
            return [spec.value if isinstance(spec, Value) else spec] * len(self.rows)
        column = list(self.data[spec.field])
        values, transform = [column[row] for row in self.rows], spec.transform
        if isinstance(transform, models.CategoricalColorMapper):
            colors = dict(zip(transform.factors, transform.palette, strict=False))
            return [colors.get(value, transform.nan_color) for value in values]
        if isinstance(transform, models.ContinuousColorMapper):
            return list(map(tuple, create_color_scale(transform).to_rgba(np.array(values, dtype=float))))
        if isinstance(transform, models.Transform):
            raise NotImplementedError(f"Figure export does not support the transform {type(transform).__name__}.")
        return values

    def get_numbers(self, name: str) -> np.ndarray:
        """Return the numeric property `name` for each row."""
        return np.array(self.get_values(name), dtype=float)

    def get_x(self, name: str = "x") -> np.ndarray:
        """Return the horizontal coordinate `name` for each row."""
        return convert_coordinates(self.get_values(name), self.plot.x_range)

    def get_y(self, name: str = "y") -> np.ndarray:
        """Return the vertical coordinate `name` for each row."""
        return convert_coordinates(self.get_values(name), self.plot.y_range)

    def get_colors(self, prefix: str) -> np.ndarray:
        """Return the RGBA colour of each row. `prefix` is that of the properties, such as "fill" or "line"."""
        colors = to_rgba_array([_to_css_color(color) for color in self.get_values(f"{prefix}_color")])
        colors[:, 3] *= self.get_numbers(f"{prefix}_alpha")
        return colors

    def get_line_widths(self) -> np.ndarray:
        """Return the line width of each row in points."""
        return self.scale * self.get_numbers("line_width")

    def get_line_styles(self) -> list[Any]:
        """Return the Matplotlib line style of each row."""
        dashes = (_DASH_PATTERNS[dash] if isinstance(dash, str) else dash for dash in self.get_values("line_dash"))
        return [(0, [0.7 * length for length in dash] * 2) if len(dash) else "solid" for dash in dashes]
