"""The interface through which models read features, and its implementation for plain arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.kernels.storage import Kernel, LowRankKernel, should_use_low_rank


class FeatureSource(Protocol):
    """The part of `gpviz.transforms.features.Features` that models use. Rows are all lines, phenotyped or not."""

    @property
    def n_features(self) -> int:
        """The number of columns in the feature matrix."""

    def kernel(self) -> FloatArray:
        """Return the lines x lines linear kernel, which is proportional to FF' for the features F."""

    def get_compact_kernel(self) -> Kernel:
        """Return the linear kernel in low-rank storage if there are few enough features, and dense otherwise."""

    def iter_blocks(self, dtype: DTypeLike = ...) -> Iterator[tuple[IntArray, FloatArray]]:
        """Yield `(columns, block)` pairs in any order, where `block` holds those columns of the feature matrix."""

    def build_matrix(self, dtype: DTypeLike = ...) -> FloatArray:
        """Build a new Fortran-ordered lines x features matrix."""


@dataclass(frozen=True, eq=False)
class ArrayFeatures:
    """A `FeatureSource` over a lines x features array, which is neither centered nor transformed."""

    values: FloatArray

    @property
    def n_features(self) -> int:
        return self.values.shape[1]

    @property
    def total_variance(self) -> float:
        """The divisor of the kernel: the sum of the column variances, or 1 if all columns are constant."""
        return self.values.var(axis=0, ddof=1).sum() or 1

    def kernel(self) -> FloatArray:
        return self.values @ self.values.T / self.total_variance

    def get_compact_kernel(self) -> Kernel:
        if should_use_low_rank(*self.values.shape):
            return LowRankKernel.from_factor(self.values / np.sqrt(self.total_variance))
        return self.kernel()

    def iter_blocks(self, dtype: DTypeLike = np.float64) -> Iterator[tuple[IntArray, FloatArray]]:
        yield np.arange(self.n_features), self.build_matrix(dtype)

    def build_matrix(self, dtype: DTypeLike = np.float64) -> FloatArray:
        return np.array(self.values, dtype=dtype, order="F")
