"""Figures of genotype x environment interaction (GxE)."""

import holoviews as hv
import numpy as np
import pandas as pd

from gpviz.environments.interaction import CLUSTER_CORRELATION, Interaction
from gpviz.plots.components import DIVERGING_ANCHORS, build_color_scale, draw_pair_matrix, truncate_label
from gpviz.plots.figure import define_figure
from gpviz.plots.selection.roles import CANDIDATE_ROLE, TRAINING_ROLE, draw_lines_by_role
from gpviz.plots.style import HIGHLIGHT_COLOR

_MAX_LABELLED_ENVIRONMENTS = 20
_FIT_METHOD = """
One factor-analytic GBLUP model is fitted to all environments. It gives their genetic correlations, and a genomic
estimated breeding value (GEBV) for every line in every environment, including those in which it was not grown.
"""


@define_figure(
    Interaction,
    "environment-correlations",
    title="Genetic correlations between environments",
    key="Similar environments are adjacent. Grey: undefined.",
    method=f"{_FIT_METHOD}\nEnvironments are ordered by average-linkage clustering. Two clusters stay separate if the "
    f"mean correlation between them is below {CLUSTER_CORRELATION}.",
    table=lambda result: result.list_pairs().assign(trait=result.trait),
)
def draw_environment_correlations(result: Interaction) -> hv.Overlay:
    pairs = result.list_pairs().rename(columns={"correlation": "value"})
    return draw_pair_matrix(
        pairs.assign(text=["" if np.isnan(value) else f"{value:z.2f}" for value in pairs["value"]]),
        list(result.correlations.index),
        pairs["value"].abs() > 0.72,
        cmap=build_color_scale(DIVERGING_ANCHORS),
        clim=(-1, 1),
        clabel="Genetic correlation",
        hover_tooltips=[("Pair", "@first and @second"), ("Correlation", "@value{0.00}")],
    )


def _draw_lines(result: Interaction, x: str, y: str, axis_labels: tuple[str, str]) -> hv.Points:
    roles = np.where(result.table["tested_environments"] > 0, TRAINING_ROLE, CANDIDATE_ROLE)
    return draw_lines_by_role(
        result.table, x, y, roles, axis_labels, performance="Mean GEBV", instability="Instability"
    )


def _tabulate_biplot(result: Interaction) -> pd.DataFrame:
    parts = [result.table[["line", "PC1", "PC2"]], result.environments[["environment", "PC1", "PC2"]]]
    return pd.concat(parts, ignore_index=True).assign(trait=result.trait)[
        ["trait", "line", "environment", "PC1", "PC2"]
    ]


@define_figure(
    Interaction,
    "gxe-biplot",
    title="Biplot of lines and environments",
    key="Orange vectors: environments. A line has high values in the environments that point towards it.",
    method=f"{_FIT_METHOD}\nThe biplot shows the first two principal components of those GEBVs, centered within "
    "environments (a GGE biplot). Environments whose vectors are at a small angle rank the lines alike.",
    table=_tabulate_biplot,
    sentence=lambda result: f"The two axes show {sum(result.variance_shares):.0%} of the variance of the GEBVs.",
)
def draw_biplot(result: Interaction) -> hv.Overlay:
    xlabel, ylabel = (f"PC{index + 1} ({share:.0%})" for index, share in enumerate(result.variance_shares))
    tips = result.environments.assign(x=result.environments["PC1"], y=result.environments["PC2"], x0=0.0, y0=0.0)
    vectors = hv.Segments(tips, ["x0", "y0", "x", "y"]).opts(color=HIGHLIGHT_COLOR, line_width=1.5)
    points = hv.Points(tips, ["x", "y"], ["environment", "h2"]).opts(
        color=HIGHLIGHT_COLOR, size=6, hover_tooltips=[("Environment", "@environment"), ("Heritability", "@h2{0.00}")]
    )
    named = tips if len(tips) <= _MAX_LABELLED_ENVIRONMENTS else tips.head(0)
    named = named.assign(text=named["environment"].map(lambda name: f"  {truncate_label(name, 14)}").astype(object))
    labels = hv.Labels(named, ["x", "y"], "text").opts(
        text_color=HIGHLIGHT_COLOR, text_font_size="9pt", text_align="left"
    )
    x = np.concatenate([result.table["PC1"], tips["x"]])
    return (_draw_lines(result, "PC1", "PC2", (xlabel, ylabel)) * vectors * points * labels).opts(
        xlabel=xlabel, ylabel=ylabel, xlim=(x.min() - 0.05 * np.ptp(x), x.max() + 0.25 * np.ptp(x))
    )


def _describe_stability(result: Interaction) -> str:
    lines = result.table
    top_lines = lines.nlargest(max(len(lines) // 10, 2), "performance")
    line = top_lines.nsmallest(1, "instability")["line"].iloc[0]
    return f"Of the {len(top_lines):,} lines with the highest mean GEBV, {line} is the most stable."


@define_figure(
    Interaction,
    "stability",
    title="Performance and stability",
    method=f"""{_FIT_METHOD}
Instability is the standard deviation of a line's GEBVs over the environments, after each environment's mean is
subtracted. GEBVs are shrunk, so a line with few records and few relatives appears more stable than it is.
""",
    sentence=_describe_stability,
)
def draw_stability(result: Interaction) -> hv.Points:
    axis_labels = f"Mean GEBV for {result.trait}", "Instability (SD over environments)"
    return _draw_lines(result, "performance", "instability", axis_labels)


@define_figure(
    Interaction,
    "environment-table",
    title="Environments",
    method=_FIT_METHOD,
    table=lambda result: result.environments.assign(trait=result.trait),
    sentence=lambda result: (
        f"Genomic heritability ranges from {result.environments['h2'].min():.2f} to "
        f"{result.environments['h2'].max():.2f}."
    ),
)
def tabulate_environments(result: Interaction) -> pd.DataFrame:
    return result.environments.drop(columns=["PC1", "PC2", "error_variance"])
