"""The field-trial model of one trait: the random terms that its layout supports, and the resulting line values."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.records import Records
from gpviz.errors import Unavailable
from gpviz.mixed.covariance import KnownVariance
from gpviz.mixed.fit import fit_reml
from gpviz.mixed.model import RESIDUAL, MixedModel, RandomTerm, Residual, create_field_term
from gpviz.mixed.result import MixedModelFit
from gpviz.mixed.variance_component import VarianceComponent
from gpviz.prepare.covariates import center_by_level
from gpviz.runtime.cache import cached

FIELD_TERM = "field (AR1 × AR1)"
RECORD, CENTERED_RECORD, BLUP, ADJUSTED_MEAN = "record", "centred record", "BLUP", "adjusted mean"

# The layout columns that define each term's levels. Blocks and years are nested in the environment.
# A term is considered only if every column in its name varies.
_TERM_COLUMNS = {
    "line": ("line",),
    "block": ("environment", "block"),
    "year": ("environment", "year"),
    "block × year": ("environment", "block", "year"),
    "subblock": ("environment", "block", "subblock"),
    "subblock × year": ("environment", "block", "subblock", "year"),
    "line × environment": ("line", "environment"),
    "line × year": ("line", "year"),
    "line × environment × year": ("line", "environment", "year"),
    "line × block": ("line", "environment", "block"),
    "line × block × year": ("line", "environment", "block", "year"),
}
_MAX_GRID_CELLS_PER_RECORD = 20


@dataclass(frozen=True, eq=False)
class TrialFit:
    """The line values and variance components of one trait."""

    value_type: str  # RECORD, CENTERED_RECORD, BLUP, or ADJUSTED_MEAN if the line variance is 0
    lines: pd.DataFrame  # value, standard_error, reliability and records, indexed by line ID
    components: dict[str, VarianceComponent] = field(default_factory=dict)
    log_likelihood: float = np.nan  # restricted, on the scale of lme4
    converged: bool = True
    correlations: tuple[float, float] = (np.nan, np.nan)  # between adjacent rows, and between adjacent columns
    trend: pd.Series | None = None  # each record's field effect

    @property
    def variances(self) -> dict[str, float]:
        """The variance of each term, and that of the residual at the mean weight."""
        return {
            name: component.record_variance if name == RESIDUAL else component.variance
            for name, component in self.components.items()
        }


def encode_levels(records: pd.DataFrame, columns: tuple[str, ...]) -> IntArray:
    """Number the combinations of `columns` in order of appearance. A missing label is a level of its own."""
    level_index = np.zeros(len(records), dtype=np.int64)
    for name in columns:
        if name in records:
            codes, labels = pd.factorize(records[name], use_na_sentinel=False)
            level_index = pd.factorize(level_index * len(labels) + codes)[0]
    return level_index


def find_estimable_terms(records: pd.DataFrame) -> dict[str, IntArray]:
    """Return the level index of each term that is not confounded with another, the environment or the residual."""
    factors = records[[name for name in ("line", "environment", "year", "block", "subblock") if name in records]]
    factors = factors.apply(lambda column: pd.factorize(column)[0])
    varying_columns = {name for name, codes in factors.items() if codes.min() < codes.max()}
    # Levels are numbered in order of appearance, so terms that partition the records alike have equal indices.
    partitions, terms = [encode_levels(factors, ("environment",)), np.arange(len(records))], {}
    for name, columns in _TERM_COLUMNS.items():
        if not varying_columns.issuperset(name.split(" × ")):
            continue
        level_index = encode_levels(factors, columns)
        # A line in a block is a plot, which is a term only if most plots have several records, not just the checks.
        is_plot = "line" in columns and "block" in columns
        if is_plot and (np.bincount(level_index) > 1).mean() < 0.5:
            continue
        if not any(np.array_equal(level_index, partition) for partition in partitions):
            partitions.append(level_index)
            terms[name] = level_index
    return terms


def _has_field_positions(records: pd.DataFrame) -> bool:
    return {"row", "column"} <= set(records) and bool(records[["row", "column"]].notna().all(axis=1).any())


def supports_field_term(records: pd.DataFrame) -> bool:
    """Return True if `records` have the field positions and replicated lines that the AR1 x AR1 term needs."""
    return _has_field_positions(records) and not records["line"].is_unique


def _build_field_term(records: pd.DataFrame) -> RandomTerm:
    if not _has_field_positions(records):
        raise Unavailable(
            "no_field_positions",
            t"The AR1 × AR1 term needs each plot's position in the field. Name the row and column columns.",
        )
    # A perennial stays in its plot across years. If a plot holds different lines, each year is a separate field.
    plot_index = encode_levels(records, ("environment", "row", "column"))
    has_one_line_per_plot = encode_levels(records, ("environment", "row", "column", "line")).max() == plot_index.max()
    field_index = encode_levels(records, ("environment",) if has_one_line_per_plot else ("environment", "year"))
    return create_field_term(
        FIELD_TERM, field_index, _convert_to_steps(records["row"]), _convert_to_steps(records["column"])
    )


def _convert_to_steps(column: pd.Series) -> FloatArray:
    """Express positions as multiples of their smallest gap, so that distances and row numbers are equivalent."""
    positions = column.to_numpy(dtype=float)
    distinct = np.unique(positions[np.isfinite(positions)])
    return np.rint((positions - distinct[0]) / (np.diff(distinct).min() if len(distinct) > 1 else 1))


def get_weights(records: pd.DataFrame) -> FloatArray | None:
    """Return 1 / `standard_error`² or the column `weight` scaled to a mean of 1, if `records` has either."""
    if "standard_error" in records:
        return records["standard_error"].to_numpy(dtype=float) ** -2
    return (records["weight"] / records["weight"].mean()).to_numpy(dtype=float) if "weight" in records else None


def build_model(records: pd.DataFrame, covariates: pd.DataFrame | None, spatial: bool) -> MixedModel:
    """Build the model of the deviations of `value` from the environments' means. Its first term is "line"."""
    y, environment_index = records["value"].to_numpy(dtype=float), encode_levels(records, ("environment",))
    response = Records(
        encode_levels(records, ("line",)),
        center_by_level(y, environment_index),
        environment_index,
        weights=get_weights(records),
        fixed_design=None if covariates is None or covariates.empty else (covariates - covariates.mean()).to_numpy(),
    )
    level_indices, residual = find_estimable_terms(records), Residual()
    if "standard_error" in records:  # The standard errors leave out whatever else makes a line's records differ.
        is_one_per_environment = encode_levels(records, ("line", "environment")).max() == len(records) - 1
        level_indices["line × environment" if is_one_per_environment else "line × record"] = np.arange(len(records))
        residual = Residual(KnownVariance())
    terms = [RandomTerm(name, level_index=level_index) for name, level_index in level_indices.items()]
    if not spatial:
        return MixedModel(response, terms, residual)
    model = MixedModel(response, [*terms, field_term := _build_field_term(records)], residual)
    if model.count_levels(field_term) > _MAX_GRID_CELLS_PER_RECORD * len(records):
        raise Unavailable(
            "irregular_field_grid",
            t"The rows and columns do not form a grid. Number each field's rows and columns 1, 2, 3, ...",
        )
    return model


