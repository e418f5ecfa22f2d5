"""Figures of the selection index, the shortlist, and its expected gain and diversity."""

import holoviews as hv
import numpy as np
import pandas as pd

from gpviz.errors import Unavailable, resolve_name
from gpviz.messages import format_count
from gpviz.plots.components import build_label_ticks, format_flag_columns
from gpviz.plots.figure import define_figure
from gpviz.plots.selection.roles import DISTANT_ROLE, SHORTLIST_COLOR, UNRANKED_ROLE, draw_lines_by_role
from gpviz.plots.style import HIGHLIGHT_COLOR, NEUTRAL_COLOR, REFERENCE_LINE_OPTIONS
from gpviz.selection.shortlist import CULLED, FAMILY_FULL, NOT_SELECTED, SHORTLISTED, Shortlist

_MAX_LINES_ON_LINEAR_AXIS = 100
_FAVORABLE, _UNFAVORABLE, _UNWEIGHTED = "Favourable", "Unfavourable", "Not in the index"
_DIRECTION_COLORS = {_FAVORABLE: SHORTLIST_COLOR, _UNFAVORABLE: HIGHLIGHT_COLOR, _UNWEIGHTED: NEUTRAL_COLOR}
_INDEX_METHOD = """
    The selection index is the sum over traits of weight × (value − training mean) / training standard deviation. The
    value is the genomic estimated breeding value (GEBV) for choosing parents, and the genotypic value, which adds what
    a line's own records show beyond its markers, for advancing lines. A weight is negative if lower values are better.
    A poorly predicted trait has values close to the mean, so it contributes less. Lines outside a culling limit are
    removed. The others are selected in descending order of the index, skipping lines whose family has reached the cap.
"""


def _describe_ranking(result: Shortlist) -> str:
    status_counts = result.ranking["status"].value_counts()
    sentences = [result.describe_selection()]
    if CULLED in status_counts:
        sentences.append(f"The culling limits remove {format_count(status_counts[CULLED], 'line')}.")
    if FAMILY_FULL in status_counts:
        sentences.append(f"The family cap excludes {format_count(status_counts[FAMILY_FULL], 'line')}.")
    return " ".join(sentences)


@define_figure(
    Shortlist,
    "index-ranking",
    title="Lines ranked by the selection index",
    table=lambda result: result.ranking,
    sentence=_describe_ranking,
    method=_INDEX_METHOD,
)
def draw_index_ranking(result: Shortlist) -> hv.Points:
    rows = result.ranking[["line", "rank", "status"]].assign(index_value=result.ranking["index"])
    has_log_axis = len(rows) > _MAX_LINES_ON_LINEAR_AXIS  # separates the top ranks
    axis_labels = "Rank (log scale)" if has_log_axis else "Rank", "Selection index"
    roles = rows["status"].str.capitalize()
    points = draw_lines_by_role(rows, "rank", "index_value", roles, axis_labels, rank="Rank", index_value="Index")
    ticks = [(rank, f"{rank:,}") for rank in (1, 3, 10, 30, 100, 300, 1000, 3000, 10_000) if rank <= len(rows)]
    return points.opts(logx=True, xticks=ticks) if has_log_axis else points


def _describe_shortlist(result: Shortlist) -> str:
    sentences = [
        f"{result.table['line'].iloc[0]} ranks first on the {result.value_name}s from {result.prediction.model}."
    ]
    if not np.isnan(mean_reliability := result.table["reliability"].mean()):
        sentences.append(f"The shortlist's mean reliability is {mean_reliability:.2f}.")
    return " ".join([*sentences, *map(str, result.list_warnings())])


@define_figure(
    Shortlist,
    "shortlist",
    title="Shortlisted lines",
    sentence=_describe_shortlist,
    method=f"""{_INDEX_METHOD}
    Each trait's column holds that value. Reliability is the weighted mean of the traits' reliabilities.
    """,
)
def tabulate_shortlist(result: Shortlist) -> pd.DataFrame:
    return format_flag_columns(result.table)


@define_figure(
    Shortlist,
    "expected-gain",
    title="Expected genetic gain",
    table=lambda result: result.gains,
    sentence=lambda result: result.describe_gain(),
    method="""
    The gain is the shortlist's mean GEBV or genotypic value minus the mean of all ranked lines. The values
    are already shrunk according to their reliability, so this is the expected difference in true genetic value. Bars
    are in standard deviations of the training lines' values, so that traits can be compared. The caption and the
    tooltip use each trait's own units.
    """,
)
def draw_expected_gain(result: Shortlist) -> hv.Overlay:
    gains, y = result.gains, np.arange(len(result.gains))
    conditions = [gains["weight"] == 0, gains["weight"] * gains["gain"] < 0]
    rectangles = gains[["trait", "gain", "gain_sd", "shortlist"]].assign(
        x0=0.0,
        y0=y - 0.25,
        x1=gains["gain_sd"],
        y1=y + 0.25,
        direction=np.select(conditions, [_UNWEIGHTED, _UNFAVORABLE], _FAVORABLE),
    )
    bars = hv.Rectangles(rectangles, ["x0", "y0", "x1", "y1"], ["trait", "gain", "shortlist", "direction"]).opts(
        color="direction",
        cmap=_DIRECTION_COLORS,
        line_alpha=0,
        hover_tooltips=[("Trait", "@trait"), ("Gain", "@gain{+0,0.[000]}"), ("Mean", "@shortlist{0,0.[000]}")],
    )
    x_max, y_margin = 1.15 * gains["gain_sd"].abs().max() or 1, max(0.5, 2 - len(gains) / 2)
    return (bars * hv.VLine(0).opts(color=NEUTRAL_COLOR, line_width=1)).opts(
        xlabel="Expected change (standard deviations)",
        ylabel="",
        xlim=(-x_max, x_max),
        ylim=(-y_margin, len(gains) - 1 + y_margin),
        yticks=build_label_ticks(list(gains["trait"])),
        invert_yaxis=True,
        legend_position="bottom",
        show_legend=rectangles["direction"].nunique() > 1,
    )


