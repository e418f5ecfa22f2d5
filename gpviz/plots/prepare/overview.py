"""Figures of the loaded data."""

from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from gpviz.errors import Unavailable
from gpviz.linkage.pairs import format_distance
from gpviz.messages import format_count, pluralize
from gpviz.plots.components import BLUE_ANCHORS, COLORBAR_OPTIONS, build_color_scale
from gpviz.plots.figure import define_figure
from gpviz.plots.genome import require_placed_markers
from gpviz.plots.style import ACCENT_COLOR, LASSO_OPTIONS, assign_colors, can_show_legend, thin_points
from gpviz.prepare.overview import Overview

_MAX_CHROMOSOMES = 30


def _draw_marker_histogram(bins: pd.DataFrame, xlabel: str, scale: float = 1) -> hv.Histogram:
    """Draw the marker counts of `bins`, with the bin edges multiplied by `scale`."""
    edges = scale * np.r_[bins["low"], bins["high"].iloc[-1]]
    return hv.Histogram((edges, bins["markers"]), kdims=[hv.Dimension("x", label="class")], vdims=["markers"]).opts(
        color=ACCENT_COLOR,
        line_color="#8884",
        xlabel=xlabel,
        ylabel="Markers",
        tools=["hover"],
        padding=(0.02, (0, 0.05)),
    )


def _describe_marker_count(mask: pd.Series, condition: str) -> str:
    """Return a sentence with the number and percentage of markers in `mask`, which have `condition`."""
    if not (marker_count := mask.sum()):
        return f"No marker has {condition}."
    verb = pluralize(marker_count, "has", "have")
    return f"{format_count(marker_count, 'marker')} ({mask.mean():.1%}) {verb} {condition}."


def _describe_allele_frequencies(result: Overview) -> str:
    maf = result.table["maf"]
    return f"The median MAF is {maf.median():.2f}. {_describe_marker_count(maf < 0.05, 'a MAF below 0.05')}"


@define_figure(
    Overview,
    "allele-frequencies",
    title="Minor allele frequency",
    method="""
    Each marker's minor allele frequency (MAF) is computed from the calls of all lines, and counted in classes of width
    0.02. A SNP array gives a flat or rising distribution, because its markers were selected for being common.
    Sequencing gives many rare variants.
    """,
    table=lambda result: result.table[["marker", "chromosome", "position", "maf"]],
    sentence=_describe_allele_frequencies,
)
def draw_allele_frequencies(result: Overview) -> hv.Histogram:
    return _draw_marker_histogram(result.compute_maf_histogram(), "Minor allele frequency")


def _build_receipt_table(result: Overview) -> pd.DataFrame:
    notes = sorted(result.receipt.list_entries(), key=lambda note: not note.is_warning)
    rows = [(f"⚠ {note.topic}" if note.is_warning else note.topic, note.text) for note in notes]
    return pd.DataFrame(rows, columns=["Topic", "Note"])


@define_figure(
    Overview,
    "receipt",
    title="Receipt",
    method="""
    Lines are filtered first and markers second. Each dropped line or marker is counted under the first filter that it
    fails, so the number read equals the number kept plus the number dropped. Phenotypes and groups are matched to
    genotypes by line ID only.
    """,
    table=_build_receipt_table,
)
def tabulate_receipt(result: Overview) -> pd.DataFrame:
    return _build_receipt_table(result)


def _describe_marker_density(result: Overview) -> str:
    placed_markers = require_placed_markers(result.table)
    gaps = placed_markers.groupby("chromosome", observed=True)["position"].diff().dropna()
    chromosome_count = placed_markers["chromosome"].nunique()
    marker_text = format_count(len(placed_markers), "marker lies", "markers lie")
    sentences = [f"{marker_text} on {format_count(chromosome_count, 'chromosome')}."]
    if len(gaps):
        mean_text, max_text = (format_distance(gap, result.map_unit) for gap in (gaps.mean(), gaps.max()))
        sentences.append(f"The mean spacing is {mean_text}, and the largest gap is {max_text}.")
    if unplaced_count := len(result.table) - len(placed_markers):
        sentences.append(f"{format_count(unplaced_count, 'marker has', 'markers have')} no position.")
    if chromosome_count > _MAX_CHROMOSOMES:
        sentences.append(f"The {_MAX_CHROMOSOMES} chromosomes with the most markers are shown.")
    return " ".join(sentences)


