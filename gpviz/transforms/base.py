"""The base class of all transforms, and `Base`, the transform that only centers dosages."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike
lazy from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags
lazy from sklearn.utils.validation import check_is_fitted, validate_data

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.errors import InputError
from gpviz.kernels.additive import KINSHIPS, compute_kinship_matrix, compute_marker_weights
from gpviz.runtime.memory import require_memory
from gpviz.transforms.estimator import Estimator

type BlockReader = Callable[[IntArray], FloatArray]
"""A function from marker indices to a new lines x markers array of Base features."""

type FeatureBlocks = Iterator[tuple[IntArray, FloatArray]]
"""Pairs of feature indices and their lines x features values. Each feature occurs once, in any order."""


class Transform(Estimator):
    """A linear map of centered dosages that is learned from genotypes alone.

    `fit` and `transform` take lines x markers dosages, with NaN for missing calls. `chromosomes` labels the columns,
    which must be in map order within each chromosome. A label of None marks an unplaced marker, and without labels
    all markers are on one chromosome. Constant markers give no feature. A subclass implements `apply`.
    """

    n_features_in_: int

    def __init__(self, *, kinship: str = "vanraden", chromosomes: Sequence[Any] | None = None, ploidy: int = 2) -> None:
        self.kinship = kinship
        self.chromosomes = chromosomes
        self.ploidy = ploidy

    def validate_genotypes(self, genotypes: Genotypes) -> None:
        """Raise `InputError` if the parameters are invalid or `genotypes` lacks what the transform needs."""
        compute_marker_weights(genotypes, self.kinship)

    def apply(self, genotypes: Genotypes, read_block: BlockReader) -> FeatureBlocks:
        """Learn the map from `genotypes`, which has no constant marker, and apply it to the lines of `read_block`."""
        raise NotImplementedError

    def apply_transpose(self, genotypes: Genotypes, vector: FloatArray) -> FloatArray:
        """Return L `vector`, for the map L that takes the Base features X to the features XL."""
        raise NotImplementedError

    def get_marker_indices(self, genotypes: Genotypes) -> IntArray | None:
        """Return the marker index of each feature, or None if features do not correspond to single markers."""
        return np.arange(genotypes.n_markers)

    def count_features(self, genotypes: Genotypes) -> int:
        """Return the number of features that the transform makes of `genotypes`."""
        marker_indices = self.get_marker_indices(genotypes)
        return genotypes.n_markers if marker_indices is None else len(marker_indices)

    def iter_blocks(self, genotypes: Genotypes, dtype: DTypeLike = np.float64) -> FeatureBlocks:
        """Yield the features of the lines in `genotypes`, from which the map is also learned."""
        for columns, block in self.apply(genotypes, self.create_block_reader(genotypes)):
            yield columns, block.astype(dtype, copy=False)

    def compute_kernel(self, genotypes: Genotypes) -> FloatArray:
        """Compute FF' for the features F, scaled to the trace of Base's kinship matrix."""
        n_lines = genotypes.n_lines
        require_memory(16 * n_lines**2, f"The kinship of {n_lines:,} lines")
        kernel = np.zeros((n_lines, n_lines))
        for _, block in self.iter_blocks(genotypes):
            kernel += block @ block.T
        kernel *= self.compute_base_trace(genotypes) / np.trace(kernel)
        return kernel

    def compute_base_trace(self, genotypes: Genotypes) -> float:
        """Compute the trace of Base's kinship matrix, without building the matrix."""
        return float(compute_marker_weights(genotypes, self.kinship) @ genotypes.stats.sum_squares)

    def compute_marker_scales(self, genotypes: Genotypes) -> FloatArray:
        """Compute each marker's multiplier in Base: 1 under VanRaden, and 1 / sqrt(2p(1-p)) under Astle-Balding."""
        weights = compute_marker_weights(genotypes, self.kinship)
        return np.ones(len(weights)) if KINSHIPS[self.kinship].name == "vanraden" else np.sqrt(weights * len(weights))

    def create_block_reader(self, genotypes: Genotypes, dtype: DTypeLike = np.float64) -> BlockReader:
        """Create a reader for the Base features of the lines in `genotypes`."""
        scales = self.compute_marker_scales(genotypes).astype(dtype)
        is_unscaled = bool((scales == 1).all())

        def read_block(marker_indices: IntArray) -> FloatArray:
            block = genotypes.block(marker_indices, dtype=dtype)
            return block if is_unscaled else np.multiply(block, scales[marker_indices], out=block)

        return read_block

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store the dosages `X`, from which the map is learned. `y` is ignored."""
        dosages = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", ensure_min_samples=2)
        n_lines, n_markers = dosages.shape
        labels = ["1"] * n_markers if self.chromosomes is None else list(self.chromosomes)
        if (n_labels := len(labels)) != n_markers:
            raise InputError(
                "chromosome_count_mismatch",
                t"`chromosomes` must have one label for each of the {n_markers:,} columns of `X`, got {n_labels:,}.",
            )
        markers = pd.DataFrame({"chromosome": pd.Series(labels, dtype=object), "position": np.arange(n_markers)})
        genotypes = Genotypes.from_array(dosages, pd.RangeIndex(n_lines), markers, ploidy=self.ploidy)
        self.genotypes_ = genotypes.select_polymorphic()
        self.validate_genotypes(self.genotypes_)
        self.columns_ = self.genotypes_.markers.index.to_numpy().astype(np.int64)
        self.n_features_out_ = self.count_features(self.genotypes_)
        return self

    def transform(self, X: Any) -> FloatArray:
        """Return the features of the lines in `X`, in map order. A missing call gets the fitted lines' mean."""
        check_is_fitted(self)
        dosages = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False)
        means, scales = self.genotypes_.stats.mean, self.compute_marker_scales(self.genotypes_)

        def read_block(marker_indices: IntArray) -> FloatArray:
            centered = dosages[:, self.columns_[marker_indices]] - means[marker_indices]
            return np.nan_to_num(centered) * scales[marker_indices]

        return assemble_matrix(self.apply(self.genotypes_, read_block), len(dosages), self.n_features_out_, np.float64)

    def fit_transform(self, X: Any, y: Any = None) -> FloatArray:
        """Learn the map from `X` and return the features of the same lines. `y` is ignored."""
        return self.fit(X).transform(X)

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> np.ndarray:
        """Return each feature's marker name, or numbered names if features do not correspond to single markers."""
        check_is_fitted(self)
        if (marker_indices := self.get_marker_indices(self.genotypes_)) is None:
            return np.array([f"{type(self).__name__.lower()}{i}" for i in range(self.n_features_out_)], dtype=object)
        if input_features is None:
            input_features = getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        return np.array(input_features, dtype=object)[self.columns_[marker_indices]]

    def __sklearn_tags__(self) -> Tags:
        input_tags = InputTags(allow_nan=True, positive_only=True)
        return Tags(None, TargetTags(required=False), transformer_tags=TransformerTags(), input_tags=input_tags)


