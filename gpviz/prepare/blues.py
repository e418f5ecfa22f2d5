"""The BLUEs of the field-trial model: lines are fixed effects, and each environment has its own error variance."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gpviz.core.arrays import BoolArray, FloatArray, IntArray
from gpviz.mixed.model import RESIDUAL, MixedModel, RandomTerm
from gpviz.mixed.solvers.sparse_blue import BlueEquations
from gpviz.mixed.variance_component import VarianceComponent
from gpviz.prepare.cohorts import combine_indices, find_cohorts, find_connected_sets
from gpviz.prepare.covariates import (
    center_by_level,
    compute_level_means,
    find_independent_columns,
    select_estimable_columns,
)
from gpviz.prepare.line_estimates import LineEstimates
from gpviz.prepare.loadings import estimate_loadings
from gpviz.prepare.trial_model import (
    build_model,
    encode_levels,
    find_estimable_terms,
    fit_model,
    fit_trial,
    get_weights,
)
from gpviz.runtime.cache import cached

MIN_DF = 10
"""The degrees of freedom that a variance or a covariate's effect needs to be taken from stage 1."""

type _Components = Mapping[str, VarianceComponent]


@dataclass(frozen=True, eq=False)
class BlueFit:
    """The BLUEs of one trait."""

    estimates: LineEstimates  # by line and cohort
    lines: pd.DataFrame  # blue and blue_standard_error by line ID, over all environments that any line connects
    record_cohorts: IntArray
    error_variances: FloatArray  # of each record; NaN if there is no estimate
    studentized_residuals: FloatArray


@cached
def fit_blues(records: pd.DataFrame, spatial: bool, covariates: pd.DataFrame) -> BlueFit:
    """Estimate the BLUEs of the arguments of `fit_trial`, from whose variance components the estimation starts."""
    components = fit_trial(records, spatial, covariates).components
    line_index, environment_index = encode_levels(records, ("line",)), encode_levels(records, ("environment", "year"))
    level_indices = find_estimable_terms(records)
    cohort_index = find_cohorts(
        environment_index, line_index, level_indices.get("subblock", level_indices.get("block"))
    )
    if not components:
        return _copy_single_records(records, covariates, cohort_index)

    model = build_model(records, covariates, spatial)
    loadings = estimate_loadings(model.records.y, combine_indices(cohort_index, line_index), environment_index)
    trial = _Trial(records, covariates, model, environment_index, loadings)
    weights = np.ones(len(records)) if model.records.weights is None else model.records.weights
    scales = np.ones(environment_index.max() + 1)
    if len(scales) > 1 and "standard_error" not in records:
        scales = trial.estimate_scales(components, cohort_index, scales)
        if len(model.terms) > 1:  # Unequal error variances distort the other components, so those are fitted again.
            response = replace(model.records, weights=weights / scales[environment_index])
            components = dict(fit_model(replace(model, records=response)).components)
            scales = trial.estimate_scales(components, cohort_index, scales)
    scales = scales[environment_index]

    estimates, residuals = trial.estimate_lines(components, cohort_index, scales)
    table = estimates.table
    if len(table) > line_index.max() + 1:  # some lines link cohorts
        table = trial.estimate_lines(components, find_connected_sets(cohort_index, line_index), scales)[0].table
    residual_df = len(records) - line_index.max() - 1 - environment_index.max()
    if residual_df < MIN_DF and "standard_error" not in records:
        line_weights = estimates.table["weight"] / estimates.table["weight"].mean()
        estimates = replace(estimates, table=estimates.table.assign(error_variance=np.nan, weight=line_weights))
    error_variances = components[RESIDUAL].variance * scales / weights
    return BlueFit(estimates, _tabulate_lines(table), cohort_index, error_variances, residuals)


def _tabulate_lines(table: pd.DataFrame) -> pd.DataFrame:
    lines = table.set_index("line")
    return pd.DataFrame({"blue": lines["value"], "blue_standard_error": np.sqrt(lines["error_variance"])})


def _copy_single_records(records: pd.DataFrame, covariates: pd.DataFrame, cohort_index: IntArray) -> BlueFit:
    """Pass on the only record of each line. Stage 2 then fits the environments, blocks and covariates."""
    weights = get_weights(records)
    error_variances = records.get("standard_error", pd.Series(np.nan, records.index)).to_numpy(dtype=float) ** 2
    table = records[["line", "value"]].reset_index(drop=True)
    table = table.assign(
        cohort=cohort_index, error_variance=error_variances, weight=1.0 if weights is None else weights, records=1
    )
    estimates = LineEstimates(table, _build_stage_two_design(covariates, cohort_index), "blue")
    return BlueFit(estimates, _tabulate_lines(table), cohort_index, error_variances, np.full(len(table), np.nan))


