"""A single axis for the whole genome, and tooltips for positions on it."""

import re

import numpy as np
import pandas as pd

from gpviz.errors import Unavailable
from gpviz.plots.components import truncate_label
from gpviz.plots.style import ACCENT_COLOR

CHROMOSOME_COLORS = {"even": ACCENT_COLOR, "odd": "#8DB4D2"}
_GAP_FRACTION = 0.06  # of the genome length, divided among the chromosomes
_HALF_CHARACTER_WIDTH = 0.0042  # as a fraction of the axis of a full-width figure


def require_placed_markers(markers: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `markers` that have a map position, or raise `Unavailable` if there are none."""
    if (placed_markers := markers.dropna(subset="chromosome")).empty:
        raise Unavailable(
            "no_marker_map",
            t"This figure needs marker positions. Add a map with marker, chromosome and position columns.",
        )
    return placed_markers


def format_distance_field(unit: str, column: str = "distance") -> str:
    """Return the Bokeh tooltip template for the distance or position in `column`, in bp or cM."""
    return f"@{column}{{0,0}} bp" if unit == "bp" else f"@{column}{{0.00}} cM"


def build_position_tooltip(unit: str) -> tuple[str, str]:
    """Return the tooltip row for a marker's chromosome and position."""
    return "Position", f"@chromosome: {format_distance_field(unit, 'position')}"


def format_chromosome_tick(name: str) -> str:
    """Return `name` without a "chr" or "chromosome" prefix, truncated for use as a tick label."""
    return truncate_label(re.sub(r"(?i)^chr(omosome)?_?(?=\d)", "", name), 10)


def build_genome_axis(table: pd.DataFrame) -> tuple[pd.DataFrame, list[tuple[float, str]]]:
    """Concatenate the chromosomes on one axis, followed by the unplaced markers at equal intervals.

    Return `table` with the added columns `x` and `shade` (alternately "even" and "odd" by chromosome), and the
    chromosome ticks that do not overlap in a full-width figure.
    """
    is_placed = table["chromosome"].notna()
    bounds = table[is_placed].groupby("chromosome", observed=True)["position"].agg(["min", "max"])
    mean_spacing = ((bounds["max"] - bounds["min"]).sum() or 1) / max(is_placed.sum(), 1)
    chromosomes = table["chromosome"].astype(object).where(is_placed, "unplaced")
    positions = table["position"].astype(float).where(is_placed, mean_spacing * (~is_placed).cumsum())
    chromosome_codes, chromosome_names = pd.factorize(chromosomes)
    positions -= positions.groupby(chromosome_codes).transform("min")
    lengths = positions.groupby(chromosome_codes).max().to_numpy()
    gap_length = (lengths.sum() or 1) * _GAP_FRACTION / len(chromosome_names)
    offsets = np.cumsum(lengths + gap_length) - lengths - gap_length
    ticks: list[tuple[float, str]] = []
    previous_label_end = -np.inf
    for midpoint, label in zip(offsets + lengths / 2, map(format_chromosome_tick, chromosome_names), strict=True):
        half_width = _HALF_CHARACTER_WIDTH * (len(label) + 1) * (lengths + gap_length).sum()
        if midpoint - half_width >= previous_label_end:
            ticks.append((midpoint, label))
            previous_label_end = midpoint + half_width
    parity = np.where(chromosome_codes % 2, "odd", "even")
    return table.assign(x=positions + offsets[chromosome_codes], chromosome=chromosomes, shade=parity), ticks
