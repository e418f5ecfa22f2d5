"""GBLUP and RKHS on features that are weighted (-wG) or selected (-sG) by their association in the training set."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import betainc

from gpviz.association.qvalue import compute_q_values
from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.records import Records
from gpviz.mixed.design import WeightedDesign, sum_by_level
from gpviz.mixed.two_stage import fit_two_stage_batch
from gpviz.models.base import Model
from gpviz.models.feature_source import ArrayFeatures, FeatureSource
from gpviz.models.fit import Fit
from gpviz.models.gblup import GBLUP, compute_blup_effects
from gpviz.models.predictors import Predictor
from gpviz.models.rkhs import RKHS
from gpviz.runtime.progress import check_cancelled
from gpviz.transforms.features import Features

type BlockIterable = Iterable[tuple[IntArray, FloatArray]]

Q_VALUE_THRESHOLDS = tuple(step / 20 for step in range(1, 20))
_MAX_CACHED_BYTES = 2**28


def compute_p_values(blocks: BlockIterable, records: Records) -> FloatArray:
    """Compute each feature's p-value in a weighted regression with the fixed effects; NaN if it is constant."""
    design = WeightedDesign.from_records(records)
    basis, y = design.basis, design.compute_residuals(records.y)
    scaled_vectors = design.scale_records(np.column_stack([y / np.linalg.norm(y), basis]))
    record_vectors = np.column_stack([records.get_weights(), scaled_vectors])
    column_chunks, residual_fractions = [], []
    for columns, block in blocks:
        check_cancelled()
        line_sums = sum_by_level(record_vectors, records.line, len(block))
        sum_squares, products = line_sums[:, 0] @ np.square(block), line_sums[:, 1:].T @ block
        centered_squares = sum_squares - np.square(products[1:]).sum(axis=0)
        centered_squares[centered_squares <= 1e-10 * sum_squares] = np.nan
        column_chunks.append(columns)
        residual_fractions.append(1 - products[0] ** 2 / centered_squares)
    ordered_fractions = np.concatenate(residual_fractions)[np.argsort(np.concatenate(column_chunks))]
    return betainc((len(y) - basis.shape[1] - 1) / 2, 0.5, np.clip(ordered_fractions, 0, 1))


def compute_weighted_kernel(blocks: BlockIterable, weights: FloatArray) -> FloatArray:
    """Compute X diag(`weights`) X' for the features X in `blocks`, skipping those of weight 0."""
    kernel: FloatArray = np.zeros(())
    for columns, block in blocks:
        check_cancelled()
        if (has_weight := weights[columns] > 0).any() or not kernel.ndim:
            scaled_features = block.T[has_weight]
            scaled_features *= np.sqrt(weights[columns][has_weight, None])
            kernel = kernel + scaled_features.T @ scaled_features
    return kernel


class _CachedBlocks:
    """A reusable iterable of feature blocks. They are cached up to `_MAX_CACHED_BYTES`, and otherwise recomputed."""

    def __init__(self, features: FeatureSource) -> None:
        self._features = features
        self._cached_blocks: list[tuple[IntArray, FloatArray]] | None = None

    def __iter__(self) -> Iterator[tuple[IntArray, FloatArray]]:
        if self._cached_blocks is not None:
            yield from self._cached_blocks
            return
        blocks = []
        for columns, block in self._features.iter_blocks(np.float64):
            if 8 * len(block) * self._features.n_features <= _MAX_CACHED_BYTES:
                blocks.append((columns, block))
            yield columns, block
        self._cached_blocks = blocks or None


class FeatureWeighting(NamedTuple):
    """Each feature's weight, the kernel X diag(weights) X', and the diagnostics of their choice."""

    weights: FloatArray
    kernel: FloatArray
    diagnostics: dict[str, Any]