def _build_stage_two_design(covariates: pd.DataFrame, cohort_index: IntArray) -> pd.DataFrame:
    """Center the columns of `covariates` that are estimable beside the cohorts, and name each by one string."""
    design = select_estimable_columns(covariates.reset_index(drop=True), cohort_index)
    return (design - design.mean()).set_axis([f"{name} {level}".strip() for name, level in design.columns], axis=1)


@dataclass(frozen=True, eq=False)
class _Trial:
    """Records with replicated lines, and their `model` with random lines. An environment includes its year."""

    records: pd.DataFrame
    covariates: pd.DataFrame
    model: MixedModel
    environment_index: IntArray
    loadings: FloatArray

    def estimate_scales(self, components: _Components, cohort_index: IntArray, start: FloatArray) -> FloatArray:
        """Estimate each environment's error variance as a multiple of the residual variance in `components`."""
        equations, _ = self._build_equations(components, cohort_index)
        return equations.estimate_scales(self.environment_index, start)

    def estimate_lines(
        self, components: _Components, cohort_index: IntArray, scales: FloatArray
    ) -> tuple[LineEstimates, FloatArray]:
        """Estimate the value of each line in each of its cohorts. Return the studentized residuals too."""
        equations, is_fitted = self._build_equations(components, cohort_index)
        blues, cell_index = equations.estimate_levels(scales), combine_indices(cohort_index, self.model.records.line)
        _, first_rows, record_counts = np.unique(cell_index, return_index=True, return_counts=True)
        table = pd.DataFrame(
            {
                "line": self.records["line"].to_numpy()[first_rows],
                "cohort": cohort_index[first_rows],
                "value": blues.values,
                "error_variance": blues.error_variances,
                "weight": 1 / blues.error_variances,
                "records": record_counts,
            }
        )
        deferred = self.covariates.loc[:, ~is_fitted]
        means = pd.DataFrame(compute_level_means(deferred.to_numpy(dtype=float), cell_index), columns=deferred.columns)
        estimates = LineEstimates(table, _build_stage_two_design(means, cohort_index[first_rows]), "blue")
        return estimates, equations.compute_studentized_residuals(scales, self.environment_index)

    def _build_equations(self, components: _Components, cohort_index: IntArray) -> tuple[BlueEquations, BoolArray]:
        """Return the equations, and a mask of the covariate columns in them: those that vary within enough lines."""
        cell_index = combine_indices(cohort_index, self.model.records.line)
        response = replace(
            self.model.records,
            y=self.records["value"].to_numpy(dtype=float),
            environment=combine_indices(cohort_index, self.environment_index),
            fixed_design=None,
        )
        terms = [
            term
            for term in self.model.terms[1:]
            if components[term.name].variance and self._is_error_term(term, cohort_index)
        ]
        model = replace(self.model, records=response, terms=[RandomTerm("line", level_index=cell_index), *terms])
        loadings = self.loadings / compute_level_means(self.loadings[:, None], cohort_index)[cohort_index, 0]
        equations = BlueEquations(model, components, cohort_index, loadings)

        columns = self.covariates.to_numpy(dtype=float)
        deviations = compute_level_means(np.abs(center_by_level(columns, cell_index)), cell_index)
        varying_counts = (deviations > 1e-9 * np.ptp(columns, axis=0)).sum(axis=0)
        is_fitted = varying_counts >= min(MIN_DF, len(deviations) / 2)
        if is_fitted.any():
            candidates = columns[:, is_fitted]
            is_fitted[is_fitted.copy()] = find_independent_columns(candidates, equations.compute_residuals(candidates))
        if is_fitted.any():
            model = replace(model, records=replace(response, fixed_design=columns[:, is_fitted]))
            equations = BlueEquations(model, components, cohort_index, loadings)
        return equations, is_fitted

    def _is_error_term(self, term: RandomTerm, cohort_index: IntArray) -> bool:
        """Return False for years, which are fixed here, and for an interaction that few lines separate from "line".

        Such an interaction could take any share of the genetic variance, which stage 2 would then treat as error.
        Only replication within a cohort counts: between cohorts, the interaction absorbs their genetic difference.
        """
        if not term.name.startswith("line"):
            return term.name != "year"
        line_count = combine_indices(cohort_index, self.model.records.line).max() + 1
        df = self.model.count_levels(term) - line_count - (self.environment_index.max() - cohort_index.max())
        return bool(df >= min(MIN_DF, line_count / 2))
