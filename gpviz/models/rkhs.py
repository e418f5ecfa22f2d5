"""Reproducing kernel Hilbert space (RKHS) regression with a Gaussian kernel, tuned within each training set."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.core.records import Records
from gpviz.errors import InputError, resolve_name
from gpviz.kernels.gaussian import (
    build_gaussian_kernel,
    center_kernel,
    compute_scaled_distances,
    compute_squared_distances,
)
from gpviz.kernels.storage import subset_dense_kernel
from gpviz.mixed.fit import Purpose, fit_reml
from gpviz.mixed.model import MixedModel
from gpviz.mixed.optimization import maximize_on_grid
from gpviz.mixed.result import MixedModelFit
from gpviz.mixed.two_stage import build_working_model, compute_working_likelihood
from gpviz.models.base import Model
from gpviz.models.coverage import get_feature_coverage
from gpviz.models.feature_source import FeatureSource
from gpviz.models.fit import Fit
from gpviz.models.gblup import fit_kernel_blup, get_reml_diagnostics

TUNINGS = ("reml", "gcv")
GCV_BANDWIDTHS = tuple(step / 40 for step in range(1, 40))

_GRID_NODES = range(-7, 8)  # bandwidths of 2^(node / 2), from 0.09 to 11, where the kernel is nearly linear
_START_NODES = (-4, -1, 2)


@dataclass(frozen=True, eq=False)
class GaussianKernelPredictor:
    """The function `k(X, training lines) @ dual_coefficients + intercept`, for a Gaussian kernel k."""

    feature_means: FloatArray
    feature_scales: FloatArray | float  # chosen so that the largest distance between training lines is 1
    training_features: FloatArray  # centered and scaled
    bandwidth: float
    dual_coefficients: FloatArray
    intercept: float
    diagnostics: dict[str, Any]

    def predict(self, X: FloatArray) -> FloatArray:
        features = (X - self.feature_means) * self.feature_scales
        squared_norms = (np.einsum("ij,ij->i", matrix, matrix) for matrix in (features, self.training_features))
        squared_distances = compute_squared_distances(features @ self.training_features.T, *squared_norms)
        return build_gaussian_kernel(squared_distances, self.bandwidth) @ self.dual_coefficients + self.intercept

    def get_fitted_attributes(self) -> dict[str, Any]:
        return {"dual_coef_": self.dual_coefficients, "intercept_": self.intercept, "diagnostics_": self.diagnostics}


@dataclass
class RKHS(Model):
    """BLUP with the kernel exp(-(d / bandwidth)²), where d is the distance between lines divided by its maximum.

    Unless `bandwidth` is given, `tuning` selects it: "reml" by restricted likelihood, or "gcv" by generalized
    cross-validation over `GCV_BANDWIDTHS`.
    """

    tuning: str = "reml"
    bandwidth: float | None = None

    supports_weights = True
    supports_covariates = True
    supports_two_stage_terms = True

    def fit_sets(self, features: FeatureSource, sets: Sequence[Records], *, reliability: bool = False) -> Iterator[Fit]:
        linear_kernel, coverage = features.kernel(), get_feature_coverage(features) if reliability else 1
        return (self.fit_kernel(linear_kernel, records, reliability=reliability, coverage=coverage) for records in sets)

    def fit_predictor(
        self, X: FloatArray, records: Records, feature_scales: FloatArray | float = 1
    ) -> GaussianKernelPredictor:
        """Tune and solve the model, with distances between the rows of `X * feature_scales`."""
        feature_means = X.mean(axis=0)
        features = (X - feature_means) * feature_scales
        squared_distances, distance_scale = compute_scaled_distances(features @ features.T)
        bandwidth = self._select_bandwidth(squared_distances, records)
        reml_fit = _fit_gaussian_kernel(squared_distances, records, bandwidth, "prediction")
        return GaussianKernelPredictor(
            feature_means=feature_means,
            feature_scales=feature_scales * distance_scale**0.5,
            training_features=features * distance_scale**0.5,
            bandwidth=bandwidth,
            dual_coefficients=reml_fit.variances["genetic"] * reml_fit.dual_coefficients,
            intercept=float(reml_fit.fixed_effects[0]),
            diagnostics=get_reml_diagnostics(reml_fit) | {"bandwidth": bandwidth},
        )

    def fit_kernel(
        self, linear_kernel: FloatArray, records: Records, *, reliability: bool = False, coverage: float = 1.0
    ) -> Fit:
        """Fit one training set, given the lines x lines cross-products of the features."""
        squared_distances, _ = compute_scaled_distances(linear_kernel)
        bandwidth = self._select_bandwidth(squared_distances, build_working_model(linear_kernel, records).records)
        kernel = build_gaussian_kernel(squared_distances, bandwidth)
        del squared_distances
        center_kernel(kernel)  # changes no prediction, but makes reliability refer to deviations from the panel mean
        fit = fit_kernel_blup(kernel, records, reliability=reliability, coverage=coverage)
        return fit.add_diagnostics(bandwidth=bandwidth)

    def compute_gcv(self, linear_kernel: FloatArray, records: Records) -> float:
        """Compute the generalized cross-validation error of `fit_kernel` for the same arguments."""
        squared_distances, records = _subset_training_lines(compute_scaled_distances(linear_kernel)[0], records)
        bandwidth = self._select_bandwidth(squared_distances, records)
        return _fit_gaussian_kernel(squared_distances, records, bandwidth, "gcv").gcv

    def _select_bandwidth(self, squared_distances: FloatArray, records: Records) -> float:
        """Return `bandwidth` if it is set, and otherwise tune it on `records`."""
        tuning = resolve_name(self.tuning, TUNINGS, "tuning")
        if (bandwidth := self.bandwidth) is None:
            tune_bandwidth = _tune_by_gcv if tuning == "gcv" else _tune_by_likelihood
            return tune_bandwidth(*_subset_training_lines(squared_distances, records))
        if not (isinstance(bandwidth, Real) and 1e-6 < bandwidth < 1e3):
            raise InputError(
                "invalid_bandwidth", t"`bandwidth` must be a number between 1e-6 and 1000, got {bandwidth!r}."
            )
        return float(bandwidth)

    def warm_cache(self, features: FeatureSource) -> None:
        features.kernel()

    def get_batch_size(self, n_train: int) -> int:
        return 5 if n_train < 500 else 1

    def estimate_kernel_bytes(self, n_lines: int, n_train: int, n_features: int) -> float:
        return 8 * n_lines**2 + super().estimate_kernel_bytes(n_lines, n_train, n_features)


def _subset_training_lines(matrix: FloatArray, records: Records) -> tuple[FloatArray, Records]:
    """Return the rows and columns of `matrix` for the lines of `records`, and `records` reindexed to match."""
    line_indices, level_index = np.unique(records.line, return_inverse=True)
    if len(line_indices) == len(records):  # in record order, which saves the solver a copy for each bandwidth
        line_indices, level_index = records.line, np.arange(len(records))
    return subset_dense_kernel(matrix, line_indices), replace(records, line=level_index)


def _fit_gaussian_kernel(
    squared_distances: FloatArray, records: Records, bandwidth: float, purpose: Purpose
) -> MixedModelFit:
    kernel = build_gaussian_kernel(squared_distances, bandwidth)
    return fit_reml(MixedModel.from_kernel(records, kernel), purpose=purpose)


def _tune_by_gcv(squared_distances: FloatArray, records: Records) -> float:
    """Return the element of `GCV_BANDWIDTHS` with the smallest GCV error; the largest, if several tie."""
    errors = np.array(
        [_fit_gaussian_kernel(squared_distances, records, bandwidth, "gcv").gcv for bandwidth in GCV_BANDWIDTHS]
    )
    return GCV_BANDWIDTHS[np.flatnonzero(errors <= errors.min() * (1 + 1e-7))[-1]]


def _tune_by_likelihood(squared_distances: FloatArray, records: Records) -> float:
    """Return the bandwidth that maximizes the restricted likelihood, interpolated between `_GRID_NODES`."""

    @cache
    def compute_log_likelihood(node: int) -> float:
        kernel = build_gaussian_kernel(squared_distances, 2 ** (node / 2))
        return compute_working_likelihood(MixedModel.from_kernel(records, kernel))

    # Without a genetic signal the likelihood is flat, so use the largest bandwidth, which is closest to GBLUP.
    if np.ptp([compute_log_likelihood(node) for node in _START_NODES]) < 1e-4:
        return 2 ** (_GRID_NODES[-1] / 2)
    return 2 ** (maximize_on_grid(compute_log_likelihood, _START_NODES, _GRID_NODES, half_width=2) / 2)
