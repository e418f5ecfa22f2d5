"""The two representations of a kernel: a dense lines x lines matrix, or the factor F of FF'.

F'F has the same nonzero eigenvalues as FF', so the solvers can work with whichever is smaller.
"""

from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from gpviz.core.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class LowRankKernel:
    """The kernel FF', stored as F. Like a dense kernel, it supports `len`, `diagonal`, `@` and row slices."""

    factor: FloatArray  # F, lines x rank
    gram: FloatArray  # F'F

    @classmethod
    def from_factor(cls, factor: FloatArray) -> Self:
        """Create the kernel `factor @ factor.T`."""
        return cls(np.ascontiguousarray(factor), factor.T @ factor)

    @property
    def rank(self) -> int:
        """The number of columns of F, which bounds the rank of the kernel."""
        return len(self.gram)

    def __len__(self) -> int:
        return len(self.factor)

    def __matmul__(self, values: FloatArray) -> FloatArray:
        return self.factor @ (self.factor.T @ values)

    def __getitem__(self, rows: slice) -> FloatArray:
        return self.factor[rows] @ self.factor.T

    def diagonal(self) -> FloatArray:
        """Return the diagonal of FF', as `numpy.ndarray.diagonal` does."""
        return np.einsum("ij,ij->i", self.factor, self.factor)

    def select_columns(self, columns: BoolArray) -> LowRankKernel:
        """Return the kernel of the columns of F that the mask `columns` selects."""
        return LowRankKernel(self.factor.compress(columns, axis=1), self.gram[np.ix_(columns, columns)])

    def factorize_product(self, matrix: FloatArray) -> FloatArray:
        """Return A with A'A = F `matrix` F', for a positive semi-definite rank x rank `matrix`."""
        values, vectors = np.linalg.eigh(matrix)
        return (vectors * np.sqrt(np.maximum(values, 0))).T @ self.factor.T

    def compute_projected_gram(self, basis: FloatArray) -> FloatArray:
        """Compute F'(I - BB')F for the orthonormal `basis` B."""
        loadings = basis.T @ self.factor
        return self.gram - loadings.T @ loadings


type Kernel = FloatArray | LowRankKernel


def should_use_low_rank(n_lines: int, n_columns: int) -> bool:
    """Return True if `n_columns` is under two thirds of `n_lines`. Above that, F'F is as large as a fold's kernel."""
    return 3 * n_columns < 2 * n_lines


def subset_dense_kernel(kernel: Kernel, line_indices: IntArray) -> FloatArray:
    """Return the rows and columns of `kernel` at `line_indices` as a new dense matrix."""
    if not isinstance(kernel, LowRankKernel):
        return kernel[np.ix_(line_indices, line_indices)]
    factor = kernel.factor[line_indices]
    return factor @ factor.T


def subset_kernel(kernel: Kernel, line_indices: IntArray) -> Kernel:
    """Return the kernel of the distinct `line_indices` in its smaller representation. It may be `kernel` itself."""
    if isinstance(kernel, LowRankKernel) and len(line_indices) <= kernel.rank:
        return subset_dense_kernel(kernel, line_indices)
    if len(line_indices) == len(kernel) and np.array_equal(line_indices, np.arange(len(kernel))):
        return kernel
    if not isinstance(kernel, LowRankKernel):
        return subset_dense_kernel(kernel, line_indices)
    if 2 * len(line_indices) < len(kernel):
        return LowRankKernel.from_factor(kernel.factor[line_indices])
    omitted = np.delete(kernel.factor, line_indices, axis=0)
    return LowRankKernel(kernel.factor[line_indices], kernel.gram - omitted.T @ omitted)


def scale_kernel[K: Kernel](kernel: K, scales: FloatArray | None) -> K:
    """Return diag(`scales`) K diag(`scales`) as a new kernel, or `kernel` itself if `scales` is None."""
    if scales is None:
        return kernel
    if isinstance(kernel, LowRankKernel):
        return cast(K, LowRankKernel.from_factor(kernel.factor * scales[:, None]))
    scaled = kernel * scales[:, None]
    scaled *= scales
    return cast(K, scaled)
