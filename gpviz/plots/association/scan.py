"""The Manhattan plot, Q-Q plot and table of loci of an association scan."""

import holoviews as hv
import numpy as np
import pandas as pd

from gpviz.association.scan import Scan
from gpviz.plots.figure import define_figure
from gpviz.plots.genome import CHROMOSOME_COLORS, build_genome_axis, build_position_tooltip
from gpviz.plots.highlight import find_highlighted_rows
from gpviz.plots.style import ACCENT_COLOR, HIGHLIGHT_COLOR, NEUTRAL_COLOR, REFERENCE_LINE_OPTIONS, thin_points

_MAX_POINTS = 6000
_TOP_MARKER_COUNT = 500
_GRID_SHAPE = [340, 56]  # columns and rows, in the aspect ratio of the Manhattan plot


def _thin_manhattan_points(table: pd.DataFrame) -> pd.DataFrame:
    """Return the `_TOP_MARKER_COUNT` most significant markers, the highlighted ones, and one for each grid cell."""
    if len(table) <= _MAX_POINTS:
        return table
    coordinates = table[["x", "score"]].sample(frac=1, random_state=0)
    cells = (coordinates / coordinates.max().clip(lower=1e-9) * _GRID_SHAPE).round().drop_duplicates()
    required_rows = table["score"].nlargest(_TOP_MARKER_COUNT).index.union(table.index[find_highlighted_rows(table)])
    return table.loc[cells.index.union(required_rows)]


def _get_scan_subset(result: Scan) -> dict[str, str]:
    return {"Trait": result.trait}


@define_figure(
    Scan,
    "manhattan",
    title="Manhattan plot",
    key="Dashed line: significance threshold. Orange points: significant markers. Orange rings: independent loci.",
    subset=_get_scan_subset,
    method="""
    Each marker with a minor allele frequency (MAF) above 0.05 is tested as a fixed effect in a mixed model whose
    kinship accounts for relatedness. **EMMAX** uses one kinship and Storey's false discovery rate. **Leave one
    chromosome out** tests each chromosome with the kinship of the other chromosomes, and uses Li and Ji's threshold for
    the effective number of tests. The dashed line is the significance threshold, and rings mark the independent loci.
    Overlapping points are thinned; the CSV contains all markers.
    """,
)
def draw_manhattan(result: Scan) -> hv.Overlay:
    table, ticks = build_genome_axis(result.table)
    table["shade"] = table["shade"].mask(table["significant"], "significant")
    table["score"] = -np.log10(table["p"])
    has_map = table["position"].notna().any()
    value_columns = ["score", "marker", "chromosome", "position", "maf", "effect", "p", "shade"]
    points = hv.Scatter(_thin_manhattan_points(table[["x", *value_columns]]), "x", value_columns).opts(
        color="shade",
        cmap=CHROMOSOME_COLORS | {"significant": HIGHLIGHT_COLOR},
        size=5,
        line_alpha=0,
        hover_tooltips=[
            ("Marker", "@marker"),
            *([build_position_tooltip(result.map_unit)] if has_map else []),
            ("MAF", "@maf{0.00}"),
            ("Effect", "@effect"),
            ("p", "@p"),
        ],
    )
    loci = table.loc[table["marker"].isin(result.loci["marker"]), ["x", "score"]]
    rings = hv.Scatter(loci, "x", "score").opts(size=12, fill_alpha=0, line_color=HIGHLIGHT_COLOR, line_width=1.5)
    threshold, x_max = -np.log10(result.threshold), table["x"].max() or 1
    threshold_line = hv.Curve([(0, threshold), (x_max, threshold)], "x", "score").opts(**REFERENCE_LINE_OPTIONS)
    return (points * threshold_line * rings).opts(
        xlabel="Chromosome" if has_map else "Markers, in order of name (no map)",
        ylabel="−log₁₀ p",
        xticks=ticks if has_map else [(0, "")],
        xlim=(-0.01 * x_max, 1.01 * x_max),
        ylim=(0, 1.08 * np.nanmax([table["score"].max(), threshold])),
        show_legend=False,
        show_grid=False,
        height=320,
    )


