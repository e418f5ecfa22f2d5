"""Marker effects along the genome."""

import holoviews as hv
import pandas as pd

from gpviz.crosses.effects import MarkerEffects
from gpviz.errors import resolve_name
from gpviz.plots.figure import define_figure
from gpviz.plots.genome import CHROMOSOME_COLORS, build_genome_axis, build_position_tooltip
from gpviz.plots.style import REFERENCE_LINE_OPTIONS, thin_points


def _resolve_trait(result: MarkerEffects, trait: str | None) -> str:
    traits = result.prediction.traits
    return traits[0] if trait is None else resolve_name(trait, traits, "trait")


def _select_trait_rows(result: MarkerEffects, trait: str | None = None) -> pd.DataFrame:
    return result.table[result.table["trait"] == _resolve_trait(result, trait)]


@define_figure(
    MarkerEffects,
    "marker-effects",
    title="Marker effects",
    key="Shades alternate between chromosomes. Above the dashed line, the counted allele increases the trait.",
    table=_select_trait_rows,
    sentence=lambda result, trait=None: result.describe_trait(_resolve_trait(result, trait)),
    method="""
    All markers are fitted together, and each effect is the change in the genomic estimated breeding value (GEBV) for
    one copy of the counted allele. Effects under a transform are mapped back to the markers, so dosages times effects
    give the GEBVs. Markers in LD share the effect of a QTL, so a single effect is not a test of association.
    Overlapping points are thinned; the CSV contains all markers.
    """,
)
def draw_marker_effects(result: MarkerEffects, trait: str | None = None) -> hv.Overlay:
    table, ticks = build_genome_axis(_select_trait_rows(result, trait))
    has_map = table["position"].notna().any()
    table["allele"] = table["allele"].astype(object).fillna("not named")
    columns = ["effect", "marker", "allele", "frequency", "chromosome", "position", "shade"]
    points = hv.Scatter(thin_points(table[["x", *columns]], "x", "effect"), "x", columns).opts(
        color="shade",
        cmap=CHROMOSOME_COLORS,
        size=4,
        line_alpha=0,
        hover_tooltips=[
            ("Marker", "@marker"),
            *([build_position_tooltip(result.prediction.data.genotypes.map_unit)] if has_map else []),
            ("Counted allele", "@allele"),
            ("Frequency", "@frequency{0.00}"),
            ("Effect", "@effect"),
        ],
    )
    return (points * hv.HLine(0).opts(**REFERENCE_LINE_OPTIONS)).opts(
        xlabel="Chromosome" if has_map else "Markers, in order of name (no map)",
        ylabel="Effect of one copy (trait units)",
        xticks=ticks if has_map else [(0, "")],
        padding=(0.01, 0.08),
        show_legend=False,
        show_grid=False,
    )
