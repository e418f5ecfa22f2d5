"""Figures of the field-trial model."""

import holoviews as hv
import numpy as np
import pandas as pd

from gpviz.errors import Unavailable, resolve_name
from gpviz.plots.components import COLORBAR_OPTIONS
from gpviz.plots.figure import define_figure
from gpviz.plots.style import ACCENT_COLOR, NEUTRAL_COLOR, thin_points
from gpviz.prepare.trial_model import ADJUSTED_MEAN, BLUP, CENTERED_RECORD, RECORD
from gpviz.prepare.trials import Trial

_MODEL_METHOD = """
    Environments and covariates are fixed effects. Lines, blocks and years (both within environments) are random
    effects, and so is each interaction that the trial design can separate from the residual. Variances are estimated
    by REML.
"""


def _get_first_fit_key(result: Trial, trait: str | None) -> pd.DataFrame:
    """Return one row with the key columns of the first fit for `trait`. Merging a table with it selects that fit."""
    fits = result.fits
    if trait is not None:
        fits = fits[fits["trait"] == resolve_name(trait, fits["trait"].unique(), "trait")]
    return fits[result.key_columns].head(1)


def _select_line_values(result: Trial, trait: str | None = None) -> pd.DataFrame:
    return result.table.merge(_get_first_fit_key(result, trait))


def _describe_line_values(result: Trial, trait: str | None = None) -> str:
    return result.describe_fit(result.overview.merge(_get_first_fit_key(result, trait)).iloc[0])


@define_figure(
    Trial,
    "line-values",
    title="Line values for model training",
    key="Points: lines. With replicated records, the band is one standard error on each side.",
    method=f"""{_MODEL_METHOD}
    For the best linear unbiased estimate (BLUE), lines are then treated as fixed effects, and each environment has its
    own error variance. Genomic models are trained on the BLUEs, weighted by their errors. The best linear unbiased
    prediction (BLUP) is shrunk towards the mean; its reliability is 1 − PEV / genetic variance, where PEV is the
    prediction error variance. The band is ± one standard error. If each line has one record, the genomic model is
    trained on that record.
    """,
    table=_select_line_values,
    sentence=_describe_line_values,
)
def draw_line_values(result: Trial, trait: str | None = None) -> hv.Overlay:
    lines = _select_line_values(result, trait)
    value, error = ("blue", "blue_standard_error") if result.response == "blue" else ("value", "standard_error")
    lines = lines.sort_values(value, ascending=False).assign(rank=np.arange(1, len(lines) + 1))
    lines = thin_points(lines, "rank", value)
    is_replicated = lines["reliability"].notna().all()
    tooltips = [("Line", "@line"), ("Value", f"@{value}"), ("Records", "@records")]
    if is_replicated:
        tooltips[1:2] = [("BLUE", "@blue"), ("BLUP", "@value"), ("Reliability", "@reliability{0.00}")]
    layers = []
    if lines[error].notna().all():
        tooltips.append(("Standard error", f"@{error}"))
        band = hv.Spread(lines, "rank", [value, error])
        layers.append(band.opts(fill_color=ACCENT_COLOR, fill_alpha=0.2, line_alpha=0))
    columns = dict.fromkeys([value, "blue", "value", error, "line", "records", "reliability"])
    points = hv.Scatter(lines, "rank", list(columns))
    points.opts(color=ACCENT_COLOR, size=4, tools=["lasso_select", "box_select"], hover_tooltips=tooltips)
    label = ", ".join(_get_first_fit_key(result, trait).iloc[0])
    return hv.Overlay([*layers, points]).opts(
        xlabel="Lines, from highest to lowest value",
        ylabel=f"{label} ({result.response.upper()} ± SE)" if is_replicated and layers else label,
        show_legend=False,
        padding=0.03,
    )


def _require_variance_components(result: Trial, trait: str | None = None) -> pd.DataFrame:
    components = result.components.merge(_get_first_fit_key(result, trait))
    if components.empty:
        raise Unavailable(
            "no_replication",
            t"Each line has one record, so genetic and residual variance cannot be separated. "
            t"Load plot records, or records from several environments, to estimate them.",
        )
    return components


def _describe_variance_components(result: Trial, trait: str | None = None) -> str:
    shares = _require_variance_components(result, trait).set_index("term")["share"]
    interactions = shares[shares.index.str.startswith("line ×")]
    interaction_text = f", their interactions for {interactions.sum():.0%}" if len(interactions) else ""
    return (
        f"Lines account for {shares['line']:.0%} of the variance among records within environments{interaction_text} "
        f"and the residual for {shares['residual']:.0%}."
    )


@define_figure(
    Trial,
    "variance-components",
    title="Variance components",
    method=f"""{_MODEL_METHOD}
    With one record for each line and environment, the genotype-by-environment interaction (GxE) is part of the
    residual. A variance of 0 is an estimate at the boundary: the data shows no evidence of that term.
    """,
    table=_require_variance_components,
    sentence=_describe_variance_components,
)
def draw_variance_components(result: Trial, trait: str | None = None) -> hv.Bars:
    components = _require_variance_components(result, trait)
    colors = np.where(components["term"] == "line", ACCENT_COLOR, NEUTRAL_COLOR)
    components = components.assign(percent=100 * components["share"], bar_color=colors)
    return hv.Bars(components, "term", ["percent", "variance", "bar_color"]).opts(
        color="bar_color",
        line_alpha=0,
        bar_width=0.6,
        invert_axes=True,
        invert_yaxis=True,
        show_legend=False,
        xlabel="",
        ylabel="Share of variance (%)",
        hover_tooltips=[("Term", "@term"), ("Variance", "@variance"), ("Share", "@percent{0.0}%")],
    )


