"""Scoring one fit's predictions against the test records."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.dataset import Dataset
from gpviz.core.records import Records
from gpviz.models.base import Fit
from gpviz.runtime.cache import make_cache_key
from gpviz.validation.ability import (
    compute_ability,
    compute_auc,
    compute_group_abilities,
    compute_group_means,
    compute_within_group_ability,
    get_undefined_reason,
)
from gpviz.validation.splitters import MIN_TEST_LINES


@dataclass(frozen=True, eq=False)
class Score:
    """The predictions of one fit for its test records, and their correlations. NaN means undefined."""

    fit: Fit  # `prediction` has one value for each of `test_rows`
    test_rows: IntArray
    scorer_key: str | None  # the `Scorer.cache_key` under which the correlations were computed
    ability: float
    within_groups: float
    baseline: float  # the ability of the groups' training means alone
    accuracy: float  # the correlation with the true genetic values
    auc: float  # for a 0/1 trait
    group_abilities: FloatArray
    undefined_reason: str | None


@dataclass(frozen=True, eq=False)
class Scorer:
    """The records of one trait, with the groups and true values that predictions are scored against.

    `group_codes`, `true_values` and `class_counts` have one entry for each row of the features, which `records.line`
    indexes. Training rows index `training_records` if that is given, and otherwise `records`.
    """

    records: Records
    group_codes: IntArray
    true_values: FloatArray | None = None
    class_counts: FloatArray | None = None  # for a 0/1 trait, the numbers of records with each value
    training_records: Records | None = None

    @cached_property
    def cache_key(self) -> str | None:
        """The fingerprint of everything besides the predictions that a score depends on."""
        return make_cache_key(
            self.records, self.group_codes, self.true_values, self.class_counts, self.training_records
        )

    @cached_property
    def observed_values(self) -> FloatArray:
        """`records.y` for display, with the least-squares effects of environments and covariates subtracted."""
        records = self.records
        if records.environment is None and records.fixed_design is None:
            return records.y
        design = records.build_design_matrix()
        coefficients = np.linalg.lstsq(design, records.y)[0]
        return records.y - design @ coefficients + coefficients[0]

    def select_training_set(self, train_rows: IntArray, seed: int = 0) -> Records:
        """Return the records at `train_rows`, with the `seed` of their fit."""
        source = self.records if self.training_records is None else self.training_records
        return replace(source.select_rows(train_rows), seed=seed)

    def select_test_predictions(self, fit: Fit, test_rows: IntArray) -> Fit:
        """Return `fit` with one prediction for each of `test_rows`, in place of one for each line."""
        lines = self.records.line[test_rows]
        error_covariance = None if fit.error_covariance is None else fit.error_covariance[lines]
        return replace(fit, prediction=fit.prediction[lines], cell_values=None, error_covariance=error_covariance)

    def _adjust_columns(self, test_set: Records, *columns: FloatArray) -> list[FloatArray]:
        return _remove_fixed_effects(test_set, *columns)

    def _compute_accuracy(self, test_set: Records, predicted: FloatArray) -> float:
        return np.nan if self.true_values is None else compute_ability(self.true_values[test_set.line], predicted)

    def _predict_group_means(self, train_rows: IntArray, test_set: Records) -> FloatArray:
        """Predict `test_set` by the groups' training means, in its own environments if they have training records."""
        training_set = self.select_training_set(train_rows)
        if training_set.targets is not None and training_set.environment is not None:
            is_target = np.isin(training_set.environment, training_set.targets)
            training_set = training_set.select_rows(is_target) if is_target.any() else training_set
        if self.training_records is None and test_set.environment is not None:
            is_tested = np.isin(self.records.environment[train_rows], test_set.environment)  # type: ignore[index]
            training_set = training_set.select_rows(is_tested) if is_tested.any() else training_set
        [y], n_groups = _remove_fixed_effects(training_set, training_set.y), int(self.group_codes.max()) + 1
        return compute_group_means(y, self.group_codes[training_set.line], n_groups)[self.group_codes[test_set.line]]

    def score_fit(self, fit: Fit, train_rows: IntArray, test_rows: IntArray) -> Score:
        """Score `fit`, whose `prediction` has one value for each of `test_rows`.

        The abilities are partial correlations, given the environments and covariates of the test records. They
        exclude `fit.error_covariance`, so that plot error shared with a secondary trait does not count as ability.
        """
        test_set = self.records.select_rows(test_rows)
        test_lines, test_groups = test_set.line, self.group_codes[test_set.line]
        observed, predicted, group_means = self._adjust_columns(
            test_set, test_set.y, fit.prediction, self._predict_group_means(train_rows, test_set)
        )
        if fit.error_covariance is not None and (variance := predicted.var()) > 0:
            observed = _reduce_covariance(observed, predicted, float(fit.error_covariance.mean()) / variance)
        ability = compute_ability(observed, predicted)
        undefined_reason = None
        if np.isnan(ability):
            undefined_reason = fit.undefined_reason or get_undefined_reason(observed, predicted)
        class_counts = self.class_counts
        return Score(
            fit=fit,
            test_rows=test_rows.astype(np.int32),
            scorer_key=self.cache_key,
            ability=ability,
            within_groups=compute_within_group_ability(observed, predicted, test_groups),
            baseline=compute_ability(observed, group_means),
            accuracy=self._compute_accuracy(test_set, fit.prediction),
            auc=np.nan if class_counts is None else compute_auc(fit.prediction, class_counts[test_lines]),
            group_abilities=compute_group_abilities(observed, predicted, test_groups, int(self.group_codes.max()) + 1),
            undefined_reason=undefined_reason,
        )


