"""Figures of how well each method's training sets cover the panel."""

import holoviews as hv
import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from gpviz.errors import Unavailable
from gpviz.plots.components import create_single_group_error
from gpviz.plots.figure import define_figure
from gpviz.plots.layers import compute_dodge_offsets
from gpviz.plots.sampling.colors import get_method_colors
from gpviz.sampling.distances import TrainingDistances
from gpviz.sampling.registry import get_method_label
from gpviz.structure.groups import format_group_name

_RIDGE_HEIGHT = 1.25  # in units of the spacing between methods


def _require_distances(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `table` that have distances, or raise `Unavailable` if there are none."""
    rows = table.dropna(subset="mean")
    if rows.empty:
        raise Unavailable(
            "all_targets_selected",
            t"These training sets contain every target line, so no distance can be measured. Choose a smaller size.",
        )
    return rows


def _get_size_subset(result: TrainingDistances, size: int | None = None) -> dict[str, str]:
    return {"Set size": f"{result.resolve_size(size):,}"}


def _select_histogram(result: TrainingDistances, size: int | None = None) -> pd.DataFrame:
    return result.histogram[result.histogram["size"] == result.resolve_size(size)]


@define_figure(
    TrainingDistances,
    "distances",
    title="Distance to the nearest training line",
    key="Dots: medians.",
    subset=_get_size_subset,
    table=_select_histogram,
    sentence=lambda result, size=None: result.summary(size),
    method="""
    Each curve is the distribution of the distance from each target line outside the training set to the nearest line in
    it, pooled over all realizations and slightly smoothed. Distance is the mean absolute difference in dosage / ploidy
    over the markers, which is 1 − IBS (identity by state) for inbred lines. A curve that lies to the left and has a
    short right tail means that no line is far from the training set. Dots mark the medians.
    """,
)
def draw_distances(result: TrainingDistances, size: int | None = None) -> hv.Overlay:
    size = result.resolve_size(size)
    statistics = _require_distances(result.table[result.table["size"] == size])
    density = _select_histogram(result, size).pivot(index="distance", columns="method", values="density")
    bin_width = 2 * density.index[0]
    sigma_bins = max(statistics["sd"].mean() / 8 / bin_width, 0.6)
    density = density[statistics["method"]].apply(gaussian_filter1d, sigma=sigma_bins)
    density *= _RIDGE_HEIGHT / density.max(axis=None)
    color_map, margin, ridges = get_method_colors(density.columns), 2 * sigma_bins * bin_width, []
    for method_index, (row, color) in enumerate(zip(statistics.itertuples(), color_map.values(), strict=True)):
        curve = density.loc[row.least - margin : row.most + margin, row.method]
        x = np.r_[curve.index[0], curve.index, curve.index[-1]]
        ridges.append({"distance": x, "y": np.r_[0, curve, 0] - method_index, "ridge_color": color})
    polygons = hv.Polygons(ridges, ["distance", "y"], "ridge_color")
    polygons.opts(fill_color="ridge_color", line_color="ridge_color", fill_alpha=0.3, line_width=1.5)
    medians = statistics.assign(distance=statistics["median"], y=-np.arange(len(color_map)), method=list(color_map))
    points = hv.Points(medians, ["distance", "y"], ["method", "median", "mean", "most"]).opts(
        color="method",
        cmap=color_map,
        size=8,
        hover_tooltips=[
            ("Method", "@method"),
            ("Median", "@median{0.000}"),
            ("Mean", "@mean{0.000}"),
            ("Maximum", "@most{0.000}"),
        ],
    )
    distances, min_q05 = np.concatenate([ridge["distance"] for ridge in ridges]), statistics["q05"].min()
    x_max = distances.max()
    x_min = max(min_q05 - 0.5 * (x_max - min_q05), distances.min())  # excludes a few near-duplicate pairs
    return (polygons * points).opts(
        xlabel="Distance to the nearest training line (share of alleles)",
        ylabel="Density, by method",
        yticks=[(-method_index, label) for method_index, label in enumerate(color_map)],
        xlim=(x_min, x_max + 0.02 * (x_max - x_min)),
        ylim=(0.75 - len(color_map), _RIDGE_HEIGHT + 0.1),
        show_legend=False,
    )


def _describe_distances_by_size(result: TrainingDistances) -> str:
    rows = _require_distances(result.table)
    best_method = rows.groupby("method", sort=False)["q95"].mean().idxmin()
    rows = rows[rows["method"] == best_method]
    first_text, last_text = (f"{row.q95:.3f} of a set of {row.size:,}" for row in rows.iloc[[0, -1]].itertuples())
    text = (
        f"{get_method_label(str(best_method))} gives the best coverage: 95% of the other lines are within {first_text}"
    )
    return f"{text}, and within {last_text}." if len(rows) > 1 else f"{text}."


@define_figure(
    TrainingDistances,
    "distances-by-size",
    title="Distances by method and size",
    key="Dots: medians. Thick bars: interquartile range. Thin bars: 5th to 95th percentile.",
    sentence=_describe_distances_by_size,
    method="""
    Distances are measured from each target line outside the training set to the nearest line in it, and pooled over all
    realizations. The dot is the median, the thick bar is the interquartile range, and the thin bar spans the 5th to the
    95th percentile.
    """,
)
def draw_distances_by_size(result: TrainingDistances) -> hv.Overlay:
    rows = _require_distances(result.table)
    sizes, color_map = sorted(rows["size"].unique()), get_method_colors(rows["method"].unique())
    x = rows["size"].map(sizes.index) + compute_dodge_offsets(rows["method"], 0.75)
    rows = rows.assign(x=x, method=rows["method"].map(get_method_label))
    bar_colors = rows["method"].map(color_map)
    intervals = pd.concat(
        pd.DataFrame(
            {"x": x, "median": rows[lower], "x1": x, "y1": rows[upper], "bar_color": bar_colors, "width": width}
        )
        for lower, upper, width in (("q05", "q95", 1.3), ("q25", "q75", 5))
    )
    bars = hv.Segments(intervals, ["x", "median", "x1", "y1"], ["bar_color", "width"])
    bars.opts(color="bar_color", line_width="width", alpha=0.6)
    points = hv.Points(rows, ["x", "median"], ["method", "size", "q95"]).opts(
        color="method",
        cmap=color_map,
        size=8,
        hover_tooltips=[
            ("Method", "@method"),
            ("Lines", "@size"),
            ("Median", "@median{0.000}"),
            ("95th percentile", "@q95{0.000}"),
        ],
    )
    return (bars * points).opts(
        xticks=list(enumerate(map(str, sizes))),
        xlim=(-0.5, len(sizes) - 0.5),
        xlabel="Training-set size (lines)",
        ylabel="Distance to the nearest training line",
        gridstyle={"xgrid_visible": False},
    )


def _select_group_shares(result: TrainingDistances, size: int | None = None) -> pd.DataFrame:
    if result.shares["group"].nunique() < 2:
        raise create_single_group_error()
    return result.shares[result.shares["size"] == result.resolve_size(size)]


def _describe_group_shares(result: TrainingDistances, size: int | None = None) -> str:
    rows = _select_group_shares(result, size)
    rows = rows[(rows["method"] != "r") & (rows["at_random"] > 0)]
    if rows.empty:
        return "Random sampling represents each group in proportion to its size."
    row = rows.loc[(rows["chosen"] - rows["at_random"]).abs().idxmax()]
    return (
        f"In sets of {row['size']:,} lines, {get_method_label(row['method'])} differs most from random sampling: it "
        f"selects {row['chosen']:.0f} lines from {format_group_name(row['group'])}, where random sampling selects "
        f"{row['at_random']:.0f}."
    )


@define_figure(
    TrainingDistances,
    "group-shares",
    title="Group representation relative to random sampling (%)",
    subset=_get_size_subset,
    table=_select_group_shares,
    sentence=_describe_group_shares,
    method="""
    Each value is the mean number of a group's lines in the training set, as a percentage above or below the number
    expected under random sampling. Diversity is the mean distance between two lines of the group.
    """,
)
def tabulate_group_shares(result: TrainingDistances, size: int | None = None) -> pd.DataFrame:
    rows = _select_group_shares(result, size)
    table = rows.drop_duplicates("group").set_index("group")[["lines", "diversity"]].rename(columns=str.capitalize)
    for method, method_rows in rows[rows["method"] != "r"].groupby("method", sort=False):
        table[get_method_label(method)] = method_rows["against_random"].round().to_numpy() + 0.0  # turns -0.0 into 0.0
    return table.rename_axis("Group")