def _describe_inflation(result: Scan) -> str:
    if result.inflation > 1.15:
        cause = "many small QTL or population structure" if result.method == "loco" else "residual population structure"
        conclusion = f"the test statistics are inflated, possibly by {cause}"
    elif result.inflation < 0.85:
        conclusion = "the test is conservative"
    else:
        conclusion = "the model accounts well for relatedness"
    return f"The genomic inflation factor is {result.inflation:.2f}, so {conclusion}."


@define_figure(
    Scan,
    "qq",
    title="Q-Q plot of p-values",
    key="Line and band: the expectation and its 95% interval if no marker is associated.",
    subset=_get_scan_subset,
    table=Scan.compute_quantiles,
    sentence=_describe_inflation,
    method="""
    The sorted p-values are plotted against those expected if no marker were associated with the trait. Most should
    follow the diagonal, and true associations rise above it at the upper end. The band is the 95% interval for
    independent tests; linked markers deviate more. The genomic inflation factor is the median test statistic divided by
    its expected value.
    """,
)
def draw_qq(result: Scan) -> hv.Overlay:
    bounds = result.compute_null_band()
    expected = bounds["expected"]
    band = hv.Area(bounds, "expected", ["low", "high"]).opts(color=NEUTRAL_COLOR, alpha=0.2, line_alpha=0)
    diagonal = hv.Curve((expected, expected), "expected", "observed").opts(color=NEUTRAL_COLOR, line_width=1)
    quantiles = thin_points(result.compute_quantiles(), "expected", "observed", 1500)
    points = hv.Scatter(quantiles, "expected", ["observed", "marker", "p"])
    points.opts(color=ACCENT_COLOR, size=4, line_alpha=0, hover_tooltips=[("Marker", "@marker"), ("p", "@p")])
    return (band * diagonal * points).opts(xlabel="Expected −log₁₀ p", ylabel="Observed −log₁₀ p", padding=0.03)


def _select_loci(result: Scan) -> pd.DataFrame:
    """Return the independent significant loci or, if there are none, the markers with the smallest p-values."""
    return result.top_markers if result.loci.empty else result.loci


def _describe_loci(result: Scan) -> str:
    r2 = result.loci["r2"].dropna()
    if r2.empty:
        return (
            "No locus is significant, which is common for a trait with many small or rare QTL. "
            "These markers have the smallest p-values."
        )
    count_text = f"The first {len(r2)} of {len(result.loci)}" if len(r2) < len(result.loci) else len(r2)
    subject = "One locus explains" if len(r2) == 1 else f"{count_text} loci together explain"
    return f"{subject} {r2.iloc[-1]:.0%} of the variance that kinship does not explain."


@define_figure(
    Scan,
    "loci",
    title="Top loci",
    subset=_get_scan_subset,
    table=_select_loci,
    sentence=_describe_loci,
    method="""
    After **EMMAX**, significant markers are added to one mixed model, the most significant first, for as long as the
    BIC decreases. After the **leave-one-chromosome-out** scan, a marker with r² ≥ 0.2 to a more significant marker on
    its chromosome is assigned to that peak; the QTL and QGBLUP models select their QTL in this way. R² is
    1 − exp(−2 Δlog L / n) for all loci up to that row, relative to the model with kinship alone. Effects come from the
    scan, and are for one copy of the effect allele. If no marker is significant, the table has the ten with the
    smallest p-values. Both R² and the effects are overestimated, because the loci were
    selected on the same data.
    """,
)
def tabulate_loci(result: Scan) -> pd.DataFrame:
    headers = {"chromosome": "Chr.", "position": f"Position ({result.map_unit})", "allele": "Effect allele", "r2": "R²"}
    table = _select_loci(result).filter(["marker", "chromosome", "position", "allele", "effect", "se", "p", "r2"])
    return table.dropna(axis=1, how="all").rename(columns=headers)