class Base(Transform):
    """Centered dosages, with missing calls imputed by the marker's mean."""

    def apply(self, genotypes: Genotypes, read_block: BlockReader) -> FeatureBlocks:
        return ((chunk, read_block(chunk)) for chunk in genotypes.iter_index_chunks())

    def apply_transpose(self, genotypes: Genotypes, vector: FloatArray) -> FloatArray:
        return vector

    def iter_blocks(self, genotypes: Genotypes, dtype: DTypeLike = np.float64) -> FeatureBlocks:
        return self.apply(genotypes, self.create_block_reader(genotypes, dtype))

    def compute_kernel(self, genotypes: Genotypes) -> FloatArray:
        return compute_kinship_matrix(genotypes, self.kinship)


def assemble_matrix(blocks: FeatureBlocks, n_lines: int, n_features: int, dtype: DTypeLike) -> FloatArray:
    """Copy `blocks` into one Fortran-ordered matrix of shape (`n_lines`, `n_features`)."""
    required_bytes = n_lines * n_features * np.dtype(dtype).itemsize
    require_memory(required_bytes, f"A matrix of {n_lines:,} lines by {n_features:,} features")
    transposed = np.empty((n_features, n_lines), dtype=dtype)
    for columns, block in blocks:
        transposed[columns] = block.T
    return transposed.T
