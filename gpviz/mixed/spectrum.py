"""The eigendecomposition of a kernel after the fixed effects are projected out.

With eigenvectors U and eigenvalues s, the REML projector for vg = 1 is P = U diag(1 / (s + lambda)) U'.
One decomposition therefore serves every lambda and every trait, and the kernel is never inverted.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.kernels.storage import Kernel, LowRankKernel, scale_kernel, subset_kernel
from gpviz.mixed.design import WeightedDesign, create_intercept_basis, project_kernel, sum_by_level
from gpviz.runtime.memory import require_memory


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The result of `decompose_kernel`. The eigenvectors refer to the records as `design` scales them."""

    values: FloatArray  # r non-negative eigenvalues
    vectors: FloatArray  # records x r, orthonormal and orthogonal to the fixed effects
    design: WeightedDesign
    level_index: IntArray | None = (
        None  # if given, `vectors` has one row for each level, and `expand_to_records` gives U
    )

    @property
    def df(self) -> int:
        """The number of error contrasts. It exceeds r if the kernel is low-rank or levels have several records."""
        return self.design.df

    @cached_property
    def scale(self) -> float:
        """The variance among records that the kernel implies for vg = 1, or 1 if that variance is 0."""
        return float(self.values.sum()) / self.df or 1.0

    @property
    def nullity(self) -> int:
        """The number of contrasts that have eigenvalue 0 and no column in `vectors`."""
        return self.df - len(self.values)

    @property
    def coordinate_values(self) -> FloatArray:
        """The eigenvalue of each row that `rotate_columns` returns."""
        return np.pad(self.values, (0, len(self.design.basis) if self.nullity else 0))

    def expand_to_records(self, combinations: FloatArray) -> FloatArray:
        """Convert linear `combinations` of the columns of `vectors` to the same combinations of U."""
        if self.level_index is None:
            return combinations
        return self.design.compute_residuals(combinations[self.level_index])

    def project_columns(self, columns: FloatArray) -> FloatArray:
        """Return U' times the scaled `columns`, which have one row for each record."""
        if self.level_index is None:
            return self.vectors.T @ self.design.scale_records(columns)
        scaled_residuals = self.design.scale_records(self.design.compute_residuals(columns))
        return self.vectors.T @ sum_by_level(scaled_residuals, self.level_index, len(self.vectors))

    def compute_null_component(self, columns: FloatArray, projected: FloatArray) -> FloatArray:
        """Return the part of the scaled `columns` in the null space, given `projected` = `project_columns(columns)`."""
        return self.design.compute_residuals(columns) - self.expand_to_records(self.vectors @ projected)

    def rotate_columns(self, columns: FloatArray) -> FloatArray:
        """Return `columns` in coordinates that make P diagonal: along U, then the null component by record."""
        projected = self.project_columns(columns)
        if not self.nullity:
            return projected
        return np.concatenate([projected, self.compute_null_component(columns, projected)])

    def compute_heritability_likelihoods(
        self, columns: FloatArray, grid: FloatArray, scale: float, min_residual_variance: float = 0.0
    ) -> FloatArray:
        """Compute the profile log likelihood of each of `columns`, grid x columns, up to a constant.

        At the heritability h in `grid`, which is below 1, V is proportional to h K / `scale` + (1 - h) I. The
        multiplier of I is at least `min_residual_variance`.
        """
        grid, squares = grid[:, None], self.rotate_columns(columns - columns.mean(axis=0)) ** 2
        quadratics = (1 / (grid * self.coordinate_values / scale + 1 - grid)) @ squares
        eigenvalues = np.pad(self.values / scale, (0, self.nullity))
        log_determinants = np.log(grid * eigenvalues + 1 - grid).sum(axis=1, keepdims=True)
        variances = np.maximum(quadratics / self.df, np.maximum(min_residual_variance / (1 - grid), 1e-300))
        return -(self.df * np.log(variances) + quadratics / variances + log_determinants) / 2

    def complete_basis(self) -> Spectrum:
        """Return an equivalent spectrum with one explicit eigenvector for every contrast."""
        vectors = self.expand_to_records(self.vectors)
        if self.nullity:
            orthogonal = np.linalg.qr(np.hstack([self.design.basis, vectors]), mode="complete")[0]
            vectors = np.hstack([vectors, orthogonal[:, -self.nullity :]])
        return Spectrum(np.pad(self.values, (0, self.nullity)), vectors, self.design)

    def to_float32(self) -> Self:
        """Return a copy whose `rotate_columns` works in single precision."""
        design = replace(self.design, basis=self.design.basis.astype(np.float32))
        if design.row_scales is not None:
            design = replace(design, row_scales=design.row_scales.astype(np.float32))
        return replace(self, vectors=self.vectors.astype(np.float32), design=design)


