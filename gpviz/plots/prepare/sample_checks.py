"""Figures of the sample checks."""

import holoviews as hv
import numpy as np
import pandas as pd

from gpviz.errors import Unavailable
from gpviz.messages import format_count
from gpviz.plots.figure import define_figure
from gpviz.plots.style import ACCENT_COLOR, HIGHLIGHT_COLOR, LASSO_OPTIONS, REFERENCE_LINE_OPTIONS, thin_points
from gpviz.prepare.sample_checks import CHECK_LABELS, MAX_CONFLICT_RATE, SampleChecks, compute_residual_limit

_STATUS_COLORS = {"Not flagged": ACCENT_COLOR, "Flagged": HIGHLIGHT_COLOR}
_LIMIT_KEY = "The dashed line is the limit for a flag."


def _draw_points(table: pd.DataFrame, is_flagged: pd.Series, labels: tuple[str, str], *extra_columns: str) -> hv.Points:
    """Draw the `x` and `y` of `table`, with the flagged rows on top. `labels` are the axis labels."""
    table = table.assign(status=np.where(is_flagged, "Flagged", "Not flagged"))
    table = pd.concat([thin_points(table[~is_flagged], "x", "y"), table[is_flagged]])
    tooltips = [("Line", "@line"), (labels[0], "@x{0.[000]}"), (labels[1], "@y{0.[000]}")]
    return hv.Points(table, ["x", "y"], ["line", "status", *extra_columns]).opts(
        color="status",
        cmap=_STATUS_COLORS,
        size=6,
        alpha=0.75,
        line_alpha=0,
        padding=0.05,
        xlabel=labels[0],
        ylabel=labels[1],
        **LASSO_OPTIONS,
        hover_tooltips=[*tooltips, *((name.capitalize(), f"@{name}") for name in extra_columns)],
    )


def _draw_limit(value: float) -> hv.HLine:
    return hv.HLine(value).opts(**REFERENCE_LINE_OPTIONS)


def _find_flagged(result: SampleChecks, lines: pd.DataFrame, *checks: str) -> pd.Series:
    return lines["line"].isin(result.select_flags(*checks)["line"])


def _require_check(result: SampleChecks, check: str, table: pd.DataFrame) -> pd.DataFrame:
    """Return `table`, the statistics of `check`, or raise `check_skipped` if it is empty."""
    if table.empty:
        raise Unavailable("check_skipped", t"{result.skipped.get(check, 'This check was not requested.')}")
    return table


def _build_flag_table(result: SampleChecks) -> pd.DataFrame:
    table = result.table
    findings = table["check"].map(lambda check: CHECK_LABELS[check].capitalize())
    details = [row.detail if pd.isna(row.plot) else f"Plot {row.plot}: {row.detail}" for row in table.itertuples()]
    return pd.DataFrame({"line": table["line"], "Flag": findings, "Detail": details}, dtype=object)


@define_figure(
    SampleChecks,
    "sample-flags",
    title="Flagged lines and plots",
    method="""
    A flag is a reason to look at a sample or a plot, and does not prove an error: sister lines can be near-duplicates,
    and a hybrid check is more heterozygous than inbred lines. Nothing is dropped until you exclude it. The other
    figures give each rule.
    """,
    table=_build_flag_table,
)
def tabulate_flags(result: SampleChecks) -> pd.DataFrame:
    return _build_flag_table(result)


def _describe_outliers(result: SampleChecks) -> str:
    low_count, unusual_count = (len(result.select_flags(check)) for check in ("call-rate", "heterozygosity"))
    low_text = format_count(low_count, "line has", "lines have")
    return f"{low_text} a low call rate, and {format_count(unusual_count, 'has', 'have')} unusual heterozygosity."


@define_figure(
    SampleChecks,
    "sample-outliers",
    title="Call rate and heterozygosity",
    method="""
    A line is flagged if it is more than five robust standard deviations (1.48 × the median absolute deviation) from
    the median, and at least 10 points lower in call rate or 5 points away in heterozygosity. A line in a group of ten
    or more is compared with that group.
    """,
    table=lambda result: result.lines[["line", "missing", "heterozygous"]],
    sentence=_describe_outliers,
)
def draw_outliers(result: SampleChecks) -> hv.Points:
    lines = result.lines.assign(x=100 * (1 - result.lines["missing"]), y=100 * result.lines["heterozygous"])
    is_flagged = _find_flagged(result, lines, "call-rate", "heterozygosity")
    return _draw_points(lines, is_flagged, ("Call rate (%)", "Heterozygous calls (%)"))


