"""Genotypes combined with a transform: the input of every model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.kernels.additive import KINSHIPS, compute_compact_kinship
from gpviz.kernels.storage import Kernel, LowRankKernel, should_use_low_rank
from gpviz.runtime.cache import cached
from gpviz.transforms.base import Base, FeatureBlocks, Transform, assemble_matrix
from gpviz.transforms.registry import TRANSFORMS


@dataclass(frozen=True, eq=False)
class Features:
    """The centered features of every line, computed on demand."""

    genotypes: Genotypes  # polymorphic markers only
    transform: Transform

    @property
    def kinship(self) -> str:
        """The name of the marker scaling, a key of `KINSHIPS`."""
        return self.transform.kinship

    @property
    def n_features(self) -> int:
        """The number of columns in the feature matrix."""
        return self.transform.count_features(self.genotypes)

    @property
    def marker_indices(self) -> IntArray | None:
        """The index in `genotypes` of each feature's marker, or None for principal components."""
        return self.transform.get_marker_indices(self.genotypes)

    def kernel(self) -> FloatArray:
        """Return the cached, read-only lines x lines kernel: FF' scaled to the trace of Base's kinship matrix."""
        if isinstance(self.transform, Base):  # the kinship matrix has its own cache entry
            return self.transform.compute_kernel(self.genotypes)
        return _compute_dense_kernel(self.genotypes, self.transform)

    def get_compact_kernel(self) -> Kernel:
        """Return `kernel()` in low-rank storage if there are few enough features, and as a dense matrix otherwise."""
        if isinstance(self.transform, Base):
            return compute_compact_kinship(self.genotypes, self.kinship)
        if should_use_low_rank(self.genotypes.n_lines, self.n_features):
            return _compute_low_rank_kernel(self.genotypes, self.transform)
        return self.kernel()

    def iter_blocks(self, dtype: DTypeLike = np.float64) -> FeatureBlocks:
        """Yield `(columns, block)` pairs in any order, where `block` holds those columns of the feature matrix."""
        return self.transform.iter_blocks(self.genotypes, dtype)

    def compute_marker_effects(self, feature_effects: FloatArray) -> FloatArray:
        """Compute the effects on centered dosages that give the same predictions as `feature_effects`."""
        base_effects = self.transform.apply_transpose(self.genotypes, feature_effects)
        return base_effects * self.transform.compute_marker_scales(self.genotypes)

    def build_matrix(self, dtype: DTypeLike = np.float64) -> FloatArray:
        """Build the Fortran-ordered lines x features matrix."""
        return assemble_matrix(self.iter_blocks(dtype), self.genotypes.n_lines, self.n_features, dtype)


@cached
def _compute_dense_kernel(genotypes: Genotypes, transform: Transform) -> FloatArray:
    return transform.compute_kernel(genotypes)


@cached
def _compute_low_rank_kernel(genotypes: Genotypes, transform: Transform) -> LowRankKernel:
    factor = Features(genotypes, transform).build_matrix()
    factor *= np.sqrt(transform.compute_base_trace(genotypes)) / np.linalg.norm(factor)
    return LowRankKernel.from_factor(factor)


def build_features(
    genotypes: Genotypes,
    transform: str = "base",
    *,
    kinship: str = "vanraden",
    shrinkage: float | None = None,
) -> Features:
    """Combine the polymorphic markers of `genotypes` with the transform of that name, after validating both.

    `shrinkage` applies to Cor only.
    """
    transformer = TRANSFORMS[transform].load()(kinship=KINSHIPS[kinship].name)
    if "shrinkage" in transformer.get_params():
        transformer.set_params(shrinkage=shrinkage)
    polymorphic = genotypes.select_polymorphic()
    transformer.validate_genotypes(polymorphic)
    return Features(polymorphic, transformer)