def decompose_kernel(
    kernel: Kernel, level_index: IntArray | None = None, design: WeightedDesign | None = None
) -> Spectrum:
    """Decompose `kernel` for the records whose rows of it are `level_index` (by default, all rows in order).

    `design` defaults to an intercept without weights. Time and memory depend on the number of distinct levels,
    however many records they have.
    """
    if level_index is not None:
        kernel, level_index = select_observed_levels(kernel, level_index)
    n_levels = len(kernel)
    n_columns = kernel.rank if isinstance(kernel, LowRankKernel) else n_levels
    require_memory(32 * n_levels * n_columns, f"A mixed model on {n_levels:,} lines")
    if design is None:
        design = WeightedDesign(create_intercept_basis(n_levels if level_index is None else len(level_index)))
    if level_index is not None:
        values, vectors = _decompose_repeated(kernel, design, level_index)
    elif isinstance(scaled_kernel := scale_kernel(kernel, design.row_scales), LowRankKernel):
        values, coefficients = _decompose_gram(scaled_kernel, design.basis)
        vectors = scaled_kernel.factor @ coefficients
        vectors -= design.basis @ (design.basis.T @ vectors)
    else:
        values, vectors = _decompose_dense(scaled_kernel, design.basis)
    return Spectrum(np.maximum(values, 0), vectors, design, level_index)


def select_observed_levels(kernel: Kernel, level_index: IntArray) -> tuple[Kernel, IntArray | None]:
    """Return the kernel of the levels in `level_index`, and each record's row of it.

    The second value is None if no level is repeated; the kernel is then in the order of the records.
    """
    levels, rows = np.unique(level_index, return_inverse=True)
    if len(levels) == len(level_index):
        return subset_kernel(kernel, level_index), None
    return subset_kernel(kernel, levels), rows


def _decompose_dense(kernel: FloatArray, basis: FloatArray) -> tuple[FloatArray, FloatArray]:
    projected, scale = project_kernel(kernel, basis)
    projected -= 2 * (scale or 1) * basis @ basis.T  # negative eigenvalues sort the fixed effects first
    values, vectors = np.linalg.eigh(projected)
    return values[basis.shape[1] :] * (scale > 0), vectors[:, basis.shape[1] :]


def _decompose_gram(kernel: LowRankKernel, basis: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the nonzero eigenvalues of F'SF, and the coefficients C for which SFC holds the eigenvectors."""
    values, vectors = np.linalg.eigh(kernel.compute_projected_gram(basis))
    is_nonzero = values > 1e-11 * np.trace(kernel.gram)
    return values[is_nonzero], vectors[:, is_nonzero] / np.sqrt(values[is_nonzero])


def _decompose_repeated(kernel: Kernel, design: WeightedDesign, level_index: IntArray) -> tuple[FloatArray, FloatArray]:
    """Decompose SZKZ'S in the space of the levels, Z being the scaled incidence matrix.

    With D² = Z'Z and A = D⁻¹Z'B, Z'SZ = RR' for R = D (I - AA')^½, so R'KR has the same nonzero eigenvalues.
    """
    weights = None if design.row_scales is None else design.row_scales**2
    norms = np.sqrt(np.bincount(level_index, weights, len(kernel)))
    loadings = sum_by_level(design.scale_records(design.basis), level_index, len(kernel)) / norms[:, None]
    if isinstance(kernel, LowRankKernel):
        values, coefficients = _decompose_gram(scale_kernel(kernel, norms), loadings)
        return values, kernel.factor @ coefficients
    axes, cosines, _ = np.linalg.svd(loadings, full_matrices=False)
    is_partial = cosines < 1 - 1e-9  # the other axes, such as the mean, lie entirely within the fixed effects
    partial_axes, sines = axes[:, is_partial], np.sqrt(1 - cosines[is_partial] ** 2)
    matrix = scale_kernel(kernel, norms)
    matrix -= partial_axes * (1 - sines) @ (partial_axes.T @ matrix)
    matrix -= matrix @ partial_axes * (1 - sines) @ partial_axes.T
    values, vectors = _decompose_dense(matrix, axes[:, ~is_partial])
    vectors += partial_axes * (1 / sines - 1) @ (partial_axes.T @ vectors)
    vectors /= norms[:, None]
    return values, vectors
