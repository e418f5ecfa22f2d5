"""The fit behind `predict`: GEBVs and genotypic values of one trait, for lines with and without genotypes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray
from gpviz.core.records import Records
from gpviz.mixed.precision import compute_heritability_interval
from gpviz.mixed.two_stage import TwoStageFit, fit_two_stage
from gpviz.models.base import Fit, Model, fit_training_sets
from gpviz.models.coverage import get_feature_coverage
from gpviz.models.gblup import GBLUP, predict_with_reliability
from gpviz.prepare.line_estimates import LineEstimates
from gpviz.runtime.cache import cached
from gpviz.transforms.features import Features

_HERITABILITY_KEYS = ("h2", "h2_lower", "h2_upper")


@dataclass(frozen=True, eq=False)
class ReferenceFit:
    """The results of stage-2 GBLUP that `predict` uses with every model.

    Attributes
    ----------
    fit : Fit
        The predictions and diagnostics of GBLUP.
    record_shares : ndarray
        For each line, the weight of its own records in its genotypic value.
    intercepts : dict of int to float
        The intercept of each cohort, in ascending order of the codes.
    covariate_effects : ndarray
        The effect of each column of `Records.fixed_design`.
    mean_intercept : float
        The mean of `intercepts` over the records, which is the level that `predict` reports.
    genetic_variance : float
        The variance of the genotypic values among the records.
    unit_error_variance : float
        The error variance of a record of weight 1, for records without known error variances.
    """

    fit: Fit
    record_shares: FloatArray
    intercepts: dict[int, float]
    covariate_effects: FloatArray
    mean_intercept: float
    genetic_variance: float
    unit_error_variance: float

    @property
    def level_shift(self) -> float:
        """The constant that moves a prediction from the first cohort's level to `mean_intercept`."""
        return self.mean_intercept - next(iter(self.intercepts.values()))


@cached
def fit_reference(features: Features, records: Records) -> ReferenceFit:
    """Fit stage-2 GBLUP to the usable `records`, with reliabilities and the interval of the heritability."""
    two_stage_fit = fit_two_stage(features.get_compact_kernel(), records)
    two_stage_fit = two_stage_fit.split_residual(get_feature_coverage(features))
    cohorts = [0] if records.environment is None else np.unique(records.environment).tolist()
    intercepts, covariate_effects = np.split(two_stage_fit.fixed_effects, [len(cohorts)])
    return ReferenceFit(
        fit=predict_with_reliability(two_stage_fit).add_diagnostics(**_describe_heritability(two_stage_fit)),
        record_shares=two_stage_fit.compute_record_shares(),
        intercepts=dict(zip(cohorts, intercepts.tolist(), strict=True)),
        covariate_effects=covariate_effects,
        mean_intercept=float(intercepts[records.index_environments()].mean()),
        genetic_variance=two_stage_fit.breeding_value_variance + two_stage_fit.nonmarker_variance,
        unit_error_variance=two_stage_fit.unit_error_variance,
    )


def _describe_heritability(two_stage_fit: TwoStageFit) -> dict[str, Any]:
    lower, upper = compute_heritability_interval(two_stage_fit)
    return {"h2": two_stage_fit.heritability, "h2_lower": lower, "h2_upper": upper}


@cached
def fit_lines(model: Model, features: Features, records: Records) -> Fit:
    """Fit `model` to `records`. Unless the fit is undefined, it has genotypic values and the genomic heritability.

    If the model has no non-marker term, a tested line's genotypic value is a weighted mean of the model's prediction
    and the line's adjusted records, with the weights of GBLUP.
    """
    if type(model) is GBLUP and features.n_features and not records.unusable_reason:
        fit = fit_reference(features, records).fit
    else:
        fit = next(fit_training_sets(model, features, [records], reliability=model.supports_reliability))
    if fit.undefined_reason:
        return fit
    reference = fit_reference(features, records)
    genotypic_value = fit.genotypic_value
    if genotypic_value is None or not model.supports_two_stage_terms:
        assert reference.fit.genotypic_value is not None
        difference = fit.prediction - reference.fit.prediction
        genotypic_value = reference.fit.genotypic_value + (1 - reference.record_shares) * difference
    shift, heritability = reference.level_shift, {key: reference.fit.diagnostics[key] for key in _HERITABILITY_KEYS}
    fit = replace(fit, prediction=fit.prediction + shift, genotypic_value=genotypic_value + shift)
    return fit.add_diagnostics(**heritability)


def estimate_ungenotyped_lines(estimates: LineEstimates, line_ids: pd.Index, reference: ReferenceFit) -> pd.DataFrame:
    """Return `line`, `observed`, `genotypic_value` and `genotypic_reliability` for the `line_ids` with records.

    The lines are unrelated to all others, so each value is the BLUP from the line's own records at the variances
    and fixed effects of `reference`. A cohort without genotyped lines is compared with its own mean.
    """
    is_selected = estimates.table["line"].isin(line_ids).to_numpy()
    table = estimates.table[is_selected]
    values = table["value"] - estimates.covariates.to_numpy(dtype=float)[is_selected] @ reference.covariate_effects
    cohort_means = values.groupby(table["cohort"]).transform("mean")
    genotyped_cohorts = estimates.table["cohort"][~is_selected].unique()
    intercepts = reference.intercepts
    if len(intercepts) == 1:
        intercepts = dict.fromkeys(genotyped_cohorts.tolist(), reference.mean_intercept)
    deviations = values - table["cohort"].map(intercepts).fillna(cohort_means)
    precisions = 1 / table["error_variance"].fillna(reference.unit_error_variance / table["weight"])
    totals = pd.DataFrame({"precision": precisions, "deviation": precisions * deviations}).groupby(table["line"]).sum()
    mean_deviations = totals["deviation"] / totals["precision"]
    reliability = reference.genetic_variance / (reference.genetic_variance + 1 / totals["precision"])
    columns = {
        "observed": reference.mean_intercept + mean_deviations,
        "genotypic_value": reference.mean_intercept + reliability * mean_deviations,
        "genotypic_reliability": reliability,
    }
    return pd.DataFrame(columns).reset_index()