@define_figure(
    Trial,
    "trial-table",
    title="Trial summary",
    method=f"""
    Each row is one model fit, as in Table 1 of the LD paper. The range, mean and standard deviation (SD) are those of
    the records. Reliability is 1 − PEV / genetic variance, where PEV is the prediction error variance; its mean and SD
    over lines are shown.
    {_MODEL_METHOD}""",
    table=lambda result: result.overview,
)
def tabulate_trial(result: Trial) -> pd.DataFrame:
    headers = {"sd": "SD", "reliability_sd": "Reliability SD", "values": "Line values"}
    overview = result.overview if result.overview["cohorts"].max() > 1 else result.overview.drop(columns="cohorts")
    if result.response == "blue":
        overview = overview.replace({"values": {BLUP: "BLUE", ADJUSTED_MEAN: "BLUE", CENTERED_RECORD: RECORD}})
    return overview.dropna(axis=1, how="all").rename(columns=lambda name: headers.get(name, name.capitalize()))


def _select_field(result: Trial, trait: str | None, environment: str | None) -> tuple[pd.DataFrame, str]:
    """Return the records and the label of the first field with plot coordinates for `trait` and `environment`."""
    records = result.records
    plots = records.dropna(subset=["row", "column"]) if {"row", "column"} <= set(records) else records.head(0)
    plots = plots[plots["trait"] == _get_first_fit_key(result, trait)["trait"].iloc[0]]
    if environment is not None and "environment" in plots:
        plots = plots[plots["environment"] == resolve_name(environment, records["environment"].unique(), "environment")]
    if plots.empty:
        raise Unavailable(
            "no_plot_coordinates",
            t"A field map needs each plot's row and column. Load records that have them, and name those columns.",
        )
    field_key = plots[[column for column in ("trait", "environment", "year") if column in plots]].head(1)
    return plots.merge(field_key), ", ".join(map(str, field_key.iloc[0].dropna()))


def _describe_field(result: Trial, trait: str | None = None, environment: str | None = None) -> str:
    plots, field_label = _select_field(result, trait, environment)
    if "trend" not in plots:
        return f"{field_label}: records are shown by plot. If they form patches or stripes, add the AR1 × AR1 term."
    if not plots["trend"].any():
        return f"{field_label}: the AR1 × AR1 term finds no spatial trend."
    fit = result.fits.merge(_get_first_fit_key(result, trait)).iloc[0]
    return (
        f"{field_label}: the spatial effect ranges from {plots['trend'].min():.3g} to {plots['trend'].max():.3g}. "
        f"The correlation is {fit['row_correlation']:.2f} between adjacent rows, and "
        f"{fit['column_correlation']:.2f} between adjacent columns."
    )


def _compute_half_spacing(coordinates: pd.Series) -> float:
    """Return half the smallest difference between distinct `coordinates`, or 0.5 if all are equal."""
    differences = np.diff(np.unique(coordinates.astype(float)))
    return differences.min() / 2 if len(differences) else 0.5


@define_figure(
    Trial,
    "field-map",
    title="Field map",
    method="""
    Each cell is a plot in one environment. It shows the mean of the plot's records or, with the AR1 × AR1 spatial term,
    the plot's estimated spatial effect. Under that term, the correlation between two plots of a field is
    *a*^(rows apart) × *b*^(columns apart), with the same *a*, *b* and variance in all fields.
    """,
    table=lambda result, trait=None, environment=None: _select_field(result, trait, environment)[0],
    sentence=_describe_field,
)
def draw_field_map(result: Trial, trait: str | None = None, environment: str | None = None) -> hv.Rectangles:
    records, _ = _select_field(result, trait, environment)
    value_column, color_label = ("trend", "Spatial effect") if "trend" in records else ("value", "Record")
    plots = records.groupby(["column", "row"], as_index=False).agg(value=(value_column, "mean"), line=("line", "first"))
    x, y = plots["column"], plots["row"]
    half_width, half_height = _compute_half_spacing(x), _compute_half_spacing(y)
    plots = plots.assign(x0=x - half_width, y0=y - half_height, x1=x + half_width, y1=y + half_height)
    return hv.Rectangles(plots, ["x0", "y0", "x1", "y1"], ["value", "line", "row", "column"]).opts(
        color="value",
        cmap="viridis",
        line_alpha=0,
        colorbar=True,
        clabel=color_label,
        colorbar_opts=COLORBAR_OPTIONS,
        show_grid=False,
        padding=0,
        xlabel="Column",
        ylabel="Row",
        hover_tooltips=[("Line", "@line"), ("Row", "@row"), ("Column", "@column"), ("Value", "@value")],
    )