def _select_distances(result: SampleChecks) -> pd.DataFrame:
    lines = result.lines[["line", "nearest", "distance"]].dropna()
    return _require_check(result, "duplicate", lines.sort_values("distance", kind="stable"))


def _describe_duplicates(result: SampleChecks) -> str:
    closest, count = _select_distances(result).iloc[0], len(result.select_flags("duplicate"))
    return (
        f"{format_count(count, 'line is a near-duplicate', 'lines are near-duplicates')}. The closest pair is "
        f"'{closest['line']}' and '{closest['nearest']}', at a distance of {closest['distance']:.3f}."
    )


@define_figure(
    SampleChecks,
    "sample-duplicates",
    title="Distance to the nearest line",
    method="""
    The distance is the mean absolute difference in dosage, divided by the ploidy, over up to 4,000 evenly spaced
    markers. Two lines are near-duplicates within 6% of the median distance between lines. Of such lines, a phenotyped
    one with the most calls is not flagged.
    """,
    table=_select_distances,
    sentence=_describe_duplicates,
    key=_LIMIT_KEY,
)
def draw_duplicates(result: SampleChecks) -> hv.Overlay:
    lines = _select_distances(result)
    lines = lines.assign(x=np.arange(1, len(lines) + 1), y=lines["distance"])
    labels = "Rank of the line", "Distance to the nearest line"
    points = _draw_points(lines, _find_flagged(result, lines, "duplicate"), labels, "nearest")
    return points * _draw_limit(result.duplicate_distance)


def _select_conflicts(result: SampleChecks) -> pd.DataFrame:
    lines = result.lines[["line", "conflict_rate"]].dropna()
    return _require_check(result, "pedigree", lines.sort_values("conflict_rate", kind="stable"))


def _describe_conflicts(result: SampleChecks) -> str:
    tested_text = format_count(len(_select_conflicts(result)), "line")
    conflict_text = format_count(len(result.select_flags("pedigree")), "conflicts", "conflict")
    return f"Of {tested_text} tested, {conflict_text} with the pedigree."


@define_figure(
    SampleChecks,
    "sample-parentage",
    title="Conflicts with the stated parents",
    method="""
    Where both parents are the same homozygote, their progeny must be too. If only one parent is genotyped, an outbred
    offspring cannot be its opposite homozygote. A line is flagged if over 5% of these markers, and at least four,
    contradict its parents.
    """,
    table=_select_conflicts,
    sentence=_describe_conflicts,
    key=_LIMIT_KEY,
)
def draw_conflicts(result: SampleChecks) -> hv.Overlay:
    lines = _select_conflicts(result)
    lines = lines.assign(x=np.arange(1, len(lines) + 1), y=100 * lines["conflict_rate"])
    labels = "Rank of the line", "Markers in conflict (%)"
    return _draw_points(lines, _find_flagged(result, lines, "pedigree"), labels) * _draw_limit(100 * MAX_CONFLICT_RATE)


def _select_plots(result: SampleChecks, trait: str | None = None) -> pd.DataFrame:
    """Return the records of `trait`, or of the first replicated trait if `trait` has no replication."""
    plots = _require_check(result, "plot", result.plots)
    return plots[plots["trait"] == (trait if (plots["trait"] == trait).any() else plots["trait"].iloc[0])]


def _describe_plots(result: SampleChecks, trait: str | None = None) -> str:
    plots = _select_plots(result, trait)
    limit = compute_residual_limit(plots)
    count_text = format_count(int((plots["residual"].abs() > limit).sum()), "lies", "lie")
    return f"Of {len(plots):,} records of {plots['trait'].iloc[0]}, {count_text} beyond ±{limit:.1f}."


@define_figure(
    SampleChecks,
    "plot-residuals",
    title="Studentized residuals of the plots",
    method="""
    Each residual of the trial model is divided by its standard error, estimated without that plot. A plot is flagged
    beyond the Bonferroni limit of Student's t, so a trait with normal errors has a 5% chance of any flag. If a line has
    only two plots, both are flagged, because the data cannot show which is wrong.
    """,
    table=_select_plots,
    sentence=_describe_plots,
    key="The dashed lines are the limits for a flag.",
)
def draw_plot_residuals(result: SampleChecks, trait: str | None = None) -> hv.Overlay:
    plots = _select_plots(result, trait)
    plots, limit = plots.assign(x=plots["value"], y=plots["residual"]), compute_residual_limit(plots)
    points = _draw_points(plots, plots["residual"].abs() > limit, ("Recorded value", "Studentized residual"), "plot")
    return points * _draw_limit(limit) * _draw_limit(-limit)
