"""Breiman's random forest for regression."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.records import Records
from gpviz.errors import InputError, validate_integer
from gpviz.models.base import Model
from gpviz.models.feature_source import FeatureSource
from gpviz.models.fit import Fit
from gpviz.runtime.executors import map_tasks
from gpviz.runtime.interruptible import run_interruptibly
from gpviz.runtime.memory import require_memory
from gpviz.structure.axes import normalize_column_signs
lazy from gpviz.models.native.trees import PackedFeatures, build_tree, evaluate_tree, fill_levels, pack_features


@dataclass(frozen=True, eq=False)
class ForestPredictor:
    """The mean of `trees`, which split on features centered by `feature_means`."""

    feature_means: FloatArray
    trees: list[np.ndarray]

    def predict(self, X: FloatArray) -> FloatArray:
        return _average_trees(self.trees, np.asfortranarray(X - self.feature_means, dtype=np.float32))

    def get_fitted_attributes(self) -> dict[str, Any]:
        return {"trees_": self.trees}


@dataclass
class Forest(Model):
    """The mean of `trees` regression trees, each fitted to a bootstrap sample of the records.

    Each split is the best among a random fraction `feature_share` of the features. A node with `largest_leaf` distinct
    records or fewer is not split. A record is drawn with a probability proportional to its weight.
    """

    trees: int = 200
    feature_share: float = 1 / 3
    largest_leaf: int = 5

    supports_weights = True
    supports_reliability = False
    bytes_per_value = 9

    def fit_sets(self, features: FeatureSource, sets: Sequence[Records], *, reliability: bool = False) -> Iterator[Fit]:
        matrix = normalize_column_signs(features.build_matrix(np.float32))
        packed = _prepare_features(matrix)
        for records in sets:
            yield Fit(run_interruptibly(_average_trees, self._fit_trees(packed, records), matrix))

    def fit_predictor(self, X: FloatArray, records: Records) -> ForestPredictor:
        """Fit the trees to the rows of `X`."""
        feature_means = X.mean(axis=0)
        packed = _prepare_features(np.asfortranarray(X - feature_means, dtype=np.float32))
        return ForestPredictor(feature_means, self._fit_trees(packed, records))

    def _fit_trees(self, packed: PackedFeatures, records: Records) -> list[np.ndarray]:
        """Validate the settings, and fit all trees in parallel."""
        if not (isinstance(feature_share := self.feature_share, int | float) and 0 < feature_share <= 1):
            raise InputError(
                "invalid_feature_share", t"`feature_share` must be above 0 and at most 1, got {feature_share!r}."
            )
        max_leaf_size = validate_integer("largest_leaf", self.largest_leaf, 1)
        n_trees = validate_integer("trees", self.trees, 1)
        n_blocks, n_lines = packed.x.shape[:2]
        require_memory(n_trees * (1000 + 32 * n_lines), f"A forest of {n_trees:,} trees", "Use fewer trees.")
        n_tried = max(round(feature_share * n_blocks), 1)
        shared_arguments = (
            packed,
            records.line,
            records.center_by_environment(),
            records.weights,
            n_tried,
            max_leaf_size,
        )
        seeds = np.random.SeedSequence(records.seed).spawn(n_trees)
        return map_tasks(_fit_bootstrap_tree, shared_arguments, seeds, "Growing trees")


def _prepare_features(matrix: FloatArray) -> PackedFeatures:
    """Pack the float32 `matrix` into SIMD blocks, and index each feature's distinct values."""
    require_memory(1.2 * matrix.nbytes, "A random forest", "Use GBLUP, or fewer markers.")
    packed = pack_features(matrix)
    run_interruptibly(fill_levels, packed)
    return packed


def _fit_bootstrap_tree(
    shared_arguments: tuple[PackedFeatures, IntArray, FloatArray, FloatArray | None, int, int],
    seed: np.random.SeedSequence,
) -> np.ndarray:
    """Fit one tree to the bootstrap sample that `seed` determines, and return its nodes."""
    packed, line_indices, y, weights, n_tried, max_leaf_size = shared_arguments
    rng = np.random.default_rng(seed)
    draws = rng.choice(len(y), size=len(y), p=None if weights is None else weights / weights.sum())
    rows, counts = np.unique(draws, return_counts=True)
    mean, sd = y.mean(), y.std()  # standardized values keep the float32 sums accurate
    sample = line_indices[rows].astype(np.int64), (y[rows] - mean) / sd, counts.astype(np.float32)
    tree = run_interruptibly(build_tree, packed, *sample, n_tried, max_leaf_size, rng)
    tree["value"] = mean + sd * tree["value"]
    return tree


def _average_trees(trees: list[np.ndarray], matrix: FloatArray) -> FloatArray:
    """Return the mean prediction of `trees` for each row of `matrix`."""
    return np.mean([evaluate_tree(tree, matrix) for tree in trees], axis=0)
