"""The fit behind `predict` with MT-GBLUP: values of several traits or environments from one multivariate model."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray
from gpviz.core.dataset import Dataset
from gpviz.core.records import Records
from gpviz.errors import Unavailable
from gpviz.messages import Message
from gpviz.mixed.multivariate import MultivariateFit
from gpviz.mixed.multivariate_precision import BlupMoments, compute_blup_moments
from gpviz.mixed.result import classify_boundary
from gpviz.models.coverage import get_feature_coverage
from gpviz.models.fit import Fit
from gpviz.models.multi_environment import EnvironmentFit, fit_cells, fit_environments
from gpviz.models.multi_trait import MultiTraitGBLUP, get_solver_diagnostics
from gpviz.prepare.cells import CellRecords, build_cell_records
from gpviz.runtime.cache import cached
from gpviz.selection.targets import EnvironmentRequest, Target
from gpviz.transforms.features import Features

_MIN_AGREEING_CORRELATION = 0.5
_MAX_UPPER_LIMIT = 0.8  # of a reported correlation's approximate 95% interval
_RELATIVE_WEIGHT = 0.1  # the information in a line that is linked only by relatives, compared with a shared line
_MAX_DESCRIBED_PAIRS = 3


class TargetFit(NamedTuple):
    """The predictions for one `Target`, each line's value from its records there, and the trait's records."""

    fit: Fit
    observed: FloatArray
    records: Records


def fit_trait_group(
    data: Dataset,
    traits: Sequence[str],
    secondary_traits: Sequence[str],
    request: EnvironmentRequest,
    model: MultiTraitGBLUP,
    features: Features,
) -> dict[Target, TargetFit]:
    """Fit `traits` and `secondary_traits` together, and predict the former. The result is empty for one stratum.

    Several traits are split by environment only if `request` needs that.
    """
    all_traits = [*traits, *secondary_traits]
    cells = build_cell_records(data, all_traits, by_environment=len(all_traits) == 1 or not request.is_overall)
    if len(cells.strata) < 2:
        return {}
    targets = [
        target
        for trait in traits
        for target in request.list_targets(trait, [name for other, name in cells.strata if other == trait and name])
    ]
    return dict(zip(targets, _fit_targets(model, features, cells, targets), strict=True))


def _fit_targets(
    model: MultiTraitGBLUP, features: Features, cells: CellRecords, targets: Sequence[Target]
) -> Iterator[TargetFit]:
    """Fit one model to `cells`, and yield the predictions for each of `targets`."""
    records = cells.select_targets(targets[0].trait)
    fit, kernel = fit_cells(features, records, model.get_rank(records)), features.get_compact_kernel()
    stratum, traits = records.index_environments(), np.array([stratum.trait for stratum in cells.strata])
    weights = np.column_stack(
        [fit.build_target_weights(cells.select_targets(trait, names).targets) for trait, names in targets]
    )
    predictions = (fit.intercepts + fit.breeding_values) @ weights
    nonmarker_effects = (_shrink_own_residuals(fit) if records.has_several_traits else fit.nonmarker_effects) @ weights
    reliabilities, genotypic_reliabilities = _compute_reliabilities(features, fit, weights)
    heritabilities = fit.compute_heritabilities(kernel) @ weights
    deviations = pd.Series(records.y - fit.intercepts[stratum], records.line)
    for index, target in enumerate(targets):
        line_means = deviations[weights[stratum, index] > 0].groupby(level=0).mean().reindex(range(len(kernel)))
        diagnostics = {"h2": heritabilities[index], "h2_lower": np.nan, "h2_upper": np.nan}
        yield TargetFit(
            Fit(
                predictions[:, index],
                reliabilities[:, index],
                diagnostics | {"boundary": classify_boundary(heritabilities[index])} | get_solver_diagnostics(fit),
                genotypic_value=predictions[:, index] + nonmarker_effects[:, index],
                genotypic_reliability=genotypic_reliabilities[:, index],
            ),
            line_means.to_numpy() + fit.intercepts @ weights[:, index],
            records.select_rows((traits == target.trait)[stratum]),
        )


def _shrink_own_residuals(fit: MultivariateFit) -> FloatArray:
    """Predict each cell's non-marker part from its own record only, since other traits may share its plot error."""
    records, stratum = fit.records, fit.records.index_environments()
    effects = np.zeros_like(fit.breeding_values)
    if records.error_variances is not None:
        variances = fit.nonmarker_covariance.diagonal()[stratum]
        effects[records.line, stratum] = variances / (variances + records.error_variances) * fit.nonmarker_residuals
    return effects