def _join_pc_scores(result: Shortlist) -> pd.DataFrame:
    lines = result.prediction.lines[["line", "PC1", "PC2", "far"]]
    return lines.merge(result.ranking[["line", "rank", "status"]], on="line", how="left")


@define_figure(
    Shortlist,
    "shortlist-pca",
    title="Genetic diversity of the shortlist",
    table=_join_pc_scores,
    sentence=lambda result: result.describe_relatedness(),
    method="""
    The axes are the first two principal components of identity by state (IBS). Relatedness is the mean genomic kinship
    between two different lines, which is about 0 for an average pair in the panel and 1 for identical lines. A high
    value means that the shortlist loses genetic diversity. A family cap reduces it.
    """,
)
def draw_shortlist_pca(result: Shortlist) -> hv.Points:
    rows = _join_pc_scores(result)
    is_ranked = rows["rank"].notna()
    conditions = [rows["status"] == SHORTLISTED, is_ranked & rows["far"], is_ranked]
    roles = np.select(conditions, [SHORTLISTED.capitalize(), DISTANT_ROLE, NOT_SELECTED.capitalize()], UNRANKED_ROLE)
    return draw_lines_by_role(rows, "PC1", "PC2", roles, ("PC1", "PC2"), rank="Rank")


def _resolve_trait_pair(result: Shortlist, x: str | None, y: str | None) -> list[str]:
    """Return the traits named `x` and `y`, which default to the first and second predicted traits."""
    traits = list(result.gains["trait"])
    if len(traits) < 2:
        raise Unavailable(
            "single_trait", t"A trade-off needs two traits. Select a second trait, or load phenotypes that have one."
        )
    return [traits[index] if name is None else resolve_name(name, traits, "trait") for index, name in enumerate((x, y))]


def _describe_trade_off(result: Shortlist, x: str | None = None, y: str | None = None) -> str:
    x, y = _resolve_trait_pair(result, x, y)
    correlation = result.compute_correlation(x, y)
    if np.isnan(correlation):
        return f"The {result.value_name}s for {x} and {y} are too few, or vary too little, to compute a correlation."
    return (
        f"Among the {len(result.ranking):,} ranked lines, the correlation between the {result.value_name}s "
        f"for {x} and {y} is {correlation:z.2f}."
    )


@define_figure(
    Shortlist,
    "trade-off",
    title="Trade-off between two traits",
    table=lambda result: result.ranking,
    sentence=_describe_trade_off,
    method="""
    Each point shows a line's GEBVs or genotypic values for two traits, which are fitted separately.
    Dashed lines are the culling limits. If the correlation is unfavourable, gain in one trait reduces gain in the
    other, and the index weights set the balance.
    """,
)
def draw_trade_off(result: Shortlist, x: str | None = None, y: str | None = None) -> hv.Overlay:
    x, y = _resolve_trait_pair(result, x, y)
    ranking, culling_limits = result.ranking, result.gains.set_index("trait")[["at_least", "at_most"]]
    rows = ranking[["line", "rank"]].assign(
        gebv_x=ranking[result.get_trait_column(x)], gebv_y=ranking[result.get_trait_column(y)]
    )
    label = result.value_name[0].upper() + result.value_name[1:]
    roles, axis_labels = ranking["status"].str.capitalize(), (f"{label} for {x}", f"{label} for {y}")
    points = draw_lines_by_role(
        rows, "gebv_x", "gebv_y", roles, axis_labels, rank="Rank", gebv_x=f"{label} (x)", gebv_y=f"{label} (y)"
    )
    limit_lines = [
        line_type(limit).opts(**REFERENCE_LINE_OPTIONS)
        for line_type, trait in ((hv.VLine, x), (hv.HLine, y))
        for limit in culling_limits.loc[trait].dropna()
    ]
    return hv.Overlay([points, *limit_lines]).opts(xlabel=axis_labels[0], ylabel=axis_labels[1], height=420)


@define_figure(
    Shortlist,
    "all-ranked",
    title="Ranking of all lines",
    table=lambda result: result.ranking,
    sentence=_describe_ranking,
    method=_INDEX_METHOD,
)
def tabulate_ranking(result: Shortlist) -> pd.DataFrame:
    return format_flag_columns(result.ranking)
