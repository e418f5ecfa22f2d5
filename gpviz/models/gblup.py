"""Genomic BLUP, and the BLUP of all lines from any kernel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.core.records import Records
from gpviz.kernels.storage import Kernel, should_use_low_rank
from gpviz.mixed.fit import fit_reml, fit_reml_batch
from gpviz.mixed.model import MixedModel
from gpviz.mixed.precision import compute_reliabilities
from gpviz.mixed.result import MixedModelFit
from gpviz.mixed.two_stage import TwoStageFit, fit_two_stage, fit_two_stage_batch
from gpviz.models.base import Model
from gpviz.models.coverage import get_feature_coverage
from gpviz.models.feature_source import ArrayFeatures, FeatureSource
from gpviz.models.fit import Fit
from gpviz.models.predictors import LinearPredictor
from gpviz.transforms.features import Features

_MAX_BATCHED_LINES = 1500  # for larger training sets, fitting folds in parallel is faster than batching them


def get_reml_diagnostics(reml_fit: MixedModelFit | TwoStageFit) -> dict[str, Any]:
    """Return the entries of `Fit.diagnostics` that every mixed model reports."""
    diagnostics = {"h2": reml_fit.heritability, "boundary": reml_fit.boundary}
    if isinstance(reml_fit, TwoStageFit) and reml_fit.records.group_term is not None:
        return diagnostics | {"group_share": reml_fit.group_share}
    return diagnostics


def predict_all_lines(reml_fit: MixedModelFit | TwoStageFit) -> Fit:
    """Return the BLUP of every line of `reml_fit`."""
    return Fit(reml_fit.predict(), diagnostics=get_reml_diagnostics(reml_fit))


def predict_with_reliability(two_stage_fit: TwoStageFit) -> Fit:
    """Return the GEBV and the genotypic value of every line of `two_stage_fit`, each with its reliability."""
    fit, reliabilities = predict_all_lines(two_stage_fit), compute_reliabilities(two_stage_fit)
    return replace(
        fit,
        reliability=reliabilities.gebv,
        genotypic_value=fit.prediction + two_stage_fit.predict_nonmarker_effects(),
        genotypic_reliability=reliabilities.genotypic_value,
    )


def fit_kernel_blup(kernel: Kernel, records: Records, *, reliability: bool = False, coverage: float = 1.0) -> Fit:
    """Estimate the variances from `records` by REML, and predict every line of `kernel`.

    For reliabilities without known error variances, `coverage` is the share of the genetic variance in `kernel`.
    """
    if reliability:
        return predict_with_reliability(fit_two_stage(kernel, records).split_residual(coverage))
    return next(fit_kernel_blup_batch(kernel, [records]))


def fit_kernel_blup_batch(kernel: Kernel, training_sets: Sequence[Records]) -> Iterator[Fit]:
    """Yield `fit_kernel_blup` for each of `training_sets`, sharing work between them where that is faster."""
    if any(records.has_two_stage_terms for records in training_sets):
        return map(predict_all_lines, fit_two_stage_batch(kernel, training_sets))
    models = [MixedModel.from_kernel(records, kernel) for records in training_sets]
    return map(predict_all_lines, fit_reml_batch(models))


def compute_kernel_coefficients(fit: TwoStageFit) -> FloatArray:
    """Compute one coefficient c for each line, such that `fit.kernel @ c` is the BLUP of the lines' marker part."""
    return fit.genetic_variance * np.bincount(fit.records.line, fit.dual_coefficients, len(fit.kernel))


def compute_blup_effects(features: Features, fit: TwoStageFit, weights: FloatArray) -> FloatArray:
    """Compute the BLUP of the marker effects, if `fit.kernel` is proportional to F diag(`weights`) F'."""
    coefficients = compute_kernel_coefficients(fit)
    effects, trace = np.zeros(features.n_features), 0.0
    for columns, block in features.iter_blocks():
        effects[columns] = weights[columns] * (coefficients @ block)
        trace += weights[columns] @ np.einsum("ij,ij->j", block, block)
    return features.compute_marker_effects(effects * fit.kernel.diagonal().sum() / trace)


@dataclass
class GBLUP(Model):
    """Additive feature effects of equal variance, with the genetic and residual variances estimated by REML."""

    supports_weights = True
    supports_covariates = True
    supports_two_stage_terms = True
    is_linear = True

    def fit_sets(self, features: FeatureSource, sets: Sequence[Records], *, reliability: bool = False) -> Iterator[Fit]:
        kernel = features.get_compact_kernel()
        if reliability:
            coverage = get_feature_coverage(features)
            return (fit_kernel_blup(kernel, records, reliability=True, coverage=coverage) for records in sets)
        return fit_kernel_blup_batch(kernel, sets)

    def fit_predictor(self, X: FloatArray, records: Records, feature_scales: FloatArray | float = 1) -> LinearPredictor:
        """Estimate the effect of each column of `X`, with a prior standard deviation proportional to its scale."""
        feature_means = X.mean(axis=0)
        features = ArrayFeatures((X - feature_means) * feature_scales)
        reml_fit = fit_reml(MixedModel.from_kernel(records, features.get_compact_kernel()))
        effect_variance = reml_fit.variances["genetic"] / features.total_variance
        effects = effect_variance * feature_scales * (reml_fit.dual_coefficients @ features.values)
        intercept = float(reml_fit.fixed_effects[0] - feature_means @ effects)
        return LinearPredictor(effects, intercept, get_reml_diagnostics(reml_fit))

    def fit_effects(self, features: Features, records: Records) -> FloatArray:
        fit = fit_two_stage(features.get_compact_kernel(), records)
        return compute_blup_effects(features, fit, np.ones(features.n_features))

    def fit_kernel(self, linear_kernel: FloatArray, records: Records) -> Fit:
        """Fit one training set, given the lines x lines cross-products of the features."""
        return fit_kernel_blup(linear_kernel, records)

    def compute_gcv(self, linear_kernel: FloatArray, records: Records) -> float:
        """Compute the generalized cross-validation error of `fit_kernel` for the same arguments."""
        return fit_reml(MixedModel.from_kernel(records, linear_kernel), purpose="gcv").gcv

    def get_batch_size(self, n_train: int) -> int:
        return 200 if n_train <= _MAX_BATCHED_LINES else 1

    def estimate_kernel_bytes(self, n_lines: int, n_train: int, n_features: int) -> float:
        return 48 * n_train * (min(n_train, n_features) if should_use_low_rank(n_lines, n_features) else n_train)