@cached
def _compute_moments(features: Features, fit: MultivariateFit, weights: FloatArray) -> BlupMoments:
    return compute_blup_moments(fit, features.get_compact_kernel(), weights)


def _compute_reliabilities(features: Features, fit: MultivariateFit, weights: FloatArray) -> FloatArray:
    """Compute the reliabilities of the GEBVs and of the genotypic values, 2 x lines x targets, for u + r.

    R may lack the specific part of r, so the variance of r is at least what the marker coverage implies. With
    several traits, the covariances in R are not counted as genetic, and the GEBV's reliability serves for both.
    """
    prior, gebv, cross, nonmarker = _compute_moments(features, fit, weights)
    records, nonmarker_variances = fit.records, np.sum(weights * (fit.nonmarker_covariance @ weights), axis=0)
    if records.has_several_traits:
        cross = nonmarker = np.zeros_like(gebv)
        if records.error_variances is None:
            nonmarker_variances = np.zeros_like(nonmarker_variances)
    missed_variances = prior.mean(axis=0) * (1 / max(get_feature_coverage(features), 1e-3) - 1)
    nonmarker_variances = np.maximum(nonmarker_variances, missed_variances)
    explained = (
        np.divide((gebv + cross) ** 2, gebv, out=np.zeros_like(gebv), where=gebv > 0),
        gebv + 2 * cross + nonmarker,
    )
    return (np.array(explained) / np.maximum(prior + nonmarker_variances, np.finfo(float).tiny)).clip(0, 1)


def _estimate_correlation_errors(fit: EnvironmentFit) -> FloatArray:
    """Roughly estimate the standard errors of the genetic correlations, from the shared lines and heritabilities."""
    records, heritabilities = fit.fit.records, fit.environments["h2"].to_numpy()
    incidence = np.zeros(fit.values.shape)
    incidence[records.line, records.index_environments()] = 1
    shared_counts = incidence.T @ incidence
    other_counts = np.minimum.outer(shared_counts.diagonal(), shared_counts.diagonal()) - shared_counts
    information = (shared_counts + _RELATIVE_WEIGHT * other_counts) * np.outer(heritabilities, heritabilities)
    return np.maximum(information, 1e-6) ** -0.5


def describe_disagreement(data: Dataset, trait: str) -> Message | None:
    """Return a message with the lowest genetic correlations if environments rank the lines differently for `trait`."""
    if len(data.environments(trait)) < 2:
        return None
    try:
        fit = fit_environments(data, trait)
    except Unavailable:  # fewer than two environments have usable records
        return None
    names, (rows, columns) = fit.environments.index, np.triu_indices(len(fit.environments), 1)
    values, errors = fit.correlations.to_numpy()[rows, columns], _estimate_correlation_errors(fit)[rows, columns]
    is_disagreeing = (values < _MIN_AGREEING_CORRELATION) & (values + 2 * errors < _MAX_UPPER_LIMIT)
    if not (lowest := [index for index in values.argsort() if is_disagreeing[index]][:_MAX_DESCRIBED_PAIRS]):
        return None
    correlations: Mapping[tuple[str, str], float] = {
        (names[rows[index]], names[columns[index]]): float(values[index]) for index in lowest
    }
    pairs = [f"{value:.2f} between {first} and {second}" for (first, second), value in correlations.items()]
    mean_correlation = float(np.nanmean(values))
    template = (
        t"The environments disagree on '{trait}': the genetic correlation is {pairs:join , }, "
        t"and {mean_correlation:.2f} on average. A value over all environments may mislead, so choose the target "
        t"environments, or predict by environment."
    )
    return Message("environments_disagree", template, correlations=correlations)
