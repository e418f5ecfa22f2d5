"""Multi-trait and multi-environment GBLUP."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.core.records import Records
from gpviz.errors import validate_integer
from gpviz.mixed.fit import MAX_EXACT_RECORDS
from gpviz.mixed.multivariate import MultivariateFit, fit_multivariate
from gpviz.mixed.multivariate_precision import MAX_DENSE_RECORDS, compute_blup_moments
from gpviz.models.base import Model
from gpviz.models.feature_source import FeatureSource
from gpviz.models.fit import Fit
from gpviz.models.gblup import GBLUP
from gpviz.models.predictors import LinearPredictor

MULTI_TRAIT_MODEL = "mt-gblup"


@dataclass
class MultiTraitGBLUP(Model):
    """GBLUP with a factor-analytic genetic covariance between environments or traits.

    `rank` is the number of genetic factors, or None to select it by AIC in each training set. For records without
    `targets`, or with one stratum, the model is GBLUP.
    """

    rank: int | None = None

    supports_weights = True
    supports_covariates = True
    supports_two_stage_terms = True

    def get_rank(self, records: Records) -> int | None:
        """Return the validated `rank`, limited to that of an unstructured covariance of the strata of `records`."""
        if self.rank is None:
            return None
        validate_integer("rank", self.rank, 0)
        return min(self.rank, int(records.index_environments().max()))

    def fit_sets(self, features: FeatureSource, sets: Sequence[Records], *, reliability: bool = False) -> Iterator[Fit]:
        for records in sets:
            if records.targets is None or records.environment is None or not records.environment.any():
                yield from GBLUP().fit_sets(features, [records], reliability=reliability)
            elif not np.isin(records.targets, records.environment).any():
                yield Fit.create_undefined(len(features.get_compact_kernel()), "no records in the target environments")
            else:
                yield self._fit_cells(features, records)

    def fit_predictor(self, X: FloatArray, records: Records) -> LinearPredictor:
        """Fit GBLUP, since the scikit-learn interface has one trait in one environment."""
        return GBLUP().fit_predictor(X, records)

    def _fit_cells(self, features: FeatureSource, records: Records) -> Fit:
        kernel = features.get_compact_kernel()
        fit = fit_multivariate(kernel, records, self.get_rank(records))
        weights, values = fit.build_target_weights(records.targets), fit.intercepts + fit.breeding_values
        cell_values = np.full((len(kernel), fit.strata.max() + 1), np.nan)
        cell_values[:, fit.strata] = values + fit.nonmarker_effects
        diagnostics = get_solver_diagnostics(fit) | {"h2": float(fit.compute_heritabilities(kernel) @ weights)}
        result = Fit(values @ weights, diagnostics=diagnostics, cell_values=cell_values)
        if not records.has_several_traits:
            return result
        moments = compute_blup_moments(fit, kernel, weights[:, None])
        return replace(result, error_covariance=moments.cross_covariance[:, 0])

    def estimate_kernel_bytes(self, n_lines: int, n_train: int, n_features: int) -> float:
        return 16 * n_train**2 + 48 * min(10 * n_train, max(MAX_EXACT_RECORDS, MAX_DENSE_RECORDS)) ** 2


def get_solver_diagnostics(fit: MultivariateFit) -> dict[str, Any]:
    """Return the entries of `Fit.diagnostics` that describe how `fit` was estimated."""
    return {"rank": fit.loadings.shape[1], "solver": fit.solver, "solver_converged": fit.converged}
