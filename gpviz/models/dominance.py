"""GBLUP with additive and dominance effects, for outbred and clonal panels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.core.records import Records
from gpviz.kernels.dominance import (
    build_dominance_kernel,
    compute_dominance_deviations,
    compute_dominance_kernel,
    compute_square_slopes,
)
from gpviz.mixed.fit import fit_reml
from gpviz.mixed.model import MixedModel, RandomTerm
from gpviz.mixed.result import MixedModelFit
from gpviz.mixed.two_stage import build_working_model
from gpviz.models.base import Model
from gpviz.models.coverage import get_feature_coverage
from gpviz.models.feature_source import ArrayFeatures, FeatureSource
from gpviz.models.fit import Fit
from gpviz.models.gblup import fit_kernel_blup, get_reml_diagnostics
from gpviz.transforms.features import Features


@dataclass(frozen=True, eq=False)
class QuadraticPredictor:
    """The function `x @ linear_effects - x**2 @ dominance_effects + intercept` of the centered features x."""

    feature_means: FloatArray
    linear_effects: FloatArray
    dominance_effects: FloatArray
    intercept: float
    diagnostics: dict[str, Any]

    def predict(self, X: FloatArray) -> FloatArray:
        centered = X - self.feature_means
        return centered @ self.linear_effects - centered**2 @ self.dominance_effects + self.intercept

    def get_fitted_attributes(self) -> dict[str, Any]:
        return {"dominance_effects_": self.dominance_effects, "diagnostics_": self.diagnostics}


def _build_kernels(additive: FloatArray, dominance: FloatArray, heterozygosity: FloatArray) -> dict[str, FloatArray]:
    return {"additive": additive, "dominance": dominance, "heterosis": np.outer(heterozygosity, heterozygosity)}


def _fit_components(kernels: dict[str, FloatArray], records: Records) -> MixedModelFit:
    terms = [RandomTerm(name, kernel) for name, kernel in kernels.items()]
    return fit_reml(MixedModel(records, terms), allow_unconverged=True)


@dataclass
class DominanceGBLUP(Model):
    """BLUP of the sum of additive effects, dominance deviations and a regression on heterozygosity.

    REML estimates the three variances in each training set. The prediction is the total genetic value, which a clone
    keeps. For inbred lines it equals that of GBLUP.
    """

    supports_weights = True
    supports_covariates = True
    supports_two_stage_terms = True

    def fit_sets(self, features: FeatureSource, sets: Sequence[Records], *, reliability: bool = False) -> Iterator[Fit]:
        additive, coverage = features.kernel(), get_feature_coverage(features) if reliability else 1
        if isinstance(features, Features):
            dominance, heterozygosity = compute_dominance_kernel(features.genotypes)
        else:
            dominance, heterozygosity = build_dominance_kernel([features.build_matrix()], len(additive))
        kernels = _build_kernels(additive, dominance, heterozygosity)
        for records in sets:
            kernel, dominance_share = additive, 0.0
            if dominance.any():
                reml_fit = _fit_components(kernels, build_working_model(additive, records).records)
                if (total := sum(reml_fit.components[name].record_variance for name in kernels)) > 0:
                    variances = np.array([reml_fit.variances[name] for name in kernels])
                    parts = map(np.multiply, variances / variances.sum(), kernels.values(), strict=True)
                    kernel = sum(parts, np.zeros(()))
                    dominance_share = 1 - reml_fit.components["additive"].record_variance / total
            fit = fit_kernel_blup(kernel, records, reliability=reliability, coverage=coverage)
            yield fit.add_diagnostics(dominance_share=dominance_share)

    def fit_predictor(self, X: FloatArray, records: Records) -> QuadraticPredictor:
        """Estimate the additive and the dominance effect of each column of `X`."""
        features = ArrayFeatures(X - X.mean(axis=0))
        centered, deviations = features.values, compute_dominance_deviations(X)
        dominance, heterozygosity = build_dominance_kernel([X], len(X))
        reml_fit = _fit_components(_build_kernels(features.kernel(), dominance, heterozygosity), records)
        variances, duals = reml_fit.variances, reml_fit.dual_coefficients
        additive_effects = variances["additive"] / features.total_variance * (duals @ centered)
        effects = variances["dominance"] / (np.square(deviations).sum() / len(X) or 1) * (duals @ deviations)
        heterosis = variances["heterosis"] * (duals @ heterozygosity) / (deviations.sum(axis=1).std() or 1)
        effects += heterosis * deviations.any(axis=0)
        return QuadraticPredictor(
            feature_means=X.mean(axis=0),
            linear_effects=additive_effects + compute_square_slopes(centered) * effects,
            dominance_effects=effects,
            intercept=float(reml_fit.fixed_effects[0] + centered.var(axis=0) @ effects),
            diagnostics=get_reml_diagnostics(reml_fit),
        )

    def estimate_kernel_bytes(self, n_lines: int, n_train: int, n_features: int) -> float:
        return 32 * n_lines**2 + 80 * n_train**2