@define_figure(
    Overview,
    "marker-density",
    title="Marker density along the genome",
    method="The markers that pass the filters are counted in windows of equal length. A blank window has no marker.",
    table=lambda result: result.compute_marker_density(),
    sentence=_describe_marker_density,
)
def draw_marker_density(result: Overview) -> hv.Segments:
    require_placed_markers(result.table)
    windows = result.compute_marker_density()
    chromosomes = windows.groupby("chromosome", observed=True)["markers"].sum().nlargest(_MAX_CHROMOSOMES).index
    windows = windows[windows["chromosome"].isin(chromosomes)].astype({"chromosome": str})
    scale, unit = (1e6, "Mb") if result.map_unit == "bp" else (1, "cM")
    window_text = format_distance((windows["end"] - windows["start"]).iloc[0], result.map_unit)
    windows = windows.assign(start=windows["start"] / scale, end=windows["end"] / scale, y1=windows["chromosome"])
    return hv.Segments(windows, ["start", "chromosome", "end", "y1"], "markers").opts(
        color="markers",
        cmap=build_color_scale(BLUE_ANCHORS[1:]),
        clim=(0, max(windows["markers"].quantile(0.99), 1)),
        colorbar=True,
        clabel=f"Markers per {window_text}",
        colorbar_opts=COLORBAR_OPTIONS,
        line_width=min(190 / len(chromosomes), 24),
        invert_yaxis=True,
        show_grid=False,
        padding=(0.01, 0),
        xlabel=f"Position ({unit})",
        ylabel="Chromosome",
        hover_tooltips=[
            ("Chromosome", "@chromosome"),
            (unit, "@start{0.[00]} to @end{0.[00]}"),
            ("Markers", "@markers"),
        ],
    )


def _describe_missing_calls(result: Overview) -> str:
    missing_rates = result.table["missing"]
    if not missing_rates.any():
        return "No call is missing, so nothing is imputed."
    count_text = _describe_marker_count(missing_rates > 0.05, "a missing rate above 5%")
    return f"{100 * missing_rates.mean():.2g}% of calls are missing. {count_text}"


@define_figure(
    Overview,
    "missing-calls",
    title="Missing calls by marker",
    method="""
    A marker's missing rate is the percentage of lines without a call. Only markers that pass the filters are shown.
    A missing call is imputed with the marker's mean dosage.
    """,
    table=lambda result: result.table[["marker", "chromosome", "position", "missing"]],
    sentence=_describe_missing_calls,
)
def draw_missing_calls(result: Overview) -> hv.Histogram:
    if not result.table["missing"].any():
        raise Unavailable("no_missing_calls", _describe_missing_calls(result))
    return _draw_marker_histogram(result.compute_missing_histogram(), "Missing rate (% of lines)", 100)


def _describe_line_quality(result: Overview) -> str:
    lines = result.lines.set_index("line")
    missing_rates, heterozygosity = lines["missing"], lines["heterozygous"]
    text = f"The median heterozygosity is {heterozygosity.median():.1%}, and the maximum is {heterozygosity.max():.1%}."
    if missing_rates.any():
        text += f" Line '{missing_rates.idxmax()}' has the highest missing rate ({missing_rates.max():.1%})."
    return text


@define_figure(
    Overview,
    "line-quality",
    title="Missing calls and heterozygosity by line",
    method="""
    Each point is a line, measured over the markers that pass the filters. A line far to the right had poor DNA or few
    reads. In an inbred panel, a line far above the others may be a sample mixture or an outcross. Fractional dosages
    are rounded.
    """,
    table=lambda result: result.lines,
    sentence=_describe_line_quality,
)
def draw_line_quality(result: Overview) -> hv.Points:
    lines = result.lines.assign(x=100 * result.lines["missing"], y=100 * result.lines["heterozygous"])
    tooltips = [("Line", "@line"), ("Missing", "@x{0.0}%"), ("Heterozygous", "@y{0.0}%")]
    color_options: dict[str, Any] = {"color": ACCENT_COLOR}
    if has_groups := "group" in lines:
        color_map = assign_colors(lines["group"].cat.categories)
        lines = lines.sort_values("group", kind="stable").astype({"group": str})
        color_options = {"color": "group", "cmap": color_map, "show_legend": can_show_legend(color_map)}
        tooltips.append(("Group", "@group"))
    x_max, y_max = max(lines["x"].max(), 1), max(lines["y"].max(), 1)
    return hv.Points(thin_points(lines, "x", "y"), ["x", "y"], ["line", "group"] if has_groups else ["line"]).opts(
        **color_options,
        size=6,
        alpha=0.75,
        line_alpha=0,
        xlim=(-0.03 * x_max, 1.05 * x_max),
        ylim=(-0.03 * y_max, 1.05 * y_max),
        xlabel="Missing calls (%)",
        ylabel="Heterozygous calls (%)",
        **LASSO_OPTIONS,
        hover_tooltips=tooltips,
    )
