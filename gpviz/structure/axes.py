"""The leading eigenpairs of the double-centred IBS matrix, and tests of their significance."""

from dataclasses import dataclass

import numpy as np

from gpviz.core.arrays import FloatArray
from gpviz.core.genotypes import Genotypes
from gpviz.kernels.additive import compute_compact_kinship
from gpviz.kernels.storage import LowRankKernel
from gpviz.runtime.cache import cached
from gpviz.runtime.progress import track_stage
from gpviz.structure.ibs import compute_ibs_scale

MAX_AXES = 60
TRACY_WIDOM_5_PERCENT = 0.9793
_MAX_FULL_DECOMPOSITION_SIZE = 1500
_MAX_SUGGESTED_GROUPS = 10
_MIN_EIGENVALUE_RATIO = 1.4  # families within one random-mating population give ratios of up to about 1.3
_DOMINANT_VARIANCE_FRACTION = 1 / 3
_LANCZOS_BLOCK_SIZE = 32
_SIGN_CHUNK_COLUMNS = 256


@dataclass(frozen=True, eq=False)
class PrincipalAxes:
    """At most `MAX_AXES` eigenpairs of the double-centred IBS matrix, in descending order of eigenvalue."""

    eigenvalues: FloatArray
    eigenvectors: FloatArray  # shape (lines, axes), with columns of unit length
    eigenvalue_sum: float  # over all eigenvalues, including those that are not stored
    eigenvalue_sum_squares: float

    @property
    def scores(self) -> FloatArray:
        """The principal component scores, of shape (lines, axes)."""
        return self.eigenvectors * np.sqrt(self.eigenvalues)

    @property
    def tracy_widom(self) -> FloatArray:
        """Patterson's statistic for each axis after removing the earlier axes; NaN if under 3 eigenvalues remain.

        The symbols are those of the formula in docs/methods/structure.md.
        """
        eigenvalues = self.eigenvalues
        k = len(self.eigenvectors) - 1.0 - np.arange(len(eigenvalues))
        s1 = self.eigenvalue_sum - (np.cumsum(eigenvalues) - eigenvalues)
        s2 = self.eigenvalue_sum_squares - (np.cumsum(eigenvalues**2) - eigenvalues**2)
        with np.errstate(all="ignore"):
            m = np.where(k > 2, (k + 2) * s1**2 / (k * s2 - s1**2), np.nan)
            u, v = np.sqrt(np.maximum(m, k) - 1), np.sqrt(np.minimum(m, k))  # as in EIGENSOFT
            return (k * eigenvalues / s1 - (u + v) ** 2 / m) / ((u + v) / m * (1 / u + 1 / v) ** (1 / 3))

    @property
    def n_significant(self) -> int:
        """The number of consecutive leading axes that pass the Tracy-Widom test at 5%."""
        return int(np.cumprod(self.tracy_widom > TRACY_WIDOM_5_PERCENT).sum())

    @property
    def suggested_groups(self) -> int:
        """One plus the number of significant axes before the last large eigenvalue gap, or 1 without such a gap.

        The last gap is used because the largest is nearly always the first, which would hide finer groups. The search
        stops early at a gap where the preceding axes explain at least `_DOMINANT_VARIANCE_FRACTION` of the variance.
        """
        ratios = (self.eigenvalues[:-1] / self.eigenvalues[1:])[: min(self.n_significant, _MAX_SUGGESTED_GROUPS - 1)]
        n_groups = 1
        for axis in np.flatnonzero(ratios >= _MIN_EIGENVALUE_RATIO):
            n_groups = int(axis) + 2
            if self.eigenvalues[: axis + 1].sum() >= _DOMINANT_VARIANCE_FRACTION * self.eigenvalue_sum:
                break
        return n_groups