def fit_model(model: MixedModel) -> MixedModelFit:
    """Estimate the variances of a model from `build_model`."""
    return fit_reml(model, purpose="reliability", allow_unconverged=True)


@cached
def fit_trial(records: pd.DataFrame, spatial: bool = False, covariates: pd.DataFrame | None = None) -> TrialFit:
    """Fit the column `value` of `records`, which must vary and have no NaN, against the layout columns.

    Environments and the numeric `covariates` are fixed effects, and all other terms are random. `spatial` adds
    the AR1 x AR1 term. A column `standard_error` or `weight` of `records` weights them.
    """
    y = records["value"].to_numpy(dtype=float)
    line_index, line_ids = pd.factorize(records["line"])
    environment_index = encode_levels(records, ("environment",))
    environment_sizes = np.bincount(environment_index)
    columns = ["value", "standard_error", "reliability"]
    lines = pd.DataFrame(np.nan, pd.Index(line_ids, name="line", dtype=object), columns)
    lines["records"] = np.bincount(line_index)
    deviations = center_by_level(y, environment_index)
    is_confounded = len(line_ids) == 1 or np.array_equal(line_index, environment_index)
    if is_confounded or np.abs(deviations).max() <= 1e-12 * np.abs(y).max():
        raise Unavailable(
            "lines_not_comparable",
            t"The lines cannot be compared, because no environment holds two of them with different values. "
            t"Check that the environment column names sites or trials.",
        )
    if len(line_ids) == len(y):
        if spatial:
            raise Unavailable(
                "no_replicated_lines",
                t"The AR1 × AR1 term needs some lines with more than one plot. Add the checks' records.",
            )
        if covariates is not None and not covariates.empty:
            design = center_by_level(covariates.to_numpy(), environment_index)
            deviations -= design @ np.linalg.lstsq(design, deviations)[0]
        elif len(environment_sizes) == 1:
            return TrialFit(RECORD, lines.assign(value=y))
        return TrialFit(CENTERED_RECORD, lines.assign(value=y.mean() + deviations))

    fit = fit_model(build_model(records, covariates, spatial))
    mean = y.mean() + fit.fixed_effects[environment_index].mean()
    if line_variance := fit.variances["line"]:
        pev = fit.compute_pev("line")
        reliability = np.clip(1 - pev / line_variance, 0, 1)
        lines = lines.assign(value=mean + fit.predict_effects("line"), standard_error=pev**0.5, reliability=reliability)
    else:
        line_terms = [name for name in fit.variances if name.startswith("line")]
        adjusted_values = fit.residuals + sum(map(fit.predict_record_effects, line_terms))
        lines = lines.assign(value=mean + np.bincount(line_index, adjusted_values) / lines["records"], reliability=0.0)
    return TrialFit(
        BLUP if line_variance else ADJUSTED_MEAN,
        lines,
        dict(fit.components),
        fit.log_likelihood - np.log(environment_sizes).sum() / 2,  # lme4 omits the term log|X'X| / 2
        fit.converged,
        tuple(fit.components[FIELD_TERM].correlations) if spatial else (np.nan, np.nan),
        pd.Series(fit.predict_record_effects(FIELD_TERM), records.index) if spatial else None,
    )