def _reduce_covariance(observed: FloatArray, predicted: FloatArray, slope: float) -> FloatArray:
    """Return values with the variance of `observed`, whose regression on `predicted` is lower by `slope`."""
    centered, deviations = predicted - predicted.mean(), observed - observed.mean()
    observed_slope = centered @ deviations / (centered @ centered)
    fitted, residuals = (observed_slope - slope) * centered, deviations - observed_slope * centered
    return fitted + residuals * np.sqrt(max(observed.var() - fitted.var(), 0) / (residuals.var() or 1))


def _remove_fixed_effects(records: Records, *columns: FloatArray) -> list[FloatArray]:
    """Return each of `columns` as its mean plus its residuals on the fixed effects of `records`.

    The residuals are 0 if they have too few degrees of freedom for a correlation.
    """
    design = records.build_design_matrix()
    if design.shape[1] == 1:
        return list(columns)
    if len(records) - np.linalg.matrix_rank(design) < MIN_TEST_LINES - 1:
        return [np.full(len(records), column.mean()) for column in columns]
    inverse = np.linalg.pinv(design)
    return [column - design @ (inverse @ column) + column.mean() for column in columns]


def get_true_values(data: Dataset, trait: str, environment: str | None, line_ids: pd.Index) -> FloatArray | None:
    """Return the simulated genetic values of `line_ids` in `environment`, or None if they are unknown."""
    if data.truth is None or trait not in data.truth.values:
        return None
    return data.truth.get_values(trait, environment).reindex(line_ids).to_numpy()


def count_classes(data: Dataset, trait: str, environment: str | None, line_ids: pd.Index) -> FloatArray | None:
    """Count the records of each of `line_ids` with the values 0 and 1, or return None if `trait` has other values."""
    assert data.phenotypes is not None
    layout, values = data.phenotypes.layout, data.phenotypes.values[trait]
    if not values.dropna().isin([0, 1]).all():
        return None
    if environment is not None:
        values = values.where(layout["environment"] == environment)
    counts = pd.concat([values == 0, values == 1], axis=1).groupby(layout["line"]).sum()
    return counts.reindex(line_ids, fill_value=0).to_numpy(dtype=float)
