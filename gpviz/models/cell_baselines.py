"""The two ways in which a model of one trait and environment can predict line x environment cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.records import Records
from gpviz.mixed.design import project_out
from gpviz.models.base import Model, fit_training_sets
from gpviz.models.feature_source import FeatureSource
from gpviz.models.fit import Fit
from gpviz.transforms.features import Features

_BACKFITTING_ITERATIONS = 30


@dataclass
class CellBaseline(Model):
    """A model that gives `Fit.cell_values` by fitting `model` to derived training sets."""

    model: Model

    supports_weights = True
    supports_covariates = True
    supports_two_stage_terms = True

    def warm_cache(self, features: FeatureSource) -> None:
        self.model.warm_cache(features)

    def estimate_kernel_bytes(self, n_lines: int, n_train: int, n_features: int) -> float:
        value_bytes = self.model.bytes_per_value * n_lines * n_features
        return value_bytes + self.model.estimate_kernel_bytes(n_lines, n_train, n_features)


@dataclass
class SeparateEnvironments(CellBaseline):
    """`model` in each environment alone. An environment that it cannot predict gets its mean."""

    def fit_sets(self, features: Features, sets: Sequence[Records], *, reliability: bool = False) -> Iterator[Fit]:
        for records in sets:
            assert records.environment is not None
            codes, cell_values = np.unique(records.environment), _create_cell_values(features, records.environment)
            for code in codes:
                subset = _select_environment(records, code)
                fit = next(fit_training_sets(self.model, features, [subset]))
                cell_values[:, code] = subset.y.mean() if fit.undefined_reason else fit.prediction
            yield Fit(cell_values[:, codes].mean(axis=1), cell_values=cell_values)


@dataclass
class MainEffect(CellBaseline):
    """`model` on the line means over all environments, so that lines rank equally in all of them."""

    def fit_sets(self, features: Features, sets: Sequence[Records], *, reliability: bool = False) -> Iterator[Fit]:
        for records in sets:
            assert records.environment is not None
            lines, line_index, counts = np.unique(records.line, return_inverse=True, return_counts=True)
            y, environment_index = _remove_covariates(records), records.index_environments()
            line_effects = np.zeros(len(lines))
            # Line effects are shrunk, and means weighted, as if their variance were equal to the error variance.
            for _ in range(_BACKFITTING_ITERATIONS):
                intercepts = np.bincount(environment_index, y - line_effects[line_index]) / np.bincount(
                    environment_index
                )
                totals = np.bincount(line_index, y - intercepts[environment_index])
                line_effects = totals / (counts + 1)
            weights = counts / (counts + 1) if np.ptp(counts) and self.model.accepts_weights() else None
            means = Records(lines, totals / counts, seed=records.seed, weights=weights, group_term=records.group_term)
            fit = next(fit_training_sets(self.model, features, [means]))
            cell_values = _create_cell_values(features, records.environment)
            cell_values[:, np.unique(records.environment)] = fit.prediction[:, None] + intercepts
            yield replace(fit, prediction=fit.prediction + intercepts.mean(), cell_values=cell_values)


def _create_cell_values(features: Features, environment: IntArray) -> FloatArray:
    return np.full((features.genotypes.n_lines, environment.max() + 1), np.nan)


def _select_environment(records: Records, code: int) -> Records:
    """Return the records of environment `code`, without the covariates of other environments."""
    subset = records.select_rows(np.flatnonzero(records.environment == code))
    if (design := subset.fixed_design) is not None:
        design = design[:, design.any(axis=0)] if design.any() else None
    subset = replace(subset, environment=None, fixed_design=design, targets=None)
    return subset if subset.error_variances is None else subset.with_error_variances(subset.error_variances)


def _remove_covariates(records: Records) -> FloatArray:
    """Return `y` minus the least-squares effects of the covariates, each of which is centered in its environment."""
    if records.fixed_design is None:
        return records.y
    design = records.build_design_matrix()
    intercepts = design[:, : -records.fixed_design.shape[1]]
    covariates = project_out(intercepts / np.linalg.norm(intercepts, axis=0), records.fixed_design)
    return records.y - covariates @ np.linalg.lstsq(covariates, records.y)[0]