@cached
def compute_principal_axes(genotypes: Genotypes) -> PrincipalAxes:
    """Compute the PCA of the IBS matrix of `genotypes`, with eigenvector signs that do not depend on the solver."""
    kernel, scale = compute_compact_kinship(genotypes), compute_ibs_scale(genotypes)
    gram = kernel.gram if isinstance(kernel, LowRankKernel) else kernel
    with track_stage("Principal components"):
        if len(gram) <= _MAX_FULL_DECOMPOSITION_SIZE:
            eigenvalues, eigenvectors = np.linalg.eigh(gram)
        else:
            eigenvalues, eigenvectors = _compute_leading_eigenpairs(gram, MAX_AXES)
    axis_indices = np.flatnonzero(eigenvalues > 1e-7 * eigenvalues[-1])[::-1][:MAX_AXES]
    eigenvalues, eigenvectors = eigenvalues[axis_indices], eigenvectors[:, axis_indices]
    if isinstance(kernel, LowRankKernel):
        eigenvectors = kernel.factor @ eigenvectors / np.sqrt(eigenvalues)
    return PrincipalAxes(
        eigenvalues=scale * eigenvalues,
        eigenvectors=normalize_column_signs(eigenvectors),
        eigenvalue_sum=scale * np.trace(gram),
        eigenvalue_sum_squares=scale**2 * np.vdot(gram, gram),
    )


def compute_column_signs(columns: FloatArray) -> FloatArray:
    """Return the sign of the element of largest magnitude in each of `columns`. Ties go to the first row."""
    return np.sign(columns[np.abs(columns).round(9).argmax(axis=0), np.arange(columns.shape[1])])


def normalize_column_signs(columns: FloatArray) -> FloatArray:
    """Negate `columns` in place so that each one's element of largest magnitude is positive, and return the array.

    The signs then depend on neither the eigensolver nor the counted allele.
    """
    for start in range(0, columns.shape[1], _SIGN_CHUNK_COLUMNS):
        chunk = columns[:, start : start + _SIGN_CHUNK_COLUMNS]
        chunk *= compute_column_signs(chunk)
    return columns


def _compute_leading_eigenpairs(
    matrix: FloatArray, n_eigenpairs: int, tolerance: float = 1e-4
) -> tuple[FloatArray, FloatArray]:
    """Compute the `n_eigenpairs` largest eigenpairs of `matrix` by block Lanczos with full reorthogonalisation.

    They are returned in ascending order, as by `eigh`. Iteration stops when every residual |Kv - λv| is at most
    `tolerance` times λ. The relative error of the eigenvalues is then about `tolerance` squared.
    """
    n = len(matrix)
    rng = np.random.default_rng(0)
    block = np.linalg.qr(rng.standard_normal((n, _LANCZOS_BLOCK_SIZE)))[0].T
    basis, products, projected_matrix = np.empty((0, n)), np.empty((0, n)), np.empty((0, 0))
    with track_stage("Eigenvectors") as progress:
        while True:
            product = block @ matrix
            basis, products = np.vstack([basis, block]), np.vstack([products, product])
            projected_matrix = np.pad(projected_matrix, (0, len(block)))
            projected_matrix[-len(block) :] = product @ basis.T  # `eigh` reads only the lower triangle
            is_full_basis = len(basis) == n
            if is_full_basis or (len(basis) >= n_eigenpairs and len(basis) % (4 * _LANCZOS_BLOCK_SIZE) == 0):
                eigenvalues, rotation = np.linalg.eigh(projected_matrix)
                eigenvalues, rotation = eigenvalues[-n_eigenpairs:], rotation[:, -n_eigenpairs:].T
                eigenvectors = rotation @ basis
                residuals = np.linalg.norm(rotation @ products - eigenvalues[:, None] * eigenvectors, axis=1)
                if is_full_basis or (residuals <= tolerance * np.maximum(eigenvalues, 1e-6 * eigenvalues[-1])).all():
                    return eigenvalues, eigenvectors.T
            # The noise provides new directions once the basis spans the range of a singular matrix.
            block = product[: n - len(basis)]
            block = block + 1e-10 * np.trace(matrix) / n * rng.standard_normal(block.shape)
            for _ in range(2):
                block = np.linalg.qr((block - (block @ basis.T) @ basis).T)[0].T
            progress.advance()