class ScreenedModel(Model):
    """A model that weights features by single-feature regressions, and fits `kernel_model` to the weighted kernel."""

    supports_weights = True
    supports_covariates = True
    supports_reliability = False  # its formula requires a kernel that does not depend on y
    is_linear = True

    @property
    def kernel_model(self) -> GBLUP | RKHS:
        """The model that is fitted to the weighted linear kernel."""
        return GBLUP()

    def weight_features(self, blocks: BlockIterable, records: Records) -> FeatureWeighting:
        """Choose a weight for each feature in `blocks`, from its association with `records`."""
        raise NotImplementedError

    def fit_sets(self, features: FeatureSource, sets: Sequence[Records], *, reliability: bool = False) -> Iterator[Fit]:
        blocks = _CachedBlocks(features)
        return (self._fit_set(blocks, records) for records in sets)

    def _fit_set(self, blocks: BlockIterable, records: Records) -> Fit:
        weighting = self.weight_features(blocks, records)
        return self.kernel_model.fit_kernel(weighting.kernel, records).add_diagnostics(**weighting.diagnostics)

    def fit_predictor(self, X: FloatArray, records: Records) -> Predictor:
        """Weight the columns of `X`, and fit `kernel_model` to the weighted columns."""
        weighting = self.weight_features(_CachedBlocks(ArrayFeatures(X - X.mean(axis=0))), records)
        predictor = self.kernel_model.fit_predictor(X, records, np.sqrt(weighting.weights))
        return replace(predictor, diagnostics=predictor.diagnostics | weighting.diagnostics)

    def fit_effects(self, features: Features, records: Records) -> FloatArray:
        weighting = self.weight_features(_CachedBlocks(features), records)
        [fit] = fit_two_stage_batch(weighting.kernel, [records])
        return compute_blup_effects(features, fit, weighting.weights)

    def get_batch_size(self, n_train: int) -> int:
        return 5 if n_train < 1000 else 1

    def estimate_kernel_bytes(self, n_lines: int, n_train: int, n_features: int) -> float:
        cached_bytes = min(8 * n_lines * n_features, _MAX_CACHED_BYTES)
        solver_bytes = self.kernel_model.estimate_kernel_bytes(n_lines, n_train, n_lines)  # the kernel is dense
        return cached_bytes + 16 * n_lines**2 + solver_bytes


@dataclass
class WeightedGBLUP(ScreenedModel):
    """GBLUP with each feature's contribution to the kernel weighted by its -log10 p."""

    def weight_features(self, blocks: BlockIterable, records: Records) -> FeatureWeighting:
        p_values = np.nan_to_num(compute_p_values(blocks, records), nan=1)
        weights = -np.log10(np.maximum(p_values, 1e-300))
        return FeatureWeighting(weights, compute_weighted_kernel(blocks, weights), {})


@dataclass
class SelectedGBLUP(ScreenedModel):
    """GBLUP on the features below the q-value threshold that minimizes GCV, or on all if none is below 0.95."""

    def weight_features(self, blocks: BlockIterable, records: Records) -> FeatureWeighting:
        q_values = np.nan_to_num(compute_q_values(compute_p_values(blocks, records)), nan=1)
        entry_indices = np.searchsorted(Q_VALUE_THRESHOLDS, q_values, side="right")  # of the first threshold passed
        best_kernel, min_error, threshold, is_selected = None, np.inf, 1.0, np.ones(len(q_values), dtype=bool)
        kernel: FloatArray = np.zeros(())
        for index in np.unique(entry_indices[entry_indices < len(Q_VALUE_THRESHOLDS)]):
            kernel = kernel + compute_weighted_kernel(blocks, (entry_indices == index).astype(float))
            error = self.kernel_model.compute_gcv(kernel, records)
            if best_kernel is None or error < min_error * (1 - 1e-7):
                best_kernel, min_error = kernel, error
                threshold, is_selected = Q_VALUE_THRESHOLDS[index], entry_indices <= index
        weights = is_selected.astype(float)
        if best_kernel is None:
            best_kernel = compute_weighted_kernel(blocks, weights)
        return FeatureWeighting(weights, best_kernel, {"threshold": threshold, "n_features": int(is_selected.sum())})


@dataclass
class _ScreenedRKHS(ScreenedModel):
    """A mixin that makes `kernel_model` an `RKHS` with these settings."""

    tuning: str = "reml"
    bandwidth: float | None = None

    is_linear = False

    @property
    def kernel_model(self) -> RKHS:
        return RKHS(self.tuning, self.bandwidth)


@dataclass
class WeightedRKHS(_ScreenedRKHS, WeightedGBLUP):
    """RKHS with each feature's contribution to the squared distance weighted by its -log10 p."""


@dataclass
class SelectedRKHS(_ScreenedRKHS, SelectedGBLUP):
    """RKHS on features selected as in `SelectedGBLUP`, with a bandwidth tuned for each threshold."""
